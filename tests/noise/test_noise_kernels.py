import numpy as np
import pytest

from oracles import stationary as oracle
from specmdl import _core
from specmdl.noise.stationary import ORDERS, Stationary, fit_orders

SHAPES = [(15, 13, 0), (20, 67, 5), (37, 150, 30)]


@pytest.fixture(autouse=True, params=_core.vector_widths())
def _each_width(request):
    _core.use_vector_width(request.param)
    yield
    _core.use_vector_width(_core.vector_widths()[0])


def coloured(rng, n, sigma, reflections):
    return rng.standard_normal((n, len(sigma))) @ np.linalg.cholesky(oracle.covariance(sigma, reflections)).T


def random_span(rng, count, m):
    return np.linalg.qr(rng.standard_normal((m, count)))[0].T


@pytest.mark.parametrize(("n", "m", "count"), SHAPES)
@pytest.mark.parametrize("reflections", [(), (0.9,), (0.7, -0.4, 0.2, 0.1, -0.3)])
@pytest.mark.parametrize("signal", [0, 1e4])
def test_a_model_codes_rows_as_its_dense_covariance_does(n, m, count, reflections, signal):
    rng = np.random.default_rng(m)
    span, model = random_span(rng, count, m), Stationary(rng.uniform(1, 9, m), 4, reflections)
    rows = rng.standard_normal((n, m)) * rng.uniform(1, 100, (n, 1)) + signal * rng.random((n, count)) @ span
    whitened, variances, length = oracle.restricted_fit(*model[:3], rows, span)
    fit = fit_orders(rows, span, (), model)
    np.testing.assert_allclose(fit.whitened, whitened, atol=1e-8)
    np.testing.assert_allclose(fit.variances, variances, rtol=1e-9)
    assert fit.length == pytest.approx(length, rel=1e-9)


@pytest.mark.parametrize(("n", "m", "count"), SHAPES)
@pytest.mark.parametrize("kind", ["white", "correlated", "sloping", "hot"])
def test_the_departure_from_white(n, m, count, kind):
    rng = np.random.default_rng(m)
    sigma = {"sloping": np.geomspace(1, 9, m), "hot": np.where(np.arange(m) % 7, 1, 20)}.get(kind, np.ones(m))
    span, rows = random_span(rng, count, m), coloured(rng, n, sigma, (0.6, 0.3) * (kind == "correlated"))
    rows -= rows @ span.T @ span
    expected = oracle.departure_from_white(rows, span)
    assert (expected > oracle.MARGIN) == (kind != "white")
    assert _core.departure_from_white(rows, span) == pytest.approx(expected, abs=1e-3)


def test_the_reflections_of_one_row_are_burgs():
    row = coloured(np.random.default_rng(0), 1, np.ones(601), (0.8, -0.7, 0.6, -0.6))
    model = fit_orders(row, row[:0], (4,)).model
    assert model.reflections == pytest.approx(oracle.burg(row / model.sigma, 4), abs=1e-9)


def test_the_sigmas_are_the_smooth_ones_that_their_residuals_give():
    rows = np.random.default_rng(0).standard_normal((200, 75)) * np.exp(np.sin(np.arange(75) / 9))
    fit = fit_orders(rows, rows[:0], ())
    squares = np.sum(rows**2 / fit.variances[:, None], axis=0)
    _, knots, variances = oracle.smooth_variances(squares, np.full(75, 200.0))
    assert 1 < fit.model.knots == knots < 75
    np.testing.assert_allclose(fit.model.sigma**2, variances / variances.mean(), rtol=2e-3)


@pytest.mark.parametrize("weight", [-0.8, 0.6])
def test_a_moving_average_correlates_only_neighbours(weight):
    white = np.random.default_rng(0).standard_normal((300, 130))
    model = fit_orders(white[:, 1:] + weight * white[:, :-1], white[:0, 1:], ORDERS).model
    by_lag = _core.autocorrelation(model.reflections, len(model.reflections) + 1)
    assert model.is_moving_average
    assert by_lag[1] == pytest.approx(weight / (1 + weight**2), abs=0.01)
    np.testing.assert_allclose(by_lag[2:], 0, atol=1e-12)


@pytest.mark.parametrize("reflections", [(), (0.5,), (0.7, -0.4, 0.2)])
def test_the_autocorrelation_ends_where_it_has_died_away(reflections):
    values = _core.autocorrelation(reflections, 500)
    assert len(values) < 500
    expected = oracle.autocorrelation(reflections, 500)
    np.testing.assert_allclose(np.pad(values, (0, 500 - len(values))), expected, atol=1e-11)


@pytest.mark.parametrize("unit", [1e-300, 1, 1e300])
def test_unit_rows_in_any_units_and_layout(unit):
    rows = np.random.default_rng(0).standard_normal((41, 6)).T
    expected = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    rows[2] = expected[2] = 0
    np.testing.assert_allclose(_core.unit_rows(rows * unit), expected, rtol=1e-13)


@pytest.mark.parametrize("m", [20, 131])
def test_a_basis_is_orthonormal_and_leaves_out_dependent_rows(m):
    powers = np.linspace(0, 1, m) ** np.arange(12)[:, None]
    rest = np.vstack([np.zeros(m), powers[0] - 3 * powers[1], 1e-40 * powers[2:]])
    basis = _core.basis(powers[:2], rest)
    np.testing.assert_allclose(basis @ basis.T, np.eye(12), atol=1e-11)
    np.testing.assert_allclose(powers @ basis.T @ basis, powers, atol=1e-11)
    np.testing.assert_allclose(powers[:2] @ basis[2:].T, 0, atol=1e-11)


@pytest.mark.parametrize(("n", "m", "count"), SHAPES)
def test_remainders_are_those_of_the_noisy_spectra(n, m, count):
    rng = np.random.default_rng(m)
    span, (spectra, parts) = random_span(rng, count, m), rng.standard_normal((2, n, m))
    spectra[1], parts[4] = 0, span.sum(axis=0)
    rows, places, nonzero = _core.remainders(spectra, parts, span, 1e-12)
    assert places.tolist() == sorted(set(range(n)) - {1, 4})
    assert nonzero == n - 1
    expected = (parts - parts @ span.T @ span)[places] / np.linalg.norm(spectra[places], axis=1)[:, None]
    np.testing.assert_allclose(rows[: len(places)], expected, atol=1e-13)


def test_usable_channels_vary_and_are_mostly_there():
    spectra = np.random.default_rng(0).standard_normal((10, 37))
    spectra[:2] = np.nan
    spectra[2:4, 3] = spectra[2:5, 8] = spectra[:, 36] = np.nan
    spectra[2:, 20], spectra[2:5, 21] = 7, np.inf
    assert np.flatnonzero(~_core.usable_channels(spectra)).tolist() == [8, 20, 21, 36]


def test_repeats_and_spectra_with_gaps_are_left_out():
    spectra = np.random.default_rng(0).integers(0, 3, (8, 37)).astype(float)
    spectra[[3, 7]], spectra[5] = spectra[1], spectra[0, ::-1]
    spectra[2, 36], spectra[4, 0] = np.nan, -np.inf
    assert _core.distinct_without_gaps(spectra).tolist() == [0, 1, 5, 6]


def test_a_basis_of_overlapping_bands_stays_orthonormal():
    bands = np.exp(-0.5 * ((np.arange(200) - np.linspace(20, 180, 60)[:, None]) / 6) ** 2)
    basis = _core.basis(bands[:0], bands)
    np.testing.assert_allclose(basis @ basis.T, np.eye(60), atol=1e-12)
