"""A fitted shift, beside a loop of SciPy fits.

SciPy is told each spectrum's true components, and gets their splines and the exact Jacobian.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.optimize import least_squares

import specmdl

from .. import workloads
from ..peers import labelled
from ..record import Record, Side
from ..timing import race

SPECTRA, LOOPED = 5000, 100


def records(seed: int) -> Iterator[Record]:
    library = workloads.load("gases", seed).library
    for kind, stretch in (("shift", 0), ("stretch", 0.01)):
        sample, shifts = _moved(library, stretch, seed)
        selector = specmdl.Selector(library, shift=kind, baseline=2, pfa=1e-3, noise="white", threads=1)
        splines = [
            CubicSpline(np.arange(library.shape[1]), library[rows].T) for rows in sample.truth[:LOOPED]
        ]
        loop = partial(_scipy_shifts, sample.spectra, splines, 1 + bool(stretch))
        mine, theirs = race(partial(selector.select, sample.spectra), loop)
        errors = np.median(np.abs([mine.result.shift[:LOOPED], theirs.result] - shifts[:LOOPED]), axis=1)
        yield Record(
            f"gases, shift={kind}",
            "spectrum",
            Side(mine.seconds / SPECTRA, f"{errors[0]:.2g} channels off"),
            labelled("SciPy"),
            Side(theirs.seconds / LOOPED, f"{errors[1]:.2g} channels off"),
            20,
        )


def _moved(library: np.ndarray, stretch: float, seed: int) -> tuple[workloads.Sample, np.ndarray]:
    """Mixtures at 50 dB, and their shifts: up to 3 channels, with up to `stretch` on top."""
    aligned, truth, _ = workloads.mixtures(library, SPECTRA, sizes=range(1, 5), seed=seed, snr_db=np.inf)
    rng, channels = np.random.default_rng([seed, 2]), np.arange(library.shape[1])
    shifts, stretches = rng.uniform(-3, 3, (SPECTRA, 1)), rng.uniform(-stretch, stretch, (SPECTRA, 1))
    places = channels - shifts - stretches * (channels - channels.mean())
    spectra = np.array([CubicSpline(channels, y)(x) for y, x in zip(aligned, places, strict=True)])
    spectra += rng.standard_normal(spectra.shape) * np.sqrt((spectra**2).mean(1, keepdims=True)) / 10**2.5
    return workloads.Sample(spectra, truth), shifts[:, 0]


def _scipy_shifts(spectra: np.ndarray, splines: list[CubicSpline], parameters: int) -> list[float]:
    return [_scipy_fit(y, spline, parameters)[0] for y, spline in zip(spectra, splines, strict=False)]


def _scipy_fit(spectrum: np.ndarray, spline: CubicSpline, parameters: int) -> np.ndarray:
    channels, k = np.arange(len(spectrum)), spline.c.shape[-1]
    powers = np.vander(np.linspace(-1, 1, len(spectrum)), 3, increasing=True)
    levers = powers[:, :parameters]

    def residual(values: np.ndarray) -> np.ndarray:
        moved = spline(channels - levers @ values[:parameters])
        return moved @ values[parameters:-3] + powers @ values[-3:] - spectrum

    def jacobian(values: np.ndarray) -> np.ndarray:
        places = channels - levers @ values[:parameters]
        return np.hstack(
            [-(spline(places, 1) @ values[parameters:-3])[:, None] * levers, spline(places), powers]
        )

    return least_squares(
        residual, np.r_[np.zeros(parameters), np.full(k, 0.5), np.zeros(3)], jacobian, method="lm"
    ).x
