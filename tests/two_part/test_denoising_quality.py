"""Seeded simulations and a real map: the rank is right, and no hard cut has a smaller error."""

import numpy as np
import pytest

import specmdl
from oracles import cubes
from specmdl import PixelStatus

N, M = 5000, 80


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def cube(rng):
    truth = cubes.low_rank(N, M, 5, 10, rng)
    return truth, truth + rng.normal(size=truth.shape)


def ratio(noisy, truth):
    return cubes.rmse(specmdl.denoise(noisy).data, truth) / cubes.best_peer(noisy, truth)


@pytest.mark.parametrize("kind", cubes.NOISES)
@pytest.mark.parametrize(("rank", "snr"), [(3, 0.5), (3, 100), (8, 5), (20, 2), (20, 100)])
def test_no_hard_cut_is_two_percent_better(rng, kind, rank, snr):
    truth = cubes.low_rank(N, M, rank, snr, rng)
    assert ratio(truth + cubes.noise(kind, N, M, rng), truth) < 1.02


@pytest.mark.parametrize("snr", [0.5, 5, 100])
def test_split_lines_have_no_exact_rank(rng, snr):
    truth = cubes.split_lines(N, M, snr, rng)
    assert ratio(truth + rng.normal(size=truth.shape), truth) < 1.05


@pytest.mark.parametrize("flux", [2, 100, 1e5])
def test_photon_noise(rng, flux):
    truth = flux * np.exp(0.3 * rng.normal(size=(N, 1)) + cubes.split_lines(N, M, 0.2, rng))
    assert ratio(rng.poisson(truth).astype(float), truth) < 1.05


@pytest.mark.parametrize(
    ("width", "shift", "height"), [(0.5, 0.5, 300), (0.5, 2, 300), (0.8, 2, 3000), (0.8, 6, 30)]
)
def test_narrow_lines_are_not_taken_for_noise(rng, width, shift, height):
    offsets = np.arange(M) - 40 - shift * rng.normal(size=(N, 1))
    truth = height * rng.uniform(0.3, 1, (N, 1)) * np.exp(-0.5 * (offsets / width) ** 2)
    assert ratio(truth + rng.normal(size=truth.shape), truth) < 1.05


@pytest.mark.parametrize("kind", cubes.NOISES)
@pytest.mark.parametrize("n", [30, 3000])
def test_pure_noise_has_rank_zero(rng, kind, n):
    assert specmdl.denoise(cubes.noise(kind, n, M, rng)).rank == 0


def test_the_noise_is_measured(rng, cube):
    sigma = np.linspace(1, 3, M)
    clean = specmdl.denoise(cube[0] + sigma * cubes.noise("ar 0.7", N, M, rng))
    assert clean.rank == 5
    assert clean.sigma == pytest.approx(sigma, rel=0.06)
    assert clean.noise.autocorrelation[1] == pytest.approx(0.7, abs=0.01)
    assert specmdl.denoise(cube[0] + cubes.noise("ar 0.7", N, M, rng) * sigma, noise=clean.noise).rank >= 5


def test_hot_channels_are_noise(cube):
    truth, noisy = cube
    noisy[:, [7, 40]] += 8 * (noisy - truth)[:, [7, 40]]
    assert ratio(noisy, truth) < 1.02


@pytest.mark.parametrize("spread", [0, 0.3])
def test_a_large_continuum_in_single_precision(rng, spread):
    truth = cubes.low_rank(40_000, M, 5, 10, rng) + 1e4 * (1 + spread * rng.uniform(-1, 1, (40_000, 1)))
    clean = specmdl.denoise((truth + rng.normal(size=truth.shape)).astype(np.float32))
    assert clean.rank == 5 + (spread > 0)
    assert cubes.rmse(clean.data, truth) < 1.02 * np.sqrt(clean.rank / M)


def test_constant_and_missing_channels_pass_through(rng, cube):
    noisy = cube[0] + cubes.noise("ar 0.7", N, M, rng)
    noisy[:, [0, 30, 31]], noisy[:, 50] = 3.3, np.nan
    clean = specmdl.denoise(noisy)
    assert clean.rank == 5
    assert np.array_equal(clean.data[:, [0, 30, 31, 50]], noisy[:, [0, 30, 31, 50]], equal_nan=True)


def test_pixels_without_data_change_nothing(cube):
    noisy = cube[1]
    noisy[100:] = np.nan
    noisy[100], noisy[100, 3] = noisy[0], np.inf
    clean = specmdl.denoise(noisy)
    assert clean.rank == 5
    assert np.allclose(clean.data[:100], specmdl.denoise(noisy[:100]).data)
    assert np.isnan(clean.data[100:]).all()
    assert (clean.status[100:] == PixelStatus.NO_DATA).all()


@pytest.mark.parametrize("share", [0.001, 0.1])
def test_spectra_with_gaps_are_fitted_on_the_rest(rng, cube, share):
    truth, noisy = cube
    gaps = rng.random(noisy.shape) < share
    clean = specmdl.denoise(np.ma.masked_array(noisy, gaps))
    assert clean.rank == 5
    assert np.array_equal(np.isnan(clean.data), gaps)
    assert cubes.rmse(clean.data[~gaps], truth[~gaps]) < 1.04 * np.sqrt(5 / M / (1 - share))


