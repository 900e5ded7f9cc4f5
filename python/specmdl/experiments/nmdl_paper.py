"""Experiments after J. Fade, "Stochastic complexity-based model selection with false alarm rate control
in optical spectroscopy" (2015).

The paper's section on its simulations was not available to us, so the gases and all settings are our
own design. Unless it is named, the search is the paper's, forward stepwise. The noise is white, and
signal-to-noise is the mean square of the clean spectrum over the variance of the noise.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from specmdl import Selector, nmdl
from specmdl.experiments import simulation

if TYPE_CHECKING:
    from collections.abc import Iterator

    from numpy.typing import NDArray

    from specmdl.axes import Floats

    Table = dict[str, NDArray[Any]]

_LIBRARY = simulation.gas_library()
_CANDIDATES, _CHANNELS = _LIBRARY.spectra.shape
_CRITERIA: dict[str, dict[str, Any]] = {
    "nMDL": {},
    "standard nMDL": {"delta": "estimated"},
    **{name: {"criterion": name.lower()} for name in ("AIC", "AICc", "BIC", "RIC", "Cp")},
}
_BATCH = 10_000


class Outcome(NamedTuple):
    """Named columns of one length, and what they show."""

    table: Table
    finding: str


def glrt(threads: int | None = None) -> Outcome:
    """The criterion of one fixed model against its GLRT, and the GLRT's density on noise alone."""
    size, rate = 4, 0.1
    model = (_CHANNELS, size, _CANDIDATES)
    delta = float(nmdl.threshold(rate, *model))
    low, high = map(float, nmdl.glrt_bounds(delta, *model))
    # On noise alone, the R² of a fixed model has a Beta distribution.
    draws = (
        -_CHANNELS / 2 * np.log1p(-np.random.default_rng(0).beta(size / 2, (_CHANNELS - size) / 2, 4_000_000))
    )
    counts, edges = np.histogram(draws, 250, (0, 10))
    middles = (edges[1:] + edges[:-1]) / 2
    table = {
        "glrt": middles,
        "delta_code_length": np.asarray(nmdl.delta_code_length(middles, *model)),
        "delta": np.full_like(middles, delta),
        "density": counts / len(draws) / np.diff(edges),
    }
    return Outcome(
        table,
        f"for {size} of {_CANDIDATES} gases and pfa = {rate}, delta is {delta:.3f} nats.\n"
        f"  Of simulated blanks, {np.mean(draws < low):.2%} have a GLRT under {low:.3f} "
        f"and {np.mean(draws > high):.2%} over {high:.3f}.",
    )


def criteria(threads: int | None = None) -> Outcome:
    """How often each criterion finds exactly the true one to four gases, and the error of its amounts."""
    rng = np.random.default_rng(1)
    selectors = {name: _selector(threads, **options) for name, options in _CRITERIA.items()}
    selectors["nMDL with exact search"] = Selector(_LIBRARY, search="exact", noise="white", threads=threads)
    rows = []
    for decibels in range(-10, 45, 5):
        truth, spectra = _mixtures(4, decibels, rng)
        for name, selector in selectors.items():
            result = selector.select(spectra)
            correct = (result.selected == (truth > 0)).all(axis=1).mean()
            rows.append((decibels, name, correct, np.sqrt(np.mean((result.amounts - truth) ** 2))))
    table = _table(rows, "snr_db", "criterion", "correct_rate", "amount_rmse")
    findings = []
    for decibels in (0, 10, 20, 40):
        rates = {name: correct for level, name, correct, _ in rows if level == decibels}
        ranked = sorted(rates, key=rates.__getitem__, reverse=True)
        findings.append(f"\n  at {decibels} dB: " + ", ".join(f"{name} {rates[name]:.1%}" for name in ranked))
    return Outcome(table, "the share of spectra given exactly the true model is" + "".join(findings))


