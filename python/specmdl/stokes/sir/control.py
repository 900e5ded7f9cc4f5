"""SIR's control file, and the set-up that it describes."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from specmdl.stokes.atmosphere import QUANTITIES, is_stratified
from specmdl.stokes.inverter import SHARED
from specmdl.stokes.setup import Cycle, Setup, Window
from specmdl.stokes.sir import files
from specmdl.stokes.sir.text import read_rows

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from specmdl.axes import Floats
    from specmdl.io.atomic import PathLike
    from specmdl.stokes.setup import Line

FILES = ("observed", "stray_profile", "psf", "grid", "lines", "abundances", "model", "model2")
WEIGHTS = ("weight_i", "weight_q", "weight_u", "weight_v")
ENTRIES = (
    *("cycles", *FILES, *WEIGHTS, "automatic_nodes", *QUANTITIES, "mu", "signal_to_noise"),
    *("continuum_contrast", "svd_tolerance", "initial_damping", "interpolation"),
    *("top_pressure", "top_pressure2", "magnetic_pressure", "departure_file"),
)
"""The 42 lines of a control file."""
MOST_CYCLES = 9
ANY_COUNT = 1000
"""Stands for *, which lets SIR's automatic mode take as many nodes as it likes."""
_OPTIONS = ("svd_tolerance", "initial_damping", "interpolation", "magnetic_pressure")


def read_control(path: PathLike) -> dict[str, str]:
    """The text of each of a control file's 42 values, by its name in `ENTRIES`."""
    rows = read_rows(path)[: len(ENTRIES)]
    for row in rows:
        if ":" not in row.text:
            raise row.error("each line of a control file is 'LABEL : VALUE', with no title or comment lines")
    if len(rows) < len(ENTRIES):
        raise ValueError(f"{path} has {len(rows)} lines, but a SIR control file has {len(ENTRIES)}")
    values = (row.text.partition(":")[2].partition("!")[0].strip() for row in rows)
    return dict(zip(ENTRIES, values, strict=True))


def write_control(path: PathLike, values: Mapping[str, object]) -> None:
    """Write a control file. Entries that `values` lacks are left blank, which selects their defaults."""
    if unknown := values.keys() - set(ENTRIES):
        raise ValueError(f"a control file has no entry {min(unknown)!r}; it has {', '.join(ENTRIES)}")
    Path(path).write_text("".join(f"{name:<29}:{values.get(name, '')}\n" for name in ENTRIES), "utf-8")


def named_files(path: PathLike) -> dict[str, Path]:
    """The files that a control file names, by entry. Relative names start from its folder."""
    values = read_control(path)
    return {name: Path(path).parent / values[name] for name in (*FILES, "departure_file") if values[name]}


def read_observed(path: PathLike) -> Floats:
    """(4, m): the observed profiles that a control file names."""
    return files.read_profiles(_needed(path, named_files(path), "observed")).stokes


def read_setup(path: PathLike) -> Setup:
    """Read a SIR control file and the files that it names.

    The wavelengths are those of its observed profiles, or of its grid where there are none.
    """
    values, paths = read_control(path), named_files(path)

    def numbers(name: str, default: float, *, whole: bool = False) -> list[float]:
        return _numbers(f"{path}, line {ENTRIES.index(name) + 1} ({name})", values[name], whole) or [default]

    n_cycles = int(numbers("cycles", 0, whole=True)[0])
    if n_cycles > MOST_CYCLES:
        raise ValueError(f"{path} asks for {n_cycles} cycles, but SIR runs at most {MOST_CYCLES}")
    is_observed = n_cycles > 0 and os.path.isfile(paths.get("observed", ""))  # noqa: PTH113
    on_grid = "grid" in paths and not is_observed
    for name in ("model", "lines"):
        _needed(path, paths, name)
    setup = assemble(paths, None if on_grid else files.read_profiles(_needed(path, paths, "observed")))
    lists = {name: numbers(name, 0, whole=True) for name in (*QUANTITIES, "automatic_nodes")}
    lists |= {name: numbers(name, 1) for name in WEIGHTS} | {"noise": numbers("signal_to_noise", 1000)}
    options = {name: values[name] for name in _OPTIONS if any(numbers(name, 0))}
    if numbers("continuum_contrast", -1)[0] > 0:
        options["continuum_contrast"] = values["continuum_contrast"]
    if "departure_file" in paths:
        options["departure_file"] = str(paths["departure_file"].absolute())
    unfitted = () if setup.guess.second else (*QUANTITIES[8:16], "filling_factor")
    unfitted += () if "stray_profile" in paths else ("stray_light",)
    return replace(
        setup,
        mu=abs(numbers("mu", 1)[0]),
        top_pressure=(numbers("top_pressure", 0)[0], numbers("top_pressure2", 0)[0]),
        cycles=tuple(_cycle(path, lists, index, unfitted) for index in range(n_cycles)),
        sir_options=options,
    )


