"""The SIR program, which SPECMDL_SIR must name."""

import os
import re
from functools import cache
from pathlib import Path

from . import skipped


@cache
def sir_label() -> str | None:
    """SIR has no option that prints its version, so its year is taken from the banner in the program."""
    if not (program := os.environ.get("SPECMDL_SIR")):
        return skipped("SIR")
    banner = re.search(rb"SIR VERSION \(\S*(\d{4})\)", Path(program).read_bytes())
    return f"SIR {banner[1].decode()}" if banner else "SIR"
