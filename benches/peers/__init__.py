"""Other programs that do the same job. Preparing their input and converting their output is not timed."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from typing import Any

import numpy as np

from ..workloads import Sample, Workload
from .batched_numpy import AllSubsets, UpToThree


@dataclass(frozen=True)
class Peer:
    """`prepare` gives the call to time, and `sets` makes its result (n, K), zero where not selected."""

    label: Callable[[], str | None]
    prepare: Callable[[Workload, Sample], Callable[[], Any]]
    sets: Callable[[Any], np.ndarray] = np.asarray


def labelled(name: str, *distributions: str) -> str | None:
    """`name` with the version of the first of `distributions`, by default its own, that is installed."""
    found = (one for each in distributions or [name] for one in metadata.distributions(name=each))
    return next((f"{name} {one.version}" for one in found), None) or skipped(name)


def skipped(name: str) -> None:
    print(f"Skipping {name}, which is not installed.", file=sys.stderr)


def _prepare_numpy(workload: Workload, sample: Sample) -> Callable[[], np.ndarray]:
    search = {None: AllSubsets, 3: UpToThree}[workload.options.get("max_components")](workload.library)
    return partial(search.amounts, sample.spectra)


NUMPY = Peer(partial(labelled, "NumPy"), _prepare_numpy)
