"""What noise="auto" learns from a sample: constant channels, and a model of the noise or of the mismatch."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from specmdl import axes, blocks
from specmdl.noise import WHITE, Noise
from specmdl.noise.model import Floats
from specmdl.noise.sample import FEWEST_CHANNELS, FEWEST_SPECTRA, Mask, distinct_without_gaps, usable_channels
from specmdl.noise.stationary import ORDERS, Fit, Stationary, fit_orders
from specmdl.noise.structure import structured_share
from specmdl.selection import mismatch, sampling
from specmdl.selection.residuals import LEADING_DIRECTIONS, Residuals, Signal, unless_white
from specmdl.selection.restoring import aligned_and_clean
from specmdl.selection.stage import Engine, Preparer, Screening, Stage

if TYPE_CHECKING:
    from specmdl.selection.denoised import RemovedNoise

_SAMPLE_SIZE = 4096
_MAX_SAMPLE_VALUES = 2**23
# Fitting a shift costs a spectrum far more than learning from it.
_ALIGNED_SAMPLE_SIZE = 256
# The numbers that a stationary model is chosen on. A rate needs more: a correlation of 0.04 adds half to it.
_VALUES = 2**15
_VALUES_FOR_A_RATE = 2**18
# Where this share of the residual is structured, it is mismatch at any order of the noise model.
_MISMATCH_SHARE = 0.5


class Source(NamedTuple):
    """The spectra to learn from."""

    batch: blocks.Batch | None
    removed_noise: RemovedNoise | None
    threads: int | None
    """As the caller gave them."""

    def apply_noise(self, stage: Stage, noise: Noise) -> Stage:
        """Return `stage` with `noise`, and with the level of any noise that de-noising removed."""
        stage = stage if noise is stage.noise else stage._replace(noise=noise)
        return stage if self.removed_noise is None else self.removed_noise.apply_to(stage)


def learn_engine(stage: Stage, source: Source, prepare: Preparer) -> Engine:
    """Return the engine for the simplest account of the residuals of `source`: noise, or else mismatch."""
    batch, removed_noise, threads = source
    if batch is None and stage.pfa is not None:
        raise ValueError(
            "pfa cannot be promised without knowing the noise; pass sample= to learn it, "
            "or state it, as in noise='white'"
        )
    noise: Noise | None = WHITE if removed_noise is None else removed_noise.model
    assert noise is not None
    # The rows of a regression table need not be a spectrum, so the classical criteria never guess.
    if stage.criterion != "nmdl" or not stage.candidates:
        return prepare(source.apply_noise(stage, noise))
    if batch is None or (count := math.prod(batch.shape[:-1])) < 2:
        return prepare(source.apply_noise(stage, noise)).with_screening(Screening())

    size = (
        _stationary_size(stage) if stage.reach is None else min(_stationary_size(stage), _ALIGNED_SAMPLE_SIZE)
    )
    sample = sampling.draw_sample(batch, stage.channel_mask, size, threads)
    if count > size and stage.reach is None and 2 * _count_gappy_spectra(stage, sample) > len(sample):
        # Spectra with gaps of their own are not learned from.
        sample = sampling.draw_sample(batch, stage.channel_mask, 4 * size, threads)
    stage = _exclude_constant_channels(stage, batch, sample, threads, prepare)
    # Mismatch shows in far fewer spectra than a noise model needs for a false-alarm rate.
    preview = sample[: max(_VALUES // stage.n_channels, 2 * FEWEST_SPECTRA)]
    if removed_noise is None and 4 * len(preview) < len(sample):
        noise = _learn_stationary_noise(stage, preview, prepare)
    if removed_noise is None and noise is not None:
        noise = _learn_stationary_noise(stage, sample, prepare)
    if noise is not None:
        stage = source.apply_noise(stage, noise)
        is_learned = (
            removed_noise is None and len(sample) - _count_gappy_spectra(stage, sample) >= FEWEST_SPECTRA
        )
        screening = mismatch.verify_noise(prepare(stage.plain()), sample, count, is_learned=is_learned)
        if screening is not None:
            return prepare(stage).with_screening(screening)

    size = _SAMPLE_SIZE if stage.reach is None else 4 * _ALIGNED_SAMPLE_SIZE
    size = min(size, _MAX_SAMPLE_VALUES // batch.shape[-1])
    if len(sample) < min(size, count):
        sample = sampling.draw_sample(batch, stage.channel_mask, size, threads)
    stage = source.apply_noise(stage, WHITE)
    return mismatch.prepare_mismatch(
        stage, mismatch.learn_mismatch(stage, sample, prepare.threads), prepare.threads
    )


def _count_gappy_spectra(stage: Stage, sample: Floats) -> int:
    """Return how many spectra lack a channel that most others have."""
    is_finite = np.isfinite(sample)
    if is_finite.all():
        return 0
    return int(np.count_nonzero(~is_finite[:, usable_channels(sample, stage.channels)].all(axis=1)))


def _exclude_constant_channels(
    stage: Stage, batch: blocks.Batch, sample: Floats, threads: int | None, prepare: Preparer
) -> Stage:
    if len(sample) < FEWEST_SPECTRA:
        return stage
    is_constant = sampling.find_constant_channels(batch, sample, stage.channel_mask, threads)
    # Without noise, a component of constant amount leaves constant channels too.
    if not is_constant.any() or mismatch.is_noise_free(prepare(stage.plain()), sample):
        return stage
    return stage._replace(channels=axes.read_only(stage.channel_mask & ~is_constant))


def _has_no_room(stage: Stage, n_channels: int) -> bool:
    return n_channels - len(stage.fixed) < 2 * FEWEST_CHANNELS


def _learn_stationary_noise(stage: Stage, sample: Floats, prepare: Preparer) -> Noise | None:
    """Return None if the residuals have directions of their own, which no stationary model describes."""
    unchecked = WHITE if stage.pfa is None else replace(WHITE, assured=False)
    if _has_no_room(stage, stage.n_channels):
        return unchecked
    if len(sample) < FEWEST_SPECTRA:
        return WHITE
    if stage.shade is not None:
        sample = sample - stage.shade
    # From here on the spectra are scaled to unit length, where limits on amounts mean nothing.
    if stage.shade is not None or stage.ranges is not None:
        stage = stage._replace(shade=None, ranges=None)
    if stage.reach is not None or stage.reject_spikes:
        sample = aligned_and_clean(stage, sample)
        stage = stage._replace(reach=None, reject_spikes=False)
    rows, used = _few_spectra(stage, sample)
    if len(rows) < FEWEST_SPECTRA:
        return WHITE if _count_gappy_spectra(stage, sample) < FEWEST_SPECTRA else unchecked
    if _has_no_room(stage, rows.shape[1]):
        return unchecked
    signal = Signal(stage, used, prepare)
    residuals = unless_white(signal, rows)
    if residuals is None:
        return WHITE
    model = _fit_stationary_model(signal, residuals)
    return None if model is None else model.to_noise(used)


def _stationary_size(stage: Stage) -> int:
    values = _VALUES if stage.pfa is None else _VALUES_FOR_A_RATE
    return min(max(values // stage.n_channels, 2 * FEWEST_SPECTRA), _SAMPLE_SIZE // 4)


def _few_spectra(stage: Stage, sample: Floats) -> tuple[Floats, Mask]:
    """Enough for a stationary model."""
    size = _stationary_size(stage)
    for spectra in (sample[:size], sample):
        used = usable_channels(spectra, stage.channels)
        rows = distinct_without_gaps(spectra, used)
        if 2 * len(rows) >= min(size, len(sample)):
            break
    return rows[:size], used


def _fit_stationary_model(signal: Signal, residuals: Residuals) -> Stationary | None:
    """Return the model to weight fits by, or None if it leaves structure in the residuals."""
    # Misfit shows at the first order, which spares real scenes the others.
    fit = fit_orders(residuals.rows, residuals.span, ORDERS[:1])
    if structured_share(fit.whitened, residuals.freedom) > _MISMATCH_SHARE or _fits_fall_short(
        signal, residuals, fit
    ):
        return None

    # A wide span hides the very frequencies that tell candidates apart, and a model could only guess at the
    # noise there. Each spectrum's own few members hide far less.
    narrow = None
    if fit.model.reflections and len(residuals.span) > len(signal.fixed) + LEADING_DIRECTIONS:
        unexplained, _ = signal.unexplained(residuals.spectra, fit.model.to_noise(signal.used))
        narrow = Residuals.of(residuals.spectra, unexplained, signal.narrow_span())
    if narrow is None:
        fit = fit_orders(residuals.rows, residuals.span, ORDERS[1:], fit.model)
    else:
        fit = fit_orders(
            residuals.rows, residuals.span, (), fit_orders(narrow.rows, narrow.span, ORDERS).model
        )
    return None if structured_share(fit.whitened, residuals.freedom) > 0 else fit.model


def _fits_fall_short(signal: Signal, residuals: Residuals, fit: Fit) -> bool:
    """Whether the models allowed leave more than noise, as three spectra of a class library do of a scene."""
    step = 1 + len(residuals.spectra) // 64
    unexplained, _ = signal.unexplained(residuals.spectra[::step], fit.model.to_noise(signal.used))
    variances = np.square(fit.model.whiten(unexplained)).sum(axis=1) / (
        unexplained.shape[1] - len(signal.fixed)
    )
    return bool(np.mean((1 - _MISMATCH_SHARE) * variances > fit.variances[::step]) > 0.5)
