"""The demonstrations find their truth, and the experiments show what the docs say."""

import csv
import json

import numpy as np
import pytest
from click.testing import CliRunner

from specmdl.cli import main
from specmdl.experiments import demos


def test_the_mixture_is_found():
    for gas in demos.gases().summary["gases"]:
        assert gas["selected"] == (gas["true_amount"] > 0)
        assert abs(gas["amount"] - gas["true_amount"]) <= 3 * gas["error"]


def test_the_plumes_are_found():
    summary = json.loads(CliRunner().invoke(main, "demo --json").stdout)
    assert summary["right_model"] > 0.98
    assert 0.5e-3 < summary["false_alarm_rate"] < 1.5e-3
    assert [gas["name"] for gas in summary["gases"] if gas["found"] > 1000] == ["gas A", "gas C", "gas E"]


@pytest.fixture
def reproduce(tmp_path):
    pytest.importorskip("matplotlib")

    def run(name):
        outcome = CliRunner().invoke(main, ["reproduce", name, "-o", str(tmp_path / "new")])
        assert "our own design" in outcome.stdout
        assert (tmp_path / "new" / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        with (tmp_path / "new" / f"{name}.csv").open() as file:
            return list(csv.DictReader(file))

    return run


def column(rows, name, **where):
    return np.array([float(row[name]) for row in rows if where.items() <= row.items()])


def test_both_tails_add_up_to_the_rate(reproduce):
    rows = reproduce("glrt")
    glrt, shaded = column(rows, "glrt"), column(rows, "delta_code_length") < column(rows, "delta")
    assert shaded[[0, 50, -1]].tolist() == [True, False, True]
    assert column(rows, "density")[shaded].sum() * (glrt[1] - glrt[0]) == pytest.approx(0.1, abs=0.006)


def test_nmdl_overfits_less_than_bic_and_aic(reproduce):
    rows = reproduce("criteria")
    nmdl, bic, aic = (column(rows, "correct_rate", criterion=name)[-1] for name in ("nMDL", "BIC", "AIC"))
    assert nmdl > bic > aic
    assert column(rows, "correct_rate", criterion="nMDL with exact search")[-1] > 0.99


def test_the_calibrated_rate_holds(reproduce):
    rows = [row for row in reproduce("false-alarms") if row["threshold"].startswith("calibrated")]
    np.testing.assert_allclose(column(rows, "obtained"), column(rows, "asked"), rtol=0.35)


def test_roc_curves_rise_above_chance(reproduce):
    rows = [row for row in reproduce("roc") if row["criterion"] == "thresholded nMDL"]
    weak, strong = (column(rows, "detection_rate", snr_db=level) for level in ("-18", "-12"))
    assert (np.diff(strong) >= 0).all()
    assert (strong > weak).all()
    assert (weak > column(rows, "false_alarm_rate", snr_db="-18")).all()
