"""Bad pixels get a status, useless candidates a reason, and bad arguments a clear error."""

import re

import numpy as np
import pytest

import specmdl
from oracles import scenes
from oracles.subsets import CRITERIA, Problem, assert_agrees
from specmdl import Status

LIBRARY = scenes.bands(7, 40)
SPECTRA = scenes.mixtures(LIBRARY, 60)

every_search = pytest.mark.parametrize("search", ["exact", "stepwise"])


def expected(spectra, library, search="exact", **options):
    problem = Problem(spectra, library, **options)
    return problem.answer(getattr(problem, search)())


@every_search
def test_bad_pixels_get_a_status_and_leave_the_rest_alone(search):
    spectra = SPECTRA.copy()
    spectra[1] = spectra[4, 3:] = np.nan
    spectra[2, 9], spectra[3] = np.inf, -np.inf
    result, clean = (
        specmdl.select(given, LIBRARY, baseline=1, search=search) for given in (spectra, SPECTRA)
    )
    assert list(result.status[1:5]) == [Status.NO_DATA] * 3 + [Status.TOO_FEW_CHANNELS]
    assert np.isnan(result.amounts[1:5]).all()
    assert not result.selected[1:5].any()
    np.testing.assert_array_equal(result.amounts[np.r_[0, 5:60]], clean.amounts[np.r_[0, 5:60]])


@pytest.mark.parametrize(("options", "b"), [({}, 0), ({"baseline": 1, "always": [0]}, 3)])
def test_two_channels_more_than_the_fixed_terms_are_enough(options, b):
    spectra = np.where(np.arange(40) < [[b + 1], [b + 2]], LIBRARY[3], np.nan)
    result = specmdl.select(spectra, LIBRARY, **options)
    assert list(result.status) == [Status.TOO_FEW_CHANNELS, Status.OPTIMAL]
    assert result.amounts[1, 3] == pytest.approx(1)


@every_search
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"criterion": "bic", "baseline": 2},
        {"nonnegative": True, "always": [1], "groups": list("abcabcd")},
    ],
)
def test_a_pixel_with_missing_channels_is_fitted_on_the_rest(options, search):
    masks = np.random.default_rng(0).random((5, 40)) >= [[0], [0.05], [0.2], [0.5], [0.7]]
    kind = np.arange(60) % 5
    spectra = np.where(masks[kind], SPECTRA, np.nan)
    answers = [expected(SPECTRA, LIBRARY, search, channels=mask, **options) for mask in masks]
    answer = answers[0]._make(np.array(field)[kind, np.arange(60)] for field in zip(*answers, strict=True))
    assert_agrees(specmdl.select(spectra, LIBRARY, search=search, noise="white", **options), answer)


def test_a_candidate_that_lies_in_a_pixels_missing_channels_is_not_selected():
    library, seen = LIBRARY.copy(), np.arange(40) >= 10
    library[2, seen] = 0
    result = specmdl.select(np.where(seen, SPECTRA, np.nan), library)
    assert_agrees(result, expected(SPECTRA, library, channels=seen))


def test_values_in_unused_channels_do_not_matter():
    spectra, library, used = SPECTRA.copy(), LIBRARY.copy(), ~np.isin(np.arange(40), [3, 20])
    library[5, 3] = np.nan
    spectra[::2, [3, 20]], spectra[1::4, [3, 20]] = np.inf, 1e300
    result = specmdl.select(spectra, library, channels=np.arange(40) != 20)
    assert_agrees(result, expected(SPECTRA, LIBRARY, channels=used))


@every_search
@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(("level", "baseline"), [(0, None), (0, 1), (7.3, 1)])
def test_a_spectrum_with_nothing_to_explain_selects_nothing(level, baseline, criterion, search):
    result = specmdl.select(
        np.full(40, level), LIBRARY, criterion=criterion, baseline=baseline, search=search
    )
    assert result.status in (Status.OPTIMAL, Status.UNPROVEN)
    assert (result.n_components, result.code_length) == (0, 0)
    np.testing.assert_array_equal(result.amounts, 0)


