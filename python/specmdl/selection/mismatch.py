"""Preparation of the mismatch test: whether a scene needs it, its dictionary, and its check with decoys."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from specmdl.noise import WHITE, Noise
from specmdl.noise.model import Floats
from specmdl.noise.sample import FEWEST_SPECTRA, ROUNDING
from specmdl.noise.scene import Scene
from specmdl.selection.stage import Engine, Screening, Stage

# A scene is mismatched if over this share of its residuals is structured.
_MAX_STRUCTURED_SHARE = 0.1
# The check searches one spectrum in so many, within these bounds, and the largest count if it is in doubt.
_CHECKED_ONE_IN = 16
_CHECK_SIZES = (8, 64, 256)
# A scene has one noise level if this share of the variances is within three standard errors of it.
_MIN_SHARE_AT_LEVEL = 0.8
# The search that proposes members stops at this size.
_MAX_TRIAL_SIZE = 12
_MAX_DECOY_COUNT = 100


class ResidualMeasure(NamedTuple):
    """What the search leaves of one spectrum."""

    is_correlated: bool
    is_uneven: bool
    variance: float
    power: float
    """The sum of squares of the whitened spectrum."""

    @property
    def relative_variance(self) -> float:
        return self.variance / self.power if self.power else math.nan


def verify_noise(
    engine: Engine, sample: Floats, spectrum_count: int, *, is_learned: bool
) -> Screening | None:
    """Return the screening for a scene whose residuals are noise, or None if they are mismatch.

    `is_learned` tells whether the engine's noise model was learned from the residuals of `sample`.
    """
    smallest, typical, largest = _CHECK_SIZES
    size = min(max(spectrum_count // _CHECKED_ONE_IN, smallest), typical)
    # A search that is restricted, or that misses the true model, leaves a correlated residual too. The noise
    # model is learned outside the library's span, so it tells that from mismatch.
    is_stepwise = engine.stage.search == "stepwise"
    trusts_noise_model = is_learned and (is_stepwise or engine.stage.noise.kind == "white")
    for spectra in (sample[:size], sample[:largest]):
        measures = _measure_residuals(engine, spectra)
        structured_count = sum(
            not trusts_noise_model if one.is_correlated else one.is_uneven for one in measures
        )
        if 2 * structured_count <= _MAX_STRUCTURED_SHARE * len(measures) or size >= len(sample):
            break
    if structured_count > _MAX_STRUCTURED_SHARE * len(measures):
        return None
    if len(measures) < FEWEST_SPECTRA:
        return Screening()
    relative_variances = [one.relative_variance for one in measures]
    if is_stepwise and sum(one.is_correlated for one in measures) > _MAX_STRUCTURED_SHARE * len(measures):
        return Screening(True, min(relative_variances), max(relative_variances), is_relative=True)
    width = 3 * math.sqrt(2 / max(engine.stage.n_channels - len(engine.stage.fixed), 1))
    for is_relative, levels in ((False, [one.variance for one in measures]), (True, relative_variances)):
        median = sorted(levels)[len(levels) // 2]
        low, high = (1 - width) * median, (1 + width) * median
        if sum(low <= level < high for level in levels) >= _MIN_SHARE_AT_LEVEL * len(levels):
            return Screening(True, low, high, is_relative)
    return Screening(True)


def is_noise_free(engine: Engine, sample: Floats) -> bool:
    """Return whether the library fits most of the first spectra of `sample` to within rounding."""
    measures = _measure_residuals(engine, sample[: _CHECK_SIZES[0]])
    return 2 * sum(one.relative_variance * engine.stage.n_channels <= ROUNDING for one in measures) > len(
        measures
    )


def _measure_residuals(engine: Engine, spectra: Floats) -> list[ResidualMeasure]:
    return list(map(ResidualMeasure._make, engine.plan.measure_residuals(spectra)))


def learn_mismatch(stage: Stage, sample: Floats, threads: int) -> Noise:
    """Return the model of a mismatched scene, from a `sample` in random order."""
    stage = stage._replace(channels=stage.channel_mask & np.isfinite(sample).any(axis=0), evidence=False)
    noise = _learn_scene(stage, sample, threads)
    assert noise.scene is not None
    with_decoys = _add_decoys(stage, noise.background)._replace(search="exchange", ranges=None)
    engine = prepare_mismatch(with_decoys, _learn_scene(with_decoys, sample, threads), threads)
    fits = engine.run(sample, threads)
    owners = np.repeat(np.arange(len(sample)), fits.count)
    scene = replace(
        noise.scene,
        decoy_count=len(with_decoys.library) - len(stage.library),
        decoy_hit_count=len(np.unique(owners[fits.index >= len(stage.library)])),
        sample_size=len(sample),
    )
    return replace(noise, scene=scene)


def prepare_mismatch(stage: Stage, noise: Noise, threads: int) -> Engine:
    """Return the engine that tests every spectrum under `noise`, a model of kind "mismatch"."""
    scene = noise.scene
    if scene is None or stage.criterion != "nmdl":
        raise ValueError("a noise model of kind 'mismatch' needs criterion='nmdl' and its learned scene")
    if (
        scene.channels.shape != stage.channel_mask.shape
        or (scene.channels > stage.channel_mask).any()
        or scene.fixed_term_count != len(stage.fixed)
    ):
        raise ValueError(
            "noise was learned with other channels, baseline or always; pass the same, or noise='auto'"
        )
    channels = None if scene.channels.all() else scene.channels
    stage = _choose_search(stage)._replace(channels=channels, noise=noise)
    return stage.prepare(threads).with_screening(Screening())


def _choose_search(stage: Stage) -> Stage:
    """Replace the automatic search where it would prove a model that pruning then discards.

    Under groups or limits on amounts, pruning cannot find the allowed models by itself.
    """
    is_constrained = stage.groups is not None or stage.ranges is not None
    return stage._replace(search="exchange") if stage.search == "auto" and not is_constrained else stage


def _learn_scene(stage: Stage, sample: Floats, threads: int) -> Noise:
    channels = stage.channel_mask
    # Positive spectra without a baseline are made of positive amounts, whatever the fits are allowed.
    nonnegative = stage.nonnegative or (
        not len(stage.fixed) and bool(np.mean(sample[::16, channels] < 0) < 0.01)
    )
    size = _MAX_TRIAL_SIZE if stage.max_components is None else min(stage.max_components, _MAX_TRIAL_SIZE)
    trial = stage._replace(
        max_components=size, search="exchange", nonnegative=nonnegative, ranges=None, delta=None, noise=WHITE
    )
    scene = Scene(channels, len(stage.fixed), **trial.prepare().plan.learn_scene(sample, threads))
    background = tuple(np.union1d(scene.members, scene.classes).tolist())
    return Noise("mismatch", background=background, assured=False, scene=scene)


def _add_decoys(stage: Stage, background: tuple[int, ...]) -> Stage:
    """Return `stage` with mirrored copies of the candidates outside `background`, which no spectrum holds."""
    groups = np.arange(len(stage.library)) if stage.groups is None else np.array(stage.groups)
    rows = np.intersect1d(stage.candidates, np.flatnonzero(~np.isin(groups, groups[list(background)])))
    rows = rows[:: math.ceil(len(rows) / _MAX_DECOY_COUNT)] if len(rows) else np.array(stage.candidates[:1])
    decoys = stage.library[rows]
    # A shifted library is also read beyond the fitted channels.
    channels = stage.channel_mask if stage.reach is None else np.isfinite(decoys).all(axis=0)
    decoys[:, channels] = decoys[:, channels][:, ::-1]
    indices = range(len(stage.library), len(stage.library) + len(rows))
    return stage._replace(
        library=np.vstack([stage.library, decoys]),
        candidates=(*stage.candidates, *indices),
        groups=stage.groups and (*stage.groups, *indices),
    )
