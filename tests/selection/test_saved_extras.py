"""Shifts, spikes and shade get through the command line and every format."""

import numpy as np
import pytest
from click.testing import CliRunner

import specmdl
from oracles import shifts
from specmdl.cli import main

LIBRARY_AT = shifts.lines(4, 120, width=2)
LIBRARY = LIBRARY_AT(np.arange(120))
SHIFTS = np.linspace(-2, 2, 12).reshape(3, 4)
CUBE = 0.6 * LIBRARY_AT(shifts.positions(120, SHIFTS, 0.01))[..., 1, :]
CUBE += np.random.default_rng(0).normal(0, 1e-3, CUBE.shape)
CUBE[1, 2, 50] += 9


@pytest.mark.parametrize("ending", [".npz", ".nc", ".zarr", ".fits", ".hdr", ".tif"])
def test_from_the_command_line_to_a_file_and_back(tmp_path, monkeypatch, ending):
    monkeypatch.chdir(tmp_path)
    np.save("cube.npy", CUBE)
    np.save("library.npy", LIBRARY)
    flags = "--shift stretch --max-shift 3 --reject-spikes --shade 0 --amount-range -0.05 1 --pfa 1e-6"
    run = CliRunner().invoke(main, f"select cube.npy library.npy {flags} -o out{ending}")
    assert run.exit_code == 0, run.output
    result = specmdl.load(f"out{ending}")
    np.testing.assert_allclose(result.shift, SHIFTS, atol=0.01)
    np.testing.assert_allclose(result.stretch, 0.01, atol=1e-3)
    np.testing.assert_allclose(result.shade, 0.4, atol=0.01)
    assert np.argwhere(result.n_spikes).tolist() == [[1, 2]]
    assert np.nanmax(np.abs(result[0].residuals(CUBE[0]))) < 6e-3
    assert result.options["amount_range"] == [-0.05, 1]
    assert result.to_xarray()["shift"].shape == SHIFTS.shape


def test_a_shade_spectrum_is_kept(tmp_path):
    shade = np.linspace(0, 0.1, 120)
    specmdl.select(0.7 * LIBRARY[0] + 0.3 * shade, LIBRARY, shade=shade).save(tmp_path / "one.nc")
    fitted = specmdl.load(tmp_path / "one.nc").fitted()
    np.testing.assert_allclose(fitted, 0.7 * LIBRARY[0] + 0.3 * shade, atol=1e-12)
