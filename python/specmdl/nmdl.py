"""One fixed model against none, in white noise, as in Fade (2015).

The model holds `k` of `n_candidates` components and is fitted to `m` channels. Code lengths are in nats,
and all arguments broadcast. These rates do not hold for a search: use `pfa=` in `select` for that.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from specmdl import _core, axes

__all__ = ["delta_code_length", "glrt_bounds", "pfa", "threshold"]


def delta_code_length(
    glrt: ArrayLike, m: ArrayLike, k: ArrayLike, n_candidates: ArrayLike, *, stirling: bool = False
) -> Any:
    """The model's code length less that of no model (eq. 8), from glrt = (m/2) ln(RSS of none / RSS).

    `stirling=True` approximates the Beta function as eq. 10 does.
    """
    values = axes.as_real(glrt, "glrt")
    if (values < 0).any():
        raise ValueError(f"glrt is {values[values < 0][0]}; it cannot be negative")
    return _apply("stirling_code_length" if stirling else "code_length", values, m, k, n_candidates)


def glrt_bounds(delta: ArrayLike, m: ArrayLike, k: ArrayLike, n_candidates: ArrayLike) -> tuple[Any, Any]:
    """The GLRT values (low, high) between which the model is not reported; NaN if it always is."""
    values = axes.as_real(delta, "delta")
    return _apply("low", values, m, k, n_candidates), _apply("high", values, m, k, n_candidates)


def pfa(delta: ArrayLike, m: ArrayLike, k: ArrayLike, n_candidates: ArrayLike) -> Any:
    """The chance that noise alone gives a code length under `delta`, in either tail (eq. 11)."""
    return _apply("pfa", axes.as_real(delta, "delta"), m, k, n_candidates)


def threshold(pfa: ArrayLike, m: ArrayLike, k: ArrayLike, n_candidates: ArrayLike) -> Any:
    """The `delta` at which eq. 11 gives `pfa`."""
    values = axes.as_real(pfa, "pfa")
    if (bad := ~((values > 0) & (values <= 1))).any():
        raise ValueError(f"pfa is {values[bad][0]}; it must be above 0 and at most 1")
    return _apply("threshold", values, m, k, n_candidates)


def _apply(name: str, values: ArrayLike, m: ArrayLike, k: ArrayLike, n_candidates: ArrayLike) -> Any:
    counts = axes.as_real(m, "m"), axes.as_real(k, "k"), axes.as_real(n_candidates, "n_candidates")
    table = np.stack(np.broadcast_arrays(values, *counts), axis=-1, dtype=np.float64)
    rows = np.ascontiguousarray(table.reshape(-1, 4))
    channels, size, candidates = rows[:, 1:].T
    whole = (np.floor(rows[:, 1:]) == rows[:, 1:]).all(axis=1) & (rows[:, 1:] <= 1e9).all(axis=1)
    if (bad := ~(whole & (size >= 1) & (size < channels) & (size <= candidates))).any():
        raise ValueError(
            "m, k and n_candidates are {:g}, {:g} and {:g}; ".format(*rows[bad][0, 1:])
            + "they must be whole numbers up to 1e9, with 1 <= k < m and k <= n_candidates"
        )
    return _core.single_model(name, rows).reshape(table.shape[:-1])[()]
