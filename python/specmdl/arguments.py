"""Checks of single arguments that all jobs share."""

from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np


def whole_number(value: object, name: str, least: int) -> int:
    """`value` as an int of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name} is {value!r}; give a whole number")
    if value < least:
        raise ValueError(f"{name} is {value}; it must be at least {least}")
    return min(int(value), 2**31)


def is_number(value: object) -> bool:
    """Whether `value` is a real number, and no flag or duration."""
    return isinstance(value, Real) and not isinstance(value, bool | np.timedelta64)


def number_between(value: Any, name: str, low: float, high: float) -> float:
    """`value` as a float strictly between `low` and `high`."""
    if not is_number(value):
        raise TypeError(f"{name} is {value!r}; give a number")
    if not low < float(value) < high:
        raise ValueError(f"{name} is {value}; it must lie between {low:g} and {high:g}")
    return float(value)


def checked_flag(value: object, name: str) -> bool:
    """`value` as a bool."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} is {value!r}; give True or False")
    return bool(value)


def one_of(value: object, name: str, choices: Collection[str]) -> str:
    """`value`, if it is exactly one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} is {value!r}; it must be one of {', '.join(choices)}")
    return value


def choice(value: object, name: str, choices: tuple[str, ...]) -> str:
    """`value` in lower case, if that is one of `choices`."""
    return one_of(value.lower() if isinstance(value, str) else value, name, choices)
