"""A quick sample of `python -m benches.checks bad-input`, and inputs beyond the limits."""

import zipfile

import numpy as np
import pytest

import specmdl
from benches import bad_input
from benches.bad_input import calls, files
from specmdl import limits


@pytest.mark.parametrize("name", [*files.TRIALS, *calls.TRIALS])
def test_bad_input_is_read_or_refused_with_a_reason(name):
    tally = bad_input.run((files.TRIALS | calls.TRIALS)[name], 300 if name in files.TRIALS else 120, seed=1)
    assert tally.faults == []
    assert tally.accepted
    assert tally.refused


@pytest.mark.parametrize(
    "slip",
    [
        lambda: 1 / 0,
        lambda: np.ones(2) / 0,
        lambda: int("x"),
        lambda: specmdl.axes.spacing(np.ones((3, 3, 0, 2))[0, 0, 0]),
    ],
)
def test_slips_count_as_faults(slip):
    assert len(bad_input.run(lambda folder: lambda generator: slip(), 2, seed=0).faults) == 2


def envi(folder):
    (folder / "a.img").write_bytes(bytes(64))
    sizes = "samples = 99999999999\nlines = 99999999999\nbands = 200\n"
    (folder / "a.hdr").write_text(f"ENVI\n{sizes}data type = 1\ninterleave = bip\n")
    return "a.hdr", "truncated or the header is wrong"


def long_header(folder):
    with (folder / "a.hdr").open("wb") as file:
        file.truncate(limits.HEADER_BYTES + 1)
    return "a.hdr", "limit is 16,777,216"


def npz(folder):
    with zipfile.ZipFile(folder / "a.npz", "w") as archive, archive.open("a.npy", "w") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f8", "fortran_order": False, "shape": (10**12, 9)}
        )
    return "a.npz", "does not fit"


def hdf5(folder, shape=(10**7, 10**7, 200), message="the header must be wrong"):
    with pytest.importorskip("h5py").File(folder / "a.h5", "w") as file:
        file.create_dataset("cube", shape, "f4", chunks=(1, 1, 200))
        file.create_dataset("wavelength", shape[-1:], "f4", chunks=(200,))
    return "a.h5", message


def hdf5_channels(folder):
    return hdf5(folder, (2, 2, 3 * 10**9), "limit is 10,000,000")


def geotiff(folder):
    rasterio = pytest.importorskip("rasterio")
    layout = {"tiled": True, "blockxsize": 8192, "blockysize": 8192, "sparse_ok": True, "interleave": "band"}
    transform = rasterio.Affine(30, 0, 0, 0, -30, 0)
    rasterio.open(folder / "a.tif", "w", "GTiff", 2**21, 2**21, 4, None, transform, "uint8", **layout).close()
    return "a.tif", "the header must be wrong"


@pytest.mark.parametrize("make", [envi, long_header, npz, hdf5, hdf5_channels, geotiff])
def test_absurd_sizes_are_refused_before_anything_is_read(tmp_path, make):
    name, message = make(tmp_path)
    with pytest.raises(ValueError, match=message):
        specmdl.read_spectra(tmp_path / name)


def test_an_absurd_library_is_refused_before_it_is_copied():
    with pytest.raises(ValueError, match="values in the library, and the limit is"):
        specmdl.Library(np.broadcast_to(1.0, (10**6, 10**6)))
