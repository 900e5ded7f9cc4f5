"""Node selection with the built-in engine: its accuracy, and a real map."""

import itertools
import time
from collections.abc import Iterator

import numpy as np

from specmdl import stokes

from .. import stokes_cases as cases
from ..stokes_cases import CONSTANT
from ..workloads import DATA
from . import Row, row

TITLE = "Node selection with the built-in engine"
PIXELS = 500
DEPTHS = (-0.5, -1, -1.5, -2)
JUDGED = ("temperature", "velocity", "field")
OFFERED = dict(zip(JUDGED, (range(1, 10), range(1, 5), range(1, 5)), strict=True))


def rows(seed: int) -> Iterator[Row]:
    yield from synthetic(seed)
    yield from convection(seed)
    yield from sunspot()


def synthetic(seed: int) -> Iterator[Row]:
    setup, random = cases.hinode_setup(), np.random.default_rng(seed)
    counts = {name: random.integers(1, 4, PIXELS) + (name == "temperature") for name in JUDGED}
    chosen = stokes.select_nodes(
        cases.simulate(setup, counts, random), stokes.LteInverter(setup), nodes=CONSTANT | OFFERED
    )
    share = cases.right(chosen, counts).mean()
    yield row(
        f"true temperature, velocity and field counts, {PIXELS} pixels", f"{share:.1%}", "90%", share >= 0.9
    )
    yield row("inversions a pixel, of 144 models on offer", f"{chosen.n_inversions.mean():.1f}")


def granulation(setup: stokes.Setup, random: np.random.Generator, draws: int = 8) -> stokes.Atmosphere:
    """The columns of a simulation of convection, each with `draws` random fields that fall with height."""
    with np.load(DATA / "convection_slice" / "ns_y27.npz") as cut:
        temperature, electrons, rising = (cut[name].T.astype(float) for name in ("T", "ne", "vz"))
        steps = -np.diff(cut["z_km"]) * 1e5
    pressure = 10 * 1.380649e-23 * electrons * temperature
    opacity = stokes.gas_state(temperature, pressure, setup.abundances).opacity
    # The gas above the box counts as a layer 70 km thick.
    layers = np.hstack([opacity[:, :1] * 70e5, np.sqrt(opacity[:, 1:] * opacity[:, :-1]) * steps])
    log_tau = np.linspace(1.4, -4.4, 117)

    def regrid(values: np.ndarray) -> np.ndarray:
        columns = zip(np.log10(layers.cumsum(axis=1)), values, strict=True)
        return np.repeat([np.interp(log_tau, *column) for column in columns], draws, axis=0)

    def uniform(low: float, high: float) -> np.ndarray:
        return random.uniform(low, high, (draws * len(temperature), 1))

    return stokes.Atmosphere(
        log_tau,
        regrid(temperature),
        np.exp(regrid(np.log(pressure))),
        field=uniform(200, 1500) * np.exp(log_tau / uniform(2, 4)),
        velocity=regrid(-rising),
        inclination=np.degrees(np.arccos(uniform(-1, 1))),
        azimuth=uniform(0, 180),
    )


def convection(seed: int) -> Iterator[Row]:
    setup, random = cases.hinode_setup(), np.random.default_rng(seed)
    setup = cases.hinode_setup(guess=setup.guess.replace(macroturbulence=0), cycles=())
    truth, inverter = granulation(setup, random), stokes.LteInverter(setup)
    observed = cases.noisy(stokes.synthesize(truth, setup), random)

    def errors(fit: stokes.Fit) -> np.ndarray:
        return np.sqrt([np.mean((fit.atmosphere.at(q, DEPTHS) - truth.at(q, DEPTHS)) ** 2) for q in JUDGED])

    def text(values: np.ndarray) -> str:
        return "{:.0f} K, {:.3f} km/s, {:.0f} G".format(*values)

    chosen = errors(stokes.select_nodes(observed, inverter, nodes=OFFERED))
    # With fewer nodes than these, all three errors are far larger.
    settings = [*itertools.product(range(7, 10), (3, 4), (2, 3)), (9, 4, 4)]
    fixed = {
        n: errors(stokes.invert(observed, inverter, nodes=dict(zip(JUDGED, n, strict=True))))
        for n in settings
    }
    best = min(fixed, key=lambda counts: fixed[counts].prod())
    yield row(f"convection, {len(observed)} pixels: rms errors with the selected nodes", text(chosen))
    yield row(
        f"with the best single setting, {best}",
        text(fixed[best]),
        "no smaller",
        (chosen <= fixed[best]).all(),
    )
    yield row(
        f"with the richest, {settings[-1]}",
        text(fixed[settings[-1]]),
        "larger",
        (chosen < fixed[settings[-1]]).all(),
    )


def sunspot_map() -> tuple[np.ndarray, stokes.Setup]:
    """A real Hinode map of Fe I 6301.5, in counts, with I and V only."""
    with np.load(DATA / "hinode_map_IV" / "hinode_6301_IV.npz") as stored:
        missing = np.full(stored["I"].shape, np.nan, np.float32)
        cube = np.stack([stored["I"], missing, missing, stored["V"]], axis=2)
    psf = stokes.read_psf(DATA / "observed_profiles" / "hinode-sp.psf")
    return cube, stokes.make_setup(6301.5012 + (21.3965 * np.arange(51) - 609.1) / 1e3, psf=psf)


def select_sunspot() -> stokes.NodeSelection:
    cube, setup = sunspot_map()
    return stokes.select_nodes(
        cube, stokes.LteInverter(setup), nodes=OFFERED | {"azimuth": 0}, continuum=29505, threads=2
    )


def sunspot() -> Iterator[Row]:
    start = time.perf_counter()
    chosen = select_sunspot()
    minutes, failed = (time.perf_counter() - start) / 60, (chosen.status != stokes.FitStatus.FITTED).mean()
    yield row("Hinode sunspot, 128 x 128, two cores", f"{minutes:.1f} min", "60 min", minutes < 60)
    yield row("its pixels without a fit", f"{failed:.2%}", "0.5%", failed < 0.005)
