"""xarray in and out: a DataArray as spectra, and a result's arrays with their dimensions and coordinates."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from specmdl import blocks, layout
from specmdl.extras import require
from specmdl.spectra import Spectra

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    import xarray
    from numpy.typing import NDArray

    from specmdl.result import Result

Shape = tuple[int, ...]

_BANDS = ("band", "bands", "channel", "channels")


class _Unread:
    """A variable's values, of which xarray reads from a file only those that are asked for."""

    def __init__(self, variable: xarray.Variable[Any, Any]) -> None:
        self._variable, self.shape, self.dtype = variable, variable.shape, variable.dtype
        stored = variable.encoding.get("preferred_chunks", {})
        self.chunks = tuple(stored.get(name, 1) for name in variable.dims)

    def __getitem__(self, index: tuple[slice, ...]) -> NDArray[Any]:
        return self._variable[index].values


def as_spectra(array: xarray.DataArray) -> Spectra:
    """`array`, with its axis and grid as a reader finds them. A dimension named as spectral goes last."""
    from specmdl.io import labels, variables
    from specmdl.io.request import Request

    coordinates = [
        variables.Variable(str(name), one.values, one.attrs, tuple(map(str, one.dims)))
        for name, one in array.coords.variables.items()
        if one.ndim < 2 and one.dtype.kind in "fiubU"
    ]
    named = {one.dimensions[0] for one in coordinates if one.dimensions and one.role == "axis"}
    named = named or {name for name in map(str, array.dims) if labels.role(name) == "axis" or name in _BANDS}
    if (
        len(spectral := [name for name in array.dims if str(name) in named]) == 1
        and spectral[0] != array.dims[-1]
    ):
        array = array.transpose(..., *spectral)
    dims, variable = tuple(map(str, array.dims)), array.variable
    stored = blocks.unmasked(variable.data) if variable.chunks or variable._in_memory else _Unread(variable)
    attributes = {"grid_mapping": array.encoding.get("grid_mapping", "")} | array.attrs
    # Only what lies along the last dimension may be taken for the axis.
    others = [
        one for one in coordinates if one.is_numeric and (one.role != "axis" or one.dimensions == dims[-1:])
    ]
    found = Spectra(stored)
    if max(array.shape) > 1:
        chosen = variables.Variable("values of the array", stored, attributes, dims)
        found = variables.assemble([chosen, *others], Request(variable=chosen.name, spectral_axis=-1))
    source = Path(str(array.encoding.get("source", "")))
    return replace(
        found,
        stored=stored,
        dims=dims,
        coords=array.coords.to_dataset().coords,
        files=(source.absolute(),) if source.name and source.exists() else (),
        is_lazy=blocks.is_dask(stored),
    )


