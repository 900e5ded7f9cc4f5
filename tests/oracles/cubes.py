"""Simulated cubes with a known truth, and the de-noisers to compare with."""

import numpy as np

NOISES = ("white", "per-channel", "ar 0.3", "ar 0.7", "interpolated", "resampled")


def noise(kind, n, m, rng):
    """(n, m), of unit mean square."""
    white = rng.standard_normal((n, m + 1))
    if kind == "white":
        return white[:, :m]
    if kind == "per-channel":
        sigma = rng.permutation(np.geomspace(1, 4, m))
        return white[:, :m] * sigma / np.sqrt(np.mean(sigma**2))
    if kind.startswith("ar"):
        phi = float(kind.split()[1])
        for j in range(1, m):
            white[:, j] = phi * white[:, j - 1] + np.sqrt(1 - phi**2) * white[:, j]
        return white[:, :m]
    share = 0.5 if kind == "interpolated" else np.linspace(0, 1, m)
    mixed = (1 - share) * white[:, :m] + share * white[:, 1:]
    return mixed / np.sqrt(np.mean((1 - share) ** 2 + share**2))


def low_rank(n, m, rank, snr, rng, profiles="lines", fall=10):
    """(n, m) of root mean square `snr`, whose components' amplitudes fall by `fall` from first to last."""
    x = np.linspace(0, 1, m)
    if profiles == "lines":
        centres = (np.arange(rank) + rng.uniform(0.2, 0.8, rank))[:, None] / rank
        shapes = rng.permutation(np.exp(-0.5 * ((x - centres) / rng.uniform(0.02, 0.06, (rank, 1))) ** 2))
    elif profiles == "waves":
        shapes = np.cos(np.pi * np.arange(1, rank + 1)[:, None] * x)
    else:
        shapes = rng.standard_normal((rank, m))
    basis = np.linalg.qr(shapes.T)[0].T
    signal = rng.standard_normal((n, rank)) * np.geomspace(1, 1 / fall, rank) @ basis
    return signal * (snr / np.sqrt(np.mean(signal**2)))


def split_lines(n, m, snr, rng):
    """Shifted, broadened and Zeeman-split lines, which have no exact rank."""
    x = np.linspace(-1, 1, m)
    shift, width = rng.normal(0, 0.08, (n, 1)), rng.uniform(0.06, 0.12, (n, 1))
    split, depth = rng.exponential(0.06, (n, 1)), rng.uniform(0.3, 1, (n, 1))
    signal = -depth * sum(np.exp(-(((x - shift - side * split) / width) ** 2)) for side in (-1, 0, 1))
    return signal * (snr / signal.std(axis=0).mean())


def rmse(estimate, truth):
    return float(np.sqrt(np.mean((estimate - truth) ** 2)))


def truncations(noisy, truth, whitener=None):
    """The error of a hard cut of the centred, and perhaps whitened, data at every rank from 0."""
    mean = noisy.mean(axis=0)
    whitener = np.eye(noisy.shape[1]) if whitener is None else whitener
    white = (noisy - mean) @ whitener
    vectors = np.linalg.eigh(white.T @ white)[1][:, ::-1]
    scores, loadings = white @ vectors, vectors.T @ np.linalg.inv(whitener)
    # The scores are orthogonal, so each component changes the squared error by itself.
    gains = np.sum(scores**2, axis=0) * np.sum(loadings**2, axis=1)
    gains -= 2 * np.sum(scores * ((truth - mean) @ loadings.T), axis=0)
    return np.sqrt(np.maximum(np.sum((truth - mean) ** 2) + np.append(0, np.cumsum(gains)), 0) / truth.size)


def best_peer(noisy, truth):
    """The least error of any hard cut, in hindsight: plain, or whitened by the noise itself as in MNF.

    scikit-learn's `mle` and optht choose among the plain cuts, so neither can do better.
    """
    plain = truncations(noisy, truth).min()
    if len(noisy) < 4 * noisy.shape[1]:
        return plain
    # From differences of neighbouring pixels, as MNF takes it at best: where the signal cancels entirely.
    differences = np.diff(noisy - truth, axis=0)
    whitener = np.linalg.inv(np.linalg.cholesky(differences.T @ differences)).T
    return min(plain, truncations(noisy, truth, whitener).min())


def threshold_curves(noisy, thresholds, word=32):
    """The paper's total length for each threshold and rank, with every reconstruction made afresh."""
    (n, m), centred = noisy.shape, noisy - noisy.mean(axis=0)
    vectors = np.linalg.svd(centred, full_matrices=False)[2]
    residuals = [np.abs(centred - centred @ vectors[:k].T @ vectors[:k]) for k in range(min(n - 1, m) + 1)]
    return np.array(
        [[16 + word * (k * (n + m) + np.sum(r > t)) for k, r in enumerate(residuals)] for t in thresholds]
    )


def gaussian_bits(noisy, rank):
    """The data's length in white noise, from the density of probabilistic PCA with an unbiased level."""
    n, m = len(noisy) - 1, noisy.shape[1]
    values, vectors = np.linalg.eigh(np.cov(noisy.T))
    values[: m - rank] = values[: m - rank].mean() * n / (n - rank)
    return n / 2 * np.linalg.slogdet(2 * np.pi * np.e * (vectors * values) @ vectors.T)[1] / np.log(2)
