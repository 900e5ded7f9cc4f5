"""What results of every kind share: flat arrays for the pixels, and a setup that is the same for all."""

from __future__ import annotations

import importlib
import json
import math
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from specmdl import _core

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping, Sequence
    from os import PathLike
    from pathlib import Path

    import pandas
    import xarray
    from numpy.typing import NDArray

    from specmdl.axes import Floats
    from specmdl.spectra import Georeference

FORMAT_VERSION = 2
PIECE_VALUES = 2**21
"""About the most numbers in a piece of a result that is held in memory at once."""

type Parts = dict[str, NDArray[Any]]
"""Named arrays whose first axis runs over pixels, in C order."""

_KINDS: dict[str, type[Result[Any]]] = {}
_PACKAGES = ("selection", "denoising", "ranking", "stokes")


class Field(NamedTuple):
    """How files and datasets show an array."""

    dims: tuple[str, ...] = ()
    """The names of its axes after the pixels'. A last one called "channel" is spectral."""
    labels: Sequence[str] | None = None
    """A name for each of its columns or bands."""
    attrs: Mapping[str, Any] = {}
    band: bool = True
    """Whether it is among the bands of an image."""
    derived: bool = False
    """Whether it follows from the others, so that loading can do without it."""


class Frame(NamedTuple):
    """What the input said of its channels and, if it came from xarray, of its dimensions."""

    axis: Floats | None = None
    unit: str | None = None
    fwhm: Floats | None = None
    good_channels: NDArray[np.bool_] | None = None
    dims: tuple[str, ...] | None = None
    coords: Mapping[Any, Any] | None = None


