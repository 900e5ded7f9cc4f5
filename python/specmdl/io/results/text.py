"""Results as CSV."""

from __future__ import annotations

import csv
import io
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from specmdl import _core, layout
from specmdl.library import unique_names

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from pathlib import Path

    from numpy.typing import NDArray

    from specmdl.result import Result

_CELLS_AT_ONCE = 1 << 17


def write_csv(result: Result[Any], path: Path) -> None:
    """Write a row for each spectrum."""
    arrays = layout.tabled(layout.of(result))
    names = [*layout.positions(result, 0, 0), *layout.labels(arrays)]
    is_whole = [array.dtype.kind != "f" for array in arrays.values() for _ in range(array.size)]
    _write_rows([unique_names(names)], path, result.spectrum_names or ())
    with path.open("ab") as file:
        for span, piece in layout.pieces(result, arrays, size=_CELLS_AT_ONCE // len(names) + 1):
            places = list(layout.positions(result, span.start, span.stop).values())
            heads = list(map(_head, places.pop().tolist())) if places[0].dtype.kind == "U" else []
            values = np.column_stack([*places, layout.stacked(piece, arrays, np.dtype(np.float64))])
            file.write(_core.csv_rows(heads, values, [True] * len(places) + is_whole))


def write_table(columns: Iterable[tuple[str, NDArray[Any]]], path: Path) -> None:
    """Write a few named columns of one length, with every digit that a number needs to be read back."""
    names, values = zip(*columns, strict=True)
    cells = [(column.astype(int) if column.dtype == bool else column).tolist() for column in values]
    _write_rows([unique_names(names), *zip(*cells, strict=True)], path)


def _write_rows(rows: Sequence[Sequence[Any]], path: Path, to_follow: Sequence[str] = ()) -> None:
    # Spreadsheets need the byte order mark to recognise UTF-8; other programs are better off without.
    is_ascii = all(str(cell).isascii() for cell in chain(*rows, to_follow))
    with path.open("w", encoding="utf-8" if is_ascii else "utf-8-sig", newline="") as file:
        csv.writer(file).writerows([_as_text(c) if isinstance(c, str) else c for c in row] for row in rows)


def _head(name: str) -> str:
    """The cell that opens a row, with its comma."""
    csv.writer(cell := io.StringIO()).writerow([_as_text(name), ""])
    return cell.getvalue().removesuffix("\r\n")


def _as_text(name: str) -> str:
    """`name`, marked as text where a spreadsheet would run it as a formula."""
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name
