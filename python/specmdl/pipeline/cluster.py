"""Blocks as the tasks of a Dask graph, for whichever scheduler is active."""

from __future__ import annotations

import functools
import math
import pickle
import uuid
from bisect import bisect_right
from itertools import accumulate, product
from operator import getitem, itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from specmdl import blocks
from specmdl.extras import require
from specmdl.io import read_spectra
from specmdl.pipeline.job import as_block
from specmdl.pipeline.schedulers import aligned, computed, delayed
from specmdl.spectra import Spectra, transposed, whole

if TYPE_CHECKING:
    from collections.abc import Callable, Generator, Iterator

    from numpy.typing import NDArray

    from specmdl.pipeline.job import Feed, Work
    from specmdl.spectra import Stored

Grid = tuple[tuple[int, ...], ...]
"""The lengths into which each axis is cut."""

_FAN_IN = 8
# Fewer numbers than this travel with the tasks, which is quicker than opening their file again.
_MOST_VALUES_SENT = 2**16


class Graph:
    """`work` on every block of `feed`. However it is chunked, each block is a run of pixels in C order."""

    def __init__(self, work: Work, feed: Feed, size: int, threads: int, start: int = 0) -> None:
        self.grid = grid = _grid(feed, size)
        self._indices = list(np.ndindex(*map(len, grid)))
        self._boxes = list(product(*grid))
        self._stops, self._start = list(accumulate(map(math.prod, self._boxes))), start
        # As one task's result, the work and all that it has learnt go to each worker once.
        worker = _Worker(work, threads, len(grid), start, [_decoder(batch) for batch in feed.batches])
        self._worker, self._name = _unique("specmdl-job"), _unique("specmdl")
        tasks: dict[Any, Any] = {self._worker: worker}
        sources: list[Any] = []
        inputs = [_chunks(batch, grid, tasks, sources) for batch in feed.batches]
        for index, first, *chunks in zip(self._indices, [0, *self._stops], *inputs, strict=False):
            tasks[self._name, *index] = (functools.partial(_work, first), self._worker, *chunks)
        self._graph = require("dask.highlevelgraph", "dask").HighLevelGraph.from_collections(
            self._name, tasks, sources
        )

    def array(self, get: Callable[..., Any], name: str, own: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        """The Dask array of `get(work, result)` on each block, which has the axes `own` for each pixel."""
        name, graph, tasks = _unique(name), self._graph, {}
        for index, box in zip(self._indices, self._boxes, strict=True):
            call = functools.partial(_get, get, box + own)
            tasks[name, *index, *(0,) * len(own)] = (call, self._worker, (self._name, *index))
        graph = type(graph)({**graph.layers, name: tasks}, {**graph.dependencies, name: {self._name}})
        chunks = (*self.grid, *((size,) for size in own))
        meta = np.empty((0,) * len(chunks), dtype)
        return require("dask.array", "dask").Array(graph, name, chunks, meta=meta)

    def mapped(self, *, is_bounded: bool) -> Generator[tuple[int, Any]]:
        """For each block: where it ends, and its result. If `is_bounded`, few are under way at once."""
        done = bisect_right(self._stops, self._start)
        results = computed(*self._tasks(done), is_bounded)
        try:
            yield from zip(self._stops[done:], results, strict=True)
        finally:
            results.close()

    def reduced[T](self, merge: Callable[[T, T], T]) -> T:
        """The results of all blocks, merged in a tree."""
        step = require("dask", "dask").delayed(_merged, pure=False)
        level = delayed(*self._tasks())
        while len(level) > 1:
            level = [step(merge, level[first : first + _FAN_IN]) for first in range(0, len(level), _FAN_IN)]
        merged: T = aligned(level[0].compute())
        return merged

    def _tasks(self, first: int = 0) -> tuple[dict[Any, Any], list[Any]]:
        """The optimised graph of the blocks from `first` on, and their keys."""
        keys = [(self._name, *index) for index in self._indices[first:]]
        return dict(require("dask.array", "dask").optimize(self._graph, keys)), keys


def _unique(name: str) -> str:
    return f"{name}-{uuid.uuid4().hex}"


def _chunks(batch: blocks.Batch, grid: Grid, tasks: dict[Any, Any], sources: list[Any]) -> list[Any]:
    """The key of each block's stored values. What makes them is added to `tasks` and `sources`."""
    grid = (*grid, *((size,) for size in batch.shape[len(grid) :]))
    stored: Any = batch.stored if isinstance(batch, Spectra) else batch
    if blocks.is_dask(stored):
        if not all({*accumulate(a)} <= {0, *accumulate(b)} for a, b in zip(stored.chunks, grid, strict=True)):
            stored = stored.rechunk(grid, method="tasks")
        sources.append(stored)
    elif isinstance(batch, Spectra) and batch.is_from_file:
        stored = _Reopened(batch) if math.prod(batch.shape) > _MOST_VALUES_SENT else whole(stored)
    chunks = stored.chunks if blocks.is_dask(stored) else [(size,) for size in batch.shape]
    name, keys = _unique("specmdl-input"), []
    for number, places in enumerate(product(*map(_places, grid, chunks, strict=False))):
        index, box = tuple(chunk for chunk, _ in places), tuple(part for _, part in places)
        if blocks.is_dask(stored):
            # A view, where `rechunk` would copy.
            tasks[name, number] = (itemgetter(box), (stored.name, *index))
        elif isinstance(stored, np.ndarray):
            tasks[name, number] = stored[box]
        else:
            tasks[name, number] = (functools.partial(getitem, stored, box),)
        keys.append((name, number))
    return keys


def _places(lengths: tuple[int, ...], chunks: tuple[int, ...]) -> Iterator[tuple[int, slice]]:
    """For each of the `lengths` that divide an axis, the chunk that holds it and its part of that."""
    starts = [0, *accumulate(chunks[:-1])]
    for start, length in zip(accumulate(lengths, initial=0), lengths, strict=False):
        chunk = bisect_right(starts, start) - 1
        yield chunk, slice(start - starts[chunk], start - starts[chunk] + length, 1)


def _grid(feed: Feed, size: int) -> Grid:
    """Chunks of at most `size` pixels, which divide those of a Dask array along the axis that is cut."""
    shape, stored = feed.shape, getattr(feed.batches[0], "stored", None)
    if not shape:
        return ()
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= size)
    step, cut = size // math.prod(shape[axis + 1 :]), list[int]()
    for length in (
        stored.chunks[axis] if stored is not None and blocks.is_dask(stored) else shape[axis : axis + 1]
    ):
        count = -(-length // step)
        cut += [(length + part) // count for part in range(count)]
    return (
        *((1,) * length for length in shape[:axis]),
        tuple(cut),
        *((length,) for length in shape[axis + 1 :]),
    )


def _decoder(batch: blocks.Batch) -> Callable[[NDArray[Any]], blocks.Batch]:
    """What turns a chunk of stored values into the numbers that they stand for."""
    if not isinstance(batch, Spectra):
        return np.asanyarray
    return functools.partial(
        Spectra, no_data=batch.no_data, scale=batch.scale, offset=batch.offset, conversion=batch.conversion
    )


class _Worker:
    def __init__(self, work: Work, threads: int, rank: int, first: int, decoders: list[Any]) -> None:
        self.work, self.threads, self.rank, self.first, self.decoders = work, threads, rank, first, decoders

    # Dask sends arrays as slices of one message, at any alignment. Within a plain pickle they are copied.
    def __getstate__(self) -> bytes:
        return bytes(require("cloudpickle", "dask").dumps(vars(self), protocol=4))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))


