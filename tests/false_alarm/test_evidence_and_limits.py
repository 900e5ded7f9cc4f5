"""How sure a selection is, and how much of a component it takes to be found."""

import numpy as np
import pytest

import specmdl
from oracles import scenes
from oracles.subsets import CRITERIA, Problem

CONSTRAINTS = scenes.constraints(7, 40)


@pytest.mark.parametrize(
    ("criterion", "constraint"),
    [("nmdl", name) for name in CONSTRAINTS] + [(criterion, "plain") for criterion in CRITERIA[1:]],
)
def test_evidence_compares_the_best_models_with_and_without(criterion, constraint):
    library, options = scenes.bands(7, 40), CONSTRAINTS[constraint] | {"criterion": criterion}
    library[5] = scenes.twin(library[0], 0.02)
    spectra = scenes.mixtures(library, 200)
    problem, selector = (
        Problem(spectra, library, **options),
        specmdl.Selector(library, evidence=True, noise="white", **options),
    )
    expected = problem.evidence()
    for rows in (0, slice(1, 6), slice(None)):
        found = selector.select(spectra[rows]).evidence
        np.testing.assert_allclose(found[..., problem.free], expected[rows], rtol=1e-8, atol=1e-6)


def test_evidence_in_a_large_library_with_a_cap():
    library = scenes.bands(24, 20)
    spectra = scenes.mixtures(library, 100, snr=(0.5, 1e6), most=3)
    result = specmdl.select(spectra, library, max_components=3, evidence=True)
    np.testing.assert_allclose(
        result.evidence, Problem(spectra, library, max_components=3).evidence(), atol=1e-6
    )


@pytest.mark.parametrize("options", [{}, {"nonnegative": True, "groups": list("abcdefghijklm") * 6}])
def test_evidence_among_more_subsets_than_one_tape_holds(options):
    library = scenes.bands(78, 90)
    spectra = scenes.mixtures(library, 40, snr=(1, 100), most=3)
    found = specmdl.select(spectra, library, max_components=3, evidence=True, noise="white", **options)
    # Sigmas of their own send spectra through a search for each candidate instead.
    ones = np.ones_like(spectra)
    searched = specmdl.select(spectra, library, max_components=3, evidence=True, noise=ones, **options)
    np.testing.assert_allclose(found.evidence, searched.evidence, atol=1e-6)


def test_evidence_and_selection_do_not_disturb_each_other():
    library = scenes.bands(7, 40)
    spectra = scenes.mixtures(library, 200)
    both = specmdl.select(spectra, library, pfa=1e-4, noise="white", evidence=True)
    np.testing.assert_array_equal(
        both.amounts, specmdl.select(spectra, library, pfa=1e-4, noise="white").amounts
    )
    np.testing.assert_allclose(both.evidence, Problem(spectra, library).evidence(), atol=1e-6)


def test_explain_names_the_rival_of_a_doubtful_member_only():
    library = scenes.bands(7, 40)
    library[5] = scenes.twin(library[0], 1e-3)
    spectrum = library[0] + library[3] + 0.02 * np.random.default_rng(0).standard_normal(40)
    explanation = specmdl.Selector(specmdl.Library(library, list("abcdefg"))).explain(spectrum)
    assert explanation.rivals == ({"a": "f"} if "a" in explanation.best.names else {"f": "a"})


@pytest.mark.parametrize("probability", [0.5, 0.9])
@pytest.mark.parametrize(
    ("m", "width", "options"),
    [
        (64, 0.04, {}),
        (64, 0.04, {"criterion": "bic"}),
        (64, 0.04, {"pfa": 1e-6, "nonnegative": True}),
        (16, 0.04, {"pfa": 1e-3, "baseline": 2}),
        pytest.param(64, 0.2, {"pfa": 1e-2}, id="look-alikes"),
    ],
)
def test_a_component_at_its_detection_limit_is_found_that_often(m, width, options, probability):
    """Four standard errors of 4,000 draws are 0.03, and the limit itself may be off by 0.02."""
    library, sigma = 1e-20 * scenes.bands(6, m, width=width), 0.3
    selector = specmdl.Selector(library, noise="white", **options)
    limits = selector.detection_limits(sigma, probability=probability)
    noise = sigma * np.random.default_rng(0).standard_normal((4000, 1, m))
    selected = selector.select(limits[:, None] * library + noise).selected
    np.testing.assert_allclose(selected.mean(axis=0).diagonal(), probability, atol=0.05)


@pytest.mark.parametrize(
    ("sigma", "probability", "message"),
    [(-1, 0.9, "sigma"), (np.nan, 0.9, "sigma"), (1, 0, "probability"), (1, 90, "probability")],
)
def test_detection_limits_refuse_bad_arguments(sigma, probability, message):
    with pytest.raises(ValueError, match=message):
        specmdl.Selector(scenes.bands(6, 16)).detection_limits(sigma, probability=probability)
