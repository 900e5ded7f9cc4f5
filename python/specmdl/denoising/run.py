"""`specmdl.denoise`."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from specmdl import axes, blocks, codes, pipeline
from specmdl.arguments import checked_flag, whole_number
from specmdl.denoising.learning import Learning, Measure, Options, learn
from specmdl.denoising.result import Denoised, Setup, cubes_of
from specmdl.noise import stated_noise
from specmdl.noise.model import WHITE
from specmdl.pipeline.job import Feed
from specmdl.spectra import Spectra

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from specmdl.denoising.basis import Basis
    from specmdl.io.atomic import PathLike
    from specmdl.noise.model import Floats, Noise

MOST_CHANNELS = 8192
_SAMPLE = 1024


def denoise(
    cube: ArrayLike | Spectra,
    *,
    code: str = "gaussian",
    threshold: ArrayLike | None = None,
    word: int = 32,
    rank: int | None = None,
    noise: str | ArrayLike | Noise = "auto",
    shrink: bool | None = None,
    stokes: bool = False,
    threads: int | None = None,
    out: PathLike | None = None,
    resume: bool = False,
    overwrite: bool = False,
) -> Denoised:
    """Rebuild (..., m) spectra from as many principal components as give the shortest description.

    code: "gaussian" learns the noise. "threshold" is the code of Asensio Ramos (2006), on plain components.
    threshold: for that code, the residual that counts as an error, in the data's units. With several, the
        result has a curve for each, and the first chooses the rank.
    word: the bits of a real in that code, 32 or 64.
    rank: the number of components to keep, instead of the code's choice.
    noise: "auto", "white", a relative sigma for each channel, or a `Noise`.
    shrink: weigh each component by how far it stands above the noise, and leave in a spectrum the signal
        that the components miss. By default this is done where the Gaussian code chooses the rank.
    stokes: take (..., 4, m) as four cubes, each with a rank of its own.
    threads: by default all usable cores, or `OMP_NUM_THREADS` where that is set.
    out: a file to stream the result to. `resume=True` goes on with an interrupted run.
    """
    batch = blocks.as_batch(cube, "cube")
    target = pipeline.target(out, resume, overwrite, batch)
    if (stokes := checked_flag(stokes, "stokes")) and batch.shape[-2:-1] != (4,):
        raise ValueError(f"cube has shape {batch.shape}; with stokes=True it must be (..., 4, m)")
    count, m = math.prod(batch.shape[: -2 if stokes else -1]), batch.shape[-1]
    if count < 2:
        raise ValueError(
            f"cube has shape {batch.shape}, but components are learnt from many spectra; give (..., m) with "
            "at least two, or use .apply() of an earlier result"
        )
    if not 2 <= m <= MOST_CHANNELS:
        raise ValueError(
            f"cube has {m:,} channels, on its last axis; it must have 2 to {MOST_CHANNELS:,}. "
            "De-noise a longer axis in parts"
        )
    options = _options(code, threshold, word, rank, noise, shrink, m)
    reduce = partial(pipeline.reduce, batch, threads=threads, item_ndim=2 if stokes else 1, least=2 * m)
    good = batch.good_channels if isinstance(batch, Spectra) else None
    dtype = Feed.of(batch, (), 1).empty()[0].dtype

    samples = [
        _with_data(rows) for rows in cubes_of(blocks.sample(batch, _SAMPLE, 2 if stokes else 1), stokes)
    ]
    if count > _SAMPLE and min(map(len, samples)) < _SAMPLE // 16:
        samples = reduce(partial(_first_with_data, stokes), _first_of_both)
    if not any(map(len, samples)):
        raise ValueError("cube holds no finite value")
    learning = [
        learn(rows if len(rows) else np.zeros((1, m)), count, dtype, good, options) for rows in samples
    ]
    shown = {"code": code, "threshold": list(options.thresholds), "rank": options.rank, "word": options.word}
    shown |= {"noise": "auto" if options.noise is None else options.noise.kind, "shrink": options.shrink}
    setup = Setup(_learnt(learning, reduce, stokes), stokes, np.ndim(threshold) > 0, shown)  # type: ignore[arg-type]
    return setup.run(batch, threads, target, identity=[options, stokes])


def _options(
    code: str, threshold: Any, word: int, rank: int | None, noise: Any, shrink: bool | None, m: int
) -> Options:
    if not isinstance(code, str) or code not in ("gaussian", "threshold"):
        raise ValueError(f"code is {code!r}; it must be gaussian or threshold")
    word = codes.checked_word(word)
    shrink = None if shrink is None else checked_flag(shrink, "shrink")
    if rank is not None and (rank := whole_number(rank, "rank", 0)) > m:
        raise ValueError(f"rank is {rank}, but the spectra have only {m} channels")
    model = stated_noise(noise, m)
    if model is not None and model.sigma is not None and model.sigma.min() < 1e-100 * model.sigma.max():
        raise ValueError("noise has sigmas that differ by over 1e100; leave such channels out")
    if code == "gaussian":
        if threshold is not None:
            raise ValueError("a threshold is for the threshold code; add code=threshold, or leave it out")
        return Options((), rank, model, rank is None if shrink is None else shrink, word)
    if threshold is None:
        raise ValueError("the threshold code needs threshold= in the data's units, such as the noise's sigma")
    limits = np.atleast_1d(axes.as_real(threshold, "threshold")).astype(float)
    if limits.ndim > 1 or not 0 < len(limits) <= 64 or not ((limits > 0) & (limits < math.inf)).all():
        raise ValueError(f"threshold is {threshold!r}; give one positive number, or a list of up to 64")
    if model not in (None, WHITE):
        raise ValueError("the threshold code takes the noise to be white; leave out noise=")
    return Options(tuple(limits.tolist()), rank, WHITE, bool(shrink), word)


def _with_data(rows: NDArray[Any]) -> Floats:
    """Those of (n, m) spectra that have a finite value."""
    if rows.ndim != 2 or not np.isfinite(rows[:, rows.shape[1] // 2]).all():
        rows = rows[np.isfinite(rows).any(axis=-1)]
    return np.ascontiguousarray(rows[:_SAMPLE], dtype=np.float64)


def _first_with_data(stokes: bool, block: NDArray[Any], threads: int) -> list[Floats]:
    return [_with_data(rows) for rows in cubes_of(block, stokes)]


def _first_of_both(first: list[Floats], second: list[Floats]) -> list[Floats]:
    return [np.concatenate(pair)[:_SAMPLE] for pair in zip(first, second, strict=True)]


def _learnt(learning: list[Learning], reduce: Any, stokes: bool) -> tuple[Basis, ...]:
    """Advance all cubes together, with one pass over the data for each round of what they ask."""
    bases: dict[int, Basis] = {}
    answers: dict[int, Any] = dict.fromkeys(range(len(learning)))
    while answers:
        wanted = {}
        for cube, answer in answers.items():
            try:
                wanted[cube] = learning[cube].send(answer)
            except StopIteration as finished:
                bases[cube] = finished.value
        answers = reduce(partial(_measured, wanted, stokes), _added) if wanted else {}
    return tuple(bases[cube] for cube in range(len(learning)))


def _measured(wanted: dict[int, Measure], stokes: bool, block: NDArray[Any], threads: int) -> dict[int, Any]:
    cubes = cubes_of(block, stokes)
    return {cube: measure(cubes[cube], threads) for cube, measure in wanted.items()}


def _added(first: dict[int, Any], second: dict[int, Any]) -> dict[int, Any]:
    return {cube: first[cube] + second[cube] for cube in first}
