"""`select` and `Selector`: learn the noise, freeze it with the library, and apply that to blocks."""

from __future__ import annotations

import copy
import math
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from specmdl import axes, blocks, pipeline
from specmdl.arguments import number_between, whole_number
from specmdl.library import Library
from specmdl.noise import PER_SAMPLE, WHITE, Noise, stated_noise
from specmdl.selection import explanation, implants, learning, mismatch, sampling
from specmdl.selection.denoised import RemovedNoise, convert_input
from specmdl.selection.options import Options, settings_of
from specmdl.selection.packed import Status, is_fitted
from specmdl.selection.problem import check_channels, pose
from specmdl.selection.result import Selection
from specmdl.selection.setup import Setup
from specmdl.selection.stage import Engine, Preparer
from specmdl.spectra import Spectra

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from specmdl.axes import Floats
    from specmdl.denoising.result import Denoised
    from specmdl.io.atomic import PathLike
    from specmdl.result import Parts

_FEWEST_IN_BLOCK = 16
_BRIEF_SECONDS = 0.01
_DAY = 86_400
_NOT_SIGMAS = (str, Noise)


def select(
    spectra: ArrayLike | Spectra | Denoised,
    library: ArrayLike | Library,
    *,
    out: PathLike | None = None,
    resume: bool = False,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> Selection:
    """Find the subset of `library`, (K, m), that describes each of `spectra`, (..., m), most briefly.

    This is `Selector(library, sample=spectra, **options).select(spectra)`; see there for the options.
    Here `noise` may also hold a relative sigma for each sample, in the shape of `spectra`.
    """
    (batch, removed_noise), noise = convert_input(spectra), options.get("noise", "auto")
    target = pipeline.target(out, resume, overwrite, batch, library)
    sigma = None if isinstance(noise, _NOT_SIGMAS) or np.isscalar(noise) else blocks.as_batch(noise, "noise")
    selector = object.__new__(Selector)
    if sigma is None or sigma.ndim < 2:
        selector._prepare(library, batch, removed_noise, options)
        result = selector._select(batch, target)
        if math.prod(batch.shape[:-1]) == 1 and not blocks.is_lazy(batch) and result._packed.misfit.any():
            # One spectrum is not searched twice, so its residual is first seen in the result.
            result._setup = result._setup._replace(noise=replace(result.noise, assured=False))
        return result
    if removed_noise is not None:
        raise ValueError(
            "noise has a sigma for each sample, but spectra is de-noised and has its own noise level"
        )
    if sigma.shape != batch.shape:
        raise ValueError(
            f"noise has shape {sigma.shape} and the spectra {batch.shape}; give a sigma for each sample or "
            "for each channel, or a covariance as Noise.from_covariance(...)"
        )
    options["noise"] = WHITE
    selector._prepare(library, batch, None, options)
    selector._setup = selector._setup._replace(noise=PER_SAMPLE)
    return selector._select(batch, target, sigma)


class Selector:
    """A library and options, prepared once for any number of calls. Immutable and picklable.

    criterion: "nmdl" (the default), "aic", "aicc", "bic", "ric" or "cp".
    pfa: the chance that a spectrum gets a component on top of those present. For nMDL only.
        Under library mismatch it sets a threshold, and the summary gives the rate that decoys achieved.
    delta: instead of `pfa`, the code length in nats that a model must be under (0), or "estimated".
    search: "auto" is exact where that is affordable, and else goes forward with swaps; "exact"; "stepwise".
    max_components: the most candidates in a model, not counting `always` and `baseline`.
    nonnegative: allow only models whose selected candidates all have positive amounts.
    groups: a label for each candidate, or True for the library's own. A model has at most one of each.
    always: the names or indices of components that are in every model, with amounts of either sign.
    baseline: the degree of a polynomial in every model (0 is an intercept), or (b, m) terms.
    shade: MESMA's shade, 0 or a spectrum. It makes each model's amounts up to a sum of one.
    amount_range, shade_range: (low, high) for each selected amount, and for the shade's. None is no limit.
    shift: "shift" fits each spectrum's offset from the library's axis, and "stretch" also its slope.
    max_shift: in channels, the most of a shift, and of what a stretch adds at the ends (4).
    reject_spikes: leave out each spectrum's outlying channels, such as those hit by cosmic rays.
    axis: the position of each channel, in the library's unit, where the spectra do not carry it.
    noise: "auto", "white", a relative sigma for each channel, or a `Noise`.
        With nMDL, "auto" also tests each residual for library mismatch.
    channels: a boolean mask, or (low, high) ranges of the axis, to fit on.
    evidence: also compute `Selection.evidence`.
    threads: by default all usable cores, or `OMP_NUM_THREADS` where that is set.
    sample: spectra like those to come. They give the axis, and noise="auto" learns from them, once.
    """

    __slots__ = ("_asked_threads", "_engine", "_item", "_scene_sample", "_setup", "_threads")
    _scene_sample: Floats | None
    """Under mismatch, the spectra in which `detection_limits` implants each candidate."""

    def __init__(
        self,
        library: ArrayLike | Library,
        *,
        sample: ArrayLike | Spectra | Denoised | None = None,
        **options: Unpack[Options],
    ) -> None:
        batch, removed_noise = (None, None) if sample is None else convert_input(sample, "sample")
        self._prepare(library, batch, removed_noise, options)
        if batch is not None and self.noise.scene is not None:
            channels = self._engine.stage.channel_mask
            self._scene_sample = sampling.draw_sample(
                batch, channels, implants.SAMPLE_SIZE, self._asked_threads
            )

    def _prepare(
        self,
        library: ArrayLike | Library,
        batch: blocks.Batch | None,
        removed_noise: RemovedNoise | None,
        options: Options,
    ) -> None:
        settings = settings_of(options)
        problem = pose(library, batch, options, settings)
        stage, self._item = problem.stage, problem.stage.library.shape[1:]
        self._asked_threads = settings.threads
        self._threads = settings.threads or blocks.usable_threads()
        stated = stated_noise(options["noise"], *self._item) if "noise" in options else None
        source = learning.Source(batch, removed_noise, settings.threads)
        if stated is None:
            self._engine = learning.learn_engine(stage, source, Preparer(self._threads))
        elif stated.kind == "mismatch":
            self._engine = mismatch.prepare_mismatch(source.apply_noise(stage, WHITE), stated, self._threads)
        else:
            self._engine = source.apply_noise(stage, stated).prepare(self._threads)
        self._scene_sample = None
        self._setup = Setup.of(problem, settings, options.get("baseline"), self._engine)

    @property
    def library(self) -> Library:
        """The library on the axis of the spectra."""
        return self._setup.library

    @property
    def delta(self) -> float | str:
        """The threshold in nats that `pfa` came to, or the `delta` given."""
        return self._setup.delta

    @property
    def noise(self) -> Noise:
        """The noise model, as stated or learnt."""
        return self._setup.noise

    def select(
        self,
        spectra: ArrayLike | Spectra | Denoised,
        *,
        out: PathLike | None = None,
        resume: bool = False,
        overwrite: bool = False,
    ) -> Selection:
        """The best model of each of `spectra`, (..., m). Dask input gives a lazy result.

        out: a file to stream the result to, in bounded memory. Its ending picks the format, as in `save`.
        resume: go on from the finished blocks of an interrupted run to `out`.
        overwrite: replace `out`, or an unfinished run to it.
        """
        is_streamed = out is not None or resume is not False
        # One spectrum takes microseconds, so every step that can be skipped counts.
        if (
            not is_streamed
            and type(spectra) is np.ndarray
            and spectra.shape == self._item
            and blocks.is_native(spectra)
        ):
            result = Selection(self._engine.run(spectra, 1), (), self._setup)
            result._explain = partial(self.explain, spectra.copy(), 0)
            return result
        batch, removed_noise = convert_input(spectra)
        target = pipeline.target(out, resume, overwrite, batch, self.library) if is_streamed else None
        return self._restore_noise_level(batch, removed_noise)._select(batch, target)

    def explain(
        self, spectrum: ArrayLike | Spectra | Denoised, runners_up: int = 2
    ) -> explanation.Explanation:
        """The best model of each size for one spectrum, with so many runners-up, and the doubtful members."""
        batch, removed_noise = convert_input(spectrum, "spectrum")
        if math.prod(batch.shape[:-1]) != 1:
            raise ValueError(f"explain takes one spectrum, but was given shape {batch.shape}; index it first")
        block = blocks.read(self._conformed(batch)).reshape(1, -1)
        engine = self._restore_noise_level(batch, removed_noise)._engine
        fit = engine.run(block, 1)
        if not is_fitted(status := Status(fit.status.item())):
            raise ValueError(f"this spectrum cannot be explained: its status is {status.name}")
        ranking = engine.explain(block, min(whole_number(runners_up, "runners_up", 0), 1000))
        return explanation.assemble(fit, ranking, self.library.names)

    def detection_limits(self, sigma: float, probability: float = 0.9) -> Floats:
        """(K,): the least amount of each component, alone in noise, that is selected with `probability`.

        `sigma` is the standard deviation of white noise, or the factor on a noise model's sigmas.
        Under mismatch it is the RMS residual, and each component is added to the scene's own spectra.
        The limits come from a seeded simulation: 0 for `always`, and infinite where nothing is enough.
        """
        sigma = number_between(sigma, "sigma", 0, math.inf)
        probability = number_between(probability, "probability", 0.0009, 0.9991)
        if self.noise.scene is None:
            limits = self._engine.detection_limits(sigma, probability, self._threads)
        elif (sample := self._scene_sample) is None:
            raise ValueError(
                "detection_limits under mismatch needs the scene's spectra; pass sample= to Selector"
            )
        else:
            limits = implants.find_detection_limits(
                self._engine, self._setup, sample, sigma, probability, self._threads
            )
        limits[list(self._setup.always)] = 0
        return limits

    def __repr__(self) -> str:
        count, m = self.library.spectra.shape
        options = ", ".join(f"{name}={value!r}" for name, value in self._setup.options.items() if value)
        return f"<Selector: {count} components, {m} channels, {options}, {self.noise.kind} noise>"

    def __getstate__(self) -> tuple[Any, ...]:
        return self._asked_threads, self._engine, self._setup, self._scene_sample

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._asked_threads, self._engine, self._setup, self._scene_sample = state
        self._item = self.library.spectra.shape[1:]
        self._threads = self._asked_threads or blocks.usable_threads()

    def _restore_noise_level(self, batch: blocks.Batch, removed_noise: RemovedNoise | None) -> Selector:
        """Return a selector like this one for spectra from which `removed_noise` was removed, if any was."""
        if removed_noise is None:
            return self
        check_channels(self.library, batch)
        selector, engine = copy.copy(self), self._engine
        stage = removed_noise.apply_to(engine.stage)
        selector._engine = Engine(stage, self._threads, engine.plan.delta).with_screening(engine.screening)
        return selector

    def _conformed(self, batch: blocks.Batch) -> blocks.Batch:
        """`batch`, checked against the library's channels, with NaN in bad ones that would be fitted."""
        library, used = self._setup.library, self._setup.channels
        check_channels(library, batch)
        if not isinstance(batch, Spectra):
            return batch
        if not (batch.axis is None or library.axis is None) and not axes.same_axis(
            axes.convert(batch.axis, batch.unit, library.unit), library.axis
        ):
            raise ValueError(
                f"the spectra's axis ({axes.describe(batch.axis, batch.unit)}) is not this Selector's "
                f"({axes.describe(library.axis, library.unit)}); make it with sample= or axis="
            )
        if batch.good_channels is None or batch.good_channels[slice(None) if used is None else used].all():
            return batch
        return replace(batch, scale=np.where(batch.good_channels, batch.scale, np.nan))

    def _select(self, batch: blocks.Batch, target: pipeline.Target | None, *sigma: blocks.Batch) -> Selection:
        batch = self._conformed(batch)
        count = math.prod(shape := batch.shape[:-1])
        if target is None and not sigma and isinstance(batch, np.ndarray) and self._is_brief(batch, count):
            result = Selection(self._engine.run(batch, self._threads), shape, self._setup)
            result._threads = self._threads
        else:
            result = self._piped(batch, target, sigma)
        if count == 1 and not sigma and not blocks.is_lazy(batch):
            result._explain = partial(
                self.explain, batch.copy() if type(batch) is np.ndarray else np.array(blocks.read(batch)), 0
            )
        return result

    def _is_brief(self, batch: blocks.Batch, count: int) -> bool:
        """Whether the spectra lie ready in memory, and are too few to need blocks or a progress bar."""
        return (
            type(batch) is np.ndarray
            and batch.ndim <= 3
            and count > 0
            and (count <= _FEWEST_IN_BLOCK or count * self._engine.plan.seconds < _BRIEF_SECONDS)
            and blocks.is_native(batch)
            and not blocks.files_of(batch)
        )

    def _piped(
        self, batch: blocks.Batch, target: pipeline.Target | None, sigma: tuple[blocks.Batch, ...]
    ) -> Selection:
        engine, shape = self._engine, batch.shape[:-1]
        seconds = engine.plan.seconds
        days = seconds * math.prod(shape) / pipeline.cores(batch, self._threads) / _DAY
        if days > 1 and self._setup.options["search"] == "exact":
            _refuse_for_days(engine.plan.subsets, days)
        # The search shares work among the spectra of a block, but a lost block should not cost minutes.
        least = min(max(int(10 / seconds), _FEWEST_IN_BLOCK), 2048)
        threads = self._asked_threads if blocks.is_lazy(batch) else self._threads
        job = pipeline.Job(
            partial(_fit, engine), Selection, self._setup, seconds, threads=threads, least=least
        )
        return pipeline.run(job, batch, target, sigma)


def _fit(engine: Engine, block: NDArray[Any], threads: int, *sigma: NDArray[Any]) -> Parts:
    if sigma and (sigma[0] <= 0).any():
        raise ValueError("noise holds a sigma that is not positive; mark a sample to leave out with NaN")
    parts: Parts = engine.run(block, threads, *sigma)._asdict()
    return parts


def _refuse_for_days(subsets: list[float], days: float) -> None:
    totals = list(accumulate(subsets))
    cap = sum(total * days * 24 <= totals[-1] for total in totals[1:])
    raise ValueError(
        f"search='exact' would take about {days:.0f} days for these spectra; "
        f"pass max_components={max(cap, 1)} or less, or use search='auto'"
    )
