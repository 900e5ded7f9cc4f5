"""Runs into a file, for selection and for a job that gives a cube."""

import io
import math
import sys
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import specmdl
from oracles.runs import AXIS, CENTRED, LIBRARY, Centred, assert_same, centre, scene, write_envi
from specmdl import blocks, pipeline

ENDINGS = [".npz", ".hdr", ".tif", ".nc", ".zarr", ".fits"]
CUBE = scene(11, 9)
MAP_INFO = "map info = {UTM, 1, 1, 500000, 4000000, 30, 30, 11, North, WGS-84}\n"


@pytest.mark.parametrize("shape", [(), (7,), (5, 4), (3, 1, 4), (2, 3, 2, 3), (0, 4)])
def test_spans_cover_the_pixels_in_order_from_any_start(shape):
    pixels = np.arange(math.prod(shape)).reshape(shape)
    for size in range(1, 20):
        for start in range(pixels.size + 1):
            covered = []
            for span in blocks.spans(shape, size, start):
                covered += pixels[span.box].ravel().tolist()
                assert covered[span.start - span.stop :] == list(range(span.start, span.stop))
                assert span.stop - span.start <= size
            assert covered == list(range(start, pixels.size))
        assert all(pixels[box].ndim <= 2 for box in blocks.cuts(shape, size))


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("shape", [(11, 9), (2, 70), (2, 3, 5), (45,), ()])
def test_a_selection_into_a_file_is_the_one_in_memory(tmp_path, ending, shape):
    cube, options = scene(*shape), {"baseline": 1, "always": "b", "noise": "white"}
    expected = specmdl.select(cube, LIBRARY, **options)
    assert_same(specmdl.select(cube, LIBRARY, out=tmp_path / f"out{ending}", **options), expected)
    assert_same(specmdl.load(tmp_path / f"out{ending}"), expected)
    assert not list(tmp_path.glob("*unfinished"))


def test_csv_and_sigmas_for_each_sample(tmp_path):
    sigma = np.random.default_rng(0).uniform(1, 2, CUBE.shape)
    specmdl.select(CUBE, LIBRARY, noise=sigma, out=tmp_path / "out.csv")
    table = np.loadtxt(tmp_path / "out.csv", delimiter=",", skiprows=1)
    assert_array_equal(table[:, :2], list(np.ndindex(11, 9)))
    assert_array_equal(table[:, 2:7], specmdl.select(CUBE, LIBRARY, noise=sigma).amounts.reshape(-1, 5))


@pytest.mark.parametrize("ending", [*ENDINGS, ".npy"])
def test_a_cube_is_written_as_spectra_that_can_be_read_again(tmp_path, ending):
    cube = specmdl.read_spectra(write_envi(tmp_path / "in", CUBE, extra=MAP_INFO))
    expected, path = centre(cube), tmp_path / f"out{ending}"
    assert_allclose(expected.data, CUBE - np.nan_to_num(CUBE).mean(axis=(0, 1)), atol=1e-3)
    assert_same(centre(cube, out=path), expected, CENTRED)
    assert_same(specmdl.load(path), expected, CENTRED)
    again = specmdl.read_spectra(path)
    assert_array_equal(again, expected.data)
    if ending != ".npy":
        assert_array_equal(again.axis, AXIS)
        assert again.unit == "nm"
    if ending in (".hdr", ".tif", ".nc", ".zarr"):
        assert again.georeference.transform == cube.georeference.transform


@pytest.mark.parametrize("ending", [*ENDINGS, ".npy"])
def test_pixels_of_two_axes_and_results_too_large_to_read(tmp_path, ending, monkeypatch):
    monkeypatch.setattr("specmdl.io.results.record.MOST_BYTES_READ", 100)
    cube = scene(5, 6, 4)
    centre(cube, item_ndim=2, out=tmp_path / f"out{ending}")
    loaded = specmdl.load(tmp_path / f"out{ending}")
    assert loaded.shape == (5, 6)
    assert blocks.mapping_of(loaded.data) is not None
    assert_same(loaded, centre(cube, item_ndim=2), CENTRED)
    assert_array_equal(loaded[1:, 2].data, loaded.data[1:, 2])


def test_a_large_selection_stays_in_its_file(tmp_path, monkeypatch):
    monkeypatch.setattr("specmdl.io.results.record.MOST_BYTES_READ", 100)
    result = specmdl.select(CUBE, LIBRARY, out=tmp_path / "out.npz")
    assert blocks.files_of(result.rss) == (tmp_path / "out.npz",)
    assert_same(result[4:, ::2], specmdl.select(CUBE, LIBRARY)[4:, ::2])
    with np.load(tmp_path / "out.npz") as archive:
        assert_array_equal(archive["rss"], result.rss)


