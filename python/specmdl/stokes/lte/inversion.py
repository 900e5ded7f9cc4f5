"""The built-in engine behind the `Inverter` protocol."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from specmdl.stokes.atmosphere import MIXING, is_stratified, same_grid
from specmdl.stokes.inverter import SHARED, Inversion, thread_count
from specmdl.stokes.lte.engine import ROWS, grid_of, make_engine, packed, rows_of, unpacked

if TYPE_CHECKING:
    from specmdl.axes import Floats
    from specmdl.stokes.atmosphere import Atmosphere
    from specmdl.stokes.inverter import Counts, Nodes
    from specmdl.stokes.setup import Setup

_SOLVER_OPTIONS = ("svd_tolerance", "initial_damping")
"""They steer SIR's own minimiser, and do not change what is minimised."""


class LteInverter:
    """Fits Stokes profiles in LTE by damped least squares, with analytic response functions.

    `setup` comes from `make_setup`, or from a SIR control file by `read_setup`. `threads` is by default all
    usable cores.
    """

    def __init__(self, setup: Setup, *, threads: int | None = None) -> None:
        self._engine = make_engine(setup)
        if lacking := [name for name in setup.sir_options if name not in _SOLVER_OPTIONS]:
            raise ValueError(
                f"the built-in engine lacks SIR's {' and '.join(lacking)}; leave that entry of the control "
                "file blank, or use SIR as the engine"
            )
        self._guess, self._grid = packed(setup.guess), grid_of(setup.guess)
        if setup.guess.shape or np.isnan(self._guess).any():
            raise ValueError(f"the guess must be one atmosphere without NaN, not {setup.guess!r}")
        thread_count(threads)
        self.setup, self.threads = setup, threads

    def __copy__(self) -> LteInverter:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_engine"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _engine=make_engine(state["setup"]))

    def __repr__(self) -> str:
        return f"LteInverter({self.setup!r})"

    @property
    def guess(self) -> Atmosphere:
        return self.setup.guess

    @property
    def allowed_counts(self) -> range:
        """Nodes need not lie on the grid, so any count up to that of the depths will do."""
        return range(1, len(self._grid) + 1)

    def invert(self, observed: Floats, nodes: Nodes, start: Atmosphere | None, sigma: Floats) -> Inversion:
        """See `Inverter.invert`. Without a `start`, several are made from the profiles and tried."""
        pixels = self._pixels(observed, nodes, sigma)
        count, size = len(pixels[0]), self._guess.size
        starts = self._guess if start is None else self._starts(start, count)
        flat = self._engine.invert(self._grid, starts, pixels, start is not None, thread_count(self.threads))
        results = flat.reshape(count, 2 * size + 4 * pixels[0].shape[-1])
        results[np.broadcast_to(np.isnan(starts).any(axis=(1, 2)), count)] = np.nan
        tables = results[:, : 2 * size].reshape(count, 2, *self._guess.shape[1:])
        atmosphere = unpacked(tables[:, 0], self.guess)
        profiles = results[:, 2 * size :].reshape(pixels[0].shape).copy()
        failed = np.flatnonzero(np.isnan(profiles[:, 0, 0])).tolist()
        failures = dict.fromkeys(failed, "the starting atmosphere gives no finite misfit")
        return Inversion(atmosphere, profiles, unpacked(tables[:, 1], self.guess, atmosphere), failures)

    def predicted_gains(
        self, observed: Floats, nodes: Nodes, start: Atmosphere, sigma: Floats, trials: Nodes
    ) -> Floats:
        """See `Predictor.predicted_gains`. A quantity that `trials` does not name keeps its count."""
        pixels = self._pixels(observed, nodes, sigma)
        kept = {name: np.asarray(counts)[..., None] for name, counts in nodes.items()}
        shape = np.broadcast_shapes((len(pixels[0]), 1), *(np.shape(counts) for counts in trials.values()))
        models = np.concatenate([self._guess, self._starts(start, shape[0])])
        counts = self._counts({**kept, **trials}, shape)
        return self._engine.predicted_gains(
            self._grid, models, pixels, counts, thread_count(self.threads)
        ).reshape(shape)

    def _starts(self, start: Atmosphere, count: int) -> Floats:
        table = packed(start)
        if table.shape != (count, *self._guess.shape[1:]) or not same_grid(start.log_tau, self.guess.log_tau):
            raise ValueError(f"start is {start!r}; it must hold {count} atmospheres like {self.guess!r}")
        return table

    def _pixels(self, observed: Floats, nodes: Nodes, sigma: Floats) -> tuple[Floats, Floats, Counts]:
        observed, shape = np.require(observed, np.float64, ("C", "A")), (4, self.setup.offsets.size)
        if observed.shape[1:] != shape:
            raise ValueError(f"observed has shape {observed.shape}; it must be (pixels, 4, {shape[1]})")
        sigma = np.require(np.broadcast_to(sigma, observed.shape), np.float64, ("C", "A"))
        if not (sigma > 0).all():
            raise ValueError("sigma must be positive; make it infinite to leave a sample out")
        return observed, sigma, self._counts(nodes, observed.shape[:1])

    def _counts(self, nodes: Nodes, shape: tuple[int, ...]) -> Counts:
        rows = rows_of(self.guess)
        table = np.zeros((*shape, len(rows)), dtype=np.int64)
        for name, given in nodes.items():
            counts, most = np.asarray(given), len(self._grid) if is_stratified(name) else 1
            if name not in ROWS or (name not in rows and (counts > 0).any()):
                raise ValueError(f"the guess has no {name!r} to fit; it has {', '.join(rows)}")
            needs = {"filling_factor": self.guess.second, "stray_light": self.setup.stray_profile}
            if needs.get(name, True) is None and (counts > 0).any():
                what = "a stray_profile" if name == "stray_light" else "a guess with a second component"
                raise ValueError(f"to fit {name}, the setup needs {what}")
            least = 0 if name in MIXING else SHARED
            if counts.dtype.kind not in "iub" or ((counts < least) | (counts > most)).any():
                raise ValueError(f"the nodes of {name} must be whole numbers from {least} to {most}")
            if name in rows:
                table[..., rows.index(name)] = counts
        return table
