"""Real libraries, read from their files, identify mixtures that were made without specmdl."""

import numpy as np
import pytest

import specmdl


def test_nist_gases_are_identified_on_another_grid(data, tmp_path):
    jcamp, ndimage = pytest.importorskip("jcamp"), pytest.importorskip("scipy.ndimage")
    library = specmdl.read_library(data / "nist_quant_ir")
    grid, seen = np.arange(3500.13, 650, -1), []
    for name in library.names:
        gas = jcamp.readfile(data / "nist_quant_ir" / f"{name}.jdx")
        sigma = 2 / 2.3548 * (len(gas["x"]) - 1) / np.ptp(gas["x"])
        seen.append(np.interp(grid, gas["x"], ndimage.gaussian_filter1d(gas["y"], sigma)))
    random = np.random.default_rng(0)
    amounts = np.zeros((200, 28))
    for row in amounts:
        size = random.integers(1, 6)
        row[random.choice(28, size, replace=False)] = random.uniform(0.3, 1, size)
    amounts *= 0.1 / np.max(seen, axis=1)
    transmittance = 10 ** -(amounts @ seen + random.normal(0, 1e-3, (200, grid.size)))
    np.savez(tmp_path / "scans.npz", transmittance=transmittance, wavenumber=grid)

    scans = specmdl.read_spectra(tmp_path / "scans.npz", transmittance="absorbance")
    result = specmdl.select(scans, library.resample(scans.axis, fwhm=2), pfa=1e-3, nonnegative=True)
    assert (result.selected == (amounts > 0)).all(axis=1).mean() >= 0.99
    assert np.median(np.abs(result.amounts[amounts > 0] / amounts[amounts > 0] - 1)) < 0.005


def test_raman_sugars_give_their_amounts_under_a_baseline(data):
    path = data / "raman_emulsion_carbs" / "carbs.npz"
    mixtures, truth = np.asarray(specmdl.read_spectra(path, variable="D")), np.load(path)["C"]
    x = np.linspace(-1, 1, mixtures.shape[1])
    fluorescence = mixtures.max() * (3 + np.linspace(-1, 1, 21)[:, None] * x + 2 * np.exp(-x))
    sugars = specmdl.read_library(path, variable="S")
    result = specmdl.select(mixtures + fluorescence, sugars, baseline=5, pfa=1e-3, nonnegative=True)
    np.testing.assert_array_equal(result.selected, truth > 0)
    np.testing.assert_allclose(result.amounts, truth, atol=0.02)


@pytest.mark.parametrize("ending", [".tif", ".img"])
@pytest.mark.parametrize(
    "place",
    [
        "map info = {UTM, 1.5, 1.5, 500000, 4000000, 30, 30, 11, North, North America 1983}",
        "map info = {UTM, 1, 1, 1640000, 13120000, 100, 100, 11, North, WGS-84, units=Feet}",
        "map info = {Albers Conical Equal Area, 1, 1, -2000000, 2000000, 30, 30, WGS-84, units=Meters}\n"
        "projection info = {9, 6378137, 6356752.314, 23, -96, 0, 0, 29.5, 45.5, WGS-84, Albers}",
    ],
    ids=["another datum", "feet", "another projection"],
)
def test_maps_open_on_the_grid_of_an_envi_cube(tmp_path, place, ending):
    rasterio, warp = pytest.importorskip("rasterio"), pytest.importorskip("rasterio.warp")
    cube = np.random.default_rng(0).random((2, 3, 8))
    cube.tofile(tmp_path / "a.img")
    layout = "samples = 3\nlines = 2\nbands = 8\ndata type = 5\ninterleave = bip\nbyte order = 0"
    (tmp_path / "a.hdr").write_text(f"ENVI\n{layout}\n{place}\n")
    specmdl.select(specmdl.read_spectra(tmp_path / "a.hdr"), cube[0]).save(tmp_path / f"b{ending}")
    with rasterio.open(tmp_path / "a.img") as scene, rasterio.open(tmp_path / f"b{ending}") as maps:
        assert (maps.shape, maps.transform) == (scene.shape, scene.transform)
        corners = [warp.transform_bounds(image.crs, "EPSG:4326", *image.bounds) for image in (scene, maps)]
        assert corners[1] == pytest.approx(corners[0], abs=1e-7)
