"""One spectrum, with its model."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from specmdl import axes
from specmdl.plots.canvas import literal, new_figure
from specmdl.selection.explanation import rivals_of
from specmdl.selection.packed import Status

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from numpy.typing import ArrayLike, NDArray

    from specmdl.selection.result import Selection

_MOST_LABELS = 12
_AXIS_LABELS = {
    None: "spectral axis",
    "nm": "wavelength (nm)",
    "um": "wavelength (µm)",
    "angstrom": "wavelength (Å)",
    "cm-1": "wavenumber (cm⁻¹)",
}


def spectrum(result: Selection, observed: ArrayLike | None = None) -> Figure:
    """The model of one spectrum and its components; given the `observed` one, also that and the residual."""
    if math.prod(result.shape) != 1:
        raise ValueError(f"the result has shape {result.shape}; index it to one spectrum, as in result[3, 7]")
    rivals = rivals_of(result)
    result = result.compute()[(0,) * len(result.shape)]
    library, model = result.library, result.fitted()
    axis = np.arange(len(model)) if library.axis is None else library.axis
    figure = new_figure(9.5, 4.8)
    grid = figure.add_gridspec(
        1 if observed is None else 2, height_ratios=[1] if observed is None else [3, 1]
    )
    top = bottom = figure.add_subplot(grid[0])
    lines = []
    if observed is not None:
        bottom = figure.add_subplot(grid[1], sharex=top)
        bottom.axhline(0, color="0.7", linewidth=0.8)
        _line(bottom, axis, result.residuals(observed), color="0.3", linewidth=0.8)
        bottom.set_ylabel("residual")
        top.tick_params(labelbottom=False)
        shown = result._on_channels(axes.as_real(observed, "spectrum"))
        lines.append(_line(top, axis, shown, color="0.65", linewidth=2.2, label="spectrum"))
    lines.append(_line(top, axis, model, color="black", linewidth=1, label="model", zorder=3))
    if result.baseline.size or result.noise.mean is not None:
        lines.append(_line(top, axis, result.fitted_baseline(), color="0.3", linestyle=":", label="baseline"))
    for name, part in result.fitted_components().items():
        row = result.names.index(name)
        label = f"{literal(name)}: {float(result.amounts[row]):.4g} ± {float(result.errors[row]):.2g}"
        if name in rivals:
            label += f"\nor {literal(rivals[name][0])}, at {rivals[name][1]:.1f} nats more"
        lines.append(_line(top, axis, part, linewidth=1.2, label=label))
    labelled = lines[:_MOST_LABELS]
    top.legend(
        labelled,
        [line.get_label() for line in labelled],
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
    )
    top.set_title(_title(result), fontsize="medium")
    bottom.set_xlabel("channel" if library.axis is None else _AXIS_LABELS[library.unit])
    return figure


def _line(panel: Axes, axis: NDArray[Any], values: NDArray[Any], **style: Any) -> Any:
    """Draw a spectrum, lifting the pen over gaps in the axis."""
    gaps = np.flatnonzero(np.abs(np.diff(axis)) > 4 * axes.spacing(axis)[1:]) + 1
    return panel.plot(*(np.insert(np.asarray(v, float), gaps, np.nan) for v in (axis, values)), **style)[0]


def _title(result: Selection) -> str:
    status = Status(int(result.status))
    if status in (Status.NO_DATA, Status.TOO_FEW_CHANNELS):
        return f"not fitted: {status.name.lower().replace('_', ' ')}"
    count, nats = int(result.n_components), float(result.code_length)
    title = f"{count} of {len(result.names)} components, code length {nats:.1f} nats"
    if result.misfit > 0:
        title += f", misfit {result.misfit:.2g}" + (" (unexplained)" if status == Status.UNEXPLAINED else "")
    shifts = result._packed.alignment[0, :1]
    return title + "".join(f", shift {shift:.2f} channels" for shift in shifts[~np.isnan(shifts)])
