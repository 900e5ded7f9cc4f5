"""Spectra that stay in their file until a part of them is asked for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from specmdl import axes

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from pathlib import Path

    from numpy.typing import DTypeLike, NDArray

    from specmdl.axes import Floats


class Stored(Protocol):
    """An array, or anything that reads like one when given a forward slice for each dimension."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    def __getitem__(self, index: tuple[slice, ...], /) -> NDArray[Any]: ...


class Georeference(NamedTuple):
    """Where an image lies: x = a column + b row + c and y = d column + e row + f at pixel corners."""

    crs: str | None
    """WKT, or a code such as "EPSG:32611"."""
    transform: tuple[float, ...]
    """(a, b, c, d, e, f), as `rasterio.Affine` takes them."""
    map_info: str | None = None
    """The "map info" of an ENVI header as it was written, without its braces."""


class Source(NamedTuple):
    """How `stored` was opened, so that another process can open it too."""

    path: Path
    options: Mapping[str, Any]
    stored: Stored
    orders: tuple[tuple[int, ...], ...] = ()
    """The transpositions since."""


@dataclass(frozen=True, eq=False, repr=False)
class Spectra:
    """One spectrum, a table or a cube, with the spectral axis last.

    Indexing the leading axes with integers and slices reads that part as an array, scaled and with
    NaN for no data. A part that needs neither comes in the stored type, and from a memory-mapped
    file as a read-only view. `numpy.asarray` reads everything.
    """

    stored: Stored
    axis: Floats | None = None
    unit: str | None = None
    fwhm: Floats | None = None
    good_channels: NDArray[np.bool_] | None = None
    names: tuple[str, ...] | None = None
    groups: tuple[str, ...] | None = None
    georeference: Georeference | None = None
    files: tuple[Path, ...] = ()
    quantity: str = ""
    """What the file calls its values, such as "Transmittance"."""
    no_data: tuple[float, ...] = ()
    scale: float | Floats = 1.0
    offset: float | Floats = 0.0
    conversion: Callable[[NDArray[Any]], NDArray[Any]] | None = None
    """Applied to stored * scale + offset."""
    dims: tuple[str, ...] | None = None
    """The names of the dimensions, for spectra that came from xarray."""
    coords: Mapping[Any, Any] | None = None
    source: Source | None = None
    is_lazy: bool = False
    """Whether work on these spectra is left to Dask."""

    def __post_init__(self) -> None:
        if self.stored.dtype.kind not in "fiub" or not self.shape or 0 in self.shape:
            raise ValueError(f"the values are {self.stored.dtype} of shape {self.shape}, not real spectra")
        if self.axis is not None:
            object.__setattr__(self, "axis", axes.as_axis(self.axis, self.shape[-1]))
        if self.fwhm is not None:
            object.__setattr__(self, "fwhm", axes.as_fwhm(self.fwhm, self.shape[-1]))

    @property
    def shape(self) -> tuple[int, ...]:
        """(..., m)."""
        return tuple(self.stored.shape)

    @property
    def ndim(self) -> int:
        """The number of dimensions, the spectral one included."""
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """A type that holds every part: the stored one, or floating if values are scaled or may be NaN."""
        if not self.is_as_stored:
            return np.result_type(self.stored.dtype, np.float32)
        return self.stored.dtype

    @property
    def is_from_file(self) -> bool:
        """Whether `stored` is what `source` gives."""
        return self.source is not None and self.source.stored is self.stored

    @property
    def is_as_stored(self) -> bool:
        """Whether the stored values need neither scaling nor a search for no data."""
        return not (self._changes_values() or self.no_data)

    def changed(self, **fields: Any) -> Spectra:
        """A copy with other `fields`. Unlike `dataclasses.replace`, it does not check the axis again."""
        copy = object.__new__(Spectra)
        vars(copy).update(vars(self), **fields)
        return copy

    def transposed(self, order: tuple[int, ...]) -> Spectra:
        """These values with their dimensions in `order`, unread, and without the old spectral axis."""
        stored, source = transposed(self.stored, order), self.source if self.is_from_file else None
        source = source and source._replace(stored=stored, orders=(*source.orders, order))
        return self.changed(stored=stored, source=source, axis=None, fwhm=None, good_channels=None)

    def on_dask(self) -> Spectra:
        """These spectra, to be worked on by the active Dask scheduler. Each worker opens the file itself."""
        return self.changed(is_lazy=True)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        span = "" if self.axis is None else f", {axes.describe(self.axis, self.unit)}"
        origin = f", from {self.files[0].name}" if self.files else ""
        more = f" and {len(self.files) - 1} more files" if len(self.files) > 2 else ""
        return f"<Spectra: {' x '.join(map(str, self.shape))} {self.dtype.name}{span}{origin}{more}>"

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return self[()].astype(self.dtype if dtype is None else dtype, copy=bool(copy))

    def __getitem__(self, index: Any) -> NDArray[Any]:
        forward, arrange = self._plan(index)
        try:
            block = np.asarray(self.stored[forward])[arrange]
        except Exception as error:  # each format's library has its own exceptions
            raise ValueError(f"cannot read the values of {self!r}: {error}") from error
        missing = self._missing(block)
        if missing is None and not self._changes_values():
            return block
        with np.errstate(over="ignore", invalid="ignore"):
            values: NDArray[Any] = np.empty_like(block, self.dtype)
            np.multiply(block, self.scale, out=values, dtype=np.result_type(self.dtype, self.scale))
            if missing is not None:
                np.copyto(values, np.nan, where=missing)
            if _any(self.offset != 0):
                values += self.offset
        return values if self.conversion is None else self.conversion(values)

    def _changes_values(self) -> bool:
        return bool(_any(self.scale != 1) or _any(self.offset != 0) or self.conversion)

    def _missing(self, block: NDArray[Any]) -> NDArray[np.bool_] | None:
        missing = None
        for value in self.no_data:
            if block.dtype.kind == "f":
                # A header prints its marker with fewer digits than the stored type may need.
                with np.errstate(over="ignore"):
                    marker = block.dtype.type(value)
            else:
                marker = int(value) if float(value).is_integer() and abs(value) < 2**31 else value
            # Markers usually lie beyond all the data, which one pass without writing shows.
            if not block.size or (block.min() > marker if marker <= 0 else block.max() < marker):
                continue
            found = block == marker
            if found.any():
                missing = found if missing is None else missing | found
        return missing

    def _plan(self, index: Any) -> tuple[tuple[slice, ...], tuple[int | slice, ...]]:
        """Forward slices to read, and the index that then drops and reverses dimensions."""
        keys = index if isinstance(index, tuple) else (index,)
        if keys and keys[-1] is Ellipsis:
            keys = keys[:-1]
        if len(keys) >= self.ndim:
            raise IndexError(f"{len(keys)} indices for shape {self.shape}; the last axis is read whole")
        forward: list[slice] = []
        arrange: list[int | slice] = []
        for key, size in zip(keys + (slice(None),) * (self.ndim - len(keys)), self.shape, strict=True):
            if isinstance(key, slice):
                wanted = range(size)[key]
                arrange.append(slice(None, None, 1 if wanted.step > 0 else -1))
                wanted = wanted[arrange[-1]] or range(0)  # type: ignore[assignment]
                forward.append(slice(wanted.start, min(wanted.stop, size), wanted.step))
            elif isinstance(key, int | np.integer):
                if not -size <= key < size:
                    raise IndexError(f"index {key} is outside an axis of length {size}")
                forward.append(slice(int(key) % size, int(key) % size + 1, 1))
                arrange.append(0)
            else:
                raise TypeError(f"cannot index spectra by {key!r}; use integers and slices, or numpy.asarray")
        return tuple(forward), tuple(arrange)


def _any(found: Any) -> bool:
    """`numpy.any` takes microseconds over one flag."""
    return found if isinstance(found, bool) else bool(found.any())


class _Transposed:
    def __init__(self, stored: Stored, order: tuple[int, ...]) -> None:
        self._stored, self._order = stored, order
        self.shape = tuple(stored.shape[dimension] for dimension in order)
        self.dtype = stored.dtype
        chunks = getattr(stored, "chunks", None)
        self.chunks = chunks and tuple(chunks[dimension] for dimension in order)

    def __getitem__(self, index: tuple[slice, ...]) -> NDArray[Any]:
        original = tuple(index[self._order.index(dimension)] for dimension in range(len(index)))
        return np.asarray(self._stored[original]).transpose(self._order)


def transposed(stored: Stored, order: tuple[int, ...]) -> Stored:
    """`stored` with its dimensions in `order`, without reading it."""
    return stored.transpose(order) if isinstance(stored, np.ndarray) else _Transposed(stored, order)


def whole(stored: Stored) -> NDArray[Any]:
    """All of `stored`, read."""
    return np.asarray(stored[(slice(None),) * len(stored.shape)])
