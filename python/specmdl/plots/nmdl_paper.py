"""A figure for each table of `specmdl.experiments.nmdl_paper`."""

from __future__ import annotations

from itertools import cycle
from typing import TYPE_CHECKING

from specmdl.plots.canvas import new_figure

if TYPE_CHECKING:
    from collections.abc import Iterator

    from matplotlib.figure import Figure

    from specmdl.experiments.nmdl_paper import Table

_MARKERS = "ox^vDs+*"


def glrt(table: Table) -> Figure:
    """The paper's figure 1."""
    figure = new_figure(7.5, 4.5)
    left = figure.add_subplot()
    right = left.twinx()
    x, code_length, delta = table["glrt"], table["delta_code_length"], table["delta"]
    left.plot(x, code_length, color="black", label="nMDL criterion")
    left.plot(x, delta, color="black", linestyle=":", label="threshold, delta")
    right.plot(x, table["density"], color="C3", linestyle="--", label="density on noise alone")
    right.fill_between(
        x, table["density"], where=(code_length < delta).tolist(), color="C3", alpha=0.3, label="false alarms"
    )
    left.set(
        xlabel="log-likelihood ratio (GLRT)",
        ylabel="code length less that of no model (nats)",
        xlim=(0, x[-1]),
    )
    right.set(ylabel="probability density", ylim=(0, None))
    figure.legend(loc="outside upper center", ncols=4, frameon=False, fontsize="small")
    return figure


def criteria(table: Table) -> Figure:
    """Correct-model rate and amount error against signal-to-noise."""
    figure = new_figure(10.5, 4.2)
    left, right = figure.add_subplot(121), figure.add_subplot(122)
    for (name, part), marker in zip(split(table, "criterion"), cycle(_MARKERS)):
        left.plot(part["snr_db"], part["correct_rate"], marker=marker, fillstyle="none", label=name)
        right.semilogy(part["snr_db"], part["amount_rmse"], marker=marker, fillstyle="none")
    left.set(xlabel="signal-to-noise (dB)", ylabel="share with exactly the true model", ylim=(0, 1))
    right.set(xlabel="signal-to-noise (dB)", ylabel="rms error of the amounts")
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def false_alarms(table: Table) -> Figure:
    """The rate obtained against the rate asked."""
    figure = new_figure(5.5, 4.8)
    axes = figure.add_subplot()
    ends = [table["asked"].min(), table["asked"].max()]
    axes.loglog(ends, ends, color="0.6", linewidth=1, label="as asked")
    for (name, part), marker in zip(split(table, "threshold"), cycle(_MARKERS)):
        axes.loglog(part["asked"], part["obtained"], marker, label=name)
    axes.set(xlabel="false-alarm rate asked", ylabel="rate obtained by the stepwise search")
    axes.legend(frameon=False)
    return figure


def roc(table: Table) -> Figure:
    """A curve for each signal-to-noise, with a point on it for each criterion that has no threshold."""
    figure = new_figure(7.5, 4.8)
    axes = figure.add_subplot()
    for level, (decibels, rows) in enumerate(split(table, "snr_db")):
        (name, curve), *points = split(rows, "criterion")
        x, y = curve["false_alarm_rate"], curve["detection_rate"]
        axes.semilogx(x, y, color="0.4", linewidth=1, label=None if level else name)
        middle = x[len(x) // 2], y[len(y) // 2]
        axes.annotate(f"{decibels} dB", middle, (-4, 4), textcoords="offset points", ha="right")
        for number, (name, point) in enumerate(points):
            style = f"C{number}{_MARKERS[number % len(_MARKERS)]}"
            axes.plot(
                point["false_alarm_rate"], point["detection_rate"], style, label=None if level else name
            )
    axes.set(xlabel="false-alarm rate", ylabel="detection rate", ylim=(0, 1.02))
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def split(table: Table, key: str) -> Iterator[tuple[str, Table]]:
    """The rows of each value of one column."""
    for value in dict.fromkeys(table[key].tolist()):
        yield str(value), {name: column[table[key] == value] for name, column in table.items()}
