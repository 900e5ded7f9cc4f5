"""What a shift of the axis asks of the channels, and how it moves a model."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from specmdl import _core, axes

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from specmdl.axes import Floats

KINDS = ("shift", "stretch")
DEFAULT_REACH = 4.0
MOST_REACH = 1_000
MOST_VALUES = 2**22
"""Of a library that is shifted: up to 75 copies of it are prepared."""


def reach_of(kind: str | None, most: float) -> tuple[int, float] | None:
    """The core's form of `shift` and `max_shift`: the number of parameters, and their limit."""
    return None if kind is None else (1 + KINDS.index(kind), most)


def channels_within_reach(
    library: Floats, asked: NDArray[np.bool_] | None, reach: tuple[int, float]
) -> NDArray[np.bool_]:
    """The channels `asked` for to which no allowed shift brings a part of the library that is unknown."""
    margin = _core.shift_margin(*reach)
    gaps = np.pad(np.isnan(library).any(axis=0), (margin + 1, margin), constant_values=True).cumsum()
    used = gaps[2 * margin + 1 :] == gaps[: -2 * margin - 1]
    if asked is not None:
        used &= asked
    if not used.any():
        raise ValueError(
            f"shift leaves out {margin} channels at each end and gap of the library, and so all that are "
            "fitted; give a smaller max_shift, or a wider library"
        )
    if len(library) * used.sum() > MOST_VALUES:
        raise ValueError(
            f"shift takes libraries of up to {MOST_VALUES} fitted values, and this one has "
            f"{len(library) * used.sum()}; narrow channels=, or leave out candidates"
        )
    return axes.read_only(used)


def displaced(
    spectra: Floats, alignment: Floats, channels: NDArray[np.bool_] | None, reach: tuple[int, float] | None
) -> Floats:
    """(..., m) `spectra`, each moved by its row of `alignment`, but only in `channels`."""
    if reach is None or channels is None:
        return spectra
    moves = np.zeros((len(alignment), 2))
    moves[:, : alignment.shape[1]] = np.nan_to_num(alignment)
    moved = spectra.reshape(len(moves), len(channels)).copy()
    fitted = np.flatnonzero(channels)
    moved[:, fitted] = _core.displaced(moved, fitted.tolist(), moves, reach).reshape(len(moves), len(fitted))
    return moved.reshape(spectra.shape)
