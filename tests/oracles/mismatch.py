"""Slow references for the mismatch test, on one spectrum from which the fixed terms have been removed."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np


class Expected(NamedTuple):
    amounts: np.ndarray
    errors: np.ndarray
    misfit: float


def compute_threshold(pfa, test_count):
    return NormalDist().inv_cdf(pfa / test_count) ** 2 / 2


def remove_span(rows, terms):
    return rows - np.linalg.lstsq(terms.T, rows.T)[0].T @ terms if len(terms) else rows


def normalize_vector(values):
    return values / np.linalg.norm(values)


def compute_correlation_factor(direction, residual):
    """The sum over all circular shifts, after zero padding to a fast FFT length."""
    m = len(direction)
    length = min(base * 2**power for base in (16, 48, 80, 144) for power in range(12) if base * 2**power >= m)
    z, r = (np.pad(normalize_vector(values), (0, length - m)) for values in (direction, residual))
    return max(sum((z @ np.roll(r, shift)) ** 2 for shift in range(length)) * m / length, 1)


def compute_local_variance(residual, window):
    squares = np.pad(residual**2, window // 2, mode="symmetric")
    return np.array([squares[start : start + window].mean() for start in range(len(residual))])


def compute_inflation(direction, residual, reduced):
    """Return the factors without the component, with it, and with it by the larger measure of unevenness."""
    m, z, r = len(residual), normalize_vector(direction), normalize_vector(residual)
    window = max(2 ** round(np.log2(0.08 * m)), 8)
    local, sandwich = m * z**2 @ compute_local_variance(r, window), m * z**2 @ r**2
    correlation = compute_correlation_factor(z, r)
    return (
        compute_correlation_factor(z, reduced),
        correlation * max(local, 1),
        correlation * max(local, sandwich, 1),
    )


def compute_structure_scores(residual):
    """Return the scores of correlation and of unevenness."""

    def sum_lags(values, lag_count):
        total = sum(values[lag:] @ values[:-lag] for lag in range(1, lag_count + 1))
        return total / (values @ values) * np.sqrt(len(values) / lag_count)

    magnitudes = np.abs(residual)
    ratio = magnitudes.mean() / np.sqrt(np.mean(residual**2))
    geary = (np.sqrt(2 / np.pi) - ratio) * np.sqrt(len(residual) / (1 - 3 / np.pi))
    return max(sum_lags(residual, 1), sum_lags(residual, 8)), max(
        sum_lags(magnitudes - magnitudes.mean(), 8), geary
    )


def compute_misfit(spectrum, residual):
    lag = max(2, int(0.03 * len(spectrum)))
    left, whole = (values[lag:] - values[:-lag] for values in (residual, spectrum))
    return np.clip((left[1:] @ left[:-1]) / max(whole[1:] @ whole[:-1], 1e-300), 0, 1)


def prune_model(spectrum, library, model, freedom, threshold, nonnegative):
    """Remove the failing component of least gain from the rows `model`, until all pass."""
    model = list(model)
    is_explained = compute_misfit(spectrum, remove_span(spectrum, library[model])) < 0.4
    while True:
        residual, dof = remove_span(spectrum, library[model]), freedom - len(model)
        amounts, errors, failing = *np.zeros((2, len(library))), []
        is_correlated = compute_structure_scores(residual)[0] > 3.5
        for row in model:
            others = library[[other for other in model if other != row]]
            direction, reduced = remove_span(library[row], others), remove_span(spectrum, others)
            amounts[row] = direction @ spectrum / (direction @ direction)
            without, with_component, with_outliers = compute_inflation(direction, residual, reduced)
            factor = with_component if is_explained and len(model) == 1 else max(without, with_component)
            gain = np.log(reduced @ reduced / (residual @ residual)) / 2
            gain *= np.sign(amounts[row]) if nonnegative else 1
            if gain * max(dof / factor, 9 * is_explained) < threshold:
                failing.append((gain, row))
            variance = residual @ residual / dof / (direction @ direction)
            errors[row] = np.sqrt(variance * max(with_outliers, without * is_correlated))
        if not failing:
            is_structured = max(compute_structure_scores(residual)) > 3.5
            return Expected(amounts, errors, compute_misfit(spectrum, residual) * is_structured)
        model.remove(min(failing)[1])


def fit_burg(series, order):
    """Return the partial autocorrelations."""
    forward, backward, reflections = series, series, []
    for _ in range(order):
        forward, backward = forward[1:], backward[:-1]
        reflections.append(2 * forward @ backward / (forward @ forward + backward @ backward))
        forward, backward = forward - reflections[-1] * backward, backward - reflections[-1] * forward
    return reflections


def build_autoregression_whitener(reflections, m):
    """Return the (m, m) matrix that takes a series of unit variance to its standardized innovations."""
    matrix, factors, variance = np.zeros((m, m)), np.ones(1), 1.0
    for channel in range(m):
        matrix[channel, channel + 1 - len(factors) : channel + 1] = factors[::-1] / np.sqrt(variance)
        if channel < len(reflections):
            factors = np.r_[factors, 0] - reflections[channel] * np.r_[0, factors[::-1]]
            variance *= 1 - reflections[channel] ** 2
    return matrix


def fit_weighted_component(spectrum, terms, candidate):
    """Return the amount, error and evidence of `candidate` beside `terms`, by feasible least squares."""

    def estimate_sigma(residual):
        variances = compute_local_variance(residual, 8)
        return np.sqrt(np.maximum(variances / np.sort(variances[::4])[len(variances[::4]) // 2], 1))

    def regress(matrix):
        direction, reduced = (
            remove_span(matrix @ values, terms @ matrix.T) for values in (candidate, spectrum)
        )
        return direction, reduced, remove_span(reduced, direction[None])

    sigma = estimate_sigma(remove_span(spectrum, terms))
    residual = regress(np.diag(1 / sigma))[2] * sigma
    sigma = estimate_sigma(residual)
    whitener = build_autoregression_whitener(fit_burg(residual / sigma, 4), len(spectrum))
    direction, reduced, residual = regress(whitener / sigma)
    without, with_component, with_outliers = compute_inflation(direction, residual, reduced)
    dof, power = len(spectrum) - len(terms) - 1, direction @ direction
    return (
        direction @ reduced / power,
        np.sqrt(max(without, with_outliers) * (residual @ residual) / dof / power),
        dof / max(without, with_component) * np.log(reduced @ reduced / (residual @ residual)) / 2,
    )


def compute_ace_score(spectrum, signature, scatter):
    """Return t² of the adaptive cosine estimator, for a `scatter` matrix that does not contain `spectrum`."""
    inverse = np.linalg.inv(scatter)
    square = (signature @ inverse @ spectrum) ** 2 / (signature @ inverse @ signature)
    return square / (spectrum @ inverse @ spectrum - square)
