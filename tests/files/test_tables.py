import numpy as np
import pytest

from specmdl.io import ChoiceError, read_library, read_spectra

AXIS = [400.5, 410, 420, 1430]
VALUES = [[0.5, -0.25, 0.75, 0.125], [3, 1, 1234.5, 2]]
COLUMNS = "Wavelength (nm),Red soil,b\n400.5,0.5,3\n410,-0.25,1\n420,0.75,1234.5\n1430,0.125,2\n"
ROWS = "Wavelength (nm),400.5,410,420,1430\nRed soil,0.5,-0.25,0.75,0.125\nb,3,1,1234.5,2\n"


@pytest.fixture
def save(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return tmp_path / "table.csv"

    return save


CHANGES = {
    "clean": lambda t: t,
    "semicolons": lambda t: t.replace(",", ";"),
    "decimal commas": lambda t: t.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": lambda t: t.replace(",", "\t").replace(".", ","),
    "aligned": lambda t: t.replace("Red soil", '"Red soil"').replace(",", "   "),
    "spaces and decimal commas": lambda t: (
        t.replace("Red soil", '"Red soil"').replace(",", " ").replace(".", ",")
    ),
    "quoted decimal commas": lambda t: (
        '"' + t.replace(",", '"|"').replace("\n", '"\n"').translate({46: 44, 124: 44})[:-1]
    ),
    "spaces after commas": lambda t: t.replace(",", ", "),
    "thousands": lambda t: t.replace("1234.5", '"1,234.5"'),
    "mark and CRLF": lambda t: "\ufeff" + t.replace("\n", "\r\n"),
    "CR": lambda t: t.replace("\n", "\r"),
    "empty rows": lambda t: t.replace("\n", "\n\n,,\n"),
    "titles": lambda t: "Lab export; run 12\nYear,2024,,,\n\n" + t + "End of data\n",
    "comments": lambda t: "# 1, 2, 3\n" + t + "# done\n",
    "closing separators": lambda t: t.replace("\n", ",\n"),
    "capitals": lambda t: t.replace("Wavelength (nm)", "WAVELENGTH [NM]"),
    "line break in a cell": lambda t: t.replace("Red soil", '"Red\nsoil"'),
    "separator line": lambda t: "sep=;\n" + t.replace(",", ";"),
    "closing zeros": lambda t: t + "\0" * 9,
    "minus sign": lambda t: t.replace("-", "\u2212"),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("text", [COLUMNS, ROWS], ids=["columns", "rows"])
def test_tables_read_alike_however_they_were_saved(save, text, change):
    library = read_library(save(CHANGES[change](text)))
    assert (library.names, library.unit, library.axis.tolist()) == (("Red soil", "b"), "nm", AXIS)
    assert library.spectra.tolist() == VALUES


@pytest.mark.parametrize(
    ("text", "names", "axis"),
    [
        ("400 1 5\n410 3 2\n420 2 7\n430 4 1", None, [400, 410, 420, 430]),
        ("400,410,420,430\n1,3,2,4\n5,2,7,1", None, [400, 410, 420, 430]),
        ("# wavelength a b\n400 1 5\n410 3 2\n420 2 7\n430 4 1", ("a", "b"), [400, 410, 420, 430]),
        ("wavelength,a,b\nnm,-,-\n400,1,5\n410,3,2\n420,2,7\n430,4,1", ("a", "b"), [400, 410, 420, 430]),
        ("nm,293,273\n400,1,5\n410,3,2\n420,2,7\n430,4,1", ("293", "273"), [400, 410, 420, 430]),
        (",wl,a,b\n0,400,1,5\n1,410,3,2\n2,420,2,7\n3,430,4,1", ("a", "b"), [400, 410, 420, 430]),
        ("band,wl,a,b\nB1,400,1,5\nB2,410,3,2\nB3,420,2,7\nB4,430,4,1", ("a", "b"), [400, 410, 420, 430]),
        ("a,b\n1,5\n3,2\n2,7\n4,1", ("a", "b"), None),
        (",a,b\n0,1,5\n1,3,2\n2,2,7\n3,4,1", ("a", "b"), None),
        ("a,1,3,2,4\nb,5,2,7,1", ("a", "b"), None),
        ("name,b1,b2,b3,b4\na,1,3,2,4\n#2,5,2,7,1", ("a", "#2"), None),
        ("name,0,1,2,3\na,1,3,2,4\nb,5,2,7,1", ("a", "b"), None),
        ("id,400,410,420,430\n17,1,3,2,4\n19,5,2,7,1", ("17", "19"), [400, 410, 420, 430]),
        (",400,410,420,430\n0,1,3,2,4\n1,5,2,7,1", ("0", "1"), [400, 410, 420, 430]),
        ("name,lat,400 nm,410 nm,420 nm,430 nm\na,9,1,3,2,4\nb,8,5,2,7,1", ("a", "b"), [400, 410, 420, 430]),
        ('X400 X410 X420 X430\n"a" 1 3 2 4\n"b" 5 2 7 1', ("a", "b"), [400, 410, 420, 430]),
        ("400,410,420,430,name\n1,3,2,4,a\n5,2,7,1,b", ("a", "b"), [400, 410, 420, 430]),
        ('name,4,3,2,1\n"a,b",1,3,2,4\n=1+1,5,2,7,1', ("a,b", "=1+1"), [4, 3, 2, 1]),
        ("name,400,410,420,430\n101,1,3,2,4\nb,5,2,7,1", ("101", "b"), [400, 410, 420, 430]),
        ("name,400,410,420,430\nNA,1,3,2,4\nNO,5,2,7,1", ("NA", "NO"), [400, 410, 420, 430]),
        ("wl,a,wl,b\n400,1,400,5\n410,3,410,2\n420,2,420,7\n430,4,430,1", ("a", "b"), [400, 410, 420, 430]),
    ],
)
def test_layouts(save, text, names, axis):
    spectra = read_spectra(save(text))
    assert np.asarray(spectra).tolist() == [[1, 3, 2, 4], [5, 2, 7, 1]]
    assert spectra.names == names
    assert (None if spectra.axis is None else spectra.axis.tolist()) == axis


def test_classes_become_groups_and_repeated_names_are_numbered(save):
    library = read_library(save("Class,400,410,420\nsoil,1,3,2\nsoil,5,,7\nleaf,1,n/a,#DIV/0!"))
    assert (library.names, library.groups) == (("soil_1", "soil_2", "leaf"), ("soil", "soil", "leaf"))
    np.testing.assert_array_equal(library.spectra[1:], [[5, np.nan, 7], [1, np.nan, np.nan]])


@pytest.mark.parametrize(
    "text", ["1.5\n3\n2", "1,5\n3,0\n2,0", "1.5,3,2", "9,1.5\n8,3\n7,2\n6,", "y\n1.5\n3\n2"]
)
def test_one_spectrum_has_one_dimension(save, text):
    options = {"delimiter": ";"} if text.startswith("1,5") else {}
    assert np.asarray(read_spectra(save(text), **options))[:3].tolist() == [1.5, 3, 2]


@pytest.mark.parametrize(
    ("text", "keyword", "answer", "expected"),
    [
        ("1,3,2\n5,2,7\n2,9,1\n3,1,1", "spectral_axis", 0, [1, 5, 2, 3]),
        ("ramp,b\n0.1,5\n0.2,2\n0.3,4", "has_axis", False, [0.1, 0.2, 0.3]),
        ("wl\ta\tb\n400\t1,234\t1\n410\t2,345\t1", "decimal", ",", [1.234, 2.345]),
        ("0,5\n0,25\n1,75\n0,5", "delimiter", ";", 0.5),
    ],
)
def test_ambiguous_tables_name_the_keyword_that_settles_them(save, text, keyword, answer, expected):
    with pytest.raises(ChoiceError, match=f"{keyword}=") as caught:
        read_spectra(save(text))
    assert caught.value.keyword == keyword
    assert "--flag" in caught.value.message("--flag")
    assert np.asarray(read_spectra(save(text), **{keyword: answer}))[0].tolist() == expected


def test_the_channel_count_settles_an_orientation(save):
    path = save("1,3,2\n5,2,7\n2,9,1\n3,1,1")
    assert read_library(path, n_channels=4).spectra[0].tolist() == [1, 5, 2, 3]
    assert read_library(path, n_channels=3).spectra[0].tolist() == [1, 3, 2]


WESTERN = ["Hématite", "20 °C", "Grünfläche", "ÄÖÜ", "Å 2", "cm²", "5 € ±3", "“a”", "½ µg"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_short_tables_in_every_usual_encoding(save, encoding):
    beyond = [] if encoding == "cp1252" else ["CO₂", "Песок", "水", "Δν 2"]
    for name in WESTERN + beyond:
        for text in (f"µm,{name}\r\n1,2\r\n2,5\r\n", f"{name};µm\n2;1\n5;2"):
            library = read_library(save(text, encoding))
            assert (library.names, library.unit, library.spectra.tolist()) == ((name,), "um", [[2, 5]])


def test_other_encodings_are_named(save):
    assert read_library(save("nm,Песок\n1,2\n2,5", "cp1251"), encoding="cp1251").names == ("Песок",)
    with pytest.raises(ChoiceError, match="encoding="):
        read_library(save(COLUMNS, "utf-16-le"))
    assert read_library(save(COLUMNS, "utf-16-le"), encoding="utf-16-le").spectra.tolist() == VALUES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (COLUMNS.replace("-0.25", "O.25"), "line 3 has 'O.25'"),
        (COLUMNS.replace("400.5", "about 400"), "line 2 has 'about 400'"),
        (COLUMNS.replace("0.5,3", "high,3"), "line 2 has 'high'"),
        (COLUMNS.replace(",0.5,3", ",0.5"), "line 2 has 2 cells"),
        (COLUMNS.replace("400.5", "#VALUE!"), "axis is nan"),
        (COLUMNS[:-3], "line 5 has 2 cells"),
        (COLUMNS + COLUMNS, "line 6"),
        (ROWS.replace("410", ""), "column 3"),
        (ROWS[:-3], "line 3 has 4 cells"),
        (ROWS.replace("0.75", "oops"), "line 2 has 'oops'"),
        (ROWS.replace("1234.5", "oops"), "line 3 has 'oops'"),
        ("wl,a,wl,b\n1,1,2,5\n2,3,3,2", "second, different axis"),
        ("wl,a,b\n1,1,\n2,3,", "'b' has no values"),
        ("wl,a,b\n1,1,(2.5)\n2,3,(1.5)\n3,2,4", r"column 3 has '\(2.5\)'"),
        ("wl,a,b\n1,1,12%\n2,3,15%", "column 3 has '12%'"),
        ("name,400,410,420\na,1,<0.1,2\nb,3,<0.1,4", "column 3 has '<0.1'"),
        ("wl,a\n,1\n410,3\n420,2", "axis is nan"),
        ("wl,a\n", "no table"),
        ("", "no table"),
    ],
)
def test_damage_is_refused_with_its_place(save, text, message):
    with pytest.raises(ValueError, match=message):
        read_library(save(text))


def test_transmittance_needs_a_choice(save):
    path = save("cm-1,%T\n1000,10\n1001,100\n1002,0")
    with pytest.raises(ChoiceError, match="transmittance="):
        read_spectra(path)
    np.testing.assert_allclose(read_spectra(path, transmittance="absorbance"), [1, 0, np.nan])
    np.testing.assert_allclose(read_spectra(path, transmittance="optical_depth"), [np.log(10), 0, np.nan])
    np.testing.assert_allclose(read_spectra(path, transmittance="keep"), [10, 100, 0])
    path = save("Transmission cell 3\ncm-1,Absorbance\n1000,0.1\n1001,1")
    np.testing.assert_allclose(read_spectra(path), [0.1, 1])
    np.testing.assert_allclose(read_spectra(path, transmittance="absorbance"), [0.1, 1])


def test_unit_and_scale(save):
    library = read_library(save(COLUMNS), unit="um", scale=2)
    assert (library.unit, library.axis[1], library.spectra[1, 0]) == ("um", 0.41, 6)
    assert read_library(save(COLUMNS.replace(" (nm)", "")), unit="um").axis[1] == 410


def test_settings_above_a_table_give_its_unit_and_are_not_its_header(save):
    spectrum = read_spectra(save("X Units\tmicrometers\nScans\t5\n1.4\t2\n1.3\t5\n1.2\t3\n"))
    assert (spectrum.names, spectrum.unit, spectrum.axis[0], spectrum[()].tolist()) == (
        None,
        "um",
        1.4,
        [2, 5, 3],
    )


def test_a_row_of_totals_is_no_candidate(save):
    assert read_library(save(ROWS + "Total,3.5,0.75,1235.25,2.125")).names == ("Red soil", "b")
    assert len(read_library(save(ROWS + "Total,1,2,3,4"))) == 3
    assert len(read_spectra(save(ROWS + "Total,3.5,0.75,1235.25,2.125"))) == 3
    assert len(read_library(save(ROWS + "Total,404,410.75,1655.25,1432.125"))) == 2


def test_a_class_is_one_however_it_was_typed(save):
    classes = ["Soil", "SOIL", "Gr\u00fcn", "Gru\u0308n", "CO", "Co"]
    rows = "".join(f"e\u0301{row},{label},1,{row},2\n" for row, label in enumerate(classes))
    library = read_library(save("name,class,400,410,420\n" + rows))
    assert library.groups == ("Soil", "Soil", "Gr\u00fcn", "Gr\u00fcn", "CO", "Co")
    assert library.names[0] == "\u00e90"