def _merged[T](merge: Callable[[T, T], T], results: list[T]) -> T:
    merged: T = functools.reduce(merge, map(aligned, results))
    return merged


def _work(start: int, worker: _Worker, *chunks: NDArray[Any]) -> Any:
    found = []
    for decode, chunk in zip(worker.decoders, chunks, strict=True):
        values = blocks.read(decode(chunk))
        if start < worker.first:
            values = values.reshape(-1, *values.shape[worker.rank :])[worker.first - start :]
        found.append(as_block(values, chunk.ndim - worker.rank))
    return worker.work(max(start, worker.first), worker.threads, *found)


def _get(get: Callable[..., Any], shape: tuple[int, ...], worker: _Worker, result: Any) -> Any:
    return np.reshape(get(worker.work, aligned(result)), shape)


class _Reopened:
    """The stored values of a file, which each process opens for itself."""

    def __init__(self, spectra: Spectra) -> None:
        assert spectra.source is not None
        self.shape, self.dtype = spectra.shape, spectra.stored.dtype
        self._how = (spectra.source.path, tuple(spectra.source.options.items()), uuid.uuid4().hex)
        self._orders = spectra.source.orders

    def __getitem__(self, index: tuple[slice, ...]) -> NDArray[Any]:
        stored = functools.reduce(transposed, self._orders, _opened(*self._how))
        if (tuple(stored.shape), stored.dtype) != (self.shape, self.dtype):
            raise ValueError(
                f"a worker sees another file at {self._how[0]}; give a path that all of them share"
            )
        return np.asarray(stored[index])


@functools.lru_cache(maxsize=2)
def _opened(path: str, options: tuple[tuple[str, Any], ...], run: str) -> Stored:
    """`run` keeps a worker from serving a later run with a file that has since been replaced."""
    try:
        return read_spectra(path, **dict(options)).stored
    except ValueError as error:
        raise ValueError(f"on a worker: {error}; give a path that all workers share") from error
