"""What NumPy's LAPACK does only at several times the cost, since it cannot be asked for a part."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from specmdl.noise.model import Floats

_SMALLEST_SPLIT = 48
_SPARE_VECTORS = 4
# The logarithm of the factor by which iterations shrink the error of a random start.
_REDUCTION = 21.0


def lower_inverse(lower: NDArray[Any]) -> NDArray[Any]:
    """The inverse of a lower triangular matrix, by halves."""
    if len(lower) < _SMALLEST_SPLIT:
        return np.linalg.inv(lower)
    half, inverse = len(lower) // 2, np.zeros_like(lower)
    inverse[:half, :half] = first = lower_inverse(lower[:half, :half])
    inverse[half:, half:] = last = lower_inverse(lower[half:, half:])
    inverse[half:, :half] = -last @ (lower[half:, :half] @ first)
    return inverse


def leading_vectors(matrix: Floats, values: Floats, count: int) -> Floats | None:
    """The first eigenvectors as rows, given all falling eigenvalues. None if all of them come as cheaply.

    This is the block Lanczos method. The known gap below the last vector tells how many steps it takes.
    """
    m, size = len(matrix), count + _SPARE_VECTORS
    if 4 * size > m:
        return None
    gap = (values[count - 1] - values[size]) / max(values[size] - values[-1], 1e-16 * values[0])
    if gap <= 0 or (steps := 2 + math.ceil(_REDUCTION / math.acosh(1 + 2 * gap + 1e-9))) * size > m / 2:
        return None
    basis, images = np.empty((2, steps * size, m))
    block = np.random.default_rng(0).random((size, m)) - 0.5
    for done in range(0, steps * size, size):
        # Twice, since what is left of a block that has converged is rounding.
        for _ in range(2):
            block = np.linalg.qr((block - block @ basis[:done].T @ basis[:done]).T)[0].T
        basis[done : done + size] = block
        images[done : done + size] = block = block @ matrix
    mixes = np.linalg.eigh(images @ basis.T)[1].T[: -count - 1 : -1]
    vectors = mixes @ basis
    errors = np.linalg.norm(mixes @ images - values[:count, None] * vectors, axis=1)
    return vectors if errors.max() < 1e-5 * abs(values[count]) + 1e-13 * values[0] else None


def chain_solution(own: Floats, links: Floats, right: Floats) -> Floats:
    """The x that minimises Σ own x² + Σ links (Δx)² - 2 Σ right x."""
    pivots, values, ties = own.tolist(), right.tolist(), links.tolist()
    for j, tie in enumerate(ties):
        share = tie / (pivots[j] + tie)
        pivots[j + 1] += share * pivots[j]
        values[j + 1] += share * values[j]
    values[-1] /= pivots[-1]
    for j in reversed(range(len(ties))):
        values[j] = (values[j] + ties[j] * values[j + 1]) / (pivots[j] + ties[j])
    return np.array(values)
