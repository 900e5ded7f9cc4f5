"""The Stokes profiles on which node selection is measured."""

from dataclasses import replace

import numpy as np

from specmdl import stokes
from specmdl.experiments import node_truths

from .workloads import DATA

HINODE = DATA / "sir_runs" / "1-hinode-one-component" / "sir.trol"
INFRARED = DATA / "sir_runs" / "2-infrared-two-components" / "sir.trol"
NOISE = 1e-3
SCANNED = {"temperature": range(1, 8), "field": range(1, 5)}
CONSTANT = dict.fromkeys(("microturbulence", "velocity", "inclination", "azimuth", "macroturbulence"), 1)


def hinode_setup(**changes: object) -> stokes.Setup:
    """Fe I 6301 and 6302 on Hinode's 112 wavelengths, starting from the HSRA."""
    return replace(stokes.read_setup(HINODE), **changes)


def noisy(profiles: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return profiles + NOISE * random.standard_normal(profiles.shape)


def atmospheres(
    setup: stokes.Setup, counts: dict[str, np.ndarray], random: np.random.Generator
) -> stokes.Atmosphere:
    return stokes.hydrostatic(node_truths.draw(setup.guess, counts, random), setup)


def simulate(setup: stokes.Setup, counts: dict[str, np.ndarray], random: np.random.Generator) -> np.ndarray:
    return noisy(stokes.synthesize(atmospheres(setup, counts, random), setup), random)


def right(chosen: stokes.NodeSelection, counts: dict[str, np.ndarray]) -> np.ndarray:
    """Whether all counts of a pixel are the true ones."""
    return np.all([chosen.nodes[name] == true for name, true in counts.items()], axis=0)
