"""The estimators of stationary noise, the slow and obvious way."""

import numpy as np

MARGIN = 10


def burg(rows, order):
    """The partial autocorrelations that `rows` share, from the errors of prediction themselves."""
    forward = backward = rows
    reflections, variance = [], 1.0
    while len(reflections) < order and variance > 1e-6:
        forward, backward = forward[:, 1:], backward[:, :-1]
        k = np.clip(2 * np.sum(forward * backward) / np.sum(forward**2 + backward**2), -0.999, 0.999)
        reflections.append(k)
        variance *= 1 - k * k
        forward, backward = forward - k * backward, backward - k * forward
    return tuple(reflections)


def autocorrelation(reflections, lags):
    """By Levinson's recursion, from lag 0."""
    values, weights = [1.0], np.zeros(0)
    for k in np.pad(reflections, (0, max(lags - 1 - len(reflections), 0))):
        weights = np.append(weights - k * weights[::-1], k)
        values.append(weights[::-1] @ values)
    return np.array(values)


def covariance(sigma, reflections):
    channels = np.arange(len(sigma))
    return autocorrelation(reflections, len(sigma))[abs(channels - channels[:, None])] * np.outer(
        sigma, sigma
    )


def cost(count, values):
    return count * (1 + np.log1p(values)) / 2


def restricted_fit(sigma, knots, reflections, rows, span):
    """The whitened residuals, their variances and the code length, from the dense covariance."""
    (n, m), freedom = rows.shape, rows.shape[1] - len(span)
    dense = covariance(sigma, reflections)
    whitening = np.linalg.inv(np.linalg.cholesky(dense))
    design, points = whitening @ span.T, whitening @ rows.T
    residuals = (points - design @ np.linalg.lstsq(design, points)[0]).T
    variances = np.sum(residuals**2, axis=1) / freedom
    axes = np.linalg.svd(np.vstack([span, np.zeros(m)]))[2][len(span) :]
    length = n / 2 * np.linalg.slogdet(axes @ dense @ axes.T)[1] + freedom / 2 * np.log(variances).sum()
    length += cost(knots - 1, n * freedom / knots) + cost(len(reflections), n * freedom)
    return residuals / np.sqrt(variances)[:, None], variances, length


def smooth_variances(squares, counts):
    """What the best smooth variances save against one, their knots, and themselves."""
    squares, counts, m = squares + 1e-3, np.maximum(counts, 0) + 1e-3, len(squares)
    flat = np.full(m, squares.sum() / counts.sum())

    def length(variances):
        return np.sum(counts * np.log(variances) + squares / variances) / 2

    best = 0.0, 1, flat
    for knots in [2**power for power in range(1, m.bit_length()) if 2**power <= m // 2] + [m]:
        parts = np.split(np.arange(m), np.arange(1, knots) * m // knots)
        centres = [np.average(part, weights=counts[part]) for part in parts]
        logs = [np.log(squares[part].sum() / counts[part].sum()) for part in parts]
        variances = np.exp(np.interp(np.arange(m), centres, logs))
        saving = length(flat) - length(variances) - cost(knots - 1, counts.sum() / knots)
        if saving > max(best[0], MARGIN):
            best = saving, knots, variances
    return best


def departure_from_white(rows, span):
    (n, m), freedom = rows.shape, rows.shape[1] - len(span)
    unit = rows * np.sqrt(freedom) / np.linalg.norm(rows, axis=1, keepdims=True)
    seen, expected = unit.T @ unit, n * (np.eye(m) - span.T @ span)
    excess = np.array([np.trace(seen - expected, lag) for lag in range(1, min(4, m // 4) + 1)])
    by_lags = np.cumsum(excess**2 / (2 * n * freedom) - cost(1, n * freedom))
    return max(smooth_variances(seen.diagonal(), expected.diagonal())[0], *by_lags)
