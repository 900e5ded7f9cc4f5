"""What a selection shows of the fits that it stores."""

import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from specmdl import Library, Status
from specmdl.noise import WHITE, Noise
from specmdl.selection.packed import Packed
from specmdl.selection.result import Selection
from specmdl.selection.setup import Setup
from specmdl.spectra import Georeference

NAN = np.nan
LIBRARY = Library(
    {"a": [1, 0, 0, NAN], "b": [0, 1, 0, NAN], "c": [0, 0, 1, NAN], "dead": [0, 0, 0, NAN]},
    groups=["x", "y", "x", "z"],
)
SETUP = Setup(
    library=LIBRARY,
    always=(1,),
    baseline_terms=np.ones((1, 4)),
    channels=np.array([True, True, True, False]),
    groups=None,
    excluded={"dead": "it is all zero"},
    options={"criterion": "nmdl", "pfa": 0.01},
    delta=-2.5,
    noise=WHITE,
)
# Four spectra: with a and c, with nothing but b, without data, and with c.
PACKED = Packed(
    count=np.array([2, 0, 0, 1], np.uint16),
    index=np.array([0, 2, 2], np.uint16),
    amount=np.array([1.0, 5, 3]),
    error=np.array([0.1, 0.5, 0.3]),
    fixed_amounts=np.array([[10.0, 2], [20, 0], [0, 0], [40, -3]]),
    fixed_errors=np.array([[1.0, 0.2], [2, 0.4], [0, 0], [4, 0.6]]),
    code_length=np.array([-9, 0, NAN, -4]),
    rss=np.array([0.5, 0.25, NAN, 1]),
    status=np.array([0, 0, 2, 1], np.uint8),
    evidence=np.zeros((4, 0)),
    alignment=np.zeros((4, 0)),
    n_spikes=np.zeros((4, 0), np.uint16),
    misfit=np.zeros((4, 0)),
)


@pytest.fixture
def result():
    return Selection(PACKED, (2, 2), SETUP)


def test_dense_arrays(result):
    assert_array_equal(result.amounts, [[[1, 2, 5, 0], [0, 0, 0, 0]], [[NAN] * 4, [0, -3, 3, 0]]])
    assert_array_equal(result.errors, [[[0.1, 0.2, 0.5, 0], [0, 0.4, 0, 0]], [[NAN] * 4, [0, 0.6, 0.3, 0]]])
    assert_array_equal(result.selected, [[[1, 1, 1, 0], [0, 1, 0, 0]], [[0, 0, 0, 0], [0, 1, 1, 0]]])
    assert_array_equal(result.n_components, [[3, 1], [0, 2]])
    assert_array_equal(result.baseline, [[[10], [20]], [[NAN], [40]]])
    assert result.amounts is result.amounts


def test_fractions_of_empty_missing_and_cancelling_models(result):
    expected = [[[1 / 8, 2 / 8, 5 / 8, 0], [0, 0, 0, 0]], [[NAN] * 4, [0, NAN, NAN, 0]]]
    assert_array_equal(result.fractions, expected)


def test_groups_are_the_searchs_or_else_the_librarys(result):
    assert_array_equal(result.by_group()["x"], [[6, 0], [NAN, 3]])
    assert result[0, 0].by_group("fractions") == {"x": 0.75, "y": 0.25, "z": 0}
    own = Selection(PACKED, (4,), SETUP._replace(groups=("p", "p", "q", "q")))
    assert own[0].by_group() == {"p": 3, "q": 5}
    with pytest.raises(ValueError, match="no groups"):
        Selection(PACKED, (4,), SETUP._replace(library=Library(LIBRARY.spectra))).by_group()


def test_fitted_spectra_and_residuals(result):
    assert_array_equal(result.fitted()[0], [[11, 12, 15, NAN], [20, 20, 20, NAN]])
    assert np.isnan(result.fitted()[1, 0]).all()
    assert_array_equal(result.residuals(np.full((2, 2, 4), 12, np.uint8))[0, 0], [1, 0, -3, NAN])
    assert_array_equal(result[0, 0].fitted_components()["c"], [0, 0, 5, NAN])
    with pytest.raises(ValueError, match=r"\(2, 2, 4\)"):
        result.residuals(np.zeros(4))


