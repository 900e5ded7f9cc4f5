"""The finished blocks of a run, kept in a folder beside its output until that is whole.

A block counts once its line is in the log. The line carries a checksum, so that a block which a power cut
kept from the disk is computed again.
"""

from __future__ import annotations

import json
import shutil
import sys
import uuid
import zlib
from contextlib import ExitStack, suppress
from typing import IO, TYPE_CHECKING, Any, Self

from specmdl.io.results.raw import Pile

if TYPE_CHECKING:
    from collections.abc import Mapping
    from pathlib import Path

    from specmdl.result import Parts

_LOG, _LOCK, _CLAIMED = "log", "lock", "claimed"
_READ_BYTES = 2**24


def folder_of(path: Path) -> Path:
    """Where the run that writes `path` keeps its blocks."""
    return path.with_name(f"{path.name}.specmdl-unfinished")


def is_unfinished(path: Path) -> bool:
    """Whether a run that writes `path` has finished some blocks, but not the file."""
    try:
        with (folder_of(path) / _LOG).open("rb") as log:
            return all(log.readline().endswith(b"\n") for _ in range(2))
    except OSError:
        return False


class Journal:
    """The folder of a run, which only one run at a time may enter. It is kept if it holds any work."""

    def __init__(self, path: Path, example: Parts) -> None:
        self.folder, self.pile = folder_of(path), Pile(folder_of(path), example)
        self.done = 0
        """The pixels that are finished."""
        self._path, self._log = path, self.folder / _LOG

    def __enter__(self) -> Self:
        self.folder.mkdir(exist_ok=True)
        self._lock = (self.folder / _LOCK).open("ab")
        if not _locked(self._lock):
            self._lock.close()
            raise ValueError(f"another run is writing {self._path}; wait for it, or choose another output")
        return self

    def __exit__(self, *_: object) -> None:
        is_spent = not is_unfinished(self._path)
        if is_spent:
            self._clear()
        self._lock.close()
        if is_spent:
            # Windows keeps files that are mapped. The next run to this output removes them.
            shutil.rmtree(self.folder, ignore_errors=True)

    def identity(self) -> dict[str, Any] | None:
        """What the unfinished run was started with, if there is one."""
        if not is_unfinished(self._path):
            return None
        with self._log.open("rb") as log, suppress(ValueError):
            return dict(json.loads(log.readline()))
        return None

    def start(self, identity: dict[str, Any]) -> None:
        """Drop any earlier work."""
        self._clear()
        self._log.write_text(json.dumps(identity) + "\n", encoding="ascii")

    def recover(self) -> None:
        """Keep the blocks that are whole, and drop what follows them."""
        self._withdraw()
        lengths = dict.fromkeys(self.pile.paths, 0)
        with self._log.open("r+b") as log, ExitStack() as stack:
            files = {name: stack.enter_context(path.open("a+b")) for name, path in self.pile.paths.items()}
            for file in files.values():
                file.seek(0)
            end = len(log.readline())
            while (block := self._whole(log.readline(), files)) is not None:
                self.done, end = block["done"], log.tell()
                lengths = {name: length + block["rows"][name] for name, length in lengths.items()}
            log.truncate(end)
        self.pile.keep(lengths)
        for leftover in self.folder.glob(".specmdl-*"):
            _remove(leftover)

    def add(self, parts: Parts, done: int) -> None:
        """Record the block that ends at pixel `done`."""
        self.pile.add(parts)
        crc = 0
        for content in self.pile.as_bytes(parts).values():
            crc = zlib.crc32(content.data, crc)
        self.done = done
        rows = {name: len(part) for name, part in parts.items()}
        with self._log.open("a", encoding="ascii") as log:
            log.write(json.dumps({"done": done, "rows": rows, "crc": crc}) + "\n")

    def claim(self, fresh: Path) -> None:
        """Note which files are about to be moved from the folder `fresh` to be the output."""
        marks = {file.name: _mark(file) for file in fresh.iterdir()}
        (self.folder / _CLAIMED).write_text(json.dumps(marks), encoding="ascii")

    def finish(self) -> None:
        """Let the blocks go."""
        self._log.unlink()

    def _withdraw(self) -> None:
        """Take back the files that this run had moved into place when it was stopped."""
        with suppress(FileNotFoundError, ValueError):
            for name, mark in json.loads((self.folder / _CLAIMED).read_bytes()).items():
                if (file := self._path.with_name(name)).exists() and _mark(file) == mark:
                    file.rename(self.folder / f".specmdl-{uuid.uuid4().hex}")

    def _whole(self, line: bytes, files: Mapping[str, IO[bytes]]) -> dict[str, Any] | None:
        with suppress(ValueError, KeyError, TypeError):
            block, crc = dict(json.loads(line)), 0
            for name, file in files.items():
                size = block["rows"][name] * self.pile.row_bytes(name)
                while size and (content := file.read(min(size, _READ_BYTES))):
                    crc, size = zlib.crc32(content, crc), size - len(content)
            if line.endswith(b"\n") and crc == block["crc"]:
                return block
        return None

    def _clear(self) -> None:
        self._log.unlink(missing_ok=True)
        for entry in self.folder.iterdir():
            if entry.name != _LOCK:
                _remove(entry)


def _remove(entry: Path) -> None:
    with suppress(PermissionError):
        shutil.rmtree(entry) if entry.is_dir() else entry.unlink()


def _mark(file: Path) -> list[int]:
    """What tells a file from any other of its name, and outlasts a move."""
    found = file.stat()
    return [found.st_ino, found.st_size, found.st_mtime_ns]


def _locked(file: IO[bytes]) -> bool:
    """Take a lock that ends with the process. Some network file systems have none to give."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError | PermissionError)
    return True
