"""Spectra of any kind, cut into blocks that the core can read where they lie."""

from __future__ import annotations

import math
import mmap
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from specmdl import axes
from specmdl.spectra import Spectra

if TYPE_CHECKING:
    from collections.abc import Iterator

    from numpy.typing import ArrayLike, NDArray

    from specmdl.axes import Floats
    from specmdl.spectra import Stored

type Batch = NDArray[Any] | Spectra
"""(..., m) spectra. An array may be masked."""
type Index = tuple[int | slice, ...]

_NATIVE = frozenset(map(np.dtype, ("f8", "f4", "u2", "i2")))
BLOCK_VALUES = 2**22
"""About the most numbers in a block that has to be copied."""
_SLAB_BYTES = 2**27


def usable_threads() -> int:
    """`OMP_NUM_THREADS` where it is set, or else the cores that this process may use."""
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if asked.isdecimal() and int(asked) > 0:
        return int(asked)
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def as_batch(spectra: ArrayLike | Spectra, what: str = "spectra") -> Batch:
    """`spectra`, checked but not read."""
    if isinstance(spectra, Spectra):
        return spectra
    if isinstance(spectra, str | os.PathLike):
        raise TypeError(f"{what} is a path; read it with specmdl.read_spectra({os.fspath(spectra)!r})")
    is_real_array = isinstance(spectra, np.ndarray) and spectra.dtype.kind in "fiub"
    if not is_real_array and (kept := _unread(spectra, what)) is not None:
        return kept
    array: NDArray[Any] = spectra if is_real_array else axes.as_real(spectra, what)  # type: ignore[assignment]
    if array.ndim == 0:
        raise ValueError(f"{what} is a single number; give an array whose last axis is spectral")
    return array


def _unread(array: Any, what: str) -> Spectra | None:
    """An array of xarray, Dask, HDF5 or Zarr, left where it is."""
    if hasattr(type(array), "data_vars"):
        raise TypeError(
            f"{what} is a Dataset; give one of its arrays: {', '.join(map(str, array.data_vars))}"
        )
    if (
        not (hasattr(type(array), "chunks") and array.shape and array.dtype.kind in "fiub")
        or 0 in array.shape
    ):
        return None
    if math.isnan(math.prod(array.shape)):
        raise ValueError(f"{what} has chunks of unknown size; call compute_chunk_sizes() on it first")
    if hasattr(array, "coords"):
        from specmdl import datasets

        return datasets.as_spectra(array)
    # Where h5py and Zarr keep the path of an array's file.
    path = getattr(getattr(array, "file", None), "filename", None) or getattr(
        getattr(array, "store", None), "root", None
    )
    files = (Path(path).absolute(),) if isinstance(path, str | Path) and Path(path).exists() else ()
    return Spectra(unmasked(array), files=files, is_lazy=is_dask(array))


def is_dask(array: object) -> bool:
    """Whether `array` is a Dask array."""
    return hasattr(array, "__dask_graph__")


def unmasked(array: Any) -> Any:
    """`array`, with NaN for the masked values of a Dask array."""
    if not (is_dask(array) and hasattr(array._meta, "mask")):
        return array
    return array.map_blocks(read, meta=read(np.ma.zeros((0,) * array.ndim, array.dtype)))


def is_lazy(batch: Batch) -> bool:
    """Whether work on `batch` is left to Dask."""
    return isinstance(batch, Spectra) and batch.is_lazy


def mapping_of(array: object) -> np.memmap[Any, Any] | None:
    """The memory-mapped file that `array` is a view of."""
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap):
            return array
        array = array.base
    return None


def files_of(values: object) -> tuple[Path, ...]:
    """The files that spectra, a library or a mapped array come from."""
    if not isinstance(values, np.ndarray):
        return tuple(file for file in getattr(values, "files", ()) if isinstance(file, Path))
    mapping = mapping_of(values)
    path = None if mapping is None or mapping.filename is None else Path(mapping.filename)
    return (path,) if path is not None and path.exists() else ()


def is_native(batch: Batch) -> bool:
    """Whether the core can read `batch` without a copy."""
    return (
        isinstance(batch, np.ndarray)
        and batch.dtype in _NATIVE
        and batch.flags.aligned
        and not hasattr(batch, "mask")
    )


def read(batch: Batch, index: Index = ()) -> NDArray[Any]:
    """Part of `batch` in a type that the core reads, with NaN for no data."""
    block = axes.as_real(batch[index], "spectra")
    # The core takes the rounding level from the type, so all blocks must agree on it.
    wanted = batch.dtype.newbyteorder("=")
    if wanted not in _NATIVE or (block.dtype.kind == "f" and wanted.kind != "f"):
        wanted = np.dtype(np.float32 if wanted == np.float16 else np.float64)
    return block if block.dtype == wanted and block.flags.aligned else block.astype(wanted)


