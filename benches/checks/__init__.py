"""Checks of statistics, accuracy and safety, by their names on the command line.

Each module has a `TITLE` and a `rows(seed)`, which yields a dict of strings for each row, keyed by column.
"""

from ..report import verdict

Row = dict[str, str]


def row(check: str, measured: str, target: str = "", met: bool = True) -> Row:
    return {"check": check, "measured": measured, "target": target and verdict(target, met)}
