import numpy as np
import pytest

from specmdl import Spectra, blocks
from specmdl.io import ChoiceError, read_library, read_spectra

CUBE = np.arange(60, dtype=np.int16).reshape(3, 4, 5)
AXIS = np.array([400.0, 410, 420, 430, 440])
PACKED = np.where(CUBE == 7, np.nan, CUBE * 0.5 + 1)
INDICES = [(), 1, -1, (1, 2), np.s_[1:, ::2], np.s_[::-2, 3], np.s_[2:1], np.s_[:99, 3:0:-2], (0, ...)]


def assert_reads_like(spectra, expected):
    assert spectra.shape == expected.shape
    for index in INDICES:
        np.testing.assert_array_equal(spectra[index], expected[index])
        assert spectra[index].shape == expected[index].shape


def test_npy(tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(CUBE.astype(">f4")))
    cube = read_spectra(tmp_path / "a.npy")
    assert_reads_like(cube, CUBE)
    assert np.shares_memory(cube[0], cube[:2])
    for options in ({"spectral_axis": 0}, {"n_channels": 3}):
        np.testing.assert_array_equal(read_spectra(tmp_path / "a.npy", **options), CUBE.transpose(1, 2, 0))
    for index, error in [(3, IndexError), ((0, 0, 0), IndexError), ([0, 1], TypeError)]:
        with pytest.raises(error):
            cube[index]


def test_npz_finds_the_axis_and_names_and_never_unpickles(tmp_path):
    path = tmp_path / "a.npz"
    np.savez(path, a=CUBE[0].T, b=CUBE, wavelength_nm=AXIS, names=list("wxyz"), notes=np.array([{}, {}]))
    with pytest.raises(ChoiceError, match=r"variable=: a \(5 x 4\), b \(3 x 4 x 5\)"):
        read_spectra(path)
    with pytest.raises(ChoiceError, match="'c'"):
        read_spectra(path, variable="c")
    assert_reads_like(read_spectra(path, variable="b"), CUBE)
    library = read_library(path)
    assert (library.names, library.unit, library.files) == (tuple("wxyz"), "nm", (path,))
    np.testing.assert_array_equal(library.spectra, CUBE[0])
    np.save(tmp_path / "objects.npy", np.array([{}, {}]))
    with pytest.raises(ValueError, match="object values"):
        read_spectra(tmp_path / "objects.npy")


def test_matlab_pixels_are_in_column_major_order(tmp_path):
    savemat = pytest.importorskip("scipy.io").savemat
    matrix = CUBE.reshape(12, 5, order="F").T
    savemat(tmp_path / "a.mat", {"scene": {"Y": matrix, "nRow": 3, "nCol": 4}})
    assert_reads_like(read_spectra(tmp_path / "a.mat"), CUBE)
    savemat(tmp_path / "b.mat", {"Y": matrix})
    with pytest.raises(ChoiceError, match=r"spectral_axis=: 0 \(5 channels\), 1 \(12 channels\)"):
        read_spectra(tmp_path / "b.mat")


def test_matlab_7_3(tmp_path):
    h5py = pytest.importorskip("h5py")
    path = tmp_path / "a.mat"
    with h5py.File(path, "w", userblock_size=512) as file:
        file["cube"], file["M"], file["wavelength"] = CUBE.T, CUBE[0], AXIS[:, None]
        cells = [file.create_dataset(f"#refs#/{n}", data=np.uint16([[ord(n)], [49]])) for n in "abcd"]
        for cell in cells:
            cell.attrs["MATLAB_class"] = np.bytes_("char")
        file.create_dataset("names", data=[[cell.ref for cell in cells]], dtype=h5py.ref_dtype)
        file["names"].attrs["MATLAB_class"] = np.bytes_("cell")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    assert_reads_like(read_spectra(path, variable="cube"), CUBE)
    library = read_library(path)
    assert library.names == ("a1", "b1", "c1", "d1")
    np.testing.assert_array_equal(library.spectra, CUBE[0])


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("kind", ["h5netcdf", "scipy", 2, 3])
@pytest.mark.parametrize("stored", ["int16", "float32"])
def test_netcdf_and_zarr_as_xarray_writes_them(tmp_path, kind, stored):
    xarray = pytest.importorskip("xarray")
    dataset = xarray.Dataset(
        {
            "rho": (("band", "y", "x"), PACKED.transpose(2, 0, 1), {"grid_mapping": "crs"}),
            "height": (("y", "x"), CUBE[:, :, 0]),
            "crs": ((), 0, {"crs_wkt": "EPSG:32611"}),
        },
        {"band": ("band", AXIS, {"units": "nm"}), "y": [25.0, 15, 5], "x": [1.0, 3, 5, 7]},
    )
    encoding = {"rho": {"dtype": stored, "scale_factor": 0.5, "add_offset": 1, "_FillValue": -99}}
    if isinstance(kind, str):
        dataset.to_netcdf(path := tmp_path / "a.nc", engine=kind, encoding=encoding)
    else:
        dataset.to_zarr(path := tmp_path / "a.zarr", zarr_format=kind, encoding=encoding)
    cube = read_spectra(path)
    assert_reads_like(cube, PACKED)
    assert (cube.unit, cube.axis.tolist()) == ("nm", AXIS.tolist())
    assert cube.georeference[:2] == ("EPSG:32611", (2, 0, 0, 0, -10, 30))


