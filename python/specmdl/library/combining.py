"""One library from those of several files."""

from collections.abc import Iterable, Sequence

import numpy as np

from specmdl import axes
from specmdl.library.candidates import Library
from specmdl.library.names import unique_names


def combine(parts: Sequence[Library], names: Iterable[str]) -> Library:
    """One library from several, whose axes are in one unit or all absent."""
    first = parts[0]
    groups = None
    if any(part.groups for part in parts):
        groups = tuple(group for part in parts for group in part.groups or part.names)
    shared = all(part.fwhm is not None and np.array_equal(part.fwhm, first.fwhm) for part in parts)  # type: ignore[arg-type]
    joined = first._with(
        _names=unique_names(list(names)),
        _groups=groups,
        _fwhm=first.fwhm if shared else None,
        _epsilon=max(part.epsilon for part in parts),
        _files=tuple(file for part in parts for file in part.files),
    )
    grids = list({part.axis.tobytes(): part.axis for part in parts if part.axis is not None}.values())
    if all(axes.same_axis(grids[0], grid) for grid in grids[1:]):
        return joined._with(_spectra=axes.read_only(np.concatenate([part.spectra for part in parts])))
    # The finest grid, continued by coarser ones where it ends.
    grids.sort(key=lambda grid: float(np.median(np.abs(np.diff(grid)))) if grid.size > 1 else 0)
    ends = [
        grid[np.logical_and.reduce([(grid < finer.min()) | (grid > finer.max()) for finer in grids[:index]])]
        for index, grid in enumerate(grids[1:], 1)
    ]
    originals = tuple(part[row] for part in parts for row in range(len(part)))
    spanned = joined._with(_originals=originals).resample(np.unique(np.concatenate([grids[0], *ends])))
    return spanned._with(_originals=originals)
