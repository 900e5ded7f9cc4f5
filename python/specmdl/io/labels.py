"""What the names of columns and variables say about them."""

from __future__ import annotations

import re
from functools import lru_cache
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np

from specmdl import axes
from specmdl.spectra import Spectra

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import NDArray

_ROLES = {
    "fwhm": r"fwhms?|resolution|band ?widths?",
    "good": r"bbl|good (?:wavelengths|bands|channels)|bad band list",
    "axis": r"(?:cent(?:er|re|ral) |vacuum |air )?wave ?(?:length|number)s?|waves?|wavel|wavs?|wv?ls?|wn"
    r"|lambdas?|\u03bb|raman ?shifts?|band cent(?:er|re)s?|(?:spectral |x )?axis|freq(?:uency|uencies)?"
    r"|energy|wellenl\w+|wellenzahl|longueur d onde",
    "counter": r"(?:data value )?(?:channel|band|pixel)s?(?: number| no| index)?|index",
    "name": r"(?:(?:sample|spectrum|spectra|file|material|component|endmember) ?)?(?:names?|ids?|labels?)"
    r"|samples?|spectrum|component|endmember|compound|species|gas|mineral",
    "group": r"class(?:es)?|groups?|category|type|material",
}
_QUALIFIER = r"(?: (?:in|of|vacuum|air)\b.*)?"
_ANY_ROLE = re.compile("|".join(f"(?P<{name}>(?:{words}){_QUALIFIER})" for name, words in _ROLES.items()))
_ALIKE_DIGITS = bytes.maketrans(b"23456789", b"00000000")

# The USGS libraries mark deleted values so.
_DELETED = -1.23e34


def role(label: str) -> str | None:
    """ "axis", "fwhm", "good", "counter", "name" or "group" if `label` names such a thing."""
    return _role(label.encode(errors="replace").translate(_ALIKE_DIGITS))


def _with_roles(names: Sequence[str]) -> dict[int, str]:
    """The role of each of `names` that has one, by its place."""
    # A table may have a million labels, but most differ only in their digits.
    kinds = set("\0".join(names).encode(errors="replace").translate(_ALIKE_DIGITS).split(b"\0"))
    if len(kinds) < len(names) and not any(map(_role, kinds)):
        return {}
    return {place: found for place, found in enumerate(map(role, names)) if found}


@lru_cache(4096)
def _role(encoded: bytes) -> str | None:
    label = encoded.decode()
    words = re.sub(r"[(\[].*", "", label).lower()
    unit = axes.unit_in(label)
    bare = axes.without_unit(words)
    for text in (words, bare):
        if found := _ANY_ROLE.fullmatch(" ".join(re.findall(r"[^\W_]+", text))):
            return found.lastgroup
    return "axis" if unit and not re.search(r"[^\W_x]", bare) else None


def is_counting(values: NDArray[Any]) -> bool:
    """Whether `values` only number the channels or the spectra."""
    return bool(
        values.size > 1
        and values[0] in (0, 1)
        and values[1] == values[0] + 1
        and (np.diff(values) == 1).all()
    )


def named_rows(values: NDArray[Any], names: Sequence[str]) -> Spectra:
    """Spectra from named rows, of which some may hold the axis, its widths, or channel numbers."""
    if values.dtype.kind == "f" and values.size and np.fmin.reduce(values, axis=None) < _DELETED / 2:
        values = np.where(np.abs(values / _DELETED - 1) < 1e-6, np.nan, values)
    roles = _with_roles(names)
    special = {found: row for row, found in reversed(roles.items()) if found in ("axis", "fwhm", "good")}
    axis = values[special["axis"]] if "axis" in special else None
    is_spectrum = [True] * len(names)
    for row, found in roles.items():
        if found in special or (found == "counter" and (np.diff(values[row, :9]) == 1).all()):
            is_spectrum[row] = False
        rival = found == "axis" and row != special["axis"]
        rival = rival and axes.unit_in(names[row]) == axes.unit_in(names[special["axis"]])
        if rival and not np.array_equal(values[row], values[special["axis"]], equal_nan=True):
            raise ValueError(f"{names[row]!r} is a second, different axis; save one file for each axis")
    if not any(is_spectrum):
        raise ValueError(f"there is no spectrum beside {', '.join(names)}")
    first = is_spectrum.index(True)
    return Spectra(
        values[first:] if all(is_spectrum[first:]) else values[is_spectrum],
        axis=axis,
        unit=None if axis is None else axes.unit_in(names[special["axis"]]),
        fwhm=values[special["fwhm"]] if "fwhm" in special else None,
        good_channels=values[special["good"]] != 0 if "good" in special else None,
        names=tuple(compress(names, is_spectrum)),
    )
