"""Splits a text table into its title, header, text columns and numbers."""

from __future__ import annotations

import math
import re
from typing import TYPE_CHECKING, NamedTuple

from specmdl import _core, blocks
from specmdl.io import labels
from specmdl.io.request import ChoiceError, Request

if TYPE_CHECKING:
    from specmdl.axes import Floats

_NUMERAL = re.compile(r"[-+\u2212]?[.,]?\d(?:[\d.,']*\d)?\.?(?:[eEdD][-+]?\d+)?")
_COMMA_PAIR = re.compile(r"\s*-?\d+,\d+\s*")
_SAMPLE = 60
_LINES_SAMPLED = 24
_CHARACTERS_SAMPLED = 300


class Table(NamedTuple):
    """A table's parts. `header` has an entry for each column, if it has any."""

    title: str
    header: list[str]
    texts: dict[int, list[str]]
    columns: list[int]
    """The columns that `numbers` came from."""
    numbers: Floats
    decimal: str


class _Row(NamedTuple):
    text: str
    cells: list[str]
    is_comment: bool


def parse(text: str, request: Request) -> Table:
    """Find the table in `text`."""
    delimiter = request.delimiter or _delimiter(_core.last_lines(text, _LINES_SAMPLED, _CHARACTERS_SAMPLED))
    decimal = request.decimal or _decimal(text, delimiter)
    sheet = _core.Sheet(text, delimiter, decimal, blocks.usable_threads())
    cells, columns = sheet.values.reshape(-1, sheet.width), sheet.columns()
    first = _first_row(sheet, delimiter, decimal)
    header, title = _header([_row(sheet, index, delimiter) for index in range(first)], sheet.width, delimiter)
    if (
        sheet.width == 2
        and not (header or request.delimiter)
        and _COMMA_PAIR.fullmatch(sheet.text(first))
        and all(_COMMA_PAIR.fullmatch(sheet.text(index)) for index in sheet.rows(1 + len(cells) // _SAMPLE))
        and not _core.looks_like_axis(cells[:, columns[0]])
    ):
        problem = f"line {sheet.line(first)}, {sheet.text(first)!r}, may be two numbers or one"
        raise ChoiceError(problem, "delimiter", ["',' (two)", "';' (one, with a decimal comma)"])
    texts = {column: sheet.column(column) for column in sorted({*range(sheet.width)} - {*columns})}
    if unused := {column for column in sheet.empty_columns() if not (header and header[column])}:
        columns = [column for column in columns if column not in unused]
    is_one_run = columns[-1] - columns[0] == len(columns) - 1
    numbers = cells[:, columns[0] : columns[-1] + 1] if is_one_run else cells.take(columns, axis=1)
    return Table(title, header, texts, columns, numbers, decimal)


def _delimiter(lines: list[str]) -> str:
    bare = [re.sub(r'"[^"]*"?', "q", line) if '"' in line else line for line in lines]
    characters = "".join(bare)

    def usual(needed: str, pattern: str) -> bool:
        return needed in characters and 2 * sum(map(bool, map(re.compile(pattern).search, bare))) > len(bare)

    for delimiter, needed, pattern in (
        (";", ";", ";"),
        ("|", "|", r"\|"),
        (",", ",\t", r"\d,\t"),
        ("\t", "\t", r"\S *\t+ *\S|^\S+\t+$"),
    ):
        if usual(needed, pattern):
            return delimiter
    if not usual(",", ","):
        return " "
    # In "400,5 0,25" the commas are decimal.
    numeral = r"[-+]?\d+(,\d+)?([eE][-+]?\d+)?"
    decimal_commas = usual(" ", rf"(?<!\S){numeral} +{numeral}(?!\S)")
    return " " if decimal_commas and not usual(",", r",\S*,|, |\.\S*,|,\S*\.") else ","


def _decimal(text: str, delimiter: str) -> str:
    """The decimal mark, by the numerals that can be read in only one way."""
    if "," not in text or (delimiter == "," and '"' not in text):
        return "."
    points, commas, doubtful = _core.decimal_votes(text, delimiter, _SAMPLE)
    if doubtful and not points + commas:
        problem = f"{doubtful[0]!r} in line {doubtful[1]} may have a decimal or a thousands comma"
        raise ChoiceError(problem, "decimal", ["','", "'.'"])
    return "," if commas > points else "."


def _row(sheet: _core.Sheet, index: int, delimiter: str) -> _Row:
    text = sheet.text(index)
    return _Row(text, _core.split_cells(text, delimiter), sheet.is_comment(index))


def _first_row(sheet: _core.Sheet, delimiter: str, decimal: str) -> int:
    """Where the table starts. Text may stand above it and below it, but no damaged row anywhere."""
    ends, width, columns = sheet.ends(), sheet.width, sheet.columns()
    first, last = ends or (math.inf, 0)
    for index, n_numbers in sheet.misfits():
        cells = _row(sheet, index, delimiter).cells
        may_be_data = 2 * n_numbers >= len(cells)
        if first < index < last or (
            may_be_data and (index > first or _is_damaged(cells, width, columns, decimal))
        ):
            if len(cells) < width or any(cells[width:]):
                fault = f"{len(cells)} cells where the table has {width}"
            else:
                fault = f"{_words(cells, columns, decimal)[0][:40]!r} where a number belongs"
            raise ValueError(
                f"line {sheet.line(index)} has {fault}; correct it, or start the line with # to skip it"
            )
    if ends is None:
        raise ValueError("it holds no table of numbers")
    return ends[0]


def _words(cells: list[str], columns: list[int], decimal: str) -> list[str]:
    return [cells[column] for column in columns if _core.cell_value(cells[column], decimal) is None]


def _is_damaged(cells: list[str], width: int, columns: list[int], decimal: str) -> bool:
    """Whether a row above the table, of which half is numbers, was meant as data and not as a header."""

    def is_number(cell: str) -> bool:
        value = _core.cell_value(cell, decimal)
        return value is not None and not math.isnan(value)

    if len(cells) != width:
        present = [cells[column] for column in columns if column < len(cells)]
        heads_row_names = columns[0] == 1 and len(cells) == width - 1 and is_number(cells[0])
        return len(present) > 1 and all(map(is_number, present)) and not heads_row_names
    after_a_number = columns[0] == 0 and is_number(cells[0])
    return any(
        not labels.role(word) and (after_a_number or re.search(r"(?<!\w)\d", word))
        for word in _words(cells, columns, decimal)
    )


def _header(above: list[_Row], width: int, delimiter: str) -> tuple[list[str], str]:
    """The names of the columns, and the other text above the table."""
    above = [row for row in above if re.search(r"[^\W_]", row.text)]
    found: list[list[str]] = []
    for row in reversed(above[-2:]):
        text = row.text.lstrip().lstrip("#") if row.is_comment else row.text
        readings = [_core.split_cells(text, delimiter)]
        if delimiter == " ":
            for pattern in (r"\S+(?: \S+)*", r'(?:"[^"]*"|\S+)(?: [(\[].{0,40}?[)\]])?'):
                readings.append([cell.strip('"') for cell in re.findall(pattern, text)])
        readings = [cells[:width] for cells in readings if not any(cells[width:])]
        # R leaves out the heading of its row names, and a header may lack the rows' closing delimiter.
        if readings and len(readings[0]) == width - 1 > 1 and not row.is_comment:
            readings.append(["", *readings[0]])
        cells = next((cells for cells in readings if len(cells) == width), None)
        if cells is None or (sum(map(bool, cells)) == 1 < width - 1 and not labels.role(cells[0])):
            break
        if row.is_comment and delimiter == " " and not labels.role(cells[0]):
            break
        # "Scans,5" is a setting.
        if width == 2 and _NUMERAL.fullmatch(cells[1]) and not labels.role(cells[0]):
            break
        found.append(cells)
    header, used = (found[0], 1) if found else ([], 0)
    title = [row.text for row in above[: len(above) - used]]
    if len(found) == 2 and labels.role(found[1][0]) == labels.role(found[0][0]) == "axis":
        # The lower row gives units.
        header, title = [f"{found[1][0]} ({found[0][0]})", *found[1][1:]], [*title, *found[0][1:]]
    return header, "\n".join(title)
