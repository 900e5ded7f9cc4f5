"""The command line, from files to files."""

import json
import shlex
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal

import specmdl
from specmdl.cli import main
from specmdl.io import load

RNG = np.random.default_rng(0)
AXIS = np.arange(400.0, 440)
LIBRARY = specmdl.Library(RNG.random((4, 40)), list("abcd"), axis=AXIS, unit="nm", groups=list("ppqq"))
SPECTRA = RNG.normal(size=(30, 4)) @ LIBRARY.spectra + RNG.normal(0, 0.5, (30, 40))
SIGMAS = np.linspace(1, 3, 40)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("scene.npz", spectra=SPECTRA, wavelength=AXIS)
    np.savez(
        "library.npz",
        spectra=LIBRARY.spectra,
        wavelength=AXIS,
        name=LIBRARY.names,
        **{"class": LIBRARY.groups},
    )
    np.savez("two.npz", first=SPECTRA, second=SPECTRA[:3])
    np.savetxt("sigmas.txt", SIGMAS)
    np.save("terms.npy", SIGMAS**2)


def run(command, *paths):
    outcome = CliRunner().invoke(main, [*shlex.split(command), *map(str, paths)], catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output
    return json.loads(outcome.stdout) if "--json" in command else outcome.stdout


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        ("--criterion BIC --search stepwise", {"criterion": "bic", "search": "stepwise"}),
        ("--pfa 1e-4 --noise white --threads 1", {"pfa": 1e-4, "noise": "white"}),
        ("--delta -30 --max-components 2", {"delta": -30, "max_components": 2}),
        ("--delta estimated --nonnegative", {"delta": "estimated", "nonnegative": True}),
        ("--groups --baseline 0", {"groups": True, "baseline": 0}),
        ("--group-labels x,y,y,x", {"groups": list("xyyx")}),
        ("--always d --always 0 --baseline terms.npy", {"always": [3, 0], "baseline": SIGMAS[None] ** 2}),
        (
            "--channels 400-410,4.2e2-430 --channels 435:440",
            {"channels": [(400, 410), (420, 430), (435, 440)]},
        ),
        ("--noise sigmas.txt --evidence", {"noise": SIGMAS, "evidence": True}),
    ],
)
def test_flags_are_the_python_options(flags, options):
    summary = run(f"select scene.npz library.npz -o out.npz --json {flags}")
    expected, saved = specmdl.select(SPECTRA, LIBRARY, **options), load("out.npz")
    assert_allclose(saved.amounts, expected.amounts, rtol=1e-12)
    assert saved.has_evidence == expected.has_evidence
    assert summary["spectra_by_size"] == expected.summary()["spectra_by_size"]


def test_reader_flags_and_length_hints():
    expected = specmdl.select(SPECTRA, LIBRARY).amounts
    run("select two.npz library.npz --variable first --scale 6 --library-scale 2 -o scaled.npz")
    assert_allclose(load("scaled.npz").amounts, 3 * expected)
    savemat = pytest.importorskip("scipy.io").savemat
    savemat("scene.mat", {"Y": SPECTRA.T})
    savemat("library.mat", {"M": LIBRARY.spectra.T})
    for pair in ("scene.mat library.npz", "scene.npz library.mat"):
        run(f"select {pair} -o out.npz --overwrite")
        assert_allclose(load("out.npz").amounts, expected)


def test_spectra_without_an_axis():
    np.save("scene.npy", SPECTRA[:, ::-1][:, :20])
    np.savetxt("axis.txt", AXIS[::-1][:20])
    run("select scene.npy library.npz --axis axis.txt --noise white -o out.npz")
    expected = specmdl.select(SPECTRA, LIBRARY, channels=[(420, 439)], noise="white")
    assert_allclose(load("out.npz").amounts, expected.amounts)
    np.save("library.npy", LIBRARY.spectra[:, :20])
    assert run("select scene.npy library.npy --channels 0-9,18-25 --json")["n_channels"] == 12


def test_named_spectra_keep_their_names(tmp_path):
    np.savetxt("scans.csv", np.c_[AXIS, SPECTRA[:2].T], delimiter=",", header="nm,dawn,=noon", comments="")
    assert "Wrote out.csv" in run("select scans.csv library.npz -o out.csv")
    rows = (tmp_path / "out.csv").read_text().splitlines()
    assert [row.split(",")[0] for row in rows] == ["spectrum", "dawn", "'=noon"]


