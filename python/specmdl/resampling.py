"""Moves spectra from one spectral axis to another.

A spectrum is the broken line through its samples. Each target channel is the exact integral of that
line against the channel's response, so one method serves any sampling, regular or not.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from specmdl import axes
from specmdl.limits import MAGNITUDE

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from specmdl.axes import Floats

# A library with steps this many times smaller than the target's would alias if it were interpolated.
MUCH_FINER = 1.9
# The share of a channel's response that may fall where the library has no data.
_MAY_BE_MISSING = 0.01
# A step this many times larger than those around it is a gap in the axis.
_GAP = 4.0
_CHANNELS_AT_ONCE = 16


class Response:
    """The weight that a channel gives to light at each offset from it: constant on equal cells."""

    def __init__(self, low: float, high: float, weights: Floats) -> None:
        self.low, self.high = low, high
        self._cell = (high - low) / weights.size
        self._mass = weights / weights.sum()
        self._below = np.cumsum(self._mass) - self._mass
        areas = (self._below + self._mass / 2) * self._cell
        self._area = np.cumsum(areas) - areas
        centres = low + (np.arange(weights.size) + 0.5) * self._cell
        self.mean = float(self._mass @ centres)
        self.variance = float(self._mass @ (centres - self.mean) ** 2) + self._cell**2 / 12

    def cumulative(self, offset: Floats) -> tuple[Floats, Floats]:
        """The response integrated up to `offset`, once and twice."""
        position = (np.clip(offset, self.low, self.high) - self.low) / self._cell
        cell = np.minimum(position.astype(np.intp), self._mass.size - 1)
        part = position - cell
        below, inside = self._below[cell], self._mass[cell] * part
        twice = self._area[cell] + (below + inside / 2) * part * self._cell
        return below + inside, twice + np.maximum(offset - self.high, 0)


def gaussian() -> Response:
    """A Gaussian of unit full width at half maximum."""
    centres = (np.arange(2000) + 0.5) / 400 - 2.5
    return Response(-2.5, 2.5, np.exp2(-4 * centres**2))


def measured(slit: ArrayLike) -> Response:
    """The response of an instrument whose image of a sharp line is `slit`: offsets and intensities."""
    table = axes.as_real(slit, "slit").astype(np.float64)
    if table.ndim == 2 and table.shape[0] != 2:
        table = table.T
    if table.ndim != 2 or table.shape[0] != 2 or table.shape[1] < 3 or not (abs(table) < MAGNITUDE).all():
        raise ValueError(
            f"slit has shape {np.shape(slit)}; give (offsets, intensities), finite and at 3 or more points"
        )
    offsets, intensities = table[:, np.argsort(table[0])]
    if min(-offsets[0], offsets[-1]) < 1 / MAGNITUDE:
        raise ValueError(
            f"the slit's offsets span {axes.describe(offsets, None)}; subtract the position of its centre"
        )
    edges = np.linspace(offsets[0], offsets[-1], max(2000, 8 * offsets.size) + 1)
    weights = np.interp((edges[1:] + edges[:-1]) / 2, offsets, intensities)
    if weights.sum() <= 0:
        raise ValueError("the slit's intensities do not add up to a positive number; check its columns")
    # A line that spills to the right is seen by channels on its right, which so look to their left.
    return Response(-offsets[-1], -offsets[0], weights[::-1])


def broaden(
    spectra: Floats, source: Floats, own: Floats | None, target: Floats, fwhm: Floats, *, cautious: bool
) -> tuple[Floats, Floats]:
    """`spectra` of resolution `own` on `target`, broadened by what they lack of `fwhm`; and their resolution.

    Without `own` they count as sharp or, to be `cautious`, only where they are sampled much more finely.
    """
    if own is not None:
        own = value_at(own, source, target)
    elif cautious:
        own = np.where(MUCH_FINER * step_at(source, target) <= axes.spacing(target), 0, fwhm)
    else:
        own = np.zeros_like(fwhm)
    fwhm = axes.frozen(np.maximum(fwhm, own))
    return convolve(spectra, source, target, gaussian(), np.sqrt(fwhm**2 - own**2)), fwhm


def step_at(source: Floats, target: Floats) -> Floats:
    """The step of the axis `source` near each target channel."""
    return value_at(axes.spacing(source), source, target)


def value_at(values: Floats, source: Floats, target: Floats) -> Floats:
    """A smooth property of the channels `source`, near each target channel."""
    order = np.argsort(source)
    return np.interp(target, source[order], values[order])


def average(spectra: Floats, source: Floats, target: Floats) -> Floats:
    """Interpolate, or take the mean over each target channel where `source` is much finer."""
    width = axes.spacing(target)
    width[width < MUCH_FINER * step_at(source, target)] = 0
    room = np.maximum(np.minimum(target - source.min(), source.max() - target), 0)
    return _observe(spectra, source, target, Response(-0.5, 0.5, np.ones(1)), np.minimum(width, 2 * room))


def convolve(spectra: Floats, source: Floats, target: Floats, response: Response, scale: Floats) -> Floats:
    """`spectra` (K, n) as seen by channels at `target`, whose `response` is stretched by `scale`."""
    # Joining samples by straight lines already adds a variance of step^2 / 6.
    narrower = np.sqrt(np.maximum(scale**2 - step_at(source, target) ** 2 / (6 * response.variance), 0))
    return _observe(spectra, source, target + response.mean * (scale - narrower), response, narrower)


def _observe(spectra: Floats, source: Floats, target: Floats, response: Response, scale: Floats) -> Floats:
    sharp = (scale <= 1e-3 * step_at(source, target)) | (source.size < 2)
    spectra, source = _ascending(spectra, source)
    gaps = _gaps(source)
    result = np.empty((len(spectra), target.size))
    result[:, sharp] = _interpolate(spectra, source, gaps, target[sharp])
    broad = np.flatnonzero(~sharp)
    broad = broad[np.argsort(target[broad])]
    for start in range(0, broad.size, _CHANNELS_AT_ONCE):
        channels = broad[start : start + _CHANNELS_AT_ONCE]
        result[:, channels] = _integrate(spectra, source, gaps, response, target[channels], scale[channels])
    return result


def _ascending(spectra: Floats, source: Floats) -> tuple[Floats, Floats]:
    """Sorted samples, with the mean of those that share a position."""
    if (np.diff(source) > 0).all():
        return spectra, source
    order = np.argsort(source)
    positions, starts = np.unique(source[order], return_index=True)
    known = ~np.isnan(spectra[:, order])
    totals = np.add.reduceat(np.where(known, spectra[:, order], 0), starts, axis=1)
    counts = np.add.reduceat(known.astype(np.float64), starts, axis=1)
    return totals / np.where(counts > 0, counts, np.nan), positions


def _gaps(source: Floats) -> NDArray[np.bool_]:
    """Which steps of an ascending axis jump over channels that were cut out."""
    steps = np.diff(source)
    if steps.size < 16:
        return np.zeros(steps.size, dtype=bool)
    # The third largest of nine ignores this step and one more gap, but not interleaved detectors.
    around = np.lib.stride_tricks.sliding_window_view(np.pad(steps, 4, mode="reflect"), 9)
    return steps > _GAP * np.sort(around)[:, -3]


def _interpolate(spectra: Floats, source: Floats, gaps: NDArray[np.bool_], target: Floats) -> Floats:
    right = np.minimum(np.searchsorted(source, target), source.size - 1)
    left = np.maximum(right - 1, 0)
    result = np.full((len(spectra), target.size), np.nan)
    between = (source[left] < target) & (target < source[right])
    between[between] = ~gaps[left[between]]
    low, high = left[between], right[between]
    share = (target[between] - source[low]) / (source[high] - source[low])
    result[:, between] = spectra[:, low] * (1 - share) + spectra[:, high] * share
    nearest = np.where(target - source[left] < source[right] - target, left, right)
    on_sample = np.abs(target - source[nearest]) <= axes.rounding(source)[nearest]
    result[:, on_sample] = spectra[:, nearest[on_sample]]
    return result


def _integrate(
    spectra: Floats, source: Floats, gaps: NDArray[np.bool_], response: Response, at: Floats, scale: Floats
) -> Floats:
    first = max(int(np.searchsorted(source, (at + response.low * scale).min())) - 1, 0)
    last = min(int(np.searchsorted(source, (at + response.high * scale).max())), source.size - 1)
    offsets = (source[first : last + 1, None] - at) / scale
    once, twice = response.cumulative(offsets)
    # By parts, a segment gives its left end (mean - once) and its right end (once - mean), where
    # mean is the average of `once` along the segment.
    lengths = np.diff(offsets, axis=0)
    mean = np.divide(np.diff(twice, axis=0), lengths, out=once[1:].copy(), where=lengths > 0)
    to_left, to_right = mean - once[:-1], once[1:] - mean
    left, right = spectra[:, first:last], spectra[:, first + 1 : last + 1]
    known = ~(np.isnan(left) | np.isnan(right) | gaps[first:last])
    total = np.where(known, left, 0) @ to_left + np.where(known, right, 0) @ to_right
    covered = known @ (to_left + to_right)
    result: Floats = total / np.where(covered >= 1 - _MAY_BE_MISSING, covered, np.nan)
    return result
