"""The automatic noise where the library is right: white, uneven and removed noise, and stuck channels."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import specmdl
from oracles import scenes
from oracles.mismatched_scenes import draw_autoregression
from oracles.subsets import Problem, assert_agrees

LIBRARY = np.exp(-0.5 * ((np.arange(128) - np.linspace(10, 118, 8)[:, None]) / 5) ** 2)


def compute_false_alarm_rate(result, present=2):
    return np.delete(result.selected, present, axis=-1).any(axis=-1).mean()


@pytest.mark.parametrize("constraint", ["plain", "cap", "groups", "always", "cubic", "channels", "strict"])
def test_automatic_noise_matches_brute_force_in_white_noise(constraint):
    library, options = scenes.bands(7, 64), scenes.constraints(7, 64)[constraint]
    spectra = scenes.mixtures(library, 300)
    problem, result = Problem(spectra, library, **options), specmdl.select(spectra, library, **options)
    assert result.noise.assured
    assert_agrees(result, problem.answer(problem.exact()))


def test_selector_without_sample_leaves_white_noise_results_unchanged():
    spectra = LIBRARY[2] + 0.02 * LIBRARY[5] + np.random.default_rng(0).normal(0, 0.02, (20_000, 128))
    automatic, white = (specmdl.Selector(LIBRARY, noise=noise).select(spectra) for noise in ("auto", "white"))
    assert (automatic.selected != white.selected).any(axis=1).mean() < 0.002
    assert automatic.selected[:, 5].mean() == pytest.approx(white.selected[:, 5].mean(), rel=0.01)
    assert not (automatic.status == specmdl.Status.UNEXPLAINED).any()


def test_size_cap_keeps_best_subset_of_one_spectrum():
    spectrum = LIBRARY[[1, 3, 6]].sum(axis=0) + np.random.default_rng(0).normal(0, 0.01, 128)
    automatic, white = (
        specmdl.select(spectrum, LIBRARY, max_components=1, noise=noise) for noise in ("auto", "white")
    )
    assert_array_equal(automatic.amounts, white.amounts)
    assert automatic.misfit > 0.5


def test_rare_unknown_spectra_are_tested_in_clean_scene():
    spectra = LIBRARY[2] + np.random.default_rng(0).normal(0, 0.02, (20_000, 128))
    spectra[::1000] += 0.5 * np.sin(np.arange(128) / 3) ** 2
    result = specmdl.select(spectra, LIBRARY, nonnegative=True, pfa=1e-4)
    assert result.noise.kind == "white"
    assert_array_equal(np.flatnonzero(result.misfit), np.arange(0, 20_000, 1000))
    assert compute_false_alarm_rate(result[::1000]) == 0


@pytest.mark.parametrize("correlation", [0.5, 0.8])
@pytest.mark.parametrize("call_size", [1, 5])
def test_false_alarm_rate_holds_for_few_spectra_in_correlated_noise(correlation, call_size):
    calls = LIBRARY[2] + 0.02 * draw_autoregression(
        np.random.default_rng(1), correlation, (300, call_size, 128)
    )
    results = [
        specmdl.select(spectra, LIBRARY, nonnegative=True, pfa=1e-2, threads=1)
        for spectra in calls[::call_size]
    ]
    assert np.mean([compute_false_alarm_rate(result) for result in results]) < 0.025
    assert all(result.selected[:, 2].all() for result in results)


@pytest.mark.parametrize("kind", ["heavy tails", "quantized", "low counts"])
def test_false_alarm_rate_holds_in_non_gaussian_noise(kind):
    rng, shape = np.random.default_rng(2), (20_000, 128)
    spectra = {
        "heavy tails": lambda: LIBRARY[2] + 0.03 * rng.standard_t(3, shape),
        "quantized": lambda: np.round((LIBRARY[2] + rng.normal(0.01, 0.025, shape)) * 8),
        "low counts": lambda: rng.poisson(0.1 + 6 * LIBRARY[2], shape),
    }[kind]()
    result = specmdl.select(spectra, LIBRARY, baseline=0, nonnegative=True, pfa=1e-3)
    assert compute_false_alarm_rate(result) < 2e-3
    assert result.selected[:, 2].mean() > 0.95


@pytest.mark.parametrize("call_size", [1, 4000])
def test_errors_cover_amounts_in_photon_noise(call_size):
    rng = np.random.default_rng(3)
    amounts = 800 * np.eye(8)[rng.integers(8, size=4000)]
    counts = rng.poisson(10 + amounts @ LIBRARY)
    result = specmdl.Selector(LIBRARY, sample=counts[:call_size], baseline=0, nonnegative=True).select(counts)
    assert 0.85 < np.mean((np.abs(result.amounts - amounts) < 2 * result.errors)[amounts > 0]) < 0.99


@pytest.mark.parametrize("value", [0, 6, -9999])
def test_constant_channels_are_left_out(value):
    spectra = 1 + LIBRARY[2] + np.random.default_rng(4).normal(0, 0.02, (3000, 128))
    spectra[:, 62:72], spectra[:5] = value, 65535
    result = specmdl.select(spectra, LIBRARY, baseline=0)
    expected = specmdl.select(spectra[5:], LIBRARY, baseline=0, noise="white", channels=spectra[5] != value)
    assert_array_equal(result.amounts[5:], expected.amounts)
    assert result.summary()["n_channels"] == 118


def test_channel_that_varies_in_one_spectrum_is_kept():
    library = np.vstack([LIBRARY, np.arange(128) == 127])
    spectra = LIBRARY[2] + np.random.default_rng(5).normal(0, 0.02, (30_000, 128))
    spectra[:, 127] = 3 * (np.arange(30_000) == 12_345)
    assert_array_equal(np.flatnonzero(specmdl.select(spectra, library, pfa=1e-4).selected[:, 8]), [12_345])


def test_constant_component_is_kept_without_noise():
    library = np.kron(np.eye(3), np.arange(1, 11))
    amounts = np.c_[np.random.default_rng(6).random((50, 2)), np.ones(50)]
    assert specmdl.select(amounts @ library, library).amounts == pytest.approx(amounts)


@pytest.fixture(scope="module")
def denoised_scene():
    rng = np.random.default_rng(7)
    amounts = rng.uniform(0.1, 1, (60, 100, 8)) * (rng.random((60, 100, 8)) < 0.3) * (np.arange(8) < 5)
    return specmdl.denoise(amounts @ LIBRARY + rng.normal(0, 0.02, (60, 100, 128))), amounts


def test_denoised_input_keeps_false_alarm_rate_and_errors(denoised_scene):
    denoised, amounts = denoised_scene
    result = specmdl.select(denoised, LIBRARY, pfa=1e-2)
    assert 0.001 < (result.selected & (amounts == 0)).any(axis=-1).mean() < 0.013
    assert result.selected[amounts > 0].mean() > 0.99
    assert np.std(
        ((result.amounts - amounts) / np.maximum(result.errors, 1e-9))[result.selected & (amounts > 0)]
    ) == pytest.approx(1, abs=0.1)
    frozen = specmdl.Selector(LIBRARY, noise="white", pfa=1e-2)
    assert_array_equal(frozen.select(denoised).selected, result.selected)
    assert frozen.explain(denoised[3, 4]).best.indices == tuple(np.flatnonzero(result.selected[3, 4]))


@pytest.mark.parametrize("suffix", [".npz", ".npy", ".hdr", ".tif", ".nc", ".zarr", ".fits"])
def test_denoised_file_gives_result_of_denoised_object(denoised_scene, tmp_path, suffix):
    denoised, path = denoised_scene[0], tmp_path / f"clean{suffix}"
    denoised.save(path)
    expected = specmdl.select(denoised, LIBRARY).amounts
    # A FITS cube without wavelengths does not tell its spectral axis.
    reader_options = {"spectral_axis": 2} if suffix == ".fits" else {}
    for spectra in (specmdl.load(path), specmdl.read_spectra(path, **reader_options)):
        assert_array_equal(specmdl.select(spectra, LIBRARY).amounts, expected)


def test_denoised_lazy_and_labelled_inputs_keep_their_form(denoised_scene):
    import xarray

    denoised = denoised_scene[0]
    cube = xarray.DataArray(denoised.data, dims=("y", "x", "channel"))
    expected = specmdl.select(denoised.apply(denoised.data), LIBRARY).amounts
    for spectra in (cube, cube.chunk({"y": 25})):
        amounts = specmdl.select(denoised.apply(spectra), LIBRARY).amounts
        assert amounts.dims == ("y", "x", "component")
        assert_array_equal(amounts, expected)


def test_denoised_stokes_cube_is_refused():
    denoised = specmdl.denoise(np.random.default_rng(8).normal(size=(300, 4, 128)), stokes=True)
    with pytest.raises(ValueError, match="stokes=True"):
        specmdl.select(denoised, LIBRARY)
