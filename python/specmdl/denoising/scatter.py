"""The covariance of spectra: as a matrix, or as the spectra themselves where they are fewer than channels."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from specmdl.denoising.linalg import leading_vectors, lower_inverse

if TYPE_CHECKING:
    from collections.abc import Callable

    from numpy.typing import NDArray

    from specmdl.noise.model import Floats
    from specmdl.noise.sample import Mask

type Scatter = Covariance | Deviations
type Change = Callable[[Floats], Floats]
"""A linear map of rows."""

# Up to this size, all eigenvectors take no longer than the eigenvalues and a few vectors.
_SMALL = 200
# Where each channel has this share of its variance to itself, single precision gives the inverse well.
_SINGLE_PRECISION_SHARE = 1e-4


@dataclass(frozen=True, eq=False)
class Covariance:
    matrix: Floats

    def diagonal(self, lag: int = 0) -> Floats:
        return self.matrix.diagonal(lag)

    def squares(self) -> float:
        """The sum of the squares of the matrix."""
        return float(np.einsum("ij,ij", self.matrix, self.matrix))

    def part(self, channels: slice | Mask) -> Covariance:
        return Covariance(np.ascontiguousarray(self.matrix[channels][:, channels]))

    def scaled(self, factors: Floats) -> Covariance:
        matrix = self.matrix * factors
        matrix *= factors[:, None]
        return Covariance(matrix)

    def mapped(self, change: Change, gains: Floats | float = 1.0) -> Covariance:
        """Of the changed spectra. Independent noise in them grows by `gains`."""
        return Covariance(change(change(self.matrix).T))

    def crossed(self, first: Change, second: Change) -> Floats:
        """In each channel, the covariance of two changes, one the inverse transpose of the other."""
        return second(first(self.matrix).T).diagonal()

    def less(self, vectors: Floats, shares: Floats) -> Covariance:
        """Of the spectra less these shares of their parts along some eigenvectors."""
        removed = vectors.T @ (vectors @ self.matrix * (shares * (2 - shares))[:, None])
        return Covariance(np.subtract(self.matrix, removed, out=removed))

    @cached_property
    def values(self) -> Floats:
        """The eigenvalues, falling."""
        rising = self._all[0] if len(self.matrix) <= _SMALL else np.linalg.eigvalsh(self.matrix)
        return np.asarray(rising[::-1], np.float64)

    def vectors(self, first: int, last: int = 0) -> Floats:
        """The eigenvectors of so many of the `first` and `last` eigenvalues, as rows."""
        m = len(self.matrix)
        if not first + last:
            return np.zeros((0, m))
        is_unknown = not last and "_all" not in vars(self)
        if is_unknown and (found := leading_vectors(self.matrix, self.values, first)) is not None:
            return found
        vectors = self._all[1].T[::-1]
        return np.concatenate([vectors[:first], vectors[m - last :]])

    @cached_property
    def _all(self) -> tuple[Floats, Floats]:
        return np.linalg.eigh(self.matrix)

    @cached_property
    def root(self) -> Floats | None:
        """The Cholesky factor, or None if rounding has spoilt it."""
        try:
            return np.asarray(np.linalg.cholesky(self.matrix))
        except np.linalg.LinAlgError:
            return None

    @cached_property
    def inverse(self) -> NDArray[Any] | None:
        """That of the correlation matrix, to a few digits."""
        if self.root is None:
            return None
        spread = np.sqrt(self.diagonal())
        is_single = (self.root.diagonal() / spread).min() ** 2 > _SINGLE_PRECISION_SHARE
        root = np.divide(self.root, spread[:, None], dtype=np.float32 if is_single else np.float64)
        whitener = lower_inverse(root)
        return np.asarray(whitener.T @ whitener)

    def inverse_bands(self, ridge: float) -> tuple[Floats, Floats] | None:
        """The diagonal of the inverse, and the one beside it, with `ridge` added to each variance."""
        whole = Covariance(self.matrix + ridge * np.eye(len(self.matrix))) if ridge else self
        if whole.inverse is None:
            return None
        spread = np.sqrt(whole.diagonal())
        return whole.inverse.diagonal() / spread**2, whole.inverse.diagonal(1) / (spread[1:] * spread[:-1])


@dataclass(frozen=True, eq=False)
class Deviations:
    """The matrix is `rows.T @ rows`, with `extra` on its diagonal. The methods are those of `Covariance`.

    `extra` is small, and is taken to shift the eigenvalues alike and to leave the vectors.
    """

    rows: Floats
    extra: Floats

    @cached_property
    def matrix(self) -> Floats:
        return np.asarray(self.rows.T @ self.rows + np.diag(self.extra))

    def diagonal(self, lag: int = 0) -> Floats:
        products = np.einsum("ij,ij->j", self.rows[:, lag:], self.rows[:, : len(self.extra) - lag])
        return np.asarray(products if lag else products + self.extra)

    def squares(self) -> float:
        return self._gram.squares() + float(self.extra @ (2 * self.diagonal() - self.extra))

    def part(self, channels: slice | Mask) -> Scatter:
        part = Deviations(np.ascontiguousarray(self.rows[:, channels]), self.extra[channels])
        return part if len(part.rows) < len(part.extra) else Covariance(part.matrix)

    def scaled(self, factors: Floats) -> Deviations:
        return Deviations(self.rows * factors, self.extra * factors**2)

    def mapped(self, change: Change, gains: Floats | float = 1.0) -> Deviations:
        return Deviations(change(self.rows), self.extra * gains)

    def crossed(self, first: Change, second: Change) -> Floats:
        return np.asarray(np.einsum("ij,ij->j", first(self.rows), second(self.rows)) + self.extra)

    def less(self, vectors: Floats, shares: Floats) -> Deviations:
        removed = self.rows @ vectors.T * shares @ vectors
        return Deviations(np.subtract(self.rows, removed, out=removed), self.extra)

    @cached_property
    def _gram(self) -> Covariance:
        return Covariance(self.rows @ self.rows.T)

    @cached_property
    def values(self) -> Floats:
        values = np.full(len(self.extra), self.extra.mean())
        values[: len(self.rows)] += np.maximum(self._gram.values, 0)
        return values

    def vectors(self, first: int, last: int = 0) -> Floats:
        if last or first > len(self.rows):
            return Covariance(self.matrix).vectors(first, last)
        # Those of the least eigenvalues would not be orthogonal by themselves.
        return np.asarray(np.linalg.qr((self._gram.vectors(first) @ self.rows).T)[0].T)

    def inverse_bands(self, ridge: float) -> tuple[Floats, Floats] | None:
        root = Covariance(self._gram.matrix + ridge * np.eye(len(self.rows))).root
        if root is None:
            return None
        spanned = Deviations(lower_inverse(root) @ self.rows, np.zeros(len(self.extra)))
        return (1 - spanned.diagonal()) / ridge, -spanned.diagonal(1) / ridge
