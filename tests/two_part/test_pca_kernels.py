"""The core's kernels against NumPy, at every vector width, precision and layout."""

import numpy as np
import pytest

import specmdl
from oracles import cubes
from specmdl import _core
from specmdl.denoising.sums import Frame, Quality, Sums

SIZES = [(1, 2), (7, 5), (300, 17), (513, 112), (9000, 33), (70, 131), (40, 403)]


def problem(n, m, dtype):
    rng = np.random.default_rng(n)
    rows = (3 + rng.normal(size=(n, m))).astype(dtype)
    frame = Frame(np.full(m, 3.0), 0.5, [1] if m > 2 else [])
    rows[:, frame.unused] = np.nan
    if n > 5:
        rows[2, 0], rows[3], rows[4, 3] = np.nan, np.nan, np.inf
    entered = (rows - frame.centre) * frame.scale
    entered[:, frame.unused] = 0
    return rows, frame, entered, np.isfinite(entered).all(axis=1), rng


@pytest.mark.parametrize(("dtype", "is_double"), [("f4", False), ("f4", True), ("f8", True)])
def test_sums(width, dtype, is_double):
    for n, m in SIZES:
        rows, frame, entered, whole, _ = problem(n, m, dtype)
        for block in (rows, np.asfortranarray(rows), rows[None]):
            sums, error = Sums.of(frame, is_double, block, 2), n * (1e-13 if is_double else 1e-6)
            assert sums.counts.tolist() == ([n - 3, 1, 1, 1] if n > 5 else [n, 0, 0, 0])
            assert np.abs(sums.products - entered[whole].T @ entered[whole]).max() < error
            assert np.abs(sums.totals - entered[whole].sum(axis=0)).max() < error


@pytest.mark.parametrize("dtype", ["f4", "f8", "u2", "i2"])
def test_every_type_and_interleave_is_read_alike(width, dtype):
    cube = np.random.default_rng(0).integers(0, 3000, (5, 37, 21)).astype(dtype)
    frame = Frame(np.full(21, 3.0), 0.5, [])
    views = [np.ascontiguousarray(cube.transpose(o)).transpose(np.argsort(o)) for o in [(0, 2, 1), (2, 0, 1)]]
    for block in (cube, *views, cube[::-1, ::2, ::-1], np.broadcast_to(cube[..., :1], cube.shape)):
        for precision in (np.float32, np.float64):
            assert np.array_equal(frame.whole(block, precision)[0], (block.reshape(-1, 21) - 3.0) / 2)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("rank", [0, 1, 8, 9, 50])
def test_rebuilding(width, dtype, rank):
    for n, m in SIZES:
        rows, frame, entered, whole, rng = problem(n, m, dtype)
        (filters, loadings), weights = rng.normal(size=(2, rank, m)) / m**0.5, rng.random(m)
        out = np.empty((n, 2, m), dtype)[:, 1]
        misfit, quality = _core.pca_rebuild(rows, frame, (filters, loadings, weights), out, 2)
        rebuilt = entered[whole] @ filters.T @ loadings
        assert np.array_equal(quality == Quality.WHOLE, whole)
        assert np.allclose(out[whole], 3 + 2 * rebuilt, rtol=0, atol=500 * np.finfo(dtype).eps)
        assert np.allclose(
            misfit[whole], np.square((entered[whole] - rebuilt) * weights).sum(axis=1), rtol=1e-4
        )


def test_gaps_get_their_conditional_mean(width):
    rng = np.random.default_rng(0)
    covariance, rows = np.cov(rng.normal(size=(21, 40))), rng.normal(size=(30, 21))
    rows[rng.random(rows.shape) < 0.2] = np.nan
    expected, expected_doubt, doubt = rows.copy(), np.zeros((21, 21)), np.zeros((21, 21))
    for row in expected:
        gap = np.isnan(row)
        gain = np.linalg.solve(covariance[~gap][:, ~gap], covariance[~gap][:, gap])
        row[gap] = row[~gap] @ gain
        expected_doubt[np.ix_(gap, gap)] += covariance[gap][:, gap] - covariance[gap][:, ~gap] @ gain
    rows = 3 + 2 * rows
    _core.pca_fill(rows, Frame(np.full(21, 3.0), 0.5, []), np.linalg.inv(covariance), doubt)
    assert np.allclose(rows, 3 + 2 * expected)
    assert np.allclose(doubt, expected_doubt)


@pytest.mark.parametrize(("n", "m", "count"), [(700, 37, 6), (20, 40, 3), (100, 9, 1)])
def test_the_threshold_code_matches_its_oracle(width, n, m, count):
    rng, thresholds = np.random.default_rng(0), np.linspace(1, 3, count)
    noisy = cubes.low_rank(n, m, 4, 5, rng) + rng.normal(size=(n, m))
    clean = specmdl.denoise(noisy, code="threshold", threshold=thresholds)
    expected = cubes.threshold_curves(noisy, thresholds)
    assert np.array_equal(clean.total_bits, expected)
    assert clean.rank == expected[0].argmin()
    projected = clean.mean + (noisy - clean.mean) @ clean.components.T @ clean.components
    assert np.allclose(clean.data, projected)


def test_misses_in_single_precision_differ_only_at_the_threshold(width):
    rows, frame, _, _, rng = problem(9000, 33, "f4")
    components = np.linalg.qr(rng.normal(size=(33, 33)))[0]
    single, double = (
        _core.pca_misses(rows, frame, components, [0.3, 1], is_double, 2) for is_double in (False, True)
    )
    assert double[0] > 1e5
    assert np.abs(single - double).max() <= 3


def test_the_gaussian_code_matches_its_oracle():
    rng = np.random.default_rng(0)
    noisy = 1e-3 * (cubes.low_rank(500, 20, 4, 5, rng) + rng.normal(size=(500, 20)))
    clean = specmdl.denoise(noisy, noise="white")
    assert clean.data_bits[:10] == pytest.approx([cubes.gaussian_bits(noisy, k) for k in range(10)], rel=1e-8)
    assert clean.rank == clean.total_bits.argmin() == 4
