"""The core's scanners against Python's own parsers."""

import csv
import io
import random

import numpy as np
import pytest

from specmdl import _core
from specmdl.io import read_spectra


def numerals(seed):
    generator = random.Random(seed)
    for _ in range(30_000):
        value = generator.gauss(0, 1) * 10.0 ** generator.choice([0, 0, 3, generator.randint(-330, 300)])
        yield format(value, f".{generator.randint(0, 22)}{generator.choice('efgE')}")[:200]
    for odd in range(2**53 + 1, 2**53 + 2000, 2):
        # Halfway between two doubles, and next to that.
        yield from (f"{odd}.0", f"{odd}.001", f"{odd - 1}.999", f"{odd * 5}e-1")
    yield from ("-0.0", "+.5", "5.", "1e5", "1e+99999999999999999999", "0e-25", "0" * 30 + "1.5", "-inf")


@pytest.mark.parametrize(("delimiter", "decimal"), [(",", "."), (" ", "."), (";", ",")])
def test_numerals_are_rounded_as_python_rounds_them(delimiter, decimal):
    texts = list(numerals(0))
    sheet = _core.Sheet(delimiter.join(text.replace(".", decimal) for text in texts), delimiter, decimal, 1)
    assert sheet.values.tobytes() == np.array([float(text) for text in texts]).tobytes()


@pytest.mark.parametrize(("delimiter", "decimal"), [(",", "."), (" ", "."), (";", ",")])
def test_the_scanner_reads_near_numerals_as_the_general_reader_does(delimiter, decimal):
    generator = random.Random(5)
    pieces = [*"0179+-e.:/", decimal, decimal, "e-07", "E+21", "00000000", "18446744073709551", "99999"]
    texts = ["1", *("".join(generator.choices(pieces, k=generator.randint(1, 6))) for _ in range(30_000))]
    expected = np.array([_core.cell_value(text, decimal) for text in texts], dtype=float)
    assert _core.Sheet(delimiter.join(texts), delimiter, decimal, 1).values.tobytes() == expected.tobytes()


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_any_end_of_line_gives_the_same_table_and_line_numbers(tmp_path, ending):
    lines = ["# title", 'nm,"two', 'lines"', *(f"{400 + row},{row / 7!r}" for row in range(200)), ""]
    (tmp_path / "a.csv").write_bytes(ending.join(lines).encode())
    spectra = read_spectra(tmp_path / "a.csv")
    assert (spectra.names, spectra[()].tolist()) == (("two lines",), [row / 7 for row in range(200)])
    lines[150] += "x"
    (tmp_path / "a.csv").write_bytes(ending.join(lines).encode())
    with pytest.raises(ValueError, match="line 151 has"):
        read_spectra(tmp_path / "a.csv")


@pytest.mark.parametrize("name", ["s", '"a\n1,2\nb"'])
def test_threads_do_not_change_a_table(name):
    rows = [f"{name},{row / 7!r},,{-row}\r\n" for row in range(60_000)]
    rows[::1000] = ["# note\n\n"] * 60
    one, *others = (_core.Sheet("".join(rows), ",", ".", threads) for threads in (1, 2, 3))
    assert one.values.reshape(-1, 4)[:, 3].tolist() == [-row for row in range(60_000) if row % 1000]
    for other in others:
        assert other.values.tobytes() == one.values.tobytes()
        assert other.column(0) == one.column(0)
        assert other.line(59_999) == one.line(59_999)


def test_the_rule_for_an_axis_against_numpy():
    generator, verdicts = np.random.default_rng(6), set()
    for size in [*range(1, 40), 500, 6000] * 8:
        values = np.cumsum(generator.normal(1, generator.choice([0, 0.1, 0.2, 0.7]), size))[::-1]
        steps = np.diff(values[:5000])
        expected = size > 1 and (steps < 0).mean() >= (1 if size < 17 else 0.9)
        if size >= 17:
            bend, step = (np.sort(np.abs(one))[len(one) // 2] for one in (np.diff(steps), steps))
            expected &= bend <= 0.2 * step
        assert _core.looks_like_axis(values) == expected
        assert not _core.looks_like_axis(np.append(values, np.nan))
        verdicts.add(bool(expected))
    assert verdicts == {True, False}


@pytest.mark.parametrize(
    ("cell", "decimal", "value"),
    [
        ("1,234,567.5", ".", 1234567.5),
        ("-1.234,5", ",", -1234.5),
        ("1\u00a0234,5", ",", 1234.5),
        ("1'234.5", ".", 1234.5),
        ("\u22121.5D-03", ".", -0.0015),
        *((text, ".", None) for text in ("1,5", "0,123", "1,2345", "1_000", "1.5.2", "1e", "12%", "1 2")),
    ],
)
def test_decorated_numerals(cell, decimal, value):
    assert _core.cell_value(cell, decimal) == value


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_cells_are_split_as_the_csv_module_joined_them(delimiter):
    generator = random.Random(1)
    rows = [
        ["".join(generator.choices('a1é水,;"\t| .', k=generator.randint(0, 6))) for _ in range(4)]
        for _ in range(500)
    ]
    rows = [[*(cell.strip() for cell in row), "end"] for row in rows]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(rows)
    assert [_core.split_cells(line, delimiter) for line in text.getvalue().splitlines()] == rows


def compressed(values):
    """JCAMP-DX's differences and repeats, seven values to a line."""

    def letter(number, positive, negative):
        digits = str(abs(number))
        return (positive if number >= 0 else negative)[int(digits[0])] + digits[1:]

    lines = []
    for start in range(0, len(values), 7):
        line, steps = (
            "1" + letter(values[start], "@ABCDEFGHI", "@abcdefghi"),
            np.diff(values[start : start + 8]),
        )
        for run in np.split(steps, np.flatnonzero(np.diff(steps)) + 1) if steps.size else ():
            line += letter(run[0], "%JKLMNOPQR", "%jklmnopqr") + ("  TUVWXY"[len(run)]).strip()
        lines.append(line)
    return "\n".join(lines)


def test_compressed_jcamp_tables_decode_to_what_was_encoded():
    generator = np.random.default_rng(2)
    values = np.cumsum(np.repeat(generator.integers(-300, 300, 400), generator.integers(1, 5, 400)))
    assert _core.jcamp_ordinates(compressed(values), len(values), 1).tolist() == values.tolist()


def test_a_large_table_with_gaps_comments_and_names(tmp_path):
    values = np.random.default_rng(3).normal(size=(3000, 5))
    values[::17, 2] = np.nan
    lines = [
        f"s{row}," + ",".join(map(repr, line)).replace("nan", "") for row, line in enumerate(values.tolist())
    ]
    lines[1000:1000] = ["# second day", "", ",,,,,"]
    (tmp_path / "a.csv").write_text("name,400,410,420,430,440\n" + "\n".join(lines))
    spectra = read_spectra(tmp_path / "a.csv")
    np.testing.assert_array_equal(spectra, values)
    assert spectra.names == tuple(f"s{row}" for row in range(3000))


def test_printed_rows_read_back_exactly():
    values = np.array([float(text) for text in numerals(4)][:30_000]).reshape(-1, 3)
    values[:, 1] = np.arange(len(values))
    values[:4, 2] = np.nan, -np.inf, 0, -0.0
    rows = _core.csv_rows([], np.asfortranarray(values), [False, True, False]).decode().splitlines()
    assert np.loadtxt(rows, delimiter=",").tobytes() == values.tobytes()
    assert rows[2].endswith(",2,0.0")
