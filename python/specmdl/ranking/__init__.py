"""Fitted models from any program, ranked by their two-part code."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from specmdl import blocks, codes
from specmdl.arguments import checked_flag
from specmdl.pipeline.job import Feed
from specmdl.ranking.result import Ranking

if TYPE_CHECKING:
    from collections.abc import Iterable

    from numpy.typing import ArrayLike, NDArray

    from specmdl.spectra import Spectra


__all__ = ["Ranking", "compare"]


def compare(
    observed: ArrayLike | Spectra,
    fits: Iterable[ArrayLike | Spectra],
    n_parameters: Iterable[ArrayLike],
    *,
    code: str = "gaussian",
    sigma: ArrayLike | None = None,
    threshold: ArrayLike | None = None,
    relative: bool = False,
    word: int = 32,
    parameters: Iterable[ArrayLike] | None = None,
    precision: ArrayLike | None = None,
    parameter_precision: Iterable[ArrayLike] | None = None,
    order: int = 1,
    stokes: bool = False,
    threads: int | None = None,
) -> Ranking:
    """Rank fits of (..., m) spectra by the length of the model plus that of the data given the model.

    fits: one array for each model, in the shape of `observed`. A fit that is not finite never wins.
    n_parameters: for each model a count, or a map of counts.
    code: "gaussian", "threshold" or "universal" as in the paper, or "tolerant" for models that cannot
        reach the noise: it fits the residual's variance, never below `sigma`, and its correlation.
    sigma: the noise. Without it, the variance is fitted to each residual.
    threshold: the residual beyond which a sample is stored, in `word` bits. With `relative=True` it is a
        share of the observed value.
    parameters: for the universal code, each model's (..., k) values.
    precision: the step to which the universal code rounds residuals. It rounds parameters to the same,
        or to each model's `parameter_precision`.
    order: the most neighbours by which the tolerant code predicts a residual.
    stokes: take (..., 4, m) as one observation, with a variance for each Stokes parameter.
    threads: by default all usable cores.

    `sigma`, `threshold` and `precision` broadcast against `observed`. A sample is left out where it or
    they are NaN or infinite.
    """
    spectra = blocks.as_batch(observed, "observed")
    codes.scale_name(code)
    if checked_flag(stokes, "stokes") and spectra.shape[-2:-1] != (4,):
        raise ValueError(f"observed has shape {spectra.shape}; with stokes=True it must be (..., 4, m)")
    counts = _listed(n_parameters, "n_parameters")
    if code != "universal" and (parameters is not None or parameter_precision is not None):
        raise ValueError(f"parameters are for the universal code, but code is {code!r}")
    values = _listed(parameters, "parameters", len(counts))
    steps = _listed(parameter_precision, "parameter_precision", len(counts))
    if parameters is not None and parameter_precision is None and np.ndim(precision):  # type: ignore[arg-type]
        raise ValueError("precision varies by sample, so the parameters need parameter_precision=")

    shape = spectra.shape[: -2 if stokes else -1]
    options: dict[str, Any] = {"sigma": sigma, "threshold": threshold, "precision": precision}
    options |= {"relative": relative, "word": word, "order": order, "threads": threads}
    data_bits, samples = codes.bits_by_model(spectra, _listed(fits, "fits", len(counts)), code, **options)
    if stokes:
        samples = samples.sum(axis=-1)
        data_bits = np.where(samples[..., None] > 0, np.nansum(data_bits, axis=-2), np.nan)
    # Usually all spectra have the same number of samples, and so share their models' lengths.
    if samples.size and (least := samples.min()) == samples.max():
        samples = np.asarray(least)
    model_bits = np.empty(data_bits.shape)
    if code != "universal" and all(isinstance(count, int | np.integer) for count in counts):
        model_bits[...] = _shared_bits(counts, samples, code, word)
    else:
        for model, (count, used, step) in enumerate(zip(counts, values, steps, strict=True)):
            step = precision if step is None else step
            length = codes.model_bits(count, samples, code=code, parameters=used, precision=step, word=word)
            try:
                model_bits[..., model] = np.broadcast_to(length, shape)
            except ValueError:
                raise ValueError(
                    f"the parameters of model {model} do not suit spectra of leading shape {shape}"
                ) from None
    parts = {"model_bits": model_bits, "data_bits": data_bits}
    parts = {name: bits.reshape(-1, len(counts)) for name, bits in parts.items()}
    return Ranking(parts, shape, code, **Feed((spectra,), shape).origin())


def _shared_bits(counts: list[int], samples: NDArray[np.int64], code: str, word: int) -> Any:
    """(..., models): the lengths of models whose size is the same for all spectra."""
    if samples.size <= samples.max(initial=0):
        return codes.model_bits(counts, samples[..., None], code=code, word=word)
    return codes.model_bits(counts, np.arange(samples.max(initial=0) + 1)[:, None], code=code, word=word)[
        samples
    ]


def _listed(values: Iterable[Any] | None, what: str, count: int | None = None) -> list[Any]:
    if values is None and count is not None:
        return [None] * count
    try:
        items = list(values)  # type: ignore[arg-type]
    except TypeError:
        raise TypeError(f"{what} is {values!r}; give a sequence with an entry for each model") from None
    if not items:
        raise ValueError(f"{what} is empty; give an entry for each model")
    if count not in (None, len(items)):
        raise ValueError(f"{what} has {len(items)} entries and n_parameters {count}; give one for each model")
    return items
