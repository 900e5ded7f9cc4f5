"""Seeded libraries and spectra."""

import numpy as np


def bands(count, m, *, width=0.1, seed=0):
    """(count, m) overlapping bands of unequal heights, rough enough to be independent."""
    rng = np.random.default_rng([seed, count, m])
    centres = (rng.permutation(count)[:, None] + 0.5) / count
    shapes = np.exp(-0.5 * ((np.linspace(0, 1, m) - centres) / width) ** 2)
    return (shapes + 0.05 * rng.standard_normal((count, m))) * rng.uniform(0.5, 2, (count, 1))


def amounts(n, count, *, most=None, seed=0):
    """(n, count) with one to `most` entries in each row, of which one in five is negative."""
    rng = np.random.default_rng([seed, 1])
    sizes = rng.integers(1, min(most or count, count), (n, 1), endpoint=True)
    present = rng.permuted(np.arange(count) < sizes, axis=1)
    return present * rng.uniform(0.2, 1, (n, count)) * rng.choice([1, -1], (n, count), p=[0.8, 0.2])


def mixtures(library, n, *, snr=(0.1, 100), most=None, seed=0):
    """(n, m) with ratios of signal to noise spread over the range `snr`: by default from blank to clear."""
    rng = np.random.default_rng([seed, 2])
    clean = amounts(n, len(library), most=most, seed=seed) @ library
    ratios = np.exp(rng.uniform(*np.log(snr), (n, 1)))
    return clean + rng.standard_normal(clean.shape) * np.sqrt((clean**2).mean(axis=1, keepdims=True)) / ratios


def twin(spectrum, distance, *, seed=0):
    """A copy moved by about `distance` times its norm."""
    step = np.random.default_rng([seed, 3]).standard_normal(spectrum.shape)
    return spectrum + step * distance * np.linalg.norm(spectrum) / np.linalg.norm(step)


def constraints(count, m):
    """Named sets of options for a library of at least seven spectra."""
    groups = [j % (count // 2) for j in range(count)]
    channels = np.arange(m) % 5 != 2
    return {
        "plain": {},
        "nonnegative": {"nonnegative": True},
        "groups": {"groups": groups},
        "cap": {"max_components": 2},
        "always": {"always": [4, 1]},
        "intercept": {"baseline": 0},
        "cubic": {"baseline": 3},
        "terms": {"baseline": np.sin(np.outer([0.3, 1.1], np.arange(m)))},
        "channels": {"channels": channels},
        "strict": {"delta": -6.0},
        "lenient": {"delta": 2.5},
        "together": {
            "nonnegative": True,
            "groups": groups,
            "max_components": 2,
            "always": [2],
            "baseline": 1,
            "channels": channels,
            "delta": -1.0,
        },
    }
