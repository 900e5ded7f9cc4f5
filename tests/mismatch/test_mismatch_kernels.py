"""The kernels of the mismatch test against their references, at each vector width."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import specmdl
from oracles import mismatch as reference
from oracles import scenes
from oracles.mismatched_scenes import LIBRARY, MINOR, build_scene, draw_autoregression

pytestmark = pytest.mark.usefixtures("vector_width")


@pytest.mark.parametrize(("m", "gap_share"), [(61, 0), (150, 0), (250, 0.03)])
@pytest.mark.parametrize("nonnegative", [False, True])
@pytest.mark.parametrize("baseline", [None, 2])
def test_pruning_matches_reference(m, gap_share, nonnegative, baseline):
    rng, library = np.random.default_rng(m), scenes.bands(8, m, width=0.05)
    amounts = np.abs(scenes.amounts(40, 8, most=4)) * 10 ** rng.uniform(-1.5, 0, (40, 8))
    spectra = amounts @ library + 0.01 * draw_autoregression(rng, 0.95, (40, m))
    spectra[rng.random(spectra.shape) < gap_share] = np.nan
    options = {"nonnegative": nonnegative, "baseline": baseline}
    search, result = (
        specmdl.Selector(library, noise=noise, **options).select(spectra) for noise in ("white", "auto")
    )
    threshold = reference.compute_threshold(1e-4, 8 if nonnegative else 16)
    tested_rows = np.flatnonzero(result.misfit > 0)
    assert len(tested_rows) > 10
    assert (search.selected & ~result.selected).sum() > 20
    for row in tested_rows:
        is_valid = np.isfinite(spectra[row])
        terms = np.vander(np.linspace(-1, 1, m), 0 if baseline is None else baseline + 1).T[:, is_valid]
        spectrum, candidates = (
            reference.remove_span(x[..., is_valid], terms) for x in (spectra[row], library)
        )
        model, freedom = np.flatnonzero(search.selected[row]), is_valid.sum() - len(terms)
        expected = reference.prune_model(spectrum, candidates, model, freedom, threshold, nonnegative)
        if result.selected[row].sum() > np.count_nonzero(expected.amounts):
            # The weighted test added a component; it has its own reference below.
            assert result.selected[row, expected.amounts != 0].all()
            continue
        assert_allclose(result.amounts[row], expected.amounts, rtol=1e-8)
        assert_allclose(result.errors[row], expected.errors, rtol=1e-3)
        assert result.misfit[row] == pytest.approx(expected.misfit, rel=1e-6)
    assert_allclose(np.nansum(result.residuals(spectra) ** 2, axis=1), result.rss, rtol=1e-8)


def test_structure_test_matches_reference():
    rng, library = np.random.default_rng(0), scenes.bands(3, 100)
    noise = np.vstack([
        draw_autoregression(rng, 0.35, (100, 100)),
        rng.standard_t(4, (100, 100)),
        rng.standard_normal((100, 100)) * np.geomspace(1, 4, 100),
    ])  # fmt: skip
    spectra = library[0] + 0.01 * noise
    selector = specmdl.Selector(library, noise="white")
    scores = np.array(
        [reference.compute_structure_scores(row) for row in selector.select(spectra).residuals(spectra)]
    )
    flags = np.array(selector._engine.plan.measure_residuals(spectra))[:, :2]
    assert_array_equal(flags, scores > 3.5)
    assert ((flags.mean(axis=0) > 0.1) & (flags.mean(axis=0) < 0.6)).all()


def test_weighted_test_matches_reference():
    rng, channels = np.random.default_rng(1), np.arange(600)
    centers = np.array([[[100], [400]], [[250], [520]], [[170], [320]]])
    library = np.exp(-0.5 * ((channels - centers) / 4) ** 2).sum(axis=1)
    shifted = np.exp(-0.5 * ((channels - centers[0] - rng.choice([-0.7, 0.7], (10, 2, 1))) / 4) ** 2).sum(
        axis=1
    )
    spectra = shifted + 0.008 * library[1] + rng.normal(0, 0.002, (10, 600))
    result = specmdl.Selector(library, nonnegative=True, evidence=True).select(spectra)
    assert (result.selected == [True, True, False]).all()
    for row, spectrum in enumerate(spectra):
        amount, error, evidence = reference.fit_weighted_component(spectrum, library[:1], library[1])
        actual = result.amounts[row, 1], result.errors[row, 1], result.evidence[row, 1]
        assert_allclose(actual, [amount, error, evidence - reference.compute_threshold(1e-4, 3)], rtol=2e-3)


def test_covariance_test_matches_leave_one_out_reference():
    spectra = build_scene(400, minor_share=0.03)[0]
    result = specmdl.select(spectra, LIBRARY, nonnegative=True, evidence=True)
    scene = result.noise.scene
    scatter = np.linalg.inv(scene.whitening.T @ scene.whitening)
    scaled = spectra / np.sort(np.linalg.norm(spectra, axis=1))[200]
    powers = np.square(scaled @ scene.whitening.T).sum(axis=1)
    is_training = np.isclose(powers[:, None], scene.leverages[:, 1], rtol=1e-10, atol=0).any(axis=1)
    assert not is_training[:12].any()
    assert is_training.sum() == len(scene.leverages) > 380
    ridge = scatter - scaled[is_training].T @ scaled[is_training]
    assert_allclose(ridge, ridge[0, 0] * np.eye(96), atol=1e-3 * ridge[0, 0])

    scores = np.array([
        reference.compute_ace_score(row, LIBRARY[MINOR], scatter - flag * np.outer(row, row))
        for row, flag in zip(scaled, is_training, strict=True)
    ])  # fmt: skip
    assert scene.mean_squared_scores[MINOR] == pytest.approx(scores[is_training].mean(), rel=1e-4)
    margins = scores / (2 * scene.mean_squared_scores[MINOR]) - (1.25 - np.log(scene.prevalences[MINOR]))
    assert scene.prevalences[MINOR] == pytest.approx(0.03)
    assert_allclose(result.evidence[:12, MINOR], margins[:12], rtol=1e-6)
    assert (margins[result.selected[:, MINOR]] > 0).all()
