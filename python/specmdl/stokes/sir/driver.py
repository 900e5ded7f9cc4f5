"""The SIR program as an `Inverter`."""

from __future__ import annotations

import math
import shutil
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from specmdl.arguments import number_between, whole_number
from specmdl.stokes.atmosphere import QUANTITIES, Atmosphere
from specmdl.stokes.inverter import Inversion, thread_count
from specmdl.stokes.setup import Cycle, Setup
from specmdl.stokes.sir import control, files, process, weights
from specmdl.stokes.sir.process import NoStepError, Output, SirError

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from specmdl.axes import Floats
    from specmdl.io.atomic import PathLike
    from specmdl.stokes.inverter import Nodes
    from specmdl.stokes.setup import Window


# Nodes must fall on grid points, so n - 1 must divide the number of steps: 60 allows 1 to 7 nodes.
_STEPS = 60
_MOST_DEPTHS = 400
_TRIAL_SECONDS = 20.0
_SIGNAL_TO_NOISE = 1000.0
# SIR takes relative steps, so it stops at a zero and is slow to leave a value near one.
_LEAST_START = {"field": 10.0, "microturbulence": 0.1, "macroturbulence": 0.1, "inclination": 1.0}


class SirInverter:
    """Runs the user's own build of SIR, each time in a private folder.

    setup: a `Setup`, or the path of a control file.
    program: the path of sir.x; by default SPECMDL_SIR, or sir.x on the PATH.
    timeout: the seconds after which one run is stopped, and its pixel has failed.
    depths: the size of the grid on which nodes are placed. The default, 61 or 121, allows 1 to 7 nodes.
    threads: the most runs at a time; by default all usable cores.

    The guess is synthesised at once, so that a program or a set-up that does not work is refused here.
    """

    def __init__(
        self,
        setup: Setup | PathLike,
        *,
        program: PathLike | None = None,
        timeout: float = 120.0,
        depths: int | None = None,
        threads: int | None = None,
    ) -> None:
        self.program = process.find_program(program)
        self.setup = setup if isinstance(setup, Setup) else control.read_setup(setup)
        if self.setup.abundances is None:
            raise ValueError("SIR needs abundances; name their file on line 7 of the control file")
        self.timeout = number_between(timeout, "timeout", 0, 1e9)
        self.threads = None if threads is None else thread_count(threads)
        log_tau = self.setup.guess.log_tau
        if depths is None:
            depths = _STEPS * (1 if log_tau.size <= 1.5 * _STEPS else 2) + 1
        if whole_number(depths, "depths", 4) > _MOST_DEPTHS:
            raise ValueError(f"depths is {depths}, but SIR takes at most {_MOST_DEPTHS}")
        self.guess = self.setup.guess.resample(np.linspace(log_tau[0], log_tau[-1], depths))
        self.allowed_counts = (1, *(n for n in range(2, depths + 1) if (depths - 1) % (n - 1) == 0))
        try:
            self._synthesize(self.guess, threading.Event(), min(self.timeout, _TRIAL_SECONDS))
        except SirError as error:
            raise SirError(f"{self.program} cannot synthesise the starting model. {error}") from None

    def __repr__(self) -> str:
        return f"<SirInverter: {self.program}, {self.setup!r}>"

    def synthesize(self, atmosphere: Atmosphere) -> Floats:
        """SIR's (..., 4, m) profiles of these atmospheres."""
        flat = atmosphere.reshape((math.prod(atmosphere.shape),))
        profiles = self._each(len(flat.temperature), lambda i, stop: self._synthesize(flat[i], stop))
        return np.reshape(profiles, (*atmosphere.shape, 4, self.setup.offsets.size))

    def invert(self, observed: Floats, nodes: Nodes, start: Atmosphere | None, sigma: Floats) -> Inversion:
        """See `Inverter.invert`. The weights are set so that SIR minimises the chi-square with `sigma`."""
        masked = np.where(np.isfinite(sigma), observed, np.nan)
        fitted = np.isfinite(sigma).any(axis=-1, keepdims=True)
        # SIR divides by the continuum of I, and writes zeros for a parameter without weight. So one that
        # is left out is given as a flat continuum, with a weight too small to matter.
        seen = np.where(fitted, masked, np.eye(4, 1))
        scales = weights.weights_for(seen, self.setup, sigma, _SIGNAL_TO_NOISE)
        scales = np.maximum(scales, 1e-12 * scales.max(axis=-1, keepdims=True))

        def one(pixel: int, cancelled: threading.Event) -> Output:
            counts = {name: int(column[pixel]) for name, column in nodes.items()}
            first = {name: min(n, 2 if name.startswith("temperature") else 1) for name, n in counts.items()}
            stages = [first] * (start is None) + [counts]
            cycles = [Cycle(stage, tuple(scales[pixel]), _SIGNAL_TO_NOISE) for stage in stages]
            model = _movable(self.guess if start is None else start[pixel], counts)
            return self._invert(seen[pixel], model, cycles, cancelled)[0]

        return self._gather(len(observed), one, self.guess)

    def run_control(self, observed: Floats) -> tuple[Inversion, list[list[dict[str, int]]]]:
        """Run the control file as it stands, on its own depths, for (N, 4, m) profiles with NaN as the mask.

        Also returns, for each pixel, the sets of counts that SIR really used, in turn.
        """
        steps, cycles = self.setup.guess.log_tau.size - 1, self.setup.cycles
        fixed = [
            {name: _rounded_down(count, steps) for name, count in cycle.nodes.items()}
            for cycle in cycles
            if not cycle.automatic
        ]
        used = [list(fixed) for _ in observed]

        def one(pixel: int, cancelled: threading.Event) -> Output:
            output, stdout = self._invert(observed[pixel], self.setup.guess, cycles, cancelled)
            used[pixel] += [dict(zip(QUANTITIES, n, strict=True)) for n in process.automatic_counts(stdout)]
            return output

        return self._gather(len(observed), one, self.setup.guess), used

    def _invert(
        self,
        observed: Floats,
        start: Atmosphere,
        cycles: Sequence[Cycle],
        cancelled: threading.Event,
    ) -> tuple[Output, str]:
        models = process.MODELS[: 2 if start.second else 1]
        with self._folder(start, _entries(cycles)) as folder:
            files.write_profiles(folder / process.OBSERVED, self._profiles(observed))
            ended = process.run(self.program, folder, self.timeout, cancelled)
            try:
                output = process.read_inversion(folder, ended, len(cycles), models)
            except NoStepError:
                # The start is then the fit, but SIR writes zeros or crashes in place of its profiles.
                output = Output(start, self._synthesize(start, cancelled))
        if output.profiles.shape != observed.shape:
            raise SirError(f"SIR wrote {output.profiles.shape[1]} wavelengths, not {observed.shape[1]}")
        if not all(cycles[-1].weights):
            output = output._replace(profiles=self._synthesize(output.atmosphere, cancelled))
        return output, ended.stdout

    def _synthesize(self, atmosphere: Atmosphere, cancelled: threading.Event, timeout: float = 0) -> Floats:
        # A synthesis covers the whole grid, but stray light is known at the samples only.
        with self._folder(atmosphere.replace(stray_light=0.0), {"cycles": 0, "stray_profile": ""}) as folder:
            ended = process.run(self.program, folder, timeout or self.timeout, cancelled)
            profiles = process.read_synthesis(folder, ended)
        windows = self.setup.windows
        starts = np.cumsum([0, *(window.offsets.size for window in windows)])
        if profiles.shape[1] != starts[-1]:
            raise SirError(f"SIR wrote {profiles.shape[1]} wavelengths, not {starts[-1]}")
        profiles = profiles[
            :, np.concatenate([w.samples + at for w, at in zip(windows, starts, strict=False)])
        ]
        if self.setup.stray_profile is None:
            return profiles
        return profiles + atmosphere.stray_light * (self.setup.stray_profile - profiles)

    @contextmanager
    def _folder(self, model: Atmosphere, entries: dict[str, object] | dict[str, str]) -> Iterator[Path]:
        """A private folder with SIR's inputs, under short relative names: it misreads most others."""
        setup = self.setup
        with tempfile.TemporaryDirectory(prefix="specmdl-sir-") as name:
            folder = Path(name)
            values: dict[str, object] = {"observed": process.OBSERVED, "mu": setup.mu}
            values |= dict(zip(("top_pressure", "top_pressure2"), setup.top_pressure, strict=True))

            def named(entry: str, file: str) -> Path:
                values[entry] = file
                return folder / file

            first, other = (f"{stem}.mod" for stem in process.MODELS)
            files.write_model(named("model", first), model, named("model2", other) if model.second else None)
            files.write_grid(named("grid", "wave.grid"), map(_grid_row, setup.windows))
            lines = {line.number: line for window in setup.windows for line in window.lines}
            files.write_lines(named("lines", "LINES"), lines.values())
            files.write_abundances(named("abundances", "ABUNDANCES"), np.asarray(setup.abundances))
            if setup.psf is not None:
                files.write_psf(named("psf", "slit.psf"), setup.psf)
            if setup.stray_profile is not None:
                files.write_profiles(named("stray_profile", "stray.per"), self._profiles(setup.stray_profile))
            options = dict(setup.sir_options)
            if departures := options.pop("departure_file", None):
                shutil.copyfile(departures, named("departure_file", "depart.dat"))
            control.write_control(folder / process.CONTROL, {**values, **options, **entries})
            yield folder

    def _profiles(self, stokes: Floats) -> files.Profiles:
        return files.Profiles(self.setup.line_numbers, self.setup.offsets, stokes)

    def _each[T](self, count: int, work: Callable[[int, threading.Event], T]) -> list[T]:
        cancelled = threading.Event()
        pool = ThreadPoolExecutor(thread_count(self.threads))
        try:
            return list(pool.map(lambda index: work(index, cancelled), range(count)))
        finally:
            cancelled.set()
            pool.shutdown(cancel_futures=True)

    def _gather(
        self, count: int, work: Callable[[int, threading.Event], Output], like: Atmosphere
    ) -> Inversion:
        blank = like.replace(**dict.fromkeys(like.arrays(), np.nan))
        failures: dict[int, str] = {}

        def guarded(pixel: int, cancelled: threading.Event) -> Output:
            try:
                return work(pixel, cancelled)
            except SirError as error:
                failures[pixel] = str(error)
                return Output(blank, np.full((4, self.setup.offsets.size), np.nan))

        outputs = self._each(count, guarded)
        models = _stacked(like, [output.atmosphere for output in outputs])
        errors = _stacked(like, [output.errors or blank for output in outputs])
        return Inversion(models, np.array([output.profiles for output in outputs]), errors, failures)