def test_hdf5_with_channel_metadata_in_a_group(tmp_path):
    with pytest.importorskip("h5py").File(tmp_path / "a.h5", "w") as file:
        file["data/reflectance"], file["location/lat"] = CUBE, CUBE[:, :, 0]
        file["sensor/wavelengths"], file["sensor/fwhm"] = AXIS, AXIS / 40
        file["sensor/good_wavelengths"], file["note"] = [1, 1, 0, 1, 1], "text"
    cube = read_spectra(tmp_path / "a.h5")
    assert_reads_like(cube, CUBE)
    assert (cube.fwhm[0], cube.good_channels.sum()) == (10, 4)


@pytest.mark.parametrize("kind", ["PrimaryHDU", "CompImageHDU"])
def test_fits_cube(tmp_path, kind):
    fits = pytest.importorskip("astropy.io.fits")
    unit = getattr(fits, kind)(CUBE.transpose(2, 0, 1))
    unit.header.update(BSCALE=0.5, BZERO=1, BLANK=7, CTYPE3="WAVE", CUNIT3="m")
    unit.header.update(CRVAL3=4.1e-7, CRPIX3=2, CDELT3=1e-8)
    unit.writeto(tmp_path / "a.fits")
    cube = read_spectra(tmp_path / "a.fits")
    assert_reads_like(cube, PACKED)
    assert (cube.unit, cube.axis) == ("nm", pytest.approx(AXIS))


def test_fits_unsigned_logarithmic_and_tabular(tmp_path):
    fits = pytest.importorskip("astropy.io.fits")
    image = fits.PrimaryHDU(np.uint16([1, 65535, 3]))
    image.header.update(CTYPE1="WAVE-LOG", CUNIT1="nm", CRVAL1=500.0, CRPIX1=1, CDELT1=5.0)
    columns = [fits.Column("WAVE", "D", "Angstrom", array=AXIS), fits.Column("FLUX", "E", array=CUBE[0, 1])]
    fits.HDUList([image, fits.BinTableHDU.from_columns(columns)]).writeto(tmp_path / "a.fits")
    spectrum = read_spectra(tmp_path / "a.fits", variable="PRIMARY")
    assert np.asarray(spectrum).tolist() == [1, 65535, 3]
    assert spectrum.axis == pytest.approx(500 * np.exp([0, 0.01, 0.02]))
    spectrum = read_spectra(tmp_path / "a.fits", variable="FLUX")
    assert (spectrum.unit, np.asarray(spectrum).tolist()) == ("angstrom", [5, 6, 7, 8, 9])


def write_geotiff(path, values=CUBE, mask=None):
    rasterio = pytest.importorskip("rasterio")
    height, width, count = values.shape
    grid = {"crs": "EPSG:32611", "transform": rasterio.Affine(30, 0, 100, 0, -30, 900)}
    with rasterio.open(path, "w", "GTiff", width, height, count, dtype="int16", nodata=7, **grid) as image:
        image.scales, image.offsets = [0.5] * count, [1] * count
        for band in image.indexes:
            image.update_tags(band, wavelength=390 + 10 * band, wavelength_units="Nanometers")
        image.write(values.transpose(2, 0, 1))
        if mask is not None:
            image.write_mask(mask)


