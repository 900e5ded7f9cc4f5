"""The forward search, and the default search where the best model cannot be proven."""

import numpy as np
import pytest

import specmdl
from benches import workloads
from oracles import scenes
from oracles.subsets import CRITERIA, Problem, assert_agrees
from specmdl import Status

CONSTRAINTS = scenes.constraints(7, 40) | {"estimated": {"delta": "estimated"}}


@pytest.fixture
def check(check_every_way):
    def check(spectra, library, **options):
        problem = Problem(spectra, library, **options)
        answer = problem.answer(problem.stepwise())
        check_every_way(spectra, library, answer, Status.UNPROVEN, search="stepwise", **options)

    return check


@pytest.mark.parametrize(
    ("criterion", "constraint"),
    [("nmdl", name) for name in CONSTRAINTS]
    + [(criterion, name) for criterion in CRITERIA[1:] for name in ("plain", "lenient", "together")],
)
def test_stepwise_adds_the_best_candidate_while_the_code_falls(check, criterion, constraint):
    library = scenes.bands(7, 40)
    check(scenes.mixtures(library, 120), library, criterion=criterion, **CONSTRAINTS[constraint])


@pytest.mark.parametrize("options", [{}, {"criterion": "bic", "nonnegative": True}])
def test_stepwise_with_more_candidates_than_channels(check, options):
    library = scenes.bands(40, 24)
    check(scenes.mixtures(library, 25, most=4), library, **options)


@pytest.mark.parametrize("snr", [(1, 100), (1e6, 1e9), (1e16, 1e16)])
def test_stepwise_with_duplicates_and_little_noise(check, snr):
    library = scenes.bands(8, 40)
    library[4], library[6] = library[1], scenes.twin(library[2], 1e-4)
    check(scenes.mixtures(library, 120, snr=snr, most=4), library)


def test_default_search_is_exact_for_a_small_library():
    library = scenes.bands(9, 40, width=0.2)
    spectra = scenes.mixtures(library, 200)
    problem, result = Problem(spectra, library), specmdl.select(spectra, library)
    assert_agrees(result, problem.answer(problem.exact()))
    np.testing.assert_array_equal(result.status, Status.OPTIMAL)


@pytest.mark.parametrize("constraint", ["plain", "nonnegative", "groups", "always", "cubic", "strict"])
def test_default_search_of_a_large_library_improves_on_stepwise(constraint):
    library, options = scenes.bands(150, 64), scenes.constraints(150, 64)[constraint]
    spectra = scenes.mixtures(library, 150, snr=(1, 300), most=5)
    result = specmdl.select(spectra, library, noise="white", **options)
    gain = (
        specmdl.select(spectra, library, noise="white", search="stepwise", **options).code_length
        - result.code_length
    )
    assert gain.min() > -1e-8
    assert gain.max() > 1

    # A model that breaks a constraint has an infinite code length here.
    problem = Problem(spectra, library, **options)
    chosen = [tuple(j for j in problem.free if row[j]) for row in result.selected]
    assert_agrees(result, problem.answer(chosen))
    assert (result.status == Status.UNPROVEN).any()


@pytest.mark.usefixtures("data")
def test_default_search_recovers_more_mineral_mixtures_than_stepwise():
    workload = workloads.load("minerals-498")
    sample = workload.sample(400)
    default, stepwise = (
        specmdl.select(sample.spectra, workload.library, search=search) for search in ("auto", "stepwise")
    )
    assert (default.code_length < stepwise.code_length + 1e-8).all()
    recovered = [(result.selected == sample.truth).all(axis=1).sum() for result in (default, stepwise)]
    assert recovered[0] > 1.1 * recovered[1]


@pytest.mark.parametrize(
    ("options", "snr"),
    [
        (options, snr)
        for options in ({}, {"nonnegative": True, "baseline": 0})
        for snr in ((3, 300), (1e4, 1e7))
    ]
    + [({}, (1e16, 1e16))],  # beside an exact fit, only rounding gives other amounts a sign
)
def test_stepwise_tells_apart_candidates_that_single_precision_cannot(check, options, snr):
    library = 5 + scenes.bands(45, 30)
    library[1::3] = [scenes.twin(row, 3e-5, seed=seed) for seed, row in enumerate(library[::3])]
    check(scenes.mixtures(library, 12, snr=snr, most=2), library, max_components=4, **options)
