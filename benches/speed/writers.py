"""Saving a selection, beside the usual writer given the same columns. Both sides flush to the disk."""

import os
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas
import rasterio
import spectral
import xarray

import specmdl

from .. import ours, workloads
from ..peers import labelled
from ..record import Record, Side
from ..report import difference
from ..timing import race
from .readers import AT_MOST_SLOWER

SHAPE = (250, 200)


def records(seed: int) -> Iterator[Record]:
    workload = workloads.load("gases", seed)
    result = ours.select(workload, workload.sample(np.prod(SHAPE)).spectra.reshape(*SHAPE, -1))
    frame, dataset = result.to_dataframe(), result.to_xarray()
    bands = frame.to_numpy(float).T.reshape(-1, *SHAPE).copy()

    def geotiff(path: Path) -> None:
        with rasterio.open(
            path, "w", "GTiff", *SHAPE[::-1], len(bands), dtype=bands.dtype, interleave="band"
        ) as image:
            image.write(bands)

    def envi(path: Path) -> None:
        spectral.envi.save_image(path, bands.transpose(1, 2, 0), interleave="bsq", force=True)

    def read_bands(path: Path) -> np.ndarray:
        with rasterio.open(path.with_suffix(".img") if path.suffix == ".hdr" else path) as image:
            return image.read(range(1, 9)).transpose(1, 2, 0)

    def read_archive(path: Path) -> np.ndarray:
        with np.load(path) as arrays:
            return arrays["bands"][:8].transpose(1, 2, 0) if "bands" in arrays else specmdl.load(path).amounts

    def read_csv(path: Path) -> np.ndarray:
        return (
            pandas.read_csv(path, float_precision="round_trip")[frame.columns[:8]]
            .to_numpy()
            .reshape(*SHAPE, -1)
        )

    def read_netcdf(path: Path) -> np.ndarray:
        return xarray.load_dataset(path).amounts.transpose(..., "component").data

    with TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for what, ending, peer, write, read, least in (
            ("NumPy archive", ".npz", "NumPy", partial(np.savez, bands=bands), read_archive, AT_MOST_SLOWER),
            ("CSV", ".csv", "pandas", frame.to_csv, read_csv, 2),
            ("ENVI", ".hdr", "spectral", envi, read_bands, AT_MOST_SLOWER),
            ("GeoTIFF", ".tif", "rasterio", geotiff, read_bands, AT_MOST_SLOWER),
            (
                "netCDF",
                ".nc",
                "xarray",
                partial(dataset.to_netcdf, engine="h5netcdf"),
                read_netcdf,
                AT_MOST_SLOWER,
            ),
        ):
            paths = Path(folder, f"ours-{what}{ending}"), Path(folder, f"theirs-{what}{ending}")
            timed = race(partial(result.save, paths[0], overwrite=True), partial(_flushed, write, paths[1]))
            mine, theirs = (
                Side(seconds, difference(read(path), result.amounts))
                for (seconds, _), path in zip(timed, paths, strict=True)
            )
            yield Record(f"{what}, 50,000 selections", "call", mine, labelled(peer), theirs, least)


def _flushed(write: Callable[[Path], object], path: Path) -> None:
    write(path)
    for written in path.parent.glob(f"{path.stem}.*"):
        with written.open("rb+") as file:
            os.fsync(file.fileno())
