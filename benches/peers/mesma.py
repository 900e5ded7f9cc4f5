"""MESMA over the same models as ours: one spectrum per class at most, with non-negative amounts.

It chooses the size by its own rule, a least gain in RMSE, so its sets often differ from ours.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ..workloads import Sample, Workload
from . import Peer, labelled

UNUSED = -9999


def prepare(
    workload: Workload, sample: Sample, sizes: range = range(1, 4), limits: Sequence[float] = (0,)
) -> Callable[[], np.ndarray]:
    """`limits` are the least and most fraction, then the same of the shade."""
    from mesma.core.mesma import MesmaCore, MesmaModels

    models = MesmaModels()
    models.setup(workload.options["groups"])
    for size in range(1, workload.options["max_components"] + 1):
        models.select_level(size in sizes, size + 1)  # a level counts the shade
        for index in range(models.n_classes):
            models.select_class(size in sizes, index, size + 1)
    core = MesmaCore(n_cores=1)
    execute = partial(
        core.execute,
        np.ascontiguousarray(sample.spectra.T),
        workload.library.T,
        models.return_look_up_table(),
        models.em_per_class,
        constraints=(*limits, *[UNUSED] * (7 - len(limits))),
        log=lambda *_, **__: None,
    )
    return lambda: (execute()[0][..., None] == np.arange(len(workload.library))).any(axis=0)


MESMA = Peer(partial(labelled, "mesma"), prepare)
