"""Random atmospheres whose true node counts are known."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from collections.abc import Mapping

    from specmdl.axes import Floats
    from specmdl.stokes import Atmosphere
    from specmdl.stokes.inverter import Counts

# The size of the highest term, 1.5 in log tau from where the lines form: K, G and km/s.
_SIZES = {"temperature": 150.0, "field": 400.0, "velocity": 1.0}
_WEAKEST_FIELD = 300.0


def draw(guess: Atmosphere, counts: Mapping[str, Counts], random: np.random.Generator) -> Atmosphere:
    """`guess` plus polynomials with `counts` terms, at most four, in temperature, field and velocity.

    The other quantities are random constants. The electron pressure is still the guess's.
    """
    size = len(next(iter(counts.values())))
    powers = ((guess.log_tau + 1.2) / 1.5) ** np.arange(4)[:, None]

    def constant(low: float, high: float) -> Floats:
        return random.uniform(low, high, (size, 1))

    values = {"temperature": guess.temperature, "field": constant(1000, 1500), "velocity": constant(-1, 1)}
    for name, count in counts.items():
        terms = random.uniform(-0.5, 0.5, (size, 4)) * (np.arange(4) < count[:, None])
        terms[np.arange(size), count - 1] = random.choice([-1, 1], size) * random.uniform(0.8, 1.2, size)
        values[name] = values[name] + _SIZES[name] * terms @ powers
    values["field"] += np.maximum(_WEAKEST_FIELD - values["field"].min(axis=1, keepdims=True), 0)
    inclination = constant(25, 65)
    return guess.replace(
        **values,
        inclination=np.where(constant(0, 1) < 0.5, inclination, 180 - inclination),
        azimuth=constant(0, 180),
        microturbulence=constant(0.6, 1.2),
    )
