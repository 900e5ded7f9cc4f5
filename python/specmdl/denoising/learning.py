"""From spectra to a basis.

Learning is a generator: it yields what it wants measured on every block, and is sent the sum. So the four
Stokes parameters share their passes over the data, and nothing here knows where the data lie.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from specmdl import _core, codes
from specmdl.denoising.basis import Basis
from specmdl.denoising.gaussian import Fit, Problem
from specmdl.denoising.lines import spare_lines
from specmdl.denoising.outliers import Screen, flag_limit, spike_screen
from specmdl.denoising.search import choose_noise, fixed
from specmdl.denoising.shapes import Given
from specmdl.denoising.sums import Cloud, Frame, Quality, Sums
from specmdl.noise.model import Noise
from specmdl.noise.sample import FEWEST_SPECTRA

if TYPE_CHECKING:
    from collections.abc import Callable, Generator

    from numpy.typing import NDArray

    from specmdl.noise.model import Floats
    from specmdl.noise.sample import Mask

type Measure = Callable[[NDArray[Any], int], Any]
type Learning = Generator[Measure, Any, Basis]

_FEWEST_SINGLE_VALUES = 2**19
_MOST_PASSES = 25
_MOST_SCREENS = 3
# A screen that passes less than this share of the spectra has found something other than spikes.
_LEAST_USUAL = 0.7
# Spectra with gaps are learnt from if leaving them out would add this share to the squared error.
_WORTH_FILLING = 0.005
# What correlates this well between neighbouring channels is not taken for noise.
_SMOOTHEST_NOISE = 0.95


@dataclass(frozen=True)
class Options:
    """Those of `specmdl.denoise` that decide the result, checked."""

    thresholds: tuple[float, ...]
    """Empty for the Gaussian code."""
    rank: int | None
    noise: Noise | None
    """None to learn it."""
    shrink: bool
    word: int


def learn(sample: Floats, count: int, dtype: np.dtype[Any], good: Mask | None, options: Options) -> Learning:
    """The basis of `count` spectra of this type, of which `sample` holds some that have data."""
    m, frame = sample.shape[1], Frame.around(sample, good)
    rounding = float(np.finfo(np.float32 if dtype == np.float32 else np.float64).eps)
    centred = partial(Sums.centred, frame=frame, rounding=rounding, sample=sample)
    is_double = dtype == np.float64 or count * m < _FEWEST_SINGLE_VALUES or count < 4 * m
    if not is_double and count > 8 * len(sample) > 16 * m:
        rough = centred(Sums.of(frame, False, sample, 1))
        is_double = rough is not None and rough.count > 2 * m and rough.needs_double()
    in_double = partial(Sums.of_few, frame) if count < m else partial(Sums.of, frame, True)
    sums: Sums = yield in_double if is_double else partial(Sums.of, frame, False)
    cloud = centred(sums)
    if not is_double and cloud and (is_double := cloud.needs_double()):
        cloud = centred(sums := (yield in_double))

    whole, usable = sums.count, sums.count + sums.counts[Quality.GAPS]
    fills = bool(usable > 1 and m / max(whole, 1e-9) - m / usable > _WORTH_FILLING)
    if fills:
        basis = _fitted(cloud, options)[0] if cloud and whole >= 2 * m else _independent(frame, sample)
        for _ in range(_MOST_PASSES):
            if not (cloud := centred((yield partial(_filled_sums, in_double, basis, count < m)))):
                break
            sigma, (basis, fit) = basis.sigma, _fitted(cloud, options)
            if not basis.limit or np.allclose(basis.sigma, sigma, rtol=0.02, atol=0):
                break
    elif cloud:
        cloud = yield from _without_spikes(cloud, in_double, centred)
        basis, fit = _fitted(cloud, options)
    if not cloud:
        return Basis.of_noise(frame._replace(unused=list(range(m))), np.zeros(m), whole)
    if options.thresholds:
        return (yield from _by_threshold(basis, fit, cloud, is_double, fills, options))
    return basis


def _filled_sums(measure: Measure, filler: Basis, is_few: bool, block: NDArray[Any], threads: int) -> Sums:
    """With gaps filled, as expectation-maximisation does."""
    if is_few:
        # Their doubt must be diagonal. Taking each gap as the only one gives it the right weight.
        rows = filler.filled(block)
        gaps = np.isnan(block).reshape(rows.shape) & ~np.isnan(rows)
        doubt = gaps.sum(axis=0) / filler.precision.diagonal()
    else:
        rows = filler.filled(block, doubt := np.zeros((block.shape[-1],) * 2))
    # Gaps in a constant channel, which the filler does not use, must not cost a spectrum.
    unused, centre = filler.frame.unused, filler.frame.centre
    rows[:, unused] = np.where(np.isnan(rows[:, unused]), centre[unused], rows[:, unused])
    sums: Sums = measure(rows, threads)
    return replace(sums, products=sums.products + doubt)


def _without_spikes(
    cloud: Cloud, measure: Measure, centred: Callable[[Sums], Cloud | None]
) -> Generator[Measure, Any, Cloud]:
    screens: tuple[Screen, ...] = ()
    while len(screens) < _MOST_SCREENS and (screen := spike_screen(cloud)):
        screens += (screen,)
        screened = centred((yield partial(_screened_sums, measure, screens)))
        if not screened or not _LEAST_USUAL * cloud.count <= screened.count < cloud.count:
            break
        cloud = screened
    return cloud


def _screened_sums(measure: Measure, screens: tuple[Screen, ...], block: NDArray[Any], threads: int) -> Any:
    for screen in screens:
        block = screen.usual(block)
    return measure(block, threads)


def _independent(frame: Frame, sample: Floats) -> Basis:
    """With all the sample's variation for noise."""
    squares = np.square(((sample - frame.centre) * frame.scale).clip(-1e8, 1e8))
    squares[:, frame.unused] = 0
    sigma = np.sqrt(np.nansum(squares, axis=0) / np.maximum(np.isfinite(squares).sum(axis=0), 1))
    frame = frame._replace(unused=np.flatnonzero(sigma == 0).tolist())
    return Basis.of_noise(frame, sigma / frame.scale)


