"""Spikes are left out, and nothing else is."""

import numpy as np
import pytest

import specmdl
from oracles import scenes, shifts

M = 300
LIBRARY = shifts.lines(8, M, width=2)(np.arange(M))


def spiked(n, seed=0):
    """Spectra, their amounts, and where one to three spikes of one to three channels hit them."""
    rng = np.random.default_rng(seed)
    amounts = np.abs(scenes.amounts(n, 8, most=3))
    hit = np.zeros((n, M), dtype=bool)
    for row in hit:
        for start in rng.choice(np.arange(0, M, 20), rng.integers(1, 4), replace=False):
            row[start : start + rng.integers(1, 4)] = True
    heights = hit * np.exp(rng.uniform(np.log(0.2), np.log(1e3), (n, M)))
    return amounts @ LIBRARY + 0.5 + rng.normal(0, 0.01, (n, M)) + heights, amounts, hit


def test_the_fit_is_that_without_the_channels_hit():
    spectra, amounts, hit = spiked(500)
    result = specmdl.select(spectra, LIBRARY, baseline=1, pfa=1e-5, reject_spikes=True)
    masked = specmdl.select(np.where(hit, np.nan, spectra), LIBRARY, baseline=1, pfa=1e-5, noise="white")
    assert result.noise.kind == "white"
    np.testing.assert_array_equal(result.selected, amounts > 0)
    same = result.n_spikes == hit.sum(axis=1)
    assert same.mean() > 0.99
    np.testing.assert_allclose(result.amounts[same], masked.amounts[same], rtol=1e-9)
    unguarded = specmdl.select(spectra, LIBRARY, baseline=1, pfa=1e-5, noise="white")
    assert (unguarded.selected == (amounts > 0)).all(axis=1).mean() < 0.5


def test_clean_spectra_keep_their_channels_and_their_rate():
    blanks = np.random.default_rng(1).normal(size=(20_000, M))
    result, plain = (
        specmdl.select(blanks, LIBRARY, pfa=1e-2, noise="white", reject_spikes=flag) for flag in (True, False)
    )
    assert (result.n_spikes > 0).mean() < 2e-3
    untouched = result.n_spikes == 0
    np.testing.assert_array_equal(result.amounts[untouched], plain.amounts[untouched])


def test_photon_noise_on_bands_and_bands_outside_the_library_are_no_spikes():
    library = shifts.lines(4, M, width=12, each=2)(np.arange(M))
    counts = np.random.default_rng(2).poisson(2000 * library[0] + 300 * library[3] + 5, (500, M))
    for known in (library, library[:3]):
        result = specmdl.select(counts, known, baseline=0, noise="white", reject_spikes=True)
        assert result.n_spikes.mean() < 0.2


def test_a_narrow_component_is_no_spike():
    library = shifts.lines(6, M, width=0.7, each=2)(np.arange(M))
    spectra = library[1] + np.random.default_rng(3).normal(0, 0.02, (200, M))
    spectra[:, 0] += 50
    result = specmdl.select(spectra, library, pfa=1e-5, noise="white", reject_spikes=True)
    np.testing.assert_allclose(result.amounts, np.tile(np.eye(6)[1], (200, 1)), atol=0.06)


def test_a_spectrum_without_noise():
    spectrum = 0.7 * LIBRARY[2] + 0.2 * LIBRARY[5]
    selector = specmdl.Selector(LIBRARY, reject_spikes=True)
    assert selector.select(spectrum).n_spikes == 0
    spectrum[[40, 200]] += [3, 0.01]
    result = selector.select(spectrum)
    assert (result.n_spikes, selector.explain(spectrum).best.indices) == (2, (2, 5))
    np.testing.assert_allclose(result.amounts, [0, 0, 0.7, 0, 0, 0.2, 0, 0], atol=1e-12)


def test_n_spikes_needs_the_option():
    with pytest.raises(ValueError, match="reject_spikes"):
        _ = specmdl.select(LIBRARY[0], LIBRARY).n_spikes
