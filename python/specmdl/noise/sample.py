"""Spectra made ready for the estimators: complete, distinct, and of unit length."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from specmdl import _core
from specmdl._core import unit_rows
from specmdl.noise.model import Floats

Mask = NDArray[np.bool_]

FEWEST_SPECTRA = 8
FEWEST_CHANNELS = 6
"""Outside the signal's span. Fewer spectra or channels than these show nothing of the noise's shape."""

ROUNDING = 1e-12
"""A residual with less than this share of a spectrum's power is rounding, as that of float32 is."""


def usable_channels(spectra: Floats, channels: Mask | None = None) -> Mask:
    """Those of `channels` that vary, and that three quarters of the spectra with any data have."""
    usable = _core.usable_channels(spectra)
    return usable if channels is None else usable & channels


def on_channels(rows: Floats, used: Mask) -> Floats:
    """The `used` columns of `rows`, with no copy if those are all."""
    return rows if np.count_nonzero(used) == len(used) else rows.compress(used, axis=1)


def distinct_without_gaps(spectra: Floats, used: Mask) -> Floats:
    """The `used` channels of the spectra that have them all. A repeated spectrum would pass for a pattern."""
    rows = on_channels(spectra, used)
    places = _core.distinct_without_gaps(rows)
    return rows if len(places) == len(rows) else rows[places]


def outside(rows: Floats, span: Floats) -> Floats:
    """What is left of `rows` beside the orthonormal rows `span`."""
    if not len(span):
        return rows
    inside: Floats = rows @ span.T @ span
    return np.subtract(rows, inside, out=inside)


def lengths(rows: NDArray[Any]) -> NDArray[Any]:
    """(n, 1): that of each row."""
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None])


def orthonormal(rows: Floats, most: int | None = None) -> Floats:
    """Orthonormal rows that span `rows`, or their `most` leading directions."""
    if not len(rows):
        return rows
    _, values, directions = np.linalg.svd(unit_rows(rows), full_matrices=False)
    return np.asarray(directions[values > 1e-10 * values[0]][:most], dtype=np.float64)


def widen(covariance: Floats, used: Mask) -> Floats:
    """A covariance of the `used` channels, over all. The others are independent, and as noisy as any."""
    full = np.diag(np.full(len(used), covariance.diagonal().max()))
    full[np.ix_(used, used)] = covariance
    return full
