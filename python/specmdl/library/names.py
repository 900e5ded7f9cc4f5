"""The names and labels of spectra."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np


def unique_names(names: Sequence[str]) -> tuple[str, ...]:
    """`names` with those that repeat numbered: soil_1, soil_2."""
    counts = Counter(names)
    numbers: Counter[str] = Counter()
    result = []
    for name in names:
        unique = name
        while not unique or (counts[name] > 1 if unique == name else unique in counts):
            numbers[name] += 1
            unique = f"{name or 'unnamed'}_{numbers[name]}"
        counts.setdefault(unique, 1)
        result.append(unique)
    return tuple(result)


def checked_labels(labels: Iterable[object], count: int, what: str) -> tuple[str, ...]:
    """`labels` as text, one for each of `count` spectra."""
    if isinstance(labels, str):
        labels = [labels]
    if not np.iterable(labels):
        raise TypeError(f"{what} is {labels!r}; give one label for each spectrum")
    result = tuple(map(str, labels))
    if len(result) != count:
        raise ValueError(f"{what} has {len(result)} entries, but the library has {count} spectra (its rows)")
    return result


def some_of(names: Sequence[str]) -> str:
    """The first few, for a message."""
    return ", ".join(names[:6]) + (", ..." if len(names) > 6 else "")