def _stacked(like: Atmosphere, atmospheres: Sequence[Atmosphere]) -> Atmosphere:
    arrays = [atmosphere.arrays() for atmosphere in atmospheres]
    return Atmosphere.from_arrays(like.log_tau, {name: [one[name] for one in arrays] for name in arrays[0]})


def _movable(start: Atmosphere, counts: dict[str, int]) -> Atmosphere:
    raised = {
        name: np.maximum(values, least)
        for name, values in start.arrays().items()
        if counts.get(name, 0) > 0
        and values.min() < (least := _LEAST_START.get(name.removesuffix("2"), -np.inf))
    }
    return start.replace(**raised) if raised else start


def _rounded_down(count: int, steps: int) -> int:
    return count if count < 2 else max(n for n in range(2, count + 1) if steps % (n - 1) == 0)


def _grid_row(window: Window) -> files.GridRow:
    offsets, first = window.offsets, window.samples[0]
    step = window.step or (offsets[-1] - offsets[0]) / max(offsets.size - 1, 1) or 1.0
    start = offsets[first] - first * step
    numbers = tuple(line.number for line in window.lines)
    return files.GridRow(numbers, start, step, start + (offsets.size - 1) * step)


def _entries(cycles: Sequence[Cycle]) -> dict[str, str]:
    columns: dict[str, list[float]] = {n: [cycle.nodes.get(n, 0) for cycle in cycles] for n in QUANTITIES}
    columns |= {name: [cycle.weights[i] for cycle in cycles] for i, name in enumerate(control.WEIGHTS)}
    columns["automatic_nodes"] = [int(cycle.automatic) for cycle in cycles]
    columns["signal_to_noise"] = [cycle.signal_to_noise for cycle in cycles]
    columns["cycles"] = [len(cycles)]
    for column in columns.values():
        # The last value repeats, and SIR reads only so much of a line.
        while column[-2:-1] == column[-1:]:
            column.pop()
    return {
        name: ",".join("*" if name in QUANTITIES and x == control.ANY_COUNT else f"{x:.7g}" for x in column)
        for name, column in columns.items()
    }
