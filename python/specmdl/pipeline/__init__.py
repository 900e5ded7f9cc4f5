"""The one way in which every job runs: learn by `reduce` or from a sample, freeze a `Job`, and `run` it."""

from __future__ import annotations

import functools
import math
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from specmdl import blocks
from specmdl.arguments import checked_flag, whole_number
from specmdl.pipeline import local, progress
from specmdl.pipeline.job import Feed, Job
from specmdl.result import joined

if TYPE_CHECKING:
    from collections.abc import Callable, Generator, Sequence

    from numpy.typing import NDArray

    from specmdl.io.atomic import PathLike
    from specmdl.pipeline.job import Work
    from specmdl.result import Result

__all__ = ["Job", "Target", "cores", "reduce", "run", "target"]


_VIEW_FACTOR, _COPY_FACTOR = 4, 2
_BLOCKS_PER_CORE = 12


class Target(NamedTuple):
    """The file that a run streams to."""

    path: Path
    resume: bool
    overwrite: bool
    inputs: tuple[Path, ...]


def target(out: PathLike | None, resume: bool, overwrite: bool, *inputs: object) -> Target | None:
    """The checked `out=`, `resume=` and `overwrite=` of a call that reads `inputs`, or None without `out`."""
    resume, overwrite = checked_flag(resume, "resume"), checked_flag(overwrite, "overwrite")
    if out is None:
        if resume:
            raise ValueError("resume=True needs out=, the file of the run to go on with")
        return None

    from specmdl.io import results
    from specmdl.io.results import journal

    path = results.as_path(out)
    files = tuple(
        file for one in inputs for file in ((one,) if isinstance(one, Path) else blocks.files_of(one))
    )
    # Whether an existing file is this run's own shows once the job is known.
    results.check(path, overwrite=overwrite or resume, inputs=files)
    if not (resume or overwrite) and journal.is_unfinished(path):
        raise ValueError(
            f"a run that writes {path} is unfinished; go on with resume=True (--resume), "
            "or start afresh with overwrite=True (--overwrite)"
        )
    return Target(path, resume, overwrite, files)


def cores(batch: blocks.Batch, threads: int) -> int:
    """How many cores a run on `batch` would have, given the `threads` that it has in this process."""
    if not blocks.is_lazy(batch):
        return threads
    from specmdl.pipeline import schedulers

    return max(schedulers.threads(), threads)


def reduce[T](
    batch: blocks.Batch,
    measure: Callable[[NDArray[Any], int], T],
    merge: Callable[[T, T], T],
    *,
    threads: int | None = None,
    item_ndim: int = 1,
    least: int = 1,
) -> T:
    """`measure(block, threads)` of every block, merged.

    The blocks do not depend on `threads`. They may hold `least` pixels, however wide those are.
    """
    feed, work = Feed.of(batch, (), item_ndim), functools.partial(_measured, measure)
    size, threads = max(blocks.BLOCK_VALUES // max(feed.width, 1), least), _threads(threads, feed)
    if not feed.pixels:
        return measure(feed.empty()[0], threads)
    if feed.is_lazy:
        from specmdl.pipeline.cluster import Graph

        return Graph(work, feed, size, threads).reduced(merge)
    with closing(progress.shown(local.mapped(work, feed, size, threads), feed.pixels, "learning")) as steps:
        merged: T = functools.reduce(merge, (measured for _, measured in steps))
    return merged


def run[Kind: Result[Any]](
    job: Job[Kind], batch: blocks.Batch, target: Target | None = None, beside: Sequence[Any] = ()
) -> Kind:
    """Apply `job` to `batch` and to the arrays `beside` it: in memory, into `target`, or lazily for Dask."""
    feed = Feed.of(batch, beside, job.item_ndim)
    if feed.is_lazy and target is None:
        from specmdl.pipeline.cluster import Graph
        from specmdl.pipeline.views import Lazy

        example, threads = _example(job, feed), _threads(job.threads, feed)
        graph = Graph(job, feed, _bounded_size(job, feed, example, threads), threads)
        return cast("Kind", Lazy(example, feed.shape, graph, functools.partial(_computed, job, feed)))
    result = _computed(job, feed, target)
    if result._frame.dims is None:
        return result

    from specmdl.pipeline.views import Labelled

    return cast("Kind", Labelled(result))


def _computed[Kind: Result[Any]](job: Job[Kind], feed: Feed, target: Target | None) -> Kind:
    threads, count = _threads(job.threads, feed), feed.pixels
    size = job.block_size(threads)
    if target is not None or feed.is_lazy:
        example = _example(job, feed)
        size = _bounded_size(job, feed, example, threads)
    elif not feed.is_in_memory():
        size = min(size, _most_read(feed))

    def mapped(work: Work, start: int) -> Generator[tuple[int, Any]]:
        if not feed.is_lazy:
            return local.mapped(work, feed, size, threads, start)
        from specmdl.pipeline.cluster import Graph

        return Graph(work, feed, size, threads, start).mapped(is_bounded=target is not None)

    if target is not None:
        from specmdl.pipeline import streaming

        return cast("Kind", streaming.run(job, feed, example, target, mapped))
    if count <= size and not feed.is_lazy:
        parts = job(0, threads, *(feed.read() if count else feed.empty()))
    else:
        with closing(progress.shown(mapped(job, 0), count)) as steps:
            parts = joined((parts for _, parts in steps), count, job.kind.listed)
    return job.kind(parts, feed.shape, job.setup, _threads=threads, **feed.origin())


def _example[Kind: Result[Any]](job: Job[Kind], feed: Feed) -> Kind:
    """The result of no pixels, which shows the types and shapes of the parts."""
    threads = _threads(job.threads, feed)
    return job.kind(job(0, 1, *feed.empty()), (0,), job.setup, _threads=threads, **feed.origin())


def _bounded_size(job: Job[Any], feed: Feed, example: Result[Any], threads: int) -> int:
    """The pixels of a block whose input and result are both small."""
    width = sum(math.prod(part.shape[1:]) for part in example._parts.values())
    size = job.block_size(threads)
    if feed.is_lazy:
        # With few blocks each, some workers would stand idle for much of the run.
        share = feed.pixels // (_BLOCKS_PER_CORE * cores(feed.batches[0], 1))
        size = min(size, max(share, size // 4, threads * job.least))
    return min(size, _most_read(feed), max(blocks.BLOCK_VALUES // width, 1))


def _most_read(feed: Feed) -> int:
    """The pixels that are read at once. From a mapped file they can be more, which keeps threads busier."""
    factor = 1
    if not feed.is_lazy and feed.is_mapped():
        factor = _VIEW_FACTOR if feed.needs_no_copy() else _COPY_FACTOR
    return max(blocks.BLOCK_VALUES * factor // max(feed.width, 1), 1)


def _threads(asked: int | None, feed: Feed) -> int:
    """Dask already runs a task on every core."""
    if asked is not None:
        return whole_number(asked, "threads", 1)
    return 1 if feed.is_lazy else blocks.usable_threads()


def _measured[T](
    measure: Callable[[NDArray[Any], int], T], start: int, threads: int, block: NDArray[Any]
) -> T:
    return measure(block, threads)
