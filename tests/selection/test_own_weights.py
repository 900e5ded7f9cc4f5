"""A spectrum's own gaps and sigmas give what whitening and fitting that spectrum alone gives."""

import numpy as np
import pytest
from numpy.polynomial.legendre import legvander

import specmdl
from oracles import scenes
from oracles.subsets import Answer, Problem, assert_agrees
from specmdl import Noise, _core

M, N = 41, 10
CONSTRAINTS = scenes.constraints(7, M) | {"ranges": {"amount_range": (-0.1, 0.8)}, "cp": {"criterion": "cp"}}
LAGS = np.abs(np.subtract.outer(np.arange(M), np.arange(M)))


def problem_of(spectrum, library, covariance, *, baseline=None, channels=slice(None), **options):
    used = np.zeros(M, bool)
    used[channels] = True
    used &= ~np.isnan(spectrum)
    if np.ndim(baseline) == 0:
        baseline = library[:0] if baseline is None else legvander(np.linspace(-1, 1, M), baseline).T
    factor = np.linalg.cholesky(covariance[np.ix_(used, used)])
    y, rows, terms = (np.linalg.solve(factor, x[:, used].T).T for x in (spectrum[None], library, baseline))
    return Problem(y, rows, baseline=terms, **options)


def check(spectra, library, noise, covariances, **options):
    problems = [problem_of(y, library, c, **options) for y, c in zip(spectra, covariances, strict=True)]
    answers = [problem.answer(problem.exact()) for problem in problems]
    answer, before = Answer(*map(np.concatenate, zip(*answers, strict=True))), specmdl.vector_width()
    try:
        for width in _core.vector_widths():
            _core.use_vector_width(width)
            assert_agrees(specmdl.select(spectra, library, noise=noise, **options), answer)
    finally:
        _core.use_vector_width(before)


def with_gaps(spectra, share=0.08):
    return np.where(np.random.default_rng(1).random(spectra.shape) < share, np.nan, spectra)


@pytest.mark.parametrize("constraint", CONSTRAINTS)
def test_sigmas_and_gaps_under_every_constraint(constraint):
    library, sigmas = scenes.bands(7, M), np.random.default_rng(0).uniform(0.3, 3, (N, M))
    spectra = with_gaps(scenes.mixtures(library, N, snr=(1, 1e4)))
    check(spectra, library, sigmas, map(np.diag, sigmas**2), **CONSTRAINTS[constraint])
    check(spectra, library, "white", [np.eye(M)] * N, **CONSTRAINTS[constraint])


@pytest.mark.parametrize("snr", [(1, 100), (1e6, 1e9), (1e16, 1e16)])
@pytest.mark.parametrize("decades", [1, 4])
@pytest.mark.parametrize("distance", [0, 1e-3])
def test_steep_sigmas_and_look_alikes(distance, decades, snr):
    library = scenes.bands(7, M)
    library[6] = scenes.twin(library[2], distance)
    sigmas = np.geomspace(1, 10.0**decades, M) * np.random.default_rng(0).uniform(0.5, 2, (N, M))
    check(scenes.mixtures(library, N, snr=snr, most=3), library, sigmas, map(np.diag, sigmas**2))


@pytest.mark.parametrize("scale", [1e-120, 1e120])
def test_the_units_of_spectra_and_sigmas_do_not_matter(scale):
    library, sigmas = scenes.bands(7, M), np.random.default_rng(0).uniform(0.3, 3, (N, M))
    spectra = with_gaps(scenes.mixtures(library, N))
    expected = specmdl.select(spectra, library, noise=sigmas).amounts
    np.testing.assert_allclose(
        specmdl.select(spectra * scale, library, noise=sigmas).amounts, expected * scale
    )
    np.testing.assert_allclose(specmdl.select(spectra, library, noise=sigmas * scale).amounts, expected)


@pytest.mark.parametrize("share", [0.08, 0.4])
def test_gaps_in_correlated_noise(share):
    library = scenes.bands(7, M)
    spectra = with_gaps(scenes.mixtures(library, N, snr=(1, 1e4)), share)
    covariance = 0.7**LAGS + 3 * np.outer(library[0], library[0])
    check(spectra, library, Noise.from_covariance(covariance), [covariance] * N, baseline=1)


def test_gaps_that_hide_a_whole_band():
    library = np.exp(-0.5 * ((np.arange(M) - np.arange(3, M, 6)[:, None]) / 1.2) ** 2)
    spectra = scenes.mixtures(library, N, snr=(10, 100))
    for row, spectrum in enumerate(spectra):
        spectrum[20 - row // 2 : 22 + row // 2] = np.nan
    check(spectra, library, "white", [np.eye(M)] * N)


def test_a_large_baseline_under_a_faint_signal():
    library = scenes.bands(7, M)
    spectra = with_gaps(scenes.mixtures(library, N, snr=(10, 100))) + 1e5 * np.linspace(1, 2, M)
    check(spectra, library, "white", [np.eye(M)] * N, baseline=1)


def test_more_candidates_than_one_panel_holds():
    library, sigmas = scenes.bands(30, M), np.random.default_rng(0).uniform(0.3, 3, (N, M))
    spectra = with_gaps(scenes.mixtures(library, N, most=2), 0.03)
    check(spectra, library, sigmas, map(np.diag, sigmas**2), max_components=2)


def test_evidence_and_explanation_use_the_same_channels():
    library = scenes.bands(7, M)
    spectra = with_gaps(scenes.mixtures(library, N, snr=(3, 100)))
    selector = specmdl.Selector(library, noise="white", evidence=True, baseline=0)
    result = selector.select(spectra)
    for row, spectrum in enumerate(spectra):
        expected = problem_of(spectrum, library, np.eye(M), baseline=0).evidence()[0]
        np.testing.assert_allclose(result.evidence[row], expected, atol=1e-6)
        assert selector.explain(spectrum).best.rss == pytest.approx(result.rss[row])


@pytest.mark.parametrize("distance", [0, 1e-12, 1e-9])
def test_a_baseline_beside_candidates_that_nearly_coincide(distance):
    library = scenes.bands(7, M)
    spectra = scenes.mixtures(library[:6], N, snr=(10, 1e4)) + 1e3
    library[6] = scenes.twin(library[1] - 2 * library[2] + 0.5, distance)
    for given in (spectra, with_gaps(spectra)):
        check(given, library, "white", [np.eye(M)] * N, baseline=1, max_components=1)
