"""Text tables with spectra in their columns or in their rows."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from specmdl import _core, axes
from specmdl.io import cells, labels
from specmdl.io.request import ChoiceError, Request
from specmdl.spectra import Spectra, whole

if TYPE_CHECKING:
    from pathlib import Path

    from specmdl.axes import Floats
    from specmdl.io.cells import Table

_ONE_NUMERAL = re.compile(r"\W*\d[\d.,]*(?:[eE][-+]?\d+)?\D*")
_BEFORE_POSITION = re.compile(r"(?i)^(?:x|r|wv?l|wavelength)[ _]?(?=\d{3})")


def read(path: Path, request: Request) -> Spectra:
    """Read a table. One that holds a single spectrum gives shape (m,)."""
    table = _with_numeric_header(cells.parse(request.text_as_written(path), request), request)
    in_columns = request.dimension(table.numbers.shape, *_orientation(table)) == 0
    _refuse_spoilt_numbers(table, in_columns)
    found = _columns(table, request) if in_columns else _rows(table, request)
    headings = " ".join(found.names or ()) if in_columns else " ".join(table.header[:1])
    stated = re.search(r"(?i)\bx[ _-]?units?\b.*", table.title)
    return found.changed(
        stored=whole(found.stored)[0] if len(found) == 1 else found.stored,
        unit=found.unit or (stated and axes.unit_in(stated[0])),
        quantity=f"{table.title}\n{headings}".strip(),
    )


def _refuse_spoilt_numbers(table: Table, in_columns: bool) -> None:
    """A spectrum or a channel of cells such as "12%" or "(0.3)" must not be passed over as text."""
    for column, texts in table.texts.items():
        heading = table.header[column] if table.header else ""
        holds_values = not labels.role(heading) if in_columns else re.match(r"\d", heading)
        spoilt = (
            [t for t in texts[:100] if _core.cell_value(t, table.decimal) is None] if holds_values else []
        )
        if spoilt and 2 * sum(map(bool, map(_ONE_NUMERAL.fullmatch, spoilt))) > len(spoilt):
            raise ValueError(
                f"column {column + 1} has {spoilt[0]!r} where a plain number belongs; change its format"
            )


def _headings(table: Table) -> list[str]:
    return [table.header[column] for column in table.columns] if table.header else []


def _with_numeric_header(table: Table, request: Request) -> Table:
    """Make the first row the header where it is one although it reads as numbers."""
    first = table.numbers[0]
    if table.header or len(table.numbers) < 2 or request.has_axis is False:
        return table
    if table.texts:
        captions = [column[0] for column in table.texts.values()]
        is_header = all(not caption or labels.role(caption) for caption in captions) and (
            _core.looks_like_axis(first[np.isfinite(first)]) or "axis" in map(labels.role, captions)
        )
        if not (is_header or (request.spectral_axis != 0 and _is_axis(first, captions[0], request))):
            return table
    elif not (np.isnan(first[0]) and _core.looks_like_axis(first[1:])):
        return table
    header = {column: texts[0] for column, texts in table.texts.items()}
    for column, value in zip(table.columns, first.tolist(), strict=True):
        header[column] = "" if np.isnan(value) else repr(value).removesuffix(".0")
    return table._replace(
        header=[header.get(column, "") for column in range(max(header) + 1)],
        texts={column: texts[1:] for column, texts in table.texts.items()},
        numbers=table.numbers[1:],
        decimal=".",
    )


def _positions(table: Table) -> Floats | None:
    """The axis that headings such as 400, "410 nm" or X420 give, with NaN for other columns."""
    positions = np.full(len(table.columns), np.nan)
    for index, heading in enumerate(_headings(table)):
        value = _core.cell_value(heading, table.decimal)
        if value is None:
            bare = _BEFORE_POSITION.sub("", axes.without_unit(heading)).strip(" _()[]")
            readings = (_core.cell_value(bare, mark) for mark in (table.decimal, ".", ","))
            value = next((reading for reading in readings if reading is not None), np.nan)
        positions[index] = value
    known = positions[np.isfinite(positions)]
    return positions if 2 * known.size > positions.size and _core.looks_like_axis(known) else None


def _orientation(table: Table) -> tuple[list[int], int | None]:
    """The dimensions that the table says are spectral, and the one to assume if nothing else tells."""
    headings, numbers = _headings(table), table.numbers
    roles = [labels.role(heading) for heading in headings]
    positions = _positions(table)
    if "axis" in roles and positions is not None:
        # "wavelength" heads the first column, or else the row of positions above numbered spectra.
        return [1 if labels.is_counting(numbers[:, 0]) else 0], None
    if "axis" in roles or min(numbers.shape) == 1:
        return [0] if "axis" in roles else [], None
    down = _core.looks_like_axis(numbers[:, 0])
    if positions is not None:
        if labels.is_counting(positions[~np.isnan(positions)]):
            return [], 1 if table.texts or roles[0] == "name" else 0 if down else None
        rival = down and np.isnan(positions[0]) and not (table.texts or roles[0] == "name")
        return [] if rival and not labels.is_counting(numbers[:, 0]) else [1], None
    if table.texts:
        return [], 0 if any(labels.role(table.header[c]) == "counter" for c in table.texts if headings) else 1
    if headings:
        bands = all(re.fullmatch(r"(?i)(b|band|ch|channel)[ _]?\d+", heading) for heading in headings[1:])
        return [], 1 if bands else 0
    across = _core.looks_like_axis(numbers[0])
    # A few numbers run one way by chance; many do not.
    short, long = sorted(numbers.shape)
    if down and across:
        return [], numbers.shape.index(long) if short < 5 < long or short == 2 < long else None
    steady = [d for d, found in enumerate((down, across)) if found]
    return [d for d in steady if numbers.shape[d] > 3 or short == 2 < numbers.shape[d]], None


def _is_axis(values: Floats, label: str, request: Request) -> bool:
    """Whether the first row or column, whose `label` does not say, is the axis or a spectrum."""
    if request.has_axis is not None:
        return request.has_axis
    if not _core.looks_like_axis(values):
        return False
    if label.lower() in ("", "x") or np.median(values) >= 100:
        return True
    problem = f"{label!r} runs steadily from {values[0]:g} to {values[-1]:g}, like a spectral axis"
    raise ChoiceError(problem, "has_axis", ["True (it is the axis)", "False (it is a spectrum)"])


def _columns(table: Table, request: Request) -> Spectra:
    values, headings = table.numbers.T, _headings(table)
    names = headings or [""] * len(values)
    undecided = (
        len(values) > 1 and "axis" not in map(labels.role, names) and labels.role(names[0]) != "counter"
    )
    if len(values) > 1 and not names[0] and labels.is_counting(values[0]) and request.has_axis is None:
        values, names = values[1:], names[1:]
    elif undecided and _is_axis(values[0], names[0], request):
        names = [f"axis ({names[0]})", *names[1:]]
    found = labels.named_rows(values, names)
    return found if headings else found.changed(names=None)


def _rows(table: Table, request: Request) -> Spectra:
    values, texts, headings = table.numbers, dict(table.texts), _headings(table)
    if not headings and not texts:
        return _columns(table._replace(numbers=values.T), request)
    positions = None if request.has_axis is False else _positions(table)
    channels = np.ones(values.shape[1], dtype=bool) if positions is None else ~np.isnan(positions)
    for index, heading in enumerate(headings):
        unplaced = positions is not None and not np.isfinite(positions[index])
        is_index = (index == 0 and not texts) or labels.is_counting(values[:, index])
        if unplaced and not is_index and _core.cell_value(heading, ".") is not None:
            raise ValueError(f"the heading of column {table.columns[index] + 1} gives no position")
        if labels.role(heading) in ("name", "group") or (index == 0 and not heading) or not channels[index]:
            channels[index] = False
            if labels.role(heading) or not (heading or texts):
                texts[table.columns[index]] = [f"{value:.15g}" for value in values[:, index]]
    roles = {column: labels.role(table.header[column]) if table.header else None for column in texts}
    groups = next((tuple(texts[column]) for column in texts if roles[column] == "group"), None)
    naming = min(texts, key=lambda c: (roles[c] != "name", roles[c] == "group"), default=None)
    found = labels.named_rows(
        values if channels.all() else values[:, channels],
        [""] * len(values) if naming is None else texts[naming],
    )
    if groups and len(groups) != len(found):
        groups = tuple(
            g for g, name in zip(groups, texts[naming or 0], strict=True) if name in (found.names or ())
        )
    found = found.changed(groups=groups, names=None if naming is None else found.names)
    if positions is None or labels.is_counting(positions[channels]):
        return found
    captions = [caption for caption in table.header if labels.role(caption) == "axis"]
    return replace(
        found,
        axis=positions[channels],
        unit=axes.unit_in(" ".join([*captions, *compress(headings, channels)])),
    )
