"""Results of simulated spectra, as saved in each format version. The files must never be made again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import specmdl

FOLDER = Path(__file__).with_name("format_1")
EXPECTED = json.loads((FOLDER / "expected.json").read_bytes())
NEEDS = {"tif": "rasterio", "nc": "h5py", "zarr": "zarr", "fits": "astropy"}


@pytest.mark.parametrize(
    ("kind", "ending"),
    [*((kind, "npz") for kind in EXPECTED), *(("selection", ending) for ending in ("hdr", *NEEDS))],
)
def test_a_result_in_format_1_still_opens(tmp_path, kind, ending):
    pytest.importorskip(NEEDS.get(ending, "numpy"))
    path = FOLDER / f"{kind}.{ending}"
    if ending == "zarr":
        shutil.unpack_archive(f"{path}.zip", tmp_path)
        path = tmp_path / path.name
    result = specmdl.load(path)
    result.save(tmp_path / "again.npz")
    for one in (result, specmdl.load(tmp_path / "again.npz")):
        assert repr(one)
        for name, values in EXPECTED[kind].items():
            assert_array_equal(getattr(one, name), values, err_msg=name)
    if kind == "selection":
        assert result.georeference.crs == "EPSG:32611"
        assert result.library.axis[[0, -1]].tolist() == [400, 415]


def test_format_1_result_with_clutter_model_opens_whole(tmp_path):
    expected, result = (
        json.loads((FOLDER / "clutter.json").read_bytes()),
        specmdl.load(FOLDER / "clutter.npz"),
    )
    result.save(tmp_path / "again.npz")
    for one in (result, specmdl.load(tmp_path / "again.npz")):
        for name, values in expected["arrays"].items():
            assert_array_equal(getattr(one, name), values, err_msg=name)
        assert (one.noise.kind, list(one.noise.background)) == ("clutter", expected["background"])
        assert_array_equal(one.noise.tail, expected["tail"])
        assert_array_equal(one.noise.covariance.diagonal(), expected["covariance_diagonal"])
        assert np.isnan(one.misfit).all()
        assert "Noise: clutter" in repr(one)


@pytest.mark.parametrize("suffix", ["npz", "hdr", *NEEDS])
def test_format_2_result_opens_whole(tmp_path, suffix):
    pytest.importorskip(NEEDS.get(suffix, "numpy"))
    path = FOLDER.with_name("format_2") / f"selection.{suffix}"
    expected = json.loads(path.with_name("expected.json").read_bytes())
    if suffix == "zarr":
        shutil.unpack_archive(f"{path}.zip", tmp_path)
        path = tmp_path / path.name
    result = specmdl.load(path)
    for name, values in expected["arrays"].items():
        assert_array_equal(getattr(result, name), values, err_msg=name)
    for name, values in expected["scene"].items():
        assert_array_equal(getattr(result.noise.scene, name), values, err_msg=name)
    assert result.status[1, 1] == specmdl.Status.UNEXPLAINED
    again = specmdl.select(
        expected["spectra"], result.library, noise=result.noise, pfa=1e-3, nonnegative=True
    )
    assert_array_equal(again.selected, result.selected)
