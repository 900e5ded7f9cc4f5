"""What a result and an explanation hold."""

from itertools import combinations

import numpy as np
import pytest
from numpy.polynomial.legendre import legvander

import specmdl
from benches import workloads
from oracles import scenes
from oracles.subsets import Problem

LIBRARY = scenes.bands(7, 40)
SPECTRA = scenes.mixtures(LIBRARY, 60)
CONSTRAINTS = scenes.constraints(7, 40)


@pytest.mark.parametrize("criterion", ["nmdl", "aicc"])
@pytest.mark.parametrize("constraint", ["plain", "nonnegative", "groups", "always", "strict", "together"])
def test_explain_ranks_the_models_of_each_size(constraint, criterion):
    options = CONSTRAINTS[constraint] | {"criterion": criterion}
    problem = Problem(SPECTRA[:12], LIBRARY, **options)
    selector = specmdl.Selector(specmdl.Library(LIBRARY, list("abcdefg")), noise="white", **options)
    for i, best in enumerate(problem.exact()):
        explanation = selector.explain(SPECTRA[i], runners_up=3)
        assert explanation.best.indices == best
        assert explanation.best.code_length == pytest.approx(problem.code(best)[i], abs=1e-7)
        for size in range(1, 8):
            ranked = sorted((problem.rss(model)[i], model) for model in combinations(problem.free, size))
            found = explanation.by_size.get(size, [])
            assert [model.indices for model in found] == [model for rss, model in ranked[:4] if rss < np.inf]
            for model in found:
                assert list(model.names) == ["abcdefg"[j] for j in model.indices]
                assert model.rss == pytest.approx(problem.rss(model.indices)[i], rel=1e-8)
                assert model.code_length == pytest.approx(problem.code(model.indices)[i], abs=1e-7)
                np.testing.assert_allclose(model.amounts, problem.fit(model.indices)[0][i, problem.b :])


@pytest.mark.parametrize("axis", [None, np.geomspace(400, 2500, 40)], ids=["channel number", "uneven axis"])
def test_baseline_is_a_legendre_series_over_the_axis(axis):
    position = np.arange(40) if axis is None else axis
    terms = legvander(2 * (position - position[0]) / np.ptp(position) - 1, 2).T
    coefficients, amounts = np.random.default_rng(0).normal(size=(20, 3)), scenes.amounts(20, 7)
    result = specmdl.select(amounts @ LIBRARY + coefficients @ terms, LIBRARY, baseline=2, axis=axis)
    np.testing.assert_allclose(result.baseline, coefficients, atol=1e-10)
    np.testing.assert_allclose(result.amounts, amounts, atol=1e-10)


def test_fitted_and_residuals_include_the_fixed_terms():
    cube = SPECTRA.reshape(6, 10, 40) + 5
    result = specmdl.select(cube, LIBRARY, baseline=0, always=[3])
    np.testing.assert_allclose(result.fitted(), result.amounts @ LIBRARY + result.baseline)
    np.testing.assert_allclose(result.residuals(cube), cube - result.fitted(), atol=1e-12)
    np.testing.assert_allclose((result.residuals(cube) ** 2).sum(axis=-1), result.rss)


def test_fractions_are_amounts_that_sum_to_one():
    result = specmdl.select(SPECTRA, LIBRARY, nonnegative=True)
    found = result.n_components > 0
    assert 0 < found.sum() < len(SPECTRA)
    amounts = result.amounts[found]
    np.testing.assert_allclose(result.fractions[found], amounts / amounts.sum(axis=1, keepdims=True))


def test_names_groups_and_ranges_mean_what_indices_labels_and_masks_do():
    axis, groups = np.arange(400.0, 800, 10), list("xyzxyzw")
    library = specmdl.Library(LIBRARY, list("abcdefg"), axis=axis, groups=groups)
    named = specmdl.select(SPECTRA, library, always=["c"], groups=True, channels=[(415, 565), (615, 900)])
    mask = (axis > 415) & (axis < 565) | (axis > 615)
    plain = specmdl.select(SPECTRA, LIBRARY, always=[2], groups=groups, channels=mask)
    np.testing.assert_array_equal(named.amounts, plain.amounts)


def test_a_library_on_another_axis_is_resampled():
    library = specmdl.Library(scenes.bands(7, 300), axis=np.linspace(390, 810, 300))
    axis = np.arange(400.0, 800, 10)
    amounts = scenes.amounts(20, 7)
    result = specmdl.select(amounts @ library.resample(axis).spectra, library, axis=axis)
    np.testing.assert_allclose(result.amounts, amounts, atol=1e-10)


@pytest.mark.parametrize("name", ["bands", "random", "gases"])
def test_under_six_percent_of_blank_spectra_report_a_component(request, name):
    rng = np.random.default_rng(0)
    if name == "gases":
        request.getfixturevalue("data")
        library = workloads.load(name).library
    else:
        library = scenes.bands(8, 256) if name == "bands" else rng.standard_normal((8, 256))
    result = specmdl.select(rng.standard_normal((20_000, 256)), library)
    assert 0.01 < np.mean(result.n_components > 0) < 0.06


def test_a_few_spectra_from_a_mapped_file_keep_it_from_being_replaced(tmp_path):
    library, path = np.random.default_rng(0).random((2, 20)), tmp_path / "in.npz"
    library.tofile(path)
    result = specmdl.select(np.asarray(np.memmap(path, np.float64, "r", shape=(2, 20))), library)
    with pytest.raises(ValueError, match="would change the input"):
        result.save(path, overwrite=True)
