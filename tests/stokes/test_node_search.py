import numpy as np
import pytest

import specmdl
from oracles import toy_inverter as toy
from specmdl import stokes
from specmdl.stokes import splines

NODES = {"temperature": range(1, 8), "field": range(1, 5)}
RANDOM = np.random.default_rng(0)
TRUE = {"temperature": RANDOM.integers(1, 6, 60), "field": RANDOM.integers(1, 4, 60)}
OBSERVED = toy.simulate(**TRUE)


def select(observed=OBSERVED, inverter=None, **options):
    return stokes.select_nodes(observed, inverter or toy.Toy(), **{"nodes": NODES} | options)


@pytest.fixture(scope="module")
def chosen():
    return select()


@pytest.fixture(scope="module")
def grid():
    return select(search="grid")


def test_the_true_counts_are_found(chosen):
    assert np.all([chosen.nodes[name] == TRUE[name] for name in TRUE], axis=0).mean() >= 0.9
    assert np.median(chosen.noise) == pytest.approx(1e-3, rel=0.1)


def test_the_joint_search_matches_the_grid_with_a_third_of_the_work(chosen, grid):
    assert (grid.n_inversions == 28).all()
    assert chosen.n_inversions.mean() <= 28 / 3
    assert (chosen.total_bits <= grid.total_bits + 5).mean() >= 0.95


def test_predictions_save_inversions_and_lose_nothing(chosen, grid):
    guided = select(OBSERVED[:30], toy.PredictingToy())
    assert guided.n_inversions.mean() < 0.6 * chosen.n_inversions[:30].mean()
    np.testing.assert_allclose(guided.total_bits, grid.total_bits[:30], atol=0.01)


def test_a_warm_start_hides_no_freedom(grid):
    """Each model of the search is as long as a fit with its counts from the guess."""
    tried = grid[:5].tried
    for turn in range(28):
        nodes = {name: counts[:, turn] for name, counts in tried.nodes.items()}
        cold = stokes.invert(OBSERVED[:5], toy.Toy(), nodes=nodes)
        np.testing.assert_allclose(tried.total_bits[:, turn], cold.total_bits, rtol=1e-6)


def test_the_winner_is_the_shortest_model_tried(chosen):
    np.testing.assert_allclose(chosen.total_bits, np.nanmin(chosen.tried.total_bits, axis=-1))
    np.testing.assert_allclose(toy.synthesize(chosen.atmosphere), chosen.fit, atol=1e-6)


def test_lengths_are_those_of_compare():
    fit = stokes.invert(
        OBSERVED, toy.Toy(), nodes={"temperature": 3, "field": 2}, sigma=1e-3, code="gaussian"
    )
    ranking = specmdl.compare(OBSERVED, [fit.fit], [5], sigma=1e-3, stokes=True)
    np.testing.assert_allclose(fit.total_bits, ranking.total_bits[:, 0])


def test_the_papers_scans_judge_temperature_by_intensity_alone():
    observed = toy.simulate([3], [2], noise=1e-4)[0]
    result = select(observed, search="scan", code="threshold")
    assert result.tried.nodes["temperature"][::2].tolist() == [*range(1, 8), 3, 3, 3, 3]
    assert result.nodes == {"temperature": 3, "field": 2}
    for quantity, limits in (("temperature", [0.02, np.inf]), ("field", [0.02, 0.1])):
        counts, _, data = result.curve(quantity)
        for count, bits in zip(counts, data, strict=True):
            nodes = {"temperature": 3, "field": 1, quantity: count}
            error = np.abs(stokes.invert(observed, toy.Toy(), nodes=nodes).fit / observed - 1)[[0, 3]]
            assert bits == 32 * (error > np.array(limits)[:, None]).sum()


