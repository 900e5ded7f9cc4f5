"""The state of a node search: each pixel's best fit so far, and every model that was tried."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from specmdl.stokes import splines
from specmdl.stokes.atmosphere import Atmosphere
from specmdl.stokes.inverter import Inversion, Predictor
from specmdl.stokes.scoring import Score

if TYPE_CHECKING:
    from collections.abc import Mapping

    from numpy.typing import NDArray

    from specmdl.axes import Floats
    from specmdl.stokes.inverter import Counts, Inverter, Nodes
    from specmdl.stokes.scoring import Code

type Flags = NDArray[np.bool_]


def checked(inversion: Inversion, observed: Floats, guess: Atmosphere) -> Inversion:
    """An inverter's answer, if it has the form that the protocol asks for."""
    if not isinstance(inversion, Inversion):
        raise TypeError(f"the inverter returned {type(inversion).__name__}; it must return an Inversion")
    profiles, atmosphere = np.asarray(inversion.profiles, dtype=np.float64), inversion.atmosphere
    wanted = (len(observed), guess.log_tau.size)
    if profiles.shape != observed.shape or atmosphere.temperature.shape != wanted:
        raise ValueError(
            f"the inverter returned profiles {profiles.shape} and atmospheres "
            f"{atmosphere.temperature.shape}; they must be {observed.shape} and {wanted}"
        )
    return inversion._replace(profiles=profiles)


