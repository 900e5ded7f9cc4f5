"""Subset selection by one least-squares fit per subset. A model is a rising tuple of library rows."""

from itertools import combinations
from math import comb, e, log, log2
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.special import betaln

CRITERIA = ("nmdl", "aic", "aicc", "bic", "ric", "cp")
DEPENDENT = 1e-6
# The rounding error of a residual's norm, as a share of the spectrum's.
ROUNDING = 1e-14


class Answer(NamedTuple):
    """What a `Selection` should hold, and `rtol`, the relative precision to which each RSS is known."""

    selected: np.ndarray
    amounts: np.ndarray
    errors: np.ndarray
    rss: np.ndarray
    code_length: np.ndarray
    rtol: np.ndarray

    def take(self, rows):
        return Answer(*(field[rows] for field in self))


def assert_agrees(result, answer):
    np.testing.assert_array_equal(result.selected, answer.selected)
    np.testing.assert_array_equal(result.n_components, answer.selected.sum(axis=-1))
    tolerances = {
        "amounts": 1e-8 * np.abs(answer.amounts) + (1e-5 + answer.rtol[..., None]) * answer.errors,
        "errors": (1e-5 + answer.rtol[..., None]) * answer.errors,
        "rss": answer.rtol * answer.rss,
        "code_length": answer.rtol * (100 + np.abs(answer.code_length)),
    }
    for name, tolerance in tolerances.items():
        found, expected = np.asarray(getattr(result, name)), np.asarray(getattr(answer, name))
        assert found.shape == expected.shape, name
        wrong = ~np.isclose(found, expected, rtol=0, atol=np.nan_to_num(tolerance) + np.finfo(float).tiny)
        assert not wrong.any(), f"{name} at {np.argwhere(wrong)[:3]}: {found[wrong]} for {expected[wrong]}"


