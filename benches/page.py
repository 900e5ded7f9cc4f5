"""The table between the markers of the benchmarks page."""

from pathlib import Path

from .record import HEADING

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
START, END = "<!-- Written by `python -m benches --write`. -->\n", "<!-- End of the table. -->\n"

Table = dict[str, list[str]]
"""The Markdown lines of each job."""


def read(page: Path = PAGE) -> tuple[str, Table]:
    """The line that names the processor, and the rows."""
    setting, _, rows = _parts(page)[1].partition(HEADING)
    table: Table = {}
    for line in rows.strip().splitlines():
        table.setdefault(line.split("|")[1].strip(), []).append(line)
    return setting.strip(), table


def write(setting: str, table: Table, page: Path = PAGE) -> None:
    before, _, after = _parts(page)
    lines = ["", setting, "", HEADING, *(line for rows in table.values() for line in rows), "", ""]
    page.write_text(before + START + "\n".join(lines) + END + after, encoding="utf-8")


def _parts(page: Path) -> tuple[str, str, str]:
    before, rest = page.read_text(encoding="utf-8").split(START)
    between, after = rest.split(END)
    return before, between, after
