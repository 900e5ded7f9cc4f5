"""Lazy results, on Dask's local schedulers and on a cluster."""

import os
import pickle
from functools import partial

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal

import specmdl
from oracles.runs import CENTRED, LIBRARY, Centred, assert_same, centre, scene, stopped_after, write_envi
from specmdl import blocks, pipeline
from specmdl.cli import main

dask, da, distributed = map(pytest.importorskip, ("dask", "dask.array", "distributed"))

CUBE = scene(11, 9)
OPTIONS = {"pfa": 1e-3, "baseline": 0, "groups": list("xxyzw")}
EXPECTED = specmdl.select(CUBE, LIBRARY, **OPTIONS)


@pytest.mark.parametrize("chunks", [-1, (4, 4, 5), ((1, 0, 7, 3), (8, 1), 24), (11, 1, -1)])
def test_any_chunks_give_the_same_result(chunks):
    cube = da.from_array(CUBE, chunks)
    lazy = specmdl.select(cube, LIBRARY, **OPTIONS)
    assert isinstance(lazy.amounts, da.Array)
    assert_same(lazy, EXPECTED, ["amounts", "status"])
    assert_same(lazy.compute(), EXPECTED)
    assert lazy.noise == EXPECTED.noise
    assert_same(centre(cube), centre(CUBE), CENTRED)


@pytest.mark.parametrize("shape", [(), (1,), (30,), (2, 3, 12), (0, 3)])
def test_any_leading_shape(shape):
    cube = scene(*shape)
    lazy, expected = specmdl.select(da.from_array(cube, 7), LIBRARY), specmdl.select(cube, LIBRARY)
    assert_array_equal(lazy.amounts, expected.amounts)
    assert_array_equal(lazy.rss, expected.rss)
    assert_same(lazy.compute(), expected)


def test_nothing_is_computed_until_it_is_needed():
    reads = []
    cube = da.from_array(CUBE, (2, 9, 24)).map_blocks(
        lambda x: (reads.append(1), x)[1], meta=CUBE[:0, :0, :0]
    )
    lazy = specmdl.select(cube, LIBRARY, noise="white", **OPTIONS)
    expected = specmdl.select(CUBE, LIBRARY, noise="white", **OPTIONS)
    fitted, groups, data = lazy.fitted(), lazy.by_group("fractions"), lazy.to_xarray()
    assert (lazy.shape, lazy.names, lazy.delta) == ((11, 9), LIBRARY.names, expected.delta)
    assert "11 x 9 spectra" in repr(lazy)
    assert not hasattr(lazy, "_repr_html_")
    assert isinstance(lazy, specmdl.Selection)
    assert not reads
    assert_array_equal(lazy.amounts[:2], expected.amounts[:2])
    assert len(reads) == 1
    dask.compute(lazy.amounts, lazy.errors)
    assert len(reads) == 1 + 6
    np.testing.assert_allclose(fitted, expected.fitted(), rtol=1e-12)
    assert_array_equal(groups["x"], expected.by_group("fractions")["x"])
    assert data.compute().identical(expected.to_xarray())
    assert lazy.summary() == expected.summary()
    assert_same(lazy[3], expected[3])
    assert_same(pickle.loads(pickle.dumps(lazy)), expected)


def test_the_sample_that_noise_is_learnt_from_does_not_depend_on_chunks():
    for item_ndim in (1, 2):
        found = blocks.sample(blocks.as_batch(da.from_array(CUBE, (4, 2, 5))), 7, item_ndim)
        assert_array_equal(found, blocks.sample(CUBE, 7, item_ndim))


def test_masks_types_and_sigmas():
    counts = np.ma.masked_invalid(CUBE * 1000).filled(-1).astype(">i4")
    counts, sigma = np.ma.masked_equal(counts, -1), np.random.default_rng(0).uniform(1, 2, CUBE.shape)
    expected = specmdl.select(counts, LIBRARY, noise=sigma)
    for noise in (sigma, da.from_array(sigma, 5)):
        assert_same(specmdl.select(da.from_array(counts, 4), LIBRARY, noise=noise).compute(), expected)
    assert_same(specmdl.select(counts, LIBRARY, noise=da.from_array(sigma, 5)), expected)


def test_unknown_chunks_are_refused():
    rows = da.from_array(CUBE[0], 3)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        specmdl.select(rows[rows[:, 0] > 0], LIBRARY)


def test_saving_and_resuming_with_other_chunks(tmp_path):
    specmdl.select(da.from_array(CUBE, 4), LIBRARY, **OPTIONS).save(tmp_path / "saved.nc")
    assert_same(specmdl.load(tmp_path / "saved.nc"), EXPECTED)
    options = {"out": tmp_path / "out.npz", "noise": "white"}
    with stopped_after(3):
        specmdl.select(da.from_array(CUBE, (1, 4, 24)), LIBRARY, **options)
    with pytest.raises(ValueError, match="the input differs"):
        specmdl.select(da.from_array(CUBE + 1, 4), LIBRARY, resume=True, **options)
    resumed = specmdl.select(da.from_array(CUBE, 4), LIBRARY, resume=True, **options)
    assert_same(resumed, specmdl.select(CUBE, LIBRARY, noise="white"))


