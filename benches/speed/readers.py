"""Each reader beside the fastest usual one for its format. Both end with every value in memory."""

import mmap
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import h5py
import jcamp
import numpy as np
import pandas
import rasterio
import scipy.io
import spectral
import xarray
import zarr
from astropy.io import fits

import specmdl

from ..peers import labelled
from ..record import Record, Side
from ..report import difference
from ..timing import race
from ..workloads import DATA

CUBE = (256, 256, 200)
# Most of these formats are read by the peer's own library, or are a plain copy.
AT_MOST_SLOWER = 1 / 1.5

# What is read, its path, the values written, and each peer's reader, which gives them as we arrange them.
Case = tuple[str, Path, np.ndarray, dict[str, Callable[[], np.ndarray]]]


def records(seed: int) -> Iterator[Record]:
    random = np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for cases, least in ((_cubes, AT_MOST_SLOWER), (_texts, 2)):
            for what, path, written, peers in cases(Path(folder), random):
                mine, *others = (
                    Side(seconds, difference(values, written))
                    for seconds, values in race(partial(_read, path), *peers.values())
                )
                theirs, peer = min(zip(others, peers, strict=True))
                yield Record(what, "call", mine, labelled(peer), theirs, least)


def _read(path: Path) -> object:
    values = np.asarray(specmdl.read_spectra(path))
    base = values
    while isinstance(base, np.ndarray):
        base = base.base
    # A view of a mapped file has not been read yet.
    return values.copy("K") if isinstance(base, mmap.mmap) else values


def _cubes(folder: Path, random: np.random.Generator) -> Iterator[Case]:
    cube = random.random(CUBE, np.float32)
    axis = np.linspace(400, 2400, CUBE[-1])

    def gdal(path: Path) -> np.ndarray:
        with rasterio.open(path) as image:
            return image.read().transpose(1, 2, 0)

    def envi(path: Path) -> np.ndarray:
        return spectral.open_image(path).load()

    def hdf5(path: Path) -> np.ndarray:
        with h5py.File(path) as file:
            return file["cube"][()]

    spectral.envi.save_image(
        path := folder / "cube.hdr", cube, interleave="bsq", metadata={"wavelength": list(axis)}
    )
    peers = {"spectral": partial(envi, path), "rasterio": partial(gdal, path.with_suffix(".img"))}
    yield "ENVI, BSQ", path, cube, peers

    counts, scaled = (
        (cube * 1e4).astype("i2"),
        {"reflectance scale factor": 10_000, "data ignore value": -9999},
    )
    spectral.envi.save_image(
        path := folder / "scaled.hdr", counts, interleave="bil", byteorder=1, metadata=scaled
    )
    yield "ENVI, BIL, big-endian int16, scaled", path, counts / 1e4, {"spectral": partial(envi, path)}

    with rasterio.open(path := folder / "cube.tif", "w", "GTiff", *CUBE, dtype="float32") as image:
        image.write(cube.transpose(2, 0, 1))
    yield "GeoTIFF", path, cube, {"rasterio": partial(gdal, path)}

    fits.writeto(
        path := folder / "cube.fits",
        cube.transpose(2, 0, 1),
        fits.Header({"CTYPE3": "WAVE", "CRVAL3": 400.0}),
    )
    yield "FITS", path, cube, {"astropy": lambda: fits.getdata(path, memmap=False).transpose(1, 2, 0)}

    dataset = xarray.Dataset({"cube": (("y", "x", "wavelength"), cube)}, {"wavelength": axis})
    dataset.to_netcdf(path := folder / "cube.nc", engine="h5netcdf", encoding={"cube": {"_FillValue": None}})
    yield "HDF5, netCDF 4", path, cube, {"h5py": partial(hdf5, path)}
    dataset.to_zarr(path := folder / "cube.zarr")
    yield "Zarr", path, cube, {"zarr": lambda: zarr.open(path)["cube"][:]}
    np.savez(path := folder / "cube.npz", cube=cube, wavelength=axis)
    yield ".npz", path, cube, {"NumPy": lambda: np.load(path)["cube"]}
    scipy.io.savemat(path := folder / "cube.mat", {"cube": cube, "wavelength": axis})
    yield ".mat", path, cube, {"SciPy": lambda: scipy.io.loadmat(path)["cube"]}


def _texts(folder: Path, random: np.random.Generator) -> Iterator[Case]:
    def table(channels: int, count: int) -> pandas.DataFrame:
        axis = pandas.Index(400 + 0.25 * np.arange(channels), name="wavelength")
        values = random.integers(10**8, size=(channels, count)) / 1e8
        return pandas.DataFrame(values, axis, [f"s{n}" for n in range(count)])

    def frame(path: Path, **dialect: str) -> np.ndarray:
        return pandas.read_csv(path, **dialect).to_numpy().T[1:]

    for channels, count in ((2048, 1), (2000, 500)):
        (written := table(channels, count)).to_csv(path := folder / f"{channels}.csv")
        peers = {"pandas": partial(frame, path)}
        peers["NumPy"] = lambda path=path: np.loadtxt(path, delimiter=",", skiprows=1).T[1:]
        yield f"CSV, {count} x {channels:,}", path, written.to_numpy().T, peers

    dialect = {"sep": ";", "decimal": ","}
    (written := table(2000, 500)).to_csv(path := folder / "commas.csv", lineterminator="\r\n", **dialect)
    yield "CSV, decimal commas", path, written.to_numpy().T, {"pandas": partial(frame, path, **dialect)}

    (path := folder / "scans").mkdir()
    written = table(2048, 200)
    for scan, name in enumerate(written):
        np.savetxt(path / f"{scan:03}.txt", written[name].reset_index(), "%.8g")
    peers = {"NumPy": lambda: np.array([np.loadtxt(file, usecols=1) for file in sorted(path.iterdir())])}
    yield "200 text files of 2,048 lines", path, written.to_numpy().T, peers

    path = DATA / "nist_quant_ir" / "acetone.jdx"
    yield "JCAMP-DX", path, jcamp.readfile(path)["y"], {"jcamp": lambda: jcamp.readfile(path)["y"]}
