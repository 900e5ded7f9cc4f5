"""Figures of results. Each function returns a Matplotlib figure; Matplotlib is imported on first use."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from specmdl.plots.fit import spectrum
from specmdl.plots.maps import amounts, evidence, n_components, overview
from specmdl.selection.result import Selection

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from numpy.typing import ArrayLike

__all__ = ["amounts", "evidence", "figure_of", "n_components", "overview", "spectrum"]


def figure_of(result: Any, spectra: ArrayLike | None = None) -> Figure:
    """A result's own figure. For a selection, `spectrum` for one spectrum and `overview` for more."""
    if not isinstance(result, Selection):
        figure: Figure = result.plot(spectra)
        return figure
    if math.prod(result.shape) != 1:
        return overview(result)
    return spectrum(result, None if spectra is None else np.ravel(np.asanyarray(spectra)))
