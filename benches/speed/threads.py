"""Two threads against one, and two Dask workers against one."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from distributed import Client

import specmdl

from .. import ours, workloads
from ..record import Record, Side
from ..timing import Timed, race
from ..workloads import BATCH_SIZES, WIDTH, Sample, write_cube

LINES = 200


def records(seed: int) -> Iterator[Record]:
    for name in ("gases", "minerals-100"):
        workload = workloads.load(name, seed)
        sample = workload.sample(BATCH_SIZES[name])
        timed = race(*(partial(ours.select, workload, sample.spectra, threads=n) for n in (2, 1)))
        yield _record(f"{name}, two threads", "one thread", sample, len(sample.spectra), timed, 1.8)

    with TemporaryDirectory() as folder:
        cube = specmdl.read_spectra(write_cube(Path(folder, "cube"), sample.spectra, LINES))
        timed = []
        for workers in (2, 1):
            options = workload.options | {"out": Path(folder, f"{workers}.npz"), "overwrite": True}
            with Client(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
                select = partial(specmdl.select, cube.on_dask(), workload.library, **options)
                select()  # makes the workers import what they need
                timed += race(select)
        yield _record(
            f"{name}, two Dask workers, file to file", "one worker", sample, LINES * WIDTH, timed, 1.7
        )


def _record(case: str, peer: str, sample: Sample, n: int, timed: list[Timed], least: float) -> Record:
    two, one = (Side(seconds / n, sample.recovered(result.selected)) for seconds, result in timed)
    return Record(case, "spectrum", two, peer, one, least)