def read_in_order(batch: Batch) -> Batch:
    """`batch`, made quick to read from start to end if its file is packed in chunks taller than a block."""
    stored = getattr(batch, "stored", None)
    chunks = getattr(stored, "chunks", None)
    if not isinstance(batch, Spectra) or not chunks or is_dask(stored) or batch.ndim < 2:
        return batch
    row = math.prod(batch.shape[1:])
    most = _SLAB_BYTES // (row * batch.stored.dtype.itemsize)
    if chunks[0] < 2 or most < 2:
        return batch
    rows = -(-BLOCK_VALUES // (row * chunks[0])) * chunks[0]
    return replace(batch, stored=_Slabs(batch.stored, min(rows, most)))


class _Slabs:
    """Reads so many rows at a time and keeps the last, since a chunk is unpacked whole for any part of it."""

    def __init__(self, stored: Stored, rows: int) -> None:
        self._stored, self._rows, self.shape, self.dtype = stored, rows, stored.shape, stored.dtype
        self._kept: dict[int, NDArray[Any]] = {}

    def __getitem__(self, index: tuple[slice, ...]) -> NDArray[Any]:
        (start, stop, _), parts = index[0].indices(self.shape[0]), []
        for first in range(start - start % self._rows, stop, self._rows):
            if first not in self._kept:
                self._kept.clear()
                rows = slice(first, min(first + self._rows, self.shape[0]), 1)
                self._kept[first] = self._stored[(rows, *(slice(0, size, 1) for size in self.shape[1:]))]
            parts.append(
                np.array(self._kept[first][(slice(max(start - first, 0), stop - first), *index[1:])])
            )
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


class Span(NamedTuple):
    """A box of the leading axes that holds the pixels from `start` to `stop`, counted in C order."""

    start: int
    stop: int
    box: Index


def spans(shape: tuple[int, ...], size: int, start: int = 0) -> Iterator[Span]:
    """Boxes of at most `size` pixels that cover the leading `shape` in order, from pixel `start` on."""
    if not shape and not start:
        yield Span(0, 1, ())
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    while shape and start < math.prod(shape):
        axis = next(axis for axis, stride in enumerate(strides) if stride <= size and start % stride == 0)
        *outer, first = (start // strides[before] % shape[before] for before in range(axis + 1))
        last = min(first + size // strides[axis], shape[axis])
        stop = start + (last - first) * strides[axis]
        yield Span(
            start,
            stop,
            (*outer, first if last == first + 1 and axis + 1 < len(shape) else slice(first, last)),
        )
        start = stop


def cuts(shape: tuple[int, ...], size: int) -> Iterator[Index]:
    """The boxes of `spans`, each of two axes at most."""
    return (span.box for span in spans(shape, min(size, math.prod(shape[-2:]))))


def sample(batch: Batch, size: int, item_ndim: int = 1) -> Floats:
    """At most `size` spectra, spread over all, that depend on neither their layout nor their file format."""
    leading, item = batch.shape[:-item_ndim], batch.shape[-item_ndim:]
    count = math.prod(leading)
    if count <= size:
        return np.asarray(read(batch), dtype=np.float64).reshape(count, *item)
    # One from each of `size` stretches, at offsets that follow no period of the image.
    offsets = np.arange(size) * ((math.sqrt(5) - 1) / 2) % 1
    edges = np.arange(size + 1) * count // size
    pixels = edges[:-1] + (offsets * np.diff(edges)).astype(np.int64)
    places = np.unravel_index(pixels, leading)
    if isinstance(batch, np.ndarray):
        return np.asarray(read(batch[places]), dtype=np.float64)
    stored: Any = batch.stored
    if isinstance(stored, np.ndarray) or is_dask(stored):
        drawn = stored.vindex[places].compute() if is_dask(stored) else stored[places]
        return np.asarray(replace(batch, stored=drawn), dtype=np.float64)
    parts, batch = [], read_in_order(batch)
    for start, stop, box in spans(leading, max(BLOCK_VALUES // math.prod(item), 1)):
        if len(inside := pixels[(start <= pixels) & (pixels < stop)]):
            block = read(batch, box)
            parts.append(block[np.unravel_index(inside - start, block.shape[:-item_ndim])])
    return np.concatenate(parts, dtype=np.float64)
