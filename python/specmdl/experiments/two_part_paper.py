"""Experiments after A. Asensio Ramos, "The Minimum Description Length Principle and Model Selection in
Spectropolarimetry" (2006), and the demonstration of de-noising.

Neither the paper's amplitudes nor its observations were available to us, so the signals are our own design.
"""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import specmdl
from specmdl.experiments.nmdl_paper import Outcome

if TYPE_CHECKING:
    from specmdl.noise.model import Floats

# The frequency and amplitude of each sinusoid, and the noise.
_SINUSOIDS = {2: 1.0, 5: 0.8, 9: 0.7, 14: 0.6}
_SIGMA = 0.3
_POINTS, _ORDERS, _DRAWS = 512, 30, 1000
# At one sigma, a third of the residuals pass the threshold, and chance moves that count by more than an
# order costs.
_SINUSOID_CODES: dict[str, tuple[str, dict[str, Any]]] = {
    "gaussian": ("the Gaussian code", {}),
    "threshold": ("a threshold of 3 sigma", {"code": "threshold", "threshold": 3 * _SIGMA}),
    "one_sigma": ("one of 1 sigma", {"code": "threshold", "threshold": _SIGMA}),
}

_CHANNELS, _SIDE = 64, 100
# The effective Landé factor of each line, and its signal-to-noise in the paper.
_LINES = {"15648": (3.0, 5.0), "15652": (1.53, 2.0)}
_THRESHOLDS = (1.0, 1.5, 2.0, 3.0)
_SHOWN_RANKS = 16


def sinusoids(threads: int | None = None) -> Outcome:
    """Section 2.4: Fourier series of rising order, fitted to noisy sinusoids and ranked by both codes."""
    phases = 2 * np.pi * np.arange(_POINTS) / _POINTS
    signal = sum(amplitude * np.sin(frequency * phases) for frequency, amplitude in _SINUSOIDS.items())
    observed = signal + np.random.default_rng(0).normal(0, _SIGMA, (_DRAWS, _POINTS))
    orders, terms = np.arange(_ORDERS + 1), np.fft.rfft(observed)
    fits = [np.fft.irfft(terms[:, : order + 1], _POINTS) for order in orders]
    table: dict[str, Any] = {"order": orders}
    findings = []
    for column, (name, options) in _SINUSOID_CODES.items():
        ranking = specmdl.compare(observed, fits, 2 * orders + 1, threads=threads, **options)
        for part in ("model_bits", "data_bits", "total_bits"):
            table[f"{column}_{part}"] = getattr(ranking, part)[0]
        table[f"{column}_chosen"] = shares = np.bincount(ranking.best, minlength=len(orders)) / _DRAWS
        findings.append(f"{shares[max(_SINUSOIDS)]:.1%} by {name}")
    return Outcome(table, f"Of {_DRAWS:,} draws, order {max(_SINUSOIDS)} is found in {', '.join(findings)}.")


def stokes_v(lande: float, snr: float, rng: np.random.Generator) -> Floats:
    """A map of an infrared line in the quiet Sun, whose profiles' mean peak is `snr`."""
    offsets = np.linspace(-1.2, 1.2, _CHANNELS)  # Å
    flux, strength, velocity, width, skew = (_smooth_map(rng)[..., None] for _ in range(5))
    splitting = 4.67e-13 * 15650**2 * lande * 450 * np.exp(0.45 * strength)
    centred, width = offsets - 0.06 * velocity, 0.16 * np.exp(0.12 * width)
    blue, red = (np.exp(-(((centred + side * splitting) / width) ** 2)) for side in (1, -1))
    profiles = flux * ((1 + 0.15 * skew) * blue - (1 - 0.15 * skew) * red)
    return np.asarray(profiles * snr / np.abs(profiles).max(axis=-1).mean())


