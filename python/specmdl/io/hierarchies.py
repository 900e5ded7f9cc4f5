"""HDF5, netCDF and Zarr: trees of named arrays with attributes."""

from __future__ import annotations

import base64
import struct
from typing import TYPE_CHECKING, Any

import numpy as np

from specmdl.extras import require
from specmdl.io.variables import Variable, assemble

if TYPE_CHECKING:
    from pathlib import Path

    from specmdl.io.request import Request
    from specmdl.spectra import Spectra

_FEWEST_BYTES_MAPPED = 2**20


def read_hdf5(path: Path, request: Request) -> Spectra:
    """Open HDF5 or netCDF. The latter is HDF5 since its version 4."""
    with path.open("rb") as file:
        if file.read(3) == b"CDF":
            return _read_classic_netcdf(path, request)
    h5py = require("h5py", "io")
    variables = []

    def visit(name: str, item: Any) -> None:
        if not isinstance(item, h5py.Dataset) or item.shape is None:
            return
        if "not a netCDF variable" not in str(item.attrs.get("NAME", "")):
            scales = [dimension[0].name if len(dimension) else dimension.label for dimension in item.dims]
            dimensions = tuple(scale.rpartition("/")[2] for scale in ([name] if item.is_scale else scales))
            variables.append(Variable(name, _mapped(path, item, h5py), item.attrs, dimensions))

    h5py.File(path, "r").visititems(visit)
    return assemble(variables, request)


def _mapped(path: Path, dataset: Any, h5py: Any) -> Any:
    """A view of a large dataset that lies in the file as it would in memory, or else the dataset."""
    if dataset.dtype.kind not in "fiu" or dataset.nbytes < _FEWEST_BYTES_MAPPED:
        return dataset
    offset, stored = dataset.id.get_offset(), dataset.id.get_storage_size()
    is_plain = dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype)
    # What this process is still writing may not have reached the file.
    if dataset.file.mode != "r" or offset is None or stored != dataset.nbytes or not is_plain:
        return dataset
    return np.asarray(np.memmap(path, dataset.dtype, "r", offset, dataset.shape))


def _read_classic_netcdf(path: Path, request: Request) -> Spectra:
    # Closing the file and not SciPy's object leaves the arrays mapped.
    with path.open("rb") as file:
        content = require("scipy.io", "io").netcdf_file(file, mmap=True)
    variables = [Variable(name, v.data, vars(v), v.dimensions) for name, v in content.variables.items()]
    return assemble(variables, request)


def read_zarr(path: Path, request: Request) -> Spectra:
    """Open a Zarr array or group, of version 2 or 3."""
    zarr = require("zarr", "io")
    root = zarr.open(path.absolute(), mode="r")
    members = [(path.stem, root)] if isinstance(root, zarr.Array) else sorted(root.members(max_depth=None))
    return assemble([_zarr(name, item) for name, item in members if isinstance(item, zarr.Array)], request)


def _zarr(name: str, array: Any) -> Variable:
    attributes = dict(array.attrs)
    dimensions = attributes.get("_ARRAY_DIMENSIONS") or getattr(array.metadata, "dimension_names", None) or ()
    # xarray keeps its no-data value as the fill value in version 2, and in base 64 in version 3.
    if "_ARRAY_DIMENSIONS" in attributes and array.fill_value is not None:
        attributes.setdefault("_FillValue", array.fill_value)
    if array.dtype.kind == "f" and isinstance(attributes.get("_FillValue"), str):
        (attributes["_FillValue"],) = struct.unpack("<d", base64.b64decode(attributes["_FillValue"]))
    return Variable(name, array, attributes, tuple(dimension or "" for dimension in dimensions))