def assemble(paths: Mapping[str, Path], observed: files.Profiles | None) -> Setup:
    """The set-up in these files, which have the names of `FILES`."""
    guess = files.read_model(paths["model"], paths.get("model2"))
    grid = files.read_grid(paths["grid"]) if "grid" in paths else None
    numbers = {number for row in grid or () for number in row.line_numbers}
    numbers |= set(observed.line_numbers.tolist() if observed else ())
    windows = make_windows(files.read_lines(paths["lines"], numbers), grid, observed)
    stray = _read_stray_profile(paths["stray_profile"], windows) if "stray_profile" in paths else None
    return Setup(
        windows,
        guess.replace(stray_light=0.0) if stray is None else guess,
        abundances=files.read_abundances(paths["abundances"]) if "abundances" in paths else None,
        psf=files.read_psf(paths["psf"]) if "psf" in paths else None,
        stray_profile=stray,
    )


def make_windows(
    lines: Mapping[int, Line], grid: Sequence[files.GridRow] | None, observed: files.Profiles | None = None
) -> tuple[Window, ...]:
    """The windows of a grid. Observed wavelengths win over the grid's, and may leave gaps in it."""
    rows = list(grid or ())
    stretches = [row.offsets for row in rows]
    if observed is not None:
        edges = np.flatnonzero(np.diff(observed.line_numbers)) + 1
        stretches = np.split(observed.offsets, edges)
        numbers = observed.line_numbers[[0, *edges]].tolist()
        if any((np.diff(offsets) <= 0).any() for offsets in stretches):
            raise ValueError("the observed wavelengths must rise within the rows of each line index")
        if grid is None:
            rows = [
                files.GridRow((number,), offsets[0], _step(offsets), offsets[-1])
                for number, offsets in zip(numbers, stretches, strict=True)
            ]
        else:
            by_line = {row.line_numbers[0]: row for row in reversed(rows)}
            if absent := set(numbers) - by_line.keys():
                raise ValueError(f"line {min(absent)} is observed, but no window of the grid begins with it")
            rows = [by_line[number] for number in numbers]
    if missing := {number for row in rows for number in row.line_numbers} - lines.keys():
        raise ValueError(f"the atomic data have no line with the index {min(missing)}")
    return tuple(_window(lines, row, offsets) for row, offsets in zip(rows, stretches, strict=True))


def _read_stray_profile(path: PathLike, windows: Sequence[Window]) -> Floats:
    """(4, m): a profile of stray light. Masked samples are filled in from their neighbours."""
    stokes = files.read_profiles(path).stokes
    size = sum(window.samples.size for window in windows)
    known = np.isfinite(stokes)
    if stokes.shape[1] != size or not known.any(axis=1).all():
        raise ValueError(f"{path} must hold stray light at each of the {size} wavelengths")
    places = np.arange(size)
    return np.array([np.interp(places, places[ok], row[ok]) for row, ok in zip(stokes, known, strict=True)])


def _step(offsets: Floats) -> float:
    if offsets.size < 2:
        return 1.0
    steps = np.diff(offsets)
    return float(steps.sum() / np.rint(steps / steps.min()).sum())


def _window(lines: Mapping[int, Line], row: files.GridRow, observed: Floats) -> Window:
    first = round((observed[0] - row.start) / row.step)
    places = first + np.rint((observed - observed[0]) / row.step).astype(np.intp)
    low, high = min(first, 0), max(places[-1] + 1, row.offsets.size)
    if (np.diff(places) < 1).any() or high - low > files.MOST_WAVELENGTHS:
        raise ValueError(
            f"the observed wavelengths of line {row.line_numbers[0]} do not lie on steps of {row.step:g} mA; "
            "give a wavelength grid whose step divides their distances"
        )
    regular, samples = observed[0] + np.arange(low - first, high - first) * row.step, places - low
    regular[samples] = observed
    return Window(tuple(lines[number] for number in row.line_numbers), regular, samples, row.step)


def _needed(control: PathLike, paths: Mapping[str, Path], name: str) -> Path:
    if name not in paths:
        raise ValueError(f"{control}, line {ENTRIES.index(name) + 1}: the {name} file must be named")
    return paths[name]


def _numbers(where: str, text: str, whole: bool) -> list[float]:
    words = [word.strip() for word in re.split("[,;]", text) if word.strip()]
    try:
        if whole:
            return [ANY_COUNT if word == "*" else int(word.replace(" ", "")) for word in words]
        numbers = [float(word.lower().replace("d", "e")) for word in words]
    except ValueError:
        numbers = [np.nan]
    if not np.isfinite(numbers).all():
        raise ValueError(f"{where}: {text!r} is not a list of {'whole ' * whole}numbers, one for each cycle")
    return numbers


def _cycle(path: PathLike, lists: Mapping[str, list[float]], index: int, unfitted: Sequence[str]) -> Cycle:
    values = {name: numbers[min(index, len(numbers) - 1)] for name, numbers in lists.items()}
    automatic, alone = values["automatic_nodes"] > 0, "filling_factor" in unfitted
    if values["noise"] <= 0:
        raise ValueError(
            f"{path}, line {ENTRIES.index('signal_to_noise') + 1}: the signal-to-noise must be positive"
        )
    nodes = {}
    for name in QUANTITIES:
        count = int(values[name]) if is_stratified(name) else min(int(values[name]), 1)
        if count == ANY_COUNT and not automatic:
            raise ValueError(f"{path}: * as the nodes of {name} needs automatic nodes (line 14)")
        if name not in unfitted and (count > 0 or (count == SHARED and not alone)):
            nodes[name] = count
    return Cycle(nodes, tuple(values[name] for name in WEIGHTS), values["noise"], automatic)