@pytest.mark.parametrize("spectra", [SPECTRA[0], SPECTRA[:1], SPECTRA.reshape(5, 6, 40)])
def test_plot(tmp_path, spectra):
    pytest.importorskip("matplotlib")
    np.save("spectra.npy", spectra)
    run("select spectra.npy library.npz --plot out.svg")
    assert ("residual" if spectra.size == 40 else "number of components") in (
        tmp_path / "out.svg"
    ).read_text()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("select missing.csv library.npz", "no such file"),
        ("select scene.npz", "LIBRARY"),
        ("select two.npz library.npz", "choose with --variable: first (30 x 40), second"),
        ("select scene.npz two.npz", "choose with --library-variable: first"),
        ("select scene.npz library.npz --pfa 2", "pfa"),
        ("select scene.npz library.npz --pfa often", "--pfa"),
        ("select scene.npz library.npz --delta some", "'estimated'"),
        ("select scene.npz library.npz --max-components -1", "-1"),
        ("select scene.npz library.npz --channels 400", "LOW-HIGH"),
        ("select scene.npz library.npz --always e", "'e'"),
        ("select scene.npz library.npz --always 9", "9"),
        ("select scene.npz library.npz --noise pink", "auto, white or the path"),
        ("select scene.npz library.npz --nonegative", "--nonnegative"),
        ("select scene.npz library.npz -o scene.npz --overwrite", "would change the input"),
        ("select scene.npz library.npz -o two.npz", "use --overwrite"),
        ("select missing.csv library.npz -o nowhere/out.npz", "no folder nowhere"),
        ("select missing.csv library.npz -o out.xlsx", "use one of .npz"),
        ("select missing.csv library.npz --plot out.doc", "use one of .png"),
        ("threshold --pfa 0.01 --channels 40", "either --library"),
        ("threshold --pfa 0.01 --channels 40 --candidates 4 --size 1 --nonnegative", "needs --library"),
        ("threshold --pfa 0.01 --channels 40 --candidates 4 --size 5", "5"),
        ("reproduce -o scene.npz", "is a file"),
        ("demo nothing", "gases"),
        ("nothing", "No such command"),
    ],
)
def test_bad_input_is_one_line(command, message):
    outcome = CliRunner().invoke(main, command, catch_exceptions=False)
    assert (outcome.exit_code, outcome.stdout, outcome.stderr.count("\n")) == (2, "", 1)
    assert message in outcome.stderr


def test_threshold():
    fixed = run("threshold --pfa 1e-6 --channels 256 --candidates 8 --size 2 --json")
    assert specmdl.nmdl.pfa(fixed["delta"], 256, 2, 8) == pytest.approx(1e-6)
    delta = specmdl.Selector(LIBRARY, pfa=1e-3, noise="white", nonnegative=True).delta
    assert f"delta = {delta:.6g} nats" in run("threshold --pfa 1e-3 --library library.npz --nonnegative")


def test_help_and_demo_need_no_extras():
    code = (
        "import runpy, sys;"
        "extras = 'matplotlib scipy pandas xarray astropy rasterio h5py zarr'.split();"
        "sys.modules.update(dict.fromkeys(extras));"
        "runpy.run_module('specmdl')"
    )
    for arguments, status, text in (
        ("--help", 0, "reproduce"),
        ("demo gases -o out.csv", 0, "exactly the true one"),
        ("demo gases --plot out.png", 2, "pip install 'specmdl[plot]'"),
    ):
        done = subprocess.run(
            [sys.executable, "-c", code, *arguments.split()], capture_output=True, text=True
        )
        assert done.returncode == status
        assert text in done.stdout + done.stderr


def test_jasper_ridge(data):
    loadmat = pytest.importorskip("scipy.io").loadmat
    folder = data / "jasper_ridge"
    run("select --nonnegative -o out.npz", folder / "jasperRidge2_R198.mat", folder / "Jasper_GT.mat")
    reference = loadmat(folder / "Jasper_GT.mat")["A"].reshape(4, 100, 100).T
    assert np.sqrt(np.mean((load("out.npz").fractions - reference) ** 2)) < 0.055


def test_emit(data):
    paths = [
        data / "emit_chip" / name
        for name in ("emit20250324t221005_jpl_unmix_ex.hdr", "basic_endmember_library.csv")
    ]
    summary = run("select --nonnegative --groups -o out.hdr --json", *paths)
    assert sum(summary["status"][name] for name in ("optimal", "unproven", "unexplained")) == 100
    assert summary["n_channels"] == 244
    result, scene = load("out.hdr"), np.asarray(specmdl.read_spectra(paths[0]))
    assert_array_equal(result.selected[..., :3].sum(axis=-1) <= 1, True)
    assert_allclose(np.nansum(result.residuals(scene) ** 2, axis=-1), result.rss, rtol=1e-6)
    assert np.sqrt(result.rss.mean() / 244) < 0.03
    assert result.n_components.all()


def test_help_does_not_wait_for_numpy():
    code = "import sys; sys.modules['numpy'] = None; from specmdl.cli import main; main(['select', '--help'])"
    assert "--library-unit" in subprocess.check_output([sys.executable, "-c", code], text=True)
