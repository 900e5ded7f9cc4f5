"""Arrays as bare bytes in files."""

from __future__ import annotations

import errno
import math
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from specmdl import layout

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from specmdl.result import Parts, Result

_ENDING = ".specmdl-part"
_SPARE_BYTES = 2**17
_TURNED_VALUES = 2**14
_MANY_BANDS, _LARGER_PIECES = 256, 4


def need_room(path: Path, size: int = 0) -> None:
    """Raise as a full disk does unless `size` more bytes, and a few to spare, fit beside `path`."""
    usage = shutil.disk_usage(path.parent)
    # Some network file systems report no size at all.
    if usage.total and usage.total - usage.used < size + _SPARE_BYTES:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def is_sparse(result: Result[Any], arrays: layout.Layout) -> bool:
    """Whether `arrays` are mostly zeros. Deflating other numbers takes long and saves little."""
    stored = sum(part.nbytes for part in result._parts.values())
    return 8 * stored < math.prod(result.shape) * sum(
        one.size * one.dtype.itemsize for one in arrays.values()
    )


def piece_size(arrays: layout.Layout) -> int:
    """The pixels to write at once. A piece has a cost for each band, so many bands take larger ones."""
    n_maps = sum(array.size for array in arrays.values() if not array.is_spectral)
    return layout.piece_size(arrays) * (_LARGER_PIECES if n_maps > _MANY_BANDS else 1)


def by_band(piece: Result[Any], arrays: layout.Layout, dtype: np.dtype[Any]) -> NDArray[Any]:
    """(columns, pixels), contiguous."""
    bands, first = np.empty((layout.width(arrays), piece.shape[0]), dtype), 0
    for name, array in arrays.items():
        values = piece._shown(name).reshape(-1, array.size)
        # What is turned at once stays in the cache.
        step = max(_TURNED_VALUES // array.size, 64)
        for start in range(0, len(values), step):
            bands[first : first + array.size, start : start + step] = values[start : start + step].T
        first += array.size
    return bands


def write(
    file: IO[bytes],
    offset: int,
    piece: Result[Any],
    arrays: layout.Layout,
    dtype: np.dtype[Any],
    start: int,
    count: int,
    *,
    by_pixel: bool,
) -> None:
    """Put the columns of `piece` at pixel `start` of an array of `count` pixels that begins at `offset`."""
    runs = [layout.stacked(piece, arrays, dtype)] if by_pixel else by_band(piece, arrays, dtype)
    for number, run in enumerate(runs):
        file.seek(offset + (number * count + start) * (run.nbytes // len(run)))
        file.write(np.ascontiguousarray(run).data)


def link(values: NDArray[Any] | None, dtype: np.dtype[Any], path: Path) -> bool:
    """Give the name `path` to a file that holds just `values`, if a `Pile` has one. That spares a copy."""
    mapped: Any = None if values is None else values.base
    if (
        values is None
        or not hasattr(mapped, "piled")
        or (values.dtype, values.nbytes) != (dtype, mapped.nbytes)
    ):
        return False
    with suppress(OSError):
        source, status = mapped.piled
        if os.path.samestat(source.stat(), status):
            os.link(source, path)
            return True
    return False


class Pile:
    """A file for each part of a result, to which blocks are added in turn."""

    def __init__(self, folder: Path, example: Parts) -> None:
        self.paths = {name: Path(folder, name + _ENDING) for name in example}
        self._forms = {name: (part.dtype, part.shape[1:]) for name, part in example.items()}
        self._lengths = dict.fromkeys(example, 0)

    def as_bytes(self, parts: Parts) -> dict[str, NDArray[np.uint8]]:
        """What `add` writes for a block."""
        return {
            name: parts[name].astype(dtype, "C", "safe", copy=False).reshape(-1).view(np.uint8)
            for name, (dtype, _) in self._forms.items()
        }

    def add(self, parts: Parts) -> None:
        """Write a block after those before it."""
        for name, content in self.as_bytes(parts).items():
            with self.paths[name].open("ab") as file:
                file.write(content.data)
            self._lengths[name] += len(parts[name])

    def keep(self, lengths: dict[str, int]) -> None:
        """Go on from so many rows of the files that are there."""
        self._lengths = dict(lengths)
        for name, path in self.paths.items():
            with path.open("ab") as file:
                file.truncate(lengths[name] * self.row_bytes(name))

    def row_bytes(self, name: str) -> int:
        """The bytes of one entry along a part's first axis."""
        dtype, shape = self._forms[name]
        return int(dtype.itemsize * np.prod(shape, dtype=int))

    def mapped(self) -> Parts:
        """All the blocks, memory-mapped."""
        return {name: self._mapped(name) for name in self._forms}

    def _mapped(self, name: str) -> NDArray[Any]:
        (dtype, rest), path = self._forms[name], self.paths[name]
        if 0 in (shape := (self._lengths[name], *rest)):
            return np.empty(shape, dtype)
        mapping: Any = np.memmap(path, dtype, "r", shape=shape)
        # For `link`: a later run may put another file at this path.
        mapping.piled = path, path.stat()
        return np.asarray(mapping)
