"""The paper's formulas for one fixed model."""

import numpy as np
import pytest
from scipy.stats import binom

from oracles import single_model as oracle
from specmdl import nmdl

# (m, k, candidates)
MODELS = [
    (4, 1, 1),
    (4, 2, 3),
    (4, 3, 3),
    (5, 1, 8),
    (16, 8, 20),
    (16, 15, 20),
    (256, 1, 8),
    (256, 4, 8),
    (224, 111, 498),
    (4097, 2, 100),
    (100_000, 1, 8),
    (100_000, 5, 498),
    (100_000, 40, 10_000),
]

every_model = pytest.mark.parametrize("model", MODELS, ids=str)


def close_to(values):
    return pytest.approx(np.array(values, float), rel=1e-9, abs=0)


@every_model
@pytest.mark.parametrize("stirling", [False, True])
def test_code_length(model, stirling):
    glrts = [1e-250, 1e-12, 0.01, 0.5, 3, 40, 1e3, 1e7]
    expected = [oracle.delta_code_length(glrt, *model, stirling) for glrt in glrts]
    assert nmdl.delta_code_length(glrts, *model, stirling=stirling) == close_to(expected)


@every_model
@pytest.mark.parametrize("rate", [0.3, 1e-2, 1e-6, 1e-12, 1e-40, 1e-100])
def test_threshold_its_bounds_and_its_rate(model, rate):
    delta = float(nmdl.threshold(rate, *model))
    bounds = oracle.glrt_bounds(delta, *model)
    true_rate = oracle.pfa(*bounds, *model[:2])
    assert rate == close_to(true_rate)
    assert np.array(nmdl.glrt_bounds(delta, *model)) == close_to(bounds)
    assert nmdl.pfa(delta, *model) == close_to(true_rate)


@every_model
def test_the_rate_reaches_one_at_the_peak(model):
    peak = float(oracle.delta_code_length(oracle.peak(*model[:2]), *model))
    assert 0.9 < nmdl.pfa(peak - 1e-3, *model) < 1
    assert nmdl.pfa(peak + 1e-3, *model) == 1


@pytest.mark.parametrize(("m", "k"), [(4, 1), (16, 3), (64, 8)])
def test_the_rate_matches_simulation(m, k):
    rng, n = np.random.default_rng(m), 100_000
    design, noise = rng.standard_normal((m, k)), rng.standard_normal((m, n))
    glrt = m / 2 * np.log((noise**2).sum(axis=0) / np.linalg.lstsq(design, noise, rcond=None)[1])
    codes = nmdl.delta_code_length(glrt, m, k, 8)
    for rate in (0.3, 0.03, 0.003):
        low, high = binom.interval(0.9999, n, rate)
        assert low <= np.sum(codes < nmdl.threshold(rate, m, k, 8)) <= high


@pytest.mark.parametrize("function", ["delta_code_length", "glrt_bounds", "pfa", "threshold"])
def test_arguments_broadcast(function):
    function = getattr(nmdl, function)
    first, m, k = np.array([0.01, 0.2]), np.array([16, 64, 256]), np.array([1, 2, 3])
    one_by_one = [[function(value, *sizes, 8) for sizes in zip(m, k, strict=True)] for value in first]
    together = np.array(function(first[:, None], m, k, 8))
    np.testing.assert_array_equal(np.moveaxis(together, (-2, -1), (0, 1)), one_by_one)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0, 16, 1, 8), "pfa"),
        ((1.5, 16, 1, 8), "pfa"),
        ((0.1, 16, 0, 8), r"\bk\b"),
        ((0.1, 16, 1.5, 8), r"\bk\b"),
        ((0.1, 16, 9, 8), "n_candidates"),
        ((0.1, 4, 4, 8), r"\bm\b"),
    ],
)
def test_impossible_arguments_are_named(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        nmdl.threshold(*arguments)
