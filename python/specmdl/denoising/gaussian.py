"""The Gaussian code of a covariance: a few components above noise of a given shape. Lengths are in nats.

With l the eigenvalues of the covariance of n + 1 spectra, whitened by the noise Σ, rank k takes

    (n/2) [ln det Σ + Σ_{i≤k} ln l_i + (m - k) ln v + m (1 + ln 2π)] + (m k / 2) [1 + ln(1 + n/m)]

and the cost of Σ. The noise level v is the unbiased one, n Σ_{i>k} l_i / ((n - k)(m - k)), which keeps
the rank from running away where spectra are few.

A *void* is a direction with far less than the noise, as normalising or smoothing the spectra leaves. It is
coded as a component is, so that it does not drag v down and turn all the noise into components.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from specmdl.denoising.shapes import Shape
from specmdl.denoising.whitening import Whitener
from specmdl.noise.stationary import parameter_cost

if TYPE_CHECKING:
    from specmdl.denoising.scatter import Scatter
    from specmdl.denoising.shapes import Channels
    from specmdl.noise.model import Floats
    from specmdl.noise.sample import Mask

# A component also pays this, so that chance does not add one where channels or spectra are few.
_MARGIN = 4.0
_CHANNELS_PER_VOID = 8


@dataclass(frozen=True)
class Problem:
    """A covariance with n degrees of freedom."""

    scatter: Scatter
    n: int
    where: Channels
    """The channels' numbers."""
    rank: int | None = None
    """The rank to take, whatever its length."""
    nulls: int = 0
    """Voids that are known beforehand."""
    hidden: int = 0
    """Components that were put in to hide their directions, and use up none of the n."""

    @property
    def white(self) -> Shape:
        return Shape(self.where, np.ones(len(self.where)), is_flat=True)

    @property
    def price(self) -> float:
        """What one component costs."""
        m = len(self.where)
        return parameter_cost(m, self.n / m) + _MARGIN

    def part(self, channels: slice | Mask) -> Problem:
        return Problem(self.scatter.part(channels), self.n, self.where[channels])


class Directions(NamedTuple):
    """Some eigenvectors. The matrices have a row for each, and act on spectra in units of `sigma`."""

    variances: Floats
    vectors: Floats
    """Among whitened spectra."""
    filters: Floats
    """Take a spectrum to its scores."""
    loadings: Floats
    """Take the scores back."""


