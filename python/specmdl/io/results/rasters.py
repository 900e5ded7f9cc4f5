"""Results as ENVI images and .npy cubes. What is not among their bands goes to the record."""

from __future__ import annotations

import math
import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from specmdl import datasets, layout
from specmdl.io.results import raw, record

if TYPE_CHECKING:
    from collections.abc import Iterator
    from pathlib import Path

    from specmdl.result import Result
    from specmdl.spectra import Georeference

_ENVI_UNITS = {"nm": "Nanometers", "um": "Micrometers", "angstrom": "Angstroms", "cm-1": "Wavenumber"}
_MOST_BANDS = 65_535


def files_envi(path: Path) -> tuple[Path, Path, Path]:
    """The header, the values and the record, given either of the first two."""
    header, values = (
        path if path.suffix.lower() == end else path.with_suffix(end) for end in (".hdr", ".img")
    )
    return header, values, path.with_suffix(".specmdl")


def files_npy(path: Path) -> tuple[Path, Path]:
    """The values and the record."""
    return path, path.with_name(f"{path.name}.specmdl")


def check_envi(result: Result[Any], shape: tuple[int, ...]) -> None:
    """Raise unless a result like this one, of the leading `shape`, can be written."""
    check_image(result, shape)
    if result.georeference is not None:
        _map_entries(result.georeference)


def check_image(result: Result[Any], shape: tuple[int, ...]) -> None:
    """Raise unless a result like this one, of the leading `shape`, can be written."""
    if 0 in shape:
        raise ValueError("an image needs at least one spectrum; save an empty result as .npz")
    if (count := layout.width(layout.bands(layout.of(result)))) > _MOST_BANDS:
        raise ValueError(f"an image holds up to {_MOST_BANDS} bands, not {count}; save it as .npz or .zarr")


def check_npy(result: Result[Any], shape: tuple[int, ...]) -> None:
    """Raise unless a result like this one can be written."""
    if layout.cube(layout.of(result)) is None:
        raise ValueError("a .npy file holds one cube of spectra; save this result as .npz")


def write_envi(result: Result[Any], path: Path) -> None:
    """Write a cube pixel by pixel in its own type, and maps one after another in double precision."""
    header_path, values_path, record_path = files_envi(path)
    arrays, (lines, samples) = layout.of(result), layout.image_shape(result.shape)
    bands, cube = layout.bands(arrays), layout.cube(arrays)
    dtype = layout.band_type(arrays)
    header = {
        "samples": samples,
        "lines": lines,
        "bands": layout.width(bands),
        "header offset": 0,
        "file type": "ENVI Standard",
        "data type": 4 if dtype.itemsize == 4 else 5,
        "interleave": "bsq" if cube is None else "bip",
        "byte order": 0,
        **({} if result.georeference is None else _map_entries(result.georeference)),
    }
    if cube is None or len(arrays[cube].shape) > 1:
        header["band names"] = _braced(map(_band_name, layout.labels(bands)))
    else:
        header |= _channel_entries(result)
    for key, value in result._provenance().items():
        # GDAL refuses very long lines.
        header[key.replace("_", " ")] = (
            "{" + "\n ".join(textwrap.wrap(_without_braces(str(value)), 100)) + "}"
        )
    text = "".join(f"{key} = {value}\n" for key, value in header.items())
    header_path.write_text(f"ENVI\n{text}", encoding="utf-8")
    _write_beside(result, record_path)
    if cube is not None and raw.link(result._parts.get(cube), dtype, values_path):
        return
    with values_path.open("wb") as file:
        for span, piece in layout.pieces(result, arrays, size=raw.piece_size(arrays)):
            raw.write(file, 0, piece, bands, dtype, span.start, lines * samples, by_pixel=cube is not None)


