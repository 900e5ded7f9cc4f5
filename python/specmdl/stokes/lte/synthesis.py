"""The forward model, its response functions, and the gas behind them."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from specmdl import _core
from specmdl.stokes.atmosphere import is_stratified
from specmdl.stokes.inverter import thread_count
from specmdl.stokes.lte.engine import (
    grid_of,
    in_core_form,
    make_engine,
    mixture,
    packed,
    rows_of,
    unpacked,
)

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from specmdl.axes import Floats
    from specmdl.stokes.atmosphere import Atmosphere
    from specmdl.stokes.setup import Setup


def synthesize(atmosphere: Atmosphere, setup: Setup, *, threads: int | None = None) -> Floats:
    """The profiles (..., 4, m) of atmospheres, over the quiet Sun's continuum at disc centre.

    The electron pressure is used as given: see `hydrostatic`. An atmosphere with a NaN gives NaN profiles.
    """
    return _spectra(atmosphere, setup, [], False, threads)[..., 0, :, :]


def responses(
    atmosphere: Atmosphere,
    setup: Setup,
    quantity: str,
    *,
    equilibrium: bool = False,
    threads: int | None = None,
) -> Floats:
    """The derivatives of the profiles by `quantity` at each depth: (..., depths, 4, m), in its own unit.

    A quantity that does not vary with depth gives (..., 4, m). With `equilibrium`, the atmosphere is put into
    hydrostatic equilibrium, and a change of temperature keeps it there.
    """
    rows = rows_of(atmosphere)
    if quantity not in rows:
        raise ValueError(f"this atmosphere has no {quantity!r}; it has {', '.join(rows)}")
    if equilibrium and quantity.startswith("electron_pressure"):
        raise ValueError("in equilibrium the electron pressure is not free; leave out equilibrium=True")
    size = atmosphere.log_tau.size
    weights = np.eye(size)[::-1] if is_stratified(quantity) else np.ones((1, size))
    shapes = [(rows.index(quantity), shape) for shape in weights.tolist()]
    slopes = _spectra(atmosphere, setup, shapes, equilibrium, threads)[..., 1:, :, :]
    if quantity.startswith("electron_pressure"):
        slopes /= atmosphere.arrays()[quantity][..., None, None]
    return slopes if is_stratified(quantity) else slopes[..., 0, :, :]


def _spectra(
    atmosphere: Atmosphere,
    setup: Setup,
    shapes: list[tuple[int, list[float]]],
    equilibrium: bool,
    threads: int | None,
) -> Floats:
    models, engine = packed(atmosphere), make_engine(setup)
    flat = engine.synthesize(grid_of(atmosphere), models, shapes, equilibrium, thread_count(threads))
    spectra = flat.reshape(len(models), 1 + len(shapes), 4, setup.offsets.size)
    spectra[np.isnan(models).any(axis=(1, 2))] = np.nan
    return spectra.reshape(atmosphere.shape + spectra.shape[1:])


def hydrostatic(atmosphere: Atmosphere, setup: Setup, *, threads: int | None = None) -> Atmosphere:
    """`atmosphere` with the electron pressure that holds its temperatures in hydrostatic equilibrium.

    At the top the gas has `setup.top_pressure`, or the electron pressure stays as it is.
    """
    models = packed(atmosphere)
    table = (
        make_engine(setup).balance(grid_of(atmosphere), models, thread_count(threads)).reshape(models.shape)
    )
    table[np.isnan(models).any(axis=(1, 2))] = np.nan
    balanced = unpacked(table, atmosphere).reshape(atmosphere.shape).arrays()
    return atmosphere.replace(
        **{name: v for name, v in balanced.items() if name.startswith("electron_pressure")}
    )


class GasState(NamedTuple):
    pressure: Floats
    """Of the gas, in dyn/cm2."""
    density: Floats
    """g/cm3."""
    opacity: Floats
    """Of the continuum at 5000 A, per cm."""


def gas_state(
    temperature: ArrayLike, electron_pressure: ArrayLike, abundances: Floats | None = None
) -> GasState:
    """The gas at temperatures in K and electron pressures in dyn/cm2, which are broadcast together."""
    kelvin, electrons = np.broadcast_arrays(
        np.asarray(temperature, float), np.asarray(electron_pressure, float)
    )
    points = (
        in_core_form("temperature", kelvin.flatten()),
        in_core_form("electron_pressure", electrons.flatten()),
    )
    engine = _core.LteEngine(mixture(abundances), [], [(0.0, 1.0)], [], 1.0, (0.0, 0.0))
    values = engine.gas(*points).reshape(*kelvin.shape, 3)
    values[np.isnan(kelvin + electrons)] = np.nan
    return GasState(*np.moveaxis(values, -1, 0))
