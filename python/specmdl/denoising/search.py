"""The noise of a covariance: the family with the shortest code, where the data can show it."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from specmdl.denoising.families import inverse_bands, is_promising, is_settled, shorter, shortest, started
from specmdl.denoising.gaussian import Fit, Problem, evaluate
from specmdl.denoising.scatter import Covariance
from specmdl.denoising.scoring import WINDOW, approach, converge, scoring_step
from specmdl.denoising.shapes import LEAST_CHANGE, Banded, MovingAverage, Shape
from specmdl.noise.sample import FEWEST_SPECTRA

if TYPE_CHECKING:
    from specmdl.noise.model import Floats

_MOST_BANDED_CHANNELS = 1024
_HIDDEN = 0.3
_LEAST_NOISE = 0.95
_NULL_GAP = 1e-3
_NEAR = 4
# The share of the frequencies in which smooth signal is looked for, and the sigmas that hide them.
_SMOOTH_SHARE = 1 / 3
_COVER = 100.0
# Nats and standard errors that chance seldom gives.
_CLEARLY = 10.0
_UNEVEN = 3.0
_MANY_SPECTRA = 10


def fixed(problem: Problem, shape: Shape) -> Fit:
    """The fit under a shape that should be positive definite."""
    fit = evaluate(problem, shape)
    if fit is None:
        raise ValueError("the noise's covariance is not positive definite on the channels that are used")
    return fit


def choose_noise(problem: Problem) -> Fit:
    """The fit under white, per-channel or correlated noise.

    Where the components hide a channel's noise, it is taken to be no more than that of its neighbours.
    """
    problem, white = _with_nulls(problem)
    fit = (
        _sparing(problem, shortest(problem, white)) if len(problem.where) <= WINDOW else _long(problem, white)
    )
    if fit.shape.is_flat or (is_hidden := fit.in_view < _HIDDEN).all():
        return fit
    sigma, where = fit.shape.sigma, problem.where
    scatter = np.exp(fit.shape.roughness - LEAST_CHANGE)
    capped = np.minimum(sigma, scatter * np.interp(where, where[~is_hidden], sigma[~is_hidden]))
    return fixed(problem, replace(fit.shape, sigma=capped)) if (capped < sigma).any() else fit


def _with_nulls(problem: Problem) -> tuple[Problem, Fit]:
    """`problem` with the voids that interpolation to a finer grid leaves, and its fit in white noise.

    Spectra free of noise have such directions too, but more of them, or ones that span the axis.
    """
    white, m = fixed(problem, problem.white), len(problem.where)
    least = white.variances[(m - 3) // 2 :]
    if problem.n < 2 * m or not 0 < white.variances[white.noise][0] < _NULL_GAP * least[0]:
        return problem, white
    falls = least[1:] / least[:-1]
    nulls = len(falls) - int(falls.argmin())
    if falls.min() > _NULL_GAP:
        return problem, white
    vectors = white.whitened.vectors(0, nulls)
    null = vectors.T @ vectors
    near = sum(np.square(null.diagonal(lag)).sum() for lag in range(-_NEAR, _NEAR + 1))
    if near < 0.9 * np.square(null).sum():
        return problem, white
    problem = replace(problem, nulls=nulls)
    return problem, fixed(problem, problem.white)


def _sparing(problem: Problem, fit: Fit) -> Fit:
    """`fit`, unless its correlated noise has swallowed many smooth, weak components.

    Noise is the same model at all frequencies, and such signal lives at the low ones. So the search is made
    again with those hidden. If it then finds clearly other noise, and less of it there, that is the noise.
    """
    m, shape = len(problem.where), fit.shape
    if not len(shape.terms) or problem.nulls:
        return fit
    # With many spectra, swallowed components always leave the noise's eigenvalues uneven.
    is_even = fit.unevenness(problem.n) < _UNEVEN
    if is_even and (problem.n > _MANY_SPECTRA * m or isinstance(shape, Banded)):
        return fit
    places = (problem.where - problem.where[0] + 0.5) / (np.ptp(problem.where) + 1)
    waves = np.cos(np.pi * np.arange(int(m * _SMOOTH_SHARE))[:, None] * places)
    cover = _COVER * waves * shape.sigma
    rough = replace(problem, scatter=Covariance(problem.scatter.matrix + cover.T @ cover), hidden=len(waves))
    if (same := evaluate(rough, shape, fit.whitener)) is None:
        return fit
    if is_even and scoring_step(rough, replace(same.shape, is_flat=True), same)[1] < _CLEARLY / 2:
        return fit
    other = shortest(rough, fixed(rough, rough.white))
    if other.length > same.length:
        other = converge(rough, shape) or same
    # A lower order must fit better too, and each parameter saves half a nat by chance.
    cheaper = 0 if isinstance(shape, Banded) else max(shape.cost(problem.n) - other.shape.cost(problem.n), 0)
    parameters = len(other.shape.terms) + (0 if other.shape.is_flat else m)
    if same.length - other.length - cheaper < _CLEARLY + parameters / 2:
        return fit
    spared, waves = evaluate(problem, other.shape), waves / shape.sigma
    return spared if spared and _noise_along(waves, spared.shape) < _noise_along(waves, shape) else fit


def _noise_along(directions: Floats, shape: Shape) -> float:
    scaled, correlation = directions * shape.sigma, shape.correlation()
    return float(np.sum(scaled * (scaled if correlation is None else scaled @ correlation)))


def _long(problem: Problem, white: Fit) -> Fit:
    """The fit on a long axis, in the family that suits its middle."""
    m = len(problem.where)
    # The eigenvectors of a fit that is far from settled are dear.
    if len(white.variances[white.noise]) > _LEAST_NOISE * m and is_settled(problem, white):
        return white
    if problem.n < FEWEST_SPECTRA:
        return white
    middle, start = _with_nulls(problem.part(slice((m - WINDOW) // 2, (m + WINDOW) // 2)))
    local = _sparing(middle, shortest(middle, start)).shape
    fit = shorter(white, _widened(problem, white, local))
    # The middle may be more correlated than the rest, as after resampling.
    for weaker in (replace(local, terms=local.terms * 0.6), middle.white) if len(local.terms) else ():
        if fit is white:
            fit = shorter(white, _widened(problem, white, weaker))
    return fit


def _widened(problem: Problem, white: Fit, local: Shape) -> Fit | None:
    """The family that suits part of the axis, fitted to all of it."""
    if isinstance(local, Banded):
        if len(problem.where) <= _MOST_BANDED_CHANNELS:
            return converge(problem, approach(problem, Banded.nearest(problem.white, local.lags)))
        typical = np.median(local.terms[: len(local.sigma) - 1]).clip(-0.49, 0.49)
        local = MovingAverage(local.where, local.sigma, terms=np.array([typical]))
    # A moving average at its limit for the part would not be positive definite for the whole.
    shape = replace(local, where=problem.where, sigma=problem.white.sigma, terms=local.terms * (1 - 2e-4))
    flat = evaluate(problem, shape) if local.is_flat and len(local.terms) else None
    if flat and not is_promising(problem, flat, replace(flat.shape, is_flat=False)):
        return flat
    if (inverse := inverse_bands(problem, white)) is None:
        return flat
    varying = converge(problem, started(shape, inverse), (flat or white).length)
    return shorter(flat, varying) if flat else varying
