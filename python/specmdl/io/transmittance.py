"""Keeps transmittance, which does not add up over absorbers, from being fitted as if it did."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial

import numpy as np

from specmdl.absorption import absorbance, optical_depth
from specmdl.io.request import ChoiceError
from specmdl.spectra import Spectra

_TRANSMITTANCE = r"(?i)transmi(?:tt|ss)|% ?T(?![a-z])|(?<![a-z])T ?[(\[]?%"
_ABSORBANCE = r"(?i)absor[bp]|optical[ _]de|cross[ _-]section|base 10"
_CONVERSIONS = {"absorbance": absorbance, "optical_depth": optical_depth}
_CHOICES = ["absorbance (-log10 T)", "optical_depth (-ln T)", "keep"]


def is_marked(spectra: Spectra) -> bool:
    """Whether the file says that it holds transmittance. Column headings outrank a title."""
    for line in reversed(spectra.quantity.split("\n")):
        if re.search(_TRANSMITTANCE, line):
            return True
        if re.search(_ABSORBANCE, line):
            return False
    return False


def resolve(spectra: Spectra, choice: str | None) -> Spectra:
    """`spectra` converted as chosen. Marked transmittance needs a choice; marked absorbance is kept."""
    if choice not in (None, "keep", *_CONVERSIONS):
        raise ChoiceError(f"transmittance is {choice!r}", "transmittance", _CHOICES)
    marked = is_marked(spectra)
    if marked and choice is None:
        raise ChoiceError("it holds transmittance, in which mixtures are not sums", "transmittance", _CHOICES)
    if choice in (None, "keep") or (not marked and re.search(_ABSORBANCE, spectra.quantity)):
        return spectra
    if re.search(_ABSORBANCE, spectra.quantity.rpartition("\n")[2]):
        raise ValueError("it holds both transmittance and absorbance; keep it as it is, and convert a part")
    # Files often hold per cent without saying so.
    sample = spectra[tuple(slice(None, None, max(size // 8, 1)) for size in spectra.shape[:-1])]
    known = sample[np.isfinite(sample)]
    per_cent = known.size > 0 and np.quantile(known, 0.9) > 2
    conversion = partial(_CONVERSIONS[str(choice)], reference=100 if per_cent else 1)
    return replace(spectra, conversion=conversion, quantity=str(choice))
