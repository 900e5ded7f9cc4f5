"""The choice among families of noise, by the length of the Gaussian code.

Rich noise can pass for smooth signal, and that error erases data. So each family starts from too little
correlation, and a richer one is tried only where the noise that is in view asks for it.
"""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from specmdl.denoising.linalg import chain_solution
from specmdl.denoising.scoring import approach, converge, scoring_step
from specmdl.denoising.shapes import Autoregression, Banded, MovingAverage, Shape
from specmdl.denoising.whitening import Whitener
from specmdl.noise.sample import FEWEST_CHANNELS, FEWEST_SPECTRA
from specmdl.noise.stationary import MARGIN, parameter_cost

if TYPE_CHECKING:
    from specmdl.denoising.gaussian import Fit, Problem
    from specmdl.noise.model import Floats

type Bands = tuple[Floats, Floats]

_ORDERS = (2, 4, 8)
_MOST_LAGS = 2
# With less of its noise outside the components, a channel shows too little of it.
_LEAST_IN_VIEW = 0.4
_NEARLY_FLAT = 0.4
_LEAST_TERM = 0.03
_MOST_HIDDEN_AT_START = 0.7


def shortest(problem: Problem, best: Fit) -> Fit:
    """From the fit in white noise."""
    m = len(problem.where)
    if is_settled(problem, best) or (inverse := inverse_bands(problem, best)) is None:
        return best
    varying = converge(problem, started(problem.white, inverse), best.length)
    best = shorter(best, varying)
    if len(best.variances[best.noise]) > m / 2 and not _shows_correlation(problem, best):
        return best
    if best.rank < _MOST_HIDDEN_AT_START * m and (first := _first_order(problem, best)):
        return first
    best = shorter(best, _correlated(problem, inverse, best.length))
    return _loosened(problem, _smoothed(problem, best) if len(best.variances[best.noise]) < m / 2 else best)


def shorter(simple: Fit, rich: Fit | None) -> Fit:
    return rich if rich and rich.length < simple.length - MARGIN else simple


def is_settled(problem: Problem, fit: Fit) -> bool:
    """Whether white noise leaves nothing that a richer model could pay for itself with."""
    n, m = problem.n, len(problem.where)
    if n < FEWEST_SPECTRA or m < FEWEST_CHANNELS:
        return True
    if fit.in_view.min() < _LEAST_IN_VIEW:
        return False
    free, excess = replace(fit.shape, is_flat=False), fit.excess()
    saving, cost = n / 4 * np.square(excess / fit.in_view).sum(), free.cost(n)
    if saving > (cost + m / 2) / 2 + MARGIN:
        # With few spectra chance saves that much, but only sigmas that change slowly come cheaply.
        slow = n / 4 * excess @ chain_solution(fit.in_view**2, free.pull() * 2 / n, excess)
        chance = n / (n - fit.rank)
        if saving > chance * (m / 2 + 3 * math.sqrt(m / 2)) or slow > 0.75 * cost + MARGIN:
            return False
    return not _shows_correlation(problem, fit)


