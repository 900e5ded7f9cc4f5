"""The built-in engine: Stokes synthesis and inversion in local thermodynamic equilibrium."""

from specmdl.stokes.lte.atoms import LINES, jk_lande
from specmdl.stokes.lte.defaults import make_setup, quiet_sun
from specmdl.stokes.lte.inversion import LteInverter
from specmdl.stokes.lte.synthesis import gas_state, hydrostatic, responses, synthesize

__all__ = [
    "LINES",
    "LteInverter",
    "gas_state",
    "hydrostatic",
    "jk_lande",
    "make_setup",
    "quiet_sun",
    "responses",
    "synthesize",
]
