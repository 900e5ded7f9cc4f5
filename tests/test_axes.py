import numpy as np
import pytest

from specmdl import axes
from specmdl.absorption import optical_depth
from specmdl.library import Library

FINE = np.arange(400, 600, 0.05)
COARSE = np.arange(450.0, 551, 5)


def line(axis, fwhm, centre=500.0):
    """A Gaussian of unit area."""
    sigma = fwhm / np.sqrt(8 * np.log(2))
    return np.exp(-0.5 * ((axis - centre) / sigma) ** 2) / (sigma * np.sqrt(2 * np.pi))


@pytest.mark.parametrize(
    ("label", "unit"),
    [
        ("Wavelength (nm)", "nm"),
        ("400nm", "nm"),
        ("wl_um", "um"),
        ("Micrometers", "um"),
        ("\u00b5m", "um"),
        ("1/CM", "cm-1"),
        ("cm^-1", "cm-1"),
        ("Wavenumber", "cm-1"),
        ("Angstroms", "angstrom"),
        ("Unknown", None),
        ("spectrum", None),
    ],
)
def test_units_are_found_in_labels(label, unit):
    assert axes.unit_in(label) == unit


@pytest.mark.parametrize(("unit", "position"), [("um", 0.5), ("angstrom", 5000), ("cm-1", 20000)])
def test_resampling_converts_units(unit, position):
    assert Library(FINE, axis=FINE, unit="nm").resample([position], unit=unit).spectra == pytest.approx(500)
    assert axes.convert(np.array([position]), unit, "nm") == pytest.approx(500)


def test_the_same_axis_leaves_values_untouched_even_where_detectors_overlap():
    axis = np.array([400.1, 410.2, 420.3, 410.2, 425.7])
    library = Library([1.0, 5, 2, 8, np.nan], axis=axis, unit="nm")
    moved = library.resample((axis / 1000).astype("f4"), unit="um")
    np.testing.assert_array_equal(moved.spectra, library.spectra)
    np.testing.assert_array_equal(library.matched_to(axis, "nm", 10).spectra, library.spectra)


@pytest.mark.parametrize("source", [FINE, FINE[::-1], np.r_[np.arange(400, 520, 7), np.arange(499, 600, 7)]])
@pytest.mark.parametrize("fwhm", [None, 15])
def test_a_straight_line_survives_any_order_of_channels(source, fwhm):
    target = np.r_[COARSE[::-1], 471.3, 476.3]
    moved = Library(3 * source + 1, axis=source).resample(target, fwhm)
    np.testing.assert_allclose(moved.spectra[0], 3 * target + 1, rtol=1e-9)


def test_a_fine_library_is_averaged_and_does_not_alias():
    moved = Library(np.cos(2 * np.pi * FINE), axis=FINE).resample(COARSE)
    np.testing.assert_allclose(moved.spectra, 0, atol=1e-9)


@pytest.mark.parametrize(("step", "tolerance"), [(0.05, 1e-5), (2, 1e-3)])
def test_gaussian_widths_add_in_quadrature(step, tolerance):
    source, fwhm = np.arange(400, 600, step), np.linspace(6, 10, COARSE.size)
    moved = Library(1e-46 * line(source, 6), axis=source).resample(COARSE, fwhm)
    expected = line(COARSE, np.hypot(6, fwhm))
    np.testing.assert_allclose(moved.spectra[0] * 1e46, expected, atol=tolerance * expected.max())


def test_a_slit_is_the_image_of_a_sharp_line():
    offsets = np.linspace(-15, 25, 401)
    slit = line(offsets, 4, 0) + 0.5 * line(offsets, 4, 8)
    moved = Library(line(FINE, 3), axis=FINE).resample(COARSE, slit=(offsets, 7 * slit))
    expected = (line(COARSE, 5) + 0.5 * line(COARSE, 5, 508)) / 1.5
    np.testing.assert_allclose(moved.spectra[0], expected, atol=1e-4)


@pytest.mark.parametrize("fwhm", [None, 2])
@pytest.mark.parametrize("cut", [False, True])
def test_nothing_is_extrapolated_or_invented_inside_a_gap(fwhm, cut):
    gap = (FINE > 481) & (FINE < 519)
    library = Library(FINE[~gap], axis=FINE[~gap]) if cut else Library(np.where(gap, np.nan, FINE), axis=FINE)
    target = np.arange(385.0, 620, 10)
    covered = (target > 400) & (target < 600) & ((target < 480) | (target > 520))
    moved = library.resample(target, fwhm).spectra[0]
    assert np.isnan(moved[~covered]).all()
    np.testing.assert_allclose(moved[covered], target[covered], rtol=1e-5)


def test_interpolation_keeps_samples_beside_a_gap():
    moved = Library([1, 2, np.nan, 4], axis=[1, 2, 3, 4]).resample([1, 1.5, 2, 2.5, 4, 4.5])
    np.testing.assert_array_equal(moved.spectra[0], [1, 1.5, 2, np.nan, 4, np.nan])


def test_no_overlap_names_both_ranges_and_the_likely_units():
    with pytest.raises(ValueError, match=r"0\.4 to 0\.59995 .* 450 to 550 nm.*library in um"):
        Library(FINE, axis=FINE / 1000).resample(COARSE, unit="nm")


def test_matching_broadens_only_by_what_the_library_lacks():
    sharp = Library(line(FINE, 6), axis=FINE, unit="nm")
    np.testing.assert_allclose(sharp.matched_to(COARSE, "nm", 8).spectra[0], line(COARSE, 10), atol=1e-6)
    stated = Library(line(FINE, 6), axis=FINE / 1000, unit="um", fwhm=0.006)
    np.testing.assert_allclose(stated.matched_to(COARSE, "nm", 10).spectra[0], line(COARSE, 10), atol=1e-6)
    np.testing.assert_allclose(stated.matched_to(COARSE, "nm", 5).spectra[0], line(COARSE, 6), atol=1e-6)
    source = np.arange(401.0, 600, 4)
    similar = Library(line(source, 10), axis=source).matched_to(COARSE, None, 10)
    np.testing.assert_allclose(similar.spectra[0], np.interp(COARSE, source, line(source, 10)))
    assert sharp.matched_to(None, None, None) is sharp


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fwhm": -1}, "not negative"),
        ({"fwhm": [1, 2]}, "each of 21"),
        ({"fwhm": 1, "slit": [[-1, 0, 1], [0, 1, 0]]}, "one of them"),
        ({"slit": [0, 1, 0]}, "offsets, intensities"),
        ({"slit": [[301, 302, 303], [0, 1, 0]]}, "centre"),
        ({"unit": "feet"}, "'nm'"),
    ],
)
def test_bad_resampling_options_are_explained(options, message):
    with pytest.raises(ValueError, match=message):
        Library(FINE, axis=FINE).resample(COARSE, **options)


def test_optical_depth_removes_the_dark_and_gives_nan_for_no_light():
    counts = np.array([[60, 10, 5, 110, 5]], dtype=np.uint16)
    depth = optical_depth(counts, [110, 110, 110, 10, 5], dark=np.uint16(10))
    np.testing.assert_allclose(depth, [[np.log(2), np.nan, np.nan, np.nan, np.nan]])
    assert optical_depth(np.float32([0.5]), 1).dtype == np.float32
    with pytest.raises(ValueError, match=r"reference has shape \(2,\)"):
        optical_depth(counts, [1, 2])
