"""Fe I 6301 and 6302 from random atmospheres, beside SIR, which is charged for its own process only."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from specmdl import stokes

from .. import stokes_cases as cases
from ..peers.sir import sir_label
from ..record import Record, Side
from ..report import difference
from ..timing import in_children, race

THEIRS = 20


def records(seed: int) -> Iterator[Record]:
    if not sir_label():
        return
    setup, random = cases.hinode_setup(), np.random.default_rng(seed)
    sir = stokes.SirInverter(setup, threads=1)
    for n in (1, 10_000):
        models = cases.atmospheres(setup, {name: np.full(n, 3) for name in ("temperature", "field")}, random)
        mine, theirs = race(
            partial(stokes.synthesize, models, setup, threads=1),
            partial(in_children, partial(sir.synthesize, models[:THEIRS])),
        )
        yield Record(
            f"Hinode, n = {n:,}",
            "profile",
            Side(mine.seconds / n, difference(mine.result[:THEIRS], theirs.result)),
            sir_label(),
            Side(theirs.seconds / len(theirs.result), "reference"),
        )
