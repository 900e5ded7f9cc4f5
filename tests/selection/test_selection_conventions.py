"""Shapes, types and layouts of the input, and independence of threads and batches."""

import multiprocessing
import pickle
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import pytest

import specmdl
from oracles import scenes
from oracles.subsets import Problem, assert_agrees

LIBRARY = scenes.bands(7, 40)
SPECTRA = scenes.mixtures(LIBRARY, 60)
PER_COMPONENT = ("selected", "amounts", "errors")
PER_SPECTRUM = ("n_components", "code_length", "rss", "status")


def assert_identical(result, expected, rows=...):
    for name in PER_COMPONENT + PER_SPECTRUM:
        np.testing.assert_array_equal(getattr(result, name), getattr(expected, name)[rows], name)


def unaligned(array):
    moved = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    assert not moved.flags.aligned
    return moved


def in_records(array):
    records = np.zeros(array.shape, [("flag", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


LAYOUTS = {
    "swapped bytes": lambda array: array.astype(array.dtype.newbyteorder()),
    "fortran": np.asfortranarray,
    "every other channel": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    "every other row": lambda array: np.repeat(array, 2, axis=0)[::2],
    "negative strides": lambda array: np.flip(np.flip(array).copy()),
    "unaligned": unaligned,
    "odd strides": in_records,
    "read-only": lambda array: np.broadcast_to(array, array.shape),
    "nothing masked": np.ma.masked_array,
}


@pytest.mark.parametrize("shape", [(), (1,), (6, 10), (2, 1, 5, 3), (0,), (3, 0)])
def test_results_keep_the_leading_shape(shape):
    rows = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    result = specmdl.select(SPECTRA[rows], LIBRARY, baseline=1)
    for name in PER_COMPONENT + PER_SPECTRUM:
        assert np.shape(getattr(result, name)) == shape + (7,) * (name in PER_COMPONENT), name
    assert result.selected.dtype == bool
    assert result.baseline.shape == (*shape, 2)
    assert result.fitted().shape == (*shape, 40)
    assert "object at 0x" not in repr(result)
    assert_identical(result, specmdl.select(SPECTRA, LIBRARY, baseline=1), rows)


def test_one_spectrum_gives_scalars():
    result = specmdl.select(SPECTRA[0], LIBRARY)
    assert all(np.isscalar(getattr(result, name)) for name in PER_SPECTRUM)


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", "i2", "u2", ">i2", "i4", "u8", "f2", "f4", ">f4", "g"])
def test_any_real_type(dtype):
    spectra = np.clip(20 * SPECTRA + 20, 0, 127).round().astype(dtype)
    spectra[:, 0], spectra[:, 1] = 0, 1  # no spectrum is flat, even as booleans
    problem = Problem(spectra.astype(float), LIBRARY, baseline=0)
    assert_agrees(
        specmdl.select(spectra, LIBRARY, baseline=0, noise="white"), problem.answer(problem.exact())
    )


def test_integer_mixtures_are_exact():
    library, amounts = (1e8 * LIBRARY).astype(int), (10 * scenes.amounts(30, 7)).astype(int)
    library[6] //= 10**8  # below the rounding level of float32
    np.testing.assert_array_equal(specmdl.select(amounts @ library, library).selected, amounts != 0)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout(layout, dtype):
    cube, library, arrange = SPECTRA.reshape(6, 10, 40).astype(dtype), LIBRARY.astype(dtype), LAYOUTS[layout]
    expected = specmdl.select(cube, library)
    assert_identical(specmdl.select(arrange(cube), arrange(library)), expected)
    assert_identical(specmdl.select(arrange(cube[0]), library), expected, 0)
    assert_identical(specmdl.select(arrange(cube[0, 0]), library), expected, (0, 0))


def test_lists_and_broadcast_rows():
    expected = specmdl.select(SPECTRA, LIBRARY)
    assert_identical(specmdl.select(SPECTRA.tolist(), LIBRARY.tolist()), expected)
    assert_identical(specmdl.select(np.broadcast_to(SPECTRA[3], (50, 40)), LIBRARY), expected, [3] * 50)


def test_memory_maps_and_lazy_files(tmp_path):
    cube, path = SPECTRA.reshape(6, 10, 40), tmp_path / "cube.npy"
    np.save(path, cube)
    expected = specmdl.select(cube, LIBRARY)
    assert_identical(specmdl.select(np.load(path, mmap_mode="r"), LIBRARY), expected)
    assert_identical(specmdl.select(specmdl.read_spectra(path), LIBRARY), expected)


@pytest.mark.parametrize("dtype", ["f8", "i2"])
def test_masked_values_are_missing(dtype):
    mask = np.random.default_rng(0).random(SPECTRA.shape) < 0.03
    mask[5] = True
    spectra = (100 * SPECTRA).astype(dtype)
    result = specmdl.select(np.ma.masked_array(spectra, mask), LIBRARY)
    assert_identical(result, specmdl.select(np.where(mask, np.nan, spectra), LIBRARY))


def test_inputs_are_not_modified():
    spectra = SPECTRA.copy()
    spectra[3, 5], spectra[4, 6] = np.nan, np.inf
    inputs = _, library, baseline, channels = spectra, LIBRARY.copy(), np.ones((1, 40)), np.arange(40) > 2
    before = [array.copy() for array in inputs]
    specmdl.select(spectra, library, baseline=baseline, channels=channels).residuals(spectra)
    for array, original in zip(inputs, before, strict=True):
        np.testing.assert_array_equal(array, original)
        assert array.flags.writeable


@pytest.mark.parametrize(
    ("candidates", "n", "options"),
    [
        (8, 20_000, {"baseline": 1}),
        (16, 1500, {"search": "exact", "nonnegative": True}),
        (40, 1500, {"search": "exact", "max_components": 3}),
        (150, 1500, {"search": "stepwise"}),
        (150, 500, {}),
        (28, 300, {}),
    ],
)
def test_threads_and_batches_do_not_change_a_bit(candidates, n, options):
    library = scenes.bands(candidates, 48)
    spectra = scenes.mixtures(library, n, most=4)
    spectra[::97, 7] = spectra[50] = np.nan
    expected = specmdl.select(spectra, library, threads=1, **options)
    for threads in (2, 5):
        assert_identical(specmdl.select(spectra, library, threads=threads, **options), expected)
    selector = specmdl.Selector(library, sample=spectra, **options)
    for rows in np.split(np.random.default_rng(0).permutation(n), [1, 2, 3, 6, 23, 150]):
        assert_identical(selector.select(spectra[rows]), expected, rows)


def test_selectors_and_results_survive_pickling():
    selector = specmdl.Selector(LIBRARY, criterion="bic", **scenes.constraints(7, 40)["together"])
    expected = selector.select(SPECTRA)
    assert_identical(pickle.loads(pickle.dumps(selector)).select(SPECTRA), expected)
    assert_identical(pickle.loads(pickle.dumps(expected)), expected)


def test_a_selector_keeps_its_own_copy_of_what_it_was_given():
    library, baseline, channels, always = LIBRARY.copy(), np.ones((1, 40)), np.arange(40) > 2, [1]
    selector = specmdl.Selector(library, baseline=baseline, channels=channels, always=always)
    expected = selector.select(SPECTRA)
    fitted = expected.fitted()
    library[:, ::2], baseline[:, ::2], channels[:9], always[0] = 0, 0, False, 2
    for same in (selector, pickle.loads(pickle.dumps(selector))):
        assert_identical(same.select(SPECTRA), expected)
        np.testing.assert_array_equal(same.select(SPECTRA).fitted(), fitted)


@pytest.mark.parametrize("name", ["library", "criterion", "delta"])
def test_a_selector_cannot_be_changed(name):
    with pytest.raises(AttributeError):
        setattr(specmdl.Selector(LIBRARY), name, None)


def test_one_selector_serves_several_threads_at_once():
    spectra, selector = scenes.mixtures(LIBRARY, 8000), specmdl.Selector(LIBRARY, threads=2)
    expected, parts = selector.select(spectra), np.split(np.arange(8000), 8)
    with ThreadPoolExecutor(4) as pool:
        for rows, result in zip(parts, pool.map(selector.select, spectra[parts]), strict=True):
            assert_identical(result, expected, rows)


def amounts_on_two_threads():
    library = scenes.bands(12, 40)
    return specmdl.select(scenes.mixtures(library, 20_000), library, threads=2).amounts


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_work_in_a_forked_child():
    expected = amounts_on_two_threads()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(amounts_on_two_threads).get(timeout=30), expected)


def test_python_runs_during_a_search():
    """A single spectrum is a single call into the core. The library grows until that call is long."""
    spectrum = np.random.default_rng(0).standard_normal(24)
    for step in count():
        library = scenes.bands(int(40 * 1.15**step), 24)
        selector = specmdl.Selector(library, criterion="aic", search="exact", max_components=5, threads=1)
        with ThreadPoolExecutor(1) as pool:
            ticks = [time.perf_counter()]
            search = pool.submit(selector.select, spectrum)
            while len(ticks) < 2 or not search.done():
                time.sleep(0.001)
                ticks.append(time.perf_counter())
        search.result()
        if np.ptp(ticks) > 0.4:
            break
    assert np.diff(ticks).max() < np.ptp(ticks) / 2
