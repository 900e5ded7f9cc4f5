"""Timing rivals side by side."""

from collections.abc import Callable
from math import inf
from time import perf_counter, process_time
from typing import Any, NamedTuple

ROUNDS = 7
TURN_SECONDS = 0.03
BUDGET_SECONDS = 4.0


class Timed(NamedTuple):
    seconds: float
    result: Any


def race(*calls: Callable[[], Any]) -> list[Timed]:
    """The least time of each call, and its result. They take turns, so that a busy spell falls on all.

    A quick call is repeated within its turn, and a slow one leaves once it has used up its budget. One that
    returns a `Timed` has timed itself.
    """
    least, spent, results = [inf] * len(calls), [0.0] * len(calls), [None] * len(calls)
    for _ in range(ROUNDS):
        for place, call in enumerate(calls):
            until = min(spent[place] + TURN_SECONDS, BUDGET_SECONDS)
            while spent[place] < until:
                results[place] = None  # free the last result before the clock starts
                start = perf_counter()
                results[place] = call()
                seconds = perf_counter() - start
                spent[place] += seconds
                if isinstance(results[place], Timed):
                    seconds, results[place] = results[place]
                least[place] = min(least[place], seconds)
    return [Timed(*pair) for pair in zip(least, results, strict=True)]


def cpu_seconds(call: Callable[[], Any]) -> tuple[float, float, Any]:
    """The processor time of this process, that of its children, and the result."""
    import resource

    own, before = process_time(), resource.getrusage(resource.RUSAGE_CHILDREN)
    result = call()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    children = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return process_time() - own, children, result


def in_children(call: Callable[[], Any]) -> Timed:
    """Charge a program that specmdl drives for its own processes alone."""
    return Timed(*cpu_seconds(call)[1:])