def _shows_correlation(problem: Problem, fit: Fit) -> bool:
    """Whether the noise in view of a fit with independent channels correlates enough to matter."""
    n, m = problem.n, len(problem.where)
    lags = np.array([fit.excess(lag).sum() for lag in range(1, min(_ORDERS[-1], m // 4) + 1)])
    savings = np.cumsum(n / 2 * lags**2 / len(fit.variances[fit.noise]) - parameter_cost(1, n * m))
    return bool(savings.max() > problem.price / 4)


def _first_order(problem: Problem, independent: Fit) -> Fit | None:
    """One term of correlation, raised from zero, if that leaves nothing to be asked for."""
    starts = [independent.shape]
    if not starts[0].is_flat and np.log(starts[0].sigma).std() < _NEARLY_FLAT:
        starts.insert(0, problem.white)
    for shape, family in product(starts, (Autoregression, MovingAverage)):
        fit = converge(problem, family(shape.where, shape.sigma, shape.is_flat, np.zeros(1)))
        if fit is None or shorter(independent, fit) is independent or fit.rank > len(shape.where) / 2:
            continue
        richer = replace(fit.shape, terms=np.pad(fit.shape.terms, (0, 3)))
        # An autoregression of high order swallows smooth components most easily, so it must promise more.
        rivals = (
            (richer, 2 if family is Autoregression else 0.5),
            (replace(fit.shape, is_flat=False), 0.5),
            (Banded.nearest(fit.shape, 1), 0.5),
        )
        if not any(is_promising(problem, fit, *rival) for rival in rivals):
            return fit
    return None


def is_promising(problem: Problem, fit: Fit, richer: Shape, components: float = 0.5) -> bool:
    """Whether a family that holds the shape of `fit` may repay its further parameters and some components."""
    price = richer.cost(problem.n) - fit.shape.cost(problem.n)
    return scoring_step(problem, richer, fit)[1] > price / 2 + components * problem.price


def inverse_bands(problem: Problem, white: Fit) -> Bands | None:
    """Two diagonals of the inverse covariance, in which strong components hardly show."""
    m, variances = len(white.variances), white.variances
    # Few spectra need a ridge, and so does a void, which would swamp the rest.
    ridge = (
        float(variances[problem.n // 2 if problem.n < m else m // 2]) * m / problem.n * (problem.n < 2 * m)
    )
    if variances[-1] < (least := variances[white.noise][-1] / 10):
        ridge += least
    return problem.scatter.inverse_bands(ridge * white.level)


def started(shape: Shape, inverse: Bands) -> Shape:
    """`shape` with the sigmas that give it the diagonal of `inverse`."""
    try:
        own = Whitener(shape).own
    except np.linalg.LinAlgError:
        return shape
    return replace(
        shape, sigma=np.sqrt(own / np.maximum(inverse[0], inverse[0].max() * 1e-30)), is_flat=False
    )


def _correlated(problem: Problem, inverse: Bands, rival: float) -> Fit | None:
    """The best stationary correlation."""
    ones = problem.white.sigma
    spread = np.sqrt(np.abs(inverse[0])) + np.finfo(float).tiny ** 0.5
    partial = float(np.median(-inverse[1] / (spread[1:] * spread[:-1])))
    # The inverse has -φ/(1 + φ²) beside its diagonal for an autoregression, and -θ for a moving average.
    limited = np.clip(partial, -0.4, 0.4)
    starts = {
        Autoregression: 2 * limited / (1 + np.sqrt(1 - 4 * limited**2)),
        MovingAverage: np.clip(partial / (1 + partial**2), -0.499, 0.499),
    }
    fits: list[Fit] = []
    for family, term in starts.items():
        start = started(family(problem.where, ones, terms=np.array([term])), inverse)
        if fit := converge(problem, start, min([rival, *(one.length for one in fits)])):
            fits.append(fit)
    if not fits:
        return None
    first, *others = sorted(fits, key=lambda one: one.length)
    best = _raise_order(problem, first)
    if others and best is not first:
        best = shorter(best, _raise_order(problem, others[0]))
    flat = replace(best.shape, sigma=ones, is_flat=True)
    if np.log(best.shape.sigma).std() < _NEARLY_FLAT and (
        simpler := converge(problem, flat, best.length + MARGIN)
    ):
        return shorter(simpler, best)
    return best


def _raise_order(problem: Problem, fit: Fit) -> Fit:
    for order in _ORDERS:
        richer = replace(fit.shape, terms=np.pad(fit.shape.terms, (0, order - len(fit.shape.terms))))
        if 4 * order > len(fit.variances) or not is_promising(problem, fit, richer):
            break
        last, fit = fit, shorter(fit, converge(problem, richer, fit.length))
        if fit is last:
            break
    return fit


def _smoothed(problem: Problem, best: Fit) -> Fit:
    """`best`, or a longer moving average. Simpler families take most of such noise for components."""
    for order in _ORDERS[:2]:
        if 4 * order > len(problem.where):
            break
        start = approach(problem, MovingAverage(problem.where, problem.white.sigma, True, np.zeros(order)))
        if abs(start.terms[-1]) < _LEAST_TERM:
            break
        best = shorter(best, converge(problem, start, best.length))
    return best


def _loosened(problem: Problem, best: Fit) -> Fit:
    """`best`, or a moving average that changes along the axis."""
    start = problem.white
    for lags in range(1, min(_MOST_LAGS, len(problem.where) // 8) + 1):
        is_in_view = best.in_view.min() >= _LEAST_IN_VIEW and best.rank < len(start.sigma) / 4
        if is_in_view and not is_promising(problem, best, Banded.nearest(best.shape, lags)):
            break
        fit = converge(problem, approach(problem, Banded.nearest(start, lags)), best.length)
        if fit is None or shorter(best, fit) is best:
            break
        best, start = fit, fit.shape
    return best
