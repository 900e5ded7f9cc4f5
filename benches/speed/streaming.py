"""From an ENVI file to .npz on two threads, beside the slower of the two things that it must do."""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import specmdl

from .. import workloads
from ..record import Record, Side
from ..timing import race
from ..workloads import WIDTH, write_cube

CASES = [("gases", "bil", 1000), ("minerals-100", "bil", 100)]


def records(seed: int) -> Iterator[Record]:
    for name, interleave, lines in CASES:
        workload, count = workloads.load(name, seed), lines * WIDTH
        sample = workload.sample(20 * WIDTH)
        select = partial(specmdl.select, library=workload.library, threads=2, **workload.options)
        with TemporaryDirectory() as folder:
            header = write_cube(Path(folder, "cube"), sample.spectra, lines, interleave)
            cube = specmdl.read_spectra(header)
            streamed, in_memory, copy = race(
                partial(select, cube, out=Path(folder, "out.npz"), overwrite=True),
                partial(select, np.array(cube, order="C")),
                partial(_copy, header.with_suffix(".img")),
            )
            mine, theirs = (
                Side(s / count, sample.recovered(one.selected)) for s, one in (streamed, in_memory)
            )
        peer = "the call in memory"
        if copy.seconds > in_memory.seconds:
            peer, theirs = "copying the file", Side(copy.seconds / count, "")
        yield Record(f"{name}, {interleave.upper()}", "spectrum", mine, peer, theirs, 0.7)


def _copy(source: Path) -> None:
    shutil.copyfile(source, source.with_name("copy"))
    source.with_name("copy").unlink()
