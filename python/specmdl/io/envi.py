"""ENVI cubes and spectral libraries: a text header beside raw values."""

from __future__ import annotations

import math
import re
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from specmdl import axes, limits
from specmdl.io.request import Request
from specmdl.spectra import Georeference, Spectra

if TYPE_CHECKING:
    from collections.abc import Mapping
    from pathlib import Path

    from specmdl.axes import Floats

_TYPES = {"1": "u1", "2": "i2", "3": "i4", "4": "f4", "5": "f8"}
_TYPES |= {"12": "u2", "13": "u4", "14": "i8", "15": "u8"}
# Where lines (0), samples (1) and bands (2) come in the file, slowest first.
_INTERLEAVES = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}
DATA_SUFFIXES = ("", ".img", ".dat", ".sli", ".raw", ".bin", ".bsq", ".bil", ".bip", ".hyspex", ".envi")


def header_of(data: Path) -> Path | None:
    """The header that lies beside a data file."""
    names = [stem + suffix for stem in (data.name, data.stem) for suffix in (".hdr", ".HDR")]
    return next((data.with_name(name) for name in names if data.with_name(name).is_file()), None)


def read(path: Path, request: Request) -> Spectra:
    """Read a cube or a library, given its header or its data file."""
    header_path = path if path.suffix.lower() == ".hdr" else header_of(path)
    if header_path is None:
        raise ValueError(f"there is no ENVI header {path.stem}.hdr beside it")
    header = _Header(request.text(header_path, limits.HEADER_BYTES))
    data_path = _data_of(path) if path == header_path else path
    values = _map(header, data_path)
    names = None
    is_library = "spectral library" in header.get("file type", "").lower()
    if (is_library or data_path.suffix.lower() == ".sli") and values.shape[2] == 1:
        values = values[:, :, 0]
        names = header.entries("spectra names", len(values))
    n_channels = values.shape[-1]
    axis = header.numbers("wavelength", n_channels)
    good = header.numbers("bbl", n_channels)
    gain = header.numbers("data gain values", values.shape[-1] if names is None else None)
    offset = header.numbers("data offset values", values.shape[-1] if names is None else None)
    divisor = header.numbers("reflectance scale factor", 1)
    factor = 1.0 if divisor is None or divisor[0] == 0 else 1 / float(divisor[0])
    for scale in (factor, gain, offset):
        if scale is not None and not (np.abs(scale) < limits.MAGNITUDE).all():
            raise ValueError("the header's gains, offsets and scale factor must be finite, and within 1e30")
    no_data = header.numbers("data ignore value", 1)
    units = header.get("wavelength units", "")
    return Spectra(
        values,
        axis=None if units.lower() == "index" else axis,
        unit=axes.unit_in(units),
        fwhm=header.numbers("fwhm", n_channels),
        good_channels=None if good is None else good != 0,
        names=names,
        georeference=_georeference(header, data_path),
        files=(header_path, data_path),
        quantity=header.get("z plot titles", ""),
        no_data=() if no_data is None else (float(no_data[0]),),
        scale=factor if gain is None else gain * factor,
        offset=0.0 if offset is None else offset * factor,
    )


class _Header(dict[str, str]):
    def __init__(self, text: str) -> None:
        if not text.lstrip().upper().startswith("ENVI"):
            raise ValueError("the header does not begin with the word ENVI")
        text = re.sub(r"(?m)^[ \t]*;.*", "", text)
        for key, value in re.findall(r"(?m)^([^=\n]+)=(\s*\{[^}]*\}?|.*)", text):
            key, value = " ".join(key.lower().split()), value.strip()
            if value.startswith("{") and not value.endswith("}"):
                raise ValueError(f"the header ends inside the braces of {key!r}; it is truncated")
            if value := (value[1:-1].strip() if value.startswith("{") else value):
                self[key] = value

    def entries(self, key: str, count: int | None) -> tuple[str, ...] | None:
        if key not in self:
            return None
        entries = tuple(entry.strip() for entry in self[key].rstrip(",").split(","))
        if count not in (None, len(entries)):
            raise ValueError(f"the header's {key!r} has {len(entries)} entries where {count} are needed")
        return entries

    def numbers(self, key: str, count: int | None) -> Floats | None:
        entries = self.entries(key, count)
        try:
            return None if entries is None else np.array([float(entry) for entry in entries])
        except ValueError as error:
            raise ValueError(f"the header's {key!r} must hold numbers: {error}") from None

    def integer(self, key: str, default: str = "") -> int:
        value = self.get(key, default)
        if not value.isdecimal():
            raise ValueError(f"the header's {key!r} is {value or 'missing'}; it must be a whole number")
        return int(value)

    def choice(self, key: str, choices: Mapping[str, Any], default: str = "missing") -> Any:
        value = self.get(key, default).lower()
        if value not in choices:
            raise ValueError(f"the header's {key!r} is {value}; it must be one of {', '.join(choices)}")
        return choices[value]


