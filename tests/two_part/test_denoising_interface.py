"""Layouts, files, Dask, the command, the figures and bad input."""

import csv
import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

import specmdl
from oracles import cubes
from specmdl.cli import main


@pytest.fixture(scope="module")
def noisy():
    rng = np.random.default_rng(0)
    cube = cubes.low_rank(2000, 30, 4, 5, rng) + cubes.noise("ar 0.3", 2000, 30, rng)
    cube.flags.writeable = False
    return cube.reshape(40, 50, 30)


@pytest.fixture(scope="module")
def clean(noisy):
    return specmdl.denoise(noisy)


@pytest.fixture(scope="module")
def stokes():
    rng = np.random.default_rng(1)
    signals = [
        cubes.low_rank(900, 24, rank, 5, rng) if rank else np.zeros((900, 24)) for rank in (5, 0, 1, 3)
    ]
    return (np.stack(signals, axis=1) + rng.normal(size=(900, 4, 24))).reshape(30, 30, 4, 24)


def test_layouts_types_and_units_agree(noisy, clean):
    assert (clean.rank, clean.data.shape, clean.status.shape) == (4, noisy.shape, (40, 50))
    assert np.allclose(clean.components @ clean.components.T, np.eye(4))
    for same in (np.asfortranarray(noisy), noisy.astype(">f8"), noisy.reshape(2, 20, 50, 30), noisy.tolist()):
        assert np.allclose(specmdl.denoise(same).data.reshape(noisy.shape), clean.data)
    for unit, dtype in ((1e-200, "f8"), (1e200, "f8"), (1e-30, "f4"), (500, "i2")):
        scaled = specmdl.denoise((noisy * unit).astype(dtype))
        assert scaled.data.dtype == (np.float64 if dtype == "f8" else np.float32)
        assert np.allclose(scaled.data / unit, clean.data, atol=0.01)


def test_threads_change_no_bit():
    rng = np.random.default_rng(0)
    cube = (cubes.low_rank(60_000, 40, 3, 5, rng) + rng.normal(size=(60_000, 40))).astype(np.float32)
    assert np.array_equal(*(specmdl.denoise(cube, threads=threads).data for threads in (1, 3)))


def test_a_given_rank_is_a_hard_cut(noisy):
    assert np.allclose(specmdl.denoise(noisy, rank=30).data, noisy)
    assert np.allclose(specmdl.denoise(noisy, rank=0).data, noisy.mean(axis=(0, 1)))
    rows = noisy.reshape(-1, 30)
    cut = specmdl.denoise(rows, rank=7, noise="white")
    assert cubes.rmse(cut.data, rows) == pytest.approx(cubes.truncations(rows, rows)[7])


def test_a_basis_applies_to_new_frames(noisy, clean):
    assert np.array_equal(pickle.loads(pickle.dumps(clean)).apply(noisy[3]).data, clean.data[3])
    assert np.array_equal(clean.apply(noisy[3, 4]).data, clean[3, 4].data)
    assert clean.apply(noisy[3, 4] + 5 * np.cos(np.arange(30))).flagged is True
    assert clean.apply(noisy[:0]).data.shape == (0, 50, 30)
    with pytest.raises(ValueError, match=r"for \(\.\.\., 30\)"):
        clean.apply(noisy[..., 1:])


def test_each_stokes_parameter_has_its_rank(stokes):
    clean = specmdl.denoise(stokes, stokes=True)
    assert clean.rank.tolist() == clean.total_bits.argmin(axis=-1).tolist() == [5, 0, 1, 3]
    assert np.allclose(clean.data[..., 3, :], specmdl.denoise(stokes[..., 3, :]).data)
    curves = specmdl.denoise(stokes, stokes=True, code="threshold", threshold=[1, 2]).total_bits
    assert curves.shape == (4, 2, 25)
    absent = np.where(np.array([1, 0, 0, 1], bool)[:, None], stokes, [[0], [0], [np.nan], [0]])
    assert specmdl.denoise(absent, stokes=True).rank.tolist() == [5, 0, 0, 3]


@pytest.mark.parametrize("ending", ["npz", "nc", "fits", "hdr", "zarr"])
def test_streamed_results_load_and_apply(noisy, clean, stokes, tmp_path, ending):
    path = tmp_path / f"clean.{ending}"
    specmdl.denoise(noisy, out=path)
    loaded, frame = specmdl.load(path), np.where(np.arange(30) == 7, np.nan, noisy[0])
    assert (loaded.rank, loaded.noise) == (clean.rank, clean.noise)
    assert np.array_equal(loaded.data, clean.data)
    assert np.array_equal(loaded.apply(frame).data, clean.apply(frame).data, equal_nan=True)
    specmdl.denoise(stokes, stokes=True).save(path, overwrite=True)
    assert specmdl.load(path).rank.tolist() == [5, 0, 1, 3]


