"""Figures show the result's own numbers."""

import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import specmdl
from specmdl import plots

pytest.importorskip("matplotlib").use("agg")
pyplot = pytest.importorskip("matplotlib.pyplot")

RNG = np.random.default_rng(0)
LIBRARY = specmdl.Library(
    RNG.random((4, 30)), ["$x{$", "_a,b", "=1+1", "absent"], axis=np.arange(30), unit="nm"
)
CUBE = RNG.uniform(1, 2, (4, 5, 3)) @ LIBRARY.spectra[:3]
CUBE[1, 2] = np.nan


@pytest.fixture(scope="module")
def result():
    return specmdl.select(CUBE, LIBRARY, baseline=0, evidence=True, noise="white")


def drawn(figure):
    figure.savefig(io.BytesIO(), format="raw", dpi=20)
    pyplot.close(figure)
    return figure.axes


def shown(axes):
    return axes.images[0].get_array().filled(np.nan)


def test_maps_of_what_was_found(result):
    panels = drawn(result.plot())
    assert [axes.get_title() for axes in panels] == [r"\$x{\$", "_a,b", "=1+1", "number of components"]
    assert_array_equal(shown(panels[1]), result.amounts[..., 1])
    assert_array_equal(shown(panels[3])[1], [3, 3, np.nan, 3, 3])


def test_maps_of_chosen_components(result):
    (axes,) = drawn(plots.evidence(result, ["absent"]))
    assert_array_equal(shown(axes), result.evidence[..., 3])
    with pytest.raises(ValueError, match="no spectrum named 'nothing'"):
        plots.amounts(result, ["nothing"])


def test_a_series_is_drawn_as_traces(result):
    assert_array_equal(drawn(plots.amounts(result[0]))[2].lines[0].get_ydata(), result.amounts[0, :, 2])


def test_one_spectrum(result):
    one = result[0, 0]
    top, bottom = drawn(one.plot(CUBE[0, 0]))
    labels = [text.get_text().partition(":")[0] for text in top.get_legend().get_texts()]
    assert labels == ["spectrum", "model", "baseline", r"\$x{\$", "_a,b", "=1+1"]
    assert_array_equal(top.lines[-1].get_ydata(), one.amounts[2] * LIBRARY.spectra[2])
    assert_array_equal(bottom.lines[-1].get_ydata(), one.residuals(CUBE[0, 0]))
    assert bottom.get_xlabel() == "wavelength (nm)"
    assert len(drawn(one.plot())) == 1


def test_nothing_to_show(result):
    assert drawn(result[1, 2].plot(CUBE[1, 2]))[0].get_title() == "not fitted: no data"
    assert len(drawn(specmdl.select(np.zeros((2, 2, 30)), LIBRARY).plot())) == 5
    with pytest.raises(ValueError, match="index the result"):
        result[None].plot()


@pytest.fixture(scope="module")
def twins():
    """A selector, and a spectrum that cannot tell two of its candidates apart."""
    rows = LIBRARY.spectra
    library = specmdl.Library([rows[0], rows[1], rows[1] + 0.004 * rows[2], rows[3]], ["a", "$x{", "b", "c"])
    spectrum = rows[0] + rows[1] + np.random.default_rng(1).normal(0, 0.01, 30)
    return specmdl.Selector(library), spectrum


def test_code_length_against_size(twins):
    selector, spectrum = twins
    explanation = selector.explain(spectrum)
    (panel,) = drawn(explanation.plot())
    leaders = [0, *(models[0].code_length for models in explanation.by_size.values())]
    assert_array_equal(panel.lines[0].get_ydata(), np.array(leaders) - explanation.best.code_length)
    assert panel.lines[-1].get_xydata().tolist() == [[2, 0]]
    assert r"\$x{" in panel.get_title()
    assert drawn(selector.explain(np.zeros(30)).plot())[0].lines[-1].get_xydata().tolist() == [[0, 0]]


def test_shifts_and_spikes_are_summarised_and_drawn():
    x, shifts = np.arange(200), np.array([-1, 0.5, 1, 2.4])
    library = np.exp(-(((x - np.array([[60], [130]])) / 6) ** 2))
    spectra = np.exp(-(((x - 60 - shifts[:, None]) / 6) ** 2)) + np.random.default_rng(2).normal(
        0, 0.003, (4, 200)
    )
    spectra[1, [20, 170]] += 1
    result = specmdl.select(spectra, library, shift="shift", max_shift=2, reject_spikes=True, noise="white")
    summary = result.summary()
    assert summary["shift"] == pytest.approx({"median": 0.75, "low": -1, "high": 2, "at_limit": 1}, abs=0.02)
    assert summary["spikes"] == {
        "channels": result.n_spikes.sum(),
        "spectra": np.count_nonzero(result.n_spikes),
    }
    assert "1 ended at the limit of 2: raise max_shift" in repr(result)
    *_, shift, spikes = drawn(result.plot())
    assert_array_equal(shift.lines[0].get_ydata(), result.shift)
    assert spikes.lines[0].get_ydata()[1] >= 2
    assert "shift 1.0" in drawn(result[2].plot())[0].get_title()


def test_a_summary_does_not_depend_on_its_pieces(result, monkeypatch):
    whole = result.summary()
    monkeypatch.setattr("specmdl.result.PIECE_VALUES", 30)
    pieced = result.summary()
    assert pieced.pop("components") == [pytest.approx(one) for one in whole.pop("components")]
    assert pieced == whole


@pytest.mark.parametrize("is_lazy", [False, True])
def test_results_of_xarray_input_are_drawn(result, is_lazy):
    cube = pytest.importorskip("xarray").DataArray(CUBE, dims=("y", "x", "band"))
    labelled = specmdl.select(cube.chunk(y=2) if is_lazy else cube, LIBRARY, baseline=0, noise="white")
    assert_array_equal(shown(drawn(plots.amounts(labelled))[1]), result.amounts[..., 1])
    assert shown(drawn(plots.n_components(labelled))[0])[0, 0] == 3
    assert drawn(plots.spectrum(labelled[0, 0], cube[0, 0]))[0].get_title().startswith("3 of 4")


def test_the_rival_of_a_doubtful_component_is_named(twins):
    selector, spectrum = twins
    ((name, rival),) = selector.explain(spectrum).rivals.items()
    for shaped in (spectrum, spectrum[None]):
        result = selector.select(shaped)
        assert f"{name} is doubtful: {rival} in its place" in repr(result)
        assert result.summary()["rivals"][name]["rival"] == rival
        labels = [text.get_text() for text in drawn(plots.spectrum(result))[0].get_legend().get_texts()]
        assert [label for label in labels if "\nor " in label] == [labels[-1]]
    assert "doubtful" not in repr(selector.select([spectrum, spectrum]))


def test_groups_are_shown_in_place_of_their_members():
    scene = 0.3 * LIBRARY.spectra[[[0, 1], [1, 1]]] + 0.5 * LIBRARY.spectra[2]
    result = specmdl.select(scene, LIBRARY, groups=["soil", "soil", "leaf", "road"], shade=0, noise="white")
    groups = {one["name"]: (one["share"], one["mean_amount"]) for one in result.summary()["groups"]}
    assert groups == {"soil": pytest.approx((1, 0.3)), "leaf": pytest.approx((1, 0.5))}
    assert "soil" in repr(result)
    panels = drawn(result.plot())
    assert [axes.get_title() for axes in panels] == ["soil", "leaf", "number of components", "shade"]
    assert shown(panels[0]) == pytest.approx(0.3)
    assert shown(panels[3]) == pytest.approx(0.2)
