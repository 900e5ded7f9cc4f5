"""The passes over a whole scene that precede selection. Their results do not depend on the pixel order."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from specmdl import _core, blocks, pipeline
from specmdl.noise.model import Floats
from specmdl.noise.sample import Mask
from specmdl.spectra import Spectra

type _Entries = tuple[NDArray[np.uint64], Floats]
"""(n, 2) keys and content hashes, by rising key, and the (n, m) spectra."""

_MAX_KEY = 2**64 - 1
_OVERSAMPLING = 1.25
_SCREENED_COUNT = 2**15


def draw_sample(batch: blocks.Batch, channels: Mask, size: int, threads: int | None) -> Floats:
    """Return the at most `size` distinct spectra with the smallest content keys, in the order of those.

    Spectra that are constant on `channels`, such as fill, are never drawn.
    """
    # Keys are uniform, so a limit on them spares copying most spectra.
    max_key = min(int(_OVERSAMPLING * size / max(math.prod(batch.shape[:-1]), 1) * _MAX_KEY), _MAX_KEY)
    min_count = size / 2
    while True:
        select, merge = partial(_select_entries, channels, size, max_key), partial(_merge_entries, size)
        screened = _screen_before_decoding(batch, channels, max_key)
        spectra: Floats = _reduce_blocks(batch if screened is None else screened, select, merge, threads)[1]
        if len(spectra) >= min_count or max_key == _MAX_KEY:
            return spectra
        # The scene has fill or duplicates. The count found tells the density of distinct keys.
        max_key = min(int(2 * size / max(len(spectra), 0.5) * (max_key + 1)), _MAX_KEY)
        min_count = size


def find_constant_channels(batch: blocks.Batch, sample: Floats, channels: Mask, threads: int | None) -> Mask:
    """Return those of `channels` that have one value in all spectra, other than constant spectra."""
    # Two spectra settle nearly every scene.
    is_constant: Mask = channels & ~_find_differences(sample[0], sample[1])
    if is_constant.any():
        levels = np.fmax.reduce(sample, axis=0)
        is_constant &= levels == np.fmin.reduce(sample, axis=0)
    if is_constant.any():
        compare = partial(_compare_channels, channels, np.flatnonzero(is_constant), levels[is_constant])
        is_constant[is_constant] = ~_reduce_blocks(batch, compare, np.logical_or, threads)
    return is_constant


def _screen_before_decoding(batch: blocks.Batch, channels: Mask, max_key: int) -> Spectra | None:
    """Return the spectra that may be drawn, if `batch` needs decoding and a few channels rule out most."""
    if not isinstance(batch, Spectra) or batch.is_as_stored or not isinstance(batch.stored, np.ndarray):
        return None
    if max_key == _MAX_KEY or (probe := _core.find_probe(channels)) is None:
        return None
    factors = {
        name: np.broadcast_to(getattr(batch, name), channels.shape)[probe]
        for name in ("scale", "offset")
        if np.ndim(getattr(batch, name))
    }
    shape, passed = batch.shape[:-1], []
    for start, _, box in blocks.spans(shape, _SCREENED_COUNT):
        probes = batch.changed(stored=batch.stored[box][..., probe].reshape(-1, len(probe)), **factors)
        passed.append(start + _core.screen_probes(blocks.read(probes), max_key).astype(np.intp))
    indices = np.concatenate(passed)
    if not 0 < len(indices) * len(channels) <= blocks.BLOCK_VALUES:
        return None
    return batch.changed(stored=batch.stored[np.unravel_index(indices, shape)], source=None, is_lazy=False)


def _reduce_blocks(batch: blocks.Batch, measure: Any, merge: Any, threads: int | None) -> Any:
    if type(batch) is np.ndarray and batch.ndim <= 3 and blocks.is_native(batch):
        return measure(batch, 1)
    return pipeline.reduce(batch, measure, merge, threads=threads)


def _select_entries(channels: Mask, size: int, max_key: int, block: NDArray[Any], threads: int) -> _Entries:
    entries = _core.select_sample(block, channels, size, max_key)
    block = np.atleast_2d(block)
    spectra = block[np.unravel_index(entries[:, 2].astype(np.intp), block.shape[:-1] if block.size else (1,))]
    return entries[:, :2], np.asarray(spectra, dtype=np.float64)


def _merge_entries(size: int, first: _Entries, second: _Entries) -> _Entries:
    keys, indices = np.unique(np.concatenate([first[0], second[0]]), axis=0, return_index=True)
    return keys[:size], np.concatenate([first[1], second[1]])[indices[:size]]


def _find_differences(first: NDArray[Any], second: NDArray[Any]) -> Mask:
    """NaN differs from nothing."""
    return np.asarray((first < second) | (first > second))


def _compare_channels(
    channels: Mask, indices: NDArray[np.intp], levels: Floats, block: NDArray[Any], threads: int
) -> Mask:
    """Return whether each channel in `indices` differs from its level in a spectrum that is not constant."""
    differs = _find_differences(block[..., indices], levels)
    has_difference = differs.any(axis=-1)
    spectra = block[has_difference][:, channels]
    is_varying = np.fmax.reduce(spectra, axis=1) > np.fmin.reduce(spectra, axis=1)
    return np.asarray(differs[has_difference][is_varying].any(axis=0))
