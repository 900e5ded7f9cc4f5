"""False alarms under the default noise model, in simulated noise."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.signal import lfilter

import specmdl

from .. import workloads
from . import Row, row

TITLE = "The default noise, at a false-alarm rate of 1e-3"

PFA = 1e-3
SIMULATED = ("gases", "minerals-20", "minerals-100", "minerals-498")

# Each shapes white noise of unit variance along its last axis.
COLOURS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "AR(1) of 0.3": lambda white: autoregression(white, 0.3),
    "AR(1) of 0.8": lambda white: autoregression(white, 0.8),
    "sigma varies 10x": lambda white: white * np.geomspace(0.3, 3, white.shape[-1]),
    "half-channel interpolation": lambda white: (white + np.roll(white, 1, axis=-1)) / np.sqrt(2),
}


def autoregression(white: np.ndarray, correlation: float) -> np.ndarray:
    innovations = white * np.sqrt(1 - correlation**2)
    innovations[..., 0] = white[..., 0]
    return lfilter([1], [1, -correlation], innovations)


def coloured_rate(workload: workloads.Workload, colour: str, n: int, seed: int, pfa: float = PFA) -> float:
    """The share of blanks given a component, with the noise learnt from mixtures that hold such noise."""
    rng, m = np.random.default_rng([seed, 2]), workload.library.shape[1]
    clean = workloads.mixtures(workload.library, 2048, sizes=range(1, 4), seed=seed, snr_db=np.inf).spectra
    sample = clean + 0.03 * clean.mean(axis=1, keepdims=True) * COLOURS[colour](
        rng.standard_normal(clean.shape)
    )
    selector = specmdl.Selector(workload.library, pfa=pfa, sample=sample, threads=1, **workload.options)
    blocks = (COLOURS[colour](rng.standard_normal((20_000, m))) for _ in range(n // 20_000))
    return float(np.mean([selector.select(block).n_components > 0 for block in blocks]))


def rows(seed: int) -> Iterator[Row]:
    for name in SIMULATED:
        workload = workloads.load(name, seed)
        for colour in COLOURS:
            ratio = coloured_rate(workload, colour, 200_000, seed) / PFA
            yield row(
                f"{name}, {colour}: rate obtained over rate asked",
                f"{ratio:.3g}",
                "at most 1.5",
                ratio <= 1.5,
            )