class Problem:
    """Spectra (n, m) and a library (K, m), with the options of `specmdl.select`."""

    def __init__(
        self,
        spectra,
        library,
        *,
        criterion="nmdl",
        delta=0.0,
        max_components=None,
        nonnegative=False,
        groups=None,
        always=(),
        baseline=None,
        channels=slice(None),
        shade=0.0,
        amount_range=(-np.inf, np.inf),
        shade_range=(-np.inf, np.inf),
    ):
        single = np.float32 in (spectra.dtype, library.dtype)
        spectra, library = spectra - shade, library - shade
        self.amount_range, self.shade_range = amount_range, shade_range
        if baseline is None:
            baseline = library[:0]
        elif np.ndim(baseline) == 0:
            baseline = legvander(np.linspace(-1, 1, library.shape[1]), baseline).T
        self.y = spectra[:, channels].T.astype(float)
        self.library = library[:, channels].astype(float)
        self.always = list(always)
        self.fixed = np.vstack([baseline[:, channels], self.library[self.always]])
        self.free = [j for j in range(len(library)) if j not in always]
        self.groups = range(len(library)) if groups is None else groups
        self.criterion, self.nonnegative = criterion, nonnegative
        (self.m, self.n), self.b = self.y.shape, len(self.fixed)
        self.norm = np.linalg.norm(self.y, axis=0)
        self.floor = (self.norm * (2 * float(np.finfo(np.float32).eps) if single else 1e-13)) ** 2
        self.known = {}

        room = self.m - self.b
        if max_components is None:
            max_components = room if criterion != "nmdl" and len(self.free) < room else room // 2
        self.cap = min(max_components, len(self.free), room - 1)
        _, self.rss_none, _ = self.fit(())
        _, self.rss_full, self.rank_full = self.fit(self.free)
        self.delta = np.broadcast_to(
            -np.log(-np.log1p(-self.rss_full / self.rss_none)) if delta == "estimated" else delta, self.n
        )

    def design(self, model):
        """The fixed terms and the model's members as unit columns, and the norms that they had."""
        columns = np.vstack([self.fixed, self.library[list(model)]]).T
        norms = np.linalg.norm(columns, axis=0)
        norms[norms == 0] = 1
        return columns / norms, norms

    def fit(self, model):
        """Amounts (n, b + k), RSS (n,) and rank."""
        design, norms = self.design(model)
        solution, _, rank, _ = np.linalg.lstsq(design, self.y, rcond=DEPENDENT / 10)
        rss = ((self.y - design @ solution) ** 2).sum(axis=0)
        return solution.T / norms, np.maximum(rss, self.floor), rank

    def distances(self, model):
        """How far each unit column is from the span of the others: (diagonal of inverse Gram) ** -0.5."""
        _, values, vectors = np.linalg.svd(self.design(model)[0], full_matrices=False)
        return 1 / np.linalg.norm(vectors / np.maximum(values, 1e-30)[:, None], axis=0)

    def rss(self, model):
        """Infinite where the model is not allowed."""
        if model not in self.known:
            labels = [self.groups[j] for j in model]
            apart = len(set(labels) - {self.groups[j] for j in self.always}) == len(model)
            rss = np.full(self.n, np.inf)
            if apart and len(model) <= self.cap and (self.distances(model)[self.b :] > DEPENDENT).all():
                amounts, fitted, _ = self.fit(model)
                own, shade = amounts[:, self.b :], 1 - amounts[:, self.b - len(self.always) :].sum(axis=1)
                barred = (self.nonnegative & (own <= 0)) | (own != np.clip(own, *self.amount_range))
                barred = barred.any(axis=1) | (bool(model) & (shade != np.clip(shade, *self.shade_range)))
                rss = np.where(barred, rss, fitted)
            self.known[model] = rss
        return self.known[model]

    def score(self, rss, k):
        """The code length, but for a constant that for Cp can be large enough to round the penalty away."""
        m, b, candidates, x = self.m, self.b, len(self.free), rss / self.rss_none
        if self.criterion == "cp":
            return rss / (2 * self.rss_full / (m - self.rank_full)) + k
        if k == 0:
            return np.zeros(self.n)
        if self.criterion == "nmdl":
            m -= b
            x = np.minimum(x, 1 - k / m)
            naming = log(comb(candidates, k)) + log(k) + log2(log(e * candidates))
            code = k / 2 * np.log1p(-x) + (m - k) / 2 * np.log(x) - betaln(k / 2, (m - k) / 2) + naming
            return np.where(np.isinf(rss), np.inf, code)

        def corrected(q):
            return q + q * (q + 1) / (m - q - 1) if m - q - 1 > 0 else np.inf

        penalties = {
            "aic": k,
            "aicc": corrected(k + b + 1) - corrected(b + 1),
            "bic": k / 2 * log(m),
            "ric": k * log(candidates),
        }
        return m / 2 * np.log(x) + penalties[self.criterion]

    def code(self, model):
        return self.score(self.rss(model), len(model)) - self.score(self.rss_none, 0)

    def models(self):
        return [model for k in range(1, self.cap + 1) for model in combinations(self.free, k)]

    def least(self, models):
        """For each spectrum, the first of the models whose RSS is least to within rounding."""
        norms = np.sqrt([self.rss(model) for model in models])
        return [models[i] for i in np.argmax(norms <= norms.min(axis=0) + ROUNDING * self.norm, axis=0)]

    def exact(self, models=None):
        """The model to report for each spectrum, out of all models or of a sorted shortlist."""
        models = self.models() if models is None else models
        chosen, shortest = [()] * self.n, np.full(self.n, np.inf)
        for k in sorted({len(model) for model in models}):
            best = self.least([model for model in models if len(model) == k])
            scores = self.score(np.array([self.rss(model)[i] for i, model in enumerate(best)]), k)
            for i in np.flatnonzero(scores < shortest):
                chosen[i], shortest[i] = best[i], scores[i]
        reported = shortest - self.score(self.rss_none, 0) < self.delta
        return [model if report else () for model, report in zip(chosen, reported, strict=True)]

    def stepwise(self):
        return [self.forward(i) for i in range(self.n)]

    def forward(self, i):
        model, score = (), self.score(self.rss_none, 0)[i] + max(0, self.delta[i])
        while len(model) < self.cap:
            larger = self.least([tuple(sorted((*model, j))) for j in self.free if j not in model])[i]
            new = self.score(self.rss(larger), len(larger))[i]
            if not new < score:
                break
            model, score = larger, new
        return model if model and self.code(model)[i] < self.delta[i] else ()

    def evidence(self):
        """(n, free candidates): the shortest code without each one, less the shortest with it."""
        models = [(), *self.models()]
        codes = np.array([self.code(model) for model in models])
        holds = np.array([[j in model for model in models] for j in self.free])
        return np.transpose([codes[~mask].min(axis=0) - codes[mask].min(axis=0) for mask in holds])

    def answer(self, chosen):
        """The full results, given each spectrum's model."""
        selected = np.zeros((self.n, len(self.library)), bool)
        amounts, errors = np.zeros((2, *selected.shape))
        rss, code = np.zeros((2, self.n))
        first = self.b - len(self.always)
        for model in set(chosen):
            rows = np.flatnonzero([model == other for other in chosen])
            cells = np.ix_(rows, [*self.always, *model])
            solution, fitted, _ = self.fit(model)
            sigma = np.sqrt(fitted / (self.m - self.b - len(model)))
            spread = sigma[:, None] / self.distances(model) / self.design(model)[1]
            selected[cells] = True
            amounts[cells], errors[cells] = solution[rows, first:], spread[rows, first:]
            rss[rows], code[rows] = fitted[rows], self.code(model)[rows]
        smallest = self.rss_full if self.criterion == "cp" else rss
        return Answer(selected, amounts, errors, rss, code, 1e-8 + ROUNDING * self.norm / np.sqrt(smallest))


def least_of_each_size(spectrum, library):
    """For about twenty well-conditioned candidates, which have too many subsets to fit one by one.

    Each step doubles a stack of Gram matrices: one half ignores the next candidate, and the other has it
    projected out. What is left at the end is each subset's RSS, at the index whose bits are its members.
    """
    rows = np.vstack([library, spectrum])
    grams, sizes = (rows @ rows.T)[None], np.zeros(1, np.uint8)
    for _ in library:
        rest, overlap, pivot = grams[:, 1:, 1:], grams[:, 1:, :1], grams[:, :1, :1]
        grams = np.concatenate([rest, rest - overlap * overlap.swapaxes(1, 2) / pivot])
        sizes = np.concatenate([sizes, sizes + 1])
    subsets = (np.flatnonzero(sizes == k) for k in range(1, len(library) + 1))
    best = (of_size[grams[of_size, 0, 0].argmin()] for of_size in subsets)
    return [tuple(j for j in range(len(library)) if bits >> j & 1) for bits in best]
