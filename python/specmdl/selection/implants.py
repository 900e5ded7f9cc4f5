"""Detection limits under mismatch, from amounts implanted in a scene's own spectra."""

import numpy as np

from specmdl.noise.model import Floats
from specmdl.selection.result import Selection
from specmdl.selection.setup import Setup
from specmdl.selection.stage import Engine

SAMPLE_SIZE = 256
# The range of the bisection, as powers of two of the signal-to-noise ratio, and its number of steps.
_LOG_RANGE = (-4.0, 28.0)
_STEP_COUNT = 11


def find_detection_limits(
    engine: Engine, setup: Setup, sample: Floats, sigma: float, probability: float, threads: int
) -> Floats:
    """Return the (K,) least amounts that are selected with `probability` when added to spectra of `sample`.

    Each spectrum first loses its own amount of the candidate. Residuals are scaled to an RMS of `sigma`.
    """
    stage = engine.stage._replace(ranges=None, evidence=False)
    engine = Engine(stage, threads, engine.plan.delta).with_screening(engine.screening)
    result = Selection(engine.run(sample, threads), sample.shape[:1], setup)
    residuals = result.residuals(sample)
    spectra = result.fitted() + residuals * (sigma / np.sqrt(np.nanmean(np.square(residuals))))
    limits = np.full(len(stage.library), np.inf)
    for row in engine.plan.usable:
        signature = stage.library[row]
        unit, (low, high) = sigma / np.sqrt(np.square(signature[stage.channel_mask]).sum()), _LOG_RANGE
        for _ in range(_STEP_COUNT):
            middle = (low + high) / 2
            fits = engine.run(
                spectra + np.outer(unit * 2**middle - result.amounts[:, row], signature), threads
            )
            if np.count_nonzero(fits.index == row) >= probability * len(spectra):
                high, limits[row] = middle, unit * 2**middle
            else:
                low = middle
    return limits
