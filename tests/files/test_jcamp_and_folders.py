import numpy as np
import pytest

from specmdl.io import ChoiceError, read_library, read_spectra

VALUES = [10, 10, 20, 21, 22, 23, -5, -5, -5, 50]


def jcamp(table, quantity="ABSORBANCE", form="XYDATA= (X++(Y..Y))"):
    return (
        f"##TITLE=gas $$ comment\n##X_Units=1/CM\n##YUNITS={quantity}\n##YFACTOR=0.01\n"
        f"##FIRSTX=109\n##LASTX=100\n##NPOINTS=10\n##{form}\n{table}\n##END=\n"
    )


PLAIN = jcamp("109 10 10 20 21 22\n104 23-5-5,-5+50")


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        jcamp("109 1.0E+01 1e+1 20 21 22\n1.04E+02 23 -5 -5 -50E-1 50"),
        jcamp("109A0TB0B1B2\n104B3eUE0"),
        jcamp("109A0%J0JU\n104B3k8%TN5\n100E0"),
        jcamp("109A0TB0JUk8\n103eUE0"),
        jcamp("; ".join(f"{109 - i}, {y}" for i, y in enumerate(VALUES)), form="XYPOINTS=(XY..XY)"),
    ],
)
def test_every_encoding_of_the_values(tmp_path, text):
    (tmp_path / "a.jdx").write_text(text)
    spectrum = read_spectra(tmp_path / "a.jdx")
    np.testing.assert_allclose(spectrum, np.array(VALUES) / 100)
    assert (spectrum.names, spectrum.unit) == (("gas",), "cm-1")
    assert spectrum.axis.tolist() == list(range(109, 99, -1))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN[:-9], "truncated"),
        (jcamp("109 10 10"), "declares 10 points but holds 2"),
        (jcamp("109A0%J0JU\n104B4k8%TN5"), "'B4' in line 10"),
        (jcamp("109A0s99999999999"), "declares 10 points"),
        (PLAIN.replace("NPOINTS=10", "NPOINTS=1e12"), "not a spectrum's size"),
        (PLAIN.replace("##LASTX=100\n", ""), "LASTX= is missing"),
        (PLAIN * 2, "2 ##XYDATA"),
    ],
)
def test_damaged_files_are_refused(tmp_path, text, message):
    (tmp_path / "a.jdx").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_spectra(tmp_path / "a.jdx")


def test_only_the_transmittance_in_a_folder_is_converted(tmp_path):
    (tmp_path / "a.jdx").write_text(PLAIN)
    (tmp_path / "t.jdx").write_text(PLAIN.replace("ABSORBANCE", "TRANSMITTANCE"))
    with pytest.raises(ChoiceError, match=r"t\.jdx.*transmittance"):
        read_library(tmp_path)
    assert read_library(tmp_path, transmittance="absorbance").spectra[:, 0] == pytest.approx([0.1, 1])


def test_a_folder_is_a_batch_in_natural_order(tmp_path):
    for number in (10, 2):
        (tmp_path / f"scan{number}.txt").write_text(f"400 {number}\n410 1\n420 5\n430 2\n")
    (tmp_path / "README.txt").write_text("Two scans.")
    batch = read_spectra(tmp_path)
    assert (batch.names, batch[:][:, 0].tolist(), len(batch.files)) == (("scan2", "scan10"), [2, 10], 2)
    (tmp_path / "scan11.txt").write_text("401 1\n411 1\n421 5\n431 2\n")
    with pytest.raises(ValueError, match=r"share one axis.*scan11"):
        read_spectra(tmp_path)


def test_files_on_different_grids_are_each_resampled_once(tmp_path):
    (tmp_path / "a.csv").write_text("nm,y\n400,1\n410,5\n420,2\n430,4\n")
    (tmp_path / "b.csv").write_text("um,y\n0.403,1\n0.411,1\n0.419,1\n0.427,1\n")
    library = read_library(tmp_path)
    assert library.axis == pytest.approx([400, 403, 411, 419, 427, 430])
    moved = library[["b", "a"]].resample([400, 410, 420, 430])
    np.testing.assert_array_equal(moved.spectra, [[np.nan, 1, 1, np.nan], [1, 5, 2, 4]])
    (tmp_path / "c.csv").write_text("nm,y\n700,1\n710,5\n")
    with pytest.raises(ValueError, match="c: the library covers 700 to 710 nm"):
        read_library(tmp_path).resample([400, 410])


def test_other_blocks_lend_no_factor(tmp_path):
    peaks = "##TITLE=peaks\n##YFACTOR=7\n##NPOINTS=1\n##PEAK TABLE=(XY..XY)\n105,3\n##END=\n"
    (tmp_path / "a.jdx").write_text(f"##TITLE=link\n##BLOCKS=3\n{peaks}{PLAIN}{peaks}##END=\n")
    spectrum = read_spectra(tmp_path / "a.jdx")
    np.testing.assert_allclose(spectrum, np.array(VALUES) / 100)
    assert spectrum.names == ("gas",)


def test_a_leading_underscore_does_not_hide_a_file(tmp_path):
    for name in ("_001", "a", ".a", "~$a"):
        (tmp_path / f"{name}.csv").write_text("nm,y\n400,1\n410,3\n420,2\n")
    assert read_library(tmp_path).names == ("_001", "a")
