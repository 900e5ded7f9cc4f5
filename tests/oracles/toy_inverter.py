"""A linear stand-in for an inversion code, whose best fit for any node counts is known exactly."""

import numpy as np
from scipy.interpolate import make_interp_spline

from specmdl import stokes

LOG_TAU = np.linspace(1, -4, 61)
GUESS = stokes.Atmosphere(LOG_TAU, 6400 + 500 * LOG_TAU, 10**LOG_TAU, field=1000)
CHANNELS = 80
_KERNEL = np.exp(-(((LOG_TAU - np.linspace(0.5, -3.5, CHANNELS)[:, None]) / 0.4) ** 2))
_KERNEL /= _KERNEL.sum(axis=1, keepdims=True)
# The Stokes parameter that each quantity shows in, and its response.
_SHOWS = {"temperature": (0, _KERNEL / 6400), "field": (3, _KERNEL / 1e4)}


def spline(count):
    """(depths, count): the not-a-knot spline through each node's unit value."""
    if count < 2:
        return np.ones((LOG_TAU.size, count))
    return make_interp_spline(np.linspace(-4, 1, count), np.eye(count), k=min(count - 1, 3))(LOG_TAU)


def synthesize(atmosphere):
    profiles = np.zeros((*atmosphere.shape, 4, CHANNELS))
    for name, (row, response) in _SHOWS.items():
        profiles[..., row, :] = np.einsum("cd,...d->...c", response, getattr(atmosphere, name))
    return profiles


def simulate(temperature, field, seed=0, noise=1e-3):
    """Noisy profiles with these true counts: the nodes' values alternate, so that no fewer will do."""
    random = np.random.default_rng(seed)
    arrays = {
        name: [getattr(GUESS, name) + spline(n) @ (200 * (-1.0) ** np.arange(n)) for n in counts]
        for name, counts in (("temperature", temperature), ("field", field))
    }
    clean = synthesize(GUESS.replace(**arrays))
    return clean + noise * random.standard_normal(clean.shape)


class Toy:
    guess = GUESS
    allowed_counts = range(1, 9)

    def invert(self, observed, nodes, start, sigma):
        start = GUESS.broadcast_to((len(observed),)) if start is None else start
        residuals, arrays = observed - synthesize(start), {}
        for name, (row, response) in _SHOWS.items():
            arrays[name] = getattr(start, name).copy()
            for pixel, count in enumerate(nodes.get(name, ())):
                weights, columns = 1 / sigma[pixel, row], spline(count)
                design = response @ columns * weights[:, None]
                arrays[name][pixel] += columns @ np.linalg.lstsq(design, residuals[pixel, row] * weights)[0]
        fitted = start.replace(**arrays)
        return stokes.Inversion(fitted, synthesize(fitted))


class PredictingToy(Toy):
    def predicted_gains(self, observed, nodes, start, sigma, trials):
        def chi_square(profiles):
            return (((observed - profiles) / sigma) ** 2).sum(axis=(1, 2))

        columns = range(trials["temperature"].shape[1])
        fits = (self.invert(observed, {k: v[:, t] for k, v in trials.items()}, None, sigma) for t in columns)
        return np.column_stack([chi_square(synthesize(start)) - chi_square(fit.profiles) for fit in fits])
