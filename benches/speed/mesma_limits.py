"""Under MESMA's usual limits, the best model of each size beside the one that mesma picks."""

from collections.abc import Iterator

import numpy as np

import specmdl

from .. import workloads
from ..peers import mesma
from ..record import Record, Side
from ..timing import race

AMOUNTS, SHADES = (-0.05, 1.05), (0, 0.8)
OURS, THEIRS = 10_000, {1: 10_000, 3: 400}
JUDGED = 200
# mesma computes in single precision, so it cannot tell residuals or amounts this close apart.
TIE = 1e-5


def records(seed: int) -> Iterator[Record]:
    if not (label := mesma.MESMA.label()):
        return
    workload = workloads.load("classes", seed)
    library, sample = workload.library, workload.sample(OURS)
    for size, n in THEIRS.items():
        options = {"groups": workload.options["groups"], "max_components": size, "threads": 1}
        options |= {"shade": 0, "amount_range": AMOUNTS, "shade_range": SHADES}
        mine, theirs = race(
            lambda options=options: specmdl.select(sample.spectra, library, **options).amounts,
            mesma.prepare(workload, sample.head(n), range(size, size + 1), AMOUNTS + SHADES),
        )
        selector, outcomes = specmdl.Selector(library, **options), []
        for pixel, picked in zip(sample.spectra[:JUDGED], theirs.result, strict=False):
            best = selector.explain(pixel, runners_up=0).by_size.get(size)
            members = list(best[0].indices) if best else []
            outcomes.append(_compared(pixel, library, members, np.flatnonzero(picked).tolist()))
        agreement = f"{1 - outcomes.count('different') / len(outcomes):.1%} same or tied"
        yield Record(
            f"classes, models of {size}",
            "spectrum",
            Side(mine.seconds / OURS, agreement),
            label,
            Side(theirs.seconds / n, "reference"),
        )


def _compared(pixel: np.ndarray, library: np.ndarray, ours: list[int], theirs: list[int]) -> str:
    """A tie is an equal residual, or a fraction or shade that lies on its limit."""
    if ours == theirs:
        return "same"
    fits = [np.linalg.lstsq(library[rows].T, pixel)[0] for rows in (ours, theirs)]
    errors = [np.std(pixel - fit @ library[rows]) for fit, rows in zip(fits, (ours, theirs), strict=True)]
    margins = [abs(np.subtract.outer(fit, AMOUNTS)).min(initial=1) for fit in fits]
    margins += [abs(np.subtract(1 - fit.sum(), SHADES)).min() for fit in fits]
    return "tie" if min(abs(errors[0] - errors[1]), *margins) < TIE else "different"
