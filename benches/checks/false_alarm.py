"""The false-alarm rate obtained on white noise against the rate asked, and the time taken to calibrate."""

from collections.abc import Iterator
from itertools import product
from time import perf_counter
from typing import Any

import numpy as np
from scipy.stats import poisson

import specmdl

from .. import workloads
from ..report import number, ratio, verdict
from . import Row

TITLE = "False alarms on white noise (a rate is met if it is within its promise at 99.9% confidence)"
RATES = (1e-2, 1e-3, 1e-4)
BATCH = 50_000


def rows(seed: int) -> Iterator[Row]:
    for name in workloads.BATCH_SIZES:
        workload = workloads.load(name, seed)
        searches = dict.fromkeys([workload.options["search"], "stepwise"])
        variants = [workload.options | {"search": search} for search in searches]
        if name == "minerals-498":
            variants.append({"search": "auto"})
        if name != "gases":
            for options in variants:
                yield from _measure(name, workload.library, options, seed, draws=1_000_000)
                yield from _extras(name, workload.library, options, seed)
            continue

        coarse = workload.library.reshape(8, 16, 16).mean(axis=2)
        constraints = [{"nonnegative": True}, {"groups": list("aabbccdd")}, {"baseline": 2}]
        constraints = [{}, *constraints, {key: one[key] for one in constraints for key in one}]
        for library, options, extra in product([coarse, workload.library], variants, constraints):
            yield from _measure(name, library, options | extra, seed, draws=4_000_000)
        for options in variants:
            yield from _extras(name, workload.library, options, seed)
        yield from _measure(name, coarse, workload.options, seed, draws=200_000_000, rates=(1e-6,))
        for shift in ("shift", "stretch"):
            options = workload.options | {"shift": shift, "baseline": 2}
            yield from _measure(
                f"{name}, {shift}", workload.library, options, seed, draws=300_000, rates=(1e-3,)
            )


def _measure(
    name: str,
    library: np.ndarray,
    options: dict[str, Any],
    seed: int,
    *,
    draws: int,
    rates: tuple[float, ...] = RATES,
) -> Iterator[Row]:
    """On blank spectra, the rate is promised to within 15%. That of a fitted shift is only bounded above."""
    promise = (0 if "shift" in options else 0.85, 1.15)
    calibrated = [_calibrate(library, rate, options) for rate in rates]
    rng, alarms = np.random.default_rng([seed, 2]), np.zeros(len(rates), int)
    for _ in range(draws // BATCH):
        blanks = rng.standard_normal((BATCH, library.shape[1]), np.float32)
        alarms += [np.count_nonzero(selector.select(blanks).n_components) for selector, _ in calibrated]
    for rate, count, (_, seconds) in zip(rates, alarms, calibrated, strict=True):
        yield _row(name, library, options, seconds, "none", rate, draws, count, promise=promise)


def _extras(name: str, library: np.ndarray, options: dict[str, Any], seed: int) -> Iterator[Row]:
    """An absent component may join all of those present at up to 1.3 times the rate."""
    if "groups" in options:  # the mixtures ignore groups
        return
    rate, draws = 1e-3, 100_000
    selector, seconds = _calibrate(library, rate, options)
    for snr_db in (10, 50):
        sample = workloads.mixtures(library, draws, sizes=range(1, 4), seed=seed, snr_db=snr_db)
        selected = selector.select(sample.spectra).selected
        count = np.sum((selected >= sample.truth).all(axis=1) & (selected > sample.truth).any(axis=1))
        present = f"1 to 3 at {snr_db} dB"
        yield _row(name, library, options, seconds, present, rate, draws, count, promise=(0, 1.3))


def _calibrate(library: np.ndarray, rate: float, options: dict[str, Any]) -> tuple[specmdl.Selector, float]:
    start = perf_counter()
    selector = specmdl.Selector(library, pfa=rate, noise="white", threads=1, **options)
    return selector, perf_counter() - start


def _row(
    name: str,
    library: np.ndarray,
    options: dict[str, Any],
    seconds: float,
    present: str,
    rate: float,
    draws: int,
    count: int,
    *,
    promise: tuple[float, float],
) -> Row:
    low, high = poisson.ppf([0.001, 0.999], np.multiply(promise, rate * draws))
    limit = 0.2 if name == "gases" else 3
    return {
        "workload": name,
        "channels": str(library.shape[1]),
        "options": ", ".join([options["search"], *(key for key in options if key != "search")]),
        "present": present,
        "asked": f"{rate:.0e}",
        "alarms": f"{count:,} in {draws:,}",
        "obtained / asked": verdict(ratio(count / draws / rate), low <= count <= high),
        "calibration (s)": verdict(number(seconds), seconds < limit),
    }
