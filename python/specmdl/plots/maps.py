"""Many spectra: a map for an image, and a trace for a series."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from specmdl.extras import require
from specmdl.plots.canvas import literal, new_figure

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from numpy.typing import NDArray

    from specmdl.selection.result import Selection

_MOST_PANELS = 11
# Evidence runs to thousands of nats, but it is in doubt only near zero.
_DECISIVE_NATS = 20.0


class _Panel(NamedTuple):
    title: str
    values: NDArray[Any]
    label: str


def overview(result: Selection) -> Figure:
    """The amounts of the components found most often, their number, and any misfit, shade, shifts and spikes.

    Where the search took at most one of each group, the amounts are those of the groups.
    """
    found = _per_group(result) if result.options.get("groups") else _per_component(result, "amounts", None)
    return _draw(result, [*found, _counts(result), *_corrections(result)])


def amounts(result: Selection, names: Iterable[str] | None = None) -> Figure:
    """The amounts of the components in `names`, or of those found most often."""
    return _draw(result, _per_component(result, "amounts", names))


def evidence(result: Selection, names: Iterable[str] | None = None) -> Figure:
    """The evidence for the components in `names`, or for those found most often."""
    return _draw(result, _per_component(result, "evidence", names))


def n_components(result: Selection) -> Figure:
    """How many components each spectrum has."""
    return _draw(result, [_counts(result)])


def _per_component(result: Selection, quantity: str, names: Iterable[str] | None) -> list[_Panel]:
    if names is None:
        frequent = {one["name"] for one in result.summary()["components"][:_MOST_PANELS]}
        names = [name for name in result.names if name in frequent] or result.names[:_MOST_PANELS]
    values, label = getattr(result, quantity), "amount" if quantity == "amounts" else "evidence (nats)"
    chosen = result.library[names].names
    return [
        _Panel(literal(name), np.asarray(values[..., result.names.index(name)]), label) for name in chosen
    ]


def _per_group(result: Selection) -> list[_Panel]:
    frequent = {one["name"] for one in result.summary()["groups"][:_MOST_PANELS]}
    sums = result.by_group().items()
    return [_Panel(literal(name), np.asarray(values), "amount") for name, values in sums if name in frequent]


def _counts(result: Selection) -> _Panel:
    fitted = result._has_fit.reshape(result.shape)
    return _Panel("number of components", np.where(fitted, np.asarray(result.n_components), np.nan), "count")


def _corrections(result: Selection) -> Iterator[_Panel]:
    if np.any(result._packed.misfit > 0):
        yield _Panel("misfit (0.4 or more: unexplained)", np.asarray(result.misfit), "share")
    if result._setup.shade is not None:
        yield _Panel("shade", np.asarray(result.shade), "amount")
    if result._packed.alignment.shape[1]:
        yield _Panel("shift", np.asarray(result.shift), "channels")
    if result._packed.n_spikes.shape[1]:
        yield _Panel("spikes left out", np.asarray(result.n_spikes), "count")


def _draw(result: Selection, panels: list[_Panel]) -> Figure:
    if len(result.shape) not in (1, 2) or 0 in result.shape:
        raise ValueError(
            f"maps need an image or a series of spectra, not shape {result.shape}; index the result"
        )
    is_image = len(result.shape) == 2 and min(result.shape) > 1
    if is_image:
        columns = len(panels) if len(panels) <= 3 else 3 if len(panels) in (5, 6, 9) else 4
        height = min(max(2.6 * result.shape[0] / result.shape[1], 1.2), 5) + 0.4
    else:
        columns, height = 1 if len(panels) <= 6 else 2, 1.5
    rows = math.ceil(len(panels) / columns)
    figure = new_figure(3.6 * columns if is_image else 5 + 3 * columns, height * rows + 0.3)
    for number, panel in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, number)
        axes.set_title(panel.title, fontsize="medium")
        (_image if is_image else _trace)(axes, panel)
        if not is_image and number > len(panels) - columns:
            axes.set_xlabel("spectrum")
    return figure


def _image(axes: Axes, panel: _Panel) -> None:
    values = panel.values
    largest = float(np.abs(values[np.isfinite(values)]).max(initial=0)) or 1.0
    extend, ticks = "neither", None
    if panel.label == "count":
        name, low, high = "viridis", -0.5, largest + 0.5
        ticks = range(0, int(largest) + 1, math.ceil(largest / 8))
    elif panel.label == "share":
        name, low, high = "magma_r", 0, 1
    elif panel.label.startswith("evidence"):
        name, low, high, extend = "RdBu_r", -_DECISIVE_NATS, _DECISIVE_NATS, "both"
        values = np.clip(values, 2 * low, 2 * high)
    else:
        name, low, high = ("RdBu_r", -largest, largest) if (values < 0).any() else ("Reds", 0, largest)
    colours = require("matplotlib", "plot").colormaps[name]
    if panel.label == "count":
        colours = colours.resampled(int(largest) + 1)
    ratio = values.shape[0] / values.shape[1]
    image = axes.imshow(
        values,
        cmap=colours.with_extremes(bad="0.6"),
        vmin=low,
        vmax=high,
        aspect="equal" if 0.2 < ratio < 5 else "auto",
    )
    axes.figure.colorbar(
        image, cax=axes.inset_axes((1.04, 0, 0.05, 1)), label=panel.label, extend=extend, ticks=ticks
    )
    axes.locator_params(integer=True, nbins=5)


def _trace(axes: Axes, panel: _Panel) -> None:
    values = panel.values.ravel()
    axes.plot(values, marker="." if len(values) <= 200 else "", linewidth=0.8, drawstyle="steps-mid")
    axes.set_ylabel(panel.label)
    axes.locator_params("both" if panel.label == "count" else "x", integer=True)
