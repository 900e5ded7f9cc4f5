"""Outputs that appear whole or not at all."""

import mmap
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]

_FLUSHED_BYTES = 2**27


def check_output(path: PathLike, *, overwrite: bool, inputs: Iterable[PathLike] = ()) -> None:
    """Raise ValueError unless `path` may be written: cheap enough to call before a long run."""
    path = Path(path)
    try:
        _check(path, overwrite, [Path(source) for source in inputs if Path(source).exists()])
    except OSError as error:
        raise ValueError(f"cannot write {path}: {error.strerror}") from error


def _check(path: Path, overwrite: bool, inputs: list[Path]) -> None:
    if not path.parent.is_dir():
        raise ValueError(f"cannot write {path}: there is no folder {path.parent}; create it first")
    if not os.access(path.parent, os.W_OK | os.X_OK):
        raise ValueError(f"cannot write {path}: no permission to write in {path.parent}")
    real = path.resolve()
    for source in inputs:
        nested = real.is_relative_to(source.resolve()) or source.resolve().is_relative_to(real)
        if nested or (path.exists() and path.samefile(source)):
            raise ValueError(f"writing {path} would change the input {source}; choose another output")
    if not os.path.lexists(path):
        return
    if path.exists() and not path.is_file() and not (path.is_dir() and path.suffix.lower() == ".zarr"):
        raise ValueError(f"{path} is a folder or a device; give the name of a file to write")
    if not overwrite:
        raise ValueError(f"{path} exists; choose another output, or use overwrite=True (--overwrite)")


@contextmanager
def atomic_output(
    path: PathLike, *, overwrite: bool, inputs: Iterable[PathLike] = (), within: Path | None = None
) -> Iterator[Path]:
    """Give a temporary path of the same name, and move it to `path` if the block succeeds.

    Files written beside the temporary path, such as a header, are checked and moved with it.
    The temporary folder is made `within` another on the same disk, by default that of `path`.
    """
    path, inputs = Path(path), tuple(inputs)
    check_output(path, overwrite=overwrite, inputs=inputs)
    with tempfile.TemporaryDirectory(prefix=".specmdl-", dir=within or path.parent) as scratch:
        fresh = Path(scratch, "new")
        fresh.mkdir()
        yield fresh / path.name
        _flush(fresh)
        # A header and the named file go last, so whoever sees them also finds their companions.
        written = sorted(fresh.iterdir(), key=lambda file: (file.suffix == ".hdr", file.name == path.name))
        for file in written:
            check_output(path.with_name(file.name), overwrite=overwrite, inputs=inputs)
        # An old header must never describe new values.
        for file in reversed(written):
            target = path.with_name(file.name)
            if target.exists() and (len(written) > 1 or target.is_dir() or file.is_dir()):
                target.rename(Path(scratch, f"old-{file.name}"))
        for file in written:
            file.replace(path.with_name(file.name))


def _flush(folder: Path) -> None:
    """Otherwise a power cut could leave the new name on a file whose contents never reached the disk."""
    for file in folder.rglob("*"):
        if file.is_file():
            with file.open("r+b") as opened:
                # In stretches, since Ctrl-C has to wait for each.
                for start in range(0, file.stat().st_size - _FLUSHED_BYTES, _FLUSHED_BYTES):
                    try:
                        stretch = mmap.mmap(opened.fileno(), _FLUSHED_BYTES, offset=start)
                    except OSError:  # not every file system can map a file
                        break
                    with stretch:
                        stretch.flush()
                os.fsync(opened.fileno())
