"""The code length of one spectrum's models, against their size."""

from __future__ import annotations

from typing import TYPE_CHECKING

from specmdl.plots.canvas import literal, new_figure
from specmdl.selection.explanation import SIZES_SHOWN_BEYOND_BEST, doubt

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from specmdl.selection.explanation import Explanation, Model

# Steps before the best size run to thousands of nats, and those after it to a few.
_LINEAR_NATS = 10
_MOST_NAMES = 3


def code_lengths(explanation: Explanation) -> Figure:
    """How much longer than the selected model the best of each size and its runners-up are."""
    best = explanation.best
    last = len(best.indices) + SIZES_SHOWN_BEYOND_BEST
    by_size = {size: models for size, models in explanation.by_size.items() if 0 < size <= last}
    excess = {
        size: [one.code_length - best.code_length for one in models] for size, models in by_size.items()
    }
    excess = {0: [-best.code_length], **excess}
    figure = new_figure(8, 4.6)
    panel = figure.add_subplot()
    panel.set_yscale("symlog", linthresh=_LINEAR_NATS)
    panel.plot(
        list(excess), [nats[0] for nats in excess.values()], "o-", color="C0", label="best of its size"
    )
    if others := [(size, one) for size, nats in excess.items() for one in nats[1:]]:
        panel.plot(*zip(*others, strict=True), "_", color="0.45", markersize=12, label="runners-up", zorder=1)
    panel.plot(len(best.indices), 0, "o", color="C3", markersize=13, fillstyle="none", label="selected")
    if explanation.proven_size < max(excess):
        panel.axvspan(explanation.proven_size + 0.5, max(excess) + 0.5, color="0.93", label="not proven")
    _name_sizes(panel, {size: models[0] for size, models in by_size.items()})
    panel.yaxis.set_major_formatter("{x:,.0f}")
    panel.grid(axis="y", color="0.88")
    panel.set_xlabel("number of components, and how the best model changes")
    panel.set_ylabel("code length above the selected model (nats)")
    doubts = [
        doubt(literal(name), literal(rival), explanation.evidence[name])
        for name, rival in explanation.rivals.items()
    ]
    panel.set_title("\n".join(doubts[:_MOST_NAMES]), fontsize="medium")
    panel.legend(frameon=False)
    return figure


def _name_sizes(panel: Axes, leaders: dict[int, Model]) -> None:
    labels, before = ["0"], set[str]()
    for size, model in leaders.items():
        changes = [f"+ {literal(name, 18)}" for name in model.names if name not in before]
        changes += [f"\u2212 {literal(name, 18)}" for name in sorted(before.difference(model.names))]
        shown = changes if len(changes) <= _MOST_NAMES else [*changes[: _MOST_NAMES - 1], "..."]
        labels.append("\n".join([str(size), *shown]) if len(leaders) < 9 else str(size))
        before = set(model.names)
    panel.set_xticks([0, *leaders], labels, fontsize="small" if len(leaders) < 6 else "x-small")
