"""The built-in engine on profiles that SIR synthesised: the profiles themselves, and their atmospheres."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from specmdl import stokes

from ..stokes_cases import noisy
from ..workloads import DATA
from . import Row, row

TITLE = "The built-in engine against SIR's syntheses"
FOLDER = DATA / "sir_synthesis"
BANDS = {"vis": "6301/6302", "ir": "15648/15652"}
FORMATION = {"vis": [-0.5, -1, -1.5], "ir": [0, -0.5]}
"""The log tau at which each pair of lines is judged."""
NODES = {"temperature": 7, "field": 2, "velocity": 2, "inclination": 2, "azimuth": 2}
NODES |= {"microturbulence": 1, "macroturbulence": 1}
COPIES = 20
LEAST_FIELD = 400
"""A weaker field does not split the visible lines, and at this noise only its flux is known."""


def rows(seed: int) -> Iterator[Row]:
    for band, label in BANDS.items():
        cases = list(syntheses(band))
        limits = {"": 0.013} if band == "vis" else {"outside umbrae": 0.035, "in umbrae": 0.075}
        for where, limit in limits.items():
            worst = max(
                np.abs(stokes.synthesize(truth, setup) - theirs).max() / theirs[0].max()
                for name, truth, setup, theirs in cases
                if not where or name.endswith("-umbra") == (where == "in umbrae")
            )
            check = f"{label}: worst difference over the continuum {where}".strip()
            yield row(check, f"{worst:.2%}", f"{limit:.1%}", worst <= limit)
        random = np.random.default_rng(seed)
        errors = np.array([recovery(*case[1:], FORMATION[band], random) for case in cases])
        goals = [("field", "%", 5), ("velocity", " km/s", 0.1), ("temperature", " K", 100)]
        for (quantity, unit, limit), column in zip(goals, errors.T, strict=True):
            check = f"{label}: error of {quantity} in the median and the worst atmosphere"
            measured = f"{np.nanmedian(column):.3g}{unit}, {np.nanmax(column):.3g}{unit}"
            yield row(check, measured, f"{limit}{unit}", np.nanmax(column) <= limit)


def syntheses(band: str) -> Iterator[tuple[str, stokes.Atmosphere, stokes.Setup, np.ndarray]]:
    lines, abundances = stokes.read_lines(FOLDER / "LINES"), stokes.read_abundances(FOLDER / "THEVENIN")
    for entry in (FOLDER / "index.csv").read_text().splitlines()[1:]:
        name, _, mu = entry.split(",")[:3]
        profiles = stokes.read_profiles(FOLDER / f"{name}.{band}.per")
        wavelengths = lines[profiles.line_numbers[0]].wavelength + profiles.offsets / 1e3
        setup = stokes.make_setup(wavelengths, lines=list(lines.values()), abundances=abundances)
        yield name, stokes.read_model(FOLDER / f"{name}.mod"), replace(setup, mu=float(mu)), profiles.stokes


def recovery(
    truth: stokes.Atmosphere,
    setup: stokes.Setup,
    profiles: np.ndarray,
    depths: list[float],
    random: np.random.Generator,
) -> list[float]:
    """The median error over noisy copies at the worst of `depths`: of field (%), velocity, temperature."""
    copies = noisy(np.broadcast_to(profiles, (COPIES, *profiles.shape)), random)
    found = stokes.invert(copies, stokes.LteInverter(setup), nodes=NODES).atmosphere
    field, velocity, temperature = (
        np.median(np.abs(found.at(name, depths) - truth.at(name, depths)), axis=0)
        for name in ("field", "velocity", "temperature")
    )
    true = truth.at("field", depths)
    return [
        100 * (field / true).max() if true.min() >= LEAST_FIELD else np.nan,
        velocity.max(),
        temperature.max(),
    ]