def false_alarms(threads: int | None = None) -> Outcome:
    """The share of blanks in which a search reports a gas, with our threshold and with the paper's."""
    rates, n_blanks = (0.1, 0.03, 0.01, 0.003, 0.001, 0.0003), 30 * _BATCH
    selectors = {(rate, "calibrated for the search"): _selector(threads, pfa=rate) for rate in rates}
    for rate in rates:
        delta = float(nmdl.threshold(rate, _CHANNELS, 1, _CANDIDATES))
        selectors[rate, "eq. 11 for one gas"] = _selector(threads, delta=delta)
    alarms = np.zeros(len(selectors), dtype=int)
    for blanks in _blanks(n_blanks, np.random.default_rng(2)):
        alarms += [np.count_nonzero(selector.select(blanks).n_components) for selector in selectors.values()]
    rows = [
        (rate, method, selector.delta, count, count / n_blanks)
        for ((rate, method), selector), count in zip(selectors.items(), alarms, strict=True)
    ]
    table = _table(rows, "asked", "threshold", "delta", "false_alarms", "obtained")
    ratios = (table["obtained"] / table["asked"]).reshape(2, -1)
    return Outcome(
        table,
        f"on {n_blanks:,} blanks, the rate obtained over the rate asked is\n"
        f"  {ratios[0].min():.2f} to {ratios[0].max():.2f} with the calibrated threshold, "
        f"and {ratios[1].min():.2f} to {ratios[1].max():.2f} with that of eq. 11.",
    )


def roc(threads: int | None = None) -> Outcome:
    """How often one weak gas is detected against how often a blank is, as the threshold moves."""
    rng, n_blanks = np.random.default_rng(3), 10 * _BATCH
    selectors = [("thresholded nMDL", _selector(threads, delta=delta)) for delta in np.linspace(-5, 2.25, 16)]
    selectors += [(name, _selector(threads, **options)) for name, options in _CRITERIA.items()]
    rates = np.mean(
        [[_reported(one, blanks) for _, one in selectors] for blanks in _blanks(n_blanks, rng)], axis=0
    )
    rows = []
    for decibels in (-18, -15, -12):
        _, spectra = _mixtures(1, decibels, rng)
        for (name, selector), rate in zip(selectors, rates, strict=True):
            delta = selector.delta if name == "thresholded nMDL" else np.nan
            rows.append((decibels, name, delta, rate, _reported(selector, spectra)))
    table = _table(rows, "snr_db", "criterion", "delta", "false_alarm_rate", "detection_rate")
    fixed = (f"{name} {found:.1%} at {rate:.1%}" for _, name, _, rate, found in rows[-len(_CRITERIA) :])
    return Outcome(
        table,
        f"at {decibels} dB, detections at each criterion's own false-alarm rate are\n  {', '.join(fixed)}",
    )


def _selector(threads: int | None, **options: Any) -> Selector:
    return Selector(_LIBRARY, search="stepwise", noise="white", threads=threads, **options)


def _reported(selector: Selector, spectra: Floats) -> float:
    return float(np.mean(selector.select(spectra).n_components > 0))


def _blanks(count: int, rng: np.random.Generator) -> Iterator[Floats]:
    return (rng.standard_normal((_BATCH, _CHANNELS)) for _ in range(count // _BATCH))


def _mixtures(most: int, decibels: float, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The amounts and spectra of mixtures of one to `most` gases, each between 0.3 and 1."""
    ranks = rng.permuted(np.tile(np.arange(_CANDIDATES), (_BATCH, 1)), axis=1)
    amounts = rng.uniform(0.3, 1, ranks.shape) * (ranks <= rng.integers(most, size=(_BATCH, 1)))
    power = np.mean((amounts @ _LIBRARY.spectra) ** 2, axis=1, keepdims=True)
    return amounts, simulation.observe(_LIBRARY, amounts, np.sqrt(power / 10 ** (decibels / 10)), rng)


def _table(rows: list[Any], *names: str) -> Table:
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))
