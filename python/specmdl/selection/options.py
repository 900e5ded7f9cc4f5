"""The options of a selection, and the checks that need no library."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict

import numpy as np

from specmdl.arguments import checked_flag, choice, is_number, number_between, whole_number
from specmdl.selection import alignment

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from numpy.typing import ArrayLike

    from specmdl.noise import Noise
    from specmdl.selection.stage import Range

CRITERIA = ("nmdl", "aic", "aicc", "bic", "ric", "cp")
SEARCHES = ("auto", "exact", "stepwise")
LEAST_PFA = 1e-100
UNLIMITED = (-math.inf, math.inf)


class Options(TypedDict, total=False):
    """The keywords of `select` and `Selector`. `Selector` describes them."""

    criterion: Literal["nmdl", "aic", "aicc", "bic", "ric", "cp"]
    pfa: float | None
    delta: float | Literal["estimated"] | None
    search: Literal["auto", "exact", "stepwise"]
    max_components: int | None
    nonnegative: bool
    groups: Iterable[object] | bool | None
    always: Iterable[str | int] | str | int | None
    baseline: int | ArrayLike | None
    shade: ArrayLike | None
    amount_range: tuple[float | None, float | None] | None
    shade_range: tuple[float | None, float | None] | None
    shift: Literal["shift", "stretch"] | None
    max_shift: float
    reject_spikes: bool
    axis: ArrayLike | None
    noise: Literal["auto", "white"] | ArrayLike | Noise
    channels: ArrayLike | None
    evidence: bool
    threads: int | None


class Settings(NamedTuple):
    """The options that mean the same for any library, checked."""

    criterion: str = "nmdl"
    pfa: float | None = None
    delta: float | str | None = None
    search: str = "auto"
    max_components: int | None = None
    nonnegative: bool = False
    evidence: bool = False
    amount_range: Range = UNLIMITED
    shade_range: Range = UNLIMITED
    shift: str | None = None
    max_shift: float | None = None
    reject_spikes: bool = False
    threads: int | None = None


def settings_of(options: Options) -> Settings:
    """The `options` that were given, checked alone and against each other, with defaults for the rest."""
    given: dict[str, Any] = {}
    for name, value in options.items():
        if name not in Options.__optional_keys__:
            known = ", ".join(sorted(Options.__optional_keys__))
            raise TypeError(f"{name!r} is not an option; the options are {known}")
        if name in _CHECKS and (value is not None or Settings._field_defaults[name] not in (None, UNLIMITED)):
            given[name] = _CHECKS[name](value, name)
    if "pfa" in given and "delta" in given:
        raise ValueError("both pfa and delta were given, and each sets the threshold; give one of them")
    if given.get("criterion", "nmdl") != "nmdl" and ("pfa" in given or given.get("delta") == "estimated"):
        what = "pfa" if "pfa" in given else "delta='estimated'"
        raise ValueError(f"{what} needs criterion='nmdl', but criterion is {given['criterion']!r}")
    if "shift" in given:
        given.setdefault("max_shift", alignment.DEFAULT_REACH)
    elif "max_shift" in given:
        raise ValueError("max_shift is given, but no shift is fitted; pass shift='shift' or 'stretch'")
    if given.get("amount_range", UNLIMITED)[0] >= 0:
        given["nonnegative"] = True
    return Settings(**given)


def _delta(value: object, name: str) -> float | str:
    if not isinstance(value, str):
        return number_between(value, name, -math.inf, math.inf)
    if value != "estimated":
        raise ValueError(f"{name} is {value!r}; give a number of nats, or 'estimated'")
    return value


def _range(ends: Any, name: str) -> Range:
    pair = list(ends) if isinstance(ends, tuple | list) or np.ndim(ends) == 1 else []
    if len(pair) != 2 or not all(end is None or is_number(end) for end in pair):
        raise TypeError(f"{name} is {ends!r}; give (low, high), with None for an open end")
    low, high = (
        open_end if end is None else float(end) for end, open_end in zip(pair, UNLIMITED, strict=True)
    )
    if not low < high:
        raise ValueError(f"{name} is {ends!r}; its low end must be under its high end")
    return low, high


_CHECKS: dict[str, Callable[[Any, str], object]] = {
    "criterion": partial(choice, choices=CRITERIA),
    "pfa": partial(number_between, low=LEAST_PFA, high=1),
    "delta": _delta,
    "search": partial(choice, choices=SEARCHES),
    "max_components": partial(whole_number, least=0),
    "nonnegative": checked_flag,
    "evidence": checked_flag,
    "amount_range": _range,
    "shade_range": _range,
    "shift": partial(choice, choices=alignment.KINDS),
    "max_shift": partial(number_between, low=0, high=alignment.MOST_REACH),
    "reject_spikes": checked_flag,
    "threads": partial(whole_number, least=1),
}
