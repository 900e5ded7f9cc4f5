"""Seeded problems of odd shapes, with options combined at random."""

import numpy as np
import pytest

import specmdl
from oracles.subsets import Problem, assert_agrees


def draw(seed, counts, lengths):
    rng = np.random.default_rng(seed)
    count, m = rng.choice(counts), rng.choice(lengths)
    library = rng.standard_normal((count, m)) * rng.choice([0.05, 1]) + rng.choice([0, 1])
    amounts = rng.uniform(-0.3, 1, (70, count)) * (rng.random((70, count)) < 2 / count)
    spectra = amounts @ library + rng.standard_normal((70, m)) * 10 ** rng.uniform(-5, 0, (70, 1))
    choices = {
        "criterion": rng.choice(["aic", "aicc", "bic", "ric"]),
        "delta": rng.uniform(-6, 3),
        "max_components": rng.integers(0, 4),
        "nonnegative": True,
        "groups": rng.integers(0, 1 + count // 2, count),
        "always": [0],
        "baseline": rng.integers(0, 2),
    }
    return spectra, library, {name: value for name, value in choices.items() if rng.random() < 0.3}


@pytest.mark.parametrize("seed", range(60))
def test_exact_search_agrees_with_brute_force(seed):
    spectra, library, options = draw(seed, range(2, 10), [8, 9, 15, 33, 65, 71])
    problem = Problem(spectra, library, **options)
    assert_agrees(specmdl.select(spectra, library, noise="white", **options), problem.answer(problem.exact()))


@pytest.mark.parametrize("search", ["auto", "stepwise"])
@pytest.mark.parametrize("seed", range(40))
def test_a_spectrum_gets_the_same_fit_alone_as_among_others(seed, search):
    spectra, library, options = draw(seed, [1, 2, 5, 17, 33, 60, 140], [2, 3, 5, 12, 40, 67])
    spectra[1], spectra[2], spectra[3, ::3] = 0, np.nan, np.nan
    if "nonnegative" not in options:  # beside an exact fit, only rounding gives other amounts a sign
        spectra[4] = library[-1]
    if len(library) > 12 and library.shape[1] > 12:
        options.setdefault("max_components", 7)
    if not options.keys() & {"criterion", "delta"} and len(library) < 10:
        options["pfa"] = 0.01
    if library.shape[1] < 4:
        options.pop("always", None)
    selector = specmdl.Selector(library, search=search, evidence=len(library) < 20, noise="white", **options)
    together = selector.select(spectra)
    for row in range(8):
        alone = selector.select(spectra[row])
        for name in ["amounts", "errors", "code_length", "status", *["evidence"] * (len(library) < 20)]:
            np.testing.assert_array_equal(getattr(alone, name), getattr(together, name)[row], err_msg=name)


def test_evidence_without_room_for_a_model():
    library = np.eye(3, 12)
    result = specmdl.select(library[0] + 0.1, library, search="stepwise", max_components=0, evidence=True)
    np.testing.assert_array_equal(result.evidence, -np.inf)


def test_a_component_in_every_model_has_infinite_evidence():
    library = np.eye(3, 12)
    spectra = np.array([library[0] + 0.1, np.full(12, np.nan)])
    result = specmdl.select(spectra, library, always=[1], evidence=True)
    np.testing.assert_array_equal(result.evidence[:, 1], [np.inf, np.nan])


def test_an_exact_search_of_a_scene_that_would_take_days_is_refused():
    library = np.random.default_rng(0).random((100, 224))
    scene = np.broadcast_to(library[0], (3000, 3000, 224))
    with pytest.raises(ValueError, match=r"days.*max_components=[3-5]"):
        specmdl.select(scene, library, search="exact", max_components=6, noise="white", threads=1)
