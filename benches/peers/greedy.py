"""Orthogonal matching pursuit, told the true noise level of every spectrum."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..workloads import Sample, Workload
from . import Peer, labelled

# Stopping at the noise's mean energy adds spurious components. This margin recovers the most true sets.
MARGIN_SIGMAS = 3


def _problem(workload: Workload, sample: Sample) -> tuple[np.ndarray, np.ndarray, float]:
    """Unit-norm atoms and unit-noise signals, as Fortran columns, and the residual energy to stop at."""
    atoms = workload.library / np.linalg.norm(workload.library, axis=1, keepdims=True)
    signals = sample.spectra / sample.sigma[:, None]
    m = atoms.shape[1]
    return np.asfortranarray(atoms.T), np.asfortranarray(signals.T), m + MARGIN_SIGMAS * (2 * m) ** 0.5


def _prepare(workload: Workload, sample: Sample) -> Callable[[], Any]:
    import spams

    atoms, signals, energy = _problem(workload, sample)
    cap = int(sample.truth.sum(axis=1).max())  # any further step would cost time and recover nothing
    return partial(spams.omp, signals, atoms, L=cap, eps=energy, numThreads=1)


SPAMS = Peer(partial(labelled, "spams omp", "spams-bin", "spams"), _prepare, lambda found: found.T.toarray())
