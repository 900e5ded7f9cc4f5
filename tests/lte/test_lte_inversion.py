import pickle
from dataclasses import replace

import numpy as np
import pytest

from oracles.lte import spline
from specmdl import stokes
from specmdl.stokes import Level
from specmdl.stokes.sir.weights import sigma_of

NOISE = np.array(1e-3)
NODES = {"temperature": 3, "field": 2, "velocity": 2, "inclination": 1, "azimuth": 1}
NODES |= {"microturbulence": 1, "macroturbulence": 1}


def chi_square(observed, profiles, sigma=NOISE):
    return (((observed - profiles) / sigma) ** 2).sum(axis=(-2, -1))


def noisy(profiles, seed=0):
    return profiles + NOISE * np.random.default_rng(seed).normal(size=profiles.shape)


@pytest.fixture(scope="module")
def pixels(hinode):
    """Atmospheres from weak fields to umbrae, their noisy profiles, and cold fits of those."""
    random, x = np.random.default_rng(3), hinode.guess.log_tau + 1

    def draw(low, high):
        return random.uniform(low, high, (120, 1))

    field = draw(100, 3200)
    warming = (
        draw(-300, 300) - draw(0, 0.4) * field * (field > 1500) + draw(-80, 80) * x + draw(-15, 15) * x**2
    )
    truth = hinode.guess.replace(
        temperature=hinode.guess.temperature + warming,
        field=field * (1 + draw(0, 0.25) * x),
        velocity=draw(-4, 4) + draw(-0.7, 0.7) * x,
        inclination=draw(5, 175),
        azimuth=draw(0, 180),
        microturbulence=draw(0.5, 1.5),
        macroturbulence=draw(0.5, 2)[:, 0],
    )
    truth = stokes.hydrostatic(truth, hinode)
    observed = noisy(stokes.synthesize(truth, hinode))
    return truth, observed, stokes.LteInverter(hinode).invert(observed, NODES, None, NOISE)


def test_cold_fits_find_the_deepest_minimum(hinode, pixels):
    truth, observed, fit = pixels
    from_truth = stokes.LteInverter(hinode).invert(observed, NODES, truth, NOISE)
    assert (chi_square(observed, fit.profiles) - chi_square(observed, from_truth.profiles) > 2).sum() <= 1
    assert chi_square(observed, from_truth.profiles).mean() == pytest.approx(448 - 11, abs=10)


def test_profiles_are_those_of_the_atmosphere(hinode, pixels):
    fit = pixels[2]
    np.testing.assert_allclose(stokes.synthesize(fit.atmosphere, hinode), fit.profiles, atol=2e-5)
    balanced = stokes.hydrostatic(fit.atmosphere, hinode).electron_pressure
    np.testing.assert_allclose(fit.atmosphere.electron_pressure, balanced, rtol=1e-3)


@pytest.mark.parametrize("name", ["temperature", "field", "velocity", "inclination"])
def test_errors_cover_the_truth_as_often_as_they_should(pixels, name):
    truth, _, fit = pixels
    deviations = np.abs(fit.atmosphere.at(name, -1) - truth.at(name, -1)) / fit.errors.at(name, -1)
    # Three standard deviations of a binomial share of 120.
    assert (deviations < 1).mean() == pytest.approx(0.68, abs=0.13)


@pytest.mark.usefixtures("_each_width")
def test_a_pixel_does_not_depend_on_its_batch(hinode, pixels):
    observed, inverter = pixels[1][:5], stokes.LteInverter(hinode, threads=2)
    nodes = NODES | {"temperature": np.array([2, 5, 3, 1, 4]), "field": np.array([1, 2, 2, 0, 3])}
    together = inverter.invert(observed, nodes, None, NOISE)
    alone = pickle.loads(pickle.dumps(inverter)).invert(observed[2:3], NODES, None, NOISE)
    np.testing.assert_array_equal(together.profiles[2], alone.profiles[0])
    assert chi_square(observed[2], alone.profiles[0]) < 550


@pytest.mark.parametrize("count", [1, 2, 3, 4, 6, 11])
def test_corrections_are_splines_and_the_rest_stays(hinode, pixels, count):
    guess = hinode.guess
    fit = stokes.LteInverter(hinode).invert(pixels[1][:1], {"velocity": count}, None, NOISE).atmosphere[0]
    basis = np.transpose([spline(guess.log_tau, row) for row in np.eye(count)])
    correction = fit.velocity - guess.velocity
    assert np.abs(correction).max() > 0.1
    np.testing.assert_allclose(basis @ np.linalg.lstsq(basis, correction)[0], correction, atol=1e-4)
    for name, values in guess.replace(velocity=fit.velocity).arrays().items():
        np.testing.assert_allclose(fit.arrays()[name], values, rtol=1e-12)


