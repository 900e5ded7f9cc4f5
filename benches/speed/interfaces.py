"""The gases in float32 through each interface, beside the NumPy search through the same one."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import dask.array
import numpy as np
import xarray

import specmdl

from .. import ours, workloads
from ..peers import NUMPY, batched_numpy
from ..peers.batched_numpy import AllSubsets
from ..record import Record, Side, Target
from ..timing import race

MANY, CHUNK = 1_000_000, 100_000
SCRIPT = f"""
import sys
sys.path.append({str(Path(batched_numpy.__file__).parent)!r})
from batched_numpy import AllSubsets, np
amounts = AllSubsets(np.load("library.npy")).amounts(np.load("spectra.npy", mmap_mode="r"))
np.save("theirs.npy", amounts)
"""


def records(seed: int) -> Iterator[Record]:
    workload = workloads.load("gases", seed)
    library, sample = workload.library, workload.sample(CHUNK)
    many = np.resize(sample.spectra.astype(np.float32), (MANY, library.shape[1]))
    select = partial(specmdl.select, library=library, threads=1)
    selector, search = specmdl.Selector(library, threads=1), AllSubsets(library)

    def record(case: str, n: int, calls: int, seconds: list[float], amounts: list[np.ndarray]) -> Record:
        mine, theirs = (
            Side(s / calls, sample.head(n).recovered(a)) for s, a in zip(seconds, amounts, strict=True)
        )
        return Record(f"{case}, n = {n // calls:,}", "call", mine, NUMPY.label(), theirs)

    frames, labelled = many[:1000, None], xarray.DataArray(many, dims=("time", "channel"))
    lazy = dask.array.from_array(many, (CHUNK, -1), name=False)
    core_dims = {"input_core_dims": [["channel"]], "output_core_dims": [["component"]]}
    mapped = partial(lazy.map_blocks, search.amounts, chunks=(CHUNK, len(library)), dtype=float)
    for case, n, calls, mine, theirs in (
        (
            "a prepared Selector",
            len(frames),
            len(frames),
            lambda: [selector.select(frame[0]).amounts for frame in frames],
            lambda: [search.amounts(frame) for frame in frames],
        ),
        (
            "xarray",
            MANY,
            1,
            lambda: select(labelled).amounts,
            lambda: xarray.apply_ufunc(search.amounts, labelled, **core_dims).data,
        ),
        (
            "Dask",
            MANY,
            1,
            lambda: select(lazy).amounts.compute(scheduler="sync"),
            lambda: mapped().compute(scheduler="sync"),
        ),
    ):
        yield record(case, n, calls, *zip(*race(mine, theirs), strict=True))

    with TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "library.npy", library)
        for n in (1, MANY):
            np.save(folder / "spectra.npy", many[:n])
            times = race(
                partial(
                    ours.command, "select", "spectra.npy", "library.npy", "-o", "ours.npz", folder=folder
                ),
                partial(ours.python, "-c", SCRIPT, folder=folder),
            )
            amounts = [specmdl.load(folder / "ours.npz").amounts, np.load(folder / "theirs.npy")]
            yield record("command line", n, 1, [seconds for seconds, _ in times], amounts)

    mine, theirs = (
        Side(seconds, "")
        for seconds, _ in race(
            *(partial(ours.python, "-c", f"import numpy, {name}") for name in ("specmdl", "numpy"))
        )
    )
    target = Target("under 50 ms more", mine.seconds - theirs.seconds < 0.05)
    yield Record("starting Python, and the import", "call", mine, NUMPY.label(), theirs, target)
