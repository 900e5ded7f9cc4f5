import numpy as np
import pytest

from specmdl.io import read_library, read_spectra


def test_jasper_ridge(data):
    loadmat = pytest.importorskip("scipy.io").loadmat
    folder = data / "jasper_ridge"
    scene = read_spectra(folder / "jasperRidge2_R198.mat")
    assert scene.shape == (100, 100, 198)
    np.testing.assert_array_equal(scene[3, 7], loadmat(folder / "jasperRidge2_R198.mat")["Y"][:, 703])
    library = read_library(folder / "Jasper_GT.mat", n_channels=198)
    assert library.names == ("1-tree", "2-water", "3-dirt", "4-road")
    np.testing.assert_array_equal(library.spectra, loadmat(folder / "Jasper_GT.mat")["M"].T)


def test_usgs(data):
    pytest.importorskip("scipy")
    library = read_library(data / "usgs_1995" / "USGS_1995_Library.mat")
    assert (library.spectra.shape, library.names[0], library.unit) == ((498, 224), "Acmite NMNH133746", "um")
    assert [library.axis[0], library.fwhm[0], library.spectra[0, 0]] == pytest.approx(
        [0.38315, 0.00994, 0.04158624]
    )
    assert np.isfinite(library.resample(np.arange(400, 2500, 10), 12, unit="nm").spectra).all()


def test_emit(data):
    header = data / "emit_chip" / "emit20250324t221005_jpl_unmix_ex.hdr"
    scene = read_spectra(header)
    expected = np.fromfile(header.with_suffix(""), "<f4").reshape(10, 285, 10).swapaxes(1, 2)
    np.testing.assert_array_equal(scene, expected)
    assert scene.good_channels.sum() == 244
    library = read_library(data / "emit_chip" / "basic_endmember_library.csv")
    assert library.groups == ("SOIL", "SOIL", "SOIL", "PV", "NPV")
    matched = library.matched_to(scene.axis, scene.unit, scene.fwhm)
    np.testing.assert_allclose(
        matched.spectra[1, :9], np.interp(scene.axis[:9], library.axis[:20], library.spectra[1, :20])
    )


def test_nist_gases(data):
    library = read_library(data / "nist_quant_ir")
    assert (len(library), library.unit) == (28, "cm-1")
    acetone = read_spectra(data / "nist_quant_ir" / "acetone.jdx")
    np.testing.assert_allclose(
        acetone[()][:5], 4.5474e-13 * np.array([90078, 477740, 1023064, 138264, -105172])
    )
    np.testing.assert_array_equal(library["acetone"].resample(acetone.axis).spectra[0], acetone)


@pytest.mark.parametrize(
    "name", ["ifit_masaya_traverse/SO2_293K.txt", "novac_masaya_doas/D2J2124_O3_Voigt_223K_Master.txt"]
)
def test_cross_sections(data, name):
    library = read_library(data / name)
    np.testing.assert_array_equal(
        [library.axis, library.spectra[0]], np.loadtxt(data / name, encoding="latin1").T
    )