def test_predicted_gains_are_the_real_ones(hinode, pixels):
    observed, fit, inverter = pixels[1][:40], pixels[2], stokes.LteInverter(hinode)
    start, before = fit.atmosphere[:40], chi_square(observed, fit.profiles[:40])
    trials = {"temperature": [5, 2, 3, 3, 0], "velocity": [2, 2, 3, 1, 2]}
    predicted = inverter.predicted_gains(observed, NODES, start, NOISE, trials)
    assert np.isnan(predicted[:, 4]).all()
    for trial in range(4):
        nodes = NODES | {name: counts[trial] for name, counts in trials.items()}
        real = before - chi_square(observed, inverter.invert(observed, nodes, None, NOISE).profiles)
        assert np.abs(real).max() > 3
        # The linear model cannot size a huge loss, and need not: no code would accept it.
        real, linear = np.maximum([real, predicted[:, trial]], -100)
        assert (np.abs(linear - real) < 1 + 0.25 * np.abs(real)).mean() >= 0.9


def test_a_field_that_reaches_zero_stays_there(hinode):
    truth = hinode.guess.replace(field=np.maximum(900 + 450 * hinode.guess.log_tau, 0))
    observed, inverter = noisy(stokes.synthesize(truth, hinode))[None], stokes.LteInverter(hinode)
    fit = inverter.invert(observed, NODES, None, NOISE)
    fit = inverter.invert(observed, NODES | {"field": 3}, fit.atmosphere, NOISE)
    assert fit.atmosphere.field.min() == 0
    assert np.abs(fit.atmosphere.at("field", [-0.5, -1, -1.5]) - [675, 450, 225]).max() < 30


def test_a_start_with_zeros_moves(hinode, sloped):
    zeros = dict.fromkeys(("field", "inclination", "azimuth", "microturbulence", "macroturbulence"), 0)
    inverter = stokes.LteInverter(replace(hinode, guess=hinode.guess.replace(**zeros)))
    observed = noisy(stokes.synthesize(sloped, hinode))[None]
    nodes = NODES | {"inclination": 2, "azimuth": 2, "microturbulence": 2}
    assert chi_square(observed, inverter.invert(observed, nodes, None, NOISE).profiles) < 520


def test_shared_quantities_stray_light_and_pressure_are_fitted(hinode):
    quiet = hinode.guess.replace(field=0)
    guess = replace(hinode.guess, second=quiet, filling_factor=0.5, stray_light=0.0)
    setup = replace(hinode, guess=guess, stray_profile=np.full((4, 112), 0.5) * [[1], [0], [0], [0]])
    wanted = {"field": 1200, "filling_factor": 0.3, "stray_light": 0.1, "velocity2": -1}
    wanted |= {
        "macroturbulence": 1.6,
        "macroturbulence2": 1.6,
        "electron_pressure2": 1.3 * quiet.electron_pressure,
    }
    observed = noisy(stokes.synthesize(guess.replace(**wanted), setup))[None]
    nodes = dict.fromkeys(wanted, 1) | {"macroturbulence": -1}
    fit = stokes.LteInverter(setup).invert(observed, nodes, None, NOISE)
    for name, value in wanted.items():
        np.testing.assert_allclose(fit.atmosphere[0].arrays()[name], value, rtol=0.03)
    assert fit.atmosphere.macroturbulence == fit.atmosphere.second.macroturbulence


def test_samples_without_weight_do_not_count(hinode, pixels):
    observed, sigma = pixels[1][:2].copy(), np.full((2, 4, 112), 1e-3)
    sigma[:, 1:3], sigma[:, 0, 20:30] = np.inf, np.inf
    inverter = stokes.LteInverter(hinode)
    clean = inverter.invert(observed, NODES, None, sigma)
    observed[np.isinf(sigma)] = 7
    np.testing.assert_array_equal(inverter.invert(observed, NODES, None, sigma).profiles, clean.profiles)
    assert (chi_square(observed, clean.profiles, sigma) < 280).all()


def test_nonsense_gives_a_bounded_fit_or_a_failure(hinode):
    random = np.random.default_rng(5)
    levels = np.array([0, 1e-30, 1, 1, -1, 1e4, 1e200, 1])[:, None, None]
    observed = levels * random.uniform(size=(8, 4, 112))
    sigma = np.array([1e-3, 1e-3, 1e-12, np.inf, 1, 1, 1, 1e9])[:, None, None]
    fit = stokes.LteInverter(hinode).invert(observed, NODES | {"temperature": 7}, None, sigma)
    assert list(fit.failures) == [6]
    fine = np.arange(8) != 6
    assert np.isfinite(fit.profiles[fine]).all()
    assert 2300 <= fit.atmosphere.temperature[fine].min() <= fit.atmosphere.temperature[fine].max() <= 15000


