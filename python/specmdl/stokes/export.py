"""A fit as the files that solar physicists' tools read: SIR's for one pixel, and FITS for a map."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from specmdl.extras import require
from specmdl.stokes.atmosphere import UNITS
from specmdl.stokes.sir import files

if TYPE_CHECKING:
    from pathlib import Path

    from numpy.typing import ArrayLike

    from specmdl.stokes.result import Fit
    from specmdl.stokes.setup import Setup

_PER_PIXEL = ("n_parameters", "model_bits", "data_bits", "total_bits", "chi_square", "noise", "status")


def file_names(setup: Setup, *, cube: bool) -> tuple[str, ...]:
    """The files that `write` makes."""
    if cube:
        require("astropy.io.fits", "io")
        return "fit.fits", "model.fits"
    return ("fit.per", "model.mod", "model2.mod")[: 3 if setup.guess.second else 2]


def write(result: Fit, setup: Setup, folder: Path, *, cube: bool) -> None:
    """Write the fitted profiles and atmospheres in `folder`."""
    fit, model, *second = (folder / name for name in file_names(setup, cube=cube))
    if not cube:
        files.write_profiles(fit, files.Profiles(setup.line_numbers, setup.offsets, result.fit))
        files.write_model(model, result.atmosphere, *second)
        return
    fits = require("astropy.io.fits", "io")

    def image(name: str, values: ArrayLike, unit: str | None = None) -> object:
        return fits.ImageHDU(np.atleast_1d(values), fits.Header({"BUNIT": unit} if unit else {}), name=name)

    fits.HDUList([fits.PrimaryHDU(result.fit), image("wavelength", setup.wavelengths, "Angstrom")]).writeto(
        fit
    )
    fits.PrimaryHDU().writeto(model)
    nodes = result.nodes
    with fits.open(model, mode="append") as units:
        for name in setup.guess.arrays():
            unit = UNITS.get(name.removesuffix("2"))
            units.append(image(name, result.stored(name), unit))
            if name in nodes:
                units.append(image(f"{name}_error", result.stored(f"{name}_error"), unit))
                units.append(image(f"{name}_nodes", nodes[name]))
        units.append(image("log_tau", result.log_tau))
        units.extend(image(name, getattr(result, name)) for name in _PER_PIXEL)
