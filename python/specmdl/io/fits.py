"""FITS images, cubes and tables."""

from __future__ import annotations

import re
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from specmdl import axes
from specmdl.extras import require
from specmdl.io.variables import Variable, assemble

if TYPE_CHECKING:
    from collections.abc import Iterator
    from pathlib import Path

    from specmdl.io.request import Request
    from specmdl.spectra import Spectra

_SPECTRAL_TYPES = r"(?i)wav|awav|lambda|freq|ener|velo|vrad|vopt"


def read(path: Path, request: Request) -> Spectra:
    """Read the spectra among the extensions and table columns of a file."""
    fits = require("astropy.io.fits", "io")
    variables: list[Variable] = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.filterwarnings("error", "File may have been truncated")
        # Left unscaled, values stay memory-mapped; `Spectra` scales each part that is read.
        with fits.open(path, mode="denywrite", do_not_scale_image_data=True, lazy_load_hdus=False) as units:
            names = [unit.name for unit in units]
            for index, unit in enumerate(units):
                name = unit.name if unit.name and names.count(unit.name) == 1 else str(index)
                if unit.data is not None:
                    variables += _image(name, unit) if unit.is_image else _table(name, unit)
    return assemble(variables, request)


def _image(name: str, unit: Any) -> Iterator[Variable]:
    header, values = unit.header, np.asarray(unit.data)
    keywords = {"scale_factor": "BSCALE", "add_offset": "BZERO", "units": "BUNIT"}
    if values.dtype.kind != "f":
        keywords["_FillValue"] = "BLANK"
    dimensions = [""] * values.ndim
    # FITS numbers its axes from 1, fastest first.
    for number in range(1, values.ndim + 1):
        kind, units = str(header.get(f"CTYPE{number}", "")), str(header.get(f"CUNIT{number}", ""))
        if re.match(_SPECTRAL_TYPES, kind) or axes.unit_in(units) or values.ndim == 1:
            dimensions[-number] = "band"
            if f"CRVAL{number}" in header:
                dimensions[-number] = f"{name}/wavelength"
                axis, units = _world(header, number, values.shape[-number], kind, units)
                yield Variable(dimensions[-number], axis, {"units": units}, (dimensions[-number],))
            break
    attributes = {key: header[keyword] for key, keyword in keywords.items() if keyword in header}
    yield Variable(name, values, attributes, tuple(dimensions))


def _world(header: Any, number: int, size: int, kind: str, units: str) -> tuple[Any, str]:
    """The coordinates along one axis, and their unit."""
    if re.fullmatch(r"\w{4}-\w{3}", kind):
        system = require("astropy.wcs", "io").WCS(header).sub([number])
        return system.wcs_pix2world(np.arange(size), 0)[0], str(system.wcs.cunit[0])
    step = header.get(f"CDELT{number}", 1.0) * header.get(f"PC{number}_{number}", 1.0)
    step = header.get(f"CD{number}_{number}", step)
    axis = header[f"CRVAL{number}"] + step * (np.arange(1.0, size + 1) - header.get(f"CRPIX{number}", 0.0))
    # IRAF marks an axis that is linear in log10(wavelength) so.
    return 10**axis if header.get("DC-FLAG") == 1 else axis, units


def _table(name: str, unit: Any) -> Iterator[Variable]:
    for column in unit.columns:
        values = np.array(unit.data[column.name])
        values = values[0] if len(values) == 1 and values.ndim > 1 else values
        yield Variable(f"{name}/{column.name}", values, {"units": column.unit or ""})
