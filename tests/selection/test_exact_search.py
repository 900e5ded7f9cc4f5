"""Exact search finds what fitting every subset finds."""

import numpy as np
import pytest

from oracles import scenes
from oracles.subsets import CRITERIA, Problem, least_of_each_size
from specmdl import Status

CONSTRAINTS = scenes.constraints(7, 40)
N = 333

every_criterion = pytest.mark.parametrize("criterion", CRITERIA)
either_sign = pytest.mark.parametrize("nonnegative", [False, True])


@pytest.fixture
def check(check_every_way):
    def check(spectra, library, shortlist=None, **options):
        problem = Problem(spectra, library, **options)
        answer = problem.answer(problem.exact(shortlist))
        check_every_way(spectra, library, answer, Status.OPTIMAL, search="exact", **options)
        return answer

    return check


@every_criterion
@pytest.mark.parametrize("constraint", CONSTRAINTS)
def test_every_criterion_under_every_constraint(check, criterion, constraint):
    library = scenes.bands(7, 40)
    check(scenes.mixtures(library, N), library, criterion=criterion, **CONSTRAINTS[constraint])


@pytest.mark.parametrize("constraint", ["plain", "nonnegative", "cubic", "always", "cap"])
def test_estimated_delta(check, constraint):
    library = scenes.bands(7, 40)
    check(scenes.mixtures(library, N), library, delta="estimated", **CONSTRAINTS[constraint])


@every_criterion
@pytest.mark.parametrize("count", [1, 2, 3, 5, 9])
def test_small_libraries(check, count, criterion):
    library = scenes.bands(count, 23)
    check(scenes.mixtures(library, N, seed=count), library, criterion=criterion)


@pytest.mark.parametrize(
    ("count", "options"),
    [
        (11, {"criterion": "aic", "nonnegative": True}),
        (12, {"nonnegative": True, "baseline": 0}),
        (13, {"criterion": "bic", "groups": list("abcdefgabcdaa")}),
        (14, {}),
    ],
)
def test_all_sizes_of_a_dozen_candidates(check, count, options):
    library = scenes.bands(count, 37)
    check(scenes.mixtures(library, 100, seed=count), library, **options)


@pytest.mark.parametrize("width", [0.02, 0.15])
def test_twenty_candidates_with_weak_signals(check, width):
    library = scenes.bands(20, 60, width=width)
    spectra = scenes.mixtures(library, 14, snr=(0.5, 10))
    shortlist = sorted({model for spectrum in spectra for model in least_of_each_size(spectrum, library)})
    for criterion in CRITERIA:
        check(spectra, library, shortlist, criterion=criterion)


@pytest.mark.parametrize(
    ("count", "m", "options"),
    [
        (40, 64, {"max_components": 3}),
        (30, 20, {"max_components": 3, "nonnegative": True, "groups": list("abcde") * 6}),
        (40, 16, {"max_components": 2, "criterion": "bic", "baseline": 1}),
        (17, 12, {"max_components": 4, "criterion": "ric", "nonnegative": True}),
        (70, 33, {"max_components": 1}),
    ],
)
def test_large_libraries_with_a_cap(check, count, m, options):
    library = scenes.bands(count, m)
    check(scenes.mixtures(library, 100, most=4), library, **options)


@pytest.mark.parametrize("criterion", ["nmdl", "aic", "aicc", "bic"])
@pytest.mark.parametrize(
    ("count", "m", "options"),
    [(8, 9, {}), (8, 8, {}), (8, 10, {"baseline": 1}), (9, 7, {}), (8, 6, {"max_components": 8})],
)
def test_size_cap_with_few_channels(check, count, m, options, criterion):
    library = scenes.bands(count, m)
    check(scenes.mixtures(library, N), library, criterion=criterion, **options)


@either_sign
@pytest.mark.parametrize("criterion", ["nmdl", "aic", "cp"])
@pytest.mark.parametrize("distance", [1e-2, 1e-3, 1e-4, 1e-5])
def test_near_duplicates(check, distance, criterion, nonnegative):
    library = scenes.bands(7, 40)
    library[[5, 2]] = scenes.twin(library[[0, 3]], distance)
    spectra = scenes.mixtures(library, N, snr=(1, 1e8))
    answer = check(spectra, library, criterion=criterion, nonnegative=nonnegative)
    assert answer.selected[:, [0, 5]].all(axis=1).any()


