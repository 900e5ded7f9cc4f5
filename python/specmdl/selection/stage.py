"""One run of the core: what it is given, and the prepared form that answers."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from specmdl import _core
from specmdl.noise import WHITE
from specmdl.selection.packed import Packed

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from specmdl.axes import Floats
    from specmdl.noise import Noise

Range = tuple[float, float]


class Stage(NamedTuple):
    """Checked options in the core's terms. Rows are those of `library`."""

    library: Floats
    fixed: Floats
    """(b, m): the baseline's terms, then the components in `always`."""
    candidates: tuple[int, ...]
    """The rows that may be selected, rising."""
    n_candidates: int
    """The K of the formulas."""
    channels: NDArray[np.bool_] | None
    groups: tuple[int, ...] | None
    criterion: str
    delta: float | str | None
    pfa: float | None
    search: str
    max_components: int | None
    nonnegative: bool
    evidence: bool
    epsilon: float
    """The relative rounding of the library's numbers."""
    noise: Noise = WHITE
    n_always: int = 0
    """How many of the `fixed` terms are components."""
    shade: Floats | None = None
    """(m,): already taken off `library`, and to be taken off the spectra."""
    ranges: tuple[Range, Range] | None = None
    """The limits on each selected amount, and on the sum of all."""
    reach: tuple[int, float] | None = None
    """1 for a shift and 2 with a stretch, and their limit in channels."""
    reject_spikes: bool = False
    removed_noise_power: float = 0.0
    """The whitened sum of squares that de-noising removed from each spectrum."""

    @property
    def channel_mask(self) -> NDArray[np.bool_]:
        """(m,): which are fitted."""
        return np.ones(self.library.shape[1], dtype=bool) if self.channels is None else self.channels

    @property
    def n_channels(self) -> int:
        """How many are fitted."""
        return (
            self.library.shape[1] if self.channels is None else max(int(np.count_nonzero(self.channels)), 1)
        )

    def fitted_members(self, fits: Packed) -> Floats:
        """(N, m): the sum of each spectrum's selected components."""
        rows, columns = np.unique(fits.index, return_inverse=True)
        amounts = np.zeros((len(fits.count), len(rows)))
        amounts[np.repeat(np.arange(len(fits.count)), fits.count), columns] = fits.amount
        return np.asarray(amounts @ self.library[rows])

    def plain(self) -> Stage:
        """This stage with no threshold, and nothing computed beside the fits."""
        return self._replace(pfa=None, delta=None, evidence=False)

    def prepare(self, threads: int = 1) -> Engine:
        """Factorise the library, and calibrate `pfa`."""
        return Engine(self, threads)


class Ranking(NamedTuple):
    """What the core knows of one spectrum's alternatives."""

    models: list[tuple[list[int], list[float], float, float]]
    """Rows, amounts, RSS and code length: by size, and best first."""
    proven_size: int
    members: list[tuple[int, float, int | None]]
    """For each member of the best model: its row, its evidence, and the row that would replace it."""


class Screening(NamedTuple):
    """Which spectra are tested for mismatch, where the noise model has no scene."""

    is_noise_verified: bool = False
    """Whether a sample showed that the residuals are noise. Only certain structure is tested then."""
    low_variance: float = 0.0
    high_variance: float = 0.0
    """A spectrum whose residual variance is between these is at the scene's noise level, and not examined."""
    is_relative: bool = False
    """Whether those are shares of each spectrum's power."""


class Engine:
    """A prepared `Stage`. A pickled one keeps its calibration."""

    screening: Screening | None = None
    """None where mismatch is not tested."""

    def __init__(self, stage: Stage, threads: int, calibrated: float | None = None) -> None:
        self.stage = stage
        self.plan = _core.Plan(stage, threads, calibrated)

    def __reduce__(self) -> tuple[Any, ...]:
        return Engine, (self.stage, 1, self.plan.delta), {"screening": self.screening}

    def with_screening(self, screening: Screening | None) -> Engine:
        """Return an engine that shares this one's plan."""
        engine = object.__new__(Engine)
        engine.stage, engine.plan, engine.screening = self.stage, self.plan, screening
        return engine

    @property
    def delta(self) -> float | str:
        """The threshold in nats, or "estimated"."""
        delta = self.plan.delta
        return "estimated" if delta is None else delta

    def run(self, block: NDArray[Any], threads: int, sigma: NDArray[Any] | None = None) -> Packed:
        """Fit a block from `blocks.read`, with a `sigma` for each of its numbers if they differ."""
        return Packed._make(self.plan.run(block, threads, sigma, self.screening))

    def explain(self, spectrum: NDArray[Any], runners_up: int) -> Ranking:
        """The best models of each size."""
        return Ranking._make(self.plan.explain(spectrum, runners_up + 1, self.screening))

    def detection_limits(self, sigma: float, probability: float, threads: int = 1) -> Floats:
        """(K,): infinite for rows that are never selected."""
        limits = np.full(len(self.stage.library), np.inf)
        limits[self.plan.usable] = sigma * np.array(self.plan.detection_limits(probability, threads))
        return limits


class Preparer:
    """Prepares stages, or gives the last engine again: learning often leaves the stage as it was."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._last: Engine | None = None

    def __call__(self, stage: Stage) -> Engine:
        if self._last is None or any(map(operator.is_not, stage, self._last.stage, strict=True)):
            self._last = Engine(stage, self.threads)
        return self._last
