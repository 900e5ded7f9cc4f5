"""Sums over spectra that merge, and the coordinates in which they are taken."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from specmdl import _core
from specmdl.denoising.scatter import Covariance, Deviations

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from specmdl.denoising.scatter import Scatter
    from specmdl.denoising.shapes import Channels
    from specmdl.noise.model import Floats
    from specmdl.noise.sample import Mask

_MEDIAN_ROWS = 128
# Beyond this, a block holds too few spectra to share among the core's threads, and BLAS is as fast.
_MOST_CORE_CHANNELS = 400
_LEAST_PRESENT = 0.25
# Where the other channels predict all but this share of a channel's variance, the rounding of sums in
# single precision adds a percent to their sampling variance.
_SINGLE_PRECISION_SHARE = 5e-5
# Added to each variance, so that spectra free of noise get their exact rank.
_LEAST_NOISE_SHARE = 1e-11


class Quality(IntEnum):
    """What the core makes of a spectrum."""

    WHOLE = 0
    GAPS = 1
    WILD = 2
    """Infinite, or so large that it cannot be a measurement."""
    NO_DATA = 3


class Frame(NamedTuple):
    """The core works on (spectrum - centre) * scale, so neither a continuum nor the units cost digits."""

    centre: Floats
    scale: float
    unused: list[int]
    """Channels that pass through unchanged."""

    @classmethod
    def around(cls, sample: Floats, good: Mask | None) -> Frame:
        """From (n, m) spectra that have data. The centre is a median, so a constant channel is zero."""
        finite = np.isfinite(sample)
        usable = finite.mean(axis=0) >= _LEAST_PRESENT
        usable &= True if good is None else good
        rows = (
            sample[:: 1 + len(sample) // _MEDIAN_ROWS] if finite.all() else np.where(finite, sample, np.nan)
        )
        counts, channels = np.isfinite(rows).sum(axis=0), np.arange(sample.shape[1])
        centre = np.where(usable, np.sort(rows, axis=0)[counts // 2, channels], 0)
        spreads = np.sort(np.abs(rows - centre), axis=0)[counts * 9 // 10, channels]
        size = spreads.max(initial=0, where=usable)
        size = size or np.abs(sample).max(initial=0, where=finite & usable) or 1.0
        return cls(centre, 2.0 ** -max(math.frexp(size)[1], -1000), np.flatnonzero(~usable).tolist())

    @property
    def where(self) -> Channels:
        """The channels in use."""
        channels = np.arange(len(self.centre))
        return np.delete(channels, self.unused) if self.unused else channels

    def whole(self, block: NDArray[Any], dtype: type = np.float64) -> tuple[NDArray[Any], NDArray[np.uint8]]:
        """The whole spectra of `block` in these coordinates, and the `Quality` of all."""
        rows: NDArray[Any] = np.empty((math.prod(block.shape[:-1]), block.shape[-1]), dtype)
        quality = _core.pca_enter(block, self, rows)
        return rows[quality == Quality.WHOLE] if quality.any() else rows, quality


@dataclass(frozen=True)
class Sums:
    """Of spectra in one frame."""

    counts: NDArray[np.int64]
    """By `Quality`. Only the whole spectra are in the sums."""
    totals: Floats
    products: Floats
    """Their sum, or with `rows` only what is added to its diagonal."""
    rows: Floats | None = None
    """The spectra themselves, where they are fewer than the channels."""

    @classmethod
    def of(cls, frame: Frame, is_double: bool, block: NDArray[Any], threads: int) -> Sums:
        if block.shape[-1] <= _MOST_CORE_CHANNELS:
            counts, totals, products = _core.pca_sums(block, frame, is_double, threads)
            return cls(np.array(counts), totals, products)
        rows, quality = frame.whole(block, np.float64 if is_double else np.float32)
        products = np.asarray(rows.T @ rows, np.float64)
        return cls(np.bincount(quality, minlength=len(Quality)), rows.sum(axis=0, dtype=np.float64), products)

    @classmethod
    def of_few(cls, frame: Frame, block: NDArray[Any], threads: int) -> Sums:
        rows, quality = frame.whole(block)
        return cls(
            np.bincount(quality, minlength=len(Quality)), rows.sum(axis=0), np.zeros(rows.shape[1]), rows
        )

    def __add__(self, other: Sums) -> Sums:
        rows = None if self.rows is None or other.rows is None else np.concatenate([self.rows, other.rows])
        return Sums(
            self.counts + other.counts, self.totals + other.totals, self.products + other.products, rows
        )

    @property
    def count(self) -> int:
        return int(self.counts[Quality.WHOLE])

    def centred(self, frame: Frame, rounding: float, sample: Floats) -> Cloud | None:
        """None unless channels vary. `rounding` is that of the spectra's numbers: no noise can be less."""
        if (n := self.count - 1) < 1:
            return None
        mean = self.totals / self.count
        squares = (
            self.products.diagonal() if self.rows is None else Deviations(self.rows, self.products).diagonal()
        )
        variances = (squares - self.totals * mean) / n
        varies = variances > 1e-14 * squares / n
        if varies.sum() < 2:
            return None
        frame = Frame(frame.centre + mean / frame.scale, frame.scale, np.flatnonzero(~varies).tolist())
        floor = _LEAST_NOISE_SHARE * variances + rounding**2 * ((frame.centre * frame.scale) ** 2 + variances)
        scatter: Scatter
        if self.rows is None:
            matrix = np.outer(self.totals, -mean)
            matrix += self.products
            matrix /= n
            np.fill_diagonal(matrix, variances + floor)
            scatter = Covariance(matrix)
        else:
            rows = self.rows - mean
            scatter = Deviations(np.divide(rows, math.sqrt(n), out=rows), self.products / n + floor)
        scatter = scatter if varies.all() else scatter.part(varies)
        return Cloud(frame, scatter, self.count, squares[varies] / self.count, sample)


@dataclass(frozen=True, eq=False)
class Cloud:
    """The spectra about their mean, in the channels that vary."""

    frame: Frame
    scatter: Scatter
    count: int
    powers: Floats
    """The mean squares that were summed."""
    drawn: Floats
    """Some of the spectra, as they came."""

    def needs_double(self) -> bool:
        """Whether the noise is too far below the signal for sums in single precision."""
        root = self.scatter.root if isinstance(self.scatter, Covariance) else None
        return root is None or bool((root.diagonal() ** 2 < _SINGLE_PRECISION_SHARE * self.powers).any())

    @cached_property
    def sample(self) -> Floats:
        """Those drawn, in the frame's units, except any that have gaps or are flat as padding is."""
        where, (rows, quality) = self.frame.where, self.frame.whole(self.drawn)
        is_flat = self.drawn[:, where[0]] == self.drawn[:, where[-1]]
        if is_flat.any():
            suspects = self.drawn[is_flat][:, where]
            is_flat[is_flat] = (suspects == suspects[:, :1]).all(axis=1)
            rows = rows[~is_flat[quality == Quality.WHOLE]]
        return rows.take(where, axis=1) if self.frame.unused else rows
