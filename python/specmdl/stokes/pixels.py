"""The work on one block of pixels: from raw profiles to the parts of a result."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from specmdl.stokes import request, scoring, search, splines
from specmdl.stokes.atmosphere import QUANTITIES, Atmosphere
from specmdl.stokes.contest import Contest, checked
from specmdl.stokes.inverter import Inversion
from specmdl.stokes.result import MESSAGE_BYTES, FitStatus
from specmdl.stokes.sir.files import MASKED_BELOW
from specmdl.stokes.sir.weights import sigma_of

if TYPE_CHECKING:
    from collections.abc import Mapping

    from numpy.typing import NDArray

    from specmdl.axes import Floats
    from specmdl.stokes.inverter import Counts, Inverter, Nodes
    from specmdl.stokes.result import Plan
    from specmdl.stokes.scoring import Code, Score

Parts = dict[str, "NDArray[Any]"]


class _Usable(NamedTuple):
    """The pixels of a block that can be fitted, in the form that an inverter takes."""

    rows: NDArray[np.intp]
    observed: Floats
    sigma: Floats


@dataclass(frozen=True)
class Task:
    """What `invert` or `select_nodes` does to every block.

    Its inputs are "sigma", "regions", "nodes/NAME" and "start/NAME". They are in `common` if all pixels
    share them, and otherwise arrive beside each block, in the order of `beside`.
    """

    inverter: Inverter
    plan: Plan
    code: Code
    common: Mapping[str, NDArray[Any]]
    beside: Mapping[str, int]
    """The number of dimensions that each has for one pixel."""

    def __call__(self, block: NDArray[Any], threads: int, *beside: NDArray[Any]) -> Parts:
        observed = block.reshape(-1, *block.shape[-2:]).astype(np.float64)
        size = len(observed)
        inputs = {name: np.broadcast_to(value, (size, *value.shape)) for name, value in self.common.items()}
        for (name, ndim), values in zip(self.beside.items(), beside, strict=True):
            inputs[name] = values.reshape(size, *values.shape[values.ndim - ndim :])
        parts = self._blank(observed.shape)
        usable = self._screen(observed, inputs.get("sigma"), parts)
        if usable.rows.size:
            inverter = request.with_threads(self.inverter, threads)
            work = self._select if self.plan.search else self._invert
            work(inverter, usable, {name: values[usable.rows] for name, values in inputs.items()}, parts)
        return parts

    def _blank(self, shape: tuple[int, ...]) -> Parts:
        plan, size = self.plan, shape[0]
        parts: Parts = {f"{name}_nodes": np.zeros(size, np.int16) for name in plan.fitted}
        parts["n_parameters"] = np.zeros(size, np.int16)
        parts |= {name: np.full(size, np.nan) for name in ("model_bits", "data_bits", "chi_square", "noise")}
        parts["status"] = np.full(size, FitStatus.NO_DATA, np.uint8)
        for name, values in self.inverter.guess.arrays().items():
            for part in (name, f"{name}_error"):
                parts[part] = np.full((size, *(plan.log_tau.shape * values.ndim)), np.nan, np.float32)
        parts["fit"] = np.full(shape, np.nan)
        if plan.search:
            most = search.most_trials(plan.search, plan.offered)
            parts["tried_nodes"] = np.full((size, most, len(plan.offered)), -1, np.int16)
            parts |= {f"tried_{name}": np.full((size, most), np.nan) for name in ("model_bits", "data_bits")}
        parts["failure"] = np.zeros((size, MESSAGE_BYTES), np.uint8)
        return parts

    def _screen(self, observed: Floats, given: Floats | None, parts: Parts) -> _Usable:
        setup = request.setup_of(self.inverter)
        observed[np.isinf(observed).any(axis=(1, 2))] = np.nan
        # Fill values such as 1e308 would overflow in what follows.
        limit = request.LARGEST * self.plan.continuum
        is_huge = np.abs(observed) > limit
        observed = observed.clip(-limit, limit) / self.plan.continuum
        if setup:
            observed[observed < MASKED_BELOW] = np.nan
        if given is not None:
            observed[~np.isfinite(given)] = np.nan
        # Files fill Q and U with zeros where they were not measured, which a fit must not take for data.
        observed[:, 1:3][~np.nan_to_num(observed[:, 1:3]).any(axis=-1)] = np.nan
        used = ~np.isnan(observed)
        if setup and setup.cycles:
            used &= np.array(setup.cycles[-1].weights)[:, None] != 0
        present = (used & (observed != 0)).any(axis=(1, 2))
        for row in np.flatnonzero((used & is_huge).any(axis=(1, 2))).tolist():
            _fail(
                parts,
                row,
                f"a sample is over {request.LARGEST:g} times the continuum; make it NaN if it is missing",
            )
            present[row] = False
        if setup:
            peaks = np.fmax.reduce(observed[:, 0], axis=-1)
            present &= ~(peaks <= 0)
            for row in np.flatnonzero(present & (peaks > request.NORMALISED[1])).tolist():
                _fail(parts, row, f"Stokes I reaches {peaks[row]:.5g} times the quiet continuum")
                present[row] = False
        enough = used.sum(axis=(1, 2)) > self.plan.most_parameters
        parts["status"][present & ~enough] = FitStatus.TOO_FEW_CHANNELS
        rows = np.flatnonzero(present & enough)
        observed, used = observed[rows], used[rows]
        if given is None:
            sigma = scoring.estimate_noise(np.where(used, observed, np.nan))[:, None, None]
        else:
            sigma = given[rows] / self.plan.continuum
        sigma = np.where(used, sigma, np.inf)
        typical = np.sqrt((sigma**2).sum(axis=(1, 2), where=used) / used.sum(axis=(1, 2)))
        parts["noise"][rows] = typical * self.plan.continuum
        return _Usable(rows, observed, sigma)

    def _invert(self, inverter: Inverter, usable: _Usable, inputs: Parts, parts: Parts) -> None:
        nodes: Nodes = {name: counts.astype(np.int64) for name, counts in _under("nodes/", inputs).items()}
        filled = np.nan_to_num(usable.observed)
        if nodes:
            arrays = _under("start/", inputs)
            start = Atmosphere.from_arrays(self.plan.log_tau, arrays) if arrays else None
            inversion = checked(inverter.invert(filled, nodes, start, usable.sigma), filled, inverter.guess)
            n_parameters = np.maximum(list(nodes.values()), 0).sum(axis=0)
        else:
            inversion, nodes, n_parameters = _run_control(inverter, usable.observed, self.plan)
        score = self.code.score(filled, inversion.profiles, usable.sigma, n_parameters)
        self._store(parts, usable.rows, inversion, nodes, n_parameters, score)

    def _select(self, inverter: Inverter, usable: _Usable, inputs: Parts, parts: Parts) -> None:
        plan, rows = self.plan, usable.rows
        regions = np.unique(inputs.get("regions", rows), return_inverse=True)[1]
        filled = np.nan_to_num(usable.observed)
        contest = Contest(filled, usable.sigma, regions, inverter, plan.offered, plan.fixed, self.code)
        search.SEARCHES[plan.search](contest)
        turns = np.zeros(len(rows), dtype=np.intp)
        for pixels, counts, score in contest.tried:
            for name, values in (("nodes", counts), *zip(score._fields[:2], score, strict=False)):
                parts[f"tried_{name}"][rows[pixels], turns[pixels]] = values
            turns[pixels] += 1
        atmosphere, errors = (
            Atmosphere.from_arrays(plan.log_tau, x) for x in (contest.arrays, contest.errors)
        )
        inversion = Inversion(atmosphere, contest.profiles, errors, contest.failures)
        counts = contest.counts[regions]
        self._store(parts, rows, inversion, contest.nodes(counts), contest.n_parameters(counts), contest.best)

    def _store(
        self,
        parts: Parts,
        rows: NDArray[np.intp],
        inversion: Inversion,
        nodes: Nodes,
        n_parameters: Counts,
        score: Score,
    ) -> None:
        fitted = np.isfinite(score.data_bits)
        values: Parts = {**inversion.atmosphere.arrays(), **score._asdict(), "n_parameters": n_parameters}
        values |= {f"{name}_nodes": counts for name, counts in nodes.items()}
        values["fit"] = inversion.profiles * self.plan.continuum
        if inversion.errors:
            values |= {f"{name}_error": error for name, error in inversion.errors.arrays().items()}
        with np.errstate(over="ignore"):
            for name, column in values.items():
                parts[name][rows[fitted]] = column[fitted]
        parts["status"][rows[fitted]] = FitStatus.FITTED
        for index in np.flatnonzero(~fitted).tolist():
            _fail(parts, rows[index], (inversion.failures or {}).get(index, "the inverter gave no profiles"))


def _run_control(inverter: Inverter, observed: Floats, plan: Plan) -> tuple[Inversion, Nodes, Counts]:
    """The cycles of the control file, with SIR's weights. Each keeps what earlier ones added."""
    setup, size = request.setup_of(inverter), len(observed)
    assert setup is not None
    if hasattr(inverter, "run_control"):
        inversion, used = inverter.run_control(observed)
    else:
        filled, start = np.nan_to_num(observed), None
        failures: dict[int, str] = {}
        for cycle in setup.cycles:
            nodes = {name: np.full(size, count) for name, count in cycle.nodes.items()}
            inversion = inverter.invert(filled, nodes, start, sigma_of(observed, setup, cycle))
            inversion = checked(inversion, filled, inverter.guess)
            start, failures = inversion.atmosphere, {**(inversion.failures or {}), **failures}
        inversion, used = inversion._replace(failures=failures), [[c.nodes for c in setup.cycles]] * size
    histories = [tuple(tuple(step.get(name, 0) for name in QUANTITIES) for step in steps) for steps in used]
    freedom = {
        history: sum(splines.freedom(plan.log_tau, counts) for counts in zip(*history, strict=True))
        for history in set(histories)
    }
    last = {
        name: np.array([steps[-1].get(name, 0) if steps else 0 for steps in used]) for name in plan.fitted
    }
    return inversion, last, np.array([freedom[history] for history in histories])


def _under(prefix: str, inputs: Parts) -> Parts:
    return {name.removeprefix(prefix): values for name, values in inputs.items() if name.startswith(prefix)}


def _fail(parts: Parts, row: int, message: str) -> None:
    parts["status"][row] = FitStatus.FAILED
    parts["failure"][row] = list(message.encode()[:MESSAGE_BYTES].ljust(MESSAGE_BYTES, b"\0"))
