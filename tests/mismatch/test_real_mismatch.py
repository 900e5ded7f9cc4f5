"""The default noise model on measured spectra."""

import numpy as np
import pytest

import specmdl
from benches import real_scenes
from benches.checks import mismatch as checks

pytestmark = pytest.mark.usefixtures("data")


@pytest.mark.parametrize(("name", "max_error"), [("jasper", 0.056), ("samson", 0.025)])
@pytest.mark.parametrize(("absent_count", "pfa"), [(6, None), (6, 1e-6), (40, None)])
def test_absent_candidates_are_rare(name, max_error, absent_count, pfa):
    scene = getattr(real_scenes, f"load_{name}")()
    shares, errors = np.array(
        [checks.measure_absent(scene, seed, absent_count, pfa=pfa) for seed in range(3)]
    ).T
    assert shares.max() <= 0.005
    assert errors.max() <= max_error


def test_absent_sugars_are_rare_in_raman_emulsion():
    assert checks.measure_absent(real_scenes.load_emulsion(), 0)[0] < 0.003


def test_absent_minerals_are_rare_with_class_variants():
    scene = real_scenes.load_jasper()
    assert max(checks.measure_variants(scene, seed) for seed in range(3)) < 0.02


def test_implants_are_found_more_often_than_in_white_noise():
    scene = real_scenes.load_jasper()
    automatic, white = (
        np.mean([checks.measure_implants(scene, seed, noise=noise) for seed in range(10)])
        for noise in ("auto", "white")
    )
    assert automatic > white


@pytest.mark.parametrize("index", range(4))
def test_minority_class_is_kept(index):
    scene = real_scenes.load_jasper()
    present, absent = (
        np.flatnonzero(mask) for mask in (scene.fractions[:, index] > 0.5, scene.fractions[:, index] < 0.02)
    )
    pixels = scene.pixels[np.r_[present[:: len(present) // 20][:20], absent[:: len(absent) // 1000]]]
    result = checks.select(pixels, scene.draw_library(np.random.default_rng(index)))
    assert result.selected[:20, index].mean() >= 0.9


def test_outlier_pixels_do_not_change_other_pixels():
    scene = real_scenes.load_jasper()
    library = scene.draw_library(np.random.default_rng(0))
    outliers = np.random.default_rng(1).uniform(0.5, 1, (300, 1)) * np.linspace(1, 0.05, 198) ** 3
    outliers[:5], outliers[5] = -9999, 13.1
    clean, contaminated = (
        checks.select(pixels, library) for pixels in (scene.pixels, np.vstack([scene.pixels, outliers]))
    )
    assert (contaminated.selected[:10_000] != clean.selected).any(axis=1).mean() < 0.005


def test_material_that_library_lacks_defines_no_class():
    scene = real_scenes.load_jasper()
    snow = 0.85 / (1 + np.exp((np.linspace(0, 1, 198) - 0.45) / 0.05)) + 0.05
    outliers = np.random.default_rng(2).normal(snow, 0.002, (500, 198))
    # This mineral has the slope of snow, but not its features.
    library = np.vstack([scene.endmembers, scene.absent[107]])
    result = checks.select(np.vstack([scene.pixels, outliers]), library)
    assert result.noise.background == (0, 1, 2, 3)


def test_library_without_scene_materials_reports_nothing():
    scene = real_scenes.load_jasper()
    result = checks.select(scene.pixels[::5], scene.absent[10::80], pfa=1e-4)
    assert result.selected.any(axis=1).mean() <= 0.005
    assert (result.status == specmdl.Status.UNEXPLAINED).mean() > 0.9


@pytest.mark.parametrize("pfa", [None, 1e-6])
def test_cuprite_alunite_is_found(pfa):
    recall, prevalence = checks.measure_cuprite(pfa=pfa)
    assert recall >= 0.9
    assert prevalence < 0.5


@pytest.mark.parametrize("crop", [np.s_[3:], np.s_[:, 5:], np.s_[::2]])
def test_cuprite_alunite_map_is_stable_under_cropping(crop):
    image, library, _ = real_scenes.load_cuprite()
    library = library.resample(image.axis, unit=image.unit)
    is_alunite = np.char.startswith(library.names, "Alunite")
    whole, cropped = (
        checks.select(spectra, library, pfa=1e-6).selected[..., is_alunite].any(axis=-1)
        for spectra in (image[:], image[crop])
    )
    assert np.mean(whole[crop] != cropped) <= 0.1


def test_potsdam_classes_match_white_noise_search():
    (accuracy, water_recall), (white_accuracy, white_recall) = (
        checks.measure_potsdam(noise=noise) for noise in ("auto", "white")
    )
    assert accuracy >= white_accuracy - 0.02
    assert water_recall >= 0.8 * white_recall


def test_pooled_raman_maps_keep_drug_and_reject_absent_compounds():
    drug_share, absent_share = checks.measure_raman_maps(pfa=1e-4)
    assert drug_share > 0.95
    assert absent_share < 0.01


@pytest.mark.parametrize(("call_size", "min_count"), [(40, 11), (1, 8)])
def test_dilute_raman_component_is_found(call_size, min_count):
    found_count, false_count = checks.measure_dilutions(call_size)
    assert found_count >= min_count
    assert false_count <= 2


def test_gases_outside_library_are_unexplained():
    true_count, false_count, unexplained_count = checks.measure_gases(pfa=1e-6)
    assert (true_count, false_count) == (3, 0)
    assert unexplained_count >= 10
