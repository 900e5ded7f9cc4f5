"""The node experiments of Asensio Ramos (2006), section 3.2, with the built-in engine.

The paper's internetwork profile is not available to us. Ours is simulated: the same infrared lines, and a
magnetic component that fills a tenth of the pixel beside a quiet one. Its true counts are those that the
paper found.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from specmdl import stokes
from specmdl.experiments.nmdl_paper import Outcome

if TYPE_CHECKING:
    from specmdl.axes import Floats

# Stokes I comes from the quiet component, so its temperature is the one to scan.
_TRUE = {"temperature2": 2, "field": 3}
_NOISE = 3e-5


def node_scans(threads: int | None = None) -> Outcome:
    """Code length against the nodes of temperature and of the field: the paper's figure 5."""
    rows, found = [], []
    for code in ("threshold", "tolerant"):
        chosen = _scan(code, threads)[1]
        for name in _TRUE:
            curve = zip(*chosen.curve(name), strict=True)
            rows += [
                (code, name.rstrip("2"), count, model, data, model + data) for count, model, data in curve
            ]
        found.append(" and ".join(str(chosen.nodes[name]) for name in _TRUE))
    names = ("code", "quantity", "nodes", "model_bits", "data_bits", "total_bits")
    return Outcome(
        dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True)),
        f"The truth has {_TRUE['temperature2']} temperature and {_TRUE['field']} field nodes. The paper's "
        f"threshold code chooses {found[0]}, and the default code {found[1]}.",
    )


def node_fits(threads: int | None = None) -> Outcome:
    """The observed profiles, and the fit that the paper's code chooses: its figure 4."""
    observed, chosen = _scan("threshold", threads)
    table = {"wavelength": np.asarray(chosen.wavelengths)}
    for kind, profiles in (("observed", observed), ("fit", chosen.fit)):
        table |= {f"{kind}_{letter}": row for letter, row in zip("iquv", profiles, strict=True)}
    within = np.abs(chosen.fit / observed - 1) <= np.array([0.02, 0, 0, 0.1])[:, None]
    return Outcome(
        table,
        f"The chosen fit is within 2% of I at {within[0].mean():.0%} of the wavelengths. It is within 10% "
        f"of V at {within[3].mean():.0%}, since V is mostly noise away from the lines.",
    )


def _scan(code: str, threads: int | None) -> tuple[Floats, stokes.NodeSelection]:
    quiet = stokes.quiet_sun().replace(field=0.0)
    guess = replace(quiet.replace(field=700.0, filling_factor=0.2), second=quiet)
    setup = stokes.make_setup(15646.7 + 0.03 * np.arange(261), guess=guess)
    x = guess.log_tau + 0.5
    truth = guess.replace(
        temperature2=quiet.temperature + 600 * x,
        field=500 + 500 * x + 300 * x**2,
        velocity=0.8,
        inclination=35.0,
        azimuth=40.0,
        filling_factor=0.1,
    )
    observed = stokes.synthesize(stokes.hydrostatic(truth, setup), setup)
    observed += _NOISE * np.random.default_rng(0).standard_normal(observed.shape)
    nodes: dict[str, int | range] = dict.fromkeys(_TRUE, range(1, 8))
    nodes |= {"temperature": 0, "macroturbulence": 0}
    inverter = stokes.LteInverter(setup)
    return observed, stokes.select_nodes(
        observed, inverter, nodes=nodes, search="scan", code=code, threads=threads
    )
