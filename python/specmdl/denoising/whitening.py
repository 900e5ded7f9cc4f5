"""The factors R = LL' and W = L⁻¹ of a correlation matrix, applied to rows.

On a long axis they go block by block, since a stationary model ties a block only to the one before: to its
values in an autoregression, and to its whitened values in a moving average.
"""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from specmdl.denoising.linalg import lower_inverse
from specmdl.denoising.shapes import Autoregression, MovingAverage

if TYPE_CHECKING:
    from specmdl.denoising.shapes import Shape
    from specmdl.noise.model import Floats

_BLOCK = 48
_LONGEST_WHOLE = 160


class _Block(NamedTuple):
    """Whitened rows here are `rows @ inverse.T - earlier @ tie.T`."""

    here: slice
    root: Floats
    inverse: Floats
    before: slice
    tie: Floats


class Whitener:
    """Raises `LinAlgError` for a shape that is not positive definite. Independent noise has no blocks."""

    def __init__(self, shape: Shape) -> None:
        self._m = m = len(shape.sigma)
        self._is_recursive = not isinstance(shape, Autoregression)
        self._blocks: list[_Block] = []
        size = _BLOCK if isinstance(shape, MovingAverage) and m > _LONGEST_WHOLE else m
        for start in range(0, m, size):
            before, here = slice(max(start - size, 0), start), slice(start, start + size)
            pair = shape.correlation(slice(before.start, here.stop))
            if pair is None:
                return
            known = start - before.start
            own, slope = pair[known:, known:], pair[known:, :known]
            if known and self._is_recursive:
                slope = slope @ self._blocks[-1].inverse.T
                own = own - slope @ slope.T
            elif known:
                slope = np.asarray(np.linalg.solve(pair[:known, :known], slope.T).T, np.float64)
                own = own - slope @ pair[:known, known:]
            root = np.asarray(np.linalg.cholesky(own), np.float64)
            inverse = lower_inverse(root)
            self._blocks.append(_Block(here, root, inverse, before, inverse @ slope))

    @property
    def is_identity(self) -> bool:
        return not self._blocks

    @property
    def log_determinant(self) -> float:
        return 2 * sum(float(np.log(block.root.diagonal()).sum()) for block in self._blocks)

    @cached_property
    def own(self) -> Floats:
        """The diagonal of R⁻¹."""
        own, later = np.ones(self._m), None
        for block in reversed(self._blocks):
            weight = np.eye(len(block.root))
            if later is not None and self._is_recursive:
                weight += later
            own[block.here] = (weight @ block.inverse * block.inverse).sum(axis=0)
            if later is not None and not self._is_recursive:
                own[block.here] += later.diagonal()
            later = block.tie.T @ weight @ block.tie
        return own

    def whitened(self, rows: Floats) -> Floats:
        """`rows @ W.T`"""
        out = rows if self.is_identity else np.empty(rows.shape)
        for block in self._blocks:
            np.matmul(rows[:, block.here], block.inverse.T, out=out[:, block.here])
            if block.tie.size:
                out[:, block.here] -= (out if self._is_recursive else rows)[:, block.before] @ block.tie.T
        return out

    def filters(self, directions: Floats) -> Floats:
        """`directions @ W`: the rows that give a spectrum's scores along these whitened directions."""
        out = directions if self.is_identity else np.empty(directions.shape)
        carried: Floats | float = 0.0
        for block in reversed(self._blocks):
            part = directions[:, block.here] - carried if self._is_recursive else directions[:, block.here]
            out[:, block.here] = (
                part @ block.inverse if self._is_recursive else part @ block.inverse - carried
            )
            carried = part @ block.tie
        return out

    def loadings(self, directions: Floats) -> Floats:
        """`directions @ L.T`: the spectra that are whitened to these."""
        out = directions if self.is_identity else np.empty(directions.shape)
        for block in self._blocks:
            part = directions[:, block.here]
            if block.tie.size:
                part = part + (directions if self._is_recursive else out)[:, block.before] @ block.tie.T
            np.matmul(part, block.root.T, out=out[:, block.here])
        return out