def dimensions(
    result: Result[Any], shape: Shape, own: tuple[str, ...]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The names of the leading axes and of an array's `own`, as the input had them."""
    if (given := result._frame.dims) is None:
        return layout.dimensions(len(shape)), own
    leading, item = given[: len(shape)], given[len(shape) :]
    return leading, item if own[-1:] == ("channel",) and len(own) == len(item) else own


def coordinates(result: Result[Any], shape: Shape, dims: set[str]) -> xarray.Coordinates:
    """Every coordinate that lies along `dims`."""
    make, given, own = require("xarray", "io").Coordinates, result._frame.coords, result._coordinates()
    # Joined by hand, since xarray's own merging would align indexes that cannot clash.
    variables: dict[Any, Any] = {}
    indexes: dict[Any, Any] = {}
    own = {name: one for name, one in own.items() if dims.issuperset(one[0])}
    for part in filter(None, (_made(result, shape) if given is None else given, own)):
        part = part if isinstance(part, make) else make(part)
        known = part.xindexes
        for name, variable in part.variables.items():
            if dims.issuperset(variable.dims):
                variables[name] = variable
                indexes.pop(name, None)
                if name in known:
                    indexes[name] = known[name]
    found: xarray.Coordinates = make(variables, indexes)
    return found


def _made(result: Result[Any], shape: Shape) -> dict[str, Any]:
    """The coordinates of spectra that did not come from xarray."""
    frame, made = result._frame, dict[str, Any]()
    units = {"units": frame.unit} if frame.unit else {}
    for name, values in channel_vectors(result).items():
        made[name] = ("channel", values, {} if values.dtype == bool else units)
    if result.spectrum_names and len(shape) == 1:
        made["spectrum"] = list(result.spectrum_names)
    if result.georeference is not None and len(shape) == 2:
        crs, (a, b, c, d, e, f), _ = result.georeference
        if b == d == 0:
            made["y"] = ("y", f + e * (np.arange(shape[0]) + 0.5), {"axis": "Y"})
            made["x"] = ("x", c + a * (np.arange(shape[1]) + 0.5), {"axis": "X"})
        mapping = {"GeoTransform": " ".join(str(float(value)) for value in (c, a, b, f, d, e))}
        made["spatial_ref"] = ((), 0, mapping | ({"crs_wkt": wkt(crs)} if crs else {}))
    return made


def channel_vectors(result: Result[Any]) -> dict[str, NDArray[Any]]:
    """What is known of the channels, under names by which the readers find it."""
    frame = result._frame
    name = "axis" if frame.unit is None else "wavenumber" if frame.unit == "cm-1" else "wavelength"
    vectors = {name: frame.axis, "fwhm": frame.fwhm, "good_channels": frame.good_channels}
    return {name: values for name, values in vectors.items() if values is not None}


def attributes(data: xarray.Dataset | xarray.Coordinates, own: Mapping[str, Any]) -> dict[str, Any]:
    """An array's `own` attributes, and the grid mapping in `data`."""
    mappings = [
        name for name, one in data.variables.items() if one.attrs.keys() & {"crs_wkt", "GeoTransform"}
    ]
    return dict(own) | ({"grid_mapping": mappings[0]} if mappings else {})


def described(result: Result[Any], shape: Shape, arrays: layout.Layout) -> xarray.Dataset:
    """The dataset of `result`, with the leading `shape`, before its `arrays` are added."""
    dims = {
        name
        for array in arrays.values()
        for names in dimensions(result, shape, array.field.dims)
        for name in names
    }
    data = coordinates(result, shape, dims).to_dataset()
    return data.drop_vars(arrays.keys() & data.coords.keys()).assign_attrs(result._provenance())


def dataset(result: Result[Any], shape: Shape, values_of: Callable[[str], Any]) -> xarray.Dataset:
    """The arrays of a result like `result` and of the leading `shape`, described by the CF conventions."""
    arrays = layout.filled(layout.of(result))
    data = described(result, shape, arrays)
    for name, (field, _, _) in arrays.items():
        leading, own = dimensions(result, shape, field.dims)
        data[name] = (leading + own, values_of(name), attributes(data, field.attrs))
    return data


def labelled(result: Result[Any], shape: Shape, name: str, values: Any) -> xarray.DataArray:
    """The `values` of one of `result.pixelwise`, with their coordinates."""
    count, known = np.ndim(values) - len(shape), result.pixelwise[name]
    own = (*(f"{name}_{axis}" for axis in range(count - len(known))), *known[max(len(known) - count, 0) :])
    leading, own = dimensions(result, shape, own)
    coords = coordinates(result, shape, {*leading, *own})
    array: xarray.DataArray = require("xarray", "io").DataArray(
        values, coords, leading + own, name, attributes(coords, {})
    )
    return array


def plain(coords: Mapping[Any, Any]) -> dict[str, tuple[tuple[str, ...], NDArray[Any], dict[str, Any]]]:
    """Coordinates as (dims, values, attributes) that a file can hold. A MultiIndex becomes its levels."""
    found = {}
    for name, one in require("xarray", "io").Dataset(coords=coords).variables.items():
        values = np.asarray(one.values)
        if values.dtype.kind in "OT":
            if any(isinstance(value, tuple) for value in values.flat):
                continue
            values = np.array(list(map(str, values.flat))).reshape(values.shape)
        kept = {key: np.asarray(value) for key, value in one.attrs.items()}
        attrs = {str(key): value.tolist() for key, value in kept.items() if value.dtype.kind in "fiuU"}
        found[str(name)] = (tuple(map(str, one.dims)), values, attrs)
    return found


def wkt(crs: str) -> str:
    """A coordinate system as well-known text, given that or a code such as "EPSG:4326"."""
    return crs if "[" in crs else str(require("rasterio.crs", "io").CRS.from_user_input(crs).to_wkt())
