"""The two-part codes, one spectrum and one sample at a time, in bits."""

import math

import numpy as np


def log_star(i):
    bits, term = math.log2(2.865064), math.log2(i)
    while term > 0:
        bits, term = bits + term, math.log2(term)
    return bits


def real(x, precision):
    i = abs(round(x / precision))
    return log_star(i + 1) + (i != 0)


def universal(observed, fit, parameters, precision):
    model = log_star(len(parameters)) + sum(real(x, precision) for x in parameters)
    return model, log_star(len(observed)) + sum(real(r, precision) for r in observed - fit)


def threshold(observed, fit, k, limit, relative=False, word=32):
    misses = sum(abs(y - f) > limit * (abs(y) if relative else 1) for y, f in zip(observed, fit, strict=True))
    return 16 + k * word, word * misses


def gaussian(observed, fit, k, sigma=None):
    n, r = len(observed), observed - fit
    if sigma is None:
        data = n / 2 * math.log2(2 * math.pi * math.e * (r @ r) / n)
    else:
        data = -np.log2(np.exp(-0.5 * (r / sigma) ** 2) / (sigma * math.sqrt(2 * math.pi))).sum()
    return log_star(k) + k / 2 * math.log2(n), data


def tolerant(observed, fit, sigma, order):
    """The data's length, from the dense covariance of each autoregression."""
    from .stationary import autocorrelation, burg

    n, z = len(observed), (observed - fit) / sigma
    lengths = []
    for lags in range(order + 1):
        reflections = np.array(burg(z[None], lags))
        by_lag = np.pad(autocorrelation(tuple(reflections), n), (0, n))
        shape = by_lag[np.abs(np.arange(n) - np.arange(n)[:, None])] / np.prod(1 - reflections**2)
        squares = z @ np.linalg.solve(shape, z)
        for variance, count in ((1, lags), (max(squares / n, 1), lags + 1)):
            nats = np.linalg.slogdet(2 * math.pi * variance * shape)[1] + squares / variance
            lengths.append((nats + count * math.log(n)) / 2)
    return (min(lengths) + np.log(sigma * np.ones(n)).sum() + math.log(order + 1)) / math.log(2)
