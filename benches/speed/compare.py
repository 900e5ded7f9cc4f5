"""Ranking eight polynomial fits to each spectrum, beside NumPy on blocks that stay in the cache."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import specmdl

from ..peers import NUMPY
from ..peers.batched_numpy import blocks, energies
from ..record import Record, Side
from ..timing import race

SPECTRA, CHANNELS, TERMS, TRUE_TERMS, SIGMA = 20_000, 200, np.arange(1, 9), 4, 0.1


def records(seed: int) -> Iterator[Record]:
    x = np.linspace(-1, 1, CHANNELS)
    observed = 1 + x - 2 * x**3 + np.random.default_rng(seed).normal(0, SIGMA, (SPECTRA, CHANNELS))
    fits = [observed @ basis @ basis.T for basis in (np.linalg.qr(np.vander(x, n))[0] for n in TERMS)]
    gaussian_bits = specmdl.codes.integer_bits(TERMS) + TERMS / 2 * np.log2(CHANNELS)
    for options, model_bits, data_bits in (
        ({"code": "gaussian"}, gaussian_bits, lambda r: CHANNELS / 2 * np.log2(energies(r))),
        (
            {"code": "threshold", "threshold": 3 * SIGMA},
            32 * TERMS,
            lambda r: 32 * np.count_nonzero(np.abs(r, out=r) > 3 * SIGMA, axis=1),
        ),
    ):
        mine, theirs = (
            Side(seconds / SPECTRA, f"{np.mean(TERMS[best] == TRUE_TERMS):.1%} true")
            for seconds, best in race(
                lambda options=options: specmdl.compare(observed, fits, TERMS, threads=1, **options).best,
                partial(_numpy_best, observed, fits, model_bits, data_bits),
            )
        )
        yield Record(f"8 fits, {options['code']} code", "spectrum", mine, NUMPY.label(), theirs)


def _numpy_best(
    observed: np.ndarray, fits: list[np.ndarray], model_bits: np.ndarray, data_bits: Callable[..., np.ndarray]
) -> np.ndarray:
    bits = np.empty((len(fits), len(observed)))
    for block in blocks(len(observed), 128):
        for model, fit in enumerate(fits):
            bits[model, block] = data_bits(observed[block] - fit[block])
    return (bits + model_bits[:, None]).argmin(axis=0)
