"""Atomic data: the elements, the built-in lines, and Lande factors."""

from __future__ import annotations

import math
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from specmdl.stokes.setup import Level, Line

LINES = (
    Line(1, "FE", 1, 6301.5012, 3.654, -0.718, Level(5, "P", 2), Level(5, "D", 2), 0.243, 2.352e-14),
    Line(2, "FE", 1, 6302.4936, 3.686, -1.236, Level(5, "P", 1), Level(5, "D", 0), 0.240, 2.3976e-14),
    Line(3, "FE", 1, 15648.515, 5.426, -0.669, Level(7, "D", 1), Level(7, "D", 1), 0.229, 2.7289e-14),
    Line(
        4, "FE", 1, 15652.874, 6.246, -0.095, Level(7, "D", 5, 1.51), Level(7, "k", 4, 1.50), 0.33, 3.9967e-14
    ),
    Line(5, "FE", 1, 6173.3356, 2.223, -2.880, Level(5, "P", 1), Level(5, "D", 0), 0.266, 7.869e-15),
    Line(6, "FE", 1, 5250.2089, 0.121, -4.938, Level(5, "D", 0), Level(7, "D", 1), 0.252, 5.795e-15),
)
"""The built-in lines of Fe I."""

WAVELENGTHS = (3750.0, 50_000.0)
"""In A. Further to the blue, metals that the continuum opacity leaves out take over."""
_ORBITALS = "SPDFGHIKLMNOQ"
_SAME_LINE = 0.1
"""Line lists disagree on a wavelength by less than this, in A."""


class Element(NamedTuple):
    number: int
    abundance: float
    mass: float
    ionisation: list[float]
    partition: list[list[float]]


@cache
def elements() -> dict[str, Element]:
    """By symbol in capitals, hydrogen and helium first."""
    found = {}
    for row in files(__package__).joinpath("elements.txt").read_text("ascii").splitlines():
        if not row.startswith("#"):
            number, symbol, *rest = row.split()
            abundance, mass, *values = map(float, rest)
            partition = [values[start : start + 5] for start in (2, 7, 12)]
            found[symbol.upper()] = Element(int(number), abundance, mass, values[:2], partition)
    return found


def _projection(total: float, part: float, other: float) -> float:
    """The share of the angular momentum `total` that `part` gives, when it is coupled to `other`."""
    square = total * (total + 1)
    return (square + part * (part + 1) - other * (other + 1)) / (2 * square) if total else 0.0


def jk_lande(j: float, k: float, parent: Level, orbital: int) -> float:
    """The Lande factor of a level in JK coupling, to give as `Level.lande`.

    `parent` is the level of the core, and `orbital` the l of the outer electron (3 for an f electron).
    """
    core = _ls_lande(parent) if parent.lande is None else parent.lande
    if core is None:
        raise ValueError(f"the parent {parent} is not an LS level; give its lande")
    return (
        1 + _projection(j, 0.5, k) + _projection(j, k, 0.5) * _projection(k, parent.j, orbital) * (core - 1)
    )


def _ls_lande(level: Level) -> float | None:
    if level.j == 0:
        return 0.0
    if level.letter not in tuple(_ORBITALS) or level.multiplicity < 1:
        return None
    return 1 + _projection(level.j, (level.multiplicity - 1) / 2, _ORBITALS.index(level.letter))


def lande_factors(line: Line) -> tuple[float, float]:
    """Those given, else those of LS coupling, else those of the built-in line at that wavelength."""
    lower, upper = (
        _ls_lande(level) if level.lande is None else level.lande for level in (line.lower, line.upper)
    )
    if lower is not None and upper is not None:
        return lower, upper
    for known in LINES:
        same = (known.element, known.stage, known.lower.j, known.upper.j)
        if same == (line.element.upper(), line.stage, line.lower.j, line.upper.j) and (
            abs(known.wavelength - line.wavelength) < _SAME_LINE
        ):
            lower, upper = lande_factors(known)
            given = line.lower.lande, line.upper.lande
            return lower if given[0] is None else given[0], upper if given[1] is None else given[1]
    level = line.lower if lower is None else line.upper
    raise ValueError(
        f"{_named(line)} has the term {level.multiplicity}{level.letter}, which is not in LS coupling; "
        "give its Lande factor as Level(..., lande=g), for which jk_lande may help"
    )


def _named(line: Line) -> str:
    return f"line {line.number} ({line.element} {line.stage} {line.wavelength:g} A)"


def transition(line: Line) -> tuple[Any, ...]:
    """A checked line, as the core takes it."""
    symbol, lower, upper = line.element.upper(), line.lower.j, line.upper.j
    # SIR's line lists may write XX for iron.
    symbol = "FE" if symbol == "XX" else symbol
    landes = lande_factors(line)
    numbers = (
        line.excitation,
        line.log_gf,
        line.alpha,
        line.sigma,
        line.damping_factor,
        lower,
        upper,
        *landes,
    )
    faults = {
        "an element that the built-in engine has no data for": symbol not in elements() or symbol == "H",
        "a stage other than 1 (neutral) or 2": line.stage not in (1, 2),
        "a wavelength outside {:g} to {:g} A".format(*WAVELENGTHS): not (
            WAVELENGTHS[0] <= line.wavelength <= WAVELENGTHS[1]
        ),
        "a value that is not finite": not all(map(math.isfinite, numbers)),
        f"J = {lower:g} and {upper:g}, which is no dipole transition": (
            abs(upper - lower) not in (0, 1)
            or (2 * lower) % 1
            or min(lower, upper) < 0
            or not 0 < lower + upper < 60
        ),
        f"a damping cross-section of {line.sigma:g}; give it in cm2 (a Bohr radius squared is 2.8e-17)": not (
            0 <= line.sigma < 1e-10
        ),
        "a damping exponent outside 0 to 1, or a negative factor": not 0 <= line.alpha <= 1
        or line.damping_factor < 0,
    }
    for fault, is_found in faults.items():
        if is_found:
            raise ValueError(f"{_named(line)} has {fault}")
    return (
        list(elements()).index(symbol),
        line.stage - 1,
        line.wavelength,
        line.excitation,
        line.log_gf,
        (lower, landes[0]),
        (upper, landes[1]),
        line.alpha,
        line.sigma,
        line.damping_factor,
    )
