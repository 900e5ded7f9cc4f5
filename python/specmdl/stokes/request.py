"""Checking the arguments of `invert` and `select_nodes`."""

from __future__ import annotations

import copy
import difflib
import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from specmdl import axes, blocks
from specmdl.arguments import number_between, one_of
from specmdl.stokes.atmosphere import COMPONENT, QUANTITIES, is_stratified
from specmdl.stokes.inverter import SHARED, Inverter
from specmdl.stokes.scoring import CODES, Code
from specmdl.stokes.sir.files import Profiles

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from specmdl.axes import Floats
    from specmdl.stokes.inverter import Counts
    from specmdl.stokes.setup import Setup

NORMALISED = (0.01, 4.0)
"""The brightest sample of Stokes I lies between these, in units of the quiet continuum."""
LARGEST = 1e30
"""No sample or noise is this many times the continuum, and no noise this many times less."""
_MOST_SCANNED = {"temperature": 9, "field": 4, "velocity": 4, "inclination": 3, "azimuth": 3}
_USUAL = dict.fromkeys(("microturbulence", "field", "velocity", "inclination", "azimuth"), 1)


def setup_of(inverter: Inverter) -> Setup | None:
    """The set-up of an inverter that has one."""
    return getattr(inverter, "setup", None)


def with_threads(inverter: Inverter, threads: int) -> Inverter:
    """`inverter` on that many threads, unless it has no such setting or its own."""
    if getattr(inverter, "threads", 0) is not None:
        return inverter
    limited: Any = copy.copy(inverter)
    limited.threads = threads
    return limited  # type: ignore[no-any-return]


