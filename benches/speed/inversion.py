"""The built-in engine and SIR, on the same control files and the same noisy copies of each profile.

SIR is charged for its own process only. We are charged for making the inverter, and a call for each copy.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask.array
import numpy as np

from specmdl import stokes
from specmdl.stokes.sir.weights import sigma_of

from .. import ours
from ..peers.sir import sir_label
from ..record import Record, Side
from ..sir_cases import CASES, RECORDED, control_file
from ..timing import in_children, race

COPIES, MAP = 6, 300


def records(seed: int) -> Iterator[Record]:
    for name in (*RECORDED, *CASES) if sir_label() else ():
        with control_file(name) as (path, noise):
            setup, observed = stokes.read_setup(path), stokes.read_observed(path)
        copies = observed + noise * np.random.default_rng(seed).standard_normal((MAP, *observed.shape))
        ways = {name: (COPIES, partial(_one_by_one, setup, copies[:COPIES]))}
        if name == "Hinode penumbra":
            ways["the same, a map through Dask"] = MAP, partial(_through_dask, setup, copies)
        yield from _compare(setup, copies[:COPIES], ways)
        if name == "Hinode penumbra":
            with TemporaryDirectory() as folder:
                ways = {"the same, command line": (1, partial(_command, path, Path(folder)))}
                yield from _compare(setup, observed[None], ways, least=2)


def _compare(
    setup: stokes.Setup,
    profiles: np.ndarray,
    ways: dict[str, tuple[int, Callable[[], Any]]],
    least: float = 20,
) -> Iterator[Record]:
    """Each of our `ways` fits some number of profiles, which begin with the `profiles` that SIR gets."""
    sir, sigma = stokes.SirInverter(setup, threads=1), sigma_of(profiles, setup, setup.cycles[-1])

    def side(n: int, seconds: float, fits: np.ndarray) -> Side:
        residuals = (profiles - fits[: len(profiles)]) / sigma
        return Side(
            seconds / n, f"χ² {np.nanmedian(np.mean(residuals**2, (1, 2), where=np.isfinite(sigma))):.3g}"
        )

    theirs, *timed = race(
        partial(in_children, lambda: stokes.invert(profiles, sir, threads=1).fit),
        *(call for _, call in ways.values()),
    )
    for (case, (n, _)), mine in zip(ways.items(), timed, strict=True):
        yield Record(case, "profile", side(n, *mine), sir_label(), side(len(profiles), *theirs), least)


def _one_by_one(setup: stokes.Setup, profiles: np.ndarray) -> list[np.ndarray]:
    return [stokes.invert(one, stokes.LteInverter(setup), threads=1).fit for one in profiles]


def _through_dask(setup: stokes.Setup, profiles: np.ndarray) -> np.ndarray:
    lazy = dask.array.from_array(profiles, (100, -1, -1))
    return stokes.invert(lazy, stokes.LteInverter(setup), threads=1).fit.compute(scheduler="sync")


def _command(control: Path, folder: Path) -> np.ndarray:
    ours.command("stokes", "invert", control, "-o", "out", folder=folder)
    return stokes.read_profiles(folder / "out" / "fit.per").stokes[None]
