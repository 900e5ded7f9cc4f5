"""What stays the same for every pixel: lines, wavelengths, instrument and starting atmosphere."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from collections.abc import Mapping

    from numpy.typing import NDArray

    from specmdl.axes import Floats
    from specmdl.stokes.atmosphere import Atmosphere


class Level(NamedTuple):
    """An atomic level, such as Level(5, "D", 2.0)."""

    multiplicity: int
    letter: str
    """S, P, D and so on. A lower-case letter stands for a half-integer K in JK coupling."""
    j: float
    lande: float | None = None
    """The Lande factor, where it is not to be computed from the term."""


class Line(NamedTuple):
    """A spectral line."""

    number: int
    """Its index in a SIR line file."""
    element: str
    """In capitals, such as "FE"."""
    stage: int
    """1 is neutral."""
    wavelength: float
    """In air, in A."""
    excitation: float
    """Of the lower level, in eV."""
    log_gf: float
    lower: Level
    upper: Level
    alpha: float = 0.0
    """The velocity exponent of Anstee, Barklem and O'Mara's damping."""
    sigma: float = 0.0
    """Their cross-section, in cm2. 0 selects Unsold's damping."""
    damping_factor: float = 1.0
    """Multiplies Unsold's damping."""


class Window(NamedTuple):
    """A stretch of spectrum."""

    lines: tuple[Line, ...]
    """The line to which `offsets` refer, then its blends."""
    offsets: Floats
    """Where to synthesise and convolve, in mA: rising, in nearly even steps."""
    samples: NDArray[np.intp]
    """The indices of the `offsets` that were observed."""
    step: float | None = None
    """The step of the grid in mA, where a file gave it."""


class Cycle(NamedTuple):
    """One cycle of a SIR control file."""

    nodes: Mapping[str, int]
    """The counts that are not 0."""
    weights: tuple[float, ...] = (1.0, 1.0, 1.0, 1.0)
    signal_to_noise: float = 1000.0
    automatic: bool = False
    """Whether SIR treats the counts as upper limits."""


@dataclass(frozen=True, eq=False, repr=False)
class Setup:
    """An instrument and a starting point, for any engine. `read_setup` makes one from a SIR control file."""

    windows: tuple[Window, ...]
    guess: Atmosphere
    abundances: Floats | None = None
    """(92,): log10 abundances by atomic number, with hydrogen at 12. None takes the engine's own."""
    psf: Floats | None = None
    """(n, 2): offsets in mA and transmission, at any scale."""
    stray_profile: Floats | None = None
    """(4, m)."""
    mu: float = 1.0
    """The cosine of the heliocentric angle. It enters hydrostatic equilibrium only."""
    top_pressure: tuple[float, float] = (0.0, 0.0)
    """Each component's gas pressure at the top, in dyn/cm2. 0 keeps the electron pressure there."""
    cycles: tuple[Cycle, ...] = ()
    """The last one gives the counts of quantities that a call does not name, and the parameters to fit."""
    sir_options: Mapping[str, str] = field(default_factory=dict)
    """Other entries of the control file that differ from their defaults, by name."""

    @property
    def offsets(self) -> Floats:
        """(m,): each sample's distance from the first line of its window, in mA."""
        return np.concatenate([window.offsets[window.samples] for window in self.windows])

    @property
    def line_numbers(self) -> NDArray[np.int64]:
        """(m,): the number of that line."""
        return np.concatenate([np.full(w.samples.size, w.lines[0].number) for w in self.windows])

    @property
    def wavelengths(self) -> Floats:
        """(m,), in air, in A."""
        return np.concatenate([w.lines[0].wavelength + w.offsets[w.samples] / 1e3 for w in self.windows])

    def __repr__(self) -> str:
        lines = ", ".join(f"{line.wavelength:.1f}" for window in self.windows for line in window.lines)
        return f"<Setup: {self.offsets.size} wavelengths, lines at {lines} A, {self.guess!r}>"
