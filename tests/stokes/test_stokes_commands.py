"""The commands and experiments, with the built-in engine."""

import json
import shutil

import numpy as np
import pytest
from astropy.io import fits
from click.testing import CliRunner

import specmdl
from specmdl import stokes
from specmdl.cli import main
from specmdl.experiments import node_demo, node_scans
from specmdl.stokes.sir.weights import sigma_of


def run(*words):
    return CliRunner().invoke(main, ["stokes", *map(str, words)])


@pytest.fixture
def control(data, tmp_path):
    source = data / "sir_runs" / "1-hinode-one-component"
    return shutil.copytree(source, tmp_path / "my run_1.0", copy_function=shutil.copyfile) / "sir.trol"


@pytest.mark.parametrize("case", ["1-hinode-one-component", "2-infrared-two-components"])
def test_a_control_file_runs_as_it_stands_and_fits_as_well_as_sir(data, tmp_path, case):
    control = data / "sir_runs" / case / "sir.trol"
    assert run("invert", control, "-o", tmp_path).exit_code == 0
    setup, observed = stokes.read_setup(control), stokes.read_observed(control)
    ours, theirs = (
        stokes.read_profiles(p).stokes
        for p in (tmp_path / "fit.per", control.parent / f"guess_{len(setup.cycles)}.per")
    )
    sigma = sigma_of(observed, setup, setup.cycles[-1])
    assert (((observed - ours) / sigma) ** 2).sum() < 1.1 * (((observed - theirs) / sigma) ** 2).sum()

    inputs = [
        f"--{flag}={control.parent / name}"
        for flag, name in (("grid", "wave.grid"), ("lines", "LINES"), ("abundances", "THEVENIN"))
    ]
    assert (
        run(
            "synthesize", *sorted(tmp_path.glob("model*.mod")), *inputs, "-o", tmp_path / "again.per"
        ).exit_code
        == 0
    )
    np.testing.assert_allclose(stokes.read_profiles(tmp_path / "again.per").stokes, ours, atol=1e-4)


def test_nodes_reports_every_model_and_does_not_take_the_most(control, tmp_path):
    scans = ("--scan", "temperature=1-9", "--scan", "field=1,2,3-7", "--scan", "azimuth=1")
    result = run("nodes", control, "-o", tmp_path / "out", *scans, "--json", "--plot", tmp_path / "fit.png")
    summary, saved = json.loads(result.output), specmdl.load(tmp_path / "out" / "result.npz")
    assert summary == json.loads((tmp_path / "out" / "summary.json").read_text()) == saved.summary()
    assert summary["total_bits"] == min(one["total_bits"] for one in summary["tried"])
    assert 2 <= saved.nodes["temperature"] < 9
    assert saved.nodes["field"] < 7
    assert (saved.nodes["azimuth"], saved.nodes["velocity"]) == (1, 3)
    assert (tmp_path / "fit.png").stat().st_size > 10_000


@pytest.mark.parametrize(("name", "order"), [("cube.npy", (0, 1, 2, 3)), ("cube.fits", (2, 3, 0, 1))])
def test_a_cube_in_counts_gives_fits_files(control, tmp_path, name, order):
    cube = np.tile(3e4 * stokes.read_observed(control), (2, 3, 1, 1)).astype(np.float32)
    cube[1, 2] = np.nan
    (np.save if name.endswith("npy") else fits.writeto)(tmp_path / name, cube.transpose(order))
    command = (
        "nodes",
        control,
        "--cube",
        tmp_path / name,
        "-o",
        tmp_path / "out",
        "--scan",
        "temperature=2-3",
    )
    assert "--continuum" in run(*command).output
    assert not (tmp_path / "out").exists()
    assert "5 fitted, 1 no data" in run(*command, "--continuum", 3e4, "--regions", "all").output
    assert np.nanmax(np.abs(fits.getdata(tmp_path / "out" / "fit.fits") - cube)) < 0.05 * 3e4
    with fits.open(tmp_path / "out" / "model.fits") as model:
        assert model["FIELD"].data.shape == (2, 3, 55)
        assert model["VELOCITY"].header["BUNIT"] == "km/s"
        assert model["STATUS"].data.tolist() == [[0, 0, 0], [0, 0, 2]]
        assert np.unique(model["TEMPERATURE_NODES"].data[0]).size == 1


@pytest.mark.parametrize(
    ("entries", "flags", "words"),
    [
        ({"automatic_nodes": "0,0,1"}, (), "automatic selection"),
        ({"weight_v": "-1"}, (), "negative weights"),
        ({"magnetic_pressure": "1"}, (), "magnetic_pressure"),
        ({"cycles": "0"}, (), "stokes synthesize"),
        ({"observed": "absent.per"}, (), "no file"),
        ({}, ("--nodes", "field=many"), "QUANTITY=N"),
        ({}, ("--engine", "sir", "--program", "absent.x"), "cannot find an executable"),
        ({}, ("--timeout", "5"), "--engine sir"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(control, tmp_path, entries, flags, words):
    stokes.write_control(control, stokes.read_control(control) | entries)
    result = run("invert", control, "-o", tmp_path / "out", *flags)
    assert (result.exit_code, result.output.count("\n")) == (2, 1)
    assert words in result.output
    assert not (tmp_path / "out").exists()


def test_an_input_is_never_replaced(control):
    (control.parent / "guess.mod").rename(control.parent / "model.mod")
    stokes.write_control(control, stokes.read_control(control) | {"model": "model.mod"})
    assert "would change the input" in run("invert", control, "-o", control.parent, "--overwrite").output


def test_the_demo_finds_the_true_counts_whatever_the_threads():
    demo = node_demo.nodes(2)
    assert min(found["right_count"] for found in demo.summary["quantities"].values()) >= 0.95
    assert "temperature" in "".join(node_demo.describe_nodes(demo.summary))
    inverter = stokes.LteInverter(stokes.make_setup(demo.result.wavelengths))
    row = stokes.select_nodes(demo.spectra[5], inverter, nodes=demo.summary["offered"], threads=1)
    np.testing.assert_array_equal(row.fit, demo.result.fit[5])


def test_the_papers_scans_find_the_true_counts():
    table = node_scans.node_scans().table
    for code, quantity, true in (
        ("threshold", "temperature", 2),
        ("tolerant", "temperature", 2),
        ("tolerant", "field", 3),
    ):
        rows = (table["code"] == code) & (table["quantity"] == quantity)
        assert table["nodes"][rows][table["total_bits"][rows].argmin()] == true
