import numpy as np
import pytest

import specmdl
from oracles import two_part as oracle
from specmdl import codes


@pytest.fixture
def problem():
    rng = np.random.default_rng(0)
    observed = 1 + rng.normal(size=(3, 7, 45))
    fits = [observed + rng.normal(0, s, observed.shape).cumsum(axis=-1) for s in (0.3, 0.02)]
    observed[rng.random(observed.shape) < 0.02] = np.nan
    return observed, fits


def test_the_integer_code_is_a_prefix_code():
    assert 0.75 < np.exp2(-codes.integer_bits(np.arange(1, 2**20))).sum() <= 1
    assert np.exp2(-codes.real_bits(np.arange(-(2**18), 2**18), 1)).sum() <= 1
    numbers = [1, 2, 3, 4, 5, 16, 17, 65536, 65537, 10**15, 10**30]
    assert [codes.integer_bits(n) for n in numbers] == pytest.approx([oracle.log_star(n) for n in numbers])


def test_reals_match_the_oracle_and_are_never_negative():
    values = [0, 1e-9, -0.04, 0.06, -3.3, 1e7]
    assert codes.real_bits(values, 0.1) == pytest.approx([oracle.real(x, 0.1) for x in values])
    assert codes.real_bits(values, 0.1).min() > 1


