"""A starting atmosphere, and a `Setup` for those who have no SIR files."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from specmdl.stokes.atmosphere import Atmosphere
from specmdl.stokes.lte.atoms import LINES
from specmdl.stokes.lte.synthesis import gas_state, hydrostatic
from specmdl.stokes.setup import Setup, Window

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import ArrayLike

    from specmdl.stokes.setup import Line

_REACH = 3e-4
"""A line joins a window that comes this close to it, as a share of its wavelength: 1.9 A at 6300 A."""
_GAP = 1e-3
"""Samples that lie further apart than this share of their wavelength are in separate windows."""


def quiet_sun(log_tau: ArrayLike | None = None) -> Atmosphere:
    """A smooth photosphere in hydrostatic equilibrium, with the quiet continuum and a field to start from.

    `log_tau` is by default 1.2 to -3.6 in steps of 0.1.
    """
    depths = np.linspace(1.2, -3.6, 49) if log_tau is None else np.asarray(log_tau, dtype=np.float64)
    # A slow fall in the upper layers, and a steep rise that convection flattens below the surface.
    temperature = 5290 + 285 * depths + 4050 / (1 + np.exp(-2.3 * (depths - 0.41)))
    temperature = np.maximum(temperature, 3800)
    rough = Atmosphere(depths, temperature, 10 ** (1.4 + 0.7 * depths), 1.0, 500.0, 0.0, 60.0, 45.0, 1.0)
    # Above the photosphere the opacity goes as the pressure, which therefore goes nearly as the root of tau.
    top = 1.2e5 * 10 ** (0.55 * depths[-1])
    window = Window(LINES[:1], np.zeros(1), np.zeros(1, dtype=np.intp))
    return hydrostatic(rough, Setup((window,), rough, top_pressure=(top, 0.0)), threads=1)


def make_setup(
    wavelengths: ArrayLike,
    *,
    lines: Sequence[Line] | None = None,
    guess: Atmosphere | None = None,
    psf: ArrayLike | None = None,
    stray_profile: ArrayLike | None = None,
    abundances: ArrayLike | None = None,
    mu: float = 1.0,
) -> Setup:
    """A `Setup` for rising `wavelengths` in air, in A.

    `lines` are by default the built-in ones; each window takes those that lie in it or close by. `guess` is
    by default `quiet_sun()`, and fits keep its gas pressure at the top. See `Setup` for the rest.
    """
    axis = np.asarray(wavelengths, dtype=np.float64)
    if axis.ndim != 1 or not axis.size or not np.isfinite(axis).all() or not (np.diff(axis) > 0).all():
        raise ValueError("wavelengths must be a row of rising numbers, in air and in A")
    known = LINES if lines is None else tuple(lines)
    windows = []
    for part in np.split(axis, np.flatnonzero(np.diff(axis) > _GAP * axis[1:]) + 1):
        near = tuple(x for x in known if part[0] * (1 - _REACH) <= x.wavelength <= part[-1] * (1 + _REACH))
        if not near:
            listed = ", ".join(f"{line.wavelength:.1f}" for line in known)
            raise ValueError(
                f"no line lies from {part[0]:g} to {part[-1]:g} A; there are lines at {listed} A. "
                "Give the wavelengths in A, or other lines with lines="
            )
        windows.append(Window(near, (part - near[0].wavelength) * 1e3, np.arange(part.size)))
    guess = quiet_sun() if guess is None else guess
    psf, stray_profile, abundances = (
        None if values is None else np.array(values, dtype=np.float64)
        for values in (psf, stray_profile, abundances)
    )
    if not isinstance(guess, Atmosphere) or guess.shape:
        raise ValueError(f"the guess must be one atmosphere, not {guess!r}")
    tops = [(part.temperature[-1], part.electron_pressure[-1]) for part in (guess, guess.second or guess)]
    first, second = (float(gas_state(*top, abundances).pressure) for top in tops)
    return Setup(tuple(windows), guess, abundances, psf, stray_profile, mu, (first, second))
