"""The noise of Stokes profiles, and the description length of their fits."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from specmdl import codes

if TYPE_CHECKING:
    from specmdl.axes import Floats
    from specmdl.stokes.inverter import Counts

CODES = ("tolerant", "gaussian", "threshold")
_PAPER = (0.02, np.nan, np.nan, 0.1)
_DIFFERENCES = 8
# The median size of such a difference of unit white noise.
_MEDIAN_DIFFERENCE = 0.6745 * math.comb(2 * _DIFFERENCES, _DIFFERENCES) ** 0.5
# No engine is more exact than this share of the continuum.
_LEAST_NOISE = 1e-5


class Score(NamedTuple):
    """Of each of N fits. A fit that failed has infinite `data_bits` and `chi_square`."""

    model_bits: Floats
    data_bits: Floats
    chi_square: Floats


@dataclass(frozen=True)
class Code:
    """One of `CODES`. `threshold` has a share of the observed value for each Stokes parameter, or NaN."""

    name: str = "tolerant"
    threshold: tuple[float, ...] | None = None

    def for_scan(self, quantity: str) -> Code:
        """The code for a scan of `quantity`: the paper judges temperature by Stokes I alone."""
        if self.name == "threshold" and self.threshold is None and quantity.startswith("temperature"):
            return replace(self, threshold=(*_PAPER[:3], np.nan))
        return self

    def model_bits(self, n_parameters: Counts, n_samples: Counts) -> Floats:
        """The length of the parameters."""
        return np.asarray(codes.model_bits(n_parameters, n_samples, code=self.name))

    def score(self, observed: Floats, fits: Floats, sigma: Floats, n_parameters: Counts) -> Score:
        """Judge (N, 4, m) fits by their own residuals, whatever their inverter claims."""
        used = np.isfinite(sigma)
        if self.name == "threshold":
            limits = np.array(self.threshold or _PAPER)[:, None]
            kept = np.where(used, observed, np.nan)
            bits = codes.data_bits(kept, fits, code="threshold", threshold=limits, relative=True, threads=1)
        else:
            bits = codes.data_bits(observed, fits, code=self.name, sigma=sigma, order=1, threads=1)
        with np.errstate(over="ignore", invalid="ignore"):
            chi_square = (((observed - fits) / sigma) ** 2).sum(axis=(1, 2), where=used)
        failed = ~(np.isfinite(chi_square) & fits.any(axis=(1, 2)))
        return Score(
            self.model_bits(n_parameters, used.sum(axis=(1, 2))),
            np.where(failed, np.inf, np.nansum(bits.bits, axis=1)),
            np.where(failed, np.inf, chi_square),
        )


def estimate_noise(observed: Floats) -> Floats:
    """(N,): the noise of (N, 4, m) profiles, in which samples to leave out are NaN.

    High differences remove what is smooth, and their median ignores line cores. Photon noise is much the
    same in all four parameters, and shows best in those with the least signal.
    """
    sizes = np.abs(np.diff(observed, _DIFFERENCES, axis=-1))
    sizes[sizes == 0] = np.nan
    each = _median(sizes)
    least = np.fmin.reduce(each, axis=1, keepdims=True)
    pooled = _median(
        np.where((each <= 1.5 * least)[..., None], sizes, np.nan).reshape(len(sizes), 4 * sizes.shape[-1])
    )
    floor = _LEAST_NOISE * np.fmax.reduce(np.abs(observed), axis=(1, 2))
    return np.asarray(np.fmax(pooled / _MEDIAN_DIFFERENCE, floor))


def _median(values: Floats) -> Floats:
    """The median of the last axis without its NaNs. `numpy.nanmedian` is slow, and warns of empty rows."""
    ordered = np.sort(np.concatenate([values, np.full((*values.shape[:-1], 1), np.nan)], axis=-1))
    middle = np.isfinite(values).sum(axis=-1, keepdims=True) // 2
    return np.take_along_axis(ordered, middle, axis=-1)[..., 0]
