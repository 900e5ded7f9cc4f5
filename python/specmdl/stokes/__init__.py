"""Inversion of Stokes profiles, with the number of nodes chosen by description length."""

from specmdl.stokes.atmosphere import QUANTITIES, Atmosphere
from specmdl.stokes.inverter import Inversion, Inverter, Predictor
from specmdl.stokes.setup import Cycle, Level, Line, Setup, Window
from specmdl.stokes.sir.control import make_windows, read_control, read_observed, read_setup, write_control
from specmdl.stokes.sir.files import (
    GridRow,
    Profiles,
    read_abundances,
    read_grid,
    read_lines,
    read_model,
    read_profiles,
    read_psf,
    write_abundances,
    write_grid,
    write_lines,
    write_model,
    write_profiles,
    write_psf,
)

__all__ = [
    "QUANTITIES",
    "Atmosphere",
    "Cycle",
    "GridRow",
    "Inversion",
    "Inverter",
    "Level",
    "Line",
    "Predictor",
    "Profiles",
    "Setup",
    "Window",
    "make_windows",
    "read_abundances",
    "read_control",
    "read_grid",
    "read_lines",
    "read_model",
    "read_observed",
    "read_profiles",
    "read_psf",
    "read_setup",
    "write_abundances",
    "write_control",
    "write_grid",
    "write_lines",
    "write_model",
    "write_profiles",
    "write_psf",
]
