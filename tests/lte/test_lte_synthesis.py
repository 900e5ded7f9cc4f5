from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from oracles import lte as oracle
from specmdl import _core, stokes
from specmdl.stokes import Level, Line

VISIBLE, INFRARED = stokes.LINES[:2], stokes.LINES[2:4]
# Made-up lines: an ion with half-integer J and Unsold's damping, and a line with many components.
ION = Line(1, "FE", 2, 6150.0, 3.9, -2.7, Level(4, "D", 1.5), Level(4, "P", 2.5), damping_factor=2.0)
RICH = Line(1, "TI", 1, 8000.0, 0.8, -0.5, Level(5, "F", 5), Level(3, "G", 4))


def sampled(lines, count=24):
    """Samples 1.4 km/s apart about each line."""
    step = 1.4 * lines[0].wavelength / 299792
    centres = [round((line.wavelength - lines[0].wavelength) / step) for line in lines]
    return lines[0].wavelength + step * np.add.outer(centres, np.arange(count) - count // 2).ravel()


@cache
def expected(atmosphere, lines, cooling):
    setup = stokes.make_setup(sampled(lines), lines=lines)
    model = stokes.hydrostatic(atmosphere.replace(temperature=atmosphere.temperature * cooling), setup)
    return setup, model, oracle.synthesize(model, lines, setup.wavelengths)


@pytest.mark.usefixtures("_each_width")
@pytest.mark.parametrize(
    ("lines", "cooling"), [(VISIBLE, 1), (VISIBLE, 0.7), (INFRARED, 1), ((ION,), 1.1), ((RICH,), 0.8)]
)
def test_profiles_match_the_oracle(sloped, lines, cooling):
    setup, model, slow = expected(sloped, lines, cooling)
    fast = stokes.synthesize(model, setup)
    assert np.abs(slow[1:]).max(axis=1).min() > 0.005 * slow[0].max()
    assert np.abs(fast / fast[0].max() - slow / slow[0].max()).max() < 1e-3


@pytest.mark.parametrize(("lines", "continuum"), [(VISIBLE, 2.95417e14), (INFRARED, 4.41971e13)])
def test_profiles_are_divided_by_the_hsra_continuum(sloped, lines, continuum):
    setup, model, slow = expected(sloped, lines, 1)
    assert stokes.synthesize(model, setup)[0].max() * continuum == pytest.approx(slow[0].max(), rel=1e-3)


@pytest.mark.usefixtures("_each_width")
def test_gas_matches_the_oracle():
    for t, pe in [(3000, 0.02), (3800, 0.5), (4500, 0.3), (5500, 8), (6500, 70), (9000, 3000)]:
        densities, pressure = oracle.gas(t, pe)
        wanted = pressure, densities[4] * oracle.GRAMS, oracle.continuum(t, pe, densities, 5000)
        np.testing.assert_allclose(stokes.gas_state(t, pe), wanted, rtol=0.01)


@pytest.mark.usefixtures("_each_width")
@pytest.mark.parametrize(("depths", "jitter", "limit"), [(76, 0, 1e-3), (301, 0, 4e-5), (76, 0.03, 2e-3)])
def test_solver_matches_milne_eddington(depths, jitter, limit):
    random = np.random.default_rng(1)
    log_tau = np.linspace(-6, 1.5, depths) + random.uniform(-jitter, jitter, depths)
    for strength in (0, 0.5, 3, 20, 100):
        eta, rho = random.normal(size=(2, 3))
        entries = [1 + strength, *(0.9 * strength * eta / np.linalg.norm(eta)), *(0.5 * strength * rho)]
        analytic = [0.3, 0, 0, 0] + 0.7 * np.linalg.inv(oracle.matrix(entries))[:, 0]
        found = _core.emergent_stokes(log_tau.tolist(), [[*entries, 0.3 + 0.7 * 10**x] for x in log_tau])
        assert np.abs(found - analytic).max() < limit


def test_solver_converges_at_third_order():
    def error(steps):
        log_tau = np.linspace(-6, 2, steps + 1)
        found = _core.emergent_stokes(log_tau.tolist(), [[1, *[0] * 6, 1 + 10**x] for x in log_tau])
        return abs(found[0] - 2)

    assert error(40) > 7 * error(80) > 49 * error(160)


@pytest.mark.parametrize(("mu", "top"), [(1.0, 0.0), (0.4, 300.0)])
def test_hydrostatic_pressure_carries_the_gas_above(hinode, sloped, mu, top):
    stale = sloped.replace(electron_pressure=0.1)
    model = stokes.hydrostatic(stale, replace(hinode, mu=mu, top_pressure=(top, 0.0)))
    pressure, density, opacity = stokes.gas_state(model.temperature, model.electron_pressure)
    load = mu * 2.7414e4 * 10**model.log_tau * density / opacity
    np.testing.assert_allclose(np.diff(pressure), np.log(10) * -0.05 * (load[1:] + load[:-1]), rtol=1e-3)
    assert (pressure[-1] if top else model.electron_pressure[-1]) == pytest.approx(top or 0.1, rel=1e-4)


def test_signs_are_sirs(hinode):
    setup = stokes.make_setup(6302.4936 + 0.02 * np.arange(-6, 7), lines=VISIBLE[1:])
    base = hinode.guess.replace(field=1500, macroturbulence=0)
    along, across, turned = stokes.synthesize(
        base.replace(inclination=[[0], [90], [90]], azimuth=[[0], [0], [45]]), setup
    )
    assert along[3, 2] > 0.1 > -0.1 > along[3, -3]
    assert across[1, 2] > 0.05 > -0.1 > across[1, 6]
    np.testing.assert_allclose(turned[2], across[1], atol=1e-5)
    assert stokes.synthesize(base.replace(field=0, velocity=2), setup)[0].argmin() == 8


@pytest.mark.usefixtures("_each_width")
@pytest.mark.parametrize("macroturbulence", [0.4, 1.2, 3.0])
@pytest.mark.parametrize("has_psf", [False, True])
@pytest.mark.parametrize(
    "offsets",
    [np.arange(-500, 500, 21.5), np.array([-433.0, -171, -90, -13, 40, 277]), np.array([-50.0, -13, 40])],
    ids=["even", "uneven", "in the core"],
)
def test_smoothing_matches_a_fine_convolution(sloped, macroturbulence, has_psf, offsets):
    centre, fine = VISIBLE[0].wavelength, np.arange(-1200, 1201, 4.0)
    sharp = stokes.synthesize(sloped, stokes.make_setup(centre + fine / 1e3, lines=VISIBLE[:1]))
    lopsided = np.column_stack(
        [np.arange(-40, 81, 4.0), np.interp(np.arange(-40, 81, 4), [-40, 0, 80], [0, 7, 0])]
    )
    shifts, weights = lopsided.T if has_psf else np.array([[0.0], [1.0]])
    distances = offsets[:, None, None] - fine[:, None] - shifts
    kernel = np.exp(-0.5 * (distances / (1e3 * centre * macroturbulence / 299792)) ** 2) @ weights
    setup = stokes.make_setup(centre + offsets / 1e3, lines=VISIBLE[:1], psf=lopsided if has_psf else None)
    found = stokes.synthesize(sloped.replace(macroturbulence=macroturbulence), setup)
    # A kernel narrower than the samples lets through what they alias.
    limit = 1.5e-3 if macroturbulence < 1 else 1e-3
    assert np.abs(found - sharp @ kernel.T / kernel.sum(axis=1)).max() < limit


def test_components_and_stray_light_mix_linearly(hinode, sloped):
    quiet, stray = hinode.guess.replace(field=0), np.random.default_rng(0).uniform(size=(4, 112))
    both = replace(sloped, second=quiet, filling_factor=0.3, stray_light=0.2)
    parts = 0.3 * stokes.synthesize(sloped, hinode) + 0.7 * stokes.synthesize(quiet, hinode)
    found = stokes.synthesize(both, replace(hinode, stray_profile=stray))
    np.testing.assert_allclose(found, 0.8 * parts + 0.2 * stray, atol=1e-6)


STEPS = {"temperature": 8, "electron_pressure": 0.08, "microturbulence": 0.08, "field": 12, "velocity": 0.03}
STEPS |= {"inclination": 0.6, "azimuth": 0.6, "macroturbulence": 0.03, "filling_factor": 0.05}
STEPS |= {"stray_light": 0.05, "temperature2": 8, "field2": 12}


@pytest.mark.usefixtures("_each_width")
@pytest.mark.parametrize("lines", [VISIBLE, INFRARED])
@pytest.mark.parametrize(("name", "equilibrium"), [*((name, False) for name in STEPS), ("temperature", True)])
def test_responses_match_finite_differences(hinode, sloped, lines, name, equilibrium):
    psf = [[-30, 1], [0, 3], [30, 1]]
    setup = stokes.make_setup(sampled(lines), psf=psf, stray_profile=np.full((4, 48), 0.3))
    model = replace(sloped, macroturbulence=1.0, second=hinode.guess, filling_factor=0.7, stray_light=0.1)
    value = model.arrays()[name]
    change = STEPS[name] * (0.3 + np.cos(model.log_tau) if value.ndim else 1)
    change = change * value if name == "electron_pressure" else change

    def profiles(sign):
        moved = model.replace(**{name: value + sign * change})
        return stokes.synthesize(stokes.hydrostatic(moved, setup) if equilibrium else moved, setup)

    analytic = np.tensordot(change, stokes.responses(model, setup, name, equilibrium=equilibrium), value.ndim)
    differences = (8 * (profiles(1) - profiles(-1)) - (profiles(2) - profiles(-2))) / 12
    assert np.abs(differences - analytic).max() < 1e-3 * np.abs(analytic).max()


def test_a_jump_in_velocity_gives_a_physical_profile(hinode, sloped):
    strong = stokes.make_setup(hinode.wavelengths, lines=[VISIBLE[0]._replace(log_gf=1.5)])
    speeds = np.where(sloped.log_tau > sloped.log_tau[5:45, None], 12.0, 0.0)
    profiles = stokes.synthesize(sloped.replace(velocity=speeds), strong)
    assert (np.linalg.norm(profiles[:, 1:], axis=1) < profiles[:, 0]).all()
    assert profiles.max() < 1


def test_atmospheres_are_independent(hinode, sloped):
    fields = np.array([[0, 700, np.nan], [1500, 3000, 20]])
    many = stokes.synthesize(sloped.replace(field=fields[..., None]), hinode, threads=2)
    assert np.isnan(many[0, 2]).all()
    for index in [(0, 0), (1, 1), (1, 2)]:
        np.testing.assert_array_equal(
            many[index], stokes.synthesize(sloped.replace(field=fields[index]), hinode)
        )
    assert stokes.synthesize(sloped.broadcast_to((0,)), hinode).shape == (0, 4, 112)


@pytest.mark.parametrize("wavelength", [5248.5, 6175.0, 6300.0, 15645.0])
def test_quiet_sun_has_the_quiet_continuum(wavelength):
    setup = stokes.make_setup([wavelength], lines=[VISIBLE[0]._replace(wavelength=wavelength, log_gf=-12)])
    assert stokes.synthesize(stokes.quiet_sun(), setup)[0, 0] == pytest.approx(1, abs=0.025)


def test_jk_factors_obey_the_sum_rule():
    # Levels of one J share out the same total in any coupling: here 3P1, 1P1 of an s core and a p electron.
    core = Level(2, "S", 0.5)
    assert stokes.jk_lande(1, 0.5, core, 1) + stokes.jk_lande(1, 1.5, core, 1) == pytest.approx(1.5 + 1)
    assert stokes.jk_lande(2, 1.5, core, 1) == pytest.approx(1.5)


@pytest.mark.parametrize(("band", "limit", "umbral"), [("vis", 0.013, 0.013), ("ir", 0.035, 0.075)])
def test_profiles_agree_with_sir(data, band, limit, umbral):
    folder = data / "sir_synthesis"
    windows = stokes.make_windows(
        stokes.read_lines(folder / "LINES"), stokes.read_grid(folder / f"{band}.grid")
    )
    paths = sorted(folder.glob("*.mod"))
    assert len(paths) >= 16
    for path in paths:
        model, theirs = stokes.read_model(path), stokes.read_profiles(path.with_suffix(f".{band}.per")).stokes
        ours = stokes.synthesize(
            model, stokes.Setup(windows, model, stokes.read_abundances(folder / "THEVENIN"))
        )
        is_umbra = path.stem.endswith("-umbra")
        assert np.abs(ours - theirs).max() < (umbral if is_umbra else limit) * theirs[0].max(), path.name


def test_gas_agrees_with_sirs_table(data):
    table = np.loadtxt(data / "sir_eos_opacity" / "table.txt")
    t, pe, pressure, _, _, electrons, opacity = table[(table[:, 2] > 1e2) & (table[:, 2] < 5e5), :7].T
    ours = stokes.gas_state(t, pe, stokes.read_abundances(data / "sir_synthesis" / "THEVENIN"))
    np.testing.assert_allclose(ours.pressure, pressure, rtol=0.025)
    cool = t <= 6500
    np.testing.assert_allclose(
        ours.opacity[cool], (opacity * pe / (oracle.K * t * electrons))[cool], rtol=0.06
    )
