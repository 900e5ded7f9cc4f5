"""Selection away from the main workloads: other sizes, types, layouts and noise levels."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from .. import ours
from ..peers import NUMPY
from ..peers.batched_numpy import AllSubsets
from ..peers.greedy import SPAMS
from ..record import Record, Side
from ..timing import race
from ..workloads import Sample, Workload, mixtures

USUAL = {"n": 50_000, "m": 256, "K": 8, "dB": 30, "type": "float64", "layout": "BIP"}
CHANGES: list[dict[str, Any]] = [
    {"n": 1},
    {"n": 100},
    {"m": 8, "K": 3},
    {"m": 15_000, "n": 2000},
    {"K": 2000, "n": 5000},
    {"dB": -5},
    {"dB": 60, "type": "float32", "layout": "BIL"},
    {"type": "uint16", "layout": "BSQ"},
]
LAYOUTS = {"BIL": (0, 2, 1), "BSQ": (2, 0, 1)}


def records(seed: int) -> Iterator[Record]:
    for change in CHANGES:
        n, m, count, decibels, dtype, layout = (USUAL | change).values()
        peer, options = (SPAMS, {"search": "stepwise"}) if count > 100 else (NUMPY, {})
        if not (label := peer.label()):
            continue
        rng = np.random.default_rng([seed, m, count])
        centres, widths = rng.random((2, count, 3, 1))
        library = np.exp(-(((np.linspace(0, 1, m) - centres) / (0.02 + 0.1 * widths)) ** 2)).sum(axis=1)
        mix = partial(mixtures, library, sizes=range(1, 4), seed=seed, snr_db=decibels)
        workload, sample = Workload(library, options, mix), mix(n)
        spectra = _stored(sample, dtype, layout)
        rival = peer.prepare(workload, sample) if peer is SPAMS else partial(_whole_call, workload, spectra)
        mine, theirs = race(partial(ours.select, workload, spectra), rival)
        yield Record(
            ", ".join(
                value if isinstance(value, str) else f"{key} = {value:,}" for key, value in change.items()
            ),
            "call",
            Side(mine.seconds, sample.recovered(mine.result.selected)),
            label,
            Side(theirs.seconds, sample.recovered(peer.sets(theirs.result))),
        )


def _stored(sample: Sample, dtype: str, layout: str) -> np.ndarray:
    """Counts have an offset of zero, so the few negative samples are cut off."""
    spectra = np.rint(sample.spectra.clip(0) * 5000) if dtype == "uint16" else sample.spectra
    spectra = spectra.astype(dtype, copy=False)
    if order := LAYOUTS.get(layout):
        return spectra.reshape(-1, 500, spectra.shape[1]).transpose(order).copy().transpose(np.argsort(order))
    return spectra


def _whole_call(workload: Workload, spectra: np.ndarray) -> np.ndarray:
    """With its set-up, as ours is."""
    return AllSubsets(workload.library).amounts(spectra)
