"""Turns the bytes of a file into text."""

from __future__ import annotations

import math
import os
from typing import TYPE_CHECKING

from charset_normalizer import from_bytes

from specmdl import limits

if TYPE_CHECKING:
    from pathlib import Path

# Latin-1 takes the five bytes that Windows' Western code page leaves undefined.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]


def read_text(path: Path, encoding: str | None = None, *, most_bytes: int = limits.TEXT_BYTES) -> str:
    """The text of a file, with lines that end in a line feed."""
    return with_line_feeds(decoded(path, encoding, most_bytes))


def decoded(path: Path, encoding: str | None, most_bytes: int) -> str:
    """The text of a file, without a byte-order mark."""
    with path.open("rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        limits.check(size, most_bytes, f"bytes in {path.name}", "use a binary format for the values")
        raw = file.readall()
    if encoding:
        return raw.decode(encoding).removeprefix("\ufeff")
    # Judging a table as if it were prose misreads short ones, so the sample is one character.
    options = {"steps": 1, "chunk_size": 1, "threshold": math.inf, "preemptive_behaviour": False}
    return str(from_bytes(raw, cp_isolation=_ENCODINGS, **options).best()).removeprefix("\ufeff")  # type: ignore[arg-type]


def with_line_feeds(text: str) -> str:
    """`text` with a line feed for each carriage return, or pair of the two."""
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
