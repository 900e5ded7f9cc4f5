"""Noise with a sigma for each channel and short-range correlation, which the core fits beside a signal."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from specmdl import _core
from specmdl._core import LARGEST_REFLECTION, MARGIN, MOVING_AVERAGE_ORDER, autocorrelation, parameter_cost
from specmdl.noise.model import WHITE, Floats, Noise
from specmdl.noise.sample import Mask

__all__ = [
    "LARGEST_REFLECTION",
    "MARGIN",
    "MOVING_AVERAGE_ORDER",
    "ORDERS",
    "Fit",
    "Stationary",
    "autocorrelation",
    "fit_orders",
    "parameter_cost",
]

ORDERS = (1, 2, 4, 8, 16)


class Stationary(NamedTuple):
    """Noise that, divided by `sigma`, is an autoregression of unit variance."""

    sigma: Floats
    knots: int = 1
    """The number of values that `sigma` is interpolated from."""
    reflections: Sequence[float] = ()
    """The partial autocorrelations, from lag 1."""
    is_moving_average: bool = False
    """Whether they all follow from one parameter, as for noise that was interpolated."""

    def whiten(self, rows: Floats) -> Floats:
        return _core.innovations(rows, self.sigma, self.reflections)

    def to_noise(self, used: Mask) -> Noise:
        """The model on a longer axis, of which it describes the channels in the mask `used`."""
        where = np.flatnonzero(used)
        sigma = np.interp(np.arange(len(used)), where, self.sigma) if self.knots > 1 else None
        if not self.reflections:
            return WHITE if sigma is None else Noise("per-channel", sigma=sigma)
        step = int(np.gcd.reduce(np.diff(where)))  # where every other channel is used, a lag is two
        values = autocorrelation(self.reflections, len(used) // step)
        by_lag = np.zeros((len(values) - 1) * step + 1)
        by_lag[::step] = values
        return Noise("correlated", sigma=sigma, autocorrelation=by_lag, order=len(self.reflections))


class Fit(NamedTuple):
    """A model with what it makes of n spectra."""

    model: Stationary
    whitened: Floats
    """(n, m): the residuals of generalised least squares, whitened and scaled to unit noise."""
    variances: Floats
    """(n,): each spectrum's noise level."""
    length: float
    """In nats."""


def fit_orders(rows: Floats, span: Floats, orders: tuple[int, ...], start: Stationary | None = None) -> Fit:
    """The shortest code for `rows` outside the orthonormal rows `span`, in which none of them may lie.

    The `orders` are tried in turn after `start`, or after white and per-channel noise.
    """
    model, whitened, variances, length = _core.fit_stationary(rows, span, orders, start)
    return Fit(Stationary(*model), whitened, variances, length)
