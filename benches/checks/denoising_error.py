"""The error of de-noising, over the least of any hard cut in hindsight, plain or whitened by the true noise.

scikit-learn's `mle` and optht choose among the plain cuts, and MNF among whitened ones.
"""

import runpy
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np

import specmdl

from . import Row

TITLE = "De-noising: error over that of the best hard cut (ranks 3, 8, 20; signal-to-noise 0.5 to 100)"
SIZES = ((10_000, 112), (1000, 64))


def rows(seed: int) -> Iterator[Row]:
    cubes = runpy.run_path(str(Path(__file__).parents[2] / "tests" / "oracles" / "cubes.py"))
    rng = np.random.default_rng(seed)
    for (n, m), kind in product(SIZES, cubes["NOISES"]):
        ratios = []
        for profiles, rank, snr in product(("lines", "waves", "random"), (3, 8, 20), (0.5, 2, 10, 100)):
            truth = cubes["low_rank"](n, m, rank, snr, rng, profiles, fall=rng.choice([1, 10, 30]))
            noisy = truth + cubes["noise"](kind, n, m, rng)
            error = cubes["rmse"](specmdl.denoise(noisy.astype(np.float32)).data, truth)
            ratios.append(error / cubes["best_peer"](noisy, truth))
        yield {
            "cube": f"{n:,} x {m}",
            "noise": kind,
            "median": f"{np.median(ratios):.3f}",
            "worst": f"{max(ratios):.3f}",
            "over 1.02": f"{np.sum(np.array(ratios) > 1.02)} of {len(ratios)}",
        }
