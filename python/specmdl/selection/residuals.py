"""The noise of a sample of spectra: what is left of them beside all that their models could hold."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from specmdl import _core
from specmdl._core import unit_rows
from specmdl.noise import WHITE, Noise
from specmdl.noise.model import Floats
from specmdl.noise.sample import FEWEST_SPECTRA, ROUNDING, Mask, on_channels, orthonormal, outside
from specmdl.noise.stationary import MARGIN
from specmdl.noise.structure import structured_share
from specmdl.selection.stage import Preparer, Stage

# The signal's span has at most so many directions, and only a few where the spectra's own fits are taken off.
_MOST_DIRECTIONS = 128
LEADING_DIRECTIONS = 12


class Signal:
    """What spectra may hold, on the `used` channels."""

    def __init__(self, stage: Stage, used: Mask, prepare: Preparer) -> None:
        library = stage.library
        if len(stage.candidates) < len(library):
            library = library[list(stage.candidates)]
        self.stage, self.used, self._prepare = stage, used, prepare
        self.library, self.fixed = on_channels(library, used), on_channels(stage.fixed, used)

    def span(self) -> Floats:
        """Orthonormal rows for the fixed terms and the library, or most of a library too large for that."""
        library, room = self.library, self.library.shape[1] - len(self.fixed)
        if len(library) > min(0.6 * room, _MOST_DIRECTIONS):
            mixing = np.random.default_rng(0).random((min(room // 2, _MOST_DIRECTIONS), len(library))) - 0.5
            library = mixing @ unit_rows(library)
        return _core.basis(self.fixed, library)

    def narrow_span(self) -> Floats:
        """Orthonormal rows for the fixed terms and the library's leading directions."""
        fixed = _core.basis(self.fixed, self.library[:0])
        return _core.basis(fixed, orthonormal(outside(unit_rows(self.library), fixed), LEADING_DIRECTIONS))

    def unexplained(self, spectra: Floats, noise: Noise = WHITE) -> tuple[Floats, Mask]:
        """What their selected models leave of `spectra`, and which models are of a usual size.

        A search that misses the true model makes up for it with many members, and still leaves some signal.
        """
        block = np.zeros((len(spectra), len(self.used)))
        block[:, self.used] = spectra
        stage = self.stage.plain()._replace(noise=noise)
        if not self.used.all():
            stage = stage._replace(channels=self.used)
        fits = self._prepare(stage).run(block, 1)
        fitted = stage.fitted_members(fits) + fits.fixed_amounts @ stage.fixed
        is_usual = fits.count <= np.sort(fits.count)[(len(spectra) - 1) // 2]
        return spectra - on_channels(fitted, self.used), is_usual


class Residuals(NamedTuple):
    """Spectra, and their noise outside `span` in units of their lengths."""

    spectra: Floats
    rows: Floats
    span: Floats

    @classmethod
    def of(cls, spectra: Floats, unexplained: Floats, span: Floats) -> Residuals | None:
        """None if the spectra are free of noise."""
        rows, noisy, nonzero = _core.remainders(spectra, unexplained, span, ROUNDING)
        if len(noisy) < max(FEWEST_SPECTRA, 0.75 * nonzero):
            return None
        return cls(spectra if len(noisy) == len(spectra) else spectra[noisy], rows[: len(noisy)], span)

    @property
    def freedom(self) -> int:
        return int(self.span.shape[1]) - len(self.span)

    def saving(self) -> float:
        """Roughly what a stationary model would save, beyond what chance does."""
        return max(_core.departure_from_white(self.rows, self.span) - MARGIN, 0)

    def structure(self) -> float:
        """The share of the rows that stands above white noise."""
        return structured_share(unit_rows(self.rows), self.freedom)

    def departs(self, stage: Stage, by_chance: Residuals | None = None) -> bool:
        """Whether these are not white, and far less so than those `by_chance`."""
        if self.saving() > (3 * by_chance.saving() if by_chance else 0):
            return True
        # Structure matters only to a false-alarm rate.
        return stage.pfa is not None and self.structure() > (3 * by_chance.structure() if by_chance else 0)


def unless_white(signal: Signal, spectra: Floats) -> Residuals | None:
    """The noise of `spectra`, which come back at unit length. None if it is white, or there is none."""
    span = signal.span()
    residuals = Residuals.of(spectra, spectra, span)
    if residuals is None or not residuals.departs(signal.stage):
        return None
    spectra = unit_rows(residuals.spectra)
    noise_power = np.sort(np.einsum("ij,ij->i", residuals.rows, residuals.rows))[len(spectra) // 10]
    if np.square(outside(unit_rows(signal.library), span)).sum(axis=1).mean() < 1e-3 * noise_power:
        return residuals._replace(spectra=spectra)

    # Enough of the library lies outside the span to show, so each spectrum's own fit is taken off first.
    # That colours white noise in a way that only a trial on white noise can tell.
    unexplained, usual = signal.unexplained(spectra)
    residuals = Residuals.of(spectra[usual], unexplained[usual], span)
    if residuals is None:
        return None
    levels = np.sqrt(np.square(unexplained).mean(axis=1, keepdims=True))
    surrogates = spectra - unexplained + levels * np.random.default_rng(0).standard_normal(spectra.shape)
    unexplained, usual = signal.unexplained(surrogates)
    by_chance = Residuals.of(surrogates[usual], unexplained[usual], span)
    return residuals if residuals.departs(signal.stage, by_chance) else None