def test_geotiff(tmp_path):
    write_geotiff(tmp_path / "a.tif")
    cube = read_spectra(tmp_path / "a.tif")
    assert_reads_like(cube, PACKED)
    assert (cube.unit, cube.axis.tolist()) == ("nm", AXIS.tolist())
    assert cube.georeference.transform == (30, 0, 100, 0, -30, 900)
    assert "32611" in cube.georeference.crs
    write_geotiff(tmp_path / "b.tif", mask=CUBE[:, :, 0] < 40)
    assert_reads_like(read_spectra(tmp_path / "b.tif"), np.where(CUBE < 40, PACKED, np.nan))


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".mat", ".h5", ".fits", ".tif"])
def test_truncated_and_foreign_files_are_refused(tmp_path, suffix):
    path, values = tmp_path / f"a{suffix}", np.ones((40, 40, 5), np.int16)
    if suffix == ".h5":
        with pytest.importorskip("h5py").File(path, "w") as file:
            file["a"] = values
    else:
        {
            ".npy": np.save,
            ".npz": np.savez,
            ".mat": lambda *_: pytest.importorskip("scipy.io").savemat(path, {"a": values}),
            ".fits": lambda *_: pytest.importorskip("astropy.io.fits").writeto(path, values),
            ".tif": write_geotiff,
        }[suffix](path, values)
    path.write_bytes(path.read_bytes()[:-6000])
    with pytest.raises(ValueError, match="truncated"):
        read_spectra(path, spectral_axis=-1)
    for content in (b"", b"something else entirely" * 20):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=f"cannot read .*{path.name}"):
            read_spectra(path)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("missing.npy", {}, "no such file"),
        ("a.doc", {}, "format is not known"),
        ("a.npy", {"spectral_axis": 3}, "no axis 3"),
        ("a.npy", {"spectral_axis": "rows"}, "number of a dimension"),
        ("a.npy", {"scale": 0}, "other than 0"),
        ("a.npy", {"transmittance": True}, "absorbance"),
        ("a.npy", {"colour": 1}, "no option 'colour'"),
    ],
)
def test_bad_requests_are_explained(tmp_path, name, options, message):
    np.save(tmp_path / "a.npy", CUBE)
    (tmp_path / "a.doc").touch()
    with pytest.raises((ValueError, TypeError), match=message):
        read_spectra(tmp_path / name, **options)


@pytest.mark.parametrize("order", "CF")
def test_a_large_array_in_an_archive_is_mapped(tmp_path, monkeypatch, order):
    monkeypatch.setattr("specmdl.io.numpy_files._MOST_BYTES_UNPACKED", 100)
    values = np.asarray(np.random.default_rng(0).random((3, 4, 5)), order=order)
    for save, is_mapped in ((np.savez, True), (np.savez_compressed, False)):
        save(tmp_path / f"{is_mapped}.npz", cube=values)
        part = read_spectra(tmp_path / f"{is_mapped}.npz")[1:]
        np.testing.assert_array_equal(part, values[1:])
        assert (blocks.mapping_of(part) is not None) == is_mapped


@pytest.mark.parametrize("kind", ["plain", "big-endian", "chunked", "unwritten", "12 bits"])
def test_large_hdf5_arrays_are_mapped_only_where_the_bytes_are_the_values(tmp_path, kind):
    h5py = pytest.importorskip("h5py")
    values = np.random.default_rng(0).integers(-2000, 2000, (80, 90, 100), np.int16)
    dtype = h5py.h5t.py_create(np.dtype(">i2" if kind == "big-endian" else "<i2")).copy()
    if kind == "12 bits":
        dtype.set_precision(12)
    with h5py.File(tmp_path / "a.h5", "w", userblock_size=512) as file:
        how = {"chunks": (8, 9, 10)} if kind == "chunked" else {"fillvalue": 7}
        cube = file.create_dataset("cube", values.shape, h5py.Datatype(dtype), **how)
        if kind == "unwritten":
            values[:] = 7
        else:
            cube[:] = values
    spectra = read_spectra(tmp_path / "a.h5", spectral_axis=-1)
    np.testing.assert_array_equal(spectra, values)
    assert (blocks.mapping_of(spectra[3]) is not None) == (kind in ("plain", "big-endian"))


@pytest.mark.parametrize("dtype", ["u1", "i2", ">u2", "i8", "f4", "f8"])
@pytest.mark.parametrize("marker", [-9999.0, 0.0, 7.0, 7.5, 59.0, 65535.0, 1e40])
def test_a_no_data_marker_is_found_wherever_it_lies_among_the_values(dtype, marker):
    stored = CUBE.astype(dtype)
    if stored.dtype.kind == "f":
        stored[0, 0, 1] = np.nan
    expected = np.where(stored.astype(float) == marker, np.nan, stored * 0.5)
    assert_reads_like(Spectra(stored, no_data=(marker,), scale=0.5), expected)


def test_hdf5_that_this_process_is_still_writing_gives_the_latest_values(tmp_path):
    with pytest.importorskip("h5py").File(tmp_path / "a.h5", "w") as file:
        cube = file.create_dataset("cube", data=np.zeros((80, 90, 100)))
        file.flush()
        cube[0, 0, 0] = 5
        assert read_spectra(tmp_path / "a.h5", spectral_axis=-1)[0, 0][0] == 5