def _fitted(cloud: Cloud, options: Options) -> tuple[Basis, Fit]:
    frame, where = cloud.frame, cloud.frame.where
    problem = Problem(cloud.scatter, cloud.count - 1, where)
    if options.noise is not None:
        fit = fixed(replace(problem, rank=options.rank), Given.of(options.noise, where))
    else:
        fit = spare_lines(problem, choose_noise(problem), frame.centre[where] * frame.scale, cloud.sample)
    rank = fit.rank if options.rank is None else min(options.rank, len(where), problem.n)
    return _basis(fit, rank, cloud, options), fit


def _basis(fit: Fit, rank: int, cloud: Cloud, options: Options) -> Basis:
    frame, count = cloud.frame, cloud.count
    m, where, sigma = len(frame.centre), frame.where, fit.shape.sigma

    def widened(values: Floats) -> Floats:
        full = np.zeros((*values.shape[:-1], m))
        full[..., where] = values
        return full

    variances, vectors, filters, loadings = fit.components if rank == fit.rank else fit.directions(rank)
    kept = _shrinkage(variances, len(where) / (count - 1)) if options.shrink else np.ones(rank)
    # The covariance of the residuals, in sigmas but for the fit's level.
    residual = fit.whitened.less(vectors, kept).mapped(fit.whitener.loadings, 1 / fit.whitener.own)
    power = max(residual.diagonal().sum() / fit.level, 1e-3)
    freedom = max(power**2 / max(residual.squares() / fit.level**2, 1e-6), 1)
    neighbours = residual.diagonal(1).sum() / fit.level / power
    filters, loadings = filters * kept[:, None] / sigma, loadings * sigma
    basis = Basis(
        frame=frame,
        filters=widened(filters),
        loadings=widened(loadings),
        variances=fit.variances,
        noise=options.noise or replace(fit.shape, sigma=sigma / frame.scale).to_noise(m),
        sigma=widened(sigma / frame.scale),
        weights=widened(1 / sigma / math.sqrt(power)),
        model_bits=fit.model_nats / math.log(2),
        data_bits=fit.data_nats / math.log(2) - (count - 1) * len(where) * math.log2(frame.scale),
        n_spectra=count,
    )
    if options.shrink and neighbours > (_SMOOTHEST_NOISE if count > FEWEST_SPECTRA else 0.5):
        return replace(basis, limit=0.0, noise_misfit=0.0)

    residuals = cloud.sample @ filters.T @ loadings
    residuals -= cloud.sample
    limit, median = flag_limit(np.square(residuals, out=residuals) @ (sigma**-2 / power), freedom)
    return replace(
        basis, limit=limit, neighbours=neighbours, noise_misfit=median if options.shrink else math.inf
    )


def _shrinkage(variances: Floats, aspect: float) -> Floats:
    """The share of each component that gives the least squared error (Gavish and Donoho 2017)."""
    above = np.maximum(variances - aspect - 1, 2 * math.sqrt(aspect))
    return np.asarray(np.sqrt(np.maximum(above**2 - 4 * aspect, 0)) / variances)


def _by_threshold(
    basis: Basis, fit: Fit, cloud: Cloud, is_double: bool, fills: bool, options: Options
) -> Learning:
    """The paper's code: k (N + m) reals, and one for each residual beyond a threshold."""
    frame, count, where = basis.frame, basis.n_spectra, basis.frame.where
    components = np.zeros((min(count - 1, len(where)), len(frame.centre)))
    components[:, where] = fit.whitened.vectors(len(components))
    limits = [threshold * frame.scale for threshold in options.thresholds]
    misses = yield partial(_misses, basis if fills else None, frame, components, limits, is_double)
    data = options.word * misses.reshape(-1, len(limits)).T
    reals = np.arange(len(components) + 1) * (count + len(where))
    model = codes.model_bits(reals, count * len(where), code="threshold", word=options.word)
    rank = int(np.argmin(model + data[0])) if options.rank is None else basis.rank
    basis = _basis(fit, rank, cloud, options)
    return replace(basis, model_bits=model, data_bits=data)


def _misses(
    filler: Basis | None,
    frame: Frame,
    components: Floats,
    limits: list[float],
    is_double: bool,
    block: NDArray[Any],
    threads: int,
) -> Floats:
    if filler is not None:
        block = filler.filled(block)
    return _core.pca_misses(block, frame, components, limits, is_double, threads)
