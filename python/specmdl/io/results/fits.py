"""Results as FITS: an image extension for each array."""

from __future__ import annotations

import io
import math
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from specmdl import datasets, layout
from specmdl.extras import require
from specmdl.io.results import raw, record

if TYPE_CHECKING:
    from pathlib import Path

    from specmdl.result import Result

_BLOCK_BYTES = 2880
# FITS has neither booleans nor signed bytes, and its only unsigned type is the byte.
_TYPES = {"b1": "u1", "i1": "i2", "u2": "i4", "u4": "i8", "u8": "i8", "f2": "f4"}


def write_fits(result: Result[Any], path: Path) -> None:
    """Write the arrays, the record, and what lies along the arrays' own axes."""
    fits, count = require("astropy.io.fits", "io"), math.prod(result.shape)
    arrays = layout.tabled(layout.of(result))
    primary = fits.PrimaryHDU()
    for key, value in result._provenance().items():
        primary.header[key.removeprefix("specmdl_")] = _ascii(value) if key != "specmdl_format" else value
    primary.header["creator"] = "specmdl"
    primary.writeto(path)
    places = {}
    with path.open("r+b") as file:
        end = file.seek(0, 2)
        for name, array in arrays.items():
            shape = (result.shape + array.shape if array.is_spectral else array.shape + result.shape) or (1,)
            dtype = np.dtype(">" + _TYPES.get(array.dtype.str[1:], array.dtype.str[1:]))
            header = fits.ImageHDU(np.zeros((1,) * len(shape), dtype), name=name).header
            header.update({f"NAXIS{axis}": size for axis, size in enumerate(reversed(shape), 1)})
            file.seek(end)
            file.write(header.tostring().encode())
            places[name] = file.tell(), dtype
            end = file.tell() + math.ceil(count * array.size * dtype.itemsize / _BLOCK_BYTES) * _BLOCK_BYTES
        file.truncate(end)
        for span, piece in layout.pieces(result, arrays, size=raw.piece_size(arrays)):
            for name, (offset, dtype) in places.items():
                one, by_pixel = {name: arrays[name]}, arrays[name].is_spectral
                raw.write(file, offset, piece, one, dtype, span.start, count, by_pixel=by_pixel)
        # Appending through astropy would read and verify the whole file again.
        saved = fits.ImageHDU(np.frombuffer(record.to_bytes(result), np.uint8), name=record.NAME)
        fits.HDUList([fits.PrimaryHDU(), saved, *_axes(result, arrays, fits)]).writeto(rest := io.BytesIO())
        file.seek(end)
        file.write(rest.getvalue()[_BLOCK_BYTES:])


def _axes(result: Result[Any], arrays: layout.Layout, fits: Any) -> list[Any]:
    units = []
    if any(array.is_spectral for array in arrays.values()):
        for name, values in datasets.channel_vectors(result).items():
            units.append(fits.ImageHDU(values.astype(np.uint8 if values.dtype == bool else float), name=name))
            if result._frame.unit and values.dtype != bool:
                units[-1].header["BUNIT"] = result._frame.unit
    for name, (_, values, *_) in result._coordinates().items():
        if (values := np.asarray(values)).dtype.kind != "U":
            units.append(fits.ImageHDU(values, name=name))
        else:
            names = np.array(list(map(_ascii, values)), dtype=bytes)
            units.append(fits.BinTableHDU(names.view([("name", names.dtype)]), name=f"{name}s"))
    return units


def read_fits(path: Path) -> Result[Any]:
    """Read what `write_fits` wrote."""
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "File may have been truncated")
        with require("astropy.io.fits", "io").open(path, mode="denywrite") as units:
            # The result's own arrays come first, and so win over an axis of the same name.
            arrays = {unit.name.lower(): unit.data for unit in reversed([*units]) if unit.is_image}
            if record.NAME not in arrays:
                raise ValueError(record.NOT_A_RESULT)
            return record.Record(arrays[record.NAME].tobytes()).with_arrays(arrays)


def find_fits(path: Path) -> bytes | None:
    """Return the bytes of the file's record, or None if it has none."""
    with require("astropy.io.fits", "io").open(path, mode="denywrite") as units:
        return units[record.NAME].data.tobytes() if record.NAME in units else None


def _ascii(value: object) -> str:
    """FITS allows only printable ASCII."""
    return "".join(c if " " <= c <= "~" else c.encode("unicode_escape").decode() for c in str(value))
