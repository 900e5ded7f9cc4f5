"""Figures of Stokes inversions: profiles, atmospheres, code lengths against nodes, and maps."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from specmdl.extras import require
from specmdl.plots.canvas import new_figure
from specmdl.stokes.atmosphere import UNITS
from specmdl.stokes.result import FitStatus, NodeSelection

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure, FigureBase
    from numpy.typing import ArrayLike, NDArray

    from specmdl.axes import Floats
    from specmdl.stokes.result import Fit

# Photospheric lines say little about the layers outside these.
_SEEN = (0.5, -3.0)


def pixel(result: Fit, observed: ArrayLike | None = None) -> Figure:
    """One pixel's profiles and atmosphere and, after a selection, its code length against nodes."""
    if result.shape or result.status != FitStatus.FITTED:
        raise ValueError("this figure needs one pixel that has a fit; pick it as in result[3, 7]")
    rows = 3 if isinstance(result, NodeSelection) else 2
    figure = new_figure(13, 2.9 * rows)
    figure.set_layout_engine("constrained")
    parts = figure.subfigures(rows, 1, squeeze=False)[:, 0]
    seen = (
        None if observed is None else np.asarray(getattr(observed, "stokes", observed), float).reshape(4, -1)
    )
    draw_profiles(parts[0], result.wavelengths, result.fit, seen)
    _draw_atmosphere(parts[1], result)
    if isinstance(result, NodeSelection):
        offered = result.summary()["offered"]
        for name, panel in zip(offered, parts[2].subplots(1, len(offered), squeeze=False)[0], strict=True):
            draw_lengths(panel, name, *result.curve(name))
    return figure


def draw_profiles(
    figure: FigureBase, wavelengths: Floats | None, fit: Floats, observed: Floats | None
) -> None:
    """Four panels of fitted profiles, over the observed ones."""
    x = np.arange(fit.shape[1], dtype=float) if wavelengths is None else wavelengths
    steps = np.diff(x)
    gaps = np.flatnonzero((steps < 0) | (steps > 10 * np.median(steps))) + 1
    panels = figure.subplots(1, 4)
    for index, panel in enumerate(panels):
        if observed is not None:
            panel.plot(x, observed[index], ".", color="0.45", markersize=3, label="observed")
        panel.plot(np.insert(x, gaps, np.nan), np.insert(fit[index], gaps, np.nan), "C3", lw=1.1, label="fit")
        panel.set(
            title=f"Stokes {'IQUV'[index]}", xlabel="sample" if wavelengths is None else "wavelength (Å)"
        )
        panel.ticklabel_format(axis="x", useOffset=False)
        panel.locator_params(axis="x", nbins=4)
    panels[0].legend(frameon=False, fontsize="small")


def draw_lengths(panel: Axes, quantity: str, counts: NDArray[Any], model: Floats, data: Floats) -> None:
    """Code length against the nodes of one quantity, above the shortest."""
    total = model + data
    best = int(np.argmin(total))
    panel.plot(counts, total - total[best], "o-", color="C0", label="total")
    panel.plot(counts, model - model[best], ":", color="0.3", label="model")
    panel.plot(counts[best], 0, "o", color="C3", markersize=9)
    panel.set_yscale("symlog", linthresh=10)
    panel.yaxis.set_major_formatter("{x:,.0f}")
    panel.set(xlabel=f"{_label(quantity)} nodes", ylabel=f"bits above {total[best]:,.0f}", xticks=counts)
    panel.legend(frameon=False, fontsize="small", ncols=2, loc="lower center", bbox_to_anchor=(0.5, 0.98))


def maps(result: Fit) -> Figure:
    """Maps of temperature, longitudinal field and velocity, and of the chosen counts or the code length."""
    atmosphere = result.atmosphere
    along = atmosphere.at("field", -1) * np.cos(np.radians(atmosphere.at("inclination", -1)))
    panels = [
        ("temperature at log τ = 0 (K)", atmosphere.at("temperature", 0), "inferno"),
        ("longitudinal field at log τ = -1 (G)", along, "PuOr"),
        ("velocity at log τ = -1 (km/s)", atmosphere.at("velocity", -1), "RdBu_r"),
        ("description length (bits)", np.asarray(result.total_bits), "viridis"),
    ]
    offered = result.summary().get("offered", {})
    fitted = np.asarray(result.status) == FitStatus.FITTED
    panels += [(f"{_label(n)} nodes", np.where(fitted, result.nodes[n], np.nan), n) for n in offered]
    columns = 3 if len(panels) in (5, 6, 9) else 4
    rows = math.ceil(len(panels) / columns)
    figure = new_figure(3.9 * columns, 3.3 * rows)
    for place, (title, values, colours) in enumerate(panels, 1):
        panel = figure.add_subplot(rows, columns, place)
        panel.set_title(title, fontsize="medium")
        if values.ndim != 2 or 1 in values.shape:
            panel.plot(values.ravel(), ".")
            panel.set_xlabel("pixel")
        elif colours in offered:
            low, high = offered[colours][0], offered[colours][-1]
            steps = require("matplotlib", "plot").colormaps["viridis"].resampled(high - low + 1)
            image = panel.imshow(values, steps, vmin=low - 0.5, vmax=high + 0.5, origin="lower")
            figure.colorbar(image, ticks=offered[colours])
        else:
            low, high = np.percentile(values[fitted], [0.5, 99.5]) if fitted.any() else (0, 1)
            if colours in ("PuOr", "RdBu_r"):
                low, high = -max(-low, high), max(-low, high)
            figure.colorbar(panel.imshow(values, colours, vmin=low, vmax=high, origin="lower"))
    return figure


def _draw_atmosphere(figure: FigureBase, result: Fit) -> None:
    values, errors, nodes = result.atmosphere.arrays(), result.errors.arrays(), result.nodes
    log_tau = result.atmosphere.log_tau
    seen = (log_tau <= _SEEN[0]) & (log_tau >= _SEEN[1])
    names = ("temperature", "field", "velocity", "inclination")
    for quantity, panel in zip(names, figure.subplots(1, 4), strict=True):
        for name, part in ((quantity, "first"), (f"{quantity}2", "second")):
            if name == quantity or nodes.get(name):
                count, value, error = nodes.get(name, 0), values[name][seen], errors[name][seen]
                label = "shared" if count < 0 else f"{count} node{'s' * (count != 1)}"
                panel.plot(log_tau[seen], value, label=f"{part}: {label}" if "field2" in values else label)
                panel.fill_between(log_tau[seen], value - error, value + error, alpha=0.2)
        panel.set(xlabel="log τ", ylabel=f"{quantity} ({UNITS[quantity]})")
        panel.ticklabel_format(axis="y", useOffset=False)
        panel.legend(frameon=False, fontsize="small")


def _label(quantity: str) -> str:
    return quantity.replace("_", " ").replace("2", " 2")
