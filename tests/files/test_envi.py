import numpy as np
import pytest

from specmdl.io import read_library, read_spectra

CUBE = np.arange(60).reshape(3, 4, 5)
ORDERS = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}


@pytest.fixture
def save(tmp_path):
    def save(extra="", values=CUBE, dtype="<i2", interleave="bil", name="cube.img"):
        (tmp_path / name).write_bytes(
            b"skip me" + values.transpose(ORDERS[interleave]).astype(dtype).tobytes()
        )
        lines, samples, bands = values.shape
        header = (tmp_path / name).with_suffix(".hdr")
        header.write_text(
            f"ENVI\n; lines = 9\nSamples = {samples}\nlines = {lines}\nbands = {bands}\n"
            "header offset = 7\n"
            f"data type = { {'i2': 2, 'f4': 4, 'f8': 5, 'u2': 12}[dtype[1:]] }\n"
            f"interleave = {interleave.upper()}\nbyte order = {int(dtype[0] == '>')}\n{extra}\n"
        )
        return header

    return save


@pytest.mark.parametrize("interleave", ORDERS)
@pytest.mark.parametrize("dtype", ["<i2", ">u2", ">f4", "<f8"])
def test_every_layout_is_a_view_of_the_file(save, interleave, dtype):
    header = save("data ignore value = -9999", dtype=dtype, interleave=interleave)
    cube = read_spectra(header.with_suffix(".img"))
    assert cube.files == (header, header.with_suffix(".img"))
    np.testing.assert_array_equal(cube, CUBE)
    assert cube[1:].dtype == dtype
    assert np.shares_memory(cube[1:], cube[2])
    assert not cube[1].flags.writeable


def test_scale_no_data_and_channel_metadata(save):
    cube = read_spectra(
        save(
            "reflectance scale factor = 100\ndata ignore value = 7\nbbl = {1,1,0,1.0,1}\n"
            "wavelength = {\n1, 2,\n3, 4, 5}\nfwhm = {1,1,1,1,2}\nwavelength units = Micrometers"
        )
    )
    np.testing.assert_allclose(cube[0, 1], [0.05, 0.06, np.nan, 0.08, 0.09], rtol=1e-6)
    assert cube.dtype == cube[2].dtype == np.float32
    assert (cube.unit, cube.axis[4], cube.fwhm[4]) == ("um", 5, 2)
    assert cube.good_channels.tolist() == [True, True, False, True, True]


def test_gains_and_offsets(save):
    cube = read_spectra(save("data gain values = {1,2,3,4,5}\ndata offset values = {1,1,1,1,0}"))
    assert cube[0, 0].tolist() == [1, 3, 7, 13, 20]


def test_a_rounded_single_precision_marker_is_no_data(save):
    values = np.where(CUBE == 1, np.finfo("f4").min, CUBE)
    cube = read_spectra(save("data ignore value = -3.4028235e+38", values, "<f4"))
    assert np.isnan(cube[0, 0]).tolist() == [False, True, False, False, False]


def test_spectral_library(save):
    extra = "file type = ENVI Spectral Library\nspectra names = {a, b c, a}\nbbl={1,1,1,0}\n"
    header = save(extra + "reflectance scale factor = 10", CUBE[:, :, :1], ">i2", "bsq", "lib.sli")
    library = read_library(header.with_suffix(".sli"))
    assert library.names == ("a_1", "b c", "a_2")
    np.testing.assert_allclose(library.spectra[1], [2, 2.5, 3, np.nan], rtol=1e-15)


@pytest.mark.parametrize(
    "info",
    [
        "UTM, 1.5, 2, 500000, 4000000, 30, 20, 11, South, WGS-84, units=Meters",
        "UTM, 1, 1, 500000, 4000000, 30, 30, 11, North, WGS-84, units=Meters, rotation=25",
        "Geographic Lat/Lon, 1, 1, -120, 35, 0.01, 0.01, WGS-84",
    ],
)
def test_georeference_agrees_with_gdal(save, info):
    rasterio = pytest.importorskip("rasterio")
    header = save(f"map info = {{{info}}}")
    georeference = read_spectra(header).georeference
    with rasterio.open(header.with_suffix(".img")) as image:
        assert georeference.transform == pytest.approx(tuple(image.transform)[:6])
        assert rasterio.CRS.from_user_input(georeference.crs).to_dict() == image.crs.to_dict()


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("lines = 4", "truncated"),
        ("lines = 99999999999999999999", "truncated"),
        ("bands = -5", "whole number"),
        ("data type = 6", "must be one of"),
        ("interleave = xyz", "bsq, bil, bip"),
        ("wavelength = {1, 2}", "2 entries where 5"),
        ("wavelength = {1, 2,", "truncated"),
        ("file compression = 1", "compression"),
    ],
)
def test_bad_headers_are_refused(save, extra, message):
    with pytest.raises(ValueError, match=message):
        read_spectra(save(extra))


def test_a_cube_is_not_a_library(save):
    with pytest.raises(ValueError, match="cube of shape"):
        read_library(save())