@pytest.mark.parametrize("criterion", ["nmdl", "aic", "bic"])
def test_the_better_of_two_dependent_twins_is_chosen(check, criterion):
    library = scenes.bands(7, 40)
    library[5] = scenes.twin(library[1], 1e-9)
    answer = check(scenes.mixtures(library, N), library, criterion=criterion)
    assert answer.selected[:, [1, 5]].any(axis=0).all()


@every_criterion
@either_sign
def test_duplicates_yield_to_the_lower_index(check, criterion, nonnegative):
    library = scenes.bands(7, 40)
    library[4], library[6] = library[1], 3 * library[2]
    answer = check(scenes.mixtures(library, N), library, criterion=criterion, nonnegative=nonnegative)
    assert not answer.selected[:, [4, 6]].any()


@every_criterion
@either_sign
def test_dependent_triples(check, criterion, nonnegative):
    library = scenes.bands(7, 40)
    library[3] = 0.7 * library[0] + 0.4 * library[5]
    check(scenes.mixtures(library, N), library, criterion=criterion, nonnegative=nonnegative)


@every_criterion
@pytest.mark.parametrize("baseline", [None, 2])
@pytest.mark.parametrize(("spectra_type", "library_type"), [("f8", "f8"), ("f4", "f8"), ("f8", "f4")])
def test_noise_free_mixtures_give_their_components(check, spectra_type, library_type, baseline, criterion):
    library, amounts = scenes.bands(7, 40), scenes.amounts(100, 7)
    spectra = (amounts @ library + (0 if baseline is None else 30)).astype(spectra_type)
    answer = check(spectra, library.astype(library_type), criterion=criterion, baseline=baseline)
    np.testing.assert_array_equal(answer.selected, amounts != 0)


@every_criterion
@either_sign
@pytest.mark.parametrize("snr", [1e6, 1e9])
def test_high_signal_to_noise(check, snr, criterion, nonnegative):
    library = scenes.bands(8, 40)
    spectra = scenes.mixtures(library, N, snr=(snr, snr))
    check(spectra, library, criterion=criterion, nonnegative=nonnegative)


@pytest.mark.parametrize("snr", [1e6, 1e9])
def test_high_signal_to_noise_in_a_large_library(check, snr):
    library = scenes.bands(22, 40)
    check(scenes.mixtures(library, 100, snr=(snr, snr), most=2), library, criterion="bic", max_components=3)


def test_weak_components_on_a_huge_baseline(check):
    library = scenes.bands(7, 40)
    check(scenes.mixtures(library, N) + 1e6 * np.linspace(1, 2, 40), library, baseline=1)


@pytest.mark.parametrize("options", [{}, {"criterion": "cp", "baseline": 1, "always": [3]}])
@pytest.mark.parametrize(
    ("spectra_unit", "library_unit"),
    [
        *((unit, unit) for unit in (1e-46, 1e20, 1e-200, 1e200)),
        *((1.0, unit) for unit in (1e-46, 1e20, 1e-200, 1e200)),
        (1e20, 1e-46),
        (1.0, np.logspace(-46, 20, 7)),
        (np.logspace(-200, 200, N), 1.0),
    ],
)
def test_units_do_not_matter(check_every_way, spectra_unit, library_unit, options):
    library = scenes.bands(7, 40)
    spectra = scenes.mixtures(library, N)
    problem = Problem(spectra, library, **options)
    answer = problem.answer(problem.exact())
    rows, columns = np.reshape(spectra_unit, (-1, 1)), np.reshape(library_unit, (-1, 1))
    with np.errstate(over="ignore"):
        rss = answer.rss * spectra_unit * spectra_unit
    ratio = rows / columns.T
    answer = answer._replace(amounts=answer.amounts * ratio, errors=answer.errors * ratio, rss=rss)
    check_every_way(spectra * rows, library * columns, answer, Status.OPTIMAL, search="exact", **options)


@pytest.mark.parametrize(("count", "m"), [(5, 4099), (26, 2049)])
def test_spectra_longer_than_one_panel(check, count, m):
    library = scenes.bands(count, m)
    check(scenes.mixtures(library, 12, most=2), library, max_components=2)
