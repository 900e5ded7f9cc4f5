"""Figures of the node experiments after Asensio Ramos (2006)."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from specmdl.plots.canvas import new_figure
from specmdl.plots.stokes import draw_lengths, draw_profiles

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from specmdl.experiments.nmdl_paper import Table


def node_scans(table: Table) -> Figure:
    """A row for each code, and a column for each quantity."""
    figure = new_figure(9, 6.5)
    for code, panels in zip(("threshold", "tolerant"), figure.subplots(2, 2), strict=True):
        for quantity, panel in zip(("temperature", "field"), panels, strict=True):
            rows = (table["code"] == code) & (table["quantity"] == quantity)
            draw_lengths(
                panel, quantity, *(table[name][rows] for name in ("nodes", "model_bits", "data_bits"))
            )
            panel.set_title(f"{code} code", pad=24)
    return figure


def node_fits(table: Table) -> Figure:
    """Observed and fitted profiles."""
    figure = new_figure(13, 3.2)
    fit, observed = (
        np.array([table[f"{kind}_{letter}"] for letter in "iquv"]) for kind in ("fit", "observed")
    )
    draw_profiles(figure, table["wavelength"], fit, observed)
    return figure
