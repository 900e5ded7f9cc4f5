"""Selection on simulated gases, scored against the truth."""

from __future__ import annotations

import timeit
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from specmdl import Selector
from specmdl.experiments import simulation
from specmdl.selection.summary import aligned

if TYPE_CHECKING:
    from specmdl.axes import Floats
    from specmdl.selection.result import Selection

_SIGMA = 0.02
_PFA = 1e-3


class Demo(NamedTuple):
    """The simulated spectra, their selection, and how it compares with the truth."""

    spectra: Floats
    result: Selection
    summary: dict[str, Any]


def gases(threads: int | None = None) -> Demo:
    """One spectrum of three gases out of eight."""
    truth = np.array([0.6, 0, 0.25, 0, 0, 0.1, 0, 0])
    spectra, result, summary = _run(truth, threads, calls=100)
    summary["right_model"] = bool((result.selected == (truth > 0)).all())
    columns = {
        "true_amount": truth,
        "selected": result.selected,
        "amount": result.amounts,
        "error": result.errors,
    }
    return Demo(spectra, result, summary | {"gases": _by_gas(result, columns)})


def scene(threads: int | None = None) -> Demo:
    """An image of three plumes."""
    truth = simulation.plumes(simulation.gas_library(), 256)
    spectra, result, summary = _run(truth, threads, calls=1)
    present, selected, image = truth > 0, result.selected, (0, 1)
    hits, extra = present & selected, selected & ~present
    summary["right_model"] = float((selected == present).all(axis=-1).mean())
    # The rate is promised for a component on top of the true ones, not for one in place of a true one.
    summary["false_alarm_rate"] = float((extra.any(axis=-1) & (hits == present).all(axis=-1)).mean())
    squares = ((result.amounts - truth) ** 2 * present).sum(axis=image)
    columns = {
        "present": present.sum(axis=image),
        "found": hits.sum(axis=image),
        "false_alarms": extra.sum(axis=image),
        "rms_error": np.sqrt(squares / np.maximum(present.sum(axis=image), 1)),
    }
    return Demo(spectra, result, summary | {"gases": _by_gas(result, columns)})


def _run(truth: Floats, threads: int | None, calls: int) -> Demo:
    library = simulation.gas_library()
    spectra = simulation.observe(library, truth, _SIGMA, np.random.default_rng(0))
    selector = Selector(library, pfa=_PFA, nonnegative=True, noise="white", threads=threads)
    result = selector.select(spectra)
    seconds = min(timeit.repeat(lambda: selector.select(spectra), number=calls, repeat=3)) / calls
    summary = {
        key: value for key, value in result.summary().items() if key in ("shape", "n_spectra", "n_channels")
    }
    return Demo(spectra, result, summary | {"sigma": _SIGMA, "pfa": _PFA, "seconds": seconds})


def _by_gas(result: Selection, columns: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        {"name": name} | {key: values[row].item() for key, values in columns.items()}
        for row, name in enumerate(result.names)
    ]


def describe_gases(summary: dict[str, Any]) -> list[str]:
    """The summary as lines of text."""
    rows: list[tuple[str, ...]] = [("gas", "true amount", "found")]
    for gas in summary["gases"]:
        found = f"{gas['amount']:.3f} +- {gas['error']:.3f}" if gas["selected"] else "-"
        rows.append((gas["name"], f"{gas['true_amount']:.3f}" if gas["true_amount"] else "-", found))
    return [
        f"One simulated spectrum: {_problem(summary)}",
        *aligned(rows),
        f"The model is {'exactly' if summary['right_model'] else 'not'} the true one.",
        f"Speed: {1e6 * summary['seconds']:.1f} microseconds for one call of a prepared Selector",
    ]


def describe_scene(summary: dict[str, Any]) -> list[str]:
    """The summary as lines of text."""
    rows: list[tuple[str, ...]] = [("gas", "pixels with it", "found", "false alarms", "rms amount error")]
    for gas in summary["gases"]:
        counts = (f"{gas[key]:,}" for key in ("present", "found", "false_alarms"))
        rows.append((gas["name"], *counts, f"{gas['rms_error']:.4f}" if gas["present"] else "-"))
    size, seconds = summary["n_spectra"], summary["seconds"]
    return [
        f"A simulated image of {' x '.join(map(str, summary['shape']))} pixels: {_problem(summary)}",
        *aligned(rows),
        f"The model is exactly the true one in {summary['right_model']:.2%} of the pixels.",
        f"False alarms: {summary['false_alarm_rate']:.2g} of the pixels, with pfa={summary['pfa']:g} asked",
        f"Speed: {size:,} spectra in {seconds:.3f} s, or {size / seconds:,.0f} a second",
    ]


def _problem(summary: dict[str, Any]) -> str:
    n_gases = len(summary["gases"])
    return f"{summary['n_channels']} channels, {n_gases} overlapping gases, noise {summary['sigma']:g}"
