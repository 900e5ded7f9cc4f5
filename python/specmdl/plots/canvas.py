"""Making and saving figures."""

from __future__ import annotations

from typing import TYPE_CHECKING

from specmdl.extras import require
from specmdl.io.atomic import atomic_output, check_output

if TYPE_CHECKING:
    from collections.abc import Sequence
    from pathlib import Path

    from matplotlib.figure import Figure

_ENDINGS = (".png", ".pdf", ".svg", ".jpg", ".jpeg", ".eps")


def new_figure(width: float, height: float) -> Figure:
    """A figure that `matplotlib.pyplot.show` will show. Sizes are in inches."""
    figure: Figure = require("matplotlib.pyplot", "plot").figure(figsize=(width, height), layout="compressed")
    return figure


def literal(name: str, longest: int = 32) -> str:
    """A user's name as a label: not too long, and never read as mathematics."""
    return (name if len(name) <= longest else f"{name[: longest - 3]}...").replace("$", r"\$")


def check(path: Path, *, overwrite: bool, inputs: Sequence[Path] = ()) -> None:
    """Raise unless a figure can be saved at `path`, and draw off screen from now on."""
    if path.suffix.lower() not in _ENDINGS:
        raise ValueError(f"{path} does not end as a figure does; use one of {' '.join(_ENDINGS)}")
    check_output(path, overwrite=overwrite, inputs=inputs)
    require("matplotlib", "plot").use("agg")


def save(figure: Figure, path: Path, *, overwrite: bool) -> None:
    """Write the figure whole or not at all, and close it."""
    with atomic_output(path, overwrite=overwrite) as fresh:
        figure.savefig(fresh, dpi=130)
    require("matplotlib.pyplot", "plot").close(figure)
