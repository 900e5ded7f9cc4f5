"""Spectral axes, their units, and the checks on the numbers that come with them."""

from __future__ import annotations

import re
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from specmdl.limits import MAGNITUDE

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    Floats = NDArray[np.float64]

_SPELLINGS = {
    "nm": r"nm|nanomet(?:er|re)s?",
    "um": r"[u\u00b5\u03bc]m|microns?|micromet(?:er|re)s?",
    "angstrom": r"\u00e5|[a\u00e5]ngstr[o\u00f6]e?ms?",
    "cm-1": r"cm\s*(?:\^|\*\*)?\s*[({]?[-\u2212\u207b][1\u00b9]|1\s*/\s*cm|wave[ _]?numbers?",
}
_WORD = r"(?i)(?<![^\W\d_])(?:{})(?![^\W_])"
_NANOMETRES = {"nm": 1.0, "um": 1e3, "angstrom": 0.1}
UNITS = tuple(_SPELLINGS)

# Axes are often stored in single precision, or printed to seven digits.
_ROUNDING = 1e-6


def unit_in(label: str) -> str | None:
    """The unit that a label such as "Wavelength (nm)" mentions, if any."""
    if not _pattern(*UNITS).search(label):
        return None
    return next(unit for unit in UNITS if _pattern(unit).search(label))


def without_unit(label: str) -> str:
    """`label` with its units taken out."""
    return _pattern(*UNITS).sub("", label)


@cache
def _pattern(*units: str) -> re.Pattern[str]:
    return re.compile(_WORD.format("|".join(_SPELLINGS[unit] for unit in units)))


def as_unit(unit: str | None) -> str | None:
    """The standard spelling of a unit given by the user."""
    if unit is None:
        return None
    if isinstance(unit, str) and (known := unit_in(unit)):
        return known
    raise ValueError(f"unit is {unit!r}; use one of {', '.join(map(repr, UNITS))}, or None")


def as_real(values: ArrayLike, what: str) -> NDArray[Any]:
    """`values` as an array of real numbers in their own dtype, with NaN where they are masked."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError(f"the rows of {what} differ in length; give a rectangular array") from None
    if array.dtype.kind not in "fiub":
        raise TypeError(f"{what} must hold real numbers, but is {type(values).__name__} of {array.dtype}")
    if type(values) is not np.ndarray:
        if hasattr(values, "filled"):
            return np.where(np.ma.getmaskarray(np.ma.asarray(values)), np.nan, array)
        if array.ndim > 1 and isinstance(values, list | tuple) and any(hasattr(v, "filled") for v in values):
            return np.stack([as_real(row, what) for row in values])
    return array


def frozen(values: ArrayLike) -> Floats:
    """A read-only, C-contiguous float64 copy."""
    return read_only(np.array(values, dtype=np.float64, order="C"))


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """`array` itself, no longer writeable."""
    array.setflags(write=False)
    return array


def as_axis(axis: ArrayLike, n_channels: int | None = None) -> Floats:
    """A checked, read-only copy of a spectral axis."""
    values = as_real(axis, "axis")
    if values.flags.writeable or values.base is not None or values.dtype != np.float64:
        values = frozen(values)
    if values.ndim != 1 or values.size == 0 or n_channels not in (None, values.size):
        expected = "one value per channel" + (f", of which there are {n_channels}" if n_channels else "")
        raise ValueError(f"axis has shape {values.shape}; give {expected}")
    if not -MAGNITUDE < values.min() <= values.max() < MAGNITUDE:
        channel = (np.abs(values) < MAGNITUDE).argmin()
        raise ValueError(
            f"axis is {values[channel]} at channel {channel}; every value must be finite, and below 1e30"
        )
    return values


def as_fwhm(fwhm: ArrayLike, n_channels: int) -> Floats:
    """A checked, read-only width for each channel."""
    values = as_real(fwhm, "fwhm")
    if values.shape not in ((), (1,), (n_channels,)):
        raise ValueError(f"fwhm has shape {values.shape}; give one number, or one for each of {n_channels}")
    if not 0 <= float(values.min()) <= float(values.max()) < MAGNITUDE:
        raise ValueError(
            f"fwhm spans {values.min()} to {values.max()}; it must be below 1e30 and not negative"
        )
    return frozen(np.broadcast_to(values, n_channels))


def convert(axis: Floats, unit: str | None, to: str | None) -> Floats:
    """`axis` in the unit `to`. An unknown unit is taken to be the other one."""
    if unit is None or to is None or unit == to:
        return axis
    if "cm-1" not in (unit, to):
        return axis * _NANOMETRES[unit] / _NANOMETRES[to]
    if axis.min() < 1 / MAGNITUDE:
        raise ValueError(f"an axis that reaches {axis.min():g} {unit} cannot be converted to {to}; crop it")
    return 1e7 / _NANOMETRES[to if unit == "cm-1" else unit] / axis


def convert_width(width: Floats, axis: Floats, unit: str | None, to: str | None) -> Floats:
    """Small widths at the positions `axis`, in the unit `to`; their relative size does not change."""
    converted = convert(axis, unit, to)
    return width * np.divide(converted, axis, out=np.ones_like(axis), where=axis != 0)


def spacing(axis: Floats) -> Floats:
    """The usual step near each channel, unmoved by gaps and by jumps between detectors."""
    if axis.size < 2:
        return np.zeros_like(axis)
    steps = np.pad(np.abs(np.diff(axis)), (2, 3), mode="reflect")
    return np.sort(np.lib.stride_tricks.sliding_window_view(steps, 5))[:, 2]


def rounding(axis: Floats) -> Floats:
    """How far each channel may be moved by rounding alone."""
    tolerance = _ROUNDING * np.abs(axis)
    # At very high resolution a millionth of the wavelength is a real shift.
    return np.minimum(tolerance, 0.01 * spacing(axis)) if axis.size > 1 else tolerance


def same_axis(first: Floats, second: Floats) -> bool:
    """Whether two axes in one unit agree to rounding."""
    if first.shape != second.shape:
        return False
    return bool((first == second).all() or (np.abs(first - second) <= rounding(first)).all())


def describe(axis: Floats, unit: str | None) -> str:
    """The range of an axis, in words."""
    return f"{axis.min():.6g} to {axis.max():.6g}" + (f" {unit}" if unit else "")


def no_overlap(library: Floats, library_unit: str | None, target: Floats, unit: str | None) -> str:
    """Why a library cannot be put on an axis that it does not reach."""
    message = (
        f"the library covers {describe(library, library_unit)} and the spectra {describe(target, unit)}, "
        "so no channel can be fitted"
    )
    if library_unit is None or unit is None:
        advice = "state the unit of both with unit="
    else:
        advice = "check that both units are right"
    if min(library.min(), target.min()) >= 1 / MAGNITUDE:
        for ours in [library_unit] if library_unit else UNITS:
            for theirs in [unit] if unit else UNITS:
                moved = convert(library, ours, theirs)
                if ours != theirs and moved.min() < np.median(target) < moved.max():
                    guess = f"they would overlap with the library in {ours} and the spectra in {theirs}"
                    return f"{message}; {guess}: {advice}"
    return f"{message}; {advice}"
