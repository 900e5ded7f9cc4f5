"""Saving a result in the format of its file's ending, and loading it back."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from specmdl.arguments import checked_flag
from specmdl.extras import require
from specmdl.io.atomic import PathLike, atomic_output, check_output
from specmdl.io.formats import as_path, blaming, check_exists
from specmdl.io.results import journal

if TYPE_CHECKING:
    from collections.abc import Iterable
    from pathlib import Path

    from specmdl.result import Result


__all__ = ["as_path", "check", "check_holds", "find_setup", "load", "save"]


class _Format(NamedTuple):
    """Its module has `write_NAME`, and may have `read_NAME`, `find_NAME`, `check_NAME` and `files_NAME`."""

    endings: str
    module: str
    name: str
    needs: str = ""

    def function(self, verb: str) -> Any:
        return getattr(import_module(f"{__name__}.{self.module}"), f"{verb}_{self.name}", None)


_FORMATS = (
    _Format(".npz", "archive", "npz"),
    _Format(".csv", "text", "csv"),
    _Format(".hdr .img", "rasters", "envi"),
    _Format(".tif .tiff", "geotiff", "geotiff", "rasterio"),
    _Format(".nc", "containers", "netcdf", "xarray h5netcdf"),
    _Format(".zarr", "containers", "zarr", "xarray zarr"),
    _Format(".fits", "fits", "fits", "astropy"),
    _Format(".npy", "rasters", "npy"),
)


def check(path: PathLike, *, overwrite: bool, inputs: Iterable[PathLike] = ()) -> None:
    """Raise unless a result can be saved at `path`: cheap enough to call before a long run."""
    path, inputs, overwrite = as_path(path), tuple(inputs), checked_flag(overwrite, "overwrite")
    files = _format_of(path).function("files")
    for file in files(path) if files else [path]:
        check_output(file, overwrite=overwrite, inputs=inputs)


def check_holds(path: Path, example: Result[Any], shape: tuple[int, ...]) -> None:
    """Raise unless the format of `path` can hold a result like `example`, of the leading `shape`."""
    if check_format := _format_of(path).function("check"):
        check_format(example, shape)


def save(result: Result[Any], path: PathLike, *, overwrite: bool, run: journal.Journal | None = None) -> None:
    """Write `result` whole or not at all, and never over a file that it was made from."""
    path, inputs = as_path(path), result._inputs
    check(path, overwrite=overwrite, inputs=inputs)
    check_holds(path, result, result.shape)
    with atomic_output(path, overwrite=overwrite, inputs=inputs, within=run.folder if run else None) as fresh:
        _format_of(path).function("write")(result, fresh)
        if run is not None:
            run.claim(fresh.parent)


def load(path: PathLike) -> Result[Any]:
    """The result that `save` wrote."""
    path = as_path(path)
    read = _format_of(path).function("read")
    with blaming(path):
        if not path.exists() and journal.is_unfinished(path):
            raise ValueError("the run that writes it is not finished; go on with resume=True (--resume)")
        check_exists(path)
        if read is None:
            raise ValueError("a CSV file does not hold a whole result; save it as .npz to load it back")
        result: Result[Any] = read(path)
    return result


def find_setup(path: Path, kind: str) -> Any:
    """Return the setup of the result at `path` without reading its arrays, or None unless it is of `kind`."""
    known = _match_format(path)
    find = known and known.function("find")
    with blaming(path):
        if not find or (content := find(path)) is None:
            return None
        saved = import_module(f"{__name__}.record").Record(content)
    return saved.setup if saved.kind.kind == kind else None


def _match_format(path: Path) -> _Format | None:
    return next((known for known in _FORMATS if path.suffix.lower() in known.endings.split()), None)


def _format_of(path: Path) -> _Format:
    if known := _match_format(path):
        for module in known.needs.split():
            require(module, "io")
        return known
    endings = " ".join(known.endings for known in _FORMATS)
    raise ValueError(f"{path} does not end as a result file does; use one of {endings}")
