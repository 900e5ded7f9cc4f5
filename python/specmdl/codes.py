"""Two-part code lengths in bits, after Asensio Ramos (2006): a model, then the data given that model.

Arguments broadcast, and the last axis of spectra is spectral. `specmdl.compare` ranks fits by these.
"""

from __future__ import annotations

import math
import sys
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from specmdl import _core, axes, blocks
from specmdl.arguments import checked_flag, one_of, whole_number

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from specmdl.spectra import Spectra

__all__ = ["CODES", "DataBits", "data_bits", "integer_bits", "model_bits", "real_bits"]

_SCALES = {"gaussian": "sigma", "threshold": "threshold", "tolerant": "sigma", "universal": "precision"}
CODES = tuple(_SCALES)


class DataBits(NamedTuple):
    """Each has the leading shape of the spectra."""

    bits: Any
    """NaN for a spectrum with no data, and infinite where a fit is not finite but the data are."""
    n_samples: Any
    """The samples that were coded."""


def integer_bits(n: ArrayLike) -> Any:
    """Rissanen's universal length of a positive integer, log*(n)."""
    return _formula("integer", _whole(n, "n", 1), 0)


def real_bits(x: ArrayLike, precision: ArrayLike) -> Any:
    """The length of x as the integer i = round(x / precision): log*(|i| + 1), and a sign unless i is 0."""
    return _formula("real", axes.as_real(x, "x"), _positive(precision, "precision"))


def model_bits(
    n_parameters: ArrayLike,
    n_samples: ArrayLike,
    *,
    code: str = "gaussian",
    parameters: ArrayLike | None = None,
    precision: ArrayLike | None = None,
    word: int = 32,
) -> Any:
    """The length of a model with `n_parameters` that were fitted to `n_samples`.

    The universal code needs the `parameters`, as (..., k) with NaN for those that a spectrum does not use,
    and their `precision`. The threshold code spends `word` bits on each.
    """
    counts = _whole(n_parameters, "n_parameters", 0)
    samples = _whole(n_samples, "n_samples", 0)
    if scale_name(code) == "sigma":
        return _formula("estimated_model", counts, samples)
    counts, samples = _together(counts, samples)
    if code == "threshold":
        return _formula("stored_model", counts, checked_word(word))
    if parameters is None or precision is None:
        raise ValueError("the universal code needs parameters= and precision=")
    each = np.atleast_1d(real_bits(parameters, precision))
    counts, given = _together(counts, (~np.isnan(each)).sum(axis=-1))
    # A fit that failed has no parameters at all.
    if (wrong := (given != counts) & ((given > 0) | (each.shape[-1] == 0))).any():
        raise ValueError(
            f"n_parameters is {counts[wrong][0]:.0f}, but parameters holds {given[wrong][0]:.0f} values"
        )
    bits = integer_bits(np.maximum(counts, 1)) + np.nansum(each, axis=-1)
    return np.where(given == counts, bits, np.inf)[()]


def data_bits(
    observed: ArrayLike | Spectra,
    fit: ArrayLike | Spectra,
    *,
    code: str = "gaussian",
    sigma: ArrayLike | None = None,
    threshold: ArrayLike | None = None,
    precision: ArrayLike | None = None,
    relative: bool = False,
    word: int = 32,
    order: int = 1,
    threads: int | None = None,
) -> DataBits:
    """The length of each (..., m) spectrum given its fit. The options are those of `specmdl.compare`.

    A sample is left out where `observed`, or its sigma, threshold or precision, is NaN or infinite.
    """
    options: dict[str, Any] = {"sigma": sigma, "threshold": threshold, "precision": precision}
    options |= {"relative": relative, "word": word, "order": order, "threads": threads}
    bits, samples = bits_by_model(blocks.as_batch(observed, "observed"), [fit], code, **options)
    return DataBits(bits[..., 0][()], samples[()])


