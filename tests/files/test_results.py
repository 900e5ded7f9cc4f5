"""Saving results in every format, and loading them back."""

import csv
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import specmdl
from specmdl.io import load, read_spectra
from specmdl.spectra import Georeference

NEEDS = {".tif": "rasterio", ".nc": "h5netcdf", ".zarr": "zarr", ".fits": "astropy"}
LOADABLE = [".npz", ".hdr", ".img", *NEEDS]
NAMES = ("=1+1", "a,b", "$x{", "NO\u2082 {hot}\n")
RNG = np.random.default_rng(0)
LIBRARY = specmdl.Library(
    RNG.random((4, 30)) * 1e-46, NAMES, axis=np.arange(400, 430), unit="nm", fwhm=2, groups=list("ppqr")
)
AMOUNTS = RNG.uniform(1, 2, (3, 5, 4)) * (RNG.random((3, 5, 4)) < 0.5) * 1e46
CUBE = AMOUNTS @ LIBRARY.spectra + RNG.normal(0, 0.01, (3, 5, 30))
CUBE[1, 2] = np.nan


@pytest.fixture(scope="module")
def result():
    noise = np.linspace(1, 2, 30)
    return specmdl.select(
        CUBE, LIBRARY, always=["$x{"], baseline=1, channels=[(402, 428)], noise=noise, evidence=True
    )


def path_for(folder, ending):
    if ending in NEEDS:
        pytest.importorskip(NEEDS[ending])
    return folder / f"out{ending}"


def assert_same(loaded, result):
    arrays = "amounts errors selected fractions baseline n_components code_length rss status"
    for name in arrays.split() + ["evidence"] * result.has_evidence:
        assert_array_equal(getattr(loaded, name), getattr(result, name), strict=True)
    assert_array_equal(loaded.fitted(), result.fitted())
    assert_array_equal(loaded.library.axis, result.library.axis)
    for name in ("names", "groups", "noise", "delta", "georeference", "spectrum_names", "has_evidence"):
        assert getattr(loaded, name) == getattr(result, name)
    assert json.dumps(loaded.summary()) == json.dumps(result.summary())


@pytest.mark.parametrize("ending", LOADABLE)
def test_a_result_loads_back_whole(result, tmp_path, ending):
    path = path_for(tmp_path, ending)
    plain = specmdl.select(CUBE.reshape(3, 1, 5, 30), LIBRARY.spectra, delta="estimated")
    for one in (result, result[0], result[2, 4], plain):
        one.save(path, overwrite=True)
        assert_same(load(path), one)


@pytest.mark.parametrize("ending", LOADABLE)
def test_sparse_maps_of_many_candidates_load_back_and_are_compressed(tmp_path, monkeypatch, ending):
    monkeypatch.setattr("specmdl.layout.PIECE_VALUES", 2**15)
    library = np.random.default_rng(1).random((100, 40))
    result = specmdl.select(np.tile(library, (12, 1, 1)), library, search="stepwise")
    result.save(path := path_for(tmp_path, ending))
    assert_same(load(path), result)
    if ending in (".tif", ".nc"):
        assert path.stat().st_size < result.amounts.nbytes / 2


def test_an_empty_result(result, tmp_path):
    result[:0].save(tmp_path / "out.npz")
    assert load(tmp_path / "out.npz").amounts.shape == (0, 5, 4)
    with pytest.raises(ValueError, match="at least one spectrum"):
        result[:0].save(tmp_path / "out.hdr")


def test_npz_stores_only_the_members(tmp_path):
    library = RNG.random((300, 40))
    specmdl.select(np.tile(library, (10, 1)), library, search="stepwise").save(tmp_path / "out.npz")
    assert (tmp_path / "out.npz").stat().st_size < 3000 * 300 * 8 / 20


