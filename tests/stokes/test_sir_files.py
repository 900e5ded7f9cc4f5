import shutil

import numpy as np
import pytest

from specmdl import stokes
from specmdl.stokes.sir import weights


def same(one, other):
    if isinstance(one, stokes.Atmosphere):
        return same([one.log_tau, *one.arrays().values()], [other.log_tau, *other.arrays().values()])
    if isinstance(one, list | tuple):
        return len(one) == len(other) and all(map(same, one, other, strict=False))
    if isinstance(one, np.ndarray):
        return np.allclose(one, other, rtol=1e-7, atol=0, equal_nan=True)
    return one == other


KINDS = {
    "*.per": (stokes.read_profiles, stokes.write_profiles),
    "*.mod": (stokes.read_model, stokes.write_model),
    "*.err": (
        lambda path: stokes.read_component(path, np.linspace(1.4, -4, 55)).replace(filling_factor=1),
        stokes.write_model,
    ),
    "*.grid": (stokes.read_grid, stokes.write_grid),
    "*LINES": (lambda path: list(stokes.read_lines(path).values()), stokes.write_lines),
    "THEVENIN": (stokes.read_abundances, stokes.write_abundances),
    "*.psf": (stokes.read_psf, stokes.write_psf),
    "*.trol": (stokes.read_control, stokes.write_control),
}


@pytest.fixture
def run(data, tmp_path):
    return shutil.copytree(
        data / "sir_runs" / "1-hinode-one-component", tmp_path / "run", copy_function=shutil.copyfile
    )


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


@pytest.mark.parametrize("pattern", KINDS)
def test_every_file_is_read_and_survives_writing(data, tmp_path, pattern):
    read, write = KINDS[pattern]
    paths = list(data.rglob(pattern))
    assert paths
    for path in paths:
        write(tmp_path / "copy", read(path))
        assert same(read(path), read(tmp_path / "copy")), path


def test_a_control_file_gives_its_set_up_in_our_units(data):
    setup = stokes.read_setup(data / "sir_runs" / "2-infrared-two-components" / "sir.trol")
    guess, (window,) = setup.guess, setup.windows
    assert (guess.microturbulence[0], guess.velocity[0], guess.field[0]) == (1, 0.5, 500)
    assert (guess.filling_factor, guess.second.velocity[0]) == (0.2, 0.1)
    assert setup.wavelengths[[0, -1]] == pytest.approx([15646.715, 15654.515])
    assert window.lines[1].upper == stokes.Level(7, "k", 4.0)
    assert [cycle.nodes["field"] for cycle in setup.cycles] == [1, 3]
    assert setup.cycles[1].nodes["macroturbulence"] == -1
    assert setup.cycles[1].weights == (1, 4, 4, 10)
    assert setup.abundances[25] == 7.46


def test_windows_need_no_grid_and_masked_samples_are_nan(data):
    observed = stokes.read_profiles(data / "observed_profiles" / "asp-plage.per")
    windows = stokes.make_windows(
        stokes.read_lines(data / "observed_profiles" / "hinode.LINES"), None, observed
    )
    np.testing.assert_array_equal(np.concatenate([w.offsets[w.samples] for w in windows]), observed.offsets)
    assert np.isnan(observed.stokes).sum(axis=1).tolist() == [30, 0, 0, 0]


def test_observed_wavelengths_win_over_the_grid_and_may_have_gaps(run):
    observed = stokes.Profiles(np.ones(3, int), np.array([-13.0, 7.0, 47.0]), np.ones((4, 3)))
    (window,) = stokes.make_windows(
        stokes.read_lines(run / "LINES"), [stokes.GridRow((1, 2), -30, 10, 60)], observed
    )
    assert window.offsets.tolist() == list(range(-33, 58, 10))
    assert window.samples.tolist() == [2, 4, 8]


@pytest.mark.parametrize("case", ["1-hinode-one-component", "2-infrared-two-components"])
def test_our_account_of_the_weights_gives_the_recorded_chi_square(data, case):
    folder = data / "sir_runs" / case
    setup, observed = stokes.read_setup(folder / "sir.trol"), stokes.read_observed(folder / "sir.trol")
    cycle, fit = setup.cycles[-1], stokes.read_profiles(folder / f"guess_{len(setup.cycles)}.per").stokes
    freedom = observed.size - sum(max(count, 0) for count in cycle.nodes.values())
    chi_square = (((observed - fit) / weights.sigma_of(observed, setup, cycle)) ** 2).sum() / freedom
    assert chi_square == pytest.approx(np.loadtxt(folder / "sir.chi")[-1, 1], rel=1e-4)
    sigma = np.broadcast_to(np.array([1e-3, 2e-3, np.inf, 4e-4])[:, None], observed.shape)
    true = cycle._replace(weights=tuple(weights.weights_for(observed, setup, sigma, cycle.signal_to_noise)))
    np.testing.assert_allclose(weights.sigma_of(observed, setup, true), sigma)


