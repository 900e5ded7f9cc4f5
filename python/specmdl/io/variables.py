"""Finds the spectra, their axis and their names among the arrays of one file."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from specmdl import axes, limits
from specmdl.io import labels
from specmdl.io.request import ChoiceError, Request
from specmdl.spectra import Georeference, Spectra, Stored, transposed, whole

if TYPE_CHECKING:
    from collections.abc import Mapping

    from numpy.typing import NDArray

# Scalars that give the image size of a MATLAB channels-by-pixels matrix.
_IMAGE_SIZES = (("nrow", "ncol"), ("nrows", "ncols"), ("lines", "samples"), ("h", "w"))


@dataclass
class Variable:
    """A named array of numbers or text, with its attributes and the names of its dimensions."""

    name: str
    values: Stored
    attributes: Mapping[str, Any] = field(default_factory=dict)
    dimensions: tuple[str, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.values.shape)

    @property
    def leaf(self) -> str:
        return self.name.rpartition("/")[2]

    @property
    def role(self) -> str | None:
        found = labels.role(self.leaf)
        if found in (None, "counter") and self.rank == 1 and self.dimensions == (self.leaf,):
            return (
                "axis" if axes.unit_in(self.text("units")) and self.leaf not in ("x", "y", "z") else "counter"
            )
        return found

    @property
    def rank(self) -> int:
        return sum(size > 1 for size in self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_numeric(self) -> bool:
        return self.values.dtype.kind in "fiub"

    def flat(self) -> NDArray[Any]:
        limits.check(self.size, limits.CHANNELS, f"values in {self.name}", "check which array is the spectra")
        return whole(self.values).ravel()

    def text(self, *keys: str) -> str:
        return " ".join(_text(self.attributes[key]) for key in keys if key in self.attributes)

    def numbers(self, *keys: str) -> list[float]:
        return [float(v) for key in keys if key in self.attributes for v in np.ravel(self.attributes[key])]


def assemble(variables: list[Variable], request: Request, *, usual: str | None = None) -> Spectra:
    """The spectra among `variables`. `usual` is the convention of the format: "numpy" or "matlab"."""
    chosen = _choose(variables, request)
    others = [variable for variable in variables if variable is not chosen]
    shape = chosen.shape
    image = _image_size(others) if usual == "matlab" and len(shape) == 2 and not request.library else None
    by_convention = usual == "numpy" or (usual == "matlab" and len(shape) > 2)
    spectral = request.dimension(
        shape, _stated_dimensions(chosen, others, image), len(shape) - 1 if by_convention else None
    )
    values = transposed(chosen.values, (*(d for d in range(len(shape)) if d != spectral), spectral))
    count, n_channels = math.prod(values.shape[:-1]), shape[spectral]
    names = _strings(others, count, ("name", None)) if len(shape) == 2 else None
    if image and math.prod(image) == count:
        values, names = whole(values).reshape(image[1], image[0], n_channels).swapaxes(0, 1), None
    elif len(shape) == 2 and count == 1 and usual == "matlab":
        values = whole(values)[0]

    found = Spectra(values, names=names)
    if names and any(labels.role(name) == "axis" for name in names):
        found = labels.named_rows(whole(values), names)
    elif axis := _vector(others, "axis", n_channels, chosen):
        units = axis.text("units", "unit", "Units")
        unit, factor = ("nm", 1e9) if units == "m" else (axes.unit_in(units) or axes.unit_in(axis.leaf), 1)
        fwhm, good = (_vector(others, role, n_channels, chosen) for role in ("fwhm", "good"))
        found = replace(
            found,
            axis=_unpacked(axis) * factor,
            unit=unit,
            fwhm=None if fwhm is None else _unpacked(fwhm) * factor,
            good_channels=None if good is None else good.flat() != 0,
        )
    return replace(
        _with_packing(found, chosen),
        groups=_strings(others, math.prod(found.shape[:-1]), ("group",)) if len(shape) == 2 else None,
        georeference=_georeference(chosen, others, spectral),
        quantity=f"{chosen.leaf} {chosen.text('long_name', 'standard_name', 'units')}".strip(),
    )


def _choose(variables: list[Variable], request: Request) -> Variable:
    arrays = [variable for variable in variables if variable.is_numeric and variable.rank > 0]
    if request.variable is not None:
        wanted = request.variable.lstrip("/")
        likely = [v for v in arrays if v.name == wanted] or [v for v in arrays if v.leaf == wanted]
        problem = f"there is no single array of numbers named {request.variable!r}"
    else:
        likely = [v for v in arrays if v.rank > 1 or v.role not in ("axis", "fwhm", "good", "counter")]
        lengths = {v.size for v in arrays if v.rank == 1 and v.role == "axis"} or {request.n_channels or 0}
        likely = [v for v in likely if lengths & set(v.shape)] or likely
        likely = [v for v in likely if v.rank > 1] or likely
        if request.library:
            likely = [v for v in likely if v.rank <= 2] or likely
        problem = "several arrays could be the spectra" if likely else "no array looks like spectra"
    if len(likely) == 1:
        return likely[0]
    if not arrays:
        raise ValueError("it holds no array of real numbers")
    choices = [f"{v.name} ({' x '.join(map(str, v.shape))})" for v in likely or arrays]
    raise ChoiceError(problem, "variable", choices)


def _stated_dimensions(chosen: Variable, others: list[Variable], image: tuple[int, int] | None) -> list[int]:
    """The dimensions that may be spectral, by the strongest evidence in the file."""
    shape = chosen.shape
    vectors = [v for v in others if v.is_numeric and v.rank == 1 and v.role == "axis"]
    along = {name for vector in vectors for name in vector.dimensions if name}
    evidence = [
        [d for d, name in enumerate(chosen.dimensions) if name in along or labels.role(name) == "axis"],
        [d for d, size in enumerate(shape) if size in {vector.size for vector in vectors}],
        [d for d, name in enumerate(chosen.dimensions) if name.lower().rstrip("s") in ("band", "channel")],
    ]
    if len(shape) == 2:
        evidence.append([1 - d for d in (0, 1) if image and shape[d] == math.prod(image)])
        evidence.append([1 - d for d in (0, 1) if _strings(others, shape[d], ("name", "group"))])
    return next(filter(None, evidence), [])


def _image_size(variables: list[Variable]) -> tuple[int, int] | None:
    scalars = {v.leaf.lower(): v for v in variables if v.is_numeric and v.size == 1}
    for rows, columns in _IMAGE_SIZES:
        if rows in scalars and columns in scalars:
            return int(scalars[rows].flat()[0]), int(scalars[columns].flat()[0])
    return None


def _vector(variables: list[Variable], role: str, size: int, near: Variable) -> Variable | None:
    """The vector with this role that is closest to `near` in the file's tree."""
    found = [v for v in variables if v.is_numeric and v.rank == 1 and v.size == size and v.role == role]
    folders = near.name.split("/")[:-1]

    def closeness(vector: Variable) -> tuple[bool, int]:
        shares_dimension = any(name and name in near.dimensions for name in vector.dimensions)
        return shares_dimension, sum(map(str.__eq__, vector.name.split("/"), folders, strict=False))

    return max(found, key=closeness, default=None)