def test_csv_keeps_digits_and_names(result, tmp_path):
    result.save(tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header[:7] == ["row", "column", "'=1+1", *NAMES[1:], "'=1+1 error"]
    assert rows[7][:2] == ["1", "2"]
    assert_array_equal(np.array(rows, dtype=float)[:, 2:6], result.amounts.reshape(15, 4))
    with pytest.raises(ValueError, match=r"save it as \.npz"):
        load(tmp_path / "out.csv")


@pytest.mark.filterwarnings("ignore:Dataset has no geotransform")
def test_other_programs_read_the_maps(result, tmp_path):
    rasterio, fits, xarray = map(pytest.importorskip, ("rasterio", "astropy.io.fits", "xarray"))
    maps = np.moveaxis(result.amounts, -1, 0)
    for ending, names in ((".tif", NAMES[:3]), (".img", ("=1+1", "a;b", "$x{", "NO\u2082 (hot)"))):
        result.save(tmp_path / f"out{ending}")
        with rasterio.open(tmp_path / f"out{ending}") as image:
            assert image.descriptions[: len(names)] == names
            assert image.descriptions[-1] == "status"
            assert_array_equal(image.read()[:4], maps)
    result.save(tmp_path / "out.fits")
    assert_array_equal(fits.getdata(tmp_path / "out.fits", "amounts"), maps)
    assert json.loads(fits.getval(tmp_path / "out.fits", "options"))["evidence"] is True
    result.save(tmp_path / "out.nc")
    with xarray.open_dataset(tmp_path / "out.nc") as data:
        assert_array_equal(data.amounts.sel(component="a,b"), maps[1])
        assert data.specmdl_format == 2


@pytest.mark.parametrize("ending", [".tif", ".img"])
@pytest.mark.parametrize(
    "transform",
    [
        (30, 0, 5e5, 0, -30, 4e6),
        (24, 18, 5e5, 18, -24, 4e6),
        (-24, 18, 5e5, 18, 24, 4e6),
        (30, 0, 5e5, 0, 20, 4e6),
    ],
)
def test_the_output_lies_on_the_grid_of_the_input(tmp_path, ending, transform):
    rasterio = pytest.importorskip("rasterio")
    grid = {"crs": "EPSG:32611", "transform": rasterio.Affine(*transform)}
    with rasterio.open(
        tmp_path / "in.tif", "w", height=3, width=5, count=30, dtype="float64", **grid
    ) as image:
        image.write(np.moveaxis(CUBE, -1, 0))
    result = specmdl.select(read_spectra(tmp_path / "in.tif"), LIBRARY)
    result.save(tmp_path / f"out{ending}")
    with rasterio.open(tmp_path / f"out{ending}") as image:
        assert image.crs.to_epsg() == 32611
        assert_allclose(image.transform[:6], transform, atol=1e-9)
    assert_same(load(tmp_path / f"out{ending}"), result)


def test_georeferencing_in_envi_and_netcdf(result, tmp_path):
    pytest.importorskip("rasterio")
    placed = result[:]
    info = "UTM, 1, 1, 500000, 4000000, 30, 30, 11, North, WGS-84"
    placed.georeference = Georeference("EPSG:32611", (30, 0, 5e5, 0, -30, 4e6), info)
    placed.save(tmp_path / "out.hdr")
    assert read_spectra(tmp_path / "out.hdr").georeference == placed.georeference
    placed.save(path_for(tmp_path, ".nc"))
    found = read_spectra(tmp_path / "out.nc", variable="amounts", spectral_axis=0).georeference
    assert found.transform == placed.georeference.transform
    assert "UTM zone 11N" in found.crs
    placed.georeference = Georeference(None, (30, 5, 0, 0, -30, 0))
    with pytest.raises(ValueError, match="sheared"):
        placed.save(tmp_path / "sheared.hdr")
    assert not list(tmp_path.glob("*sheared*"))


def test_files_are_replaced_only_when_asked_and_inputs_never(tmp_path):
    np.savez(tmp_path / "in.npz", cube=CUBE)
    result = specmdl.select(read_spectra(tmp_path / "in.npz"), LIBRARY)
    with pytest.raises(ValueError, match="would change the input"):
        result.save(tmp_path / "in.npz", overwrite=True)
    (tmp_path / "out.img").write_text("mine")
    with pytest.raises(ValueError, match=r"out\.img exists"):
        result.save(tmp_path / "out.hdr")
    with pytest.raises(ValueError, match=r"use one of \.npz"):
        result.save(tmp_path / "out.xlsx")
    assert sorted(file.name for file in tmp_path.iterdir()) == ["in.npz", "out.img"]


@pytest.mark.parametrize("ending", LOADABLE)
def test_a_newer_format_is_refused(result, tmp_path, monkeypatch, ending):
    with monkeypatch.context() as patch:
        patch.setattr("specmdl.result.FORMAT_VERSION", 3)
        result.save(path_for(tmp_path, ending))
    with pytest.raises(ValueError, match=r"in format 3.*upgrade specmdl"):
        load(path_for(tmp_path, ending))


@pytest.mark.parametrize("ending", [".npz", ".img", ".tif", ".nc", ".fits"])
def test_a_truncated_file_is_refused(result, tmp_path, ending):
    result.save(path := path_for(tmp_path, ending))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ValueError, match="truncated"):
        load(path)


def test_foreign_and_altered_archives_are_refused(result, tmp_path):
    np.savez(tmp_path / "cube.npz", cube=CUBE)
    with pytest.raises(ValueError, match="use read_spectra"):
        load(tmp_path / "cube.npz")
    result.save(path := tmp_path / "out.npz")
    with np.load(path) as archive:
        entries = dict(archive)
    np.savez(path, **entries | {"index": entries["index"] + 9})
    with pytest.raises(ValueError, match="do not agree"):
        load(path)
    np.savez(path, **entries | {"rss": entries["rss"].astype(object)})
    with pytest.raises(ValueError, match="pickle"):
        load(path)
