"""The arrays of any result as the columns of a table or the bands of an image, a piece at a time."""

from __future__ import annotations

import math
from itertools import tee
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from specmdl import blocks
from specmdl.extras import require
from specmdl.library import unique_names
from specmdl.pipeline import progress
from specmdl.result import PIECE_VALUES, Field

if TYPE_CHECKING:
    from collections.abc import Iterator

    import pandas
    from numpy.typing import NDArray

    from specmdl.result import Result


class Array(NamedTuple):
    """A field with its type, and its shape after the pixels' axes."""

    field: Field
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def size(self) -> int:
        """The numbers for each pixel."""
        return math.prod(self.shape)

    @property
    def is_spectral(self) -> bool:
        """Files keep such an array's own axes last. Others are stacks of maps, with theirs first."""
        return self.field.dims[-1:] == ("channel",)


type Layout = dict[str, Array]


def of(result: Result[Any]) -> Layout:
    """The arrays that `result` shows."""
    empty, arrays = next(result._pieces([0])), {}
    for name, field in result._layout().items():
        values = empty._shown(name)
        dims = field.dims[max(len(field.dims) + 1 - values.ndim, 0) :]
        arrays[name] = Array(field._replace(dims=dims), values.shape[1:], values.dtype)
    return arrays


def filled(arrays: Layout) -> Layout:
    """Those that hold any numbers."""
    return {name: array for name, array in arrays.items() if array.size}


def bands(arrays: Layout) -> Layout:
    """Those that an image shows."""
    return {name: array for name, array in filled(arrays).items() if array.field.band}


def tabled(arrays: Layout) -> Layout:
    """Those that a table shows."""
    return {
        name: array for name, array in filled(arrays).items() if array.field.band or not array.field.derived
    }


def cube(arrays: Layout) -> str | None:
    """The name of the array of spectra, if an image shows nothing else."""
    (name, array), *others = bands(arrays).items()
    return name if array.is_spectral and not others else None


def band_type(arrays: Layout) -> np.dtype[Any]:
    """The type of an image's values."""
    name = cube(arrays)
    return np.dtype("<f4" if name is not None and arrays[name].dtype == np.float32 else "<f8")


def width(arrays: Layout) -> int:
    """The number of columns."""
    return sum(array.size for array in arrays.values())


def labels(arrays: Layout) -> tuple[str, ...]:
    """A different name for each column."""
    names: list[str] = []
    for name, (field, shape, _) in arrays.items():
        names += field.labels or (" ".join((name, *map(str, place))) for place in np.ndindex(shape))
    return unique_names(names)


def image_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    """A list of spectra is one column; images of a series are set one below another."""
    return (math.prod(shape[:-1]), shape[-1]) if len(shape) > 1 else (math.prod(shape), 1)


def piece_size(arrays: Layout) -> int:
    """The pixels that are expanded at once."""
    return max(PIECE_VALUES // width(arrays), 1)


def pieces(
    result: Result[Any], arrays: Layout, shape: tuple[int, ...] | None = None, size: int | None = None
) -> Iterator[tuple[blocks.Span, Result[Any]]]:
    """Boxes of the leading shape, or of another with as many pixels, each with its flat result."""
    spans, again = tee(blocks.spans(result.shape if shape is None else shape, size or piece_size(arrays)))
    pairs = zip(spans, result._pieces(span.stop for span in again), strict=True)
    steps = progress.shown(((pair[0].stop, pair) for pair in pairs), math.prod(result.shape), "writing")
    return (pair for _, pair in steps)


def stacked(piece: Result[Any], arrays: Layout, dtype: np.dtype[Any]) -> NDArray[Any]:
    """(pixels, columns)."""
    some = [piece._shown(name).reshape(-1, array.size) for name, array in arrays.items()]
    return some[0].astype(dtype, copy=False) if len(some) == 1 else np.concatenate(some, axis=1, dtype=dtype)


def columns(result: Result[Any], arrays: Layout) -> list[NDArray[Any]]:
    """The columns of a table, each in its own type."""
    return [
        row for name, array in tabled(arrays).items() for row in result._shown(name).reshape(-1, array.size).T
    ]


def dimensions(count: int) -> tuple[str, ...]:
    """The usual names for so many leading axes."""
    return {1: ("spectrum",), 2: ("y", "x")}.get(count, tuple(f"dim_{n}" for n in range(count)))


def positions(result: Result[Any], start: int, stop: int) -> dict[str, NDArray[Any]]:
    """The names of some spectra, or else their indices along each leading axis."""
    shape = result.shape or (1,)
    if result.spectrum_names and len(shape) == 1:
        return {"spectrum": np.array(result.spectrum_names[start:stop], dtype=str)}
    names = ("row", "column") if len(shape) == 2 else dimensions(len(shape))
    return dict(zip(names, np.unravel_index(np.arange(start, stop), np.maximum(shape, 1)), strict=True))


def dataframe(result: Result[Any]) -> pandas.DataFrame:
    """The columns, indexed by the position of each spectrum."""
    pandas, arrays = require("pandas", "io"), of(result)
    where = positions(result, 0, math.prod(result.shape))
    index = pandas.MultiIndex.from_arrays(list(where.values()), names=list(where))
    table = dict(zip(labels(tabled(arrays)), columns(result, arrays), strict=True))
    return pandas.DataFrame(table, index=index if len(where) > 1 else index.get_level_values(0))
