"""The figure of a ranking of models."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from specmdl.plots.canvas import new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from specmdl.ranking import Ranking


def overview(ranking: Ranking) -> Figure:
    """The lengths, averaged over the spectra that have them, and for several spectra the winners."""
    models = ranking.data_bits.shape[-1]
    figure = new_figure(10 if ranking.shape else 5.5, 4)
    left, *right = figure.subplots(1, 2 if ranking.shape else 1, squeeze=False)[0]
    is_finite = np.isfinite(ranking.total_bits).reshape(-1, models)
    counts = np.where(is_finite.any(axis=0), is_finite.sum(axis=0), np.nan)
    for name, style in (("model", "-."), ("data", "--"), ("total", "o-")):
        bits = getattr(ranking, f"{name}_bits").reshape(-1, models)
        left.plot(bits.sum(axis=0, where=is_finite) / counts, style, label=name, markersize=4)
    left.set(ylabel="bits for each spectrum", title=f"{ranking.code} code")
    left.legend(frameon=False)
    for axes in right:
        axes.bar(range(models), np.bincount(np.ravel(ranking.best) + 1, minlength=models + 1)[1:])
        axes.set_ylabel("spectra for which it is best")
    for axes in (left, *right):
        axes.set_xlabel("model")
        axes.locator_params(axis="x", integer=True)
    return figure