@pytest.mark.parametrize("n", [2, 4, 10, 40, 80])
def test_fewer_pixels_than_channels(cube, n):
    truth, noisy = (values[:n] for values in cube)
    assert specmdl.denoise(noisy).rank in ([5] if n >= 10 else range(n))
    assert ratio(noisy, truth) < 1.02


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_spectra_free_of_noise_come_back(cube, dtype):
    clean = specmdl.denoise(cube[0].astype(dtype))
    assert clean.rank == 5
    assert np.abs(clean.data - cube[0]).max() < 1e-4


def test_normalised_and_oversampled_spectra_keep_their_rank(cube):
    finer = np.array([np.interp(np.linspace(0, M - 1, 120), range(M), unit) for unit in np.eye(M)])
    for change in (np.eye(M) - 1 / M, finer):
        truth, noisy = (values @ change for values in cube)
        assert cubes.rmse(specmdl.denoise(noisy).data, truth) < 1.05 * cubes.truncations(noisy, truth).min()


def test_spikes_and_rare_profiles_are_flagged_and_kept(rng, cube):
    truth, noisy = cube
    odd = np.zeros_like(truth)
    odd[range(30), rng.integers(M, size=30)] = 1000
    odd[30] = 4 * np.sin(np.arange(M) / 1.5)
    noisy[31] += 3 * rng.normal(size=M)
    clean = specmdl.denoise(noisy + odd)
    assert clean.rank == 5
    assert np.flatnonzero(clean.flagged).tolist() == list(range(32))
    assert clean.status[30:32].tolist() == [PixelStatus.KEPT, PixelStatus.FLAGGED]
    assert cubes.rmse(clean.data[:31], (truth + odd)[:31]) < 1.1
    assert cubes.rmse(clean.data[32:], truth[32:]) < 1.02 * np.sqrt(5 / M)


def test_an_undeclared_fill_value_harms_no_other_pixel(cube):
    noisy = cube[1].astype(np.float32)
    noisy[:5] = 9.97e36
    clean = specmdl.denoise(noisy)
    assert (clean.rank, clean.flagged.sum()) == (5, 5)
    assert np.array_equal(clean.data[:5], noisy[:5])


def test_many_channels_with_correlated_noise(rng):
    truth = cubes.low_rank(3000, 300, 6, 5, rng)
    assert specmdl.denoise(truth + cubes.noise("ar 0.7", 3000, 300, rng) * np.linspace(1, 2, 300)).rank == 6


@pytest.mark.parametrize("kind", ["white", "per-channel", "ar 0.7", "interpolated"])
@pytest.mark.parametrize("gaps", [0, 0.01])
def test_few_spectra_of_many_channels(rng, kind, gaps):
    truth = cubes.low_rank(60, 600, 4, 5, rng, fall=3)
    noisy = truth + cubes.noise(kind, 60, 600, rng)
    seen = rng.random(noisy.shape) >= gaps
    clean = specmdl.denoise(np.where(seen, noisy, np.nan))
    assert clean.rank == 4
    assert clean.noise.kind == (kind if kind in ("white", "per-channel") else "correlated")
    assert cubes.rmse(clean.data[seen], truth[seen]) < 1.03 * cubes.best_peer(noisy, truth)


@pytest.mark.parametrize("kind", ["ar 0.3", "resampled"])
def test_many_weak_smooth_components_are_not_taken_for_noise(rng, kind):
    truth = cubes.low_rank(1000, 64, 20, 2, rng, "waves", fall=30)
    assert ratio(truth + cubes.noise(kind, 1000, 64, rng), truth) < 1.02


@pytest.mark.parametrize("kernel", [[1, 1, 1], [1, 2, 1], [1, 1, 1, 1, 1]])
def test_smoothed_noise(rng, cube, kernel):
    noise = np.lib.stride_tricks.sliding_window_view(rng.normal(size=(N, M + 4)), len(kernel), 1) @ kernel
    assert ratio(cube[0] + noise[:, :M] / noise.std(), cube[0]) < 1.02


@pytest.mark.parametrize("height", [100, 1000])
def test_lines_with_sharp_edges(rng, height):
    offsets = (np.arange(M) - 40 - 5 * rng.normal(size=(N, 1))) / rng.uniform(5, 10, (N, 1))
    truth = height * np.maximum(1 - offsets**2, 0)
    assert ratio(truth + rng.normal(size=truth.shape), truth) < 1.05


def test_the_hinode_map(rng, data):
    decomposition = pytest.importorskip("sklearn.decomposition")
    stokes = np.load(data / "hinode_map_IV" / "hinode_6301_IV.npz")
    clean = specmdl.denoise(stokes["V"])
    assert clean.rank <= 30
    for axis in range(3):
        residual = np.moveaxis(stokes["V"] - clean.data, axis, 0)
        assert np.corrcoef(residual[1:].ravel(), residual[:-1].ravel())[0, 1] < 0.1
    for name in "IV":
        truth, peer = stokes[name].reshape(-1, 51), decomposition.PCA("mle")
        noisy = truth + rng.normal(0, 295.05, truth.shape)
        theirs = peer.inverse_transform(peer.fit_transform(noisy))
        assert cubes.rmse(specmdl.denoise(noisy).data, truth) < 0.9 * cubes.rmse(theirs, truth)
