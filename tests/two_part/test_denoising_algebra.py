"""The shortcuts for long axes and few spectra, against dense NumPy."""

import numpy as np
import pytest

from oracles import cubes
from specmdl.denoising.gaussian import Problem, evaluate
from specmdl.denoising.linalg import chain_solution, leading_vectors, lower_inverse
from specmdl.denoising.scatter import Covariance, Deviations
from specmdl.denoising.shapes import Autoregression, MovingAverage, Shape
from specmdl.denoising.whitening import Whitener

WHERE = np.delete(np.arange(200), [3, 47, 48, 120])
SIGMA = np.linspace(1, 2, len(WHERE))
SHAPES = [
    Shape(WHERE, SIGMA),
    Autoregression(WHERE, SIGMA, terms=np.array([0.7, -0.2])),
    MovingAverage(WHERE, SIGMA, terms=np.array([0.55, 0.1])),
]


def correlation(shape):
    return shape.correlation() if len(shape.terms) else np.eye(len(WHERE))


@pytest.mark.parametrize("shape", SHAPES)
def test_whitening_by_blocks_is_that_of_the_whole_factor(shape):
    whitener, eye, root = Whitener(shape), np.eye(len(WHERE)), np.linalg.cholesky(correlation(shape))
    assert np.allclose(whitener.loadings(eye), root.T)
    assert np.allclose(whitener.filters(eye), np.linalg.inv(root))
    assert np.allclose(whitener.whitened(eye), np.linalg.inv(root).T)
    assert np.allclose(whitener.own, np.linalg.inv(correlation(shape)).diagonal())
    assert whitener.log_determinant == pytest.approx(np.linalg.slogdet(correlation(shape))[1])
    assert np.allclose(lower_inverse(root) @ root, eye)


@pytest.mark.parametrize("shape", SHAPES)
def test_few_spectra_stand_for_their_covariance(shape):
    rng, n, m = np.random.default_rng(0), 40, len(WHERE)
    rows = (cubes.low_rank(n, m, 3, 10, rng) + rng.normal(size=(n, m))) / np.sqrt(n)
    scatters = Deviations(rows, np.full(m, 1e-12)), Covariance(rows.T @ rows + 1e-12 * np.eye(m))
    few, dense = (evaluate(Problem(scatter, n, WHERE, rank=3), shape) for scatter in scatters)
    assert few.length == pytest.approx(dense.length)
    assert np.allclose(few.in_view, dense.in_view)
    for fit in (few, dense):
        assert np.allclose(fit.excess(), (correlation(shape) @ dense.outside[1]).diagonal())
    inverse = np.linalg.inv(rows.T @ rows + 2 * np.eye(m))
    for scatter in scatters:
        for lag, band in enumerate(scatter.inverse_bands(2)):
            assert np.allclose(band, inverse.diagonal(lag), atol=1e-5)


@pytest.mark.parametrize("strongest", [10, 1e10])
def test_the_leading_vectors_span_what_lapack_s_do(strongest):
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(500, 500)))[0]
    values = np.concatenate([[strongest, 5, 5, 3], np.linspace(1.5, 0.5, 496)])
    vectors = leading_vectors(axes * values @ axes.T, values, 4)
    assert np.abs(vectors @ axes[:, 4:]).max() < 1e-5
    assert np.allclose(vectors @ vectors.T, np.eye(4))
    assert leading_vectors(axes * values @ axes.T, values, 20) is None


def test_the_chain_is_a_tridiagonal_system():
    own, links, right = np.random.default_rng(0).random((3, 9))
    steps = np.diff(np.eye(9), axis=0)
    matrix = np.diag(own) + steps.T * links[:8] @ steps
    assert np.allclose(matrix @ chain_solution(own, links[:8], right), right)
