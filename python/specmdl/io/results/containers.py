"""Results as netCDF and Zarr. xarray writes the coordinates, and the arrays follow a piece at a time."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from specmdl import blocks, datasets, layout
from specmdl.extras import require
from specmdl.io.results import raw, record

if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping
    from pathlib import Path

    import xarray
    from numpy.typing import NDArray

    from specmdl.result import Result

_CHUNK_VALUES = 2**18


class _Plan(NamedTuple):
    """How an array is stored."""

    dims: tuple[str, ...]
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    attrs: dict[str, Any]


def write_netcdf(result: Result[Any], path: Path) -> None:
    """Write netCDF 4. Maps are compressed if they are mostly zeros."""
    arrays = layout.filled(layout.of(result))
    data, plans = _planned(result, arrays)
    is_sparse = raw.is_sparse(result, arrays)
    raw.need_room(path, data.nbytes)
    data.to_netcdf(path, engine="h5netcdf")
    with require("h5netcdf", "io").File(path, "a") as file:
        for name, (dims, shape, chunks, attrs) in plans.items():
            array, is_bool = arrays[name], arrays[name].dtype == bool
            for dim, size in zip(dims, shape, strict=True):
                if dim not in file.dimensions:
                    file.dimensions[dim] = size
            is_packed = is_sparse and bool(shape) and not array.is_spectral
            packing = {"chunks": chunks, "compression": "gzip", "compression_opts": 1} if is_packed else {}
            variable = file.create_variable(name, dims, "i1" if is_bool else array.dtype, **packing)
            variable.attrs.update(attrs | ({"dtype": "bool"} if is_bool else {}))
    # A write that HDF5 puts off until an array is closed can fail without raising.
    with require("h5py", "io").File(path, "r+", rdcc_nbytes=0) as file:
        stored = {name: file[name] for name in plans}
        for name, key, values in _pieces(result, arrays):
            # After a full disk, HDF5 prints tracebacks for every object that it cannot close.
            raw.need_room(path, values.nbytes)
            stored[name][key] = values.astype(stored[name].dtype, copy=False)
            file.flush()


def read_netcdf(path: Path) -> Result[Any]:
    """Read what `write_netcdf` wrote."""
    with require("h5py", "io").File(path, "r") as file:
        return _read(file)


def write_zarr(result: Result[Any], path: Path) -> None:
    """Write version 2, whose text arrays every Zarr reader knows."""
    zarr, arrays = require("zarr", "io"), layout.filled(layout.of(result))
    data, plans = _planned(result, arrays)
    data.to_zarr(path, zarr_format=2, consolidated=False)
    group, stored = zarr.open_group(path, mode="r+", zarr_format=2), {}
    for name, (dims, shape, chunks, attrs) in plans.items():
        attrs = {key: np.asarray(value).tolist() for key, value in attrs.items()} | {
            "_ARRAY_DIMENSIONS": dims
        }
        # With no fill value, a chunk of zeros has to be written like any other.
        how = {"fill_value": None, "attributes": attrs, "config": {"write_empty_chunks": True}}
        stored[name] = group.create_array(name, shape=shape, dtype=arrays[name].dtype, chunks=chunks, **how)
    for name, key, values in _pieces(result, arrays):
        stored[name][key] = values
    zarr.consolidate_metadata(path, zarr_format=2)


def read_zarr(path: Path) -> Result[Any]:
    """Read what `write_zarr` wrote."""
    root = require("zarr", "io").open(path.absolute(), mode="r")
    return _read(dict(root.arrays()) if hasattr(root, "arrays") else {})


def _planned(result: Result[Any], arrays: layout.Layout) -> tuple[xarray.Dataset, dict[str, _Plan]]:
    """All but the arrays, and how to store those so that each piece fills whole chunks."""
    shape = result.shape
    data = datasets.described(result, shape, arrays)
    data = type(data)(coords=datasets.plain(data.coords), attrs=data.attrs)
    data[record.NAME] = ("specmdl_byte", np.frombuffer(record.to_bytes(result), np.uint8))
    box = next(blocks.spans(shape, layout.piece_size(arrays)), blocks.Span(0, 0, ())).box
    sizes = (*(1 if isinstance(key, int) else key.stop for key in box), *shape[len(box) :])
    piece, plans = tuple(max(size, 1) for size in sizes), {}
    for name, array in arrays.items():
        leading, own = datasets.dimensions(result, shape, array.field.dims)
        attrs = datasets.attributes(data, array.field.attrs)
        along = [
            str(key)
            for key, one in data.coords.items()
            if key not in data.dims and set(one.dims) <= {*leading, *own}
        ]
        attrs |= {"coordinates": " ".join(along)} if along else {}
        if array.is_spectral:
            plans[name] = _Plan(leading + own, shape + array.shape, piece + array.shape, attrs)
        else:
            maps = max(_CHUNK_VALUES // math.prod(piece + array.shape[1:]), 1)
            chunks = (*(min(maps, size) for size in array.shape[:1]), *array.shape[1:], *piece)
            plans[name] = _Plan(own + leading, array.shape + shape, chunks, attrs)
    return data, plans


def _pieces(result: Result[Any], arrays: layout.Layout) -> Iterator[tuple[str, Any, NDArray[Any]]]:
    """The name of an array, an index into it as it is stored, and the values there."""
    for (_, _, box), piece in layout.pieces(result, arrays):
        sizes = np.broadcast_to(0, result.shape)[box].shape
        for name, array in arrays.items():
            if array.is_spectral:
                yield name, (*box, ...), piece._shown(name).reshape(sizes + array.shape)
            else:
                maps = raw.by_band(piece, {name: array}, array.dtype).reshape(array.shape + sizes)
                yield name, (*(slice(None),) * len(array.shape), *box, ...), maps


def find_netcdf(path: Path) -> bytes | None:
    """Return the bytes of the file's record, or None if it has none."""
    h5py = require("h5py", "io")
    if not h5py.is_hdf5(path):
        return None
    with h5py.File(path, "r") as file:
        return _find_record(file)


def find_zarr(path: Path) -> bytes | None:
    """Return the bytes of the file's record, or None if it has none."""
    root = require("zarr", "io").open(path.absolute(), mode="r")
    return _find_record(root) if hasattr(root, "arrays") else None


def _find_record(stored: Mapping[str, Any]) -> bytes | None:
    return stored[record.NAME][:].tobytes() if record.NAME in stored else None


def _read(stored: Mapping[str, Any]) -> Result[Any]:
    if (content := _find_record(stored)) is None:
        raise ValueError(record.NOT_A_RESULT)
    return record.Record(content).with_arrays(stored)
