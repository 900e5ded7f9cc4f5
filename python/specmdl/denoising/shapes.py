"""Families of noise covariances, each with its step of Fisher scoring.

These are the models of `stationary`, fitted to a covariance instead of to rows. With P the inverse
covariance outside the signal's span and C the data's, the restricted likelihood has the gradient
tr(A (PCP - P)) and the information tr(PAPB), both times n/2, where A and B are derivatives of the noise's
covariance. Matrices here are in units of `sigma`.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from specmdl.noise.model import WHITE, Floats, Noise
from specmdl.noise.sample import widen
from specmdl.noise.stationary import LARGEST_REFLECTION, MOVING_AVERAGE_ORDER, autocorrelation, parameter_cost

if TYPE_CHECKING:
    from numpy.typing import NDArray

type Channels = NDArray[np.intp]

_ALL = slice(None)
_DIFFERENCE = 1e-6
# One step changes a variance by at most this factor.
_STRIDE = 5.0
_MEDIAN_DEVIATE = 0.6745
LEAST_CHANGE = 0.1
_JUMP = 7.0
# Among quiet channels, one with over twenty times their sigma is more safely taken for a narrow line.
_LARGEST_JUMP = 6.0


def _by_distance(by_lag: Floats, where: Channels) -> Floats:
    """The matrix of these values by lag, and of zeros beyond."""
    return np.asarray(np.append(by_lag, 0).take(np.abs(where - where[:, None]), mode="clip"))


@dataclass(frozen=True)
class Shape:
    """Independent noise, and the base of the other families."""

    where: Channels
    """The rising numbers of the channels that it describes."""
    sigma: Floats
    is_flat: bool = False
    """Whether the sigmas keep their ratios."""
    terms: Floats = field(default_factory=lambda: np.zeros(0))
    """The parameters of the correlation."""

    def correlation(self, channels: slice = _ALL) -> Floats | None:
        """Among these channels, or None for independent ones."""
        return None

    def cost(self, n: int) -> float:
        """In nats, when fitted to n spectra."""
        return self._sigma_cost(n) + parameter_cost(len(self.terms), n * len(self.sigma))

    @cached_property
    def changes(self) -> Floats:
        """Those of log variance, from each channel to the next."""
        return np.asarray(2 * np.log(self.sigma[1:] / self.sigma[:-1]))

    @cached_property
    def roughness(self) -> float:
        """The typical size of the changes."""
        sizes = np.sort(np.abs(self.changes))
        return max(float(sizes[len(sizes) // 2]) / _MEDIAN_DEVIATE, LEAST_CHANGE)

    def pull(self) -> Floats:
        """The weights of the squares of the changes.

        The variances are coded by those changes. So where the signal hides the noise, as in the core of a
        line, they follow their neighbours, and cannot rise to swallow the signal. A jump, as at a hot
        channel, has a fixed price and no weight.
        """
        sizes, scale = np.abs(self.changes), self.roughness
        return np.where((sizes > _JUMP * scale) & (sizes < _LARGEST_JUMP), 0, scale**-2)

    def _sigma_cost(self, n: int) -> float:
        level = parameter_cost(1, n * len(self.sigma))
        if self.is_flat:
            return level
        changes, weights = self.changes, self.pull()
        squares = np.where(weights > 0, weights * changes**2, _JUMP**2).sum()
        # Half the log determinant by which n spectra narrow a random walk with steps of this size.
        return level + len(changes) * math.asinh(self.roughness * math.sqrt(n / 8)) + float(squares) / 2

    def scoring(self, precision: Floats, excess: Floats) -> tuple[Floats, Floats]:
        """The gradient and the information, given P and PCP - P: by log variance, then by term."""
        return self._pooled(excess.diagonal().copy(), precision**2)

    def moved(self, step: Floats) -> Self:
        """After a step in the parameters of `scoring`."""
        changes, terms = np.split(step, [len(step) - len(self.terms)])
        sigma = self.sigma * np.sqrt(np.clip(1 + changes, 1 / _STRIDE, _STRIDE))
        return replace(self, sigma=sigma, terms=self.terms + terms)

    def floored(self, least: float) -> Self:
        """With enough white noise for no eigenvalue of the correlation to be under about `least`."""
        if (correlation := self.correlation()) is None:
            return self
        growth = 1 + max(least - np.linalg.eigvalsh(correlation)[0], 0)
        return replace(self, sigma=self.sigma * np.sqrt(growth), terms=self.terms / growth)

    def to_noise(self, m: int) -> Noise:
        """The model on an axis of m channels."""
        return (
            Noise.from_sigma(np.interp(np.arange(m), self.where, self.sigma)) if np.ptp(self.sigma) else WHITE
        )

    def _pooled(self, gradient: Floats, information: Floats) -> tuple[Floats, Floats]:
        if not self.is_flat:
            return gradient, information
        edges = [0, *range(len(self.sigma), len(gradient))]
        rows = np.add.reduceat(information, edges, axis=1)
        return np.add.reduceat(gradient, edges), np.add.reduceat(rows, edges)


class MovingAverage(Shape):
    """The terms are the correlations from lag 1. Interpolation and smoothing leave such noise."""

    def correlation(self, channels: slice = _ALL) -> Floats:
        return self._matrix(self.terms, self.where[channels])

    def scoring(self, precision: Floats, excess: Floats) -> tuple[Floats, Floats]:
        correlation, count = self.correlation(), len(self.terms)
        nudged = self.terms + _DIFFERENCE * np.eye(count)
        slopes = np.array([self._matrix(terms, self.where) - correlation for terms in nudged])
        slopes /= _DIFFERENCE
        mixed, turned = precision @ correlation, precision @ slopes
        variances = (mixed * mixed.T + precision * (correlation @ mixed)) / 2
        cross = np.einsum("ji,aij->ai", mixed, turned)
        among = turned.reshape(count, -1) @ turned.transpose(0, 2, 1).reshape(count, -1).T
        gradient = [np.einsum("ij,ij->i", correlation, excess), np.einsum("aij,ij->a", slopes, excess)]
        return self._pooled(np.concatenate(gradient), np.block([[variances, cross.T], [cross, among]]))

    def to_noise(self, m: int) -> Noise:
        sigma, by_lag = super().to_noise(m).sigma, self._by_lag(self.terms, int(self.where[-1]) + 1)
        return Noise("correlated", sigma=sigma, autocorrelation=by_lag, order=self._order())

    def _matrix(self, terms: Floats, where: Channels) -> Floats:
        return _by_distance(self._by_lag(terms, int(where[-1] - where[0]) + 1), where)

    def _by_lag(self, terms: Floats, count: int) -> Floats:
        return np.append(1.0, terms)

    def _order(self) -> int:
        return min(MOVING_AVERAGE_ORDER, len(self.where) - 1)


class Autoregression(MovingAverage):
    """An endless moving average. The terms are the partial autocorrelations."""

    def moved(self, step: Floats) -> Self:
        shape = super().moved(step)
        return replace(shape, terms=shape.terms.clip(-LARGEST_REFLECTION, LARGEST_REFLECTION))

    def _by_lag(self, terms: Floats, count: int) -> Floats:
        return autocorrelation(terms.tolist(), count)

    def _order(self) -> int:
        return len(self.terms)


class Irregular(Shape):
    """Noise whose correlation depends on more than the lag."""

    def to_noise(self, m: int) -> Noise:
        # In the data's units, unless their squares would leave the range of a double.
        unit = 1 if 1e-100 < self.sigma.max() < 1e100 else self.sigma.max()
        correlation = self.correlation()
        covariance = np.eye(len(self.sigma)) if correlation is None else correlation
        covariance = covariance * np.outer(self.sigma / unit, self.sigma / unit)
        return Noise("covariance", covariance=widen(covariance, np.isin(np.arange(m), self.where)))


@dataclass(frozen=True)
class Given(Irregular):
    """Noise of any correlation."""

    matrix: Floats | None = None

    @classmethod
    def of(cls, noise: Noise, where: Channels) -> Given:
        """Some channels of `noise`, of which only the level is unknown."""
        if noise.covariance is not None:
            covariance = noise.covariance[np.ix_(where, where)]
            sigma = np.sqrt(covariance.diagonal())
            return cls(where, sigma / sigma.max(), True, matrix=covariance / sigma / sigma[:, None])
        sigma = np.ones(len(where)) if noise.sigma is None else noise.sigma[where]
        matrix = None if noise.autocorrelation is None else _by_distance(noise.autocorrelation, where)
        return cls(where, sigma / sigma.max(), True, matrix=matrix)

    def correlation(self, channels: slice = _ALL) -> Floats | None:
        return None if self.matrix is None else self.matrix[channels, channels]


@dataclass(frozen=True)
class Banded(Irregular):
    """A moving average that changes along the axis, as resampling to another grid leaves.

    The terms are the correlations of each pair of channels at lag 1, then at lag 2, up to `lags`.
    """

    lags: int = 1

    @classmethod
    def nearest(cls, shape: Shape, lags: int) -> Banded:
        """The first lags of `shape`."""
        start, correlation = cls(shape.where, shape.sigma, lags=lags), shape.correlation()
        rows, columns = (part[len(shape.sigma) :] for part in start._pairs())
        return replace(
            start, terms=np.zeros(len(rows)) if correlation is None else correlation[rows, columns]
        )

    def correlation(self, channels: slice = _ALL) -> Floats:
        rows, columns = self._pairs()
        matrix = np.zeros((len(self.sigma),) * 2)
        matrix[rows, columns] = matrix[columns, rows] = np.append(np.ones(len(self.sigma)), self.terms)
        return matrix[channels, channels]

    def cost(self, n: int) -> float:
        return self._sigma_cost(n) + parameter_cost(len(self.terms), n)

    def scoring(self, precision: Floats, excess: Floats) -> tuple[Floats, Floats]:
        rows, columns = self._pairs()
        cells = np.where(rows == columns, 1.0, 2.0)
        above, below = precision[rows], precision[columns]
        information = above[:, rows] * below[:, columns] + above[:, columns] * below[:, rows]
        return cells * excess[rows, columns], information * np.outer(cells / 2, cells)

    def moved(self, step: Floats) -> Self:
        shape = super().moved(step)
        growth = shape.sigma / self.sigma
        rows, columns = (part[len(growth) :] for part in self._pairs())
        return replace(shape, terms=shape.terms / (growth[rows] * growth[columns]))

    def _pairs(self) -> tuple[Channels, Channels]:
        m, lags = len(self.sigma), range(self.lags + 1)
        rows, columns = [np.arange(m - lag) for lag in lags], [np.arange(lag, m) for lag in lags]
        return np.concatenate(rows), np.concatenate(columns)
