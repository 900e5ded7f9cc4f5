"""`invert` and `select_nodes`."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from specmdl import blocks, pipeline
from specmdl.arguments import one_of
from specmdl.stokes import request
from specmdl.stokes.atmosphere import QUANTITIES, Atmosphere, is_stratified
from specmdl.stokes.inverter import thread_count
from specmdl.stokes.pixels import Parts, Task
from specmdl.stokes.result import Fit, NodeSelection, Plan
from specmdl.stokes.search import SEARCHES, most_trials

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from numpy.typing import ArrayLike, NDArray

    from specmdl.io.atomic import PathLike
    from specmdl.stokes.inverter import Inverter
    from specmdl.stokes.scoring import Code

_MOST_TRIALS = 5000
# Rounds end with few pixels at work, so a block needs many to keep the cores busy.
_BLOCK_PIXELS = 32


def invert(
    observed: ArrayLike,
    inverter: Inverter,
    *,
    nodes: Mapping[str, ArrayLike] | None = None,
    start: Atmosphere | None = None,
    sigma: ArrayLike | None = None,
    continuum: float = 1.0,
    code: str = "tolerant",
    threshold: ArrayLike | None = None,
    threads: int | None = None,
    out: PathLike | None = None,
    resume: bool = False,
    overwrite: bool = False,
) -> Fit:
    """Fit (..., 4, m) Stokes profiles with given nodes, and find the description length of each fit.

    nodes: counts by quantity, each a number or a map. Quantities that are not named get the counts of the
        control file's last cycle. Without `nodes` and `start`, the control file runs as it stands: all its
        cycles, with SIR's weights.
    start: the atmosphere to correct, or one for each pixel, in place of the inverter's guess.

    The other options are those of `select_nodes`.
    """
    batch = request.profiles(observed, inverter, continuum)
    target = pipeline.target(out, resume, overwrite, batch)
    setup, judge = request.setup_of(inverter), request.code(code, threshold)
    inputs: dict[str, tuple[NDArray[Any], int]] = {}
    if nodes is None and start is None and setup and setup.cycles:
        _check_cycles(inverter)
        fixed = {name: 1 for cycle in setup.cycles for name in cycle.nodes}
        guess = setup.guess if hasattr(inverter, "run_control") else inverter.guess
    else:
        counts, guess = request.fixed_nodes(nodes or {}, inverter), inverter.guess
        fixed = {name: int(values.max()) for name, values in counts.items()}
        inputs |= {f"nodes/{name}": (values, 0) for name, values in counts.items()}
    if not any(count > 0 for count in fixed.values()):
        raise ValueError("there is nothing to fit; give counts, as in nodes={'temperature': 3, 'field': 1}")
    if start is not None:
        if not isinstance(start, Atmosphere) or (start.second is None) != (guess.second is None):
            raise ValueError("start must be an Atmosphere with as many components as the inverter's guess")
        arrays = start.resample(guess.log_tau).arrays()
        inputs |= {f"start/{name}": (values, int(is_stratified(name))) for name, values in arrays.items()}
    plan = _plan(inverter, guess, judge, continuum, "", {}, fixed)
    task, beside = _task(inverter, plan, judge, batch.shape, sigma, inputs)
    return _run(task, Fit, batch, beside, target, threads)  # type: ignore[no-any-return]


def select_nodes(
    observed: ArrayLike,
    inverter: Inverter,
    *,
    nodes: Mapping[str, int | Iterable[int]] | None = None,
    search: str = "joint",
    regions: ArrayLike | bool | None = None,
    sigma: ArrayLike | None = None,
    continuum: float = 1.0,
    code: str = "tolerant",
    threshold: ArrayLike | None = None,
    threads: int | None = None,
    out: PathLike | None = None,
    resume: bool = False,
    overwrite: bool = False,
) -> NodeSelection:
    """Fit (..., 4, m) Stokes profiles with the node counts that give the shortest description.

    nodes: by quantity, the counts on offer or one to hold. Quantities that are not named are held at the
        counts of the control file's last cycle. By default there are up to 9 nodes for temperature, 4 for
        field and velocity, and 3 for the angles, where the control file fits those.
    search: "joint" adds and removes nodes while the code gets shorter. "scan" tries every count of one
        quantity after another, as Asensio Ramos (2006) does. "grid" tries every combination.
    regions: a label for each pixel, or True for a single region. The pixels of a region share their counts.
        They are all held in memory, and a run cannot be resumed halfway.
    sigma: the noise, in the units of `observed`: one value, four, or any array that broadcasts. Infinity
        leaves a sample out, as NaN in `observed` does. By default it is estimated from each profile.
    continuum: the level of the quiet continuum at disc centre, in the units of `observed`.
    code: "tolerant" allows for a misfit that is above the noise and correlated. "gaussian" takes all misfit
        for noise. "threshold" is the paper's.
    threshold: for that code, the share of the observed value by which I, Q, U and V may be off (NaN: any).
        The default is the paper's 2% for I and 10% for V, with I alone in a scan of temperature.
    threads: by default all usable cores.
    out, resume, overwrite: a file to which the result streams.
    """
    batch = request.profiles(observed, inverter, continuum)
    target = pipeline.target(out, resume, overwrite, batch)
    one_of(search, "search", SEARCHES)
    offered, fixed = request.offered_nodes(nodes, inverter)
    if (most := most_trials(search, offered)) > _MOST_TRIALS:
        raise ValueError(f"this search takes up to {most:,} inversions a pixel; offer fewer counts")
    judge = request.code(code, threshold)
    plan = _plan(inverter, inverter.guess, judge, continuum, search, offered, fixed)
    if regions is None or regions is False:
        task, beside = _task(inverter, plan, judge, batch.shape, sigma, {})
        return _run(task, NodeSelection, batch, beside, target, threads)  # type: ignore[no-any-return]
    labels = np.unique(regions, return_inverse=True)[1].reshape(np.shape(regions))
    task, beside = _task(inverter, plan, judge, batch.shape, sigma, {"regions": (labels, 0)})
    parts = task(blocks.read(batch), thread_count(threads), *beside)
    places = np.arange(math.prod(batch.shape[:-2]), dtype=np.float64).reshape(batch.shape[:-2])
    job = pipeline.Job(partial(_pick, parts), NodeSelection, plan, 1e-5, item_ndim=2, identity=(plan, labels))
    return pipeline.run(job, batch, target, beside=(places,))


def _check_cycles(inverter: Inverter) -> None:
    setup = request.setup_of(inverter)
    for cycle in setup.cycles if setup and not hasattr(inverter, "run_control") else ():
        if cycle.automatic:
            raise ValueError(
                "SIR's automatic selection of nodes (line 14 of the control file) needs SIR itself; "
                "to choose nodes by description length, use select_nodes (specmdl stokes nodes)"
            )
        if min(cycle.weights) < 0:
            raise ValueError("negative weights (lines 10 to 13), which fit ratios to I, need SIR itself")
        if (count := max(cycle.nodes.values(), default=0)) > max(inverter.allowed_counts):
            raise ValueError(
                f"the control file asks for {count} nodes; the most is {max(inverter.allowed_counts)}"
            )


def _plan(
    inverter: Inverter,
    guess: Atmosphere,
    code: Code,
    continuum: float,
    search: str,
    offered: dict[str, tuple[int, ...]],
    fixed: dict[str, int],
) -> Plan:
    setup = request.setup_of(inverter)
    return Plan(
        engine=type(inverter).__name__,
        code=code.name,
        continuum=float(continuum),
        search=search,
        offered=offered,
        fixed=fixed,
        fitted=tuple(name for name in QUANTITIES if name in offered or name in fixed),
        log_tau=guess.log_tau,
        wavelengths=setup.wavelengths if setup else None,
    )


def _task(
    inverter: Inverter,
    plan: Plan,
    code: Code,
    shape: tuple[int, ...],
    sigma: ArrayLike | None,
    inputs: dict[str, tuple[NDArray[Any], int]],
) -> tuple[Task, list[NDArray[Any]]]:
    """`inputs` has arrays, each with the number of dimensions that belong to one pixel."""
    if sigma is not None:
        inputs = {**inputs, "sigma": (request.noise(sigma, shape, plan.continuum), 2)}
    common = {name: values for name, (values, ndim) in inputs.items() if values.ndim == ndim}
    varying = {name: ndim for name, (_, ndim) in inputs.items() if name not in common}
    beside = []
    for name, ndim in varying.items():
        values = inputs[name][0]
        leading, item = values.shape[: values.ndim - ndim], values.shape[values.ndim - ndim :]
        try:
            beside.append(np.broadcast_to(values, shape[:-2] + item))
        except ValueError:
            raise ValueError(f"{name} is for {leading} pixels, but observed has {shape[:-2]}") from None
    return Task(inverter, plan, code, common, varying), beside


def _run(
    task: Task, kind: Any, batch: blocks.Batch, beside: list[NDArray[Any]], target: Any, threads: int | None
) -> Any:
    setup = request.setup_of(task.inverter)
    identity = (task.plan, task.code, task.common, task.inverter.guess, setup)
    job = pipeline.Job(
        task, kind, task.plan, 0.05, threads=threads, item_ndim=2, least=_BLOCK_PIXELS, identity=identity
    )
    return pipeline.run(job, batch, target, beside=beside)


def _pick(parts: Parts, block: NDArray[Any], threads: int, places: NDArray[Any]) -> Parts:
    return {name: values[places.ravel().astype(np.intp)] for name, values in parts.items()}
