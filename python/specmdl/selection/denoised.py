"""De-noised spectra as input. Their residuals lack the noise that was removed, so its level is restored."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from specmdl import blocks
from specmdl.noise import Noise
from specmdl.noise.model import Floats
from specmdl.result import Result
from specmdl.selection.stage import Stage
from specmdl.spectra import Spectra


class RemovedNoise(NamedTuple):
    """The noise of a cube before it was de-noised."""

    model: Noise
    sigma: Floats
    """(m,), in the data's units."""
    rank: int
    """The number of directions in which the noise remains."""

    def apply_to(self, stage: Stage) -> Stage:
        """Return `stage` with the power that was removed from a spectrum, as its noise model whitens it."""
        noise, variances = stage.noise, np.square(self.sigma)
        if noise.sigma is not None:
            variances = variances / np.square(noise.sigma)
        if noise.covariance is not None:
            variances = variances / noise.covariance.diagonal()
        retained_share = min(self.rank / max(int(np.count_nonzero(self.sigma)), 1), 1)
        power = (
            variances[stage.channel_mask].mean()
            * (stage.n_channels - len(stage.fixed))
            * (1 - retained_share)
        )
        return stage._replace(removed_noise_power=max(float(power), 0.0))


def convert_input(spectra: Any, parameter_name: str = "spectra") -> tuple[blocks.Batch, RemovedNoise | None]:
    """Return `spectra` as a batch, and the noise that `denoise` removed from them, if it did."""
    if isinstance(spectra, Result) and spectra.kind == "denoising":
        return _convert_denoised(spectra), _get_removed_noise(spectra._setup, parameter_name)
    batch = blocks.as_batch(spectra, parameter_name)
    if not (isinstance(batch, Spectra) and batch.source is not None):
        return batch, None
    from specmdl.io import results

    setup = results.find_setup(batch.source.path, "denoising")
    if setup is None or setup.item != batch.shape[-1:] or batch.conversion is not None:
        return batch, None
    removed = _get_removed_noise(setup, parameter_name)
    return batch, removed._replace(sigma=removed.sigma * np.abs(batch.scale))


def _get_removed_noise(setup: Any, parameter_name: str) -> RemovedNoise:
    if setup.stokes:
        raise ValueError(
            f"{parameter_name} was de-noised with stokes=True; de-noise one Stokes parameter by itself"
        )
    (basis,) = setup.bases
    return RemovedNoise(replace(basis.noise, mean=None), basis.sigma, basis.rank)


def _convert_denoised(result: Any) -> blocks.Batch:
    data = result.data
    if hasattr(data, "coords"):
        return blocks.as_batch(data)
    origin = {"georeference": result.georeference, "files": result.files, "names": result.spectrum_names}
    return Spectra(data, is_lazy=blocks.is_dask(data), **origin, **result._frame._asdict())
