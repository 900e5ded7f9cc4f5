import numpy as np
import pytest

from specmdl.noise import Noise
from specmdl.noise.sample import orthonormal
from specmdl.noise.stationary import ORDERS, Stationary, autocorrelation, fit_orders

M = 64
LAGS = np.abs(np.arange(M)[:, None] - np.arange(M))


def dense(noise):
    """The covariance that a model stands for."""
    if noise.covariance is not None:
        return noise.covariance
    by_lag = [1.0] if noise.autocorrelation is None else noise.autocorrelation
    sigma = np.ones(M) if noise.sigma is None else noise.sigma
    return np.pad(by_lag, (0, M))[LAGS] * np.outer(sigma, sigma)


def draw(covariance, n, rng):
    return rng.standard_normal((n, len(covariance))) @ np.linalg.cholesky(covariance).T


def smooth_span(count):
    return orthonormal(np.cos(np.pi * np.arange(count)[:, None] * (np.arange(M) + 0.5) / M))


def test_whitening_inverts_the_covariance_that_the_model_reports():
    model = Stationary(np.geomspace(1, 5, M), knots=4, reflections=(0.7, -0.4, 0.2))
    covariance = dense(model.to_noise(np.ones(M, dtype=bool)))
    whitening = model.whiten(np.eye(M))
    assert whitening.T @ covariance @ whitening == pytest.approx(np.eye(M), abs=1e-9)
    assert autocorrelation((0.5,), 5) == pytest.approx(0.5 ** np.arange(5))


def test_lags_count_the_channels_that_are_left_out():
    noise = Stationary(np.ones(M), reflections=(0.5,)).to_noise(np.arange(2 * M) % 2 == 0)
    assert noise.autocorrelation[:5] == pytest.approx([1, 0, 0.5, 0, 0.25])


def test_code_lengths_differ_as_the_restricted_likelihoods_do():
    rng = np.random.default_rng(0)
    rows, span = rng.standard_normal((20, M)), smooth_span(10)
    axes = np.linalg.svd(span)[2][10:].T
    lengths, expected = [], []
    for reflection in (0.2, 0.7):
        model = Stationary(rng.uniform(1, 2, M), knots=M, reflections=(reflection,))
        covariance = axes.T @ dense(model.to_noise(np.ones(M, dtype=bool))) @ axes
        squares = np.einsum("ij,ji->i", rows @ axes, np.linalg.solve(covariance, (rows @ axes).T))
        expected.append(10 * np.linalg.slogdet(covariance)[1] + (M - 10) / 2 * np.log(squares).sum())
        lengths.append(fit_orders(rows, span, (), model).length)
    assert np.diff(lengths) == pytest.approx(np.diff(expected))


@pytest.mark.parametrize("correlation", [0, 0.3, 0.8])
def test_a_span_that_hides_the_low_frequencies_does_not_bias_the_correlation(correlation):
    rng = np.random.default_rng(1)
    span = smooth_span(8)
    rows = draw(correlation**LAGS, 2000, rng) * np.geomspace(1e-2, 1e2, 2000)[:, None]
    model = fit_orders(rows + 1e3 * rng.random((2000, 8)) @ span, span, ORDERS).model
    assert model.knots == 1
    assert model.reflections == pytest.approx((correlation,) if correlation else (), abs=0.02)


CLUTTER = np.eye(M) + (lambda rows: rows.T @ rows)(np.random.default_rng(2).standard_normal((5, M)))


@pytest.mark.parametrize(
    ("covariance", "n", "kind"),
    [
        (np.eye(M), 5000, "white"),
        (np.diag(np.geomspace(1, 100, M)), 20, "per-channel"),
        (0.6**LAGS, 20, "correlated"),
        (np.eye(M) + 0.4 * (LAGS == 1), 500, "correlated"),
        (CLUTTER, 40, "covariance"),
        (CLUTTER, 100, "covariance"),
        (CLUTTER, 2000, "covariance"),
    ],
)
def test_blanks_give_a_model_that_is_calibrated_on_new_spectra(covariance, n, kind):
    rng = np.random.default_rng(3)
    mean = 1e3 * rng.random(M)
    noise = Noise.from_blanks(1e-40 * (mean + draw(covariance, n, rng)))
    assert noise.kind == kind
    assert np.abs((noise.mean / 1e-40 - mean) / np.sqrt(covariance.diagonal() / n)).max() < 4.5
    # The true variance of a matched filter's output, over what the model and the noise's level predict.
    inverse = np.linalg.inv(dense(noise))
    targets = rng.standard_normal((200, M))
    filters = targets @ inverse
    ratios = (filters @ covariance * filters).sum(axis=1) / (filters * targets).sum(axis=1)
    assert np.std(ratios / (np.trace(inverse @ covariance) / M)) < 0.12


def test_blanks_may_have_gaps_and_dead_channels():
    rng = np.random.default_rng(4)
    blanks = 5 + draw(CLUTTER, 1000, rng)
    blanks[:, 3], blanks[:, 9], blanks[:50, 20], blanks[60] = np.nan, 7, np.inf, np.nan
    noise = Noise.from_blanks(blanks.reshape(10, 100, M))
    assert noise.mean[9] == 7
    assert np.isfinite(noise.mean).all()
    assert np.corrcoef(noise.covariance[10:, 10:].ravel(), CLUTTER[10:, 10:].ravel())[0, 1] > 0.98
    assert np.linalg.eigvalsh(noise.covariance)[0] > 0
