"""SIR's profile, model, grid, line, abundance and PSF files."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from specmdl.stokes.atmosphere import STRATIFIED, Atmosphere
from specmdl.stokes.setup import Level, Line
from specmdl.stokes.sir.text import formatted, read_rows, table

if TYPE_CHECKING:
    from collections.abc import Container, Iterable

    from numpy.typing import ArrayLike, NDArray

    from specmdl.axes import Floats
    from specmdl.io.atomic import PathLike

MASKED_BELOW = -0.99
_ELEMENTS = 92
MOST_WAVELENGTHS = 100_000
# From our units to those of a model file, which has speeds in cm/s.
_TO_FILE = np.array([1e5 if name in ("microturbulence", "velocity") else 1.0 for name in STRATIFIED])
_LEVEL = r"(\d+)\s*([A-Za-z]|\[\s*\d+/2\])\s*(\d+\.?\d*)"
# A JK term may be written with its K in brackets, or with the letter that stands for it.
_K_LETTERS = {f"[{2 * index + 1}/2]": letter for index, letter in enumerate("pfhkmortuvw")}
_LINE = re.compile(rf"\s*(\d+)\s*=\s*([A-Za-z]+)\s*(\d+)\s+((?:\S+\s+){{4}}){_LEVEL}\s*-\s*{_LEVEL}([^!]*)")


class Profiles(NamedTuple):
    """The contents of a .per file."""

    line_numbers: NDArray[np.int64]
    """(m,): the line to which each offset refers."""
    offsets: Floats
    """(m,), in mA."""
    stokes: Floats
    """(4, m), in units of the quiet continuum at disc centre. Masked samples are NaN."""


class GridRow(NamedTuple):
    """A window of a wavelength grid file, in mA from the first of its lines."""

    line_numbers: tuple[int, ...]
    start: float
    step: float
    end: float

    @property
    def offsets(self) -> Floats:
        """The wavelengths of the window. As in SIR, they reach `end` unless it is within 5% of a step."""
        return self.start + self.step * np.arange(int((self.end - self.start) / self.step + 0.95) + 1.0)


def read_profiles(path: PathLike) -> Profiles:
    """Read a .per file."""
    rows = read_rows(path)
    values = table(rows, (6,), "6 numbers: line index, offset in mA, I, Q, U, V")
    bad = ~(np.abs(values[:, :2]) < 1e9).all(axis=1) | (values[:, 0] != np.rint(values[:, 0]))
    if bad.any():
        raise rows[bad.argmax()].error("a row must begin with a line index and an offset in mA")
    stokes = values[:, 2:].T.copy()
    stokes[stokes < MASKED_BELOW] = np.nan
    return Profiles(values[:, 0].astype(np.int64), values[:, 1].copy(), stokes)


def write_profiles(path: PathLike, profiles: Profiles) -> None:
    """Write a .per file, in which samples that are not finite are masked."""
    stokes = np.where(np.isfinite(profiles.stokes), profiles.stokes, -2.0)
    values = np.column_stack([profiles.line_numbers, profiles.offsets, stokes.T])
    Path(path).write_text(formatted("%6d %13.6f" + " %15.8e" * 4, values))


def read_model(path: PathLike, second: PathLike | None = None) -> Atmosphere:
    """Read a .mod file, or the two of an atmosphere with two components."""
    first = read_component(path)
    if not (0 <= first.stray_light <= 1 and (second is None or 0 <= first.filling_factor <= 1)):
        raise ValueError(
            f"{path}, line 1: the filling factor runs from 0 to 1, and stray light from 0 to 100"
        )
    if second is None:
        return first.replace(filling_factor=1.0)
    other = read_component(second)
    try:
        return replace(first, second=other)
    except ValueError as error:
        raise ValueError(f"cannot use {second} as a second component: {error}") from None


def read_component(path: PathLike, log_tau: Floats | None = None) -> Atmosphere:
    """Read one .mod or .err file as it stands. Height, gas pressure and density are left out.

    SIR writes no depths in a second component's .err file, so that needs the model's `log_tau`.
    """
    head, *rows = read_rows(path)
    macroturbulence, share, stray = head.reals((3,), "macroturbulence, filling factor and stray light")
    if len(rows) < 2:
        raise ValueError(f"{path} has fewer than two depths")
    values = table(rows, (8, 11), "8 or 11 numbers: log tau, T, Pe, microturbulence, B, velocity, angles")
    if not (finite := np.isfinite(values[:, :8]).all(axis=1)).all():
        raise rows[finite.argmin()].error("the values must be finite")
    log_tau = values[:, 0] if log_tau is None else log_tau
    unordered = ~(np.diff(log_tau) < 0)
    if unordered.any():
        raise rows[unordered.argmax() + 1].error("log tau must fall from row to row")
    arrays = dict(zip(STRATIFIED, (values[:, 1:8] / _TO_FILE).T, strict=True))
    scalars = {"macroturbulence": macroturbulence, "filling_factor": share, "stray_light": stray / 100}
    return Atmosphere.from_arrays(log_tau, {**arrays, **scalars})


def write_model(path: PathLike, atmosphere: Atmosphere, second: PathLike | None = None) -> None:
    """Write one atmosphere as a .mod file, and its second component to `second`."""
    if atmosphere.shape:
        raise ValueError(f"a model file holds one atmosphere, not {atmosphere.shape}; index it first")
    if (second is None) != (atmosphere.second is None):
        raise ValueError("give a second path exactly when the atmosphere has a second component")
    share = float(atmosphere.filling_factor) if second else 1.0
    for target, part, own in ((path, atmosphere, share), (second, atmosphere.second, 1 - share)):
        if target is not None and part is not None:
            head = f"{part.macroturbulence:.8e} {own:.8e} {100 * atmosphere.stray_light:.8e}\n"
            columns = np.column_stack([getattr(part, name) for name in STRATIFIED]) * _TO_FILE
            rows = formatted("%11.7f" + " %14.7e" * 7, np.column_stack([part.log_tau, columns]))
            Path(target).write_text(head + rows)


def read_grid(path: PathLike) -> list[GridRow]:
    """Read a wavelength grid file."""
    grid = []
    for row in read_rows(path, header=True):
        match = re.fullmatch(
            r"\s*(\d+(?:\s*,\s*\d+)*)\s*:([^,]+),([^,]+),([^,]+)", row.text.partition("!")[0]
        )
        if not match:
            raise row.error("expected 'LINE[,BLEND...] : START, STEP, END' in mA")
        start, step, end = (row.real(match[group]) for group in (2, 3, 4))
        if not (0 < step < np.inf and 0 <= (end - start) / step < MOST_WAVELENGTHS):
            raise row.error(f"a window must rise from its start in at most {MOST_WAVELENGTHS:,} steps")
        grid.append(GridRow(tuple(map(int, match[1].split(","))), start, step, end))
    return grid


def write_grid(path: PathLike, grid: Iterable[GridRow]) -> None:
    """Write a wavelength grid file."""
    rows = (
        f"{','.join(map(str, r.line_numbers))} : {r.start:.9g}, {r.step:.9g}, {r.end:.9g}\n" for r in grid
    )
    Path(path).write_text("".join(rows))


def read_lines(path: PathLike, numbers: Container[int] | None = None) -> dict[int, Line]:
    """Read a file of atomic data, by line index. Two more columns may give Lande factors, or NaN.

    With `numbers`, all other rows are passed over, as SIR passes over them.
    """
    lines: dict[int, Line] = {}
    for row in read_rows(path, header=True):
        index = re.match(r"\s*(\d{1,9})\s*=", row.text)
        if numbers is not None and not (index and int(index[1]) in numbers):
            continue
        if not (match := _LINE.match(row.text)):
            raise row.error("expected a row such as '1=FE 1 6301.5012 1.0 3.654 -0.718 5P 2.0- 5D 2.0'")
        wavelength, factor, excitation, log_gf = map(row.real, match[4].split())
        extra = row._replace(text=match[11]).reals((0, 2, 4), "nothing after the terms, or alpha and sigma")
        alpha, sigma = extra[:2] or (0.0, 0.0)
        if not 0 <= sigma < 1e-9:
            raise row.error("sigma must be in cm2; multiply one in Bohr radii squared by 2.80e-17")
        lower, upper = (
            Level(
                int(match[at]),
                _K_LETTERS.get(match[at + 1].replace(" ", ""), match[at + 1]),
                float(match[at + 2]),
                None if np.isnan(lande) else lande,
            )
            for at, lande in zip((5, 8), extra[2:] or (np.nan, np.nan), strict=True)
        )
        species = (int(match[1]), match[2].upper(), int(match[3]))
        line = Line(*species, wavelength, excitation, log_gf, lower, upper, alpha, sigma, factor)
        lines.setdefault(line.number, line)
    return lines


def write_lines(path: PathLike, lines: Iterable[Line]) -> None:
    """Write a file of atomic data."""
    rows = []
    for line in lines:
        levels = (line.lower, line.upper)
        terms = "- ".join(f"{level.multiplicity}{level.letter} {level.j:.1f}" for level in levels)
        factors = [np.nan if level.lande is None else level.lande for level in levels]
        numbers = (line.wavelength, line.damping_factor, line.excitation, line.log_gf)
        before = "  ".join(repr(float(number)) for number in numbers)
        after = "  ".join(
            repr(float(x)) for x in (line.alpha, line.sigma, *factors * (not np.isnan(factors).all()))
        )
        rows.append(f"{line.number:3d}={line.element} {line.stage} {before}  {terms}  {after}\n")
    Path(path).write_text("".join(rows))


def read_abundances(path: PathLike) -> Floats:
    """Read the 92 logarithmic abundances of an abundance file."""
    rows = read_rows(path, header=True)[:_ELEMENTS]
    values = table(rows, (2,), "an atomic number and an abundance")
    if not np.array_equal(values[:, 0], np.arange(1, _ELEMENTS + 1)) or not np.isfinite(values).all():
        raise ValueError(f"{path} must list the abundances of elements 1 to {_ELEMENTS}, in order")
    return values[:, 1].copy()


def write_abundances(path: PathLike, abundances: ArrayLike) -> None:
    """Write an abundance file."""
    Path(path).write_text(formatted("%2d %.7g", np.column_stack([np.arange(1, _ELEMENTS + 1), abundances])))


def read_psf(path: PathLike) -> Floats:
    """Read a spectral point-spread function as (n, 2): offsets in mA, and transmission."""
    values = table(read_rows(path), (2,), "an offset in mA and a transmission")
    if not (np.isfinite(values).all() and (np.diff(values[:, 0]) > 0).all() and values[:, 1].sum() > 0):
        raise ValueError(f"{path} must have rising offsets, and a transmission with a positive sum")
    return values


def write_psf(path: PathLike, psf: ArrayLike) -> None:
    """Write a spectral point-spread function."""
    Path(path).write_text(formatted("%14.8g %14.8g", np.asarray(psf, dtype=np.float64)))