@pytest.mark.parametrize(("run", "last"), [("1-hinode-one-component", 3), ("2-infrared-two-components", 2)])
def test_recorded_control_files_fit_as_well_as_sir(data, run, last):
    folder = data / "sir_runs" / run
    setup, observed = stokes.read_setup(folder / "sir.trol"), stokes.read_observed(folder / "sir.trol")
    theirs = stokes.read_profiles(folder / f"guess_{last}.per").stokes
    ours, sigma = (
        stokes.invert(observed, stokes.LteInverter(setup)).fit,
        sigma_of(observed, setup, setup.cycles[-1]),
    )
    assert chi_square(observed, ours, sigma) < 1.1 * chi_square(observed, theirs, sigma)


@pytest.mark.parametrize(
    "name", ["10-hsra-gradients", "16-solanpl-plage", "18-penumjti-penumbra", "22-mmaltby-umbra"]
)
def test_sirs_atmospheres_are_recovered(data, name):
    folder = data / "sir_synthesis"
    truth, profiles = (
        stokes.read_model(folder / f"{name}.mod"),
        stokes.read_profiles(folder / f"{name}.vis.per"),
    )
    setup = stokes.make_setup(
        6301.5012 + profiles.offsets / 1e3, abundances=stokes.read_abundances(folder / "THEVENIN")
    )
    nodes = NODES | {"temperature": 5, "inclination": 2, "azimuth": 2}
    found, depths = (
        stokes.invert(noisy(profiles.stokes), stokes.LteInverter(setup), nodes=nodes).atmosphere,
        [-0.5, -1, -1.5],
    )
    np.testing.assert_allclose(found.at("field", depths), truth.at("field", depths), rtol=0.05)
    np.testing.assert_allclose(found.at("velocity", depths), truth.at("velocity", depths), atol=0.1)
    np.testing.assert_allclose(found.at("temperature", depths), truth.at("temperature", depths), atol=100)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sir_options": {"magnetic_pressure": "1"}}, "lacks SIR's magnetic_pressure"),
        ({"sir_options": {"departure_file": "b", "svd_tolerance": "1"}}, "lacks SIR's departure_file;"),
        ({"top_pressure": (-1e-9, 0)}, "density at the top"),
        ({"mu": 0}, "mu is 0"),
        ({"psf": np.zeros((5, 2))}, "positive area"),
        ({"psf": np.ones(5)}, "psf has shape"),
        ({"stray_profile": np.ones((4, 3))}, "stray_profile has shape"),
        ({"abundances": np.ones(3)}, "92 logarithms"),
    ],
)
def test_bad_setups_are_refused(hinode, change, message):
    with pytest.raises(ValueError, match=message):
        stokes.LteInverter(replace(hinode, **change))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sigma": 840.0}, "give it in cm2"),
        ({"element": "QQ"}, "no data for"),
        ({"stage": 3}, "a stage other"),
        ({"log_gf": np.nan}, "not finite"),
        ({"upper": Level(5, "D", 4)}, "no dipole transition"),
        ({"upper": Level(5, "k", 3)}, "give its Lande factor"),
    ],
)
def test_bad_lines_are_refused(hinode, change, message):
    with pytest.raises(ValueError, match=message):
        stokes.LteInverter(stokes.make_setup(hinode.wavelengths, lines=[stokes.LINES[0]._replace(**change)]))


def test_bad_arguments_are_refused(hinode):
    inverter, observed = stokes.LteInverter(hinode), np.ones((2, 4, 112))
    for nodes in (
        {"field": 50},
        {"field": 1.5},
        {"macroturbulence": 2},
        {"field2": 1},
        {"speed": 1},
        {"stray_light": 1},
    ):
        with pytest.raises(ValueError, match=next(iter(nodes))):
            inverter.invert(observed, nodes, None, NOISE)
    with pytest.raises(ValueError, match="observed has shape"):
        inverter.invert(observed[..., 1:], NODES, None, NOISE)
    with pytest.raises(ValueError, match="sigma must be positive"):
        inverter.invert(observed, NODES, None, 0 * NOISE)
    with pytest.raises(ValueError, match="must hold 2 atmospheres"):
        inverter.invert(observed, NODES, hinode.guess, NOISE)
    with pytest.raises(ValueError, match=r"velocity has the value 50000.*km/s"):
        stokes.synthesize(hinode.guess.replace(velocity=5e4), hinode)
    with pytest.raises(ValueError, match="at least 4"):
        stokes.synthesize(hinode.guess.resample([1, 0, -1]), hinode)
    with pytest.raises(ValueError, match="wavelengths in A"):
        stokes.make_setup([630.1, 630.2])


