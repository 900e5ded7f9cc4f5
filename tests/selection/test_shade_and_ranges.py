"""MESMA's shade and its limits on amounts hold inside the search."""

import numpy as np
import pytest

import specmdl
from oracles import scenes
from oracles.subsets import Problem
from specmdl import Status

LIBRARY = scenes.bands(8, 40)
SHADE = np.linspace(0.02, 0.2, 40)
LIMITS = {
    "amounts": {"amount_range": (-0.3, 0.7)},
    "positive amounts": {"amount_range": (0.25, 0.9)},
    "shade": {"shade": SHADE},
    "shade's range": {"shade": 0.0, "shade_range": (0.0, 0.8)},
    "all": {"shade": SHADE, "amount_range": (-0.05, 1.05), "shade_range": (-0.5, 0.8)},
}
OTHERS = scenes.constraints(8, 40)


@pytest.mark.parametrize("others", ["plain", "nonnegative", "groups", "always", "cubic", "together"])
@pytest.mark.parametrize("limits", LIMITS)
def test_the_best_allowed_model_is_found(check_every_way, limits, others):
    spectra, options = scenes.mixtures(LIBRARY, 120, most=3), LIMITS[limits] | OTHERS[others]
    problem = Problem(spectra, LIBRARY, **options)
    check_every_way(spectra, LIBRARY, problem.answer(problem.exact()), Status.OPTIMAL, **options)


@pytest.mark.parametrize("options", [{"search": "stepwise"}, {"pfa": 1e-3}, {"max_components": 12}])
def test_no_search_or_threshold_reports_amounts_beyond_the_limits(options):
    library = scenes.bands(60, 90)
    spectra = scenes.mixtures(library, 300, most=3, snr=(3, 100))
    result = specmdl.select(
        spectra, library, shade=0, amount_range=(-0.3, 0.8), shade_range=(0, 0.7), noise="white", **options
    )
    found = result.n_components > 0
    truth = scenes.amounts(300, 60, most=3)
    allowed = (truth.min(axis=1) > -0.3) & (truth.max(axis=1) < 0.8) & (abs(truth.sum(axis=1) - 0.65) < 0.35)
    assert found[allowed].mean() > 0.9
    assert -0.3 <= result.amounts.min() <= result.amounts.max() <= 0.8
    assert 0 <= result.shade[found].min() <= result.shade[found].max() <= 0.7


def test_the_shade_completes_the_model():
    spectrum = 0.5 * LIBRARY[1] + 0.2 * LIBRARY[6] + 0.3 * SHADE
    result = specmdl.select(spectrum, LIBRARY, shade=SHADE)
    assert result.shade == pytest.approx(0.3)
    np.testing.assert_allclose(result.fractions[[1, 6]], [5 / 7, 2 / 7])
    np.testing.assert_allclose(result.fitted(), spectrum, atol=1e-12)
    per_sample = specmdl.select(spectrum[None], LIBRARY, shade=SHADE, noise=np.full((1, 40), 2.0))
    np.testing.assert_allclose(per_sample.amounts[0], result.amounts)


def test_an_amount_on_a_limit_is_allowed():
    result = specmdl.select(LIBRARY, LIBRARY, shade=0, amount_range=(0, 1), shade_range=(0, None))
    np.testing.assert_array_equal(result.selected, np.eye(8))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"amount_range": 1}, r"give \(low, high\)"),
        ({"amount_range": "01"}, r"give \(low, high\)"),
        ({"amount_range": (1, 0)}, "low end must be under"),
        ({"amount_range": (np.nan, 1)}, "low end must be under"),
        ({"shade_range": (0, 1)}, "needs a shade"),
        ({"shade": np.ones(3)}, "on the 40 channels"),
        ({"shade": np.nan}, "NaN or infinite"),
    ],
)
def test_refusals(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        specmdl.Selector(LIBRARY, **options)
