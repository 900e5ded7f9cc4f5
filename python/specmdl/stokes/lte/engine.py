"""Checks a `Setup` and atmospheres, and puts them in the form that the core takes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from specmdl import _core
from specmdl.stokes.atmosphere import MIXING, QUANTITIES, Atmosphere, is_stratified
from specmdl.stokes.lte.atoms import elements, transition
from specmdl.stokes.setup import Setup

if TYPE_CHECKING:
    from specmdl.axes import Floats

ROWS = (*MIXING, *(name for name in QUANTITIES if name not in MIXING))
"""The core's order of quantities."""
_RANGES = {
    "temperature": (1500.0, 1e6, " K"),
    "electron_pressure": (1e-9, 1e8, " dyn/cm2"),
    "microturbulence": (-100.0, 100.0, " km/s"),
    "field": (-1e5, 1e5, " G"),
    "velocity": (-1000.0, 1000.0, " km/s"),
    "macroturbulence": (0.0, 100.0, " km/s"),
    "filling_factor": (0.0, 1.0, ""),
    "stray_light": (0.0, 1.0, ""),
}
_WIDEST = 100.0
"""The most that a window or a PSF may span, in A. The continuum is taken to be flat within a window."""
_DEPTHS = (-12.0, 5.0)


def mixture(abundances: Floats | None) -> list[tuple[object, ...]]:
    known = elements().values()
    logs = np.array([element.abundance for element in known])
    if abundances is not None:
        given = np.asarray(abundances, dtype=np.float64)
        if given.shape != (92,) or not ((given <= 13).all() and given[0] >= 0):
            raise ValueError("abundances must be 92 logarithms by atomic number, with hydrogen at 12")
        logs = given[[element.number - 1 for element in known]]
    shares = (10 ** (logs - logs[0])).tolist()
    return [(share, e.mass, e.ionisation, e.partition) for share, e in zip(shares, known, strict=True)]


def make_engine(setup: Setup) -> _core.LteEngine:
    if not isinstance(setup, Setup):
        raise TypeError(f"setup is a {type(setup).__name__}; make a Setup with read_setup or make_setup")
    if not 0 < setup.mu <= 1:
        raise ValueError(f"mu is {setup.mu:g}; it must be above 0 and at most 1")
    if not all(0 <= pressure < np.inf for pressure in setup.top_pressure):
        raise ValueError(
            "the built-in engine lacks SIR's density at the top (a negative top_pressure); "
            "give a gas pressure there, or 0"
        )
    windows = []
    for window in setup.windows:
        offsets = np.asarray(window.offsets, dtype=np.float64)[window.samples] / 1e3
        if not (np.abs(offsets) <= _WIDEST).all():
            raise ValueError(f"the samples of a window must lie within {_WIDEST:g} A of its first line")
        windows.append(([transition(line) for line in window.lines], offsets.tolist()))
    if not windows:
        raise ValueError("the setup has no windows")
    return _core.LteEngine(
        mixture(setup.abundances), windows, _psf(setup.psf), _stray(setup), setup.mu, setup.top_pressure
    )


def _psf(table: Floats | None) -> list[tuple[float, float]]:
    """Offsets in A, and the weights of the trapezoid rule."""
    if table is None:
        return [(0.0, 1.0)]
    table = np.asarray(table, dtype=np.float64)
    if table.ndim != 2 or table.shape[1] != 2 or len(table) < 2 or not np.isfinite(table).all():
        raise ValueError(
            f"psf has shape {table.shape}; give rows of a finite offset in mA and a transmission"
        )
    offsets, transmission = table[np.argsort(table[:, 0])].T
    with np.errstate(all="ignore"):
        weights = transmission * np.gradient(offsets)
        area = weights.sum()
    if not 0 < area < np.inf or np.abs(offsets).max() > 1e3 * _WIDEST:
        raise ValueError(f"psf must have a positive area, and offsets within {_WIDEST:g} A")
    return list(zip((offsets / 1e3).tolist(), (weights / area).tolist(), strict=True))


def _stray(setup: Setup) -> list[list[float]]:
    if setup.stray_profile is None:
        return []
    profile, shape = np.asarray(setup.stray_profile, dtype=np.float64), (4, setup.offsets.size)
    if profile.shape != shape or not np.isfinite(profile).all():
        raise ValueError(f"stray_profile has shape {profile.shape}; it must be finite, with shape {shape}")
    return list(profile.T.tolist())


def rows_of(atmosphere: Atmosphere) -> tuple[str, ...]:
    if not isinstance(atmosphere, Atmosphere):
        raise TypeError(
            f"the atmosphere is a {type(atmosphere).__name__}; give an Atmosphere, as read_model does"
        )
    return ROWS if atmosphere.second is not None else tuple(name for name in ROWS if not name.endswith("2"))


def grid_of(atmosphere: Atmosphere) -> list[float]:
    log_tau = atmosphere.log_tau
    if log_tau.size < 4 or log_tau[-1] < _DEPTHS[0] or log_tau[0] > _DEPTHS[1]:
        raise ValueError(
            f"the atmosphere has {log_tau.size} depths from log tau {log_tau[0]:g} to {log_tau[-1]:g}; "
            f"it needs at least 4, between {_DEPTHS[1]:g} and {_DEPTHS[0]:g}"
        )
    return list(log_tau[::-1].tolist())


def in_core_form(name: str, values: Floats) -> Floats:
    """Checked values of a quantity, and the logarithm for a pressure."""
    low, high, unit = _RANGES.get(name.removesuffix("2"), (-1e6, 1e6, " degrees"))
    if (outside := (values < low) | (values > high)).any():
        raise ValueError(f"{name} has the value {values[outside][0]:g}; it must be {low:g} to {high:g}{unit}")
    return np.log(values) if name.startswith("electron_pressure") else values


def packed(atmosphere: Atmosphere) -> Floats:
    """(pixels, rows, depths), top first. NaN passes, and marks a pixel that has no atmosphere."""
    rows, arrays = rows_of(atmosphere), atmosphere.arrays()
    table = np.empty((*atmosphere.shape, len(rows), atmosphere.log_tau.size))
    for row, name in enumerate(rows):
        values = in_core_form(name, arrays[name])
        table[..., row, :] = values[..., ::-1] if is_stratified(name) else values[..., None]
    return table.reshape(-1, *table.shape[-2:])


def unpacked(table: Floats, like: Atmosphere, scale: Atmosphere | None = None) -> Atmosphere:
    """The inverse of `packed`. With `scale` the table holds its errors, with those of pressures relative."""
    arrays = {}
    for row, name in enumerate(rows_of(like)):
        values = table[:, row, ::-1] if is_stratified(name) else table[:, row, 0]
        if name.startswith("electron_pressure"):
            arrays[name] = np.exp(values) if scale is None else values * scale.arrays()[name]
        else:
            arrays[name] = values.copy()
    return Atmosphere.from_arrays(like.log_tau, arrays)
