"""Fingerprints of a job and its input, which tell whether a run may be resumed."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import math
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from specmdl import _core, blocks
from specmdl.pipeline import progress
from specmdl.spectra import Spectra

if TYPE_CHECKING:
    from collections.abc import Iterator

    from numpy.typing import NDArray

    from specmdl.pipeline.job import Feed, Job, Mapper
    from specmdl.result import Result

_DECODING = ("no_data", "scale", "offset", "conversion")


def of(job: Job[Any], example: Result[Any], feed: Feed, mapped: Mapper) -> dict[str, str]:
    """A digest under each name that a refusal can give. Input that is not in files is read for it."""
    item_ndims = {
        n: one.ndim - len(feed.shape) for n, one in enumerate(feed.batches) if not _is_in_files(one)
    }
    checksum = 0
    if item_ndims:
        checksums = mapped(functools.partial(_checksums, item_ndims), 0)
        checksum = sum(one for _, one in progress.shown(checksums, feed.pixels, "checking")) % 2**64
    return {
        "the version of specmdl": _core.__version__,
        "the input": _digest([checksum, *map(_described, feed.batches)]),
        "an option or the library": _digest(
            [job.kind.kind, example._record() if job.identity is None else job.identity]
        ),
    }


def _is_in_files(batch: blocks.Batch) -> bool:
    """Whether `batch` cannot change without its files showing it."""
    if isinstance(batch, Spectra):
        return batch.is_from_file and not (
            isinstance(batch.stored, np.ndarray) and batch.stored.flags.writeable
        )
    mapping = blocks.mapping_of(batch)
    return (
        mapping is not None
        and mapping.mode == "r"
        and bool(blocks.files_of(batch))
        and not hasattr(batch, "mask")
    )


def _checksums(item_ndims: dict[int, int], start: int, threads: int, *found: NDArray[Any]) -> int:
    # Odd factors keep two arrays that change places from giving the same sum.
    return sum((2 * n + 1) * _checksum(found[n], item_ndim, start) for n, item_ndim in item_ndims.items())


def _checksum(block: NDArray[Any], item_ndim: int, start: int) -> int:
    """Of a block whose first pixel is `start`. Any blocks of one array give one sum, modulo 2**64."""
    rows = np.ascontiguousarray(block).reshape(math.prod(block.shape[: block.ndim - item_ndim]), -1)
    words: Any = rows.view(np.uint16 if rows.itemsize == 2 else np.uint32)
    sums = np.einsum("ij,j->i", words, _mixed(np.arange(1, words.shape[1] + 1, dtype=np.uint64)))
    return int(_mixed(sums + _mixed(np.arange(start + 1, start + len(rows) + 1, dtype=np.uint64))).sum())


def _mixed(words: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """The finaliser of SplitMix64, by which every bit bears on every other."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        words = (words ^ (words >> np.uint64(shift))) * np.uint64(factor)
    return words


def _described(batch: blocks.Batch) -> list[Any]:
    described: list[Any] = [batch.shape, batch.dtype.name]
    if not _is_in_files(batch):
        return described
    if isinstance(batch, Spectra):
        assert batch.source is not None
        described += [
            dict(batch.source.options),
            batch.source.orders,
            *(getattr(batch, name) for name in _DECODING),
        ]
    elif (mapping := blocks.mapping_of(batch)) is not None:
        described += [
            batch.dtype.str,
            batch.strides,
            mapping.offset + batch.ctypes.data - mapping.ctypes.data,
        ]
    for path in blocks.files_of(batch):
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            found = file.stat()
            # The time of the last change of status shows an edit whose time of modification was set back.
            described.append((file.name, found.st_size, found.st_mtime_ns, found.st_ctime_ns))
    return described


def _digest(value: object) -> str:
    digest = hashlib.sha256()
    for content in _contents(value):
        digest.update(len(content).to_bytes(8, "little") + content)
    return digest.hexdigest()


def _contents(value: Any) -> Iterator[bytes]:
    """The same bytes for equal values, in any process."""
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield from (f"{value.dtype.str}{value.shape}".encode(), value.tobytes())
    elif isinstance(value, np.generic | np.ndarray):
        yield from _contents(value.tolist())
    elif value is None or isinstance(value, str | bytes | int | float | range | Path):
        yield repr(value).encode()
    elif isinstance(value, Mapping):
        yield from _contents([(repr(key), value[key]) for key in sorted(value, key=repr)])
    elif isinstance(value, list | tuple | set | frozenset):
        yield str(len(value)).encode()
        for entry in value if isinstance(value, list | tuple) else sorted(value, key=repr):
            yield from _contents(entry)
    elif isinstance(value, functools.partial):
        yield from _contents([value.func, value.args, value.keywords])
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        yield from _contents({field.name: getattr(value, field.name) for field in dataclasses.fields(value)})
    else:
        yield pickle.dumps(value)
