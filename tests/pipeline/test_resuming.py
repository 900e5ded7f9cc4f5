"""Runs that are interrupted, killed or short of room, and then resumed."""

import os
import signal
import sys
import time

import numpy as np
import pytest
from click.testing import CliRunner

import specmdl
from oracles.runs import CENTRED, LIBRARY, assert_same, centre, python, scene, stopped_after, write_envi
from specmdl.cli import main
from specmdl.io.results.journal import Journal, folder_of
from specmdl.selection import selector

CUBE = scene(11, 9).astype(np.float32)
EXPECTED = specmdl.select(CUBE, LIBRARY)
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")


@pytest.fixture
def fitted(monkeypatch):
    """The number of spectra in each block that was fitted."""
    counts, fit = [], selector._fit

    def counted(engine, block, *rest):
        counts.append(block.size // 24)
        return fit(engine, block, *rest)

    monkeypatch.setattr(selector, "_fit", counted)
    return counts


@pytest.fixture(params=["array", "file", "memmap"])
def spectra(request, tmp_path):
    """Gives the cube afresh, as a new process would open it."""
    if request.param == "array":
        return CUBE.copy
    header = write_envi(tmp_path / "in", CUBE, "bip")
    if request.param == "file":
        return lambda: specmdl.read_spectra(header)
    return lambda: np.memmap(tmp_path / "in.img", np.float32, "r", shape=CUBE.shape)


def test_only_the_unfinished_blocks_are_computed(tmp_path, spectra, fitted, monkeypatch):
    out = tmp_path / "out.npz"
    with stopped_after(2):
        specmdl.select(spectra(), LIBRARY, out=out)
    assert not out.exists()
    with pytest.raises(ValueError, match="not finished"):
        specmdl.load(out)
    with pytest.raises(ValueError, match="is unfinished"):
        specmdl.select(spectra(), LIBRARY, out=out)
    finished = sum([count for count in fitted if count][:2])
    fitted.clear()
    monkeypatch.setattr("specmdl.blocks.BLOCK_VALUES", 24 * 7)
    assert_same(specmdl.select(spectra(), LIBRARY, out=out, resume=True, threads=1), EXPECTED)
    assert sum(fitted) == 99 - finished
    fitted.clear()
    assert_same(specmdl.select(spectra(), LIBRARY, out=out, resume=True), EXPECTED)
    assert not sum(fitted)
    assert not folder_of(out).exists()


@pytest.mark.parametrize(
    "change",
    [
        {"pfa": 0.01},
        {"nonnegative": True},
        {"baseline": 0},
        {"channels": np.arange(24) > 0},
        {"noise": np.arange(1, 25)},
    ],
)
def test_other_options_are_refused(tmp_path, change):
    out = tmp_path / "out.npz"
    with stopped_after(2):
        specmdl.select(CUBE, LIBRARY, out=out)
    with pytest.raises(ValueError, match="an option or the library differs"):
        specmdl.select(CUBE, LIBRARY, out=out, resume=True, overwrite=True, **change)
    assert_same(specmdl.select(CUBE, LIBRARY, out=out, resume=True), EXPECTED)
    with pytest.raises(ValueError, match="exists"):
        specmdl.select(CUBE, LIBRARY, out=out, resume=True, **change)


def test_another_library_is_refused_and_overwrite_starts_afresh(tmp_path):
    out, other = tmp_path / "out.npz", specmdl.Library(LIBRARY.spectra * 2, LIBRARY.names, axis=LIBRARY.axis)
    with stopped_after(2):
        specmdl.select(CUBE, LIBRARY, out=out)
    with pytest.raises(ValueError, match="library differs"):
        specmdl.select(CUBE, other, out=out, resume=True)
    assert_same(specmdl.select(CUBE, other, out=out, overwrite=True), specmdl.select(CUBE, other))


@pytest.mark.parametrize("edit", ["one bit", "two signs", "two pixels"])
def test_a_changed_array_is_refused(tmp_path, edit):
    cube, options = CUBE.astype(np.float64), {"out": tmp_path / "out.npz", "noise": "white"}
    with stopped_after(2):
        specmdl.select(cube, LIBRARY, **options)
    if edit == "one bit":
        cube[1, 1, 1] = np.nextafter(cube[1, 1, 1], 9)
    elif edit == "two signs":
        cube[1, 1, :2] *= -1
    else:
        cube[1, [1, 2]] = cube[1, [2, 1]]
    with pytest.raises(ValueError, match="the input differs"):
        specmdl.select(cube, LIBRARY, resume=True, **options)


def test_a_file_that_was_changed_or_is_read_otherwise_is_refused(tmp_path):
    header, options = write_envi(tmp_path / "in", CUBE), {"out": tmp_path / "out.npz", "noise": "white"}
    with stopped_after(2):
        specmdl.select(specmdl.read_spectra(header), LIBRARY, **options)
    with pytest.raises(ValueError, match="the input differs"):
        specmdl.select(specmdl.read_spectra(header, scale=2), LIBRARY, resume=True, **options)
    before = (tmp_path / "in.img").stat()
    with (tmp_path / "in.img").open("r+b") as file:
        file.write(b"1234")
    os.utime(tmp_path / "in.img", ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(ValueError, match="the input differs"):
        specmdl.select(specmdl.read_spectra(header), LIBRARY, resume=True, **options)


@pytest.mark.parametrize("name", ["log", "amount.specmdl-part", "rss.specmdl-part"])
@pytest.mark.parametrize("damage", ["cut", "zeroed", "longer"])
def test_blocks_that_did_not_reach_the_disk_are_computed_again(tmp_path, name, damage):
    out = tmp_path / "out.npz"
    with stopped_after(4):
        specmdl.select(CUBE, LIBRARY, out=out)
    content = (folder_of(out) / name).read_bytes()
    kept = content[: len(content) * 3 // 4]
    damaged = {"cut": kept, "zeroed": kept.ljust(len(content), b"\0"), "longer": content + b"{1"}[damage]
    (folder_of(out) / name).write_bytes(damaged)
    assert_same(specmdl.select(CUBE, LIBRARY, out=out, resume=True), EXPECTED)


@pytest.mark.parametrize("name", ["out.hdr", "out.zarr"])
def test_a_run_that_is_stopped_at_its_very_end_replaces_only_its_own_files(tmp_path, monkeypatch, name):
    def interrupt(journal):
        raise KeyboardInterrupt

    out = tmp_path / name
    for is_replaced in (False, True):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
            patch.setattr(Journal, "finish", interrupt)
            centre(CUBE, out=out, overwrite=True)
        if not is_replaced:
            centre(CUBE, out=out, resume=True)
            assert_same(specmdl.load(out), centre(CUBE), CENTRED)
    EXPECTED.save(out, overwrite=True)
    with pytest.raises(ValueError, match="exists"):
        centre(CUBE, out=out, resume=True)
    assert_same(specmdl.load(out), EXPECTED)


def test_a_result_outlives_a_later_run_to_its_file(tmp_path, monkeypatch):
    monkeypatch.setattr("specmdl.io.results.record.MOST_BYTES_READ", 100)
    first = centre(CUBE, out=tmp_path / "out.hdr")
    with stopped_after(2):
        centre(CUBE * 2, out=tmp_path / "out.hdr", overwrite=True)
    first.save(tmp_path / "copy.hdr")
    assert_same(specmdl.load(tmp_path / "copy.hdr"), centre(CUBE), CENTRED)


def test_two_runs_cannot_share_an_output(tmp_path):
    with Journal(tmp_path / "out.npz", {}), pytest.raises(ValueError, match="another run"):
        specmdl.select(CUBE, LIBRARY, out=tmp_path / "out.npz", overwrite=True)


def test_the_command_resumes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_envi(tmp_path / "in", CUBE)
    np.save("library.npy", LIBRARY.spectra)
    select = main.commands["select"]
    with stopped_after(2):
        select.invoke(select.make_context("select", ["in.hdr", "library.npy", "-o", "out.hdr"]))
    command = "select in.hdr library.npy -o out.hdr"
    for flags, words in [("", "go on with --resume"), ("--resume --pfa 0.1", "cannot resume out.hdr")]:
        outcome = CliRunner().invoke(main, f"{command} {flags}")
        assert outcome.exit_code == 2
        assert words in outcome.output
    assert CliRunner().invoke(main, f"{command} --resume").exit_code == 0
    assert_same(specmdl.load("out.hdr"), EXPECTED)


# Forks a run for each line that it reads, which spares starting Python twenty times.
_RUNS = """
import os, sys, traceback
import specmdl
from oracles.runs import LIBRARY, centre
specmdl.blocks.BLOCK_VALUES = 24 * 50
for line in sys.stdin:
    if not (child := os.fork()):
        try:
            cube = specmdl.read_spectra(sys.argv[1])
            options = dict(out=line.strip(), resume=True, overwrite=True)
            print(os.getpid(), flush=True)
            centre(cube, **options) if "cube" in line else specmdl.select(cube, LIBRARY, **options)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
    print("ended", flush=True)
    sys.stdin.readline()
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


@posix
@pytest.mark.parametrize("name", ["maps.npz", "cube.hdr"])
def test_runs_that_are_killed_at_random_end_in_the_same_files(tmp_path, name):
    header, rng = write_envi(tmp_path / "in", scene(60, 50)), np.random.default_rng(0)

    def attempt(folder, seconds):
        print(tmp_path / folder / name, file=runs.stdin, flush=True)
        child, start = int(runs.stdout.readline()), time.perf_counter()
        if seconds is not None:
            time.sleep(seconds)
            os.kill(child, signal.SIGKILL)
        runs.stdout.readline()
        print(file=runs.stdin, flush=True)
        return int(runs.stdout.readline()), time.perf_counter() - start

    def files(folder):
        return {file.name: file.read_bytes() for file in (tmp_path / folder).iterdir() if file.is_file()}

    with python(_RUNS, header, stdin=-1) as runs:
        (tmp_path / "whole").mkdir()
        status, seconds = attempt("whole", None)
        assert status == 0
        for trial in map(str, range(10)):
            (tmp_path / trial).mkdir()
            specmdl.select(CUBE, LIBRARY).save(tmp_path / trial / name)
            earlier = files(trial)
            assert attempt(trial, rng.uniform(0, seconds))[0] in (0, -signal.SIGKILL)
            # Between the renames of an ENVI output there is no header.
            assert files(trial) in (earlier, files("whole")) or (
                len(earlier) > 1 and name not in files(trial)
            )
            assert attempt(trial, None)[0] == 0
            assert files(trial) == files("whole")
            assert not folder_of(tmp_path / trial / name).exists()


@posix
@pytest.mark.parametrize(("name", "limit"), [("cube.npz", 5000), ("maps.hdr", 5000), ("maps.npz", 3000)])
def test_a_run_that_has_no_room_keeps_its_blocks_and_the_earlier_file(tmp_path, name, limit):
    resource, out = pytest.importorskip("resource"), tmp_path / name

    def run(**options):
        return centre(CUBE, **options) if "cube" in name else specmdl.select(CUBE, LIBRARY, **options)

    EXPECTED[:2].save(out)
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, usual[1]))
    try:
        with pytest.raises(OSError, match=r"no room left.*resume=True"):
            run(out=out, overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert_same(specmdl.load(out), EXPECTED[:2])
    assert folder_of(out).exists()
    run(out=out, overwrite=True, resume=True)
    assert_same(specmdl.load(out), run(), *[CENTRED] * ("cube" in name))


_LONG_SEARCH = """
import signal, sys, numpy as np, specmdl
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
rng = np.random.default_rng(0)
selector = specmdl.Selector(rng.normal(size=(44, 48)), search="exact", max_components=11, criterion="aic")
print("searching", flush=True)
try:
    selector.select(rng.normal(size=(5000, 48)), out=sys.argv[1])
except KeyboardInterrupt:
    print("stopped")
"""


@posix
def test_ctrl_c_stops_a_long_search(tmp_path):
    with python(_LONG_SEARCH, tmp_path / "out.npz") as run:
        assert run.stdout.readline() == "searching\n"
        time.sleep(0.5)
        run.send_signal(signal.SIGINT)
        try:
            assert run.communicate(timeout=60)[0] == "stopped\n"
        finally:
            run.kill()
    assert not (tmp_path / "out.npz").exists()