@every_search
def test_useless_candidates_are_named_and_never_selected(search):
    library = LIBRARY.copy()
    library[1], library[4], library[6] = 0, np.linspace(2, 5, 40), 2 * library[0] + 1
    options = {"baseline": 1, "always": [0], "delta": 50.0, "search": search}
    result = specmdl.select(SPECTRA, specmdl.Library(library, list("abcdefg")), noise="white", **options)
    assert set(result.excluded) == {"b", "e", "g"}
    assert "zero" in result.excluded["b"]
    assert "baseline" in result.excluded["e"]
    assert_agrees(result, expected(SPECTRA, library, **options))


@pytest.mark.parametrize("options", [{"max_components": 0}, {"always": range(7)}])
def test_with_nothing_to_choose_the_fixed_terms_are_still_fitted(options):
    options = {"always": [2]} | options
    assert_agrees(specmdl.select(SPECTRA, LIBRARY, **options), expected(SPECTRA, LIBRARY, **options))


def test_a_hopeless_exact_search_is_refused_with_a_cap_that_is_accepted():
    library = scenes.bands(200, 256)
    with pytest.raises(ValueError, match="max_components") as refusal:
        specmdl.select(np.random.default_rng(0).standard_normal(256), library, search="exact")
    cap = int(re.search(r"max_components\D*(\d+)", str(refusal.value))[1])
    assert 2 <= cap <= 8
    specmdl.Selector(library, search="exact", max_components=cap)


BAD_OPTIONS = {
    "criterion": ["mdl", 3],
    "search": ["greedy", 1],
    "delta": ["high", np.nan, [1, 2]],
    "max_components": [-1, 2.5, "3"],
    "nonnegative": ["no"],
    "groups": [["a", "b"], True, 3],
    "always": [[7], [-8], ["unknown"], [1.5]],
    "baseline": [-1, 1.5, "linear", 10**9, np.ones((2, 39)), np.full((1, 40), np.inf)],
    "channels": [np.ones(39, bool), np.zeros(40, bool), "all", [(1, 2, 3)]],
    "axis": [np.arange(39), np.full(40, np.nan)],
    "threads": [0, -2, 1.5, "2"],
    "nonegative": [True],
}


@pytest.mark.parametrize(
    ("name", "value"), [(name, value) for name, values in BAD_OPTIONS.items() for value in values]
)
def test_a_bad_option_is_named(name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        specmdl.select(SPECTRA, LIBRARY, **{name: value})


@pytest.mark.parametrize(
    ("spectra", "library", "options", "message"),
    [
        (SPECTRA, LIBRARY, {"criterion": "mdl"}, r"'mdl'.*aicc|aicc.*'mdl'"),
        (SPECTRA, LIBRARY, {"criterion": "bic", "delta": "estimated"}, "estimated"),
        (SPECTRA[:, :7], LIBRARY[:, :7], {"delta": "estimated"}, "estimated"),
        (SPECTRA[:, :8], LIBRARY[:, :8], {"criterion": "cp", "baseline": 0}, "(?i)cp"),
        (SPECTRA, LIBRARY[[0, 1, 0]], {"always": [0, 2]}, "always"),
        (SPECTRA[:, :39], LIBRARY, {}, "(?s)(?=.*39)(?=.*40).*axis="),
        (SPECTRA, LIBRARY.T, {}, "(?s)(?=.*7).*40"),
        (SPECTRA + 0j, LIBRARY, {}, "complex"),
        (SPECTRA.astype(str), LIBRARY, {}, "spectra"),
        (None, LIBRARY, {}, "spectra"),
        (1.0, LIBRARY, {}, "spectra"),
        (SPECTRA, LIBRARY[:0], {}, "library"),
        (SPECTRA, LIBRARY[None], {}, "library"),
        (SPECTRA, LIBRARY * np.nan, {}, "library"),
    ],
)
def test_an_impossible_request_says_why(spectra, library, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        specmdl.select(spectra, library, **options)


def test_options_are_keyword_only():
    with pytest.raises(TypeError, match="positional"):
        specmdl.select(SPECTRA, LIBRARY, "bic")
    with pytest.raises(TypeError, match="positional"):
        specmdl.Selector(LIBRARY, "bic")


@pytest.mark.parametrize(
    ("spectrum", "runners_up", "message"),
    [(SPECTRA, 2, "spectrum"), (SPECTRA[0, :39], 2, "39"), (SPECTRA[0], -1, "runners_up")],
)
def test_explain_refuses_bad_arguments(spectrum, runners_up, message):
    with pytest.raises(ValueError, match=message):
        specmdl.Selector(LIBRARY).explain(spectrum, runners_up=runners_up)
