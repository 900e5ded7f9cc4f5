"""A shift and a stretch of the axis are found, and paid for."""

import pickle

import numpy as np
import pytest

import specmdl
from oracles import scenes, shifts
from specmdl import Status, _core

M = 200
CHANNELS = np.arange(M)
either_kind = pytest.mark.parametrize("kind", ["shift", "stretch"])


def scene(kind, n, *, width=2.5, noise=0.003, each=6):
    rng = np.random.default_rng(1)
    library_at = shifts.lines(8, M, width=width, each=each)
    shift, stretch = rng.uniform(-3, 3, n), rng.uniform(-0.015, 0.015, n) * (kind == "stretch")
    amounts = np.abs(scenes.amounts(n, 8, most=3))
    clean = np.einsum("nk,nkm->nm", amounts, library_at(shifts.positions(M, shift, stretch))) + 0.2
    return library_at, clean + rng.normal(0, noise, (n, M)), amounts, shift, stretch


@either_kind
@pytest.mark.parametrize("width", [1.3, 3])
def test_shifts_of_three_channels_are_recovered(kind, width):
    library_at, spectra, amounts, shift, stretch = scene(kind, 400, width=width, noise=0.002)
    result = specmdl.select(spectra, library_at(CHANNELS), shift=kind, baseline=1, pfa=1e-4)
    assert result.noise.kind == "white"
    np.testing.assert_array_equal(result.selected, amounts > 0)
    np.testing.assert_allclose(result.shift, shift, atol=0.05)
    if kind == "stretch":
        np.testing.assert_allclose(result.stretch, stretch, atol=1e-3)
    residuals = result.residuals(spectra)
    np.testing.assert_allclose(np.nansum(residuals**2, axis=1), result.rss, rtol=1e-3)
    parts = sum(result.fitted_components().values()) + result.fitted_baseline()
    np.testing.assert_allclose(parts, result.fitted(), atol=1e-12)


@either_kind
def test_agrees_with_a_general_optimiser_at_every_width(kind):
    library_at, spectra, amounts, shift, stretch = scene(kind, 8, noise=0.02)
    before = specmdl.vector_width()
    for width in _core.vector_widths():
        _core.use_vector_width(width)
        result = specmdl.select(
            spectra, library_at(CHANNELS), shift=kind, baseline=0, pfa=1e-4, noise="white"
        )
        _core.use_vector_width(before)
        for i, spectrum in enumerate(spectra):
            rows, used = np.flatnonzero(amounts[i]), np.isfinite(result[i].fitted())
            start = [shift[i], stretch[i]][: 1 + (kind == "stretch")]
            moved, best, errors = shifts.best_fit(spectrum, library_at, rows, np.ones((1, M)), used, start)
            assert result.shift[i] == pytest.approx(moved[0], abs=2e-3)
            np.testing.assert_allclose(result.amounts[i, rows], best, atol=0.03 * errors.min())
            np.testing.assert_allclose(result.errors[i, rows], errors, rtol=0.01)


@either_kind
@pytest.mark.parametrize("width", [1.3, 10])
def test_blank_spectra_alarm_at_about_the_rate_asked(kind, width):
    """200 alarms are expected, so chance moves the ratio by 0.07. Searching uncorrected gives up to 15."""
    blanks = np.random.default_rng(2).normal(size=(20_000, M))
    library = shifts.lines(8, M, width=width)(CHANNELS)
    result = specmdl.select(blanks, library, shift=kind, baseline=2, pfa=1e-2, noise="white")
    alarms = result.n_components > 0
    assert 0.35 < alarms.mean() / 1e-2 < 1.3
    np.testing.assert_array_equal(np.isnan(result.shift), ~alarms)


@pytest.mark.parametrize("always", [None, [0]])
@pytest.mark.parametrize("amount", [0, 1, 3, 30])
def test_extra_components_keep_the_rate_however_firmly_the_shift_is_held(always, amount):
    library_at = shifts.lines(8, M, width=1.5)
    spectra = np.random.default_rng(3).normal(size=(4000, M)) + amount * library_at(CHANNELS - 1.3)[0]
    result = specmdl.select(
        spectra, library_at(CHANNELS), shift="shift", always=always, pfa=2e-2, noise="white"
    )
    # A displaced look-alike may stand in for a weak component. The promise is about those on top of it.
    present = 1 if amount or always else 0
    assert (result.n_components > present).mean() < 1.5 * 2e-2