def test_a_long_descent_on_fine_samples_ends_at_the_minimum(pixels):
    """Such samples make the engine take most of its steps on a coarser grid."""
    setup, truth = stokes.make_setup(6302.0 + 0.008 * np.arange(125)), pixels[0][:20]
    observed, inverter = noisy(stokes.synthesize(truth, setup)), stokes.LteInverter(setup)
    far = truth.replace(
        temperature=truth.temperature + 150, field=0.8 * truth.field, velocity=truth.velocity + 0.5
    )
    fit, near = (inverter.invert(observed, NODES, start, NOISE) for start in (far, truth))
    assert np.abs(fit.profiles - stokes.synthesize(fit.atmosphere, setup)).max() < 1e-4
    assert (chi_square(observed, fit.profiles) - chi_square(observed, near.profiles)).max() < 3


@pytest.mark.parametrize("parameter", range(4))
def test_a_fill_value_fails_its_pixel_alone(hinode, pixels, parameter):
    observed, inverter = pixels[1][:3].copy(), stokes.LteInverter(hinode)
    observed[1, parameter, 7], observed[2, parameter, 7] = 1e308, -1e308
    fit = stokes.invert(observed / 2, inverter, nodes=NODES, continuum=0.5)
    assert fit.status.tolist() == [stokes.FitStatus.FITTED, stokes.FitStatus.FAILED, stokes.FitStatus.FITTED]
    assert "make it NaN" in fit.failures[1,]


@pytest.mark.parametrize("mask", [np.nan, -2.0])
def test_unmeasured_q_and_u_are_left_out_beside_a_masked_channel(hinode, pixels, mask):
    zeros, absent, inverter = pixels[1][0].copy(), pixels[1][0].copy(), stokes.LteInverter(hinode)
    zeros[1:3], absent[1:3] = 0, np.nan
    zeros[:, 40] = absent[:, 40] = mask
    one, other = (stokes.invert(observed, inverter, nodes=NODES) for observed in (zeros, absent))
    assert np.array_equal(one.fit, other.fit)


@pytest.mark.parametrize("value", [1e308, 1e-320])
@pytest.mark.parametrize("name", ["sigma", "continuum"])
def test_scales_that_would_overflow_are_refused(hinode, pixels, name, value):
    with pytest.raises(ValueError, match=name):
        stokes.invert(pixels[1][:2], stokes.LteInverter(hinode), nodes=NODES, **{name: value})


@pytest.mark.parametrize("seed", range(25))
def test_odd_grids_and_counts_fit_no_worse_than_their_start(seed):
    random = np.random.default_rng(seed)
    log_tau = 1.5 - np.cumsum(random.uniform(0.2, 1.8, size := random.choice([4, 5, 9, 30, 70]))) * 6 / size
    line = stokes.LINES[random.integers(6)]
    wavelengths = line.wavelength * (1 + np.sort(random.uniform(-1e-4, 1e-4, random.choice([1, 2, 7, 40]))))
    quiet = stokes.quiet_sun(log_tau)
    guess = replace(quiet, second=quiet, filling_factor=random.choice([0, 0.5, 1])) if seed % 2 else quiet
    setup = stokes.make_setup(wavelengths, guess=guess, psf=[[-50, 1], [0, 2], [70, 1]] if seed % 3 else None)
    observed = noisy(stokes.synthesize(guess.replace(field=1800, velocity=2), setup))[None]
    names = [name for name, values in guess.arrays().items() if values.ndim]
    nodes, other = ({name: random.integers(0, min(size, 8) + 1) for name in names} for _ in range(2))
    inverter, start = stokes.LteInverter(setup), guess.broadcast_to((1,))
    before = chi_square(observed, stokes.synthesize(guess, setup))
    warm = inverter.invert(observed, nodes, start, NOISE)
    assert chi_square(observed, warm.profiles) <= 1.01 * before
    assert np.isfinite(inverter.invert(observed, nodes, None, NOISE).profiles).all()
    trials = {name: [nodes[name], other[name]] for name in names}
    assert inverter.predicted_gains(observed, nodes, warm.atmosphere, NOISE, trials)[0, 0] >= 0
