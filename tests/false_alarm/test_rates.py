"""The rate asked is the rate obtained. The benchmarks hold the whole grid, with many more draws.

Counts are Poisson, and a bound is one that a rate just within its promise would break once in 1,000 seeds.
"""

import pickle

import numpy as np
import pytest
from scipy.stats import beta, poisson

import specmdl
from benches import workloads
from oracles import scenes

CONSTRAINTS = {
    "plain": {},
    "nonnegative": {"nonnegative": True},
    "groups": {"groups": list("aabbccdd")},
    "baseline": {"baseline": 2},
    "together": {"nonnegative": True, "groups": list("aabbccdd"), "baseline": 2},
}

every_search = pytest.mark.parametrize("search", ["exact", "stepwise"])


@pytest.fixture(scope="module")
def noise():
    return np.random.default_rng(0).standard_normal(32_000_000, np.float32)


def assert_rate_holds(noise, library, pfa, alarms, **options):
    """Within 15%, on as many blank spectra as should give `alarms`."""
    n, m = round(alarms / pfa), library.shape[1]
    result = specmdl.select(noise[: n * m].reshape(n, m), library, pfa=pfa, noise="white", **options)
    found = np.count_nonzero(result.n_components)
    assert poisson.ppf(0.001, 0.85 * alarms) <= found <= poisson.ppf(0.999, 1.15 * alarms)


@every_search
@pytest.mark.parametrize("constraint", CONSTRAINTS)
@pytest.mark.parametrize(("m", "pfa", "alarms"), [(16, 1e-2, 1000), (16, 1e-3, 400), (256, 1e-2, 500)])
def test_blank_spectra(noise, m, pfa, alarms, constraint, search):
    assert_rate_holds(noise, scenes.bands(8, m), pfa, alarms, search=search, **CONSTRAINTS[constraint])


@pytest.mark.parametrize(("search", "constraint"), [("exact", "plain"), ("stepwise", "together")])
def test_one_in_ten_thousand(noise, search, constraint):
    assert_rate_holds(noise, scenes.bands(8, 16), 1e-4, 200, search=search, **CONSTRAINTS[constraint])


def test_more_candidates_than_channels(noise):
    assert_rate_holds(noise, scenes.bands(13, 10), 1e-2, 400)


@pytest.mark.usefixtures("data")
@pytest.mark.parametrize("name", ["gases", "minerals-20", "minerals-100", "classes", "minerals-498"])
def test_real_libraries(noise, name):
    workload = workloads.load(name)
    assert_rate_holds(noise, workload.library, 1e-2, 200, **workload.options)


@pytest.mark.parametrize("nonnegative", [False, True])
@pytest.mark.parametrize("m", [16, 256])
@pytest.mark.parametrize("pfa", [1e-6, 1e-9, 1e-12])
def test_the_far_tail_where_it_is_known(pfa, m, nonnegative):
    """Of 8 orthogonal candidates two hardly ever pass at once, so the rate is 8 times that of one."""
    tails = np.array([0.85, 1.15]) * pfa / 8 * (2 if nonnegative else 1)
    unexplained = beta.ppf(tails, (m - 1) / 2, 1 / 2)
    spectra = np.sqrt([1 - unexplained, unexplained]).T @ np.eye(m)[[0, -1]]
    options = {"max_components": 1, "nonnegative": nonnegative, "noise": "white"}
    assert list(specmdl.select(spectra, np.eye(8, m), pfa=pfa, **options).n_components) == [1, 0]


def test_pixels_with_their_own_channels_do_not_exceed_the_rate(noise):
    spectra = noise[: 40_000 * 32].reshape(-1, 32).copy()
    spectra[::2, ::2] = spectra[1::2, 20:] = np.nan
    result = specmdl.select(spectra, scenes.bands(8, 32), pfa=1e-2, noise="white")
    assert 400 / 10 < np.count_nonzero(result.n_components) <= poisson.ppf(0.999, 1.15 * 400)


@pytest.mark.parametrize(
    ("m", "options"),
    [(16, {}), (64, {}), (64, {"nonnegative": True}), (64, {"search": "stepwise", "baseline": 1})],
)
@pytest.mark.parametrize("pfa", [1e-2, 1e-3])
def test_absent_components_seldom_join_those_present(pfa, m, options):
    library, n = scenes.bands(8, m, width=0.06), 40_000
    selector = specmdl.Selector(library, pfa=pfa, noise="white", **options)
    for present in (1, 2, 3):
        for snr_db in (10, 50):
            sample = workloads.mixtures(library, n, sizes=[present], seed=present, snr_db=snr_db)
            result = selector.select(sample.spectra)
            complete = (result.selected >= sample.truth).all(axis=1)
            extra = np.sum(complete & (result.n_components > present))
            assert extra <= poisson.ppf(0.999, 1.3 * pfa * n), (present, snr_db)
            assert snr_db < 50 or complete.mean() > 0.9


def test_calibration_is_repeatable_and_falls_with_the_rate():
    library = scenes.bands(8, 32)

    def delta(selector):
        return selector.select(library[0]).delta

    selectors = [specmdl.Selector(library, pfa=pfa, noise="white") for pfa in (1e-2, 1e-6, 1e-12)]
    assert delta(selectors[0]) > delta(selectors[1]) > delta(selectors[2])
    assert delta(pickle.loads(pickle.dumps(selectors[1]))) == delta(selectors[1])
    for threads in (1, 3):
        again = specmdl.Selector(library, pfa=1e-6, noise="white", threads=threads)
        assert delta(again) == delta(selectors[1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"pfa": pfa}, "pfa") for pfa in (0, 1, -0.1, 5, np.nan, "1e-3")),
        ({"delta": -3.0}, "(?s)(?=.*pfa).*delta"),
        ({"criterion": "bic"}, "(?si)(?=.*pfa).*nmdl"),
        ({"noise": "auto"}, "(?s)(?=.*sample=).*noise="),
    ],
)
def test_a_rate_that_cannot_be_promised_is_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        specmdl.Selector(scenes.bands(8, 32), **{"pfa": 1e-3, "noise": "white"} | options)
