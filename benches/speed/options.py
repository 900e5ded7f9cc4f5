"""Each option of a selection, beside the same in NumPy, or else beside the call without it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import specmdl

from .. import ours, workloads
from ..peers import NUMPY
from ..peers import numpy_options as rivals
from ..record import Record, Side
from ..timing import race
from ..workloads import Sample, Workload

SPECTRA, FEW = 50_000, 5000

# The spectra, our options, and NumPy's function from the spectra to the amounts.
Case = tuple[Sample, dict[str, Any], Callable[[np.ndarray], np.ndarray]]


def records(seed: int) -> Iterator[Record]:
    gases, rng = workloads.load("gases", seed), np.random.default_rng(seed)
    for case, (sample, options, rival) in _beside_numpy(gases, rng):
        mine, theirs = race(
            partial(ours.select, gases, sample.spectra, **options), partial(rival, sample.spectra)
        )
        # NumPy leaves out the candidates that are always in.
        judged = slice(1 if "always" in options else 0, None)
        truth = Sample(sample.spectra, sample.truth[:, judged])
        yield Record(
            f"gases, {case}",
            "spectrum",
            Side(mine.seconds / len(sample.spectra), truth.recovered(mine.result.selected[:, judged])),
            NUMPY.label(),
            Side(theirs.seconds / len(sample.spectra), truth.recovered(theirs.result)),
        )

    minerals = workloads.load("minerals-100", seed)
    clean, sample = gases.sample(SPECTRA), minerals.sample(FEW)
    spiked = clean._replace(spectra=clean.spectra.copy())
    spiked.spectra[::20, 77] += 10
    yield _beside_plain("gases, reject_spikes, 5% hit", gases, spiked, spiked, reject_spikes=True)
    yield _beside_plain("minerals-100, pfa=1e-6", minerals, sample, sample, pfa=1e-6)
    sample = sample.head(500)
    yield _beside_plain("minerals-100, own NaN channels", minerals, _with_own_gaps(sample, rng), sample)


def _beside_numpy(gases: Workload, rng: np.random.Generator) -> Iterator[tuple[str, Case]]:
    library, sample = gases.library, gases.sample(SPECTRA)
    m = library.shape[1]

    def numpy(kind: type[rivals.Tile], *settings: Any, library: np.ndarray = library) -> Callable[..., Any]:
        return lambda spectra: kind(library, *settings).amounts(spectra)

    yield "criterion=aic", (sample, {"criterion": "aic"}, numpy(rivals.Tile, np.exp(2 / m)))
    yield "criterion=cp", (sample, {"criterion": "cp"}, numpy(rivals.Cp))
    yield "nonnegative", (sample, {"nonnegative": True}, numpy(rivals.Bounded, 0, np.inf))
    yield "amount_range", (sample, {"amount_range": (-0.05, 1.05)}, numpy(rivals.Bounded, -0.05, 1.05))

    terms = np.vstack([library[0], np.vander(np.linspace(-1, 1, m), 4).T])
    rival = numpy(rivals.WithTerms, terms, library=library[1:])
    yield "always, baseline=3", (sample, {"always": 0, "baseline": 3}, rival)
    yield "evidence", (sample.head(FEW), {"evidence": True}, numpy(rivals.WithEvidence))

    signal = gases.sample(SPECTRA, snr_db=np.inf).spectra
    white, sigmas = sample.spectra - signal, np.geomspace(0.5, 2, m)
    rival = numpy(rivals.Whitened, partial(np.multiply, 1 / sigmas))
    yield "sigmas by channel", (sample._replace(spectra=signal + white * sigmas), {"noise": sigmas}, rival)

    covariance = 0.5 ** np.abs(np.subtract.outer(np.arange(m), np.arange(m)))
    root = np.linalg.cholesky(covariance)
    options, inverse = {"noise": specmdl.Noise.from_covariance(covariance)}, np.linalg.inv(root).T.copy()
    rival = numpy(rivals.Whitened, lambda spectra: spectra @ inverse)
    yield "a covariance", (sample._replace(spectra=signal + white @ root.T), options, rival)

    own = rng.uniform(0.5, 2, (FEW, m))
    few = sample.head(FEW)._replace(spectra=signal[:FEW] + white[:FEW] * own)
    yield "sigmas by sample", (few, {"noise": own}, partial(rivals.own_weights, library, sigmas=own))
    yield (
        "own NaN channels",
        (_with_own_gaps(sample.head(FEW), rng), {}, partial(rivals.own_weights, library)),
    )

    gapped = sample._replace(spectra=sample.spectra.copy())
    gapped.spectra[:, 40:50] = np.nan
    rival = numpy(rivals.Whitened, partial(np.delete, obj=slice(40, 50), axis=1))
    yield "shared NaN channels", (gapped, {}, rival)


def _with_own_gaps(sample: Sample, rng: np.random.Generator) -> Sample:
    return sample._replace(spectra=np.where(rng.random(sample.spectra.shape) < 0.02, np.nan, sample.spectra))


def _beside_plain(case: str, workload: Workload, sample: Sample, plain: Sample, **options: Any) -> Record:
    select = partial(ours.select, workload)
    mine, theirs = (
        Side(seconds / len(sample.spectra), sample.recovered(result.selected))
        for seconds, result in race(
            partial(select, sample.spectra, **options), partial(select, plain.spectra)
        )
    )
    return Record(case, "spectrum", mine, "the plain call", theirs, None)
