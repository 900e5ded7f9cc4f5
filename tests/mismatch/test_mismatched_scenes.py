"""Simulated scenes whose materials vary from their library spectra, under every option."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import specmdl
from oracles.mismatched_scenes import ABSENT, CHANNEL_COUNT, LIBRARY, MEMBERS, MINOR, build_scene
from specmdl import Status

SPECTRA, AMOUNTS = build_scene(minor_share=0.02)
MINOR_COUNT = 60
OPTIONS = {
    "signed": {},
    "nonnegative": {"nonnegative": True},
    "pfa": {"pfa": 1e-6},
    "baseline": {"baseline": 1, "nonnegative": True},
    "always": {"always": [3], "nonnegative": True},
    "groups": {"groups": [0, 1, 1, 3, 4, 5, 6, 4, 8], "nonnegative": True},
    "shade": {"shade": np.zeros(CHANNEL_COUNT), "amount_range": (0, 3), "shade_range": (-7, 1)},
    "shift": {"shift": "shift", "max_shift": 1, "nonnegative": True},
    "spikes": {"reject_spikes": True, "nonnegative": True},
    "exact": {"search": "exact", "nonnegative": True},
}
FIELDS = ("amounts", "errors", "code_length", "rss", "status", "misfit")


def assert_identical(actual, expected, rows=slice(None)):
    for name in FIELDS:
        assert_array_equal(getattr(actual, name), getattr(expected, name)[rows], name)


def assert_materials_recovered(result):
    assert result.noise.kind == "mismatch"
    assert not result.noise.assured
    assert result.selected[:, MEMBERS].mean() > 0.99
    assert result.selected[:MINOR_COUNT, MINOR].mean() > 0.9
    assert result.selected[:, ABSENT].any(axis=1).mean() < 0.005
    assert result.selected[MINOR_COUNT:, MINOR].mean() < 0.005


@pytest.mark.parametrize("name", OPTIONS)
def test_select_keeps_present_and_rejects_absent_candidates(name):
    result = specmdl.select(SPECTRA, LIBRARY, **OPTIONS[name])
    assert_materials_recovered(result)
    assert result.noise.background == ((0, 6) if name == "always" else (0, 3, 6))
    assert np.median(result.amounts[:MINOR_COUNT, MINOR]) == pytest.approx(0.15, rel=0.1)
    is_covered = np.abs(result.amounts - AMOUNTS)[:, MEMBERS] < 2 * result.errors[:, MEMBERS]
    assert is_covered.mean() > 0.85
    assert not (result.status == Status.UNEXPLAINED).any()
    if name != "spikes":
        assert_allclose(
            np.nansum(result.residuals(SPECTRA) ** 2, axis=1),
            result.rss,
            rtol=0.01 if name == "shift" else 1e-8,
        )

    white = specmdl.select(SPECTRA[:300], LIBRARY, noise="white", **OPTIONS[name])
    assert white.selected[:, ABSENT].any(axis=1).mean() > 0.3
    assert np.isnan(white.misfit).all()


def test_select_recovers_materials_with_gaps_and_spikes():
    rng, spectra = np.random.default_rng(1), SPECTRA.copy()
    spectra[:, 40:43] = spectra[rng.random(spectra.shape) < 0.005] = np.nan
    spectra[np.arange(0, 3000, 10), rng.integers(44, 96, 300)] += 5
    result = specmdl.select(spectra, LIBRARY, nonnegative=True, reject_spikes=True)
    assert_materials_recovered(result)
    assert result.n_spikes[::10].mean() > 0.95


def test_select_keeps_members_with_few_channels():
    def bin_channels(rows):
        return rows.reshape(len(rows), 24, 4).mean(axis=2)

    result = specmdl.select(bin_channels(SPECTRA), bin_channels(LIBRARY), nonnegative=True)
    assert result.noise.background == (0, 3, 6)
    assert result.selected[:, MEMBERS].mean() > 0.98
    assert result.selected[:, ABSENT].any(axis=1).mean() < 0.01
    assert not specmdl.select(SPECTRA[:, ::12], LIBRARY[:4, ::12], pfa=1e-3).noise.assured


@pytest.mark.parametrize("share", [0.005, 0.02, 0.05])
def test_select_finds_minor_component_at_any_small_prevalence(share):
    spectra, amounts = build_scene(minor_share=share, minor_amount=0.5)
    selected, is_present = (
        specmdl.select(spectra, LIBRARY, nonnegative=True).selected[:, MINOR],
        amounts[:, MINOR] > 0,
    )
    assert selected[is_present].mean() > 0.95
    assert selected[~is_present].mean() < 0.1 * share + 0.002


@pytest.mark.parametrize("cap", [0, 1, 2, 3])
def test_select_respects_max_components(cap):
    assert specmdl.select(SPECTRA, LIBRARY, nonnegative=True, max_components=cap).n_components.max() == cap


def test_select_respects_groups_and_amount_limits():
    result = specmdl.select(SPECTRA, LIBRARY, groups=[0, 1, 2, 3, 4, 0, 6, 7, 8], amount_range=(0.1, 1.9))
    assert result.selected[:, [0, MINOR]].sum(axis=1).max() == 1
    assert 0.1 <= result.amounts[result.selected].min() < result.amounts.max() <= 1.9 + 1e-8
    is_allowed = AMOUNTS.max(axis=1) < 1.8
    assert result.selected[is_allowed][:, MEMBERS].mean() > 0.98


@pytest.mark.parametrize("name", ["nonnegative", "groups", "spikes"])
def test_result_does_not_depend_on_threads_blocks_order_or_layout(name):
    spectra = build_scene(6000, minor_share=0.01)[0]
    spectra[5::97, 7] = np.nan
    expected = specmdl.select(spectra, LIBRARY, threads=1, **OPTIONS[name])
    order = np.random.default_rng(0).permutation(len(spectra))
    assert_identical(specmdl.select(spectra[order], LIBRARY, threads=3, **OPTIONS[name]), expected, order)
    assert_identical(specmdl.select(np.asfortranarray(spectra), LIBRARY, **OPTIONS[name]), expected)
    selector = pickle.loads(pickle.dumps(specmdl.Selector(LIBRARY, sample=spectra, **OPTIONS[name])))
    for rows in np.split(order[:500], [1, 3, 70]):
        assert_identical(selector.select(spectra[rows]), expected, rows)


def test_result_does_not_depend_on_dask_chunks_or_decoding():
    import dask.array

    counts = np.round(build_scene(12_000)[0] * 1000).astype(np.int16)
    scaled = specmdl.Spectra(counts, scale=1e-3)
    expected = specmdl.select(np.asarray(scaled), LIBRARY, nonnegative=True)
    assert_identical(specmdl.select(scaled, LIBRARY, nonnegative=True), expected)
    chunked = dask.array.from_array(np.asarray(scaled), chunks=(1700, -1))
    assert_identical(specmdl.select(chunked, LIBRARY, nonnegative=True).compute(), expected)


@pytest.mark.parametrize("factor", [1e-170, 3e7, 1e170])
def test_result_does_not_depend_on_units(factor):
    for rows in (slice(None), 7):
        expected, actual = (
            specmdl.select(SPECTRA[rows] * unit, LIBRARY, nonnegative=True) for unit in (1, factor)
        )
        assert_allclose(actual.amounts / factor, expected.amounts, rtol=1e-6)
        assert_allclose(actual.misfit, expected.misfit, rtol=1e-6)


def test_constant_spectra_select_nothing_and_change_no_other_result():
    expected = specmdl.select(SPECTRA, LIBRARY)
    fill = np.repeat([[-9999.0], [65535], [0]], 200, axis=0) * np.ones(CHANNEL_COUNT)
    result = specmdl.select(np.vstack([SPECTRA, fill]), LIBRARY)
    assert_identical(result[:3000], expected)
    assert not result.selected[3000:].any()
    assert_array_equal(result.status[3000::200], [Status.UNEXPLAINED, Status.UNEXPLAINED, Status.OPTIMAL])
    assert not specmdl.select(fill[0], LIBRARY).selected.any()


def test_spectrum_outside_library_is_unexplained():
    unknown = np.sin(np.arange(CHANNEL_COUNT) / 3) ** 2 + np.random.default_rng(0).normal(
        0, 0.01, CHANNEL_COUNT
    )
    result = specmdl.select(unknown, LIBRARY, nonnegative=True, pfa=1e-6)
    assert (result.status, result.n_components, result.misfit) == (Status.UNEXPLAINED, 0, pytest.approx(1))
    assert not result.noise.assured
    assert "not explained by the library" in repr(result)
    assert_array_equal(result.amounts, 0)
    assert "unexplained" in result.plot(unknown).axes[0].get_title()
    assert specmdl.Selector(LIBRARY, nonnegative=True).explain(unknown).best.indices == ()


@pytest.mark.parametrize("name", ["signed", "nonnegative", "groups", "shade"])
def test_evidence_and_explain_agree_with_selection(name):
    selector = specmdl.Selector(LIBRARY, sample=SPECTRA, evidence=True, **OPTIONS[name])
    result = selector.select(SPECTRA[:200])
    assert_array_equal(result.evidence > 0, result.selected)
    for row in (0, 1, 100, 101):
        explanation, indices = selector.explain(SPECTRA[row]), np.flatnonzero(result.selected[row])
        assert explanation.best.indices == tuple(indices)
        assert explanation.best.indices in [model.indices for model in explanation.by_size[len(indices)]]
        assert_allclose(list(explanation.evidence.values()), result.evidence[row, indices])


def test_detection_limits_are_reached_with_stated_probability():
    selector, spectra = (
        specmdl.Selector(LIBRARY, sample=build_scene()[0], nonnegative=True),
        build_scene(seed=1)[0],
    )
    limits = selector.detection_limits(selector.select(spectra).residuals(spectra).std(), probability=0.7)
    for row in (1, MINOR):
        found = selector.select(spectra + limits[row] * LIBRARY[row]).selected[:, row]
        assert found.mean() == pytest.approx(0.7, abs=0.1)
    with pytest.raises(ValueError, match="pass sample="):
        specmdl.Selector(LIBRARY, noise=selector.noise).detection_limits(0.01)


def test_learned_noise_reproduces_result_and_rejects_other_options(tmp_path):
    expected = specmdl.select(SPECTRA, LIBRARY, nonnegative=True)
    expected.save(tmp_path / "result.npz")
    noise = specmdl.load(tmp_path / "result.npz").noise
    assert noise == expected.noise
    assert_identical(
        specmdl.select(SPECTRA[:100], LIBRARY, nonnegative=True, noise=noise), expected, slice(100)
    )
    for options in ({"baseline": 0}, {"criterion": "bic"}, {"channels": np.arange(CHANNEL_COUNT) > 3}):
        with pytest.raises(ValueError, match="noise"):
            specmdl.select(SPECTRA, LIBRARY, noise=noise, **options)
    with pytest.raises(ValueError, match="library of 5 spectra"):
        specmdl.select(SPECTRA, LIBRARY[:5], noise=noise)
    with pytest.raises(ValueError, match="clutter"):
        specmdl.select(SPECTRA, LIBRARY, noise=replace(noise, kind="clutter"))


def test_summary_reports_misfit_and_decoys():
    result = specmdl.select(SPECTRA, LIBRARY, nonnegative=True, pfa=1e-4)
    summary = result.summary()
    assert summary["misfit"] == {
        "spectra": np.count_nonzero(result.misfit),
        "mean": pytest.approx(result.misfit.mean()),
    }
    assert (summary["decoys"]["count"], summary["decoys"]["sample_size"]) == (6, 3000)
    assert summary["decoys"]["rate"] < 0.005
    assert "Decoys: a rate of" in repr(result)
    assert any(axes.get_title().startswith("misfit") for axes in result.plot().axes)


def test_decoys_reveal_mismatch_that_resembles_candidates():
    rng, spectra = np.random.default_rng(0), SPECTRA.copy()
    has_decoy = rng.random(len(spectra)) < 0.05
    spectra[has_decoy] += LIBRARY[1, ::-1]
    extended_library = np.vstack([LIBRARY, LIBRARY[1, ::-1]])
    is_reported = specmdl.select(spectra, extended_library, nonnegative=True).selected[:, -1]
    assert is_reported[has_decoy].all()
    decoys = specmdl.select(spectra, LIBRARY, nonnegative=True).summary()["decoys"]
    assert decoys["rate"] == pytest.approx(is_reported.mean(), abs=0.015)
