"""Node selection around the real SIR program, which SPECMDL_SIR must name."""

import time
from collections.abc import Iterator

import numpy as np

from specmdl import stokes
from specmdl.experiments import node_truths

from .. import stokes_cases as cases
from ..peers.sir import sir_label
from ..report import ratio
from ..stokes_cases import CONSTANT, NOISE, SCANNED
from ..timing import cpu_seconds
from . import Row, row

TITLE = "Node selection around SIR"
PROFILES = 30


def rows(seed: int) -> Iterator[Row]:
    if sir_label():
        yield from synthetic(seed)
        yield from scans()
        yield from speed(seed)


def simulate(
    sir: stokes.SirInverter, counts: dict[str, np.ndarray], random: np.random.Generator
) -> np.ndarray:
    """Noisy profiles of atmospheres in SIR's own hydrostatic equilibrium.

    SIR computes that only while it inverts, so temperature and pressure come from a fit of temperature alone
    whose starting pressure is wrong.
    """
    truth = node_truths.draw(sir.guess, counts, random)
    profiles, pressure = sir.synthesize(truth), truth.electron_pressure.copy()
    pressure[:, :-1] *= 3
    start, nodes = truth.replace(electron_pressure=pressure), {"temperature": np.ones(len(pressure), int)}
    balanced = sir.invert(profiles, nodes, start, np.full(profiles.shape, NOISE))
    return cases.noisy(balanced.profiles, random)


def synthetic(seed: int) -> Iterator[Row]:
    sir, random, nodes = stokes.SirInverter(cases.HINODE), np.random.default_rng(seed), SCANNED | CONSTANT
    counts = {"temperature": random.integers(2, 5, PROFILES), "field": random.integers(2, 4, PROFILES)}
    observed = simulate(sir, counts, random)
    own, children, chosen = cpu_seconds(lambda: stokes.select_nodes(observed, sir, nodes=nodes))
    share = cases.right(chosen, counts).mean()
    yield row(f"true temperature and field counts, {PROFILES} profiles", f"{share:.1%}", "85%", share >= 0.85)
    yield row(
        "processor time of the wrapper over SIR's", f"{own / children:.1%}", "5%", own < 0.05 * children
    )

    constant = simulate(sir, counts | {"field": np.ones(PROFILES, int)}, random)
    added = (stokes.select_nodes(constant, sir, nodes=nodes).nodes["field"] > 1).mean()
    yield row(
        f"field nodes added to a constant field, {PROFILES} profiles", f"{added:.1%}", "10%", added <= 0.1
    )

    grid = stokes.select_nodes(observed, sir, nodes=nodes, search="grid")
    used, full = chosen.n_inversions.mean(), grid.n_inversions.mean()
    yield row(
        "inversions a profile, against the grid", f"{used:.1f} of {full:.0f}", "a third", used <= full / 3
    )
    near = (chosen.total_bits <= grid.total_bits + 5).mean()
    yield row("within 5 bits of the grid's best", f"{near:.1%}", "90%", near >= 0.9)


def scans() -> Iterator[Row]:
    for case, control in (("Hinode penumbra", cases.HINODE), ("infrared, two components", cases.INFRARED)):
        sir, observed = stokes.SirInverter(control), stokes.read_observed(control)
        # Stokes I comes from the component that fills most of the pixel.
        nodes = {"temperature2" if sir.guess.second else "temperature": range(1, 8), "field": range(1, 8)}
        for search, code in (
            ("scan", "threshold"),
            ("scan", "gaussian"),
            ("scan", "tolerant"),
            ("joint", "tolerant"),
        ):
            chosen = stokes.select_nodes(observed, sir, nodes=nodes, search=search, code=code)
            found = ", ".join(str(chosen.nodes[name]) for name in nodes)
            yield row(f"{case}: temperature and field nodes out of 7; {search}, {code} code", found)


def speed(seed: int) -> Iterator[Row]:
    sir, random = stokes.SirInverter(cases.HINODE), np.random.default_rng(seed)
    observed = simulate(sir, {"temperature": np.full(16, 2), "field": np.full(16, 2)}, random)
    seconds = []
    for threads in (1, 2):
        start = time.perf_counter()
        stokes.select_nodes(observed, sir, nodes=SCANNED | CONSTANT, threads=threads)
        seconds.append(time.perf_counter() - start)
    gain = seconds[0] / seconds[1]
    yield row("two cores against one, 16 profiles", ratio(gain), "1.8x", gain >= 1.8)
