"""Seeded scenes whose materials vary from their library spectra."""

import numpy as np
from scipy.signal import lfilter

from oracles.scenes import bands

CHANNEL_COUNT = 96
LIBRARY = bands(9, CHANNEL_COUNT, width=0.05)
MEMBERS, MINOR, ABSENT = [0, 3, 6], 5, [1, 2, 4, 7, 8]


def draw_autoregression(rng, correlation, shape):
    """Return AR(1) noise of unit variance along the last axis."""
    innovations = rng.standard_normal((*shape[:-1], shape[-1] + 100)) * np.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], innovations)[..., 100:]


def build_scene(count=3000, *, seed=0, minor_share=0.0, minor_amount=0.15):
    """Return spectra of `MEMBERS` with smooth variation of rank 8, and their amounts.

    The first `minor_share` of the spectra also hold `MINOR`.
    """
    rng = np.random.default_rng(seed)
    patterns = draw_autoregression(np.random.default_rng(9), 0.9, (8, CHANNEL_COUNT))
    amounts = np.zeros((count, len(LIBRARY)))
    amounts[:, MEMBERS] = rng.uniform(0.5, 2, (count, len(MEMBERS)))
    amounts[: int(minor_share * count), MINOR] = minor_amount
    variation = 0.02 * rng.standard_normal((count, len(patterns))) @ patterns
    return amounts @ LIBRARY + variation + 0.01 * rng.standard_normal((count, CHANNEL_COUNT)), amounts
