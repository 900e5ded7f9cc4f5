"""Invented gases with overlapping absorption bands, and spectra made from them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from specmdl.library import Library

if TYPE_CHECKING:
    from specmdl.axes import Floats

# Each band is (centre in cm⁻¹, half width in cm⁻¹, height, Lorentzian share of its shape).
_BANDS = {
    "gas A": [(2870, 16, 0.55, 0.2), (2962, 20, 1.0, 0.3)],
    "gas B": [(2885, 22, 0.6, 0.1), (2940, 18, 0.7, 0.2), (2975, 12, 1.0, 0.5)],
    "gas C": [(2925, 26, 1.0, 0.4), (3010, 14, 0.35, 0.6)],
    "gas D": [(2955, 30, 0.8, 0.0), (2990, 9, 1.0, 1.0)],
    "gas E": [(2980, 24, 0.5, 0.2), (3018, 5, 1.0, 1.0), (3060, 24, 0.55, 0.2)],
    "gas F": [(2930, 15, 0.6, 0.3), (3040, 25, 1.0, 0.3)],
    "gas G": [(2835, 20, 0.8, 0.2), (2905, 28, 1.0, 0.1)],
    "gas H": [(2895, 14, 0.5, 0.7), (2950, 34, 1.0, 0.1), (3085, 10, 0.3, 0.8)],
}
# Each plume is (gas, row and column of its source, direction in degrees, amount at the source).
_PLUMES = (("gas A", 0.25, 0.08, 20, 1.0), ("gas C", 0.8, 0.12, -25, 0.7), ("gas E", 0.08, 0.55, 75, 0.5))
_FAINTEST = 0.05


def gas_library(n_channels: int = 256) -> Library:
    """Eight gases, each scaled to a peak of one."""
    axis = np.linspace(2780, 3130, n_channels)
    spectra = {}
    for name, bands in _BANDS.items():
        centre, width, height, lorentzian = np.transpose(bands)
        squares = ((axis[:, None] - centre) / width) ** 2
        spectrum = (lorentzian / (1 + squares) + (1 - lorentzian) * 0.5**squares) @ height
        spectra[name] = spectrum / spectrum.max()
    return Library(spectra, axis=axis, unit="cm-1")


def plumes(library: Library, size: int) -> Floats:
    """The amounts, (size, size, K), in three plumes that widen, meander and cross."""
    rows, columns = np.mgrid[:size, :size] / size
    amounts = np.zeros((size, size, len(library)))
    for name, row, column, degrees, strength in _PLUMES:
        place = ((columns - column) + 1j * (rows - row)) * np.exp(-1j * np.radians(degrees))
        along = np.maximum(place.real, 0)
        width = 0.02 + 0.11 * along
        across = np.hypot(place.imag - 0.06 * along * np.sin(14 * along), place.real - along)
        amount = strength * np.sqrt(0.02 / width) * np.exp(-0.5 * (across / width) ** 2)
        # A sharp edge gives every pixel a true model.
        amounts[..., library.names.index(name)] = np.where(amount > _FAINTEST, amount, 0)
    return amounts


def observe(library: Library, amounts: Floats, sigma: float | Floats, rng: np.random.Generator) -> Floats:
    """The spectra of these amounts, with white noise of standard deviation `sigma`."""
    spectra = rng.standard_normal((*amounts.shape[:-1], library.spectra.shape[1]))
    spectra *= sigma
    spectra += amounts @ library.spectra
    return spectra
