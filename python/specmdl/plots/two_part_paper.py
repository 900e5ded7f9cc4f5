"""A figure for each table of `specmdl.experiments.two_part_paper`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from specmdl.plots.canvas import new_figure
from specmdl.plots.nmdl_paper import split

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from specmdl.experiments.nmdl_paper import Table


def sinusoids(table: Table) -> Figure:
    """The paper's figure 1."""
    figure = new_figure(10, 4)
    for axes, code in zip(figure.subplots(1, 2), ("threshold", "gaussian"), strict=True):
        axes.plot(table[f"{code}_model_bits"], "-.", color="0.4", label="model")
        _curves(axes, table, f"{code}_", "C0", "total")
        axes.set(xlabel="order of the Fourier series", ylabel="bits", title=f"{code} code")
        axes.legend(frameon=False)
    return figure


def pca(table: Table) -> Figure:
    """The paper's figure 3, with the error against the truth below."""
    figure = new_figure(10, 6.5)
    panels = figure.subplots(2, 2, sharex=True, height_ratios=(2, 1))
    for (above, below), (line, rows) in zip(panels.T, split(table, "line"), strict=True):
        for number, (threshold, part) in enumerate(split(rows, "threshold")):
            _curves(above, part, "", f"C{number}", f"total, {threshold} sigma")
        above.plot(part["model_bits"], "-.", color="0.4", label="model")
        above.set(ylabel="bits", title=f"Fe I {line} Å")
        below.plot(part["rmse"], color="black")
        below.set(xlabel="rank", ylabel="rms error (sigma)", ylim=(0, None))
    figure.legend(*above.get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False)
    return figure


def _curves(axes: Axes, table: Table, prefix: str, colour: str, label: str) -> None:
    total = table[f"{prefix}total_bits"]
    axes.plot(
        table[f"{prefix}data_bits"], "--", color=colour, linewidth=1, label="data" if colour == "C0" else None
    )
    axes.plot(total, color=colour, marker="o", markevery=[int(total.argmin())], label=label)
