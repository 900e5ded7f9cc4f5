"""Tasks computed in order by whichever Dask scheduler is active."""

from __future__ import annotations

import copy
import uuid
from collections import deque
from typing import TYPE_CHECKING, Any

import numpy as np

from specmdl import blocks
from specmdl.extras import require

if TYPE_CHECKING:
    from collections.abc import Generator, Iterator


def _client() -> Any:
    """The client of the active scheduler, if that is a distributed one."""
    owner = getattr(require("dask", "dask").base.get_scheduler(), "__self__", None)
    return owner if hasattr(owner, "nthreads") else None


def threads() -> int:
    """How many tasks the active scheduler runs at once."""
    client = _client()
    return blocks.usable_threads() if client is None else sum(client.nthreads().values())


def delayed(graph: dict[Any, Any], keys: list[Any]) -> list[Any]:
    """The tasks of `keys`, with only what they need of `graph`: all of that is sent to the scheduler."""
    needed, _ = require("dask.optimization", "dask").cull(graph, keys)
    name = f"specmdl-{uuid.uuid4().hex}"
    shared = require("dask.highlevelgraph", "dask").HighLevelGraph({name: needed}, {name: set()})
    return [require("dask.delayed", "dask").Delayed(key, shared, layer=name) for key in keys]


def computed(graph: dict[Any, Any], keys: list[Any], is_bounded: bool) -> Generator[Any]:
    """The results of `keys`, in order."""
    dask = require("dask", "dask")
    if (client := _client()) is None:
        size = 4 * threads() if is_bounded else max(len(keys), 1)
        for first in range(0, len(keys), size):
            yield from dask.compute(*delayed(graph, keys[first : first + size]), optimize_graph=False)
        return
    yield from _from_cluster(client, graph, keys, is_bounded)


def _from_cluster(client: Any, graph: dict[Any, Any], keys: list[Any], is_bounded: bool) -> Iterator[Any]:
    """A group of tasks is always queued behind the one that is running, so that no worker waits."""
    waiting: deque[Any] = deque()
    sent, size = 0, len(keys)
    try:
        while waiting or sent < len(keys):
            while sent < len(keys) and len(waiting) <= size:
                if is_bounded:
                    size = 2 * max(threads(), 2)
                group = delayed(graph, keys[sent : sent + size])
                waiting += client.compute(group, optimize_graph=False, priority=-sent)
                sent += size
            yield aligned(waiting.popleft().result())
    finally:
        if waiting:
            client.cancel(list(waiting))


def aligned(result: Any) -> Any:
    """The result of a task, which may have come from another process, with arrays that the core can read."""
    if isinstance(result, np.ndarray):
        return np.require(result, requirements=("A", "W"))
    return (
        {key: aligned(one) for key, one in result.items()} if type(result) is dict else copy.deepcopy(result)
    )
