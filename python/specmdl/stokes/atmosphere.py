"""Model atmospheres, and the names of the quantities that an inversion can fit."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from specmdl.axes import as_real

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from numpy.typing import ArrayLike

    from specmdl.axes import Floats

STRATIFIED = (
    "temperature",
    "electron_pressure",
    "microturbulence",
    "field",
    "velocity",
    "inclination",
    "azimuth",
)
COMPONENT = (*STRATIFIED, "macroturbulence")
MIXING = ("filling_factor", "stray_light")
QUANTITIES = (*COMPONENT, *(f"{name}2" for name in COMPONENT), *MIXING)
"""In the order of a SIR control file. Names that end in 2 belong to the second component."""
UNITS = dict(zip(COMPONENT, ("K", "dyn/cm2", "km/s", "G", "km/s", "deg", "deg", "km/s"), strict=True))


def is_stratified(quantity: str) -> bool:
    """Whether `quantity` has a value at each depth."""
    return quantity.removesuffix("2") in STRATIFIED


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Atmosphere:
    """One atmosphere or an array of them, on one grid of optical depth. Indexing picks among them.

    The arguments are broadcast together: those that vary with depth to (..., depths), the others to (...).
    """

    log_tau: Floats
    """(depths,): log10 of the continuum optical depth at 5000 A along the ray, deepest first."""
    temperature: Floats
    """K."""
    electron_pressure: Floats
    """dyn/cm2."""
    microturbulence: Floats
    """km/s."""
    field: Floats
    """G."""
    velocity: Floats
    """km/s along the line of sight; positive is a redshift."""
    inclination: Floats
    """Degrees from the line of sight."""
    azimuth: Floats
    """Degrees."""
    macroturbulence: Floats
    """km/s: the standard deviation of a Gaussian."""
    filling_factor: Floats
    """The share of this component, from 0 to 1. `second` fills the rest; without one this is 1."""
    stray_light: Floats
    """The share of stray light, from 0 to 1."""
    second: Atmosphere | None
    """The other component. Its own `filling_factor` and `stray_light` are not used."""

    def __init__(
        self,
        log_tau: ArrayLike,
        temperature: ArrayLike,
        electron_pressure: ArrayLike,
        microturbulence: ArrayLike = 0.0,
        field: ArrayLike = 0.0,
        velocity: ArrayLike = 0.0,
        inclination: ArrayLike = 0.0,
        azimuth: ArrayLike = 0.0,
        macroturbulence: ArrayLike = 0.0,
        filling_factor: ArrayLike = 1.0,
        stray_light: ArrayLike = 0.0,
        second: Atmosphere | None = None,
    ) -> None:
        depths = np.array(as_real(log_tau, "log_tau"), dtype=np.float64)
        if depths.ndim != 1 or depths.size < 2 or not (np.diff(depths) < 0).all():
            raise ValueError("log_tau must be a row of at least two falling numbers, the deepest first")
        if second is not None and (second.second is not None or not same_grid(second.log_tau, depths)):
            raise ValueError("the second component must be a single one, on the first one's log_tau grid")
        given = (temperature, electron_pressure, microturbulence, field, velocity, inclination, azimuth)
        given += (macroturbulence, filling_factor, stray_light)  # type: ignore[assignment]
        values = {
            name: np.asarray(as_real(value, name), dtype=np.float64)
            for name, value in zip((*COMPONENT, *MIXING), given, strict=True)
        }
        shapes = [v.shape if name in STRATIFIED else (*v.shape, 1) for name, v in values.items()]
        try:
            full = np.broadcast_shapes(depths.shape, *shapes, second.temperature.shape if second else ())
        except ValueError:
            found = ", ".join(f"{name} {value.shape}" for name, value in values.items() if value.ndim)
            raise ValueError(f"these shapes do not fit {depths.size} depths or each other: {found}") from None
        if second is not None and second.shape != full[:-1]:
            second = replace(second, temperature=np.broadcast_to(second.temperature, full))
        object.__setattr__(self, "log_tau", depths)
        object.__setattr__(self, "second", second)
        for name, value in values.items():
            shape = full if name in STRATIFIED else full[:-1]
            object.__setattr__(self, name, value if value.shape == shape else np.broadcast_to(value, shape))

    @classmethod
    def from_arrays(cls, log_tau: ArrayLike, arrays: Mapping[str, ArrayLike]) -> Atmosphere:
        """The inverse of `arrays`."""
        first: dict[str, Any] = {name: arrays[name] for name in (*COMPONENT, *MIXING) if name in arrays}
        other: dict[str, Any] = {name: arrays[f"{name}2"] for name in COMPONENT if f"{name}2" in arrays}
        return cls(log_tau, **first, second=cls(log_tau, **other) if other else None)

    def arrays(self) -> dict[str, Floats]:
        """Each quantity by its name in `QUANTITIES`."""
        arrays = {name: getattr(self, name) for name in COMPONENT}
        if self.second is not None:
            arrays |= {f"{name}2": getattr(self.second, name) for name in COMPONENT}
        return arrays | {name: getattr(self, name) for name in MIXING}

    @property
    def shape(self) -> tuple[int, ...]:
        """The leading shape: () for one atmosphere."""
        return self.temperature.shape[:-1]

    def replace(self, **arrays: ArrayLike) -> Atmosphere:
        """A copy with other values, such as `replace(field=500, velocity2=0.3)`."""
        own = self.arrays()
        if unknown := arrays.keys() - own.keys():
            raise ValueError(f"this atmosphere has no {min(unknown)}; it has {', '.join(own)}")
        return Atmosphere.from_arrays(self.log_tau, {**own, **arrays})

    def broadcast_to(self, shape: tuple[int, ...]) -> Atmosphere:
        """Read-only repeats of this atmosphere with the leading `shape`."""
        return self._map(lambda value, tail: np.broadcast_to(value, shape + tail))

    def reshape(self, shape: tuple[int, ...]) -> Atmosphere:
        """The same atmospheres with another leading shape."""
        return self._map(lambda value, tail: value.reshape(shape + tail))

    def __getitem__(self, index: Any) -> Atmosphere:
        keys = index if isinstance(index, tuple) else (index,)
        return self._map(lambda value, tail: value[(*keys, *(slice(None) for _ in tail))])

    def at(self, quantity: str, log_tau: ArrayLike) -> Floats:
        """`quantity` at other depths, interpolated linearly (pressure in its logarithm)."""
        values = self.arrays().get(quantity)
        if values is None or not is_stratified(quantity):
            raise ValueError(f"{quantity!r} is not a quantity of this atmosphere that varies with depth")
        place = np.interp(-np.asarray(log_tau, dtype=np.float64), -self.log_tau, np.arange(self.log_tau.size))
        below = np.minimum(np.floor(place).astype(np.intp), self.log_tau.size - 2)
        low, high, share = values[..., below], values[..., below + 1], place - below
        # Values that are not physical are for an engine to refuse.
        with np.errstate(over="ignore", invalid="ignore"):
            if quantity.startswith("electron_pressure"):
                return np.asarray(low ** (1 - share) * high**share)
            return np.asarray(low + share * (high - low))

    def resample(self, log_tau: ArrayLike) -> Atmosphere:
        """This atmosphere on another grid. Beyond its own grid the end values repeat."""
        arrays = {n: self.at(n, log_tau) if is_stratified(n) else v for n, v in self.arrays().items()}
        return Atmosphere.from_arrays(log_tau, arrays)

    def __repr__(self) -> str:
        size = f"{' x '.join(map(str, self.shape))}, " if self.shape else ""
        parts = "two components" if self.second else "one component"
        span = f"log tau {self.log_tau[0]:g} to {self.log_tau[-1]:g}"
        return f"<Atmosphere: {size}{parts}, {self.log_tau.size} depths, {span}>"

    def _map(self, change: Callable[[Floats, tuple[int, ...]], Floats]) -> Atmosphere:
        arrays = {
            name: change(value, self.log_tau.shape if is_stratified(name) else ())
            for name, value in self.arrays().items()
        }
        return Atmosphere.from_arrays(self.log_tau, arrays)


def same_grid(one: Floats, other: Floats) -> bool:
    """Whether two grids of log tau agree, but for the rounding of files."""
    return one.shape == other.shape and bool(np.abs(one - other).max() < 1e-3)
