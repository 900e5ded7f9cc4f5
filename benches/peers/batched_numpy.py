"""Exact search by BIC in NumPy, sharing the library's factors among blocks of spectra that fit in cache.

At k of m, BIC orders models as RSS * m ** (k / m) does, so no logarithm is taken. This file imports
nothing but NumPy, so that a script can use it and start as quickly as any.
"""

import numpy as np


class AllSubsets:
    """One product gives every subset's newest orthogonal direction, and K subtractions give every RSS.

    A subset is a bit mask. The last `TILE_BITS` candidates form a tile, which is scored under each subset
    of the others in turn.
    """

    BLOCK = 256
    TILE_BITS = 8

    def __init__(self, library: np.ndarray) -> None:
        candidates, m = library.shape
        self.basis, self.triangle = np.linalg.qr(library.T)
        self.root_bits = max(candidates - self.TILE_BITS, 0)
        directions = _newest_directions(self.triangle.T)
        self.roots = directions[: 2**self.root_bits]
        self.tiles = directions.reshape(-1, len(self.roots), candidates).swapaxes(0, 1).copy()
        self.root_penalty, self.tile_penalty = (
            m ** (np.array([[mask.bit_count()] for mask in range(count)]) / m)
            for count in self.tiles.shape[:2]
        )

    def amounts(self, spectra: np.ndarray) -> np.ndarray:
        """A cube is taken line by line, so that no interleave needs a copy of it."""
        coordinates = np.empty((*spectra.shape[:-1], len(self.triangle)))
        masks = np.empty(spectra.shape[:-1], dtype=int)
        for block in blocks(len(spectra), self.BLOCK) if spectra.ndim == 2 else range(len(spectra)):
            energy = self._project(spectra[block], coordinates[block])
            masks[block] = self._search(coordinates[block].T.copy(), energy)
        return self._refit(masks.ravel(), coordinates.reshape(masks.size, -1))

    def _project(self, spectra: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
        """Fill `coordinates`, and return the energies. Other types are converted while in the cache."""
        spectra = spectra.astype(float, copy=False)
        np.matmul(spectra, self.basis, out=coordinates)
        return energies(spectra)

    def _search(self, z: np.ndarray, energy: np.ndarray) -> np.ndarray:
        best, masks = np.full(len(energy), np.inf), np.zeros(len(energy), dtype=int)
        for root, root_rss in enumerate(subset_rss(self.roots, z, energy)):
            scores = subset_rss(self.tiles[root], z, root_rss)
            scores *= self.tile_penalty
            least = scores.min(axis=0)
            score = least * self.root_penalty[root]
            better = score < best
            if better.any():
                best[better] = score[better]
                rows = (scores == least).argmax(axis=0)  # far quicker than argmin down the columns
                masks[better] = rows[better] << self.root_bits | root
        return masks

    def _refit(self, masks: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
        winners = np.flatnonzero(np.bincount(masks))
        slots = np.zeros(winners[-1] + 1, dtype=int)
        slots[winners] = np.arange(len(winners))
        members = winners[:, None] >> np.arange(len(self.triangle)) & 1
        inverses = np.linalg.pinv(self.triangle * members[:, None, :]) * members[:, :, None]
        amounts = np.empty_like(coordinates)
        for block in blocks(len(masks), self.BLOCK):
            np.einsum("ijk,ik->ij", inverses[slots[masks[block]]], coordinates[block], out=amounts[block])
        return amounts


class UpToThree:
    """The Gram recursion over pairs, vectorised over the third candidate and the spectra."""

    BLOCK = 1024

    def __init__(self, library: np.ndarray) -> None:
        self.norms = np.linalg.norm(library, axis=1)
        self.atoms = library / self.norms[:, None]
        self.gram = self.atoms @ self.atoms.T
        self.steps = []
        for i in range(len(library) - 1):
            step, gram = _eliminate(self.gram[i:, i:])
            self.steps.append((step, [_eliminate(gram[j:, j:])[0] for j in range(len(gram) - 1)]))

    def amounts(self, spectra: np.ndarray) -> np.ndarray:
        m = spectra.shape[1]
        penalty = m ** (np.arange(4)[:, None] / m)
        amounts = np.zeros((len(spectra), len(self.atoms)))
        for block in blocks(len(spectra), self.BLOCK):
            z = self.atoms @ spectra[block].T
            explained, members = self._search(z)
            sizes = ((energies(spectra[block]) - explained) * penalty).argmin(axis=0)
            for size in (1, 2, 3):
                rows = np.flatnonzero(sizes == size)[:, None]
                chosen = members[size, rows, np.arange(size)]
                gram = self.gram[chosen[:, :, None], chosen[:, None, :]]
                fitted = np.linalg.solve(gram, z[chosen, rows][..., None])[..., 0]
                amounts[block][rows, chosen] = fitted / self.norms[chosen]
        return amounts

    def _search(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The most energy explained at each size from 0 to 3, and the members that explain it."""
        explained, members = np.zeros((4, z.shape[1])), np.zeros((4, z.shape[1], 3), dtype=int)

        def extend(prefix: tuple[int, ...], so_far: np.ndarray | float, gains: np.ndarray) -> None:
            size = len(prefix) + 1
            total = gains.max(axis=0) + so_far
            (better,) = (total > explained[size]).nonzero()
            if len(better):
                explained[size, better] = total[better]
                members[size, better, : size - 1] = prefix
                members[size, better, size - 1] = len(z) - len(gains) + gains[:, better].argmax(axis=0)

        singles, scratch = z**2, np.empty_like(z)
        extend((), 0.0, singles)
        for i, ((cosines, scales), inner_steps) in enumerate(self.steps):
            u = (z[i + 1 :] - cosines * z[i]) * scales
            pairs = u**2
            extend((i,), singles[i], pairs)
            pairs += singles[i]
            for j, (cosines, scales) in enumerate(inner_steps):
                gains = np.multiply(cosines, u[j], out=scratch[: len(cosines)])
                gains -= u[j + 1 :]
                gains *= scales
                extend((i, i + 1 + j), pairs[j], np.square(gains, out=gains))
        return explained, members


def _newest_directions(vectors: np.ndarray) -> np.ndarray:
    """For each bit mask, the unit part of its last member that is orthogonal to its other members."""
    directions = [np.zeros_like(vectors[:1])]
    remainders = vectors[None]  # of the candidates still to come, under each subset of those before
    for _ in vectors:
        newest, rest = remainders[:, :1], remainders[:, 1:]
        newest = newest / np.linalg.norm(newest, axis=2, keepdims=True)
        directions.append(newest[:, 0])
        remainders = np.concatenate([rest, rest - (rest * newest).sum(axis=2, keepdims=True) * newest])
    return np.concatenate(directions)


def subset_rss(directions: np.ndarray, z: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The RSS of each bit mask (rows) for each spectrum (columns), given that of the empty mask."""
    rss = directions @ z
    np.square(rss, out=rss)
    rss[0] = start
    for bit in range(len(rss).bit_length() - 1):
        without, added = rss[: 1 << bit], rss[1 << bit : 2 << bit]
        np.subtract(without, added, out=added)
    return rss


def _eliminate(gram: np.ndarray) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
    """Project the first unit vector out of the rest: their cosines with it, scales and new Gram."""
    cosines = gram[1:, :1].copy()
    scales = (1 - cosines**2) ** -0.5
    return (cosines, scales), (gram[1:, 1:] - cosines * cosines.T) * scales * scales.T


def energies(spectra: np.ndarray) -> np.ndarray:
    if spectra.flags.c_contiguous:
        return (spectra[:, None, :] @ spectra[:, :, None]).ravel()
    return np.einsum("ij,ij->i", spectra, spectra)


def blocks(n: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, n, size)]
