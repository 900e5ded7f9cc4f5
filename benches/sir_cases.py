"""SIR control files for the observed profiles, so that both engines run the same inversions."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from specmdl import stokes

from .workloads import DATA

OBSERVED = DATA / "observed_profiles"
HINODE = DATA / "sir_runs" / "1-hinode-one-component"
RECORDED = {
    "Hinode penumbra": (HINODE, 1e-3),
    "15648/15652, two components": (DATA / "sir_runs" / "2-infrared-two-components", 3e-4),
}


class Case(NamedTuple):
    noise: float
    """What a noisy copy gets on top of the profile."""
    files: dict[str, Path]
    entries: dict[str, object]


_COMMON = {
    **{"cycles": 3, "temperature": "2,3,4", "microturbulence": 1, "field": "1,2", "velocity": "1,2"},
    **{"inclination": "1,1,2", "azimuth": 1, "macroturbulence": 1, "top_pressure": 600},
}
CASES = {
    "ASP plage": Case(
        2e-4,
        {
            "observed": OBSERVED / "asp-plage.per",
            "stray_profile": OBSERVED / "asp-plage-straylight.per",
            "psf": OBSERVED / "asp.psf",
            "lines": OBSERVED / "hinode.LINES",
        },
        {"weight_q": 0, "weight_u": 0, "weight_v": 10, "inclination": 0, "azimuth": 0, "stray_light": 1},
    ),
    "CRISP 6173": Case(
        2e-3,
        {
            "observed": OBSERVED / "crisp-6173-a.per",
            "psf": OBSERVED / "crisp.psf",
            "lines": OBSERVED / "crisp.LINES",
        },
        {"signal_to_noise": 500},
    ),
    "SPINOR penumbra": Case(
        3e-4,
        {
            "observed": OBSERVED / "spinor-penumbra-1565.per",
            "lines": OBSERVED / "spinor-penumbra-1565.LINES",
            "grid": OBSERVED / "spinor-penumbra-1565.grid",
        },
        {"signal_to_noise": 500},
    ),
}


@contextmanager
def control_file(name: str) -> Iterator[tuple[Path, float]]:
    """A case's control file, and its noise."""
    if name in RECORDED:
        folder, noise = RECORDED[name]
        yield folder / "sir.trol", noise
        return
    case = CASES[name]
    with TemporaryDirectory() as temporary:
        folder, files = Path(temporary), {**case.files, "abundances": HINODE / "THEVENIN"}
        for entry, path in files.items():
            shutil.copy(path, folder / entry)
        guess = stokes.read_model(HINODE / "guess.mod").replace(stray_light=0.3 * ("stray_profile" in files))
        # Without Q and U the inclination stays as it is guessed.
        guess = guess.replace(inclination=10.0) if case.entries.get("inclination") == 0 else guess
        stokes.write_model(folder / "model", guess)
        named = {entry: entry for entry in (*files, "model")}
        stokes.write_control(folder / "sir.trol", _COMMON | case.entries | named)
        yield folder / "sir.trol", case.noise