def test_an_output_is_refused_before_any_work(tmp_path):
    np.save(tmp_path / "in.npy", CUBE)
    (tmp_path / "mine.npz").write_text("mine")
    for out, options, message in [
        ("mine.npz", {}, "exists"),
        ("mine.npz", {"resume": True}, "exists"),
        ("in.npy", {"overwrite": True}, "would change the input"),
        ("other.npy", {}, "one cube of spectra"),
        ("out.xlsx", {}, "does not end as"),
        ("missing/out.npz", {}, "no folder"),
    ]:
        with pytest.raises(ValueError, match=message):
            specmdl.select(
                np.load(tmp_path / "in.npy", mmap_mode="r"), LIBRARY, out=tmp_path / out, **options
            )
    with pytest.raises(ValueError, match="needs out="):
        specmdl.select(CUBE, LIBRARY, resume=True)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["in.npy", "mine.npz"]
    assert (tmp_path / "mine.npz").read_text() == "mine"


def test_an_open_hdf5_or_zarr_array_is_read_in_blocks_and_never_replaced(tmp_path):
    h5py, zarr = map(pytest.importorskip, ("h5py", "zarr"))
    with h5py.File(tmp_path / "in.nc", "w") as file:
        arrays = {
            "in.nc": file.create_dataset("cube", data=CUBE, chunks=(4, 4, 5)),
            "in.zarr": zarr.create_array(tmp_path / "in.zarr", data=CUBE, chunks=(4, 4, 5)),
        }
        for name, array in arrays.items():
            assert_same(specmdl.select(array, LIBRARY), specmdl.select(CUBE, LIBRARY))
            with pytest.raises(ValueError, match="would change the input"):
                specmdl.select(array, LIBRARY, out=tmp_path / name, overwrite=True)


def test_no_spectra(tmp_path):
    for ending in (".npz", ".nc", ".zarr", ".fits"):
        specmdl.select(CUBE[:0], LIBRARY, out=tmp_path / f"out{ending}")
        assert specmdl.load(tmp_path / f"out{ending}").amounts.shape == (0, 9, 5)


def test_the_next_block_is_read_while_one_is_computed():
    second_was_read, seen = threading.Event(), []

    class Stored:
        shape, dtype = CUBE.shape, CUBE.dtype

        def __getitem__(self, index):
            if index[0].start:
                second_was_read.set()
            return CUBE[index]

    def apply(block, threads):
        seen.append(second_was_read.wait(30))
        return {"data": block.reshape(-1, 24)}

    result = pipeline.run(pipeline.Job(apply, Centred, None, 1e-6), specmdl.Spectra(Stored()))
    assert seen[0]
    assert_array_equal(result.data, CUBE)


@pytest.mark.parametrize(
    ("slab_rows", "expected"), [(99, [(0, 4), (4, 8), (8, 11)]), (3, [(0, 3), (3, 6), (6, 9), (9, 11)])]
)
def test_tall_chunks_are_unpacked_once_if_they_fit(monkeypatch, slab_rows, expected):
    monkeypatch.setattr(blocks, "_SLAB_BYTES", CUBE[0].nbytes * slab_rows)
    reads = []

    class Stored:
        shape, dtype, chunks = CUBE.shape, CUBE.dtype, (4, 3, 24)

        def __getitem__(self, index):
            reads.append((index[0].start, index[0].stop))
            return CUBE[index]

    selector = specmdl.Selector(LIBRARY)
    assert_same(selector.select(Stored()), selector.select(CUBE))
    assert reads == expected


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_rate_and_time_left_on_a_terminal(tmp_path, monkeypatch, is_terminal):
    class Screen(io.StringIO):
        def isatty(self):
            return is_terminal

    monkeypatch.setattr(sys, "stderr", screen := Screen())
    monkeypatch.setattr("specmdl.pipeline.progress._QUIET_SECONDS", -1)
    specmdl.select(CUBE, LIBRARY, out=tmp_path / "out.npz")
    text = screen.getvalue()
    assert all(part in text for part in ("/99", "00:00<", "spectra/s")) if is_terminal else not text


@pytest.mark.parametrize("flag", ["resume", "overwrite"])
def test_a_number_is_no_flag(tmp_path, flag):
    with pytest.raises(TypeError, match=f"{flag} is 1; give True or False"):
        specmdl.select(scene(2), LIBRARY, out=tmp_path / "out.npz", **{flag: 1})
    with pytest.raises(TypeError, match="overwrite is 'no'; give True or False"):
        specmdl.select(scene(2), LIBRARY).save(tmp_path / "out.npz", overwrite="no")