def test_the_default_code_does_not_spend_nodes_on_model_error():
    drift = 0.02 * np.sin(np.arange(toy.CHANNELS) / 2.5 + RANDOM.uniform(0, 7, (20, 1, 1)))
    observed = toy.simulate([1] * 20, [1] * 20) + drift
    assert np.median(select(observed, sigma=1e-3).nodes["temperature"]) == 1
    assert np.median(select(observed, sigma=1e-3, code="gaussian").nodes["temperature"]) >= 6


def test_a_region_gets_the_counts_with_the_shortest_sum(grid):
    labels = np.where(TRUE["temperature"] > 2, "deep", "flat")
    result = select(regions=labels)
    for label in ("deep", "flat"):
        best = grid.tried.total_bits[labels == label].sum(axis=0).argmin()
        for name in NODES:
            assert set(result.nodes[name][labels == label]) == {grid.tried.nodes[name][0, best]}
    assert np.unique(select(OBSERVED[:8], regions=True).nodes["field"]).size == 1


@pytest.mark.parametrize("rubbish", [0.0, np.nan])
@pytest.mark.parametrize("search", ["joint", "scan", "grid"])
def test_a_failed_fit_never_wins(rubbish, search):
    class Fragile(toy.Toy):
        def invert(self, observed, nodes, start, sigma):
            inversion = super().invert(observed, nodes, start, sigma)
            inversion.profiles[(nodes["temperature"] == 2) | (observed[:, 1, 0] == 7)] = rubbish
            return inversion

    observed = toy.simulate([2] * 3, [2] * 3)
    observed[1, 1, 0] = 7
    result = select(observed, Fragile(), search=search)
    assert result.status.tolist() == [0, stokes.FitStatus.FAILED, 0]
    assert result.nodes["temperature"].tolist() == [3, 0, 3]
    assert np.isnan(result.fit[1]).all()
    assert list(result.failures) == [(1,)]


def test_bad_pixels_get_a_status_and_leave_the_others_alone(chosen):
    observed = OBSERVED[:6].copy()
    observed[0], observed[1], observed[2, 0, 3], observed[3, :, 2:] = np.nan, 0, np.inf, np.nan
    observed[4, 0, 10:14] = np.nan
    result = select(observed)
    assert result.status.tolist() == [2, 2, 2, 3, 0, 0]
    assert np.isnan(result.total_bits[:4]).all()
    assert result.nodes["temperature"][4] == TRUE["temperature"][4]
    assert result.total_bits[5] == chosen.total_bits[5]


def test_q_and_u_of_zeros_were_not_measured():
    zeros, missing = OBSERVED[:3].copy(), OBSERVED[:3].copy()
    zeros[:, 1:3], missing[:, 1:3] = 0, np.nan
    np.testing.assert_array_equal(select(zeros).total_bits, select(missing).total_bits)


def test_shapes_units_and_sigmas(chosen):
    cube = select(3e4 * OBSERVED[:6].reshape(2, 3, 4, -1), continuum=3e4)
    assert cube.atmosphere.temperature.shape == (2, 3, 61)
    np.testing.assert_allclose(cube.total_bits.ravel(), chosen.total_bits[:6])
    np.testing.assert_allclose(cube.fit[1, 2], 3e4 * chosen.fit[5])
    one = select(OBSERVED[0])
    assert isinstance(one.nodes["field"], int)
    assert "temperature" in repr(one)
    assert select(OBSERVED[:0]).total_bits.shape == (0,)
    noisier = select(OBSERVED[:2], sigma=np.array([1e-3, 1.0])[:, None, None])
    assert noisier.nodes["temperature"].tolist() == [TRUE["temperature"][0], 1]
    assert (select(OBSERVED[:5], sigma=[1e-3, 1e-3, 1e-3, np.inf]).nodes["field"] == 1).all()


@pytest.mark.parametrize("ending", ["npz", "fits", "nc"])
def test_results_come_back_from_files(chosen, tmp_path, ending):
    chosen.save(tmp_path / f"nodes.{ending}")
    loaded = specmdl.load(tmp_path / f"nodes.{ending}")
    assert loaded.summary() == chosen.summary()
    np.testing.assert_array_equal(loaded.atmosphere.field, chosen.atmosphere.field)
    np.testing.assert_array_equal(loaded.tried.total_bits, chosen.tried.total_bits)