def test_the_shift_lengthens_the_code_of_an_aligned_spectrum():
    library = shifts.lines(8, M, width=2)(CHANNELS)
    spectra = library[2] + np.random.default_rng(4).normal(0, 0.3, (50, M))
    moved = specmdl.select(spectra, library, shift="shift", noise="white", max_components=1)
    used = np.isfinite(moved[0].fitted())
    still = specmdl.select(spectra, library, channels=used, noise="white", max_components=1)
    assert 1.5 < np.mean(moved.code_length - still.code_length) < 5


def test_look_alikes_do_not_hold_the_fit_in_a_wrong_place():
    library_at, spectra, amounts, _, _ = scene("stretch", 600, width=12, each=2)
    result = specmdl.select(
        spectra, library_at(CHANNELS), shift="stretch", baseline=2, pfa=1e-4, noise="white"
    )
    assert (result.selected == (amounts > 0)).all(axis=1).mean() > 0.99


def test_gaps_sigmas_spikes_and_bad_pixels():
    library_at, spectra, amounts, shift, _ = scene("shift", 12)
    spectra[0], spectra[1], spectra[2, 60:70], spectra[3, 50] = np.nan, 0, np.nan, 40
    options = {"shift": "shift", "baseline": 0, "pfa": 1e-6, "reject_spikes": True, "evidence": True}
    for noise in ("white", np.ones(M), np.ones((12, M))):
        result = specmdl.select(spectra, library_at(CHANNELS), noise=noise, **options)
        assert (result.status[0], result.n_components[1], result.n_spikes[3]) == (Status.NO_DATA, 0, 1)
        assert np.isnan(result.shift[:2]).all()
        np.testing.assert_allclose(result.shift[2:], shift[2:], atol=0.05)
        np.testing.assert_array_equal(result.evidence[2:] > 8, amounts[2:] > 0)


def test_results_depend_on_neither_neighbours_nor_units():
    library_at, spectra, *_ = scene("stretch", 150)
    selector = specmdl.Selector(library_at(CHANNELS), shift="stretch", baseline=0, threads=2)
    together = selector.select(spectra)
    alone = pickle.loads(pickle.dumps(selector)).select(spectra[77])
    assert (alone.shift, alone.stretch) == (together.shift[77], together.stretch[77])
    assert selector.explain(spectra[77]).best.code_length == pytest.approx(alone.code_length)
    scaled = specmdl.Selector(1e-46 * library_at(CHANNELS), shift="stretch", baseline=0).select(1e9 * spectra)
    np.testing.assert_allclose(scaled.shift, together.shift, atol=1e-6)


def test_the_library_is_never_read_where_it_is_unknown():
    library_at, spectra, _, shift, _ = scene("shift", 20)
    library = library_at(CHANNELS)
    library[3, 100] = np.nan
    result = specmdl.select(spectra, library, shift="shift", baseline=0, noise="white")
    assert np.flatnonzero(np.isnan(result[0].fitted())).tolist() == [
        *range(7),
        *range(93, 108),
        *range(193, M),
    ]
    np.testing.assert_allclose(result.shift, shift, atol=0.05)


def test_max_shift_sets_the_range():
    library_at = shifts.lines(4, M, width=3)
    spectrum = library_at(CHANNELS - 9.4)[1] + np.random.default_rng(5).normal(0, 0.01, M)
    assert abs(specmdl.select(spectrum, library_at(CHANNELS), shift="shift").shift) <= 4
    assert specmdl.select(spectrum, library_at(CHANNELS), shift="shift", max_shift=12).shift == pytest.approx(
        9.4, abs=0.05
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shift": True}, "one of shift, stretch"),
        ({"max_shift": 2}, "no shift is fitted"),
        ({"shift": "shift", "max_shift": 0}, "must lie between"),
        ({"shift": "stretch", "max_shift": 60}, "smaller max_shift"),
        ({"shift": "shift", "shade": 0.1}, "cannot move a shade"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        specmdl.Selector(scenes.bands(4, M), **options)
