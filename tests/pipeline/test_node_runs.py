"""Node selection streams, resumes and runs on Dask."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import specmdl
from oracles import toy_inverter as toy
from oracles.runs import assert_same, stopped_after
from specmdl import stokes

RANDOM = np.random.default_rng(0)
PROFILES = toy.simulate(temperature=RANDOM.integers(1, 4, 12), field=RANDOM.integers(1, 3, 12))
OBSERVED = PROFILES.reshape(4, 3, *PROFILES.shape[1:])
OBSERVED[1, 1] = np.nan
ARRAYS = ("fit", "total_bits", "status", "n_inversions", "noise")


def select(observed=OBSERVED, **options):
    options.setdefault("nodes", {"temperature": range(1, 4), "field": range(1, 3)})
    return stokes.select_nodes(observed, toy.Toy(), **options)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr("specmdl.blocks.BLOCK_VALUES", 5 * PROFILES[0].size)


@pytest.mark.parametrize("ending", [".npz", ".hdr", ".tif", ".nc", ".zarr", ".fits"])
def test_a_resumed_search_gives_the_fits_of_an_unbroken_one(tmp_path, ending):
    out, expected = tmp_path / f"out{ending}", select()
    with stopped_after(2):
        select(out=out)
    for change in ({"sigma": 1e-3}, {"code": "gaussian"}, {"nodes": {"temperature": range(1, 3)}}):
        with pytest.raises(ValueError, match="cannot resume"):
            select(out=out, resume=True, **change)
    assert_same(select(out=out, resume=True), expected, ARRAYS)
    loaded = specmdl.load(out)
    assert_same(loaded, expected, ARRAYS)
    assert_array_equal(loaded.atmosphere.temperature, expected.atmosphere.temperature)


@pytest.mark.parametrize(
    "options", [{}, {"sigma": RANDOM.uniform(1e-3, 2e-3, (4, 3, 1, 1))}, {"regions": True}]
)
def test_labelled_chunks_give_the_same_fits(options):
    xarray, _ = map(pytest.importorskip, ("xarray", "dask"))
    cube = xarray.DataArray(OBSERVED, {"slit": [5, 6, 7]}, ("scan", "slit", "stokes", "wavelength"))
    lazy, expected = select(cube.chunk(2), **options), select(**options)
    assert lazy.fit.dims == cube.dims
    assert_array_equal(lazy.nodes["field"].sel(slit=7), expected.nodes["field"][:, 2])
    assert_same(lazy.compute(), expected, ARRAYS)