SIGMA = np.linspace(0.1, 0.4, 45)
PARAMETERS = [[0.5, -2.0], [1.0, 0.0, 30.0, -0.004, 7.0]]
CASES = {
    "fitted": ({}, lambda y, f, p, ok: oracle.gaussian(y, f, len(p))),
    "known": ({"sigma": SIGMA}, lambda y, f, p, ok: oracle.gaussian(y, f, len(p), SIGMA[ok])),
    "absolute": (
        {"code": "threshold", "threshold": 0.1},
        lambda y, f, p, ok: oracle.threshold(y, f, len(p), 0.1),
    ),
    "relative": (
        {"code": "threshold", "threshold": 0.1, "relative": True, "word": 64},
        lambda y, f, p, ok: oracle.threshold(y, f, len(p), 0.1, True, 64),
    ),
    "universal": (
        {"code": "universal", "parameters": PARAMETERS, "precision": 0.01},
        lambda y, f, p, ok: oracle.universal(y, f, p, 0.01),
    ),
    "tolerant": (
        {"code": "tolerant", "sigma": SIGMA, "order": 3},
        lambda y, f, p, ok: (oracle.gaussian(y, f, len(p))[0], oracle.tolerant(y, f, SIGMA[ok], 3)),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_each_code_matches_its_oracle(problem, case, width):
    (observed, fits), (options, expected) = problem, CASES[case]
    ranking = specmdl.compare(observed, fits, [2, 5], **options)
    for *pixel, model in np.ndindex(3, 7, 2):
        y, fit = observed[*pixel], fits[model][*pixel]
        ok = np.isfinite(y)
        found = ranking.model_bits[*pixel, model], ranking.data_bits[*pixel, model]
        assert found == pytest.approx(expected(y[ok], fit[ok], PARAMETERS[model], ok), rel=1e-9)
    assert np.array_equal(ranking.best, ranking.total_bits.argmin(axis=-1))


@pytest.mark.parametrize("code", ["gaussian", "tolerant"])
@pytest.mark.parametrize("unit", [1e-200, 1e-46, 1e200])
def test_differences_do_not_depend_on_units(problem, code, unit):
    observed, fits = problem
    plain = specmdl.compare(observed, fits, [2, 5], code=code)
    scaled = specmdl.compare(observed * unit, [fit * unit for fit in fits], [2, 5], code=code)
    assert np.diff(scaled.total_bits) == pytest.approx(np.diff(plain.total_bits), abs=1e-6)


def test_failed_fits_never_win_and_empty_pixels_have_no_best(problem):
    observed, fits = problem
    observed[0, 0] = np.nan
    fits[1][1, 1, :5] = np.nan
    ranking = specmdl.compare(observed, fits, [2, 5])
    assert (ranking.best[0, 0], ranking.best[1, 1], ranking.best[2, 2]) == (-1, 0, 1)
    assert "3 x 7" in repr(ranking)


@pytest.mark.parametrize("dtype", ["f4", ">f8"])
def test_of_exact_fits_the_smallest_wins(dtype):
    x = np.linspace(-1, 1, 50)
    y = (1 + 2 * x - x**2).astype(dtype)
    fits = [np.polyval(np.polyfit(x, y.astype(float), degree), x) for degree in range(8)]
    assert specmdl.compare(y, fits, range(1, 9)).best == 2
    assert specmdl.compare(0 * y, [0 * y, 0 * y], [3, 0]).best == 1


@pytest.mark.parametrize("case", CASES)
def test_a_fit_fails_only_where_there_are_data(problem, case):
    observed, fits = problem
    expected = specmdl.compare(observed, fits, [2, 5], **CASES[case][0]).data_bits.copy()
    fits[0][np.isnan(observed)] = np.inf
    fits[0][0, 0], fits[1][2, 3], expected[0, 0, 0], expected[2, 3, 1] = np.nan, np.inf, np.inf, np.inf
    assert np.array_equal(specmdl.compare(observed, fits, [2, 5], **CASES[case][0]).data_bits, expected)


def test_a_fit_that_dwarfs_the_data_has_a_finite_length():
    y, fit = np.full(9, 1e-200), np.linspace(1, 2, 9)
    assert codes.data_bits(y, fit).bits == pytest.approx(oracle.gaussian(y, fit, 1)[1])


def test_stokes_parameters_share_one_model(problem):
    observed, fits = problem[0][:, :4], [fit[:, :4] for fit in problem[1]]
    sigma = np.array([[0.1], [np.inf], [np.inf], [0.2]])
    ranking = specmdl.compare(observed, fits, [2, [5, 6, 7]], sigma=sigma, stokes=True)
    flat = [values[:, [0, 3]].reshape(3, 90) for values in (observed, *fits)]
    joined = specmdl.compare(flat[0], flat[1:], [2, [5, 6, 7]], sigma=np.repeat([0.1, 0.2], 45))
    assert ranking.total_bits == pytest.approx(joined.total_bits)


def test_layout_threads_and_masks_change_nothing():
    rng = np.random.default_rng(1)
    observed, fit, sigma = rng.uniform(1, 2, (3, 2, 3, 1500, 64))
    expected = codes.data_bits(np.where(observed > 1.99, np.nan, observed), fit, sigma=sigma, threads=1)
    masked = np.ma.masked_greater(np.asfortranarray(observed), 1.99)
    assert np.array_equal(codes.data_bits(masked, fit, sigma=sigma, threads=3), expected)
    assert specmdl.compare(np.empty((0, 5)), [np.empty((0, 5))], [1]).best.shape == (0,)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"code": "mdl"}, "must be one of"),
        ({"code": "threshold"}, "needs threshold="),
        ({"threshold": 1}, "does not use threshold="),
        ({"sigma": 0}, "must be positive"),
        ({"sigma": np.nan}, "no finite value"),
        ({"sigma": [1, 2]}, "does not suit"),
        ({"code": "universal", "precision": 1}, "needs parameters="),
        ({"code": "universal", "precision": 1, "parameters": [[1, 2]]}, "holds 2 values"),
        ({"n_parameters": [1, 2]}, "one for each model"),
        ({"n_parameters": [-1]}, "whole number"),
        ({"stokes": True}, "4, m"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        specmdl.compare(np.ones(5), [np.zeros(5)], **{"n_parameters": [1], **options})


@pytest.mark.parametrize("ending", ["npz", "nc"])
def test_a_ranking_is_saved_indexed_and_drawn(problem, tmp_path, ending):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    ranking = specmdl.compare(*problem, [2, 5])
    ranking.save(tmp_path / f"ranking.{ending}")
    loaded = specmdl.load(tmp_path / f"ranking.{ending}")
    assert np.array_equal(loaded.total_bits, ranking.total_bits)
    assert loaded[1, 2].best == ranking.best[1, 2] == ranking.to_xarray().best[1, 2]
    assert [len(one.plot().axes) for one in (ranking, ranking[0, 0])] == [2, 1]
    pyplot.close("all")
