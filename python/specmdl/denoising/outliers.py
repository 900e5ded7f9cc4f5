"""Spectra that stand out from the noise."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from specmdl.denoising.scatter import Covariance
from specmdl.denoising.sums import Quality
from specmdl.noise.sample import FEWEST_SPECTRA

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from specmdl.denoising.sums import Cloud, Frame
    from specmdl.noise.model import Floats

_SIGMAS = 5.5
# A channel that is predicted this much better than by its mean has no noise of its own.
_EXACT = 1e9
_FOURTH_FIFTH_DEVIATE = 0.84


def flag_limit(misfits: Floats, freedom: float) -> tuple[float, float]:
    """The misfit that noise of mean 1 hardly ever passes, and the median of these."""
    limit = (1 - 2 / (9 * freedom) + _SIGMAS * math.sqrt(2 / (9 * freedom))) ** 3
    if len(misfits) < FEWEST_SPECTRA:
        return limit, 1.0
    # Where the noise's level varies among spectra, as that of photons does, the misfits spread more.
    median, high = map(float, np.sort(misfits)[[len(misfits) // 2, len(misfits) * 4 // 5]])
    spread = min(high / max(median, 1e-30), 10)
    return max(limit, median * spread ** (_SIGMAS / _FOURTH_FIFTH_DEVIATE)), median


class Screen(NamedTuple):
    """Tells spectra with spikes from the usual ones."""

    frame: Frame
    errors: NDArray[Any]
    """(m, used channels): takes a spectrum in the frame to errors whose squares sum to its misfit."""
    limit: float

    def usual(self, block: NDArray[Any]) -> NDArray[Any]:
        """The whole spectra of `block` that pass, as rows."""
        rows, quality = self.frame.whole(block, self.errors.dtype.type)
        errors, passes = rows @ self.errors, quality == Quality.WHOLE
        passes[passes] = np.einsum("ij,ij->i", errors, errors) <= self.limit
        return np.asarray(block[passes.reshape(block.shape[:-1])])


def spike_screen(cloud: Cloud) -> Screen | None:
    """A screen for spikes, if they have inflated the covariance.

    It needs no model: each channel is predicted from all the others. Spikes show as a channel that is
    predicted better in the sample's usual spectra than the covariance says.
    """
    frame, scatter, m = cloud.frame, cloud.scatter, len(cloud.powers)
    if cloud.count < 4 * m or len(cloud.sample) < 8 * FEWEST_SPECTRA or not isinstance(scatter, Covariance):
        return None
    if (inverse := scatter.inverse) is None or (own := inverse.diagonal()).max() > _EXACT:
        return None
    spread = np.sqrt(scatter.diagonal())
    squares = np.divide(cloud.sample, spread, dtype=inverse.dtype) @ inverse
    np.square(squares, out=squares)
    misfits = squares @ (1 / own) / m
    is_usual = misfits <= flag_limit(misfits, m)[0]
    variances = is_usual.astype(squares.dtype) @ squares / own / is_usual.sum()
    if variances.min() > 1 - 7 * math.sqrt(2 / len(squares)) and np.mean(variances) > 0.9:
        return None
    weights = 1 / (own * np.maximum(variances, 1e-12) * m)
    errors = np.zeros((len(frame.centre), m), inverse.dtype)
    errors[frame.where] = inverse * np.sqrt(weights) / spread[:, None]
    return Screen(frame, errors, flag_limit(squares @ weights, m / 2)[0])
