"""What de-noising has learnt of one cube, frozen, and its use on a block of spectra."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields
from enum import IntEnum
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from specmdl import _core
from specmdl.denoising.shapes import Given
from specmdl.denoising.sums import Frame, Quality
from specmdl.denoising.whitening import Whitener
from specmdl.noise.model import WHITE, Noise

if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping

    from numpy.typing import NDArray

    from specmdl.noise.model import Floats

# Spectra that need more than the core's pass are copied this many numbers at a time.
_COPIED_VALUES = 2**17
# Twice a Gaussian's.
_NOISE_KURTOSIS = 6.0


class PixelStatus(IntEnum):
    """What became of a spectrum."""

    DENOISED = 0
    FLAGGED = 1
    """De-noised, but more was removed than noise explains, as in a noisier pixel."""
    KEPT = 2
    """Flagged, and what the basis could not describe, such as a rare profile or a spike, was left in it."""
    NO_DATA = 3
    """Nothing finite, or an infinite value. The result is NaN."""


@dataclass(frozen=True, eq=False)
class Basis:
    """Arrays over channels have all m. `filters`, `loadings` and `weights` are in the frame's units."""

    frame: Frame
    filters: Floats
    """(rank, m): take a spectrum to its scores, shrunk."""
    loadings: Floats
    """(rank, m): take the scores back."""
    variances: Floats
    """Of every direction, in units of the noise."""
    noise: Noise
    sigma: Floats
    """In the data's units, and zero in the channels that pass through."""
    weights: Floats
    """The misfit is the sum of the squares of the residuals times these. Over the cube its mean is 1."""
    model_bits: Floats
    data_bits: Floats
    n_spectra: int
    limit: float = math.inf
    """The misfit above which a spectrum is flagged."""
    neighbours: float = 0.0
    """How the noise in the residuals of neighbouring channels correlates."""
    noise_misfit: float = math.inf
    """The part of a flagged misfit that is noise. The rest stays in the spectrum if it looks like signal."""

    @classmethod
    def of_noise(cls, frame: Frame, sigma: Floats, n_spectra: int = 0) -> Basis:
        """No components, and independent noise."""
        none, zero = np.zeros((0, len(sigma))), np.zeros(1)
        return cls(frame, none, none, np.zeros(0), WHITE, sigma, np.zeros(len(sigma)), zero, zero, n_spectra)

    @property
    def rank(self) -> int:
        return len(self.filters)

    @cached_property
    def precision(self) -> Floats:
        """The inverse covariance of the spectra under the model, in the frame's units."""
        where, m = self.frame.where, len(self.sigma)
        own, shares = np.ones(m), np.maximum(1 - 1 / self.variances[: self.rank], 0)
        own[where] = (self.sigma[where] * self.frame.scale) ** -2
        # Each loading has unit length among whitened spectra, and is orthogonal to the others there.
        if not len(where) or (whitener := Whitener(Given.of(self.noise, where))).is_identity:
            filters = self.loadings * own
            precision = (filters.T * -shares) @ filters
            precision[np.diag_indices(m)] += own
            return np.asarray(precision)
        precision, roots = np.eye(m), whitener.filters(np.eye(len(where))) * np.sqrt(own[where])
        precision[np.ix_(where, where)] = roots.T @ roots
        filters = self.loadings @ precision
        return np.asarray(precision - (filters.T * shares) @ filters)

    def _project(self, block: NDArray[Any], out: NDArray[Any], threads: int) -> tuple[Any, Any]:
        """Rebuild the whole spectra of `block` in the rows of `out`. Returns all misfits and qualities."""
        return _core.pca_rebuild(block, self.frame, (self.filters, self.loadings, self.weights), out, threads)

    def apply(self, block: NDArray[Any], out: NDArray[Any], threads: int) -> tuple[Any, Any]:
        """De-noise `block` into the rows of `out`. Returns each spectrum's misfit and `PixelStatus`."""
        misfit, quality = self._project(block, out, threads)
        status = np.zeros(len(quality), np.uint8)
        if quality.any():
            for chosen, rows in _gathered(block, quality == Quality.GAPS):
                rebuilt = np.empty(rows.shape, out.dtype)
                misfit[chosen], quality[chosen] = self._project(self.filled(rows), rebuilt, threads)
                np.putmask(rebuilt, np.isnan(rows), np.nan)
                out[chosen] = rebuilt
            for chosen, rows in _gathered(block, quality == Quality.WILD):
                out[chosen], misfit[chosen], status[chosen] = rows, np.inf, PixelStatus.KEPT
                quality[chosen[np.isinf(rows[:, self.frame.where]).any(axis=1)]] = Quality.NO_DATA
            empty = quality == Quality.NO_DATA
            out[empty], misfit[empty], status[empty] = np.nan, np.nan, PixelStatus.NO_DATA
        if unused := self.frame.unused:
            out[:, unused] = block[..., unused].reshape(len(out), len(unused))
        for chosen, rows in _gathered(block, (misfit > self.limit) & (status == PixelStatus.DENOISED)):
            residuals = np.nan_to_num(
                np.subtract(rows, out[chosen], dtype=np.float64), nan=0, posinf=0, neginf=0
            )
            share = np.maximum(1 - self.noise_misfit / misfit[chosen], 0)
            if self.noise_misfit:
                share *= self._is_signal(residuals * self.frame.scale * self.weights)
            out[chosen] += share[:, None] * residuals
            status[chosen] = np.where(share > 0, PixelStatus.KEPT, PixelStatus.FLAGGED)
        return misfit, status

    def _is_signal(self, residuals: Floats) -> NDArray[np.bool_]:
        """Whether weighted residuals are anything but stronger noise."""
        squares, m = np.square(residuals), len(self.frame.where)
        power = squares.sum(axis=1)
        is_local = np.square(squares).sum(axis=1) * m > _NOISE_KURTOSIS * power**2
        departure = np.abs((residuals[:, 1:] * residuals[:, :-1]).sum(axis=1) - self.neighbours * power)
        is_ordered = departure > (1 - abs(self.neighbours)) * max(0.3, 3 / math.sqrt(m)) * power
        return np.asarray(is_local | is_ordered)

    def filled(self, block: NDArray[Any], doubt: Floats | None = None) -> Floats:
        """Rows with what the model expects in their gaps. The covariance of its errors goes to `doubt`."""
        rows = np.array(block, np.float64, order="C").reshape(-1, block.shape[-1])
        _core.pca_fill(rows, self.frame, self.precision, doubt)
        return rows

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """The basis as plain arrays, which `from_arrays` reads back."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        values |= values.pop("frame")._asdict() | {"unused": np.array(self.frame.unused, np.int64)}
        values |= {f"noise_model_{name}": array for name, array in values.pop("noise").to_arrays().items()}
        return {name: np.asarray(value) for name, value in values.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Basis:
        def plain(name: str) -> Any:
            return np.array(arrays[name], np.float64, order="C")[()]

        frame = Frame(plain("centre"), float(plain("scale")), plain("unused").astype(int).tolist())
        noise = Noise.from_arrays(prefixed(arrays, "noise_model_"))
        rest = {
            field.name: plain(field.name) for field in fields(cls) if field.name not in ("frame", "noise")
        }
        rest["n_spectra"] = int(rest["n_spectra"])
        return cls(frame=frame, noise=noise, **rest)


def prefixed(arrays: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    """The arrays whose names start with `prefix`, under the rest of their names."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def _gathered(block: NDArray[Any], wanted: NDArray[np.bool_]) -> Iterator[tuple[NDArray[np.intp], Any]]:
    """The numbers of the `wanted` spectra and copies of them, a few at a time."""
    numbers, size = np.flatnonzero(wanted), max(_COPIED_VALUES // block.shape[-1], 1)
    for start in range(0, len(numbers), size):
        chosen = numbers[start : start + size]
        yield chosen, block[np.unravel_index(chosen, block.shape[:-1])]