@dataclass(frozen=True)
class Fit:
    """A shape of noise, scaled to the data, and the components above it."""

    shape: Shape
    noise: slice
    """The eigenvalues that are noise. Those before are components, and those after are voids."""
    variances: Floats
    """The eigenvalues, falling, in units of the noise."""
    whitener: Whitener
    whitened: Scatter
    level: float
    """The variance of the noise in `whitened`."""
    model_nats: Floats
    data_nats: Floats
    """Both by rank, from 0."""

    @property
    def rank(self) -> int:
        return int(self.noise.start)

    @property
    def length(self) -> float:
        return float(self.model_nats[self.rank] + self.data_nats[self.rank])

    def unevenness(self, n: int) -> float:
        """By how many standard errors the noise's eigenvalues spread more than chance explains."""
        variances = self.variances[self.noise]
        freedom = len(variances) * (len(variances) + 1) / 2 - 1
        squares = (n - self.rank) / 2 * np.square(variances / variances.mean() - 1).sum()
        return float(squares - freedom) / math.sqrt(2 * max(freedom, 1))

    def directions(self, first: int, last: int = 0) -> Directions:
        """Those of so many of the `first` and `last` eigenvalues."""
        vectors, m = self.whitened.vectors(first, last), len(self.variances)
        variances = np.concatenate([self.variances[:first], self.variances[m - last :]])
        return Directions(variances, vectors, self.whitener.filters(vectors), self.whitener.loadings(vectors))

    @cached_property
    def components(self) -> Directions:
        return self.directions(self.rank)

    @cached_property
    def apart(self) -> Directions:
        """The components and the voids."""
        voids = len(self.variances) - self.noise.stop
        return self.directions(self.rank, voids) if voids else self.components

    @cached_property
    def in_view(self) -> Floats:
        """The share of each channel's own noise that lies outside the components and voids."""
        return np.asarray(np.maximum(1 - np.square(self.apart.filters).sum(axis=0) / self.whitener.own, 0))

    @cached_property
    def outside(self) -> tuple[Floats, Floats]:
        """P and PCP - P, as `Shape.scoring` takes them."""
        variances, vectors, m = self.apart.variances, self.apart.vectors, len(self.variances)
        precision = np.eye(m) - vectors.T @ vectors
        excess = self.whitened.matrix / self.level - (vectors.T * variances) @ vectors
        excess = excess / self.variances[self.noise].mean() - precision
        sandwich = self.whitener.filters
        return sandwich(sandwich(precision).T), sandwich(sandwich(excess).T)

    def excess(self, lag: int = 0) -> Floats:
        """A diagonal of R (PCP - P), with R the noise's correlation. Unless that is none, the main one."""
        variances, _, filters, loadings = self.apart
        if self.whitener.is_identity:
            whole = self.whitened.diagonal(lag)
        else:
            whole = self.whitened.crossed(self.whitener.filters, self.whitener.loadings)
        apart = filters[:, lag:] * loadings[:, : len(whole)]
        rest = (whole / self.level - variances @ apart) / self.variances[self.noise].mean()
        return np.asarray(rest + apart.sum(axis=0) - (lag == 0))


def evaluate(problem: Problem, shape: Shape, whitener: Whitener | None = None) -> Fit | None:
    """The code at every rank, or None if the shape is not positive definite."""
    try:
        whitener = whitener or Whitener(shape)
    except np.linalg.LinAlgError:
        return None
    whitened = problem.scatter if (shape.sigma == 1).all() else problem.scatter.scaled(1 / shape.sigma)
    if not whitener.is_identity:
        whitened = whitened.mapped(whitener.whitened, whitener.own)
    values, log_determinant = whitened.values, 2 * np.log(shape.sigma).sum() + whitener.log_determinant
    n, m = problem.n, len(values)
    values = np.maximum(values, values[0] * 1e-17)
    voids = problem.nulls + np.arange(1 + (m // _CHANNELS_PER_VOID if n >= 2 * m else 0))[:, None]
    ranks = np.arange(min(n + problem.hidden, m - problem.nulls))
    tails, logs = np.append(np.cumsum(values[::-1])[::-1], 0), np.append(0, np.cumsum(np.log(values)))
    sizes = m - ranks - voids
    is_possible = sizes > 2 * (voids - problem.nulls)
    sizes = np.maximum(sizes, 1)
    levels = np.where(
        is_possible,
        (tails[ranks] - tails[m - voids]) * n / ((n - np.maximum(ranks - problem.hidden, 0)) * sizes),
        np.inf,
    )
    data = log_determinant + logs[ranks] + logs[m] - logs[m - voids] + sizes * np.log(levels)
    data = n / 2 * (data + m * (1 + math.log(math.tau)))
    model = shape.cost(n) + (ranks + voids) * problem.price
    total = model + data
    rank = int(total.min(axis=0).argmin()) if problem.rank is None else min(problem.rank, len(ranks) - 1)
    # The curves keep the voids of the chosen rank wherever they can.
    chosen = total[:, rank].argmin()
    void = np.where(is_possible[chosen], chosen, total.argmin(axis=0))
    model, data = model[void, ranks], data[void, ranks]
    level, noise = float(levels[void[rank], rank]), slice(rank, m - int(voids[void[rank], 0]))
    shape = replace(shape, sigma=shape.sigma * math.sqrt(level))
    return Fit(shape, noise, values / level, whitener, whitened, level, model, data)
