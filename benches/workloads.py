"""Seeded selection problems built from real spectral libraries."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jcamp
import numpy as np
from scipy.io import loadmat

DATA = Path(os.environ.get("SPECMDL_TEST_DATA") or Path(__file__).resolve().parents[2] / "shared" / "data")
WIDTH = 1000

GASES = (
    "1,3-butadiene",
    "1,4-dimethylbenzene",
    "1-butanol",
    "2-butanone",
    "acetone",
    "ethyl acetate",
    "ethylene oxide",
    "methyl bromide",
)


class Sample(NamedTuple):
    """Spectra (n, m). Simulated ones come with their true sets (n, K) and their noise's sigma (n,)."""

    spectra: np.ndarray
    truth: np.ndarray | None = None
    sigma: np.ndarray | None = None

    def head(self, n: int) -> Sample:
        return Sample(*(None if field is None else field[:n] for field in self))

    def share_true(self, chosen: np.ndarray) -> float:
        """The share of these spectra whose sets are exactly true. `chosen` may go on past them."""
        sets = np.reshape(chosen, (-1, self.truth.shape[1]))[: len(self.truth)] != 0
        return float((sets == self.truth).all(axis=1).mean())

    def recovered(self, chosen: np.ndarray) -> str:
        return f"{self.share_true(chosen):.1%} true"


@dataclass(frozen=True)
class Workload:
    """A library (K, m), the options to give specmdl, and `sample(n)`, which always makes the same spectra."""

    library: np.ndarray
    options: dict[str, Any]
    sample: Callable[..., Sample]


def mixtures(library: np.ndarray, n: int, *, sizes: range, seed: int, snr_db: float = 30) -> Sample:
    """Mix components in amounts from 0.2 to 1, and add white noise `snr_db` below each spectrum's power."""
    rng = np.random.default_rng([seed, 1])  # a stream apart from the one that draws the library
    truth = rng.permuted(np.arange(len(library)) < rng.choice(sizes, (n, 1)), axis=1)
    amounts = np.zeros(truth.shape)
    amounts[truth] = rng.uniform(0.2, 1, truth.sum())
    spectra = amounts @ library
    sigma = np.sqrt(np.einsum("ij,ij->i", spectra, spectra) / library.shape[1]) * 10 ** (-snr_db / 20)
    noise = rng.standard_normal(spectra.shape)
    noise *= sigma[:, None]
    spectra += noise
    return Sample(spectra, truth, sigma)


def gases(seed: int) -> Workload:
    """Eight gases' C-H stretch bands, averaged into 256 channels and scaled to a peak of one."""
    edges = np.linspace(2780, 3130, 257)  # cm⁻¹
    files = [jcamp.readfile(str(DATA / "nist_quant_ir" / f"{name}.jdx")) for name in GASES]
    library = np.array(
        [np.histogram(f["x"], edges, weights=f["y"])[0] / np.histogram(f["x"], edges)[0] for f in files]
    )
    library /= library.max(axis=1, keepdims=True)
    return Workload(library, {"search": "exact"}, partial(mixtures, library, sizes=range(1, 5), seed=seed))


def minerals(seed: int, *, candidates: int, most: int, **options: Any) -> Workload:
    """Mixtures of up to `most` out of `candidates` USGS spectra, drawn at random."""
    table = loadmat(str(DATA / "usgs_1995" / "USGS_1995_Library.mat"))["datalib"]
    spectra = table[np.argsort(table[:, 0]), 3:].T
    library = _some_rows(spectra, candidates, np.random.default_rng(seed))
    return Workload(library, options, partial(mixtures, library, sizes=range(1, most + 1), seed=seed))


