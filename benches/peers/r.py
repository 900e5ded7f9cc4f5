"""The exact searches of R's leaps and lmSubsets, timed inside R."""

import shutil
import subprocess
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ..timing import Timed
from ..workloads import Sample, Workload
from . import Peer, skipped

SCRIPT = Path(__file__).with_name("subsets.R")


def _rscript(*arguments: object) -> str:
    return subprocess.check_output(["Rscript", *map(str, arguments)], text=True)


@cache
def _label(package: str) -> str | None:
    if shutil.which("Rscript") is None:
        return skipped(package)
    query = f'if (nzchar(system.file(package = "{package}"))) cat(format(packageVersion("{package}")))'
    version = _rscript("-e", query)
    return f"{package} {version}" if version else skipped(package)


def _run(package: str, workload: Workload, sample: Sample) -> Timed:
    candidates, m = workload.library.shape
    cap = workload.options.get("max_components", candidates)
    intercept = int(workload.options.get("baseline") == 0)
    with TemporaryDirectory() as folder:
        path = Path(folder) / "columns.f64"
        np.vstack([workload.library, sample.spectra]).tofile(path)
        seconds, *sets = _rscript(SCRIPT, package, path, m, candidates, cap, intercept).split()
    return Timed(float(seconds), np.array(sets, dtype=int).reshape(-1, candidates))


LEAPS, LMSUBSETS = (
    Peer(partial(_label, name), lambda *problem, name=name: partial(_run, name, *problem))
    for name in ("leaps", "lmSubsets")
)