def test_dask_and_xarray(noisy, clean):
    xarray, dask = pytest.importorskip("xarray"), pytest.importorskip("dask.array")
    lazy = specmdl.denoise(xarray.DataArray(dask.from_array(noisy, (7, 20, 30)), dims=("y", "x", "band")))
    assert (lazy.rank, lazy.data.dims) == (4, ("y", "x", "band"))
    assert isinstance(lazy.data.data, dask.Array)
    assert np.allclose(lazy.data, clean.data)


def test_figures(noisy, clean, stokes):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    assert clean.plot(noisy).axes[0].get_title() == "rank 4"
    assert len(clean[0, 0].plot().axes) == 3
    curves = specmdl.denoise(stokes[0], stokes=True, code="threshold", threshold=[1, 2])
    assert len(curves.plot(stokes[0]).axes) == 12
    pyplot.close("all")


def run(command):
    return CliRunner().invoke(main, command.split())


def test_the_command(noisy, clean, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("cube.npy", noisy)
    np.savetxt("sigma.txt", np.ones(30))
    assert "Rank 4;" in run("denoise cube.npy -o clean.npz").stdout
    assert run("denoise cube.npy -o again.npy --basis clean.npz").exit_code == 0
    assert np.array_equal(np.load("again.npy"), clean.data)
    assert json.loads(run("denoise cube.npy --rank 0 --noise sigma.txt --json").stdout)["rank"] == 0
    assert json.loads(run("denoise cube.npy --code threshold --threshold 2 --json").stdout)["rank"] == 3
    for flags, message in {
        "-o clean.npz": "--overwrite",
        "--basis clean.npz -o clean.npz --overwrite": "input",
        "--basis clean.npz --rank 2": "already learnt",
        "--code threshold": "--threshold",
        "--stokes": "4, m",
    }.items():
        outcome = run(f"denoise cube.npy {flags}")
        assert (outcome.exit_code, message in outcome.stderr) == (2, True)


def test_the_demonstration():
    summary = json.loads(run("demo denoise --json").stdout)
    assert summary["error_after"] < summary["error_before"] / 3


def test_the_papers_experiments(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib")
    monkeypatch.chdir(tmp_path)
    tables = {}
    for name in ("sinusoids", "pca"):
        assert run(f"reproduce {name} -o .").exit_code == 0
        tables[name] = list(csv.DictReader((tmp_path / f"{name}.csv").read_text().splitlines()))
    assert min(float(tables["sinusoids"][14][f"{code}_chosen"]) for code in ("gaussian", "threshold")) >= 0.95
    # As in the paper, a lower threshold keeps more components.
    ranks = np.array([float(row["total_bits"]) for row in tables["pca"]]).reshape(2, 4, -1).argmin(axis=-1)
    assert (np.diff(ranks) <= 0).all()
    assert (ranks[:, 0] > ranks[:, -1]).all()


def test_importing_the_package_loads_none_of_this():
    loaded = subprocess.check_output(
        [sys.executable, "-c", "import specmdl, sys; print(*sys.modules)"], text=True
    )
    assert not {"specmdl.denoising", "specmdl.codes", "specmdl.stokes"} & set(loaded.split())


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((30,), {}, "many spectra"),
        ((0, 30), {}, "many spectra"),
        ((30, 1), {}, "2 to 8,192"),
        ((2, 9000), {}, "2 to 8,192"),
        ((9, 5), {"rank": 6}, "only 5 channels"),
        ((9, 5), {"rank": -1}, "rank"),
        ((9, 5), {"code": "bic"}, "gaussian or threshold"),
        ((9, 5), {"threshold": 1}, "for the threshold code"),
        ((9, 5), {"code": "threshold", "threshold": [1, -1]}, "positive"),
        ((9, 5), {"noise": "pink"}, "auto, white"),
        ((9, 5), {"noise": [1, 2]}, "each of the 5 channels"),
        ((9, 5), {}, "no finite value"),
    ],
)
def test_bad_arguments_are_named(shape, options, message):
    with pytest.raises(ValueError, match=message):
        specmdl.denoise(np.full(shape, np.nan), **options)
