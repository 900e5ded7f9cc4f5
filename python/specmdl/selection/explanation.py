"""Why one spectrum got its model: the best models of each size."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from specmdl.axes import Floats
    from specmdl.selection.packed import Packed
    from specmdl.selection.result import Selection
    from specmdl.selection.stage import Ranking

DOUBTFUL_NATS = 8.0
"""Under this evidence a component is doubtful: an absent one gets more in about 1 spectrum of 1,000."""
SIZES_SHOWN_BEYOND_BEST = 3


@dataclass(frozen=True, eq=False)
class Model:
    """A subset of the library, fitted. Components in `always` are not listed."""

    indices: tuple[int, ...]
    names: tuple[str, ...]
    amounts: Floats
    rss: float
    code_length: float
    """In nats, relative to the model with no candidate. Lower is better."""


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """The alternatives to one spectrum's model."""

    best: Model
    """What `select` reports, which may be no component."""
    by_size: dict[int, list[Model]]
    """The models of each size that fit best, best first."""
    proven_size: int
    """Up to this size, `by_size` is exact. Beyond it, it holds the best that the search came across."""
    evidence: dict[str, float]
    """For each member of the shortest model, how many nats longer the best model without it is."""
    rivals: dict[str, str]
    """For each doubtful member that has one, the candidate that would take its place."""

    def plot(self) -> Figure:
        """Draw the code length of the best models against their size."""
        from specmdl.plots.sizes import code_lengths

        return code_lengths(self)

    def __repr__(self) -> str:
        lines = [
            f"Selected: {', '.join(self.best.names) or 'nothing'}",
            "size  code length         RSS  components",
        ]
        last = len(self.best.indices) + SIZES_SHOWN_BEYOND_BEST
        for size, models in self.by_size.items():
            for model in models if size <= last else ():
                mark = "*" if model.indices == self.best.indices else " "
                numbers = f"{size:3}{mark} {model.code_length:12.2f} {model.rss:11.4g}"
                lines.append(f"{numbers}  {', '.join(model.names)}")
        if max(self.by_size, default=0) > last:
            lines.append(f"(by_size goes on to size {max(self.by_size)})")
        for name, rival in self.rivals.items():
            lines.append(doubt(name, rival, self.evidence[name]))
        return "\n".join(lines)


def doubt(name: str, rival: str, nats: float) -> str:
    """A doubtful member and its rival, in words."""
    return f"{name} is doubtful: {rival} in its place costs {nats:.1f} nats"


def rivals_of(result: Selection) -> dict[str, tuple[str, float]]:
    """For a result that still knows its one spectrum: each doubtful member's rival, and its evidence."""
    if result._explain is None or not result._packed.index.size:
        return {}
    found = result._explain()
    members = found.rivals.keys() & found.best.names
    return {name: (rival, found.evidence[name]) for name, rival in found.rivals.items() if name in members}


def assemble(fit: Packed, ranking: Ranking, names: tuple[str, ...]) -> Explanation:
    """The core's answers for one spectrum, with names."""

    def model(rows: list[int], amounts: list[float], rss: float, code_length: float) -> Model:
        return Model(tuple(rows), tuple(names[row] for row in rows), np.array(amounts), rss, code_length)

    by_size: dict[int, list[Model]] = {}
    for listed in ranking.models:
        by_size.setdefault(len(listed[0]), []).append(model(*listed))
    return Explanation(
        best=model(fit.index.tolist(), fit.amount.tolist(), fit.rss.item(), fit.code_length.item()),
        by_size=by_size,
        proven_size=ranking.proven_size,
        evidence={names[row]: nats for row, nats, _ in ranking.members},
        rivals={
            names[row]: names[rival]
            for row, nats, rival in ranking.members
            if rival is not None and nats < DOUBTFUL_NATS
        },
    )