def profiles(observed: Any, inverter: Inverter, continuum: float) -> blocks.Batch:
    """The observed profiles, if they suit the inverter."""
    if not isinstance(inverter, Inverter):
        raise TypeError(
            f"inverter is a {type(inverter).__name__}; give an LteInverter, a SirInverter, or an object "
            "with guess, allowed_counts and invert, as stokes.Inverter describes"
        )
    batch = blocks.as_batch(observed.stokes if isinstance(observed, Profiles) else observed, "observed")
    setup = setup_of(inverter)
    channels = setup.offsets.size if setup else batch.shape[-1]
    if batch.shape[-2:] != (4, channels) or not channels:
        raise ValueError(f"observed has shape {batch.shape}; it must be (..., 4, {channels}): I, Q, U and V")
    number_between(continuum, "continuum", 1e-200, 1e200)
    if setup:
        peaks = np.fmax.reduce(blocks.sample(batch, 256, item_ndim=2)[:, 0], axis=-1)
        peaks = np.sort(peaks[np.isfinite(peaks) & (peaks > 0)])
        peak = float(peaks[peaks.size // 2]) / float(continuum) if peaks.size else 1.0
        if not NORMALISED[0] < peak < NORMALISED[1]:
            raise ValueError(
                f"Stokes I reaches {peak:.5g}, but the quiet continuum at disc centre must be 1; "
                "for raw counts, give that continuum's level as continuum (--continuum)"
            )
    return batch


def noise(sigma: ArrayLike, shape: tuple[int, ...], continuum: float) -> Floats:
    """`sigma` as (4, m), or in the whole `shape` where it varies between pixels."""
    values = np.asarray(axes.as_real(sigma, "sigma"), dtype=np.float64)
    values = values[:, None] if values.shape == (4,) else values
    if (values <= 0).any() or not np.isfinite(values).any():
        raise ValueError("sigma must be positive; an infinite one leaves its samples out, but not all")
    if (odd := (values < continuum / LARGEST) | (np.isfinite(values) & (values > continuum * LARGEST))).any():
        raise ValueError(
            f"sigma has the value {values[odd][0]:g}, out of all proportion to a continuum of {continuum:g}; "
            "give it in the units of the profiles, or as infinity to leave a sample out"
        )
    try:
        return np.broadcast_to(values, shape if values.ndim > 2 else shape[-2:])
    except ValueError:
        raise ValueError(
            f"sigma has shape {values.shape}; give one value, four, or a fit to {shape}"
        ) from None


def code(name: str, threshold: ArrayLike | None) -> Code:
    """The code to judge by."""
    one_of(name, "code", CODES)
    if threshold is None:
        return Code(name)
    if name != "threshold":
        raise ValueError(f"a threshold is for the threshold code, but code is {name!r}")
    shares = np.asarray(axes.as_real(threshold, "threshold"), dtype=np.float64).ravel()
    if shares.size not in (1, 4) or (shares <= 0).any() or not np.isfinite(shares).any():
        raise ValueError("threshold must be a positive share, or one each for I, Q, U and V (NaN for none)")
    return Code(name, tuple(np.broadcast_to(shares, 4).tolist()))


def usual_nodes(inverter: Inverter) -> dict[str, int]:
    """The counts of quantities that a call does not name."""
    setup = setup_of(inverter)
    if setup is None:
        return {}
    if setup.cycles:
        return dict(setup.cycles[-1].nodes)
    nodes = {"temperature": 2, **_USUAL}
    if setup.guess.macroturbulence > 0:
        nodes["macroturbulence"] = 1
    if setup.guess.second:
        nodes |= {"temperature2": 2, "microturbulence2": 1, "velocity2": 1, "filling_factor": 1}
    return nodes | ({} if setup.stray_profile is None else {"stray_light": 1})


def fixed_nodes(nodes: Mapping[str, ArrayLike], inverter: Inverter) -> dict[str, Counts]:
    """The counts for `invert`, as the inverter can fit them. Each is a number, or one for each pixel."""
    counts = {name: _counts(name, value, inverter) for name, value in _completed(nodes, inverter).items()}
    return {name: value for name, value in counts.items() if value.any()}


def offered_nodes(
    nodes: Mapping[str, int | Iterable[int]] | None, inverter: Inverter
) -> tuple[dict[str, tuple[int, ...]], dict[str, int]]:
    """The counts among which `select_nodes` chooses, and those that it holds fixed."""
    if nodes is None:
        fitted = usual_nodes(inverter) or dict.fromkeys(("temperature", "field", "velocity"), 1)
        nodes = {
            name: [n for n in inverter.allowed_counts if 1 <= n <= _MOST_SCANNED[name.removesuffix("2")]]
            for name, count in fitted.items()
            if count > 0 and name.removesuffix("2") in _MOST_SCANNED
        }
    offered, fixed = {}, {}
    for name, value in _completed(nodes, inverter).items():
        if not isinstance(value, Iterable) or isinstance(value, str):
            fixed[name] = int(_counts(name, value, inverter))
            continue
        if isinstance(value, range) and len(value) > 1000:
            raise ValueError(f"the nodes of {name} are {value}; offer at most 1,000 counts")
        offered[name] = tuple(np.unique(_counts(name, list(value), inverter)).tolist())
        if not offered[name] or offered[name][0] < 0:
            raise ValueError(f"the nodes of {name} are {value!r}; offer at least one count, none negative")
    if not offered:
        raise ValueError("nodes offers no choice; give a range, as in nodes={'temperature': range(1, 8)}")
    return offered, {name: count for name, count in fixed.items() if count}


def _completed(nodes: Mapping[str, Any], inverter: Inverter) -> dict[str, Any]:
    if not isinstance(nodes, Mapping):
        raise TypeError(f"nodes is {nodes!r}; give counts by quantity, as in {{'temperature': 3}}")
    for name in nodes:
        if name not in QUANTITIES:
            near = difflib.get_close_matches(str(name), QUANTITIES, 1)
            hint = f"did you mean {near[0]}?" if near else f"the quantities are {', '.join(QUANTITIES)}"
            raise ValueError(f"{name!r} cannot have nodes; {hint}")
    return {**nodes, **{name: n for name, n in usual_nodes(inverter).items() if name not in nodes}}


def _counts(name: str, value: Any, inverter: Inverter) -> Counts:
    """`value`, rounded down to counts that the inverter allows."""
    asked = axes.as_real(value, f"the nodes of {name}")
    if asked.size and (asked.dtype.kind not in "iub" or asked.min() < SHARED):
        raise ValueError(f"the nodes of {name} are {value!r}; give whole numbers from 0, or -1 to share")
    asked, setup = asked.astype(np.int64), setup_of(inverter)
    two = name.endswith("2") or name == "filling_factor" or (asked == SHARED).any()
    if asked.any() and two and inverter.guess.second is None:
        raise ValueError(f"{name} with these nodes needs a second component, which the starting model lacks")
    if (asked == SHARED).any() and name.removesuffix("2") not in COMPONENT:
        raise ValueError(f"{name} cannot be shared between components; give it 0 or 1 nodes")
    if asked.any() and name == "stray_light" and setup and setup.stray_profile is None:
        raise ValueError("stray_light cannot be fitted, since the set-up has no stray-light profile")
    allowed = np.unique([SHARED, 0, *(inverter.allowed_counts if is_stratified(name) else (1,))])
    used = allowed[np.searchsorted(allowed, asked, side="right") - 1]
    if (used != asked).any():
        changes = sorted(set(zip(asked[used != asked].tolist(), used[used != asked].tolist(), strict=True)))
        listed = ", ".join(f"{old} becomes {new}" for old, new in changes[:6])
        warnings.warn(f"the inverter cannot give {name} every count asked for: {listed}", stacklevel=5)
    return np.asarray(used)
