"""Libraries known between their channels, and the fit of a shift by a general optimiser."""

import numpy as np
from scipy.optimize import least_squares


def lines(count, m, *, width, each=6, seed=0):
    """A function from positions (..., n), in channels, to spectra of Gaussian lines, (..., count, n)."""
    rng = np.random.default_rng([seed, count, m])
    centres, heights = rng.uniform(10, m - 10, (count, each, 1)), rng.uniform(0.3, 1, (count, each, 1))

    def at(positions):
        return (heights * np.exp(-0.5 * ((positions[..., None, None, :] - centres) / width) ** 2)).sum(
            axis=-2
        )

    return at


def positions(m, shift, stretch=0.0):
    """Where each channel of a displaced spectrum reads the library."""
    channels = np.arange(m)
    return channels - np.asarray(shift)[..., None] - np.asarray(stretch)[..., None] * (channels - (m - 1) / 2)


def best_fit(spectrum, library_at, rows, baseline, used, start):
    """The shift (and stretch) and the amounts of `rows` with the least RSS, and the amounts' errors."""
    n, m = len(start), len(spectrum)

    def residual(values):
        model = values[n : n + len(rows)] @ library_at(positions(m, *values[:n]))[rows]
        return (spectrum - model - values[n + len(rows) :] @ baseline)[used]

    first = np.concatenate([start, np.full(len(rows), 0.5), np.zeros(len(baseline))])
    fit = least_squares(residual, first, x_scale="jac", xtol=1e-12, ftol=1e-12)
    variance = fit.fun @ fit.fun / (len(fit.fun) - len(first))
    errors = np.sqrt(variance * np.diag(np.linalg.inv(fit.jac.T @ fit.jac)))
    return fit.x[:n], fit.x[n : n + len(rows)], errors[n : n + len(rows)]
