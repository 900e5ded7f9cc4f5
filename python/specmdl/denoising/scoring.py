"""Fisher scoring: the steps that take a shape of noise to the shortest code in its family."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from specmdl.denoising.gaussian import evaluate
from specmdl.denoising.linalg import chain_solution
from specmdl.denoising.shapes import Banded

if TYPE_CHECKING:
    from specmdl.denoising.gaussian import Fit, Problem
    from specmdl.denoising.shapes import Shape
    from specmdl.noise.model import Floats

WINDOW = 256
"""Correlation is local, so beyond this many channels a stationary one is fitted to a part of the axis."""
_MOST_STEPS = 30
_CONVERGED = 1.0
# Parameters that the signal's span hides stay where they are.
_DAMPING = 1e-5
_FLOORS = (0.2, 0.1, 0.05, 0.02, 0.005)
_STRONG = 3.0


def _holds_terms(shape: Shape) -> bool:
    return len(shape.sigma) > WINDOW and not isinstance(shape, Banded)


def scoring_step(problem: Problem, shape: Shape, fit: Fit) -> tuple[Floats, float]:
    """The step for `shape`, whose family holds that of `fit`, and how much it should shorten the code."""
    links = np.zeros(0) if shape.is_flat else shape.pull() * 2 / problem.n
    pulls = np.diff(links * shape.changes, prepend=0, append=0) if len(links) else np.zeros(0)
    if _holds_terms(shape):
        # The information is nearly tridiagonal. That of independent channels is at most `in_view`.
        gradient, own = fit.excess() + pulls, fit.whitener.own
        links += (np.minimum(own[1:], own[:-1]) - 1) / 4
        step = np.pad(chain_solution(fit.in_view + _DAMPING, links, gradient), (0, len(shape.terms)))
        return step, problem.n / 4 * float(gradient @ step[: len(gradient)])
    gradient, information = shape.scoring(*fit.outside)
    gradient[: len(pulls)] += pulls
    left = np.arange(len(links))
    for this, other in ((left, left + 1), (left + 1, left)):
        information[this, this] += links
        information[this, other] -= links
    diagonal = information.diagonal()
    typical = np.sort(diagonal)[len(diagonal) // 2]
    step = np.linalg.solve(information + np.diag(_DAMPING * (diagonal + typical / 100)), gradient)
    return np.asarray(step, np.float64), problem.n / 4 * float(gradient @ step)


def converge(problem: Problem, shape: Shape, rival: float = math.inf) -> Fit | None:
    """The shortest code in the family of `shape`, from there. It stops early if `rival` is out of reach."""
    fit = evaluate(problem, shape)
    if fit is None or (shape.is_flat and (_holds_terms(shape) or not len(shape.terms))):
        return fit
    # A few nats in all mean nothing beside the sampling error of many parameters.
    enough = max(_CONVERGED, len(shape.sigma) / 20)
    for count in range(_MOST_STEPS):
        step, expected = scoring_step(problem, fit.shape, fit)
        if expected < enough or (count > 2 and fit.length - _MOST_STEPS * expected > rival):
            break
        start, whitener = fit.shape, fit.whitener if _holds_terms(shape) else None
        trials = (evaluate(problem, start.moved(step * share), whitener) for share in (1, 0.5, 0.2, 0.05))
        better = next((trial for trial in trials if trial and trial.length < fit.length), None)
        if better is None:
            break
        fit, gain = better, fit.length - better.length
        if gain < enough / 2:
            break
    return fit


def approach(problem: Problem, shape: Shape) -> Shape:
    """A start for `converge` where `shape`, a moving average, is far off.

    The code would then take much of the noise for components, and the steps could not see it. These steps
    see all but what stands far above the median, and keep away from singular shapes, whose weights are wild.
    """
    for least in _FLOORS:
        if (fit := evaluate(problem, shape)) is None:
            break
        strong = np.sum(fit.variances > _STRONG * np.median(fit.variances[: problem.n]))
        seen = replace(fit, noise=slice(min(int(strong), fit.rank), fit.noise.stop))
        step = scoring_step(problem, shape, seen)[0]
        shape = replace(shape, sigma=fit.shape.sigma).moved(step).floored(least)
    return shape
