"""The options of a selection in NumPy, for libraries small enough to be one tile of `AllSubsets`."""

from collections.abc import Callable

import numpy as np

from .batched_numpy import AllSubsets, blocks, energies, subset_rss


class Tile(AllSubsets):
    """BIC, or the criterion that multiplies the RSS by `factor` for each member."""

    def __init__(self, library: np.ndarray, factor: float | None = None) -> None:
        super().__init__(library)
        self.members = _members(np.arange(2 ** len(library)), len(library))
        self.sizes = self.members.sum(axis=1, keepdims=True)
        if factor:
            self.tile_penalty = factor**self.sizes

    def _scores(self, z: np.ndarray, energy: np.ndarray) -> np.ndarray:
        scores = subset_rss(self.tiles[0], z, energy)
        scores *= self.tile_penalty
        return scores

    def _search(self, z: np.ndarray, energy: np.ndarray) -> np.ndarray:
        return _best(self._scores(z, energy))


class Cp(Tile):
    def _scores(self, z: np.ndarray, energy: np.ndarray) -> np.ndarray:
        scores = subset_rss(self.tiles[0], z, energy)
        scores += self.sizes * (2 * scores[-1] / np.subtract(*self.basis.shape))
        return scores


class Bounded(Tile):
    """Only a spectrum whose winner breaks the limits has the amounts of all its subsets computed."""

    def __init__(self, library: np.ndarray, low: float, high: float) -> None:
        super().__init__(library)
        self.low, self.high = low, high
        self.inverses = np.linalg.pinv(self.triangle * self.members[:, None]) * self.members[:, :, None]

    def _outside(self, amounts: np.ndarray) -> np.ndarray:
        return ((amounts < self.low) | (amounts > self.high)).any(axis=1)

    def _search(self, z: np.ndarray, energy: np.ndarray) -> np.ndarray:
        scores = self._scores(z, energy)
        masks = _best(scores)
        (again,) = self._outside(np.einsum("ijk,ki->ij", self.inverses[masks], z)).nonzero()
        amounts = (self.inverses.reshape(-1, len(z)) @ z[:, again]).reshape(len(scores), len(z), len(again))
        masks[again] = _best(np.where(self._outside(amounts), np.inf, scores[:, again]))
        return masks


class WithTerms(Tile):
    """`terms` are in every model. Their own amounts are not computed."""

    def __init__(self, library: np.ndarray, terms: np.ndarray) -> None:
        self.terms = np.linalg.qr(terms.T)[0]
        super().__init__(library - library @ self.terms @ self.terms.T)

    def _project(self, spectra: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
        return super()._project(spectra, coordinates) - energies(spectra @ self.terms)


class Whitened(Tile):
    def __init__(self, library: np.ndarray, whiten: Callable[[np.ndarray], np.ndarray]) -> None:
        super().__init__(whiten(library))
        self.whiten = whiten

    def _project(self, spectra: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
        return super()._project(self.whiten(spectra), coordinates)


class WithEvidence(Tile):
    """Keeps `evidence`, in blocks of (K, spectra). Folding the scores in half takes out one candidate."""

    def __init__(self, library: np.ndarray) -> None:
        super().__init__(library)
        self.evidence: list[np.ndarray] = []

    def _search(self, z: np.ndarray, energy: np.ndarray) -> np.ndarray:
        scores = folded = self._scores(z, energy)
        ratios = np.empty_like(z)
        for candidate in reversed(range(len(z))):
            without, added = folded[: 1 << candidate], folded[1 << candidate :]
            np.divide(without.min(axis=0), added.min(axis=0), out=ratios[candidate])
            folded = np.minimum(without, added)
        self.evidence.append(len(self.basis) / 2 * np.log(ratios))
        return (scores == folded).argmax(axis=0)


def own_weights(library: np.ndarray, spectra: np.ndarray, sigmas: np.ndarray | None = None) -> np.ndarray:
    """Amounts by BIC where each spectrum has its own sigmas, or else its own NaN channels.

    One product gives every spectrum's Gram matrix. Eliminating each candidate in turn from every matrix so
    far doubles their number, and ends with the RSS of every subset.
    """
    count, m = library.shape
    pairs = (library[:, None] * library).reshape(-1, m)
    sizes = _members(np.arange(2**count), count).sum(axis=1, keepdims=True)
    penalty, amounts = m ** (sizes / m), np.empty((len(spectra), count))
    for block in blocks(len(spectra), 128):
        values = spectra[block]
        if sigmas is None:
            known = values == values
            weights, values = known.astype(float), np.where(known, values, 0)
            weighted = values
        else:
            weights = 1 / np.square(sigmas[block])
            weighted = weights * values
        gram, z = (pairs @ weights.T).reshape(count, count, -1), library @ weighted.T
        states = np.empty((1, count + 1, count + 1, len(values)))
        states[0, :-1, :-1], states[0, -1, -1] = gram, np.einsum("ij,ij->i", weighted, values)
        states[0, -1, :-1] = states[0, :-1, -1] = z
        for _ in range(count):
            rest, column = states[:, 1:, 1:], states[:, 1:, :1]
            scaled, states = states[:, :1, 1:] / states[:, :1, :1], np.empty((2, *rest.shape))
            states[0] = rest
            np.subtract(rest, np.multiply(column, scaled, out=states[1]), out=states[1])
            states = states.reshape(-1, *rest.shape[1:])
        chosen = _members(_best(states[:, 0, 0] * penalty), count).astype(bool)
        systems = np.where(chosen[:, :, None] & chosen[:, None], gram.T, np.eye(count))
        amounts[block] = np.linalg.solve(systems, (z.T * chosen)[..., None])[..., 0]
    return amounts


def _members(masks: np.ndarray, count: int) -> np.ndarray:
    return masks[:, None] >> np.arange(count) & 1


def _best(scores: np.ndarray) -> np.ndarray:
    return (scores == scores.min(axis=0)).argmax(axis=0)
