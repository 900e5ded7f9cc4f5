"""noise="auto" on white and stationary noise."""

import numpy as np
import pytest

import specmdl
from benches import workloads
from benches.checks.noise import COLOURS, autoregression, coloured_rate
from oracles.scenes import bands
from specmdl.noise import WHITE


def learnt(sample, library, **options):
    return specmdl.Selector(library, sample=sample, threads=1, **options).noise


def mixtures(library, n, snr_db=30):
    return workloads.mixtures(library, n, sizes=range(1, 4), seed=1, snr_db=snr_db)


def coloured(library, n, colour):
    clean = mixtures(library, n, np.inf).spectra
    return clean + 0.02 * COLOURS[colour](np.random.default_rng(0).standard_normal(clean.shape))


@pytest.mark.parametrize("pfa", [None, 1e-3])
@pytest.mark.parametrize("name", workloads.WORKLOADS)
def test_white_noise_is_found_white(data, name, pfa):
    library, rng = workloads.load(name).library, np.random.default_rng(0)
    clean, n = mixtures(library, 1024, np.inf).spectra, 1024
    noise = rng.standard_normal(clean.shape) * np.sqrt(np.mean(clean**2, axis=1, keepdims=True))
    weak = 2 * library[0] / np.linalg.norm(library[0]) * (np.arange(n) < n // 2)[:, None]
    scenes = {
        "30 dB": clean + 0.03 * noise,
        "80 dB": clean + 1e-4 * noise,
        "unequal": (clean + noise * 10 ** rng.uniform(-3, 0, (n, 1))) * 10 ** rng.uniform(-6, 6, (n, 1)),
        "no noise": clean,
        "no noise, float32": clean.astype(np.float32),
        "weak in half": weak + rng.standard_normal(clean.shape),
        "few": (clean + 0.03 * noise)[:12],
    }
    found = {label: learnt(scene, library, pfa=pfa, search="stepwise") for label, scene in scenes.items()}
    assert found == dict.fromkeys(scenes, WHITE)


@pytest.mark.parametrize("pfa", [None, 1e-3])
@pytest.mark.parametrize(("count", "m"), [(20, 16), (8, 16), (300, 64)])
def test_white_noise_is_found_white_beside_a_rough_library(count, m, pfa):
    library = np.random.default_rng(2).random((count, m))
    assert learnt(mixtures(library, 4096).spectra, library, pfa=pfa, search="stepwise") == WHITE


def test_on_white_noise_the_result_is_that_of_white():
    library = bands(8, 128)
    spectra = mixtures(library, 2000, 5).spectra
    auto, white = (specmdl.select(spectra, library, pfa=1e-3, noise=noise) for noise in ("auto", "white"))
    assert np.array_equal(auto.amounts, white.amounts)


@pytest.mark.parametrize("colour", COLOURS)
@pytest.mark.parametrize("name", ["gases", "minerals-100"])
def test_the_rate_holds_in_coloured_noise(data, name, colour):
    assert 1 / 1.5 < coloured_rate(workloads.load(name), colour, 20_000, seed=0, pfa=1e-2) / 1e-2 < 1.5


@pytest.mark.parametrize(
    ("colour", "kind"),
    [
        ("AR(1) of 0.3", "correlated"),
        ("sigma varies 10x", "per-channel"),
        ("half-channel interpolation", "correlated"),
    ],
)
def test_the_choice_depends_on_neither_units_nor_bad_pixels(colour, kind):
    library = bands(8, 128)
    spectra = coloured(library, 200, colour)
    plain = learnt(spectra, library, baseline=1)
    bad = np.full((4, 128), [[np.nan], [np.inf], [0], [1]])
    bad[3, 5] = np.nan
    other = learnt(np.vstack([1e-170 * spectra, bad]), 1e46 * library, baseline=1)
    assert plain.kind == other.kind == kind
    for name in ("sigma", "autocorrelation"):
        if getattr(plain, name) is not None:
            assert getattr(other, name)[:20] == pytest.approx(getattr(plain, name)[:20], rel=1e-4, abs=1e-6)


def test_channels_that_are_left_out_or_missing_teach_nothing():
    library = bands(8, 128)
    spectra, channels = mixtures(library, 1000).spectra, np.arange(128) >= 20
    spectra[:, :20] *= 1e3 * np.random.default_rng(0).random((1000, 20))
    spectra[:, 60:70] = np.nan
    assert learnt(spectra, library, channels=channels, pfa=1e-3) == WHITE
    assert learnt(spectra, library, pfa=1e-3) != WHITE


def test_a_sample_that_is_all_gaps_assures_no_rate():
    library = bands(8, 128)
    spectra = mixtures(library, 300).spectra
    spectra[np.random.default_rng(0).random(spectra.shape) < 0.1] = np.nan
    assert "not assured" in str(learnt(spectra, library, pfa=1e-3))


def test_copies_of_one_spectrum_are_one_spectrum():
    library = bands(8, 128)
    assert learnt(np.tile(mixtures(library, 3).spectra, (400, 1)), library, pfa=1e-3) == WHITE


def test_fifteen_thousand_channels():
    rng = np.random.default_rng(0)
    library = rng.random((8, 15_000))
    sigma = np.geomspace(1, 5, 15_000)
    spectra = rng.random((40, 8)) @ library + sigma * autoregression(rng.standard_normal((40, 15_000)), 0.6)
    noise = learnt(spectra, library, pfa=1e-3)
    assert noise.autocorrelation[1] == pytest.approx(0.6, abs=0.01)
    assert np.std(np.log(noise.sigma / sigma)) < 0.03
