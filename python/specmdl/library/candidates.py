"""The candidate spectra that a model is chosen from."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from specmdl import axes, limits, resampling
from specmdl.library.names import checked_labels, some_of, unique_names

if TYPE_CHECKING:
    from pathlib import Path

    from numpy.typing import ArrayLike, DTypeLike, NDArray

    from specmdl.axes import Floats

_EPSILON = {2: 2.0**-10, 4: 2.0**-23, 8: 2.0**-52}


class Library:
    """K named spectra of m channels. Immutable.

    `spectra` is a (K, m) array, one spectrum, or a dict from name to spectrum; NaN marks channels
    without data. `axis` holds the channels' positions and `fwhm` their resolution, both in `unit`:
    "nm", "um", "angstrom" or "cm-1". `groups` gives each spectrum a label, such as its class.
    Indexing by name, position, list, slice or mask gives a smaller library.
    """

    _axis: Floats | None = None
    _unit: str | None = None
    _fwhm: Floats | None = None
    _names: tuple[str, ...] | None = None
    _groups: tuple[str, ...] | None = None
    _files: tuple[Path, ...] = ()
    _is_whole = False
    """Whether the values are known to have no gaps."""
    # Spectra that came on different grids, each on its own, so that none is resampled twice.
    _originals: tuple[Library, ...] = ()

    def __init__(
        self,
        spectra: ArrayLike | Mapping[str, ArrayLike],
        names: Iterable[str] | None = None,
        *,
        axis: ArrayLike | None = None,
        unit: str | None = None,
        groups: Iterable[object] | None = None,
        fwhm: ArrayLike | None = None,
        files: Iterable[Path] = (),
    ) -> None:
        if isinstance(spectra, Library):
            self.__dict__.update(spectra.__dict__)
            if axis is not None or unit is not None or fwhm is not None:
                self._originals = ()
        else:
            if type(spectra) is not np.ndarray and isinstance(spectra, Mapping):
                names = spectra.keys() if names is None else names
                array = axes.as_real(list(spectra.values()), "the library")  # type: ignore[arg-type]
            else:
                array = axes.as_real(spectra, "the library")
            self._spectra, self._is_whole = _checked(array)
            self._epsilon = _EPSILON.get(array.itemsize if array.dtype.kind == "f" else 8, _EPSILON[8])
        count, n_channels = self._spectra.shape
        if names is not None:
            self._names = checked_labels(names, count, "names")
            if len(set(self._names)) < count:
                repeated = Counter(self._names).most_common(1)[0][0]
                raise ValueError(f"names holds {repeated!r} more than once; put shared labels in groups=")
        if groups is not None:
            self._groups = checked_labels(groups, count, "groups")
        if axis is not None:
            self._axis = axes.as_axis(axis, n_channels)
        if unit is not None:
            self._unit = axes.as_unit(unit)
        if fwhm is not None:
            self._fwhm = axes.as_fwhm(fwhm, n_channels)
        if files:
            self._files = tuple(files)

    @property
    def spectra(self) -> Floats:
        """The values, (K, m): read-only, C-contiguous float64."""
        return self._spectra

    @property
    def names(self) -> tuple[str, ...]:
        """A different name for each spectrum."""
        if self._names is None:
            self._names = tuple(f"component_{index}" for index in range(len(self)))
        return self._names

    @property
    def axis(self) -> Floats | None:
        """The position of each channel."""
        return self._axis

    @property
    def unit(self) -> str | None:
        """The unit of `axis` and `fwhm`."""
        return self._unit

    @property
    def fwhm(self) -> Floats | None:
        """The resolution at each channel, where it is known."""
        return self._fwhm

    @property
    def groups(self) -> tuple[str, ...] | None:
        """A label for each spectrum."""
        return self._groups

    @property
    def has_gaps(self) -> bool:
        """Whether any value is NaN."""
        return not self._is_whole and bool(np.isnan(self._spectra).any())

    @property
    def epsilon(self) -> float:
        """The machine epsilon of the type that the values arrived in."""
        return self._epsilon

    @property
    def files(self) -> tuple[Path, ...]:
        """The files that the library was read from."""
        return self._files

    def __len__(self) -> int:
        return len(self._spectra)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return self._spectra.astype(np.float64 if dtype is None else dtype, copy=bool(copy))

    def __repr__(self) -> str:
        span = "" if self._axis is None else f", {axes.describe(self._axis, self._unit)}"
        size = f"{len(self)} spectr{'um' if len(self) == 1 else 'a'} of {self._spectra.shape[1]} channels"
        return f"<Library: {size}{span}: {some_of(self.names)}>"

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        for value in state.values():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)

    def __getitem__(self, key: str | int | slice | Iterable[str | int] | NDArray[Any]) -> Library:
        rows = self.rows(key)
        if not rows:
            raise ValueError("the index selects no spectrum; a library needs at least one")
        return self._with(
            _spectra=axes.frozen(self._spectra[rows]),
            _names=unique_names([self.names[row] for row in rows]),
            _groups=self._groups and tuple(self._groups[row] for row in rows),
            _originals=self._originals and tuple(self._originals[row] for row in rows),
        )

    def resample(
        self,
        axis: ArrayLike,
        fwhm: ArrayLike | None = None,
        slit: ArrayLike | None = None,
        *,
        unit: str | None = None,
    ) -> Library:
        """The library on an instrument's `axis`, given in `unit` (by default the library's own).

        `fwhm`, one number or one per channel, is the Gaussian resolution to reach; the library's own
        is allowed for where known. `slit` is a measured line shape, (offsets, intensities). With
        neither, values are interpolated, or averaged over each channel where the library is much
        finer. Channels that the library does not cover are NaN.
        """
        if fwhm is not None and slit is not None:
            raise ValueError("both fwhm and slit were given; give one of them")
        target = axes.as_axis(axis)
        width = None if fwhm is None else axes.as_fwhm(fwhm, target.size)
        response = None if slit is None else resampling.measured(slit)
        return self._moved(target, axes.as_unit(unit), width, response, cautious=False)

    def matched_to(
        self, axis: ArrayLike | None, unit: str | None = None, fwhm: ArrayLike | None = None
    ) -> Library:
        """The library as a scene with this `axis`, `unit` and `fwhm` sees it, never broadened twice.

        A library on the scene's axis keeps its values. One that states its resolution is broadened
        by what it lacks. One that does not is broadened only where it is sampled about twice as
        finely as the scene, or more. If either side has no axis the library is returned as it is.
        """
        if axis is None or self._axis is None:
            return self
        target = axes.as_axis(axis)
        width = None if fwhm is None else axes.as_fwhm(fwhm, target.size)
        return self._moved(target, axes.as_unit(unit), width, None, cautious=True)

    def _moved(
        self,
        target: Floats,
        stated_unit: str | None,
        fwhm: Floats | None,
        slit: resampling.Response | None,
        *,
        cautious: bool,
    ) -> Library:
        if self._axis is None:
            raise ValueError("the library has no axis to resample from; give Library(..., axis=) one")
        check_size(len(self.names), target.size)
        unit = stated_unit or self._unit
        if self._originals:
            values = np.empty((len(self._originals), target.size))
            for rows, part in _by_grid(self._originals):
                values[rows] = part._moved(target, stated_unit, fwhm, slit, cautious=cautious).spectra
            return self._with(
                _spectra=axes.read_only(values), _axis=target, _unit=unit, _fwhm=fwhm, _originals=()
            )
        source = axes.convert(self._axis, self._unit, unit)
        own = None if self._fwhm is None else axes.convert_width(self._fwhm, self._axis, self._unit, unit)
        if slit is None and (fwhm is None or cautious) and axes.same_axis(source, target):
            return self._with(_axis=target, _unit=unit, _fwhm=None if own is None else axes.frozen(own))
        if slit is not None:
            values = resampling.convolve(self._spectra, source, target, slit, np.ones_like(target))
        elif fwhm is None:
            values = resampling.average(self._spectra, source, target)
        else:
            values, fwhm = resampling.broaden(self._spectra, source, own, target, fwhm, cautious=cautious)
        if np.isnan(values).all():
            problem = axes.no_overlap(self._axis, self._unit, target, stated_unit)
            raise ValueError(f"{some_of(self._names)}: {problem}" if self._names else problem)
        return self._with(_spectra=axes.frozen(values), _axis=target, _unit=unit, _fwhm=fwhm)

    def _with(self, **changes: object) -> Library:
        changed = object.__new__(Library)
        changed.__dict__.update(self.__dict__, _is_whole=False, **changes)
        return changed

    def rows(self, key: Any) -> list[int]:
        """The positions that a name, position, list, slice or mask picks."""
        if isinstance(key, slice):
            return list(range(len(self))[key])
        keys = list(key) if np.iterable(key) and not isinstance(key, str) else [key]
        if keys and all(isinstance(one, bool | np.bool_) for one in keys):
            if len(keys) != len(self):
                raise IndexError(f"the mask has {len(keys)} entries; the library has {len(self)} spectra")
            return [row for row, wanted in enumerate(keys) if wanted]
        return [self._row(one) for one in keys]

    def _row(self, key: object) -> int:
        if isinstance(key, str):
            if key not in self.names:
                from difflib import get_close_matches

                near = get_close_matches(key, self.names) or self.names
                raise ValueError(f"the library has no spectrum named {key!r}; it has {some_of(near)}")
            return self.names.index(key)
        if not isinstance(key, int | np.integer):
            raise TypeError(f"cannot index a library by {key!r}; use names, positions, a slice or a mask")
        if not -len(self) <= key < len(self):
            raise IndexError(f"index {key} is outside a library of {len(self)} spectra")
        return int(key)


def _by_grid(singles: Sequence[Library]) -> Iterator[tuple[list[int], Library]]:
    """Libraries of one spectrum, joined where they share axis and resolution, with their places."""
    places: dict[tuple[bytes, ...], list[int]] = {}
    for row, one in enumerate(singles):
        places.setdefault(tuple(v.tobytes() for v in (one.axis, one.fwhm) if v is not None), []).append(row)
    for rows in places.values():
        values = np.concatenate([singles[row].spectra for row in rows])
        yield (
            rows,
            singles[rows[0]]._with(_spectra=values, _names=tuple(singles[row].names[0] for row in rows)),
        )


def check_size(count: int, n_channels: int) -> None:
    """Refuse a library beyond the limits, before it is copied or read."""
    limits.check(n_channels, limits.CHANNELS, "channels in the library", "crop it")
    limits.check(count * n_channels, limits.LIBRARY_VALUES, "values in the library", "crop or thin it")


def _checked(array: NDArray[Any]) -> tuple[Floats, bool]:
    """A frozen copy, and whether it has no gaps."""
    if array.ndim not in (1, 2) or array.size == 0:
        raise ValueError(f"the library has shape {array.shape}; give K spectra of m channels as (K, m)")
    check_size(array.size // array.shape[-1], array.shape[-1])
    values = axes.frozen(array if array.ndim == 2 else array[None])
    is_whole = bool(np.count_nonzero(np.isfinite(values)) == values.size)
    if not is_whole and np.isinf(values).any():
        row, channel = np.argwhere(np.isinf(values))[0]
        raise ValueError(f"library spectrum {row} is infinite at channel {channel}; use NaN for no data")
    return values, is_whole
