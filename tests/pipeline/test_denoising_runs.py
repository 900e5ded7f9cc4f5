"""De-noising streams, resumes and runs on Dask."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import specmdl
from oracles.runs import AXIS, assert_same, scene, stopped_after, write_envi

CUBE = scene(30, 20)
ARRAYS = ("data", "misfit", "status", "rank", "components", "total_bits")


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr("specmdl.blocks.BLOCK_VALUES", 24 * 100)


@pytest.mark.parametrize("ending", [".hdr", ".npz", ".npy", ".tif", ".nc", ".zarr", ".fits"])
def test_a_resumed_run_gives_the_cube_of_an_unbroken_one(tmp_path, ending):
    cube, out = specmdl.read_spectra(write_envi(tmp_path / "in", CUBE)), tmp_path / f"out{ending}"
    expected = specmdl.denoise(cube, threads=1)
    with stopped_after(2):
        specmdl.denoise(cube, out=out, threads=1)
    with pytest.raises(ValueError, match="cannot resume"):
        specmdl.denoise(cube, out=out, resume=True, rank=2)
    assert_same(specmdl.denoise(cube, out=out, resume=True, threads=2), expected, ARRAYS)
    assert_same(specmdl.load(out), expected, ARRAYS)
    assert_array_equal(specmdl.read_spectra(out), expected.data)


def test_an_array_that_changed_beyond_the_finished_blocks_is_refused(tmp_path):
    cube = CUBE.copy()
    with stopped_after(2):
        specmdl.denoise(cube, out=tmp_path / "out.npz")
    cube[-1] *= 2
    with pytest.raises(ValueError, match="the input differs"):
        specmdl.denoise(cube, out=tmp_path / "out.npz", resume=True)


@pytest.mark.parametrize("stokes", [False, True])
def test_labelled_chunks_give_the_same_to_rounding(tmp_path, stokes):
    xarray, _ = map(pytest.importorskip, ("xarray", "dask"))
    values, dims = (
        (scene(30, 20, 4), ("y", "x", "s", "wavelength")) if stokes else (CUBE, ("y", "x", "wavelength"))
    )
    cube = xarray.DataArray(values, {"wavelength": AXIS, "y": np.arange(30) * 2}, dims)
    expected, lazy = specmdl.denoise(values, stokes=stokes), specmdl.denoise(cube.chunk(13), stokes=stokes)
    assert lazy.data.chunks is not None
    assert lazy.data.dims == dims
    assert lazy.data.coords.to_dataset().identical(cube.coords.to_dataset())
    assert_array_equal(lazy.rank, expected.rank)
    assert_allclose(lazy.data, expected.data, atol=1e-9)
    assert_array_equal(lazy.flagged, expected.flagged)
    lazy.save(tmp_path / "out.nc")
    assert specmdl.load(tmp_path / "out.nc").to_xarray().identical(lazy.to_xarray().compute())
