"""The `noise=` of a call."""

from typing import Any

from specmdl import axes
from specmdl.arguments import choice
from specmdl.noise.model import WHITE, Noise


def stated_noise(noise: Any, m: int) -> Noise | None:
    """The model that `noise=` states, or None for "auto"."""
    if isinstance(noise, str):
        return WHITE if choice(noise, "noise", ("auto", "white")) == "white" else None
    if not isinstance(noise, Noise):
        sigma = axes.as_real(noise, "noise")
        if sigma.shape != (m,):
            raise ValueError(
                f"noise has shape {sigma.shape}; give a sigma for each of the {m} channels, "
                "Noise.from_covariance(...), or, in select() only, a sigma for each sample"
            )
        return Noise.from_sigma(sigma)
    if noise.kind == "per-sample":
        raise ValueError(
            "noise is only the label of a result's sigmas for each sample; pass those sigmas again"
        )
    if noise.kind == "clutter":
        raise ValueError("noise is a stored clutter model, which cannot be applied; pass noise='auto'")
    for part in (noise.sigma, noise.mean, noise.covariance):
        if part is not None and part.shape != (m,) * part.ndim:
            raise ValueError(f"the noise model has {len(part)} channels, but the spectra have {m}")
    return noise
