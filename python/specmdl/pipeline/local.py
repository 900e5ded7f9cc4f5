"""Blocks worked on in this process, while a thread reads the next."""

from __future__ import annotations

import mmap
from typing import TYPE_CHECKING, Any

import numpy as np

from specmdl import blocks

if TYPE_CHECKING:
    from collections.abc import Generator

    from numpy.typing import NDArray

    from specmdl.pipeline.job import Feed, Work


def mapped(work: Work, feed: Feed, size: int, threads: int, start: int = 0) -> Generator[tuple[int, Any]]:
    """For each block from pixel `start` on: where it ends, and what `work` makes of it."""
    spans = blocks.spans(feed.shape, size, start)
    if feed.pixels - start <= size or feed.is_in_memory():
        yield from ((span.stop, work(span.start, threads, *feed.read(span.box))) for span in spans)
        return

    from concurrent.futures import ThreadPoolExecutor

    feed = feed._replace(batches=tuple(map(blocks.read_in_order, feed.batches)))

    def fetch() -> tuple[blocks.Span, list[NDArray[Any]]] | None:
        span = next(spans, None)
        return None if span is None else (span, [_paged_in(block) for block in feed.read(span.box)])

    # The work stays on the calling thread, where Ctrl-C reaches it.
    with ThreadPoolExecutor(1, "specmdl-reader") as reader:
        coming = reader.submit(fetch)
        while (fetched := coming.result()) is not None:
            coming = reader.submit(fetch)
            yield fetched[0].stop, work(fetched[0].start, threads, *fetched[1])


def _paged_in(block: NDArray[Any]) -> NDArray[Any]:
    """`block`, once a number on each of its pages has been read if it is mapped from a file."""
    if blocks.mapping_of(block) is not None and block.size:
        probe = block.transpose(np.argsort(np.abs(block.strides))[::-1].tolist())
        probe = probe.reshape(-1) if probe.flags.c_contiguous else probe
        for axis in reversed(range(probe.ndim)):
            step = max(mmap.PAGESIZE // max(abs(probe.strides[axis]), 1), 1)
            probe = probe[(slice(None),) * axis + (slice(None, None, step),)]
        np.copy(probe)
    return block
