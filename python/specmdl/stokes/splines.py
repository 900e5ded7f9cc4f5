"""The corrections that a number of nodes can express."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from specmdl.stokes.atmosphere import is_stratified

if TYPE_CHECKING:
    from collections.abc import Iterable

    from specmdl.axes import Floats
    from specmdl.stokes.atmosphere import Atmosphere
    from specmdl.stokes.inverter import Nodes

# Up to this count a spline is a polynomial, which every larger count can express too.
POLYNOMIAL = 4
_LINES_FORM = (-2.5, 0.2)
_LOWEST = {"temperature": 2500.0, "field": 1.0, "microturbulence": 0.01}


def basis(log_tau: Floats, count: int) -> Floats:
    """(depths, count): columns that span the not-a-knot splines through `count` evenly spaced nodes."""
    x = 2 * (log_tau - log_tau[0]) / (log_tau[-1] - log_tau[0]) - 1
    powers = x[:, None] ** np.arange(min(count, POLYNOMIAL))
    return np.hstack([powers, np.maximum(x[:, None] - np.linspace(-1, 1, count)[2:-2], 0) ** 3])


def freedom(log_tau: Floats, counts: Iterable[int]) -> int:
    """The parameters of a quantity that was corrected with each of `counts` in turn."""
    distinct = {0, *counts}
    if max(distinct) <= min(POLYNOMIAL, log_tau.size):
        return max(distinct)
    return int(np.linalg.matrix_rank(np.hstack([basis(log_tau, n) for n in distinct if n > 0]), tol=1e-9))


def restart(fitted: Atmosphere, guess: Atmosphere, old: Nodes, new: Nodes) -> Atmosphere:
    """The (N,) atmospheres nearest to `fitted` that differ from `guess` only as the `new` counts allow.

    Structure carried over from a fit with other nodes would be freedom that the new counts do not pay for.
    """
    arrays, bases = fitted.arrays(), guess.arrays()
    changed = {}
    for name, counts in new.items():
        foreign = (counts < old[name]) | ((counts > old[name]) & (old[name] > POLYNOMIAL))
        if not foreign.any():
            continue
        values, base = np.array(arrays[name]), bases[name]
        for count in np.unique(counts[foreign]).tolist():
            rows = foreign & (counts == count)
            if not is_stratified(name):
                values[rows] = base
            elif name.startswith("electron_pressure"):
                values[rows] = base * np.exp(_project(np.log(values[rows] / base), guess.log_tau, count))
            else:
                nearest = base + _project(values[rows] - base, guess.log_tau, count)
                values[rows] = np.maximum(nearest, _LOWEST.get(name.removesuffix("2"), -np.inf))
        changed[name] = values
    return fitted.replace(**changed) if changed else fitted


def _project(corrections: Floats, log_tau: Floats, count: int) -> Floats:
    # A matrix product's rounding would depend on the number of rows, and so on a pixel's neighbours.
    return np.asarray(np.einsum("ij,nj->ni", _projector(log_tau.tobytes(), count), corrections))


@lru_cache(maxsize=256)
def _projector(grid: bytes, count: int) -> Floats:
    log_tau = np.frombuffer(grid)
    weights = np.where((log_tau >= _LINES_FORM[0]) & (log_tau <= _LINES_FORM[1]), 1.0, 0.05)
    columns = basis(log_tau, count)
    return np.asarray(columns @ np.linalg.pinv(columns * weights[:, None]) * weights)
