"""Calls from several threads and processes at once."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import specmdl
from oracles.runs import LIBRARY, assert_same, scene, write_envi

CUBE = scene(60, 50).astype(np.float32)
SELECTOR = specmdl.Selector(LIBRARY, pfa=1e-3, sample=CUBE, threads=2)
EXPECTED = specmdl.select(CUBE, LIBRARY, pfa=1e-3, threads=1)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr("specmdl.blocks.BLOCK_VALUES", 24 * 1100)


def call(selector, header, number):
    """In turn: a prepared selector, a whole call, and a run from file to file."""
    if number % 3 == 0:
        return selector.select(CUBE)
    out = header.with_name(f"{number}.npz") if number % 3 == 2 else None
    return specmdl.select(specmdl.read_spectra(header), LIBRARY, pfa=1e-3, threads=2, out=out)


def test_threads_agree(tmp_path):
    with ThreadPoolExecutor(6) as pool:
        for result in pool.map(
            partial(call, SELECTOR, write_envi(tmp_path / "in", CUBE)), range(12), timeout=120
        ):
            assert_same(result, EXPECTED)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", sorted({"fork", "spawn"} & {*multiprocessing.get_all_start_methods()}))
def test_processes_agree_after_the_parent_has_used_threads(tmp_path, method):
    work = partial(call, SELECTOR, write_envi(tmp_path / "in", CUBE))
    assert_same(work(8), EXPECTED)
    with multiprocessing.get_context(method).Pool(2) as pool:
        for result in pool.map_async(work, range(6), chunksize=1).get(timeout=120):
            assert_same(result, EXPECTED)
