"""Volcanic SO2 from two real ultraviolet spectrometers."""

import numpy as np
import pytest

import specmdl


@pytest.fixture
def scan(data):
    """-ln of the NOVAC scan's counts, with the sky first, and its cross sections."""
    folder = data / "novac_masaya_doas"
    counts = np.load(folder / "D2J2124_160331_1608_0.npz")["counts"].astype(float)
    counts = np.delete(counts - counts[1], 1, axis=0)
    counts -= counts[:, 50:200].mean(axis=1, keepdims=True)
    names = ["SO2", "O3", "Ring", "BrO", "CH2O", "O4"]
    sections = {
        name: specmdl.read_library(next(folder.glob(f"D2J2124_{name}_*"))).spectra[0] for name in names
    }
    return specmdl.optical_depth(counts, 1), sections


@pytest.mark.parametrize("shift", [None, "shift", "stretch"])
def test_novac_column(scan, shift):
    depths, sections = scan
    library = specmdl.Library({name: sections[name] for name in ("SO2", "O3")})
    window = np.isin(np.arange(2048), range(442, 595))
    result = specmdl.select(depths[1:] - depths[0], library, baseline=3, channels=window, shift=shift)
    assert result.amounts[40, 0] == pytest.approx(-2.2e18, abs=1e17)


@pytest.mark.parametrize(("low", "high", "n_present"), [(442, 595, 3), (644, 923, 6)])
def test_novac_decoys(scan, low, high, n_present):
    depths, sections = scan
    present = dict(list(sections.items())[:n_present])
    decoys = {f"mirrored {name}": np.roll(values[::-1], low + high) for name, values in sections.items()}
    library = specmdl.Library({"sky": depths[0]} | present | decoys)
    window = np.isin(np.arange(2048), range(low, high))
    result = specmdl.select(
        depths[1:], library, always="sky", baseline=3, channels=window, shift="shift", pfa=1e-2
    )
    assert result.selected[:, -len(decoys) :].any(axis=1).mean() <= 0.03


def test_ifit_traverse_shows_both_plume_crossings(data):
    folder = data / "ifit_masaya_traverse"
    traverse = np.load(folder / "spectra.npz")
    axis = traverse["wavelength"]
    depths = specmdl.optical_depth(traverse["counts"] - traverse["dark"], 1)
    files = {
        "SO2": folder / "SO2_293K.txt",
        "Ring": folder / "Ring.txt",
        "O3": data / "tuvx_uv_cross_sections/O3_2.nc",
    }
    sections = {
        name: specmdl.read_library(path).resample(axis, fwhm=0.6).spectra[0] for name, path in files.items()
    }
    library = specmdl.Library(sections | {"sky": depths[0]}, axis=axis)
    result = specmdl.select(
        depths, library, always="sky", baseline=3, channels=[(310, 320)], shift="shift", pfa=1e-3
    )

    starts_and_ends = np.flatnonzero(np.diff(result.selected[:, 0]))
    assert len(starts_and_ends) == 4
    assert 5e17 < result.amounts[:, 0].max() < 2e18
    assert result.amounts[:, 0].min() == 0
