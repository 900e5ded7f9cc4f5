"""De-noising of float32 cubes of rank 8 at a signal-to-noise of 5."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import specmdl

from ..peers import NUMPY, labelled
from ..record import Record, Side
from ..timing import race

PIXELS, CHANNELS, RANK = 512 * 512, 112, 8
THRESHOLDS = (1.0, 2.0, 3.0)


def cube(
    pixels: int, channels: int, seed: int, varying: float = 1, shared: float = 0
) -> tuple[np.ndarray, np.ndarray]:
    """The noisy values, and the truth."""
    rng = np.random.default_rng(seed)
    waves = np.cos(np.pi * np.arange(1, RANK + 1)[:, None] * np.linspace(0, 1, channels))
    waves *= np.geomspace(1, 0.1, RANK)[:, None]
    waves *= 5 / np.sqrt(np.square(waves).sum(axis=0).mean())
    values = rng.standard_normal((pixels, channels), np.float32)
    for channel in range(1, channels if shared else 0):
        values[:, channel] = shared * values[:, channel - 1] + (1 - shared**2) ** 0.5 * values[:, channel]
    values *= np.geomspace(1, varying, channels)
    truth = rng.standard_normal((pixels, RANK), np.float32) @ waves.astype(np.float32)
    return values + truth, truth


def scikit_learn(values: np.ndarray, components: int | str) -> np.ndarray:
    """Its fastest solver for tall data."""
    from sklearn.decomposition import PCA

    model = PCA(components, svd_solver="covariance_eigh")
    return model.inverse_transform(model.fit_transform(values))


def numpy_curves(values: np.ndarray) -> np.ndarray:
    """The counts of the threshold code, by rank-one updates of blocks that stay in the cache."""
    centred = values - values.mean(axis=0)
    vectors = np.linalg.eigh(centred.T @ centred)[1].T[::-1].copy()
    counts = np.zeros((len(THRESHOLDS), len(vectors) + 1), int)
    for residuals in np.array_split(centred, len(values) // 512):
        scores, spare, beyond = (
            residuals @ vectors.T,
            np.empty_like(residuals),
            np.empty(residuals.shape, bool),
        )
        for rank in range(len(vectors) + 1):
            if rank:
                residuals -= np.multiply(scores[:, rank - 1, None], vectors[rank - 1], out=spare)
            np.abs(residuals, out=spare)
            for row, threshold in enumerate(THRESHOLDS):
                counts[row, rank] += np.count_nonzero(np.greater(spare, threshold, out=beyond))
    return counts


def records(seed: int) -> Iterator[Record]:
    label, mle = labelled("scikit-learn"), partial(scikit_learn, components="mle")
    told = partial(scikit_learn, components=RANK)
    values, truth = cube(PIXELS, CHANNELS, seed)
    yield _record("512 x 512 x 112", values, truth, f"{label}, mle", mle, 3)
    yield _record("512 x 512 x 112", values, truth, f"{label}, told the rank", told, 2)

    curves = partial(specmdl.denoise, values, threads=1, code="threshold", threshold=THRESHOLDS)
    mine, theirs = race(curves, partial(numpy_curves, values))
    ranks = Side(mine.seconds, f"rank {mine.result.rank}"), Side(theirs.seconds, "counts only")
    yield Record("curves of 3 thresholds", "call", ranks[0], NUMPY.label(), ranks[1], 5)

    yield _record(
        "AR(1) of 0.3, sigma varies 4x",
        *cube(PIXELS, CHANNELS, seed, varying=4, shared=0.3),
        f"{label}, mle",
        mle,
        3,
    )
    # At this width mle takes many minutes.
    yield _record("20,000 x 2,000", *cube(20_000, 2000, seed), f"{label}, told the rank", told, 2)


def _record(
    case: str,
    values: np.ndarray,
    truth: np.ndarray,
    label: str,
    peer: Callable[..., np.ndarray],
    least: float,
) -> Record:
    mine, theirs = (
        Side(seconds, f"RMSE {np.sqrt(np.mean(np.square(clean - truth), dtype=float)):.3f}")
        for seconds, clean in race(lambda: specmdl.denoise(values, threads=1).data, partial(peer, values))
    )
    return Record(case, "call", mine, label, theirs, least)