def read_envi(path: Path) -> Result[Any]:
    """Read what `write_envi` wrote."""
    _, values_path, record_path = files_envi(path)
    saved = _beside(record_path)
    dtype, count = layout.band_type(saved.arrays), layout.width(layout.bands(saved.arrays))
    image = layout.image_shape(saved.shape)
    if values_path.stat().st_size != math.prod(image) * count * dtype.itemsize:
        raise ValueError(f"{values_path.name} is truncated, or was changed after it was saved")
    if layout.cube(saved.arrays) is not None:
        return saved.with_cube(np.memmap(values_path, dtype, "r"))
    maps = np.memmap(values_path, dtype, "r", shape=(count, *image))
    return saved.with_bands(
        lambda box, bands: maps[(slice(None), *box)][bands], layout.piece_size(saved.arrays)
    )


def write_npy(result: Result[Any], path: Path) -> None:
    """Write the cube, with the record beside it."""
    arrays = layout.of(result)
    bands, dtype = layout.bands(arrays), layout.band_type(arrays)
    (cube,) = bands.values()
    _write_beside(result, files_npy(path)[1])
    with path.open("wb") as file:
        header = {"descr": dtype.str, "fortran_order": False, "shape": (*result.shape, *cube.shape)}
        np.lib.format.write_array_header_1_0(file, header)
        for _, piece in layout.pieces(result, arrays):
            file.write(np.ascontiguousarray(layout.stacked(piece, bands, dtype)).data)


def read_npy(path: Path) -> Result[Any]:
    """Read what `write_npy` wrote."""
    return _beside(files_npy(path)[1]).with_cube(np.load(path, mmap_mode="r", allow_pickle=False))


def find_envi(path: Path) -> bytes | None:
    """Return the bytes of the file's record, or None if it has none."""
    return _read_sidecar(files_envi(path)[2])


def find_npy(path: Path) -> bytes | None:
    """Return the bytes of the file's record, or None if it has none."""
    return _read_sidecar(files_npy(path)[1])


def _read_sidecar(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def _write_beside(result: Result[Any], path: Path) -> None:
    with path.open("wb") as file:
        record.write(result, file, with_hidden=True)


def _beside(path: Path) -> record.Record:
    if not path.is_file():
        raise ValueError(f"there is no {path.name} beside it, so {record.NOT_A_RESULT}")
    return record.Record(path.read_bytes())


def _channel_entries(result: Result[Any]) -> dict[str, str]:
    frame = result._frame
    good = None if frame.good_channels is None else frame.good_channels.astype(int)
    vectors = {"wavelength": frame.axis, "fwhm": frame.fwhm, "bbl": good}
    entries = {
        key: _braced(map(str, values.tolist())) for key, values in vectors.items() if values is not None
    }
    return entries | ({"wavelength units": _ENVI_UNITS[frame.unit.lower()]} if frame.unit else {})


def _braced(entries: Iterator[str]) -> str:
    return "{\n " + ",\n ".join(entries) + "}"


def _without_braces(text: str) -> str:
    return text.replace("{", "(").replace("}", ")") if "}" in text else text


def _band_name(name: str) -> str:
    """ENVI has no quoting: a comma ends a name, a brace ends the list, and ";" starts a comment line."""
    return " ".join(_without_braces(name).replace(",", ";").split()).lstrip("; ") or "unnamed"


def _map_entries(place: Georeference) -> dict[str, str]:
    entries = {"map info": place.map_info or _map_info(place.transform)}
    if place.crs and (place.map_info is None or "[" in place.crs):
        entries["coordinate system string"] = datasets.wkt(place.crs)
    return {key: f"{{{value}}}" for key, value in entries.items()}


def _map_info(transform: tuple[float, ...]) -> str:
    """The inverse of how GDAL reads "map info": a turn, then a scale along each map axis."""
    a, b, left, d, e, top = map(float, transform)
    angle = math.atan(b / a) if a else math.pi / 2
    cos, sin = math.cos(angle), math.sin(angle)
    width, height = a * cos + b * sin, d * sin - e * cos
    if abs(d * cos + e * sin) > 1e-9 * abs(height):
        raise ValueError("an ENVI header cannot describe this sheared grid; save it as GeoTIFF (.tif)")
    rotation = f", rotation={math.degrees(angle)}" if angle else ""
    return f"Arbitrary, 1, 1, {left}, {top}, {width}, {height}, 0, North{rotation}"
