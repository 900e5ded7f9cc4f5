"""Node selection on a simulated map, scored against the truth."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from specmdl import stokes
from specmdl.experiments import node_truths
from specmdl.selection.summary import aligned

if TYPE_CHECKING:
    from specmdl.axes import Floats

_SIDE = 12
_NOISE = 1e-3
_OFFERED = {"temperature": range(1, 8), "field": range(1, 5)}
_DEPTH = -1.0


class NodeDemo(NamedTuple):
    """The simulated profiles, their selection, and how it compares with the truth."""

    spectra: Floats
    result: stokes.NodeSelection
    summary: dict[str, Any]


def nodes(threads: int | None = None) -> NodeDemo:
    """A map whose temperature needs more nodes from left to right, and its field from bottom to top."""
    setup, random = stokes.make_setup(6300.92 + 0.0215 * np.arange(112)), np.random.default_rng(0)
    rows, columns = (3 * index.ravel() // _SIDE for index in np.indices((_SIDE, _SIDE)))
    counts = {"temperature": 2 + columns, "field": 1 + rows}
    truth = stokes.hydrostatic(node_truths.draw(setup.guess, counts, random), setup).reshape((_SIDE, _SIDE))
    profiles = stokes.synthesize(truth, setup, threads=threads)
    profiles += _NOISE * random.standard_normal(profiles.shape)
    start = time.perf_counter()
    chosen = stokes.select_nodes(profiles, stokes.LteInverter(setup), nodes=_OFFERED, threads=threads)
    summary: dict[str, Any] = {
        "shape": [_SIDE, _SIDE],
        "sigma": _NOISE,
        "seconds": time.perf_counter() - start,
    }
    summary["offered"] = {name: list(offered) for name, offered in _OFFERED.items()}
    summary["inversions"] = float(chosen.n_inversions.mean())
    summary["quantities"] = {
        name: {
            "right_count": float((chosen.nodes[name].ravel() == true).mean()),
            "rms_error": float(
                np.sqrt(np.mean((chosen.atmosphere.at(name, _DEPTH) - truth.at(name, _DEPTH)) ** 2))
            ),
        }
        for name, true in counts.items()
    }
    return NodeDemo(profiles, chosen, summary)


def describe_nodes(summary: dict[str, Any]) -> list[str]:
    """The summary in words."""
    rows: list[tuple[str, ...]] = [("quantity", "true count found", f"rms error at log tau {_DEPTH:g}")]
    for (name, found), unit in zip(summary["quantities"].items(), "KG", strict=True):
        rows.append((name, f"{found['right_count']:.1%}", f"{found['rms_error']:.0f} {unit}"))
    size, combinations = _SIDE**2, len(_OFFERED["temperature"]) * len(_OFFERED["field"])
    return [
        f"{_SIDE} x {_SIDE} simulated Stokes profiles of Fe I 6301/6302, noise {summary['sigma']:g}",
        *aligned(rows),
        f"The search tried {summary['inversions']:.1f} of the {combinations} models on offer for each pixel.",
        f"Speed: {size} pixels in {summary['seconds']:.2f} s, or {size / summary['seconds']:,.0f} a second",
    ]
