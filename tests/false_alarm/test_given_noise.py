"""A given noise model is the same as whitening the spectra, the library and the baseline by hand."""

import numpy as np
import pytest
from scipy.stats import poisson

import specmdl
from oracles import scenes
from oracles.subsets import Problem, assert_agrees

M = 30
LIBRARY = scenes.bands(7, M)
SPECTRA = scenes.mixtures(LIBRARY, 40)
SIGMA = np.geomspace(0.2, 2, M)
COVARIANCE = np.outer(SIGMA, SIGMA) * 0.7 ** np.abs(np.subtract.outer(np.arange(M), np.arange(M)))
OPTIONS = [
    {},
    {"criterion": "bic", "baseline": np.vander(np.arange(M), 2).T, "always": [2], "nonnegative": True},
]

every_model = pytest.mark.parametrize("model", ["sigmas", "covariance"])


def given(model):
    """The `noise` option and its covariance."""
    if model == "sigmas":
        return SIGMA, np.diag(SIGMA**2)
    return specmdl.Noise.from_covariance(COVARIANCE), COVARIANCE


def whitened(spectra, covariance, options, used=slice(None)):
    def whiten(rows):
        return np.linalg.solve(np.linalg.cholesky(covariance[used][:, used]), rows[:, used].T).T

    if "baseline" in options:
        options = options | {"baseline": whiten(options["baseline"])}
    problem = Problem(whiten(spectra), whiten(LIBRARY), **options)
    return problem.answer(problem.exact())


@every_model
@pytest.mark.parametrize("options", OPTIONS)
def test_noise_shared_by_all_spectra(model, options):
    noise, covariance = given(model)
    result = specmdl.select(SPECTRA, LIBRARY, noise=noise, **options)
    assert_agrees(result, whitened(SPECTRA, covariance, options))
    baseline = result.baseline @ options["baseline"] if options else 0
    np.testing.assert_allclose(result.fitted(), result.amounts @ LIBRARY + baseline)


@every_model
@pytest.mark.parametrize("options", OPTIONS)
def test_channels_are_left_out_before_whitening(model, options):
    noise, covariance = given(model)
    used = np.arange(M) % 4 != 1
    answer = whitened(SPECTRA, covariance, options, used)
    assert_agrees(specmdl.select(SPECTRA, LIBRARY, noise=noise, channels=used, **options), answer)
    assert_agrees(specmdl.select(np.where(used, SPECTRA, np.nan), LIBRARY, noise=noise, **options), answer)


@pytest.mark.parametrize("options", OPTIONS)
def test_a_sigma_for_each_sample(options):
    sigma = np.random.default_rng(0).uniform(0.2, 2, (12, M))
    answers = [whitened(SPECTRA[[i]], np.diag(row**2), options) for i, row in enumerate(sigma)]
    answer = answers[0]._make(np.concatenate(field) for field in zip(*answers, strict=True))
    rows = np.arange(12).reshape(3, 4)
    assert_agrees(specmdl.select(SPECTRA[rows], LIBRARY, noise=sigma[rows], **options), answer.take(rows))


@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_sigmas_are_relative(unit):
    result, expected = (specmdl.select(SPECTRA, LIBRARY, noise=sigma) for sigma in (unit * SIGMA, SIGMA))
    np.testing.assert_allclose(result.amounts, expected.amounts)
    np.testing.assert_allclose(result.errors, expected.errors)


@every_model
def test_the_rate_holds(model):
    noise, covariance = given(model)
    blanks = np.random.default_rng(0).multivariate_normal(np.zeros(M), covariance, 100_000, method="cholesky")
    found = np.count_nonzero(specmdl.select(blanks, LIBRARY, pfa=1e-2, noise=noise, baseline=0).n_components)
    assert poisson.ppf(0.001, 850) <= found <= poisson.ppf(0.999, 1150)


@pytest.mark.parametrize("noise", ["pink", SIGMA[1:], -SIGMA, 0 * SIGMA, np.ones((39, M)), {}])
def test_bad_noise_is_refused(noise):
    with pytest.raises((ValueError, TypeError), match=r"noise|sigma"):
        specmdl.select(SPECTRA, LIBRARY, noise=noise)


def test_a_selector_refuses_sigmas_for_each_sample():
    with pytest.raises(ValueError, match="noise"):
        specmdl.Selector(LIBRARY, noise=np.ones_like(SPECTRA))


@pytest.mark.parametrize(
    "covariance", [COVARIANCE[1:], -COVARIANCE, np.triu(COVARIANCE), COVARIANCE * np.nan, COVARIANCE[1:, 1:]]
)
def test_a_bad_covariance_is_refused(covariance):
    with pytest.raises(ValueError, match=r"covariance|noise"):
        specmdl.select(SPECTRA, LIBRARY, noise=specmdl.Noise.from_covariance(covariance))
