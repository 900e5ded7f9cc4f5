"""Narrow lines, which a covariance cannot tell from noisy channels.

A line that moves by more than its width makes each of its channels vary almost by itself, so the shortest
Gaussian code calls it noise. But what such channels hold is far from Gaussian.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from specmdl.denoising.gaussian import Problem, evaluate
from specmdl.denoising.search import choose_noise, fixed
from specmdl.denoising.shapes import Banded, Given
from specmdl.noise.sample import FEWEST_CHANNELS

if TYPE_CHECKING:
    from specmdl.denoising.gaussian import Fit
    from specmdl.noise.model import Floats
    from specmdl.noise.sample import Mask

_FEWEST_SPECTRA = 64
# The floor is judged by the quietest channels, and a raised one is at least this far above it.
_FLOOR_QUANTILES = (0.05, 0.2)
_LEAST_RISE = 1.15
_STANDARD_ERRORS = 4.5
_SPARSE_KURTOSIS = 20.0
_FEWEST_PHOTONS = 8


def spare_lines(problem: Problem, fit: Fit, mean: Floats, sample: Floats) -> Fit:
    """`fit`, or if it takes lines for noise, one with the noise of the other channels.

    `sample` is less the `mean`.
    """
    if fit.shape.is_flat or len(sample) < _FEWEST_SPECTRA:
        return fit
    quiet = ~_lines(fit, mean, sample)
    if quiet.all() or quiet.sum() < FEWEST_CHANNELS:
        return fit
    shape = choose_noise(problem.part(quiet)).shape
    # Without the line's own channels, its wings pass for noise, which they did not before.
    least = shape.sigma if shape.is_flat else np.minimum(shape.sigma, fit.shape.sigma[quiet])
    sigma = np.interp(problem.where, shape.where, least)
    if not isinstance(shape, Banded) and (
        spared := evaluate(problem, replace(shape, where=problem.where, sigma=sigma))
    ):
        return spared
    matrix = np.eye(len(sigma))
    matrix[np.ix_(quiet, quiet)] = shape.correlation()
    return fixed(problem, Given(problem.where, sigma, matrix=matrix))


def _lines(fit: Fit, mean: Floats, sample: Floats) -> Mask:
    """The runs of channels with raised noise in which the residuals are not distributed as elsewhere."""
    logs = np.log(fit.shape.sigma)
    low, floor = np.quantile(logs, _FLOOR_QUANTILES)
    is_raised = logs > floor + max(4 * (floor - low), math.log(_LEAST_RISE))
    if not is_raised.any() or _is_of_photons(fit.shape.sigma**2, mean, is_raised):
        return np.asarray(np.zeros_like(is_raised))
    residuals = sample / fit.shape.sigma
    residuals -= residuals @ fit.components.filters.T @ fit.components.loadings
    residuals /= np.sqrt(np.square(residuals).mean(axis=0)) + np.finfo(float).tiny
    squares, n = np.square(residuals), len(sample)
    skew, kurtosis = (squares * residuals).mean(axis=0), np.log(np.square(squares).mean(axis=0) + 1e-300)
    is_odd = kurtosis > math.log(_SPARSE_KURTOSIS)
    for values, error in ((skew, math.sqrt(6 / n)), (kurtosis, math.sqrt(24 / n) / 3)):
        departures = np.abs(values - np.median(values[~is_raised]))
        is_odd |= departures > _STANDARD_ERRORS * max(error, 1.5 * np.median(departures[~is_raised]))
    runs = np.cumsum(np.diff(is_raised, prepend=False))
    share = np.bincount(runs, is_odd) / np.maximum(np.bincount(runs), 1)
    return np.asarray(is_raised & (share[runs] >= 0.25))


def _is_of_photons(variances: Floats, mean: Floats, is_raised: Mask) -> bool:
    """Whether the variance rises in proportion to the mean. A line that jumps about does so as one photon."""
    excess, light = (values[is_raised] - np.median(values[~is_raised]) for values in (variances, mean))
    yields = light / excess
    typical = np.median(yields)
    is_proportional = np.median(np.abs(yields - typical)) < 0.2 * typical
    return bool(len(light) >= _FEWEST_PHOTONS and is_proportional and light.sum() * typical > _FEWEST_PHOTONS)