def _strings(variables: list[Variable], size: int, roles: tuple[str | None, ...]) -> tuple[str, ...] | None:
    for role in roles:
        for variable in variables:
            if variable.values.dtype.kind in "USOT" and variable.size == size and variable.role == role:
                return tuple(_text(entry).strip() for entry in variable.flat())
    return None


def _text(value: object) -> str:
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _with_packing(spectra: Spectra, variable: Variable) -> Spectra:
    """`spectra` with the scale, offset and no-data values of the CF conventions."""
    no_data = variable.numbers("_FillValue", "missing_value", "Data_Ignore_Value")
    return replace(
        spectra,
        no_data=tuple({value for value in no_data if not math.isnan(value)}),
        scale=math.prod(variable.numbers("scale_factor")[:1]) / (variable.numbers("Scale_Factor") or [1])[0],
        offset=sum(variable.numbers("add_offset")[:1]),
    )


def _unpacked(vector: Variable) -> NDArray[Any]:
    return np.asarray(_with_packing(Spectra(vector.flat()), vector))


def _georeference(chosen: Variable, others: list[Variable], spectral: int) -> Georeference | None:
    """From a CF grid mapping and the coordinates of the rows and columns."""
    by_name = {variable.leaf: variable for variable in others}
    mapping = by_name.get(chosen.text("grid_mapping"))
    grid = [name for d, name in enumerate(chosen.dimensions) if d != spectral]
    if mapping is None or len(grid) != 2:
        return None
    crs = mapping.text("crs_wkt") or mapping.text("spatial_ref") or None
    if all(name in by_name and by_name[name].size > 1 for name in grid):
        y, x = (_unpacked(by_name[name]).astype(float) for name in grid)
        dy, dx = (float(v[-1] - v[0]) / (v.size - 1) for v in (y, x))
        if not (np.allclose(np.diff(x), dx, 0.01, 0) and np.allclose(np.diff(y), dy, 0.01, 0)):
            return None
        left, top = float(x[0]) - dx / 2, float(y[0]) - dy / 2
        if grid[0].lower() in ("x", "lon", "longitude", "easting"):
            return Georeference(crs, (0.0, dy, top, dx, 0.0, left))
        return Georeference(crs, (dx, 0.0, left, 0.0, dy, top))
    if len(numbers := mapping.text("GeoTransform").split()) == 6:
        return Georeference(crs, tuple(float(numbers[index]) for index in (1, 2, 0, 4, 5, 3)))
    return None