def test_the_mean_of_blanks_is_part_of_the_fit():
    setup = SETUP._replace(noise=Noise("white", mean=np.array([1.0, 2, 3, 4])))
    assert_array_equal(Selection(PACKED, (4,), setup).fitted()[1], [21, 22, 23, NAN])


def test_one_spectrum_gives_scalars(result):
    one = result[1, 1]
    assert (one.shape, one.n_components, one.code_length, one.rss) == ((), 2, -4, 1)
    assert one.status is Status.UNPROVEN
    assert_array_equal(one.amounts, [0, -3, 3, 0])


@pytest.mark.parametrize("key", [1, np.s_[::-1, ::-1], np.s_[:, [1, 0, 1]], np.eye(2, dtype=bool), np.s_[:0]])
def test_indexing_agrees_with_numpy(result, key):
    for name in ("amounts", "errors", "selected", "baseline", "status"):
        assert_array_equal(getattr(result[key], name), getattr(result, name)[key])
    assert repr(result[key])


def test_evidence_must_be_asked_for(result):
    with pytest.raises(ValueError, match="evidence=True"):
        _ = result.evidence
    values = np.arange(16.0).reshape(4, 4)
    assert_array_equal(Selection(PACKED._replace(evidence=values), (2, 2), SETUP).evidence[1, 0], values[2])


def test_summary_and_repr(result):
    summary = json.loads(json.dumps(result.summary(), allow_nan=False))
    assert summary["status"] == {
        "optimal": 2,
        "unproven": 1,
        "no_data": 1,
        "too_few_channels": 0,
        "unexplained": 0,
    }
    assert summary["spectra_by_size"] == [0, 1, 1, 1]
    assert [(one["name"], one["count"]) for one in summary["components"]] == [("b", 3), ("c", 2), ("a", 1)]
    assert_allclose([one["mean_amount"] for one in summary["components"]], [-1 / 3, 4, 1])
    text = repr(result)
    for part in (
        "2 x 2 spectra: 3 channels",
        "66.67%",
        "1 without data",
        "pfa 0.01",
        "dead (it is all zero)",
    ):
        assert part in text
    assert "no component was found" in repr(result[1, 0])


def test_pickling(result):
    assert_array_equal(pickle.loads(pickle.dumps(result)).amounts, result.amounts)


def test_dataframe(result):
    pytest.importorskip("pandas")
    row = result.to_dataframe().loc[1, 1]
    assert row[["c", "c error", "baseline 0", "n_components", "status"]].tolist() == [3, 0.3, 40, 2, 1]
    named = Selection(PACKED, (4,), SETUP, spectrum_names=tuple("pqrs"))
    assert named[::-1].to_dataframe().loc["p", "c fraction"] == 5 / 8
    assert len(result[0, 0].to_dataframe()) == 1


def test_a_component_named_like_a_column_keeps_its_own():
    pytest.importorskip("pandas")
    setup = SETUP._replace(library=Library(LIBRARY.spectra, ["rss", "b", "b error", "d"]))
    row = Selection(PACKED, (4,), setup).to_dataframe().loc[0]
    assert row[["rss_1", "rss_2", "b error_1", "b error_2"]].tolist() == [1, 0.5, 5, 0.2]


def test_xarray():
    pytest.importorskip("xarray")
    place = Georeference(None, (30, 0, 1000, 0, -30, 5000))
    data = Selection(PACKED, (2, 2), SETUP, georeference=place).to_xarray()
    assert data.amounts.dims == ("y", "x", "component")
    assert data.amounts.sel(x=1045, y=4955, component="c") == 3
    assert data.group.values.tolist() == ["x", "y", "x", "z"]
    assert json.loads(data.specmdl_options) == SETUP.options