def classes(seed: int) -> Workload:
    """Real Jasper Ridge pixels, drawn with replacement, against 25 spectra of each of four classes."""
    folder = DATA / "jasper_ridge"
    rng = np.random.default_rng(seed)
    bundles = loadmat(str(folder / "spectral_library_jasperRidge.mat"))
    library = np.vstack([_some_rows(_reflectances(bundles[f"lib{i}"].T), 25, rng) for i in range(1, 5)])
    pixels = _reflectances(loadmat(str(folder / "jasperRidge2_R198.mat"))["Y"].T / 5000)
    groups = np.repeat(["tree", "water", "dirt", "road"], 25).tolist()
    options = {"search": "exact", "max_components": 3, "groups": groups, "nonnegative": True}
    return Workload(library, options, lambda n: Sample(np.random.default_rng([seed, 1]).choice(pixels, n)))


def hitters(seed: int) -> Workload:
    """Baseball salaries on 19 regressors. There is one response, which a sample repeats."""
    columns = np.loadtxt(DATA / "regression_tables" / "hitters.csv", delimiter=",", skiprows=1).T.copy()
    return _regression(columns[:-1], lambda n: Sample(np.tile(columns[-1], (n, 1))))


def random_regression(seed: int, *, candidates: int) -> Workload:
    """200 rows of regressors correlated by 0.7 ** |i - j|, a quarter of which have an effect, at 10 dB."""
    index = np.arange(candidates)
    correlation = 0.7 ** np.abs(index[:, None] - index)
    library = np.linalg.cholesky(correlation) @ np.random.default_rng(seed).standard_normal((candidates, 200))
    sizes = range(candidates // 4, candidates // 4 + 1)
    return _regression(library, partial(mixtures, library, sizes=sizes, seed=seed, snr_db=10))


def _regression(library: np.ndarray, sample: Callable[[int], Sample]) -> Workload:
    return Workload(library, {"criterion": "bic", "baseline": 0, "search": "exact"}, sample)


def _some_rows(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return np.ascontiguousarray(rows[np.sort(rng.choice(len(rows), count, replace=False))])


def _reflectances(rows: np.ndarray) -> np.ndarray:
    """Leave out the few spectra that exceed one, which some unmixing programs refuse."""
    return np.ascontiguousarray(rows[rows.max(axis=1) <= 1])


WORKLOADS: dict[str, Callable[[int], Workload]] = {
    "gases": gases,
    "minerals-20": partial(minerals, candidates=20, most=5, search="exact"),
    "minerals-100": partial(minerals, candidates=100, most=3, search="exact", max_components=3),
    "classes": classes,
    "minerals-498": partial(minerals, candidates=498, most=5, search="stepwise"),
    "hitters": hitters,
    "random-30": partial(random_regression, candidates=30),
    "random-40": partial(random_regression, candidates=40),
}
# Spectra in one timed call. The gases take 512 MB, so that they come from memory and not from a cache.
BATCH_SIZES = {
    "gases": 250_000,
    "minerals-20": 50_000,
    "minerals-100": 50_000,
    "classes": 50_000,
    "minerals-498": 30_000,
}


def write_cube(path: Path, spectra: np.ndarray, lines: int, interleave: str = "bil") -> Path:
    """An ENVI cube of `lines` by `WIDTH` pixels that repeats `spectra`. Returns its header."""
    rows = spectra.astype("<f4").reshape(-1, WIDTH, spectra.shape[1])
    rows = rows.transpose(0, 2, 1).copy() if interleave == "bil" else rows
    with path.with_suffix(".img").open("wb") as file:
        for line in range(lines):
            file.write(rows[line % len(rows)].data)
        # Otherwise the disk would still be busy with it during the timings.
        os.fsync(file.fileno())
    header = f"ENVI\nlines = {lines}\nsamples = {WIDTH}\nbands = {spectra.shape[1]}\n"
    path.with_suffix(".hdr").write_text(f"{header}data type = 4\nbyte order = 0\ninterleave = {interleave}\n")
    return path.with_suffix(".hdr")


def load(name: str, seed: int = 0) -> Workload:
    """Build a workload. Raises `FileNotFoundError` if its data is not under `DATA`."""
    return WORKLOADS[name](seed)
