"""Noise learnt from spectra that hold no signal."""

from dataclasses import replace

import numpy as np

from specmdl._core import unit_rows
from specmdl.noise.covariance import MOST_CHANNELS, estimate_covariance, levelled
from specmdl.noise.model import Floats, Noise
from specmdl.noise.sample import (
    FEWEST_CHANNELS,
    FEWEST_SPECTRA,
    ROUNDING,
    distinct_without_gaps,
    orthonormal,
    outside,
    usable_channels,
    widen,
)
from specmdl.noise.stationary import ORDERS, Stationary, fit_orders
from specmdl.noise.structure import principal_variances, rank, structured_share

_STATIONARY_VALUES = 2**18
"""A stationary model gains nothing from more numbers than this."""


def fit_blanks(spectra: Floats) -> Noise:
    """The mean of (..., m) blanks, and the covariance that codes them most briefly."""
    if spectra.ndim < 2 or not spectra.size:
        raise ValueError(f"spectra has shape {spectra.shape}; give two or more blanks, as (n, channels)")
    spectra = spectra.reshape(-1, spectra.shape[-1])
    used = usable_channels(spectra)
    rows = distinct_without_gaps(spectra, used)
    if len(rows) < 2:
        raise ValueError(
            f"spectra holds {len(rows)} distinct blanks without gaps; at least two are needed. "
            "A channel that is NaN in over a quarter of them is not a gap"
        )
    finite = np.isfinite(spectra)
    mean = spectra.sum(axis=0, where=finite) / np.maximum(finite.sum(axis=0), 1)
    n, m = rows.shape
    if n < FEWEST_SPECTRA or m < FEWEST_CHANNELS:
        return Noise("white", mean=mean)

    # A reflection turns n centred rows into n - 1 independent ones.
    centred = rows - rows.mean(axis=0)
    rows = unit_rows(centred[1:] - centred[0] / (1 + np.sqrt(n)))
    rows, no_span = rows[rows.any(axis=1)], np.zeros((0, m))
    few = rows[:: 1 + rows.size // _STATIONARY_VALUES]
    model = fit_orders(few, no_span, ORDERS).model
    structured = structured_share(unit_rows(model.whiten(rows)), m) > 0
    if not structured or m > MOST_CHANNELS:
        return replace(model.to_noise(used), mean=mean, assured=not structured)

    # The model to shrink towards is that of the noise beneath the structure.
    structure = orthonormal(few, rank(principal_variances(few, m), len(few)))
    beneath = few[np.square(outside(few, structure)).sum(axis=1) > ROUNDING]
    model = fit_orders(beneath, structure, ORDERS).model if len(beneath) else Stationary(np.ones(m))
    levels = levelled(model.whiten(rows)).levels
    return Noise(
        "covariance", covariance=widen(estimate_covariance(rows / levels, no_span, model), used), mean=mean
    )