class Contest:
    """N pixels in G regions. The pixels of a region share their counts; usually each is its own region.

    `offered` has the counts on offer for each of Q quantities, and `fixed` those of all others.
    """

    def __init__(
        self,
        observed: Floats,
        sigma: Floats,
        regions: Counts,
        inverter: Inverter,
        offered: Mapping[str, tuple[int, ...]],
        fixed: Mapping[str, int],
        code: Code,
    ) -> None:
        self.observed, self.sigma, self.regions = observed, sigma, regions
        self.inverter, self.offered, self.fixed, self.code = inverter, offered, fixed, code
        self.n_samples = np.isfinite(sigma).sum(axis=(1, 2))
        size = len(observed)
        self.n_regions = int(regions.max()) + 1
        self.counts = np.zeros((self.n_regions, len(offered)), dtype=np.int64)
        """(G, Q): of the best model."""
        self.best = Score(*np.full((3, size), np.inf))
        self.profiles = np.full(observed.shape, np.nan)
        shapes = {name: (size, *values.shape) for name, values in inverter.guess.arrays().items()}
        self.arrays = {name: np.full(shape, np.nan) for name, shape in shapes.items()}
        self.errors = {name: np.full(shape, np.nan) for name, shape in shapes.items()}
        self._neighbours = np.zeros(size)
        """The sum of the products of neighbouring residuals."""
        self.failures: dict[int, str] = {}
        self.tried: list[tuple[NDArray[np.intp], Counts, Score]] = []
        """For each round: the pixels, their (n, Q) counts and their scores."""

    @property
    def has_fit(self) -> Flags:
        """(G,): whether any pixel of a region has a fit."""
        return self.total(np.isfinite(self.best.data_bits)) > 0

    def misfit(self) -> Flags:
        """(G,): whether the residual is clearly more than noise: correlated, or of twice its variance."""
        fitted = np.flatnonzero(np.isfinite(self.best.chi_square))
        neighbours, squares, samples = (
            self.total(values[fitted], fitted)
            for values in (self._neighbours, self.best.chi_square, self.n_samples)
        )
        return (neighbours * np.sqrt(samples) > 3 * squares) | (squares > 2 * samples)

    def total(self, values: NDArray[Any], pixels: NDArray[np.intp] | slice = slice(None)) -> Floats:
        """(G,): the sum over each region of the `values` of `pixels`."""
        return np.bincount(self.regions[pixels], values, self.n_regions).astype(np.float64)

    def nodes(self, counts: Counts) -> Nodes:
        """All quantities' counts, from the (..., Q) counts of those on offer."""
        fixed = {name: np.full(counts.shape[:-1], count) for name, count in self.fixed.items()}
        return fixed | {name: counts[..., column] for column, name in enumerate(self.offered)}

    def n_parameters(self, counts: Counts) -> Counts:
        """The number of fitted values in the models with these (..., Q) counts."""
        return np.asarray(counts.sum(axis=-1) + sum(max(count, 0) for count in self.fixed.values()))

    def attempt(self, entered: Flags, counts: Counts, afresh: Flags | bool = False) -> Floats:
        """Fit the `entered` regions with their rows of the (G, Q) `counts`, and return the bits saved.

        Each pixel starts from its best fit, unless its region is to start `afresh`, and keeps the shorter.
        """
        pixels = np.flatnonzero(entered[self.regions])
        warm = (
            np.isfinite(self.best.data_bits[pixels])
            & ~np.broadcast_to(afresh, entered.shape)[self.regions[pixels]]
        )
        fits = [
            self._fit(part, counts[self.regions[part]], resume)
            for part, resume in ((pixels[warm], True), (pixels[~warm], False))
            if part.size
        ]
        old, new = self.best.model_bits + self.best.data_bits, np.full(len(self.observed), np.inf)
        for part, _, score in fits:
            new[part] = score.model_bits + score.data_bits
        both = np.flatnonzero(np.isfinite(old) & np.isfinite(new))
        saved = self.total(old[both] - new[both], both)
        unmatched = self.total(np.ones(both.size), both) == 0
        saved[unmatched] = np.where(~self.has_fit & (self.total(np.isfinite(new)) > 0), np.inf, -np.inf)[
            unmatched
        ]
        self.counts[saved > 0] = counts[saved > 0]
        for part, inversion, score in fits:
            self._keep(part, saved[self.regions[part]] > 0, inversion, score)
        return saved

    def recode(self, code: Code) -> None:
        """Judge by another code from now on."""
        self.code = code
        self.best = code.score(
            self.observed, self.profiles, self.sigma, self.n_parameters(self.counts[self.regions])
        )

    def predicted_savings(self, entered: Flags, trials: Counts) -> Floats:
        """(G, T): the bits that the (G, T, Q) counts should save, or NaN where the inverter cannot tell."""
        savings = np.full(trials.shape[:2], np.nan)
        pixels = np.flatnonzero(entered[self.regions] & np.isfinite(self.best.data_bits))
        if not (pixels.size and isinstance(self.inverter, Predictor)) or self.code.name == "threshold":
            return savings
        regions, samples = self.regions[pixels], self.n_samples[pixels, None]
        sigma = self._scatter(pixels)
        gains = self.inverter.predicted_gains(
            self.observed[pixels],
            self.nodes(self.counts[regions]),
            self._atmosphere(pixels),
            sigma,
            self.nodes(trials[regions]),
        )
        # The tolerant code measures a gain against the misfit that would remain, not against the noise.
        chi_square = (self._residuals(pixels, sigma) ** 2).sum(axis=(1, 2))[:, None]
        variance = np.maximum(
            (chi_square - np.maximum(gains, 0)) / samples,
            chi_square / np.maximum(self.best.chi_square[pixels, None], 1e-300),
        )
        bits = gains / (2 * np.log(2) * (variance if self.code.name == "tolerant" else 1))
        bits += self.best.model_bits[pixels, None]
        bits -= self.code.model_bits(self.n_parameters(trials[regions]), samples)
        savings[regions] = 0
        np.add.at(savings, regions, bits)
        return savings

    def _residuals(self, pixels: NDArray[np.intp], sigma: Floats) -> Floats:
        return np.asarray((self.observed[pixels] - self.profiles[pixels]) / sigma)

    def _scatter(self, pixels: NDArray[np.intp]) -> Floats:
        """The sigmas with which a fit minimises what the code measures.

        The tolerant code gives each Stokes parameter the variance of its misfit, if that exceeds the noise.
        Otherwise the field would be bent to mend a misfit in I that has other causes.
        """
        sigma = self.sigma[pixels]
        if self.code.name != "tolerant":
            return sigma
        squares = (self._residuals(pixels, sigma) ** 2).sum(axis=-1, keepdims=True)
        variance = squares / np.maximum(np.isfinite(sigma).sum(axis=-1, keepdims=True), 1)
        return np.asarray(sigma * np.sqrt(np.fmax(variance, 1)))

    def _atmosphere(self, pixels: NDArray[np.intp]) -> Atmosphere:
        arrays = {name: values[pixels] for name, values in self.arrays.items()}
        return Atmosphere.from_arrays(self.inverter.guess.log_tau, arrays)

    def _fit(
        self, pixels: NDArray[np.intp], counts: Counts, warm: bool
    ) -> tuple[NDArray[np.intp], Inversion, Score]:
        observed, sigma, nodes, guess = (
            self.observed[pixels],
            self.sigma[pixels],
            self.nodes(counts),
            self.inverter.guess,
        )
        # The misfit of a poor minimum must not steer a fresh start.
        start, weighting = None, sigma
        if warm:
            old = self.nodes(self.counts[self.regions[pixels]])
            start = splines.restart(self._atmosphere(pixels), guess, old, nodes)
            weighting = self._scatter(pixels)
        inversion = checked(self.inverter.invert(observed, nodes, start, weighting), observed, guess)
        score = self.code.score(observed, inversion.profiles, sigma, self.n_parameters(counts))
        self.failures |= {int(pixels[row]): why for row, why in (inversion.failures or {}).items()}
        self.tried.append((pixels, counts, score))
        return pixels, inversion, score

    def _keep(self, pixels: NDArray[np.intp], won: Flags, fit: Inversion, score: Score) -> None:
        winners = pixels[won]
        for kept, values in zip((self.profiles, *self.best), (fit.profiles, *score), strict=True):
            kept[winners] = values[won]
        residuals = self._residuals(winners, self.sigma[winners])
        self._neighbours[winners] = (residuals[..., 1:] * residuals[..., :-1]).sum(axis=(1, 2))
        for name, values in fit.atmosphere.arrays().items():
            self.arrays[name][winners] = values[won]
        errors = fit.errors.arrays() if fit.errors else {}
        for name, kept in self.errors.items():
            kept[winners] = errors[name][won] if errors else np.nan
