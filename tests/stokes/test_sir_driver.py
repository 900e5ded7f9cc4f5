"""The driver against recorded runs of SIR, which a stand-in program plays back."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time

import numpy as np
import pytest
from click.testing import CliRunner

from specmdl import stokes
from specmdl.cli import main
from specmdl.stokes.sir import process

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the stand-in is a shell script")

GOOD, FAILING = (
    "1-hinode-one-component",
    ("4-fails-exit0-zero-field", "5-fails-silently-all-zero-output", "6-fails-exit2-crash"),
)
REPLAY = 'cp -r . "$KEPT"; cp "$RUN"/*_?.* "$RUN/sir.chi" . 2>/dev/null'
REPLAY += '; cat "$RUN/stdout.txt"; cat "$RUN/stderr.txt" >&2'
HANG = 'sleep 60 & echo $! > "$KEPT"; wait'


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """The folder for private folders. It must be empty afterwards."""
    folder = tmp_path / "my tmp_v1.2"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    yield folder
    assert list(folder.iterdir()) == []


@pytest.fixture
def stand_in(data, tmp_path, monkeypatch, scratch):
    """Makes a sir.x that synthesises a recorded profile, and otherwise runs `body`."""

    def make(body, case=GOOD):
        monkeypatch.setenv("RUN", str(data / "sir_runs" / case))
        monkeypatch.setenv("KEPT", str(tmp_path / "kept"))
        program = tmp_path / "sir.x"
        synthesis = (
            'if grep -q "^cycles *:0" "$control"; then sed s/nan/1/ "$RUN/obs.per" > obs.per; exit; fi'
        )
        program.write_text(f"#!/bin/sh\nread control\n{synthesis}\n{body}\n")
        program.chmod(0o755)
        monkeypatch.setenv("SPECMDL_SIR", str(program))
        return data / "sir_runs" / case / "sir.trol"

    return make


def recorded(folder):
    status = int((folder / "run.txt").read_text().split("exit status:")[1].split()[0])
    return process.Exit(status, (folder / "stdout.txt").read_text(), (folder / "stderr.txt").read_text())


def gone(pid):
    for _ in range(100):
        state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
        if state.strip()[:1] in ("", "Z"):
            return True
        time.sleep(0.02)
    return False


@pytest.mark.parametrize(
    ("case", "words"), list(zip(FAILING, ("is zero somewhere", "not a number", "not a number"), strict=True))
)
def test_the_failing_runs_are_recognised(data, stand_in, case, words):
    ended = recorded(data / "sir_runs" / case)
    control = stand_in(f"{REPLAY}; exit {ended.status}", case)
    fit = stokes.invert(stokes.read_observed(control), stokes.SirInverter(control))
    assert fit.status == stokes.FitStatus.FAILED
    assert words in fit.failures[()]
    assert np.isnan(fit.total_bits)


def test_zero_profiles_are_a_failure_even_if_nothing_was_printed(data):
    with pytest.raises(process.SirError, match="all zero"):
        process.read_inversion(data / "sir_runs" / FAILING[1], process.Exit(0, "", ""), 1, ("guess",))


@pytest.mark.parametrize(("case", "parameters"), [(GOOD, 16), ("3-hinode-automatic-nodes", 30)])
def test_sir_gets_the_recorded_inputs_and_its_outputs_are_read(stand_in, tmp_path, case, parameters):
    control = stand_in(REPLAY, case)
    fit = stokes.invert(stokes.read_observed(control), stokes.SirInverter(control))
    np.testing.assert_array_equal(fit.fit, stokes.read_profiles(control.parent / "guess_3.per").stokes)
    np.testing.assert_allclose(fit.atmosphere.field, stokes.read_model(control.parent / "guess_3.mod").field)
    np.testing.assert_allclose(fit.errors.field, stokes.read_model(control.parent / "guess_3.err").field)
    assert fit.n_parameters == parameters
    written, original = stokes.read_setup(tmp_path / "kept" / "sir.trol"), stokes.read_setup(control)
    assert written.cycles == original.cycles
    assert written.windows[0].lines == original.windows[0].lines
    np.testing.assert_array_equal(written.wavelengths, original.wavelengths)
    np.testing.assert_array_equal(written.guess.temperature, original.guess.temperature)


def test_the_grid_suits_the_counts_and_the_weights_the_noise(stand_in, tmp_path):
    from specmdl.stokes.sir.weights import sigma_of

    control = stand_in(REPLAY)
    observed, sir = stokes.read_observed(control), stokes.SirInverter(control)
    stokes.invert(observed, sir, nodes={"temperature": 6, "field": 5}, sigma=2e-3)
    written = stokes.read_setup(tmp_path / "kept" / "sir.trol")
    assert written.guess.log_tau.size == 61
    np.testing.assert_allclose(sigma_of(observed, written, written.cycles[-1]), 2e-3, rtol=1e-6)
    assert stokes.SirInverter(control, depths=55).allowed_counts[:6] == (1, 2, 3, 4, 7, 10)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("kill -SEGV $$", "crashed with exit status -11"),
        ("echo 'Fortran runtime error: Bad integer' >&2; exit 2", "Bad integer"),
        ("echo 'Only 1024 points are allowed'", "without a result: Only 1024"),
        (f"{REPLAY}; rm guess_3.mod", "incomplete"),
        (f"{REPLAY}; rm sir.chi; echo 1 2 > sir.chi", "incomplete"),
        (HANG, "time limit"),
    ],
)
def test_a_broken_run_fails_its_pixel(stand_in, tmp_path, body, words):
    control = stand_in(body)
    sir = stokes.SirInverter(control)
    sir.timeout = 1 if body == HANG else 60
    assert words in stokes.invert(stokes.read_observed(control), sir).failures[()]
    assert body != HANG or gone((tmp_path / "kept").read_text().strip())


def test_a_program_that_cannot_work_is_refused_at_once(stand_in, tmp_path):
    control = stand_in("")
    with pytest.raises(ValueError, match="cannot find an executable"):
        stokes.SirInverter(control, program=tmp_path / "absent")
    for text, words in (
        ("#!/bin/sh\nsleep 60", "time limit"),
        ("#!/bin/sh\nexit 3", "status 3"),
        ("\0", "cannot run"),
    ):
        (tmp_path / "sir.x").write_text(text)
        with pytest.raises(ValueError, match=words):
            stokes.SirInverter(control, timeout=1)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_command_leaves_nothing_behind(stand_in, tmp_path, how):
    control, kept = stand_in(HANG), tmp_path / "kept"
    command = ["stokes", "nodes", control, "--engine", "sir", "-o", tmp_path / "out"]
    # A shell that ran the tests in the background has told them to ignore SIGINT.
    code = (
        "import signal, specmdl.cli as c; signal.signal(signal.SIGINT, signal.default_int_handler); c.main()"
    )
    with subprocess.Popen([sys.executable, "-c", code, *command]) as running:
        while running.poll() is None and not (kept.exists() and kept.read_text()):
            time.sleep(0.02)
        running.send_signal(how)
        assert running.wait(30) == 128 + how
    assert gone(kept.read_text().strip())
    assert not (tmp_path / "out").exists()


def test_the_command_works_in_any_folder_and_changes_no_input(stand_in, tmp_path):
    folder = shutil.copytree(stand_in(REPLAY).parent, tmp_path / "my run_2.0")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    command = [
        "stokes",
        "invert",
        str(folder / "sir.trol"),
        "--engine",
        "sir",
        "-o",
        str(tmp_path / "o.u_t"),
        "--json",
    ]
    result = CliRunner().invoke(main, command)
    assert json.loads(result.output)["nodes"]["temperature"] == {"4": 1}
    written, expected = (
        stokes.read_profiles(p) for p in (tmp_path / "o.u_t" / "fit.per", folder / "guess_3.per")
    )
    np.testing.assert_array_equal(written.stokes, expected.stokes)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
    assert "--overwrite" in CliRunner().invoke(main, command).output


def test_raw_counts_are_refused_until_their_continuum_is_given(stand_in):
    control = stand_in(REPLAY)
    counts, sir = 29505 * stokes.read_observed(control), stokes.SirInverter(control)
    with pytest.raises(ValueError, match="raw counts"):
        stokes.invert(counts, sir)
    assert np.abs(stokes.invert(counts, sir, continuum=29505).fit - counts).max() < 0.05 * 29505
