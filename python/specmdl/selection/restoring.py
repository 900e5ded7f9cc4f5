"""Spectra as they would be without their shifts and spikes, neither of which is noise."""

import numpy as np

from specmdl.noise.model import Floats
from specmdl.selection.alignment import displaced
from specmdl.selection.packed import Packed
from specmdl.selection.stage import Stage


def aligned_and_clean(stage: Stage, sample: Floats) -> Floats:
    """`sample` with its models moved back and its spikes replaced."""
    engine = stage.plain().prepare()
    fits = engine.run(sample, 1)
    aligned, fitted = _models(stage, fits)
    residuals = sample - fitted
    levels = np.sqrt(np.nan_to_num(fits.rss[:, None]) / stage.n_channels)
    fresh = levels * np.random.default_rng(0).standard_normal(sample.shape)
    spiked = np.flatnonzero(fits.n_spikes.any(axis=1))
    heights = np.where(True if stage.channels is None else stage.channels, np.abs(residuals[spiked]), 0)
    for row, by_height in zip(spiked, np.argsort(-heights, axis=1), strict=True):
        spikes = by_height[: fits.n_spikes[row, 0]]
        residuals[row, spikes] = fresh[row, spikes]
    if stage.reach is not None:
        # A fit takes some noise with it, and moving it back would leave a hole that looks like correlation.
        # The same fit of fresh noise tells what to fill the hole with.
        residuals += _models(stage, engine.run(fitted + fresh, 1))[1] - fitted
    return aligned + residuals


def _models(stage: Stage, fits: Packed) -> tuple[Floats, Floats]:
    """The fitted spectra on the library's axis, and on their own."""
    n_baseline = len(stage.fixed) - stage.n_always
    baseline = fits.fixed_amounts[:, :n_baseline] @ stage.fixed[:n_baseline]
    model = stage.fitted_members(fits) + fits.fixed_amounts[:, n_baseline:] @ stage.fixed[n_baseline:]
    return baseline + model, baseline + displaced(model, fits.alignment, stage.channels, stage.reach)