def bits_by_model(
    spectra: blocks.Batch,
    fits: list[ArrayLike | Spectra],
    code: str,
    *,
    relative: bool,
    word: int,
    order: int,
    threads: int | None,
    **given: ArrayLike | None,
) -> DataBits:
    """`data_bits` in one pass over the spectra, with the fits along a last axis of the bits."""
    name = scale_name(code)
    if unused := [other for other, value in given.items() if other != name and value is not None]:
        raise ValueError(f"the {code} code does not use {unused[0]}=; it takes {name}=")
    if (scale := given[name]) is None and name != "sigma":
        raise ValueError(f"the {code} code needs {name}=")
    if checked_flag(relative, "relative") and code != "threshold":
        raise ValueError(f"relative=True is for the threshold code, but code is {code!r}")
    setting = checked_word(word) if code == "threshold" else min(whole_number(order, "order", 0), 2**16)
    threads = blocks.usable_threads() if threads is None else whole_number(threads, "threads", 1)

    *leading, channels = shape = spectra.shape
    if not channels:
        raise ValueError(f"observed has shape {shape}; its last axis must hold at least one channel")
    batches = [spectra, *(_spread(blocks.as_batch(fit, "a fit"), shape, "a fit") for fit in fits)]
    scales = None if scale is None else _positive(scale, name)
    if scales is not None and not scales.ndim:
        scales = np.full(channels, scales)
    elif scales is not None and scales.shape != (channels,):
        scales = np.asarray(_spread(scales, shape, name))
        if scales.size and not any(scales.strides[:-1]):
            scales = scales[(0,) * len(leading)]
    coded = partial(_core.data_bits, ("relative" if relative else code, setting), channels, threads)
    if len(leading) <= 2 and all(map(blocks.is_native, batches)):
        bits, samples = coded(batches, scales)  # type: ignore[arg-type]
        return DataBits(bits.reshape(*leading, len(fits)), samples.reshape(leading))
    bits, samples = np.empty((*leading, len(fits))), np.empty(leading, np.int64)
    size = max(blocks.BLOCK_VALUES // (channels * len(fits)), 1)
    for index in blocks.cuts(tuple(leading), size) if bits.size else ():
        part = scales if scales is None or scales.ndim == 1 else scales[index]
        lengths = coded([blocks.read(one, index) for one in batches], part)
        for whole, found in zip((bits, samples), lengths, strict=True):
            whole[index] = found.reshape(whole[index].shape)
    return DataBits(bits, samples)


def scale_name(code: str) -> str:
    return _SCALES[one_of(code, "code", CODES)]


def checked_word(word: object) -> int:
    if not isinstance(word, int | np.integer) or word not in (32, 64):
        raise ValueError(f"word is {word!r}; a real takes 32 or 64 bits")
    return int(word)


def _spread(batch: blocks.Batch, shape: tuple[int, ...], what: str) -> blocks.Batch:
    if batch.shape == shape:
        return batch
    try:
        return np.broadcast_to(axes.as_real(batch, what), shape)
    except ValueError:
        raise ValueError(f"{what} has shape {batch.shape}, which does not suit observed's {shape}") from None


def _whole(values: ArrayLike, what: str, least: int) -> NDArray[Any]:
    if isinstance(values, int) and 2**63 <= values < 2**1023:
        values = float(values)
    array = axes.as_real(values, what)
    if array.dtype.kind != "f" and array.min(initial=least) >= least:
        return array
    if (bad := ~((array >= least) & (array < math.inf) & (np.floor(array) == array))).any():
        raise ValueError(f"{what} is {array[bad][0]}; it must be a whole number from {least}")
    return array


def _positive(values: ArrayLike, what: str) -> NDArray[np.float64]:
    if type(values) is float and sys.float_info.min <= values < math.inf:
        return np.array(values)
    array = np.require(axes.as_real(values, what), np.float64, "A")
    if (bad := array < sys.float_info.min).any():
        raise ValueError(f"{what} is {array[bad][0]}; it must be positive")
    if array.size and not np.isfinite(array).any():
        raise ValueError(f"{what} holds no finite value; it must be positive and finite")
    return array


def _together(first: ArrayLike, second: ArrayLike) -> tuple[NDArray[Any], NDArray[Any]]:
    """Copies in the shape that they broadcast to."""
    try:
        pair = np.empty((2, *np.broadcast(first, second).shape))
    except ValueError:
        raise ValueError(f"the shapes {np.shape(first)} and {np.shape(second)} do not broadcast") from None
    pair[0], pair[1] = first, second
    return pair[0, ...], pair[1, ...]


def _formula(name: str, first: ArrayLike, second: ArrayLike) -> Any:
    first, second = _together(first, second)
    return _core.formula_bits(name, first.ravel(), second.ravel()).reshape(first.shape)[()]
