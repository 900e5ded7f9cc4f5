"""xarray in gives xarray out."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import specmdl
from oracles.runs import AXIS, LIBRARY, assert_same, centre, scene

xarray = pytest.importorskip("xarray")

CUBE = xarray.DataArray(
    scene(6, 5),
    dims=("time", "station", "wavelength"),
    coords={
        "time": np.arange("2020-01-01", "2020-01-07", dtype="datetime64[D]").astype("datetime64[ns]"),
        "station": list("pqrst"),
        "height": (("time", "station"), np.arange(30.0).reshape(6, 5), {"units": "m"}),
        "wavelength": ("wavelength", AXIS / 1000, {"units": "um"}),
        "instrument": "uv",
    },
)
EXPECTED = specmdl.select(CUBE.values, LIBRARY)
LEADING = CUBE.isel(wavelength=0, drop=True).coords.to_dataset()


@pytest.mark.parametrize("chunks", [None, {"time": 4, "wavelength": 7}])
def test_arrays_carry_the_coordinates(chunks):
    result = specmdl.select(CUBE.chunk(chunks) if chunks else CUBE, LIBRARY)
    assert isinstance(result, specmdl.Selection)
    assert (result.amounts.chunks is not None) == bool(chunks)
    assert result.amounts.dims == ("time", "station", "component")
    assert result.amounts.sel(time="2020-01-03", station="t", component="b") == EXPECTED.amounts[2, 4, 1]
    assert result.status.coords.to_dataset().identical(LEADING)
    assert result.fitted().coords.to_dataset().identical(CUBE.coords.to_dataset())
    assert result.to_xarray().amounts.equals(result.amounts)
    assert_same(result, EXPECTED)
    assert_array_equal(result.residuals(CUBE), EXPECTED.residuals(CUBE.values))
    assert pickle.loads(pickle.dumps(result)).amounts.identical(result.amounts)
    assert repr(result.compute()) == repr(EXPECTED)


def test_the_spectral_coordinate_is_the_axis_wherever_it_lies():
    part = CUBE.isel(wavelength=slice(None, 3, -1)).transpose("wavelength", ...)
    result = specmdl.select(part, LIBRARY)
    assert result.amounts.dims == ("time", "station", "component")
    np.testing.assert_allclose(result.library.spectra, LIBRARY.spectra[:, :3:-1])


def test_band_numbers_are_no_axis_and_a_grid_mapping_is_a_georeference(tmp_path):
    rasterio = pytest.importorskip("rasterio")
    coords = {"band": np.arange(1, 25), "y": 4e6 - 30 * np.arange(0.5, 6), "x": 5e5 + 30 * np.arange(0.5, 5)}
    image = xarray.DataArray(np.moveaxis(CUBE.values, -1, 0), coords)
    image.coords["crs"] = ((), 0, {"crs_wkt": rasterio.CRS.from_epsg(32611).to_wkt()})
    image.encoding["grid_mapping"] = "crs"
    result = specmdl.select(image, LIBRARY, out=tmp_path / "out.tif")
    assert_same(result, EXPECTED)
    assert result.amounts.grid_mapping == "crs"
    with rasterio.open(tmp_path / "out.tif") as saved:
        assert (saved.crs.to_epsg(), saved.transform[:6]) == (32611, (30, 0, 5e5, 0, -30, 4e6))


@pytest.mark.parametrize("ending", [".nc", ".zarr", ".npz", ".hdr"])
def test_files_keep_the_coordinates(tmp_path, ending):
    for name, result in (("maps", specmdl.select(CUBE, LIBRARY)), ("cube", centre(CUBE))):
        result.save(path := tmp_path / f"{name}{ending}")
        expected = result.to_xarray()
        assert specmdl.load(path).to_xarray().identical(expected)
        if ending in (".nc", ".zarr"):
            with xarray.open_dataset(path, engine="zarr" if ending == ".zarr" else "h5netcdf") as data:
                assert data[list(expected)].transpose("time", "station", ...).equals(expected)


def test_one_spectrum_a_stack_and_a_file(tmp_path):
    assert specmdl.select(CUBE[2, 4], LIBRARY).amounts.station == "t"
    stacked = specmdl.select(CUBE.stack(pixel=("time", "station")), LIBRARY, out=tmp_path / "stacked.nc")
    assert_array_equal(stacked.rss.unstack(), EXPECTED.rss)
    CUBE.to_netcdf(tmp_path / "in.nc", engine="h5netcdf")
    with xarray.open_dataarray(tmp_path / "in.nc", engine="h5netcdf") as opened:
        result = specmdl.select(opened, LIBRARY)
        assert not opened.variable._in_memory
    assert_same(result, EXPECTED)
    with pytest.raises(ValueError, match="would change the input"):
        result.save(tmp_path / "in.nc", overwrite=True)


def test_plots_take_a_labelled_result():
    pytest.importorskip("matplotlib")
    from specmdl import plots

    expected = plots.amounts(EXPECTED, ["b"]).axes[0].images[0].get_array()
    for result in (specmdl.select(CUBE, LIBRARY), specmdl.select(CUBE.chunk(3), LIBRARY)):
        assert_array_equal(plots.amounts(result, ["b"]).axes[0].images[0].get_array(), expected)
        assert len(result.plot().axes) == len(EXPECTED.plot().axes)


def test_a_dataset_is_refused_with_its_arrays():
    with pytest.raises(TypeError, match="one of its arrays: radiance"):
        specmdl.select(CUBE.to_dataset(name="radiance"), LIBRARY)
