"""The main workloads. A slow peer gets the first of the spectra, and both sides are judged on those."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import ours, workloads
from ..peers import NUMPY, Peer
from ..peers.greedy import SPAMS
from ..peers.mesma import MESMA
from ..peers.r import LEAPS, LMSUBSETS
from ..record import Record, Side, Target
from ..timing import race
from ..workloads import BATCH_SIZES, Sample, Workload


class Rival(NamedTuple):
    """A peer, how many spectra it gets, and the least ratios of our speed and our recovery to its own."""

    peer: Peer
    n: int
    speed: float | None = None
    recovery: float | None = None


CASES: list[tuple[str, dict[str, Any], list[Rival]]] = [
    ("gases", {}, [Rival(NUMPY, 250_000, 5), Rival(SPAMS, 250_000)]),
    ("minerals-20", {}, [Rival(LEAPS, 256, 150), Rival(LMSUBSETS, 1000, 2), Rival(SPAMS, 50_000)]),
    ("minerals-100", {}, [Rival(NUMPY, 2048, 25), Rival(SPAMS, 50_000)]),
    # mesma pays much for each model, and is quickest for each pixel at about 400 of them.
    ("classes", {}, [Rival(MESMA, 400, 2000)]),
    ("minerals-498", {"search": "stepwise"}, [Rival(SPAMS, 30_000, 2)]),
    ("minerals-498", {"search": "auto"}, [Rival(SPAMS, 30_000, recovery=2)]),
    # On these three, leaps is from three to thousands of times slower than lmSubsets.
    ("hitters", {}, [Rival(LMSUBSETS, 1, 2)]),
    ("random-30", {}, [Rival(LMSUBSETS, 20, 2)]),
    ("random-40", {}, [Rival(LMSUBSETS, 20, 2)]),
]


def records(seed: int) -> Iterator[Record]:
    for name, overrides, rivals in CASES:
        if installed := {label: rival for rival in rivals if (label := rival.peer.label())}:
            yield from _compare(name, workloads.load(name, seed), overrides, installed)


def _compare(
    name: str, workload: Workload, overrides: dict[str, Any], rivals: dict[str, Rival]
) -> Iterator[Record]:
    """We get one call for a batch, and otherwise a call for each spectrum."""
    sample = workload.sample(BATCH_SIZES.get(name) or max(rival.n for rival in rivals.values()))
    inputs = [sample.spectra] if name in BATCH_SIZES else list(sample.spectra)
    select = partial(ours.select, workload, **overrides)
    mine, *others = race(
        lambda: [select(spectra) for spectra in inputs],
        *(rival.peer.prepare(workload, sample.head(rival.n)) for rival in rivals.values()),
    )
    selected = np.vstack([result.selected for result in mine.result])
    for (label, rival), theirs in zip(rivals.items(), others, strict=True):
        part, sets = sample.head(rival.n), (selected[: rival.n], rival.peer.sets(theirs.result) != 0)
        target: float | Target | None = rival.speed
        if rival.recovery:
            gain = part.share_true(sets[0]) / part.share_true(sets[1])
            target = Target(f"{rival.recovery}x the recovery", gain >= rival.recovery)
        yield Record(
            ", ".join([name, *overrides.values()]),
            "spectrum" if name in BATCH_SIZES else "call",
            Side(mine.seconds / len(selected), _accuracy(workload, part, sets[0])),
            label,
            Side(theirs.seconds / rival.n, _accuracy(workload, part, sets[1])),
            target,
        )


def _accuracy(workload: Workload, sample: Sample, sets: np.ndarray) -> str:
    """Real spectra have no true sets, so they are judged by what the sets leave unexplained."""
    if sample.truth is not None:
        return sample.recovered(sets)
    fixed = np.ones((int("baseline" in workload.options), workload.library.shape[1]))
    designs = [np.vstack([workload.library[members], fixed]).T for members in sets]
    residuals = [y - x @ np.linalg.lstsq(x, y)[0] for x, y in zip(designs, sample.spectra, strict=True)]
    return f"RMSE {np.sqrt(np.mean(np.square(residuals))):.4g}"