def test_an_interrupted_run_resumes(tmp_path):
    class Interrupted(toy.Toy):
        pixels, limit = 0, 100

        def invert(self, observed, nodes, start, sigma):
            Interrupted.pixels += len(observed)
            if Interrupted.pixels > Interrupted.limit:
                raise KeyboardInterrupt
            return super().invert(observed, nodes, start, sigma)

    observed = np.tile(OBSERVED, (3, 1, 1))
    options = {"nodes": {"temperature": 2}, "threads": 1, "out": tmp_path / "fit.npz"}
    with pytest.raises(KeyboardInterrupt):
        stokes.invert(observed, Interrupted(), **options)
    Interrupted.pixels, Interrupted.limit = 0, 179
    resumed = stokes.invert(observed, Interrupted(), resume=True, **options)
    np.testing.assert_array_equal(
        resumed.fit, stokes.invert(observed, toy.Toy(), nodes={"temperature": 2}).fit
    )


def test_dask_input_gives_the_same_result(chosen):
    import dask.array

    lazy = select(dask.array.from_array(OBSERVED[:6], chunks=(4, 4, -1)))
    np.testing.assert_array_equal(lazy.total_bits.compute(), chosen.total_bits[:6])
    assert lazy.to_xarray()["temperature"].dims[-1] == "depth"


def test_counts_that_the_inverter_lacks_are_rounded_down_and_reported():
    inverter = toy.Toy()
    inverter.allowed_counts = (1, 2, 3, 4, 7)
    with pytest.warns(UserWarning, match="5 becomes 4"):
        assert stokes.invert(OBSERVED[0], inverter, nodes={"temperature": 5}).nodes == {"temperature": 4}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"nodes": {"temprature": range(3)}}, "did you mean temperature"),
        ({"nodes": {"temperature": 3}}, "no choice"),
        ({"nodes": {"temperature": []}}, "at least one"),
        ({"nodes": {"temperature": [1.5, 2]}}, "whole number"),
        ({"nodes": {"temperature": [1, 2.5]}}, "whole number"),
        ({"nodes": {"field2": [1, 2]}}, "second component"),
        ({"observed": OBSERVED[:, :3]}, "I, Q, U and V"),
        ({"inverter": "sir.x"}, "LteInverter"),
        ({"sigma": 0}, "positive"),
        ({"sigma": np.ones(7)}, "shape"),
        ({"regions": [1, 2]}, "pixels"),
        ({"search": "all"}, "joint"),
        ({"threshold": 0.1}, "threshold code"),
    ],
)
def test_bad_arguments_are_explained(options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        select(**options)


@pytest.mark.parametrize("count", range(1, 9))
def test_the_basis_spans_the_not_a_knot_splines(count):
    both = np.hstack([splines.basis(toy.LOG_TAU, count), toy.spline(count)])
    assert np.linalg.matrix_rank(both, tol=1e-9) == splines.freedom(toy.LOG_TAU, [count]) == count


def test_cycles_at_other_depths_add_freedom():
    assert splines.freedom(toy.LOG_TAU, [2, 3, 4]) == 4
    assert splines.freedom(toy.LOG_TAU, [5, 6]) == 7


def test_figures_show_the_result(chosen):
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    figure = chosen[3].plot(OBSERVED[3])
    np.testing.assert_array_equal(figure.subfigs[0].axes[3].lines[1].get_ydata(), chosen.fit[3, 3])
    assert figure.subfigs[2].axes[0].lines[2].get_xdata() == chosen.nodes["temperature"][3]
    cube = select(OBSERVED[:6].reshape(2, 3, 4, -1))
    images = [panel.images[0].get_array() for panel in cube.plot().axes if panel.images]
    np.testing.assert_array_equal(images[-1], cube.nodes["field"])
    plt.close("all")
