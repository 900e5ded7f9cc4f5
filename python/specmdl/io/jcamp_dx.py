"""JCAMP-DX files: one spectrum each.

The values are decoded here because the jcamp package misreads the standard's repeat counts.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import numpy as np

from specmdl import _core, axes, limits
from specmdl.spectra import Spectra

if TYPE_CHECKING:
    from pathlib import Path

    from specmdl.io.request import Request

_LABEL = re.compile(r"##([^=#\n]*)=(.*)")
_TABLES = ("XYDATA", "XYPOINTS")


def read(path: Path, request: Request) -> Spectra:
    """Read a spectrum stored as XYDATA or XYPOINTS, plain or compressed."""
    records, table, first_line = _records(request.text(path))

    def number(label: str, default: float | None = None) -> float:
        try:
            value = float(records.get(label, str(default)).replace(",", "."))
        except ValueError:
            value = np.nan
        if not abs(value) < limits.MAGNITUDE:
            raise ValueError(
                f"##{label}= is {records.get(label, 'missing'):.40}; it must be a number below 1e30"
            )
        return value

    form = "".join((records.get("XYDATA") or records.get("XYPOINTS", "")).upper().split())
    if form == "(X++(Y..Y))":
        count = number("NPOINTS")
        if not 0 < count <= limits.CHANNELS:
            raise ValueError(f"it declares {count:g} points, which is not a spectrum's size")
        y = _core.jcamp_ordinates(table, int(count), first_line)
        x = np.linspace(number("FIRSTX"), number("LASTX"), y.size)
    elif form == "(XY..XY)":
        cells = table.replace("?", "nan").replace(",", " ").replace(";", " ").split()
        pairs = np.array(cells, dtype=np.float64)
        x, y = axes.as_axis(pairs[::2]) * number("XFACTOR", 1), pairs[1::2]
        count = number("NPOINTS", x.size)
    else:
        raise ValueError(f"its table has the form {form}; (X++(Y..Y)) and (XY..XY) can be read")
    if not y.size == x.size == count:
        raise ValueError(f"it declares {count:.0f} points but holds {y.size}; it is truncated or damaged")
    with np.errstate(over="ignore", invalid="ignore"):
        y = y * number("YFACTOR", 1)
    return Spectra(
        y,
        axis=x,
        unit=axes.unit_in(records.get("XUNITS", "")),
        names=(records["TITLE"],) if records.get("TITLE") else None,
        quantity=records.get("YUNITS", ""),
    )


def _records(text: str) -> tuple[dict[str, str], str, int]:
    """The labelled records, the table, and the number of the line where it starts."""
    text = re.sub(r"\$\$.*", "", text) if "$" in text else text
    found = list(_LABEL.finditer(text))
    # The standard ignores case, spaces, dashes, slashes and underscores in labels.
    labels = [re.sub(r"[\s/_-]", "", record[1]).upper() for record in found]
    if labels and labels[-1] != "END":
        raise ValueError("it does not close with ##END=; it is truncated")
    tables = [index for index, label in enumerate(labels) if label in _TABLES]
    if len(tables) != 1:
        raise ValueError(
            f"it holds {len(tables)} ##XYDATA or ##XYPOINTS tables; save one spectrum in each file"
        )
    start, end = found[tables[0]].end(), found[tables[0] + 1].start()
    # Other blocks, such as a table of peaks, have their own sizes and factors.
    first = max((index for index in range(tables[0]) if labels[index] == "TITLE"), default=0)
    records = {
        labels[index]: found[index][2].strip() for index in range(first, labels.index("END", tables[0]))
    }
    return records, text[start:end], text.count("\n", 0, start) + 1