def _smooth_map(rng: np.random.Generator) -> Floats:
    """Of unit variance, with features of a few pixels."""
    frequencies = np.hypot(*np.meshgrid(np.fft.fftfreq(_SIDE), np.fft.fftfreq(_SIDE)))
    values = np.fft.ifft2(
        np.fft.fft2(rng.standard_normal((_SIDE, _SIDE))) * np.exp(-((frequencies / 0.07) ** 2))
    )
    return np.asarray(values.real / values.real.std())


def _rmse(values: Floats, truth: Floats) -> float:
    return float(np.sqrt(np.mean((values - truth) ** 2)))


def pca(threads: int | None = None) -> Outcome:
    """Section 3.1: the threshold code against rank for two lines, beside the error that each rank leaves."""
    rng, ranks = np.random.default_rng(0), np.arange(_SHOWN_RANKS + 1)
    parts: list[dict[str, Any]] = []
    findings = []
    for line, (lande, snr) in _LINES.items():
        truth = stokes_v(lande, snr, rng)
        noisy = truth + rng.standard_normal(truth.shape)
        curves = specmdl.denoise(noisy, code="threshold", threshold=_THRESHOLDS, threads=threads)
        errors = [
            _rmse(specmdl.denoise(noisy, rank=int(k), noise="white", threads=threads).data, truth)
            for k in ranks
        ]
        for row, threshold in enumerate(_THRESHOLDS):
            part = {"line": [line] * len(ranks), "threshold": [threshold] * len(ranks), "rank": ranks}
            bits = {
                name: getattr(curves, name)[row, ranks] for name in ("model_bits", "data_bits", "total_bits")
            }
            parts.append(part | bits | {"rmse": errors})
        default, chosen = specmdl.denoise(noisy, threads=threads), curves.total_bits.argmin(axis=1)
        findings.append(
            f"For {line} A at signal-to-noise {snr:g}, thresholds of {', '.join(map(str, _THRESHOLDS))} "
            f"sigma keep {', '.join(map(str, chosen))} components, with errors of "
            f"{', '.join(f'{errors[k]:.2f}' for k in chosen)} sigma; the Gaussian code keeps {default.rank}, "
            f"with {_rmse(default.data, truth):.2f}."
        )
    return Outcome(
        {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}, " ".join(findings)
    )


class Demo(NamedTuple):
    """The noisy spectra, what was made of them, and how that compares with the truth."""

    spectra: Floats
    result: specmdl.Denoised
    summary: dict[str, Any]


def denoise(threads: int | None = None) -> Demo:
    """A map of Stokes V, in noise that grows towards the ends of the axis and that neighbours share."""
    rng = np.random.default_rng(0)
    truth = stokes_v(*_LINES["15648"], rng)
    white = rng.standard_normal((_SIDE, _SIDE, _CHANNELS + 1))
    noisy = truth + (white[..., 1:] + 0.3 * white[..., :-1]) * (0.7 + np.linspace(-1, 1, _CHANNELS) ** 2)
    run = specmdl.denoise
    start = time.perf_counter()
    result = run(noisy, threads=threads)
    summary = result.summary() | {"seconds": time.perf_counter() - start}
    summary |= {"error_before": _rmse(noisy, truth), "error_after": _rmse(result.data, truth)}
    return Demo(noisy, result, summary)


def describe_denoise(summary: dict[str, Any]) -> list[str]:
    """The summary as lines of text."""
    (cube,), before, after = summary["cubes"], summary["error_before"], summary["error_after"]
    return [
        f"A simulated map of Stokes V: {_SIDE} x {_SIDE} pixels, {summary['n_channels']} channels",
        "True noise: correlated (0.28 between neighbouring channels, sigma varies 2.43x)",
        f"Learnt:     {cube['noise']}",
        f"Rank: {cube['rank']}",
        f"Error against the truth: {before:.3f} before, {after:.3f} after ({before / after:.1f}x less)",
        f"Time: {summary['seconds']:.3f} s",
    ]
