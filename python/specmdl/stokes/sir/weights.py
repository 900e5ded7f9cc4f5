"""SIR's weights are not inverse variances: it scales them by each window's signal."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from specmdl.axes import Floats
    from specmdl.stokes.setup import Cycle, Setup


def sigma_of(observed: Floats, setup: Setup, cycle: Cycle) -> Floats:
    """The (..., 4, m) sigmas by which SIR divides residuals. They are infinite where `observed` is NaN."""
    with np.errstate(divide="ignore", over="ignore"):
        variance = _signal(observed, setup, cycle.signal_to_noise) / np.abs(cycle.weights)[:, None]
    sigma: Floats = np.where(np.isnan(observed), np.inf, np.sqrt(variance) / cycle.signal_to_noise)
    return sigma


def weights_for(observed: Floats, setup: Setup, sigma: Floats, signal_to_noise: float) -> Floats:
    """The (..., 4) weights that bring SIR's sigmas nearest to `sigma`.

    They are exact for one window with one sigma for each Stokes parameter, and a geometric mean otherwise.
    """
    used = np.isfinite(sigma)
    wanted = _signal(observed, setup, signal_to_noise) / (signal_to_noise * np.where(used, sigma, 1)) ** 2
    counts = used.sum(axis=-1)
    means = np.exp(np.log(wanted).sum(axis=-1, where=used) / np.maximum(counts, 1))
    return np.asarray(np.where(counts > 0, means, 0))


def _signal(observed: Floats, setup: Setup, signal_to_noise: float) -> Floats:
    """At each sample, its window's line depth or largest polarisation over that window's continuum."""
    sizes = [window.samples.size for window in setup.windows]
    starts = np.cumsum([0, *sizes[:-1]])
    high, low = (extreme.reduceat(observed, starts, axis=-1) for extreme in (np.fmax, np.fmin))
    amplitude = np.maximum(high, -low)
    amplitude[..., 0, :] = (high - low)[..., 0, :]
    continuum = np.where(high[..., :1, :] > 0, high[..., :1, :], 1)
    return np.repeat(np.fmax(amplitude, 1 / signal_to_noise) / continuum, sizes, axis=-1)