def _data_of(header: Path) -> Path:
    names = [header.stem + case for suffix in DATA_SUFFIXES for case in (suffix, suffix.upper())]
    for name in names:
        if header.with_name(name).is_file():
            return header.with_name(name)
    raise ValueError(f"there is no data file {header.stem} or {header.stem}.img; give the data file's path")


def _map(header: _Header, path: Path) -> np.ndarray[Any, Any]:
    """The values as (lines, samples, bands)."""
    shape = [header.integer(key) for key in ("lines", "samples", "bands")]
    dtype = np.dtype(header.choice("data type", _TYPES))
    if dtype.itemsize > 1:
        dtype = dtype.newbyteorder(header.choice("byte order", {"0": "<", "1": ">"}))
    order = header.choice("interleave", _INTERLEAVES, "bsq" if shape[2] == 1 else "missing")
    for key in ("file compression", "major frame offsets", "minor frame offsets"):
        if re.search("[1-9]", header.get(key, "")):
            raise ValueError(f"the header has {key} = {header[key]}; save the cube without that")
    start = header.integer("header offset", "0")
    needed, size = start + math.prod(shape) * dtype.itemsize, path.stat().st_size
    if size < needed or 0 in shape:
        raise ValueError(
            f"the header describes {' x '.join(map(str, shape))} {dtype.name} values, {needed:,} bytes, "
            f"but {path.name} has {size:,}; the file is truncated or the header is wrong"
        )
    values = np.memmap(path, dtype, "r", start, tuple(shape[dimension] for dimension in order))
    return np.asarray(values).transpose(np.argsort(order))


def _georeference(header: _Header, path: Path) -> Georeference | None:
    fields = header.entries("map info", None)
    if fields is None:
        return None
    try:
        column, row, x, y, width, height = map(float, fields[1:7])
        rotation = re.search(r"(?i)rotation\s*=([^,]+)", header["map info"])
        degrees = float(rotation[1]) if rotation else 0.0
    except ValueError:
        raise ValueError(f"the header's 'map info' is not understood: {header['map info']}") from None
    # As GDAL reads it, including its use of 180 degrees for an image whose rows run northwards.
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    a, b, d, e = (1.0, 0.0, 0.0, 1.0) if abs(degrees) == 180 else (cos, sin, sin, -cos)
    left, top = x - (column - 1) * width, y + (row - 1) * height
    crs = header.get("coordinate system string")
    words = [field.lower() for field in fields]
    has_own_unit = re.search(r"(?i)units\s*=(?!\s*(meter|degree))", header["map info"])
    if crs is None and "wgs-84" in words and not has_own_unit:
        if words[0] == "utm" and words[7].isdecimal():
            crs = f"EPSG:{(32700 if 'south' in words else 32600) + int(words[7])}"
        elif words[0].startswith("geographic"):
            crs = "EPSG:4326"
    # GDAL repeats a name that it does not know in a message, which rasterio needs to be UTF-8.
    is_plain = (header["map info"] + header.get("projection info", "")).isascii()
    if crs is None and is_plain and words[0] != "arbitrary":
        crs = _crs_by_gdal(path)
    return Georeference(crs, (a * width, b * width, left, d * height, e * height, top), header["map info"])


def _crs_by_gdal(path: Path) -> str | None:
    """GDAL knows ENVI's other datums and projections. Without it the grid is kept, but is not named."""
    try:
        import rasterio

        with warnings.catch_warnings(action="ignore"), rasterio.open(path.absolute(), driver="ENVI") as image:
            return str(image.crs.to_wkt()) if image.crs else None
    except ImportError, OSError, ValueError:
        return None