def _threads_used(block, threads):
    return {"data": np.full(block.size // 24, threads)}


def test_a_task_takes_one_thread_unless_more_are_asked_for():
    for asked, used in ((None, 1), (3, 3)):
        job = pipeline.Job(_threads_used, Centred, None, 1e-6, threads=asked)
        assert (pipeline.run(job, blocks.as_batch(da.from_array(CUBE, 4))).data == used).all()


@pytest.fixture(scope="module")
def cluster():
    how = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard": False}}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **how) as started:
        yield started


def test_a_cluster_of_two_workers(cluster, tmp_path):
    cube = da.from_array(CUBE, (4, 4, 7))
    with distributed.Client(cluster):
        assert_same(specmdl.select(cube, LIBRARY, **OPTIONS).compute(), EXPECTED)
        assert_same(specmdl.select(cube, LIBRARY, **OPTIONS), EXPECTED, ["amounts"])
        assert_same(specmdl.select(cube, LIBRARY, out=tmp_path / "out.zarr", **OPTIONS), EXPECTED)
        assert_same(centre(cube, out=tmp_path / "out.hdr"), centre(CUBE), CENTRED)


def test_de_noising_on_a_cluster(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("specmdl.blocks.BLOCK_VALUES", 24 * 200)
    cube = scene(30, 20)
    with distributed.Client(cluster):
        found = specmdl.denoise(da.from_array(cube, 13), out=tmp_path / "out.npz")
    np.testing.assert_allclose(found.data, specmdl.denoise(cube).data, atol=1e-9)


def test_the_command_runs_on_a_scheduler_whose_workers_read_the_file(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("specmdl.blocks.BLOCK_VALUES", 24 * 500)
    write_envi(tmp_path / "in", np.nan_to_num(scene(60, 50), nan=-9), "bsq", "data ignore value = -9\n")
    np.save("library.npy", LIBRARY.spectra)
    before = cluster.scheduler.n_tasks
    for name, flags in (("here", ""), ("there", f"--scheduler {cluster.scheduler_address}")):
        outcome = CliRunner().invoke(main, f"select in.hdr library.npy --pfa 0.01 -o {name}.npz {flags}")
        assert outcome.exit_code == 0, outcome.output
    assert cluster.scheduler.n_tasks >= before + 6
    assert (tmp_path / "here.npz").read_bytes() == (tmp_path / "there.npz").read_bytes()


def test_workers_open_a_transposed_file_and_say_when_they_cannot(cluster, tmp_path, monkeypatch):
    h5py, cube = pytest.importorskip("h5py"), scene(60, 50)
    monkeypatch.setattr("specmdl.blocks.BLOCK_VALUES", 24 * 1000)
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file["cube"] = cube.transpose(1, 2, 0)
    spectra = specmdl.read_spectra(tmp_path / "in.h5", spectral_axis=-1).transposed((2, 0, 1)).on_dask()
    with distributed.Client(cluster):
        assert_same(specmdl.select(spectra, LIBRARY).compute(), specmdl.select(cube, LIBRARY))
        (tmp_path / "in.h5").unlink()
        with pytest.raises(ValueError, match=r"on a worker.*no such file"):
            specmdl.select(spectra, LIBRARY).compute()


class _Counted:
    """Notes each process that unpickles it."""

    def __init__(self, log):
        self.log = log

    def __setstate__(self, state):
        self.log = state["log"]
        with self.log.open("a") as file:
            print(os.getpid(), file=file)

    def __call__(self, block, threads):
        return {"data": block.reshape(-1, 24)}


def test_a_job_goes_to_each_worker_once(cluster, tmp_path):
    job = pipeline.Job(_Counted(tmp_path / "log"), Centred, np.zeros(24), 1e-6)
    with distributed.Client(cluster):
        lazy = pipeline.run(job, blocks.as_batch(da.from_array(scene(40, 9), (1, 9, 24))))
        assert_array_equal(lazy.compute().data, scene(40, 9))
    workers = [pid for pid in (tmp_path / "log").read_text().split() if int(pid) != os.getpid()]
    assert len(workers) == len(set(workers)) > 0


def _fatal_once(marker, chunk, block_id=None):
    # The log shows that the run proper is under way, and not the pass that checks the input.
    if block_id[0] == 7 and any(marker.parent.glob("*/log")) and not marker.exists():
        marker.touch()
        os._exit(1)
    return chunk


def test_a_worker_that_dies_changes_nothing(cluster, tmp_path):
    cube = da.from_array(CUBE, (1, 9, 24)).map_blocks(
        partial(_fatal_once, tmp_path / "died"), meta=CUBE[:0, :0, :0]
    )
    with distributed.Client(cluster):
        result = specmdl.select(cube, LIBRARY, noise="white", out=tmp_path / "out.npz")
    assert (tmp_path / "died").exists()
    assert_same(result, specmdl.select(CUBE, LIBRARY, noise="white"))


def test_a_group_of_blocks_carries_only_its_own_tasks(tmp_path, monkeypatch):
    monkeypatch.setattr("specmdl.pipeline.schedulers.threads", lambda: 1)
    sizes = []

    def scheduler(graph, keys, **_):
        sizes.append(len(graph if hasattr(graph, "keys") else graph.__dask_graph__()))
        return dask.get(graph, keys)

    with dask.config.set(scheduler=scheduler):
        specmdl.select(da.from_array(scene(100), (1, -1)), LIBRARY, noise="white", out=tmp_path / "a.npz")
    assert len(sizes) >= 25
    assert max(sizes) < 30