class Result[Setup](ABC):
    """Arrays that keep the leading `shape` of the spectra. Indexing gives the result of some of them."""

    kind: ClassVar[str]
    """The name in saved files. The class is found in `specmdl.<kind up to its first dot>.result`."""
    pixelwise: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """The attributes and methods that give arrays over the pixels, with the names of their other axes."""
    shared: ClassVar[tuple[str, ...]] = ()
    """The attributes that need the setup alone."""
    listed: ClassVar[tuple[str, ...]] = ()
    """The parts that list, for each pixel in turn, as many entries as the part "count" says."""

    georeference: Georeference | None = None
    files: tuple[Path, ...] = ()
    spectrum_names: tuple[str, ...] | None = None
    _frame = Frame()
    _threads = 1
    _run: dict[str, str] | None = None
    """The fingerprint of the run with `out=` that made it."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "kind" in vars(cls):
            _KINDS[cls.kind] = cls

    def __init__(self, parts: Parts, shape: tuple[int, ...], setup: Setup, **origin: Any) -> None:
        self._parts, self.shape, self._setup = parts, shape, setup
        vars(self).update(origin)

    def compute(self) -> Self:
        """This result. One from Dask input is computed by it."""
        return self

    def save(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        """Write a file in the format of its ending: .npz, .nc, .zarr, .fits, .hdr (ENVI), .tif or .csv."""
        from specmdl.io import results

        results.save(self, path, overwrite=overwrite)

    def to_xarray(self) -> xarray.Dataset:
        """The arrays, with the input's coordinates or, for a georeferenced image, map coordinates."""
        from specmdl import datasets

        def shaped(name: str) -> NDArray[Any]:
            values = self._shown(name)
            return values.reshape(self.shape + values.shape[1:])

        return datasets.dataset(self, self.shape, shaped)

    def to_dataframe(self) -> pandas.DataFrame:
        """A row for each spectrum, with the columns of a saved CSV file."""
        from specmdl import layout

        return layout.dataframe(self)

    def __getitem__(self, key: Any) -> Self:
        # Broadcast ranges take no memory, however many pixels there are.
        places = [np.broadcast_to(along, self.shape)[key] for along in np.indices(self.shape, sparse=True)]
        chosen = np.asarray(np.ravel_multi_index(places, self.shape) if places else np.array(0)[key])
        rows = members = chosen.ravel()
        if self.listed:
            counts = self._parts["count"]
            count = counts[rows].astype(np.intp)
            # Each pixel's entries move by the change in where its list ends.
            first, last = (int(rows.min()), int(rows.max())) if len(rows) else (0, 0)
            ends = np.cumsum(counts[first : last + 1], dtype=np.intp) + counts[:first].sum(dtype=np.intp)
            members = np.arange(count.sum()) + np.repeat(ends[rows - first] - np.cumsum(count), count)
        parts = {name: part[members if name in self.listed else rows] for name, part in self._parts.items()}
        names = self.spectrum_names and tuple(self.spectrum_names[row] for row in rows)
        frame = self._frame._replace(dims=None, coords=None)
        return type(self)(
            parts, chosen.shape, self._setup, files=self.files, spectrum_names=names, _frame=frame
        )

    def _pieces(self, stops: Iterable[int] | None = None) -> Iterator[Self]:
        """Flat results that share these arrays and end at the rising `stops`, by default after a few MB."""
        if stops is None:
            count, width = (
                math.prod(self.shape),
                sum(math.prod(part.shape[1:]) for part in self._parts.values()),
            )
            size = max(PIECE_VALUES // width, 1)
            stops = (min(start + size, count) for start in range(0, max(count, 1), size))
        start = first = last = 0
        for stop in stops:
            if self.listed:
                last = first + int(self._parts["count"][start:stop].sum(dtype=np.intp))
            parts = {
                name: part[first:last] if name in self.listed else part[start:stop]
                for name, part in self._parts.items()
            }
            yield type(self)(parts, (stop - start,), self._setup, _frame=self._frame, _threads=self._threads)
            start, first = stop, last

    def _shaped(self, values: NDArray[Any]) -> Any:
        """A part in the leading shape. One pixel's number becomes a Python scalar."""
        shape = self.shape + values.shape[1:]
        return values.reshape(shape) if shape else values.item()

    @abstractmethod
    def _record(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The setup, as what JSON can hold and as plain arrays."""

    @classmethod
    @abstractmethod
    def _restore(cls, header: dict[str, Any], arrays: Parts) -> Setup:
        """The inverse of `_record`."""

    @abstractmethod
    def _layout(self) -> dict[str, Field]:
        """The arrays that files and datasets show, in order."""

    def _shown(self, name: str) -> NDArray[Any]:
        """An array of `_layout`, with the pixels along its first axis."""
        return self._parts[name]

    @classmethod
    def _parts_from(cls, shown: Parts, setup: Setup) -> Parts:
        """The inverse of `_shown`, given the arrays that are not derived."""
        return shown

    def _coordinates(self) -> dict[str, Any]:
        """(dims, values) of the coordinates along the axes that `_layout` names."""
        return {}

    def _provenance(self) -> dict[str, Any]:
        """How the result was made, as the strings and numbers that a file's attributes can hold."""
        return {
            "specmdl_version": _core.__version__,
            "specmdl_format": FORMAT_VERSION,
            "specmdl_kind": self.kind,
            "specmdl_options": json.dumps(self._record()[0].get("options", {})),
        }

    @property
    def _inputs(self) -> tuple[Path, ...]:
        """The files that saving must not replace."""
        return self.files

    def _is_consistent(self) -> bool:
        """Whether parts that were loaded fit together."""
        entries = int(self._parts["count"].sum(dtype=np.intp)) if self.listed else 0
        count = math.prod(self.shape)
        return all(
            len(part) == (entries if name in self.listed else count) for name, part in self._parts.items()
        )


def kind_named(name: str) -> type[Result[Any]]:
    """The class of the results that are saved under `name`."""
    if (package := name.partition(".")[0]) in _PACKAGES:
        importlib.import_module(f"specmdl.{package}.result")
    if name not in _KINDS:
        raise ValueError(f"it holds a result of the unknown kind {name!r}; upgrade specmdl")
    return _KINDS[name]


def joined(blocks: Iterable[Parts], count: int, listed: tuple[str, ...]) -> Parts:
    """Consecutive blocks of `count` pixels in all, as one. Each is let go once it is copied."""
    whole: Parts = {}
    lists: dict[str, list[NDArray[Any]]] = {name: [] for name in listed}
    filled = 0
    for parts in blocks:
        size = next(len(part) for name, part in parts.items() if name not in listed)
        if size == count:
            return parts
        for name, part in parts.items():
            if name in listed:
                whole[name] = part
                lists[name].append(part)
                continue
            if name not in whole:
                whole[name] = np.empty((count, *part.shape[1:]), part.dtype)
            np.copyto(whole[name][filled : filled + size], part, casting="safe")
        filled += size
    return whole | {name: np.concatenate(some) for name, some in lists.items()}
