from dataclasses import replace

import numpy as np
import pytest

from specmdl import stokes

SIMPLE = {"temperature": 2, "field": 1, "velocity": 1, "inclination": 1, "azimuth": 1}


@pytest.fixture(scope="module")
def control(data):
    return data / "sir_runs" / "1-hinode-one-component" / "sir.trol"


@pytest.mark.parametrize("case", ["1-hinode-one-component", "2-infrared-two-components"])
def test_sir_reads_what_we_write_with_the_recorded_result(data, case):
    control = data / "sir_runs" / case / "sir.trol"
    sir = stokes.SirInverter(control)
    recorded = stokes.read_profiles(control.parent / f"guess_{len(sir.setup.cycles)}.per").stokes
    np.testing.assert_allclose(stokes.invert(stokes.read_observed(control), sir).fit, recorded, atol=1e-4)


@pytest.mark.parametrize("band", ["vis", "ir"])
def test_sir_synthesises_the_references_from_our_copies(data, band):
    folder = data / "sir_synthesis"
    windows = stokes.make_windows(
        stokes.read_lines(folder / "LINES"), stokes.read_grid(folder / f"{band}.grid")
    )
    for path in folder.glob("*.mod"):
        model = stokes.read_model(path)
        sir = stokes.SirInverter(stokes.Setup(windows, model, stokes.read_abundances(folder / "THEVENIN")))
        expected = stokes.read_profiles(path.with_suffix(f".{band}.per")).stokes
        np.testing.assert_allclose(sir.synthesize(model), expected, atol=1e-6)


def test_a_guess_that_already_fits_is_the_fit(control):
    sir = stokes.SirInverter(control)
    profiles = sir.synthesize(sir.guess)
    np.testing.assert_allclose(
        stokes.invert(profiles, sir, nodes=SIMPLE, sigma=1e-3).fit, profiles, atol=1e-6
    )


def test_polarisation_alone_can_be_fitted(control):
    sir = stokes.SirInverter(control)
    profiles = sir.synthesize(sir.guess.replace(field=1200))
    profiles[0] = np.nan
    nodes = dict.fromkeys(sir.setup.cycles[-1].nodes, 0) | {"field": 1}
    fit = stokes.invert(profiles, sir, nodes=nodes, sigma=1e-3)
    np.testing.assert_allclose(fit.atmosphere.field, 1200, rtol=0.02)


def test_stray_light_psf_masks_and_two_windows(data, control):
    folder = data / "observed_profiles"
    observed = stokes.read_profiles(folder / "asp-plage.per")
    setup = stokes.read_setup(control)
    setup = replace(
        setup,
        windows=stokes.make_windows(stokes.read_lines(folder / "hinode.LINES"), None, observed),
        guess=setup.guess.replace(stray_light=0.5),
        psf=stokes.read_psf(folder / "asp.psf"),
        stray_profile=stokes.read_profiles(folder / "asp-plage-straylight.per").stokes,
    )
    sir = stokes.SirInverter(setup)
    fit = stokes.invert(observed, sir, nodes=SIMPLE | {"stray_light": 1}, sigma=[1e-3, np.inf, np.inf, 1e-3])
    assert np.nanmax(np.abs(fit.fit - observed.stokes)[[0, 3]]) < 0.03
    np.testing.assert_allclose(sir.synthesize(fit.atmosphere), fit.fit, atol=1e-4)