def test_files_as_people_save_them(run):
    clean = stokes.read_setup(run / "sir.trol")
    edit(run / "sir.trol", ":2,3,4", ": 2;;3, 4  ! señal: 7")
    edit(run / "LINES", "FE", "Fe")
    edit(run / "LINES", "15648.515", "to be looked up")
    edit(run / "guess.mod", "6.046790e+03", "6.046790D+03")
    for name in ("sir.trol", "LINES", "guess.mod", "obs.per", "wave.grid", "THEVENIN"):
        text = (run / name).read_text().replace("\n", "\r\n") + "\r\n"
        (run / name).write_bytes(text.encode("cp1252" if name == "sir.trol" else "utf-8-sig"))
    saved = stokes.read_setup(run / "sir.trol")
    assert saved.cycles == clean.cycles
    assert same(
        [saved.guess, saved.windows, saved.abundances], [clean.guess, clean.windows, clean.abundances]
    )


@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        ("sir.trol", "cycles", "! my run\ncycles", "line 1.*no title"),
        ("sir.trol", "departure file               :\n", "", "41 lines"),
        ("sir.trol", ":2,3,4", ":2.,3", r"line 15 \(temperature\).*whole"),
        ("sir.trol", ":2,3,4", ":*", "automatic"),
        ("sir.trol", ":3\n", ":11\n", "at most 9"),
        ("sir.trol", ":guess.mod", ":absent.mod", "no file"),
        ("sir.trol", "model 2                      :", "model 2 :absent.mod", "no file"),
        ("guess.mod", "    0.00000\n", "\n", "line 1.*found 2"),
        ("guess.mod", "9390.00", "9390,00", "line 3.*decimals need a point"),
        ("guess.mod", "9390.00", "NaN", "line 3.*finite"),
        ("obs.per", "-561.933", "-561.9x", "line 2.*not a number"),
        ("LINES", "2.3520e-14", "840", "cm2"),
        ("wave.grid", "1,2", "1,9", "index 9"),
        ("wave.grid", "1,2", "2,1", "no window of the grid"),
        ("wave.grid", "21.53", "1e-9", "at most"),
        ("wave.grid", "21.53", "50", "steps of 50"),
        ("THEVENIN", "6\t8.69\n", "", "1 to 92"),
    ],
)
def test_faults_are_named(run, name, old, new, words):
    edit(run / name, old, new)
    with pytest.raises(ValueError, match=words):
        stokes.read_setup(run / "sir.trol")


def test_atomic_data_may_have_a_header_and_jk_terms_in_brackets(run):
    plain = stokes.read_lines(run / "LINES")
    edit(run / "LINES", "7k 4.0", "7[7/2] 4.0")
    edit(run / "LINES", "  1=", "My lines\n--------\n  1=")
    assert stokes.read_lines(run / "LINES") == plain


def test_two_components_are_written_with_shares_that_add_up(run):
    first = stokes.read_model(run / "guess.mod", run / "guess.mod").replace(
        filling_factor=0.4, stray_light=0.1
    )
    stokes.write_model(run / "a.mod", first, run / "b.mod")
    assert (run / "b.mod").read_text().split()[1:3] == ["6.00000000e-01", "1.00000000e+01"]
    assert stokes.read_component(run / "a.mod").filling_factor == 0.4


def test_atmospheres_broadcast_index_and_interpolate():
    many = stokes.Atmosphere([0, -1, -2], [6000, 5000, 4000], [100, 1, 0.01], field=[[[10], [20]]])
    assert many.shape == many.macroturbulence.shape == (1, 2)
    assert many[..., 1].field.tolist() == [[20, 20, 20]]
    assert many[0, 0].at("temperature", -0.5) == 5500
    assert many[0, 0].resample([-0.5, -1.5]).electron_pressure == pytest.approx([10, 0.1])
    with pytest.raises(ValueError, match="deepest first"):
        stokes.Atmosphere([-1, 0], 5000, 1)
    with pytest.raises(ValueError, match="3 depths"):
        many.replace(field=[1, 2])


def test_a_lande_factor_of_one_level_is_written(tmp_path):
    line = stokes.LINES[0]._replace(upper=stokes.LINES[0].upper._replace(lande=1.25))
    stokes.write_lines(tmp_path / "LINES", [line])
    assert stokes.read_lines(tmp_path / "LINES") == {1: line}


def test_a_signal_to_noise_of_zero_is_refused(run):
    stokes.write_control(run / "sir.trol", stokes.read_control(run / "sir.trol") | {"signal_to_noise": 0})
    with pytest.raises(ValueError, match="line 34: the signal-to-noise must be positive"):
        stokes.read_setup(run / "sir.trol")
