"""A full covariance, estimated from spectra of unequal noise levels."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from specmdl.noise.model import Floats
from specmdl.noise.sample import lengths
from specmdl.noise.stationary import Stationary

MOST_CHANNELS = 2048
"""A full covariance is not learnt beyond this: it takes seconds, and then slows every fit."""

_SMALL_TRIANGLE = 32


def complement(span: Floats) -> Floats:
    """Orthonormal columns that complete the independent rows `span`."""
    return np.linalg.qr(span.T, mode="complete")[0][:, len(span) :]


def whitening_of(covariance: NDArray[Any]) -> NDArray[Any]:
    """The matrix by which rows of this covariance are multiplied to make them white."""
    return _inverse_of_lower(np.linalg.cholesky(covariance)).T


def _inverse_of_lower(triangle: NDArray[Any]) -> NDArray[Any]:
    # By halves, since NumPy inverts a triangle as slowly as any matrix.
    if (half := len(triangle) // 2) < _SMALL_TRIANGLE:
        return np.linalg.inv(triangle)
    inverse = np.zeros_like(triangle)
    first = inverse[:half, :half] = _inverse_of_lower(triangle[:half, :half])
    second = inverse[half:, half:] = _inverse_of_lower(triangle[half:, half:])
    inverse[half:, :half] = -second @ (triangle[half:, :half] @ first)
    return inverse


def sphering(points: NDArray[Any]) -> NDArray[Any]:
    """A matrix that makes the columns of `points` orthonormal, as far as their precision allows."""
    moment = points.T @ points
    moment.flat[:: len(moment) + 1] += 45 * np.finfo(points.dtype).eps * moment.trace()
    return whitening_of(moment)


class Levelled(NamedTuple):
    """Rows, each divided by its noise level."""

    levels: Floats
    """(n, 1)."""
    points: NDArray[np.float32]
    """The rows times `transform`, which leaves them so nearly white that single precision will do."""
    transform: Floats


def levelled(rows: Floats) -> Levelled:
    """A row's level is its distance from zero under the moment of the rows so scaled (Tyler's estimator)."""
    levels = lengths(rows)
    rows = rows / levels
    transform = sphering(rows)
    points = (rows @ transform).astype(np.float32)
    if len(rows) >= 2 * rows.shape[1]:
        points /= (first := lengths(points))
        points /= (second := lengths(points @ sphering(points)))
        levels *= first * second
    return Levelled(levels, points, transform)


def estimate_covariance(rows: Floats, span: Floats, model: Stationary) -> Floats:
    """The second moment of rows of equal noise level that are orthogonal to `span`, shrunk towards `model`.

    Inside the span, where it cannot affect a fit that includes the span, it has its least eigenvalue.
    Its diagonal has a mean of one.
    """
    whitening = model.whiten(np.eye(rows.shape[1]))
    axes = np.linalg.qr((span @ whitening).T, mode="complete")[0]
    free = axes[:, len(span) :]
    transform = whitening @ free
    variances, directions = np.linalg.eigh(transform.T @ (rows.T @ rows) @ transform)
    shrunk = _shrink(variances[::-1], len(rows))[::-1]
    free[:] = free @ (directions * np.sqrt(shrunk / shrunk.min()))
    root = _inverse_of_lower(whitening.T) @ axes
    covariance = root @ root.T
    return np.asarray(covariance / covariance.diagonal().mean())


def _shrink(variances: Floats, n: int) -> Floats:
    """The variance that new rows will have along the principal directions of n rows. `variances` falls.

    A sample spreads the eigenvalues, and a test that trusted the small ones would give false alarms. This is
    quadratic-inverse shrinkage (Ledoit and Wolf, 2022).
    """
    seen = variances[:n][
        variances[:n] > max(1e-12 * variances[0], 1e-4 * variances[min(n, len(variances)) // 4])
    ]
    # Rows that were interpolated or smoothed lack some directions altogether. Those get no weight.
    q = len(seen) if len(seen) < 0.9 * n else len(variances)
    ratio, inverse = q / n, 1 / seen
    width = (min(ratio, 1 / ratio) ** 2 / q) ** 0.35
    transform = (inverse / (inverse * (1 - 1j * width) - inverse[:, None])).mean(axis=1)
    if q <= n:
        shrunk = seen / np.abs(1 - ratio + ratio * transform) ** 2
        unseen = shrunk.max()
    else:
        shrunk = seen / np.abs(transform) ** 2
        unseen = 1 / ((ratio - 1) * inverse.mean())
    return np.concatenate([shrunk, np.full(len(variances) - len(seen), unseen)])
