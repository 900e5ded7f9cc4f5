"""The same node selection with the built-in engine and around SIR, whose own processes alone are counted."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from specmdl import stokes

from .. import stokes_cases as cases
from ..peers.sir import sir_label
from ..record import Record, Side
from ..stokes_cases import CONSTANT, HINODE, SCANNED
from ..timing import in_children, race

PIXELS = 5


def records(seed: int) -> Iterator[Record]:
    if not sir_label():
        return
    random = np.random.default_rng(seed)
    counts = {"temperature": random.integers(2, 5, PIXELS), "field": random.integers(1, 4, PIXELS)}
    for case, control, observed, nodes in (
        (
            "synthetic Hinode pixels",
            HINODE,
            cases.simulate(cases.hinode_setup(), counts, random),
            SCANNED | CONSTANT,
        ),
        ("Hinode penumbra", HINODE, stokes.read_observed(HINODE), SCANNED | {"velocity": range(1, 5)}),
    ):
        select = partial(stokes.select_nodes, observed, nodes=nodes, threads=1)
        mine, theirs = (
            Side(seconds / observed[..., 0, 0].size, f"{np.mean(chosen.total_bits):,.0f} bits")
            for seconds, chosen in race(
                partial(select, stokes.LteInverter(stokes.read_setup(control))),
                partial(in_children, partial(select, stokes.SirInverter(control))),
            )
        )
        yield Record(case, "profile", mine, sir_label(), theirs, 40)
