"""Fortran's free-format text, with messages that name the file and the line."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from specmdl.io.decoding import read_text

if TYPE_CHECKING:
    from collections.abc import Container, Sequence

    from specmdl.axes import Floats
    from specmdl.io.atomic import PathLike

_LARGEST_FILE = 2**24
_RULE = re.compile(r"([^\w\s]|_)\1{3}")
# Fortran drops the E from an exponent of three digits.
_BARE_EXPONENT = re.compile(r"(?<=[\d.])(?=[-+]\d{3}$)")


class Row(NamedTuple):
    """A line of a file."""

    path: Path
    number: int
    text: str

    def error(self, problem: str) -> ValueError:
        """An error about this line."""
        return ValueError(f"{self.path}, line {self.number}: {problem}; it reads {self.text.strip()[:90]!r}")

    def real(self, word: str) -> float:
        """`word` as Fortran reads it."""
        try:
            return float(word)
        except ValueError:
            try:
                return float(_BARE_EXPONENT.sub("e", word.lower().replace("d", "e")))
            except ValueError:
                raise self.error(f"{word.strip()[:30]!r} is not a number") from None

    def reals(self, widths: Container[int], what: str) -> list[float]:
        """All numbers of the line, which must be one of `widths` in count."""
        words = self.text.replace(",", " ").split()
        if len(words) not in widths:
            hint = " (decimals need a point)" if re.search(r"\d,\d", self.text) else ""
            raise self.error(f"expected {what}, but found {len(words)} items{hint}")
        return [self.real(word) for word in words]


def read_rows(path: PathLike, *, header: bool = False) -> list[Row]:
    """The lines that are not blank. With `header`, those after a rule such as ----."""
    path = Path(path)
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises for a name that is too long)
        raise ValueError(f"there is no file {path}")
    text = read_text(path, most_bytes=_LARGEST_FILE)
    rows = [Row(path, number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    rules = [index for index, row in enumerate(rows[:19]) if header and _RULE.match(row.text, 2)]
    rows = rows[rules[-1] + 1 :] if rules else rows
    if not rows:
        raise ValueError(f"{path} holds no data")
    return rows


def table(rows: Sequence[Row], widths: Container[int], what: str) -> Floats:
    """Rows of numbers, all as wide as the first."""
    first = rows[0].reals(widths, what)
    try:
        return np.array([row.text.split() for row in rows], dtype=np.float64).reshape(len(rows), len(first))
    except ValueError:
        return np.array([row.reals((len(first),), what) for row in rows])


def formatted(row_format: str, values: Floats) -> str:
    """A line of `row_format` for each row of `values`."""
    return (f"{row_format}\n" * len(values)) % tuple(values.ravel().tolist())
