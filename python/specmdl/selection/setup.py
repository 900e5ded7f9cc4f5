"""What all the results of one `Selector` share, and how files hold it."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from specmdl.library import Library
from specmdl.noise import Noise
from specmdl.selection.options import UNLIMITED

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from specmdl.axes import Floats
    from specmdl.result import Parts
    from specmdl.selection.options import Settings
    from specmdl.selection.problem import Problem
    from specmdl.selection.stage import Engine, Range

_ARRAYS = ("baseline_terms", "channels", "shade")
"""The fields of `Setup` that are arrays, or None."""


class Setup(NamedTuple):
    """The library, the options and the noise of a selection."""

    library: Library
    """On the axis of the spectra. It may hold NaN in channels that are not fitted."""
    always: tuple[int, ...]
    """The rows of the library that are in every model."""
    baseline_terms: Floats
    """(b, m), where b may be 0."""
    channels: NDArray[np.bool_] | None
    """The channels that are fitted, or None for all."""
    groups: tuple[str, ...] | None
    excluded: dict[str, str]
    """Why each of these candidates can never be selected."""
    options: dict[str, Any]
    """In types that JSON can hold."""
    delta: float | str
    noise: Noise
    shade: Floats | None = None
    """(m,), where the models have a shade."""

    @classmethod
    def of(cls, problem: Problem, settings: Settings, baseline: object, engine: Engine) -> Setup:
        """The setup of a `problem` for which `engine` was prepared."""
        library, stage, always, groups, _, shade = problem
        terms = stage.fixed[: -len(always)] if always else stage.fixed
        excluded, options = _excluded(problem, engine), _recorded(problem, settings, baseline)
        return cls(
            library,
            always,
            terms,
            engine.stage.channels,
            groups,
            excluded,
            options,
            engine.delta,
            engine.stage.noise,
            shade,
        )

    def record(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """As what JSON can hold, and as plain arrays."""
        library = self.library
        header: dict[str, Any] = self._asdict() | {
            "library": {"names": library.names, "unit": library.unit, "groups": library.groups},
            "always": list(map(int, self.always)),
        }
        arrays = {"library": library.spectra, "axis": library.axis, "fwhm": library.fwhm}
        arrays |= {f"noise_{name}": values for name, values in header.pop("noise").to_arrays().items()}
        arrays |= {name: header.pop(name) for name in _ARRAYS}
        return header, arrays

    @classmethod
    def restore(cls, header: dict[str, Any], arrays: Parts) -> Setup:
        """The inverse of `record`."""
        noise = {key.removeprefix("noise_"): arrays[key] for key in arrays if key.startswith("noise_")}
        grid: dict[str, Any] = {"axis": arrays.get("axis"), "fwhm": arrays.get("fwhm")}
        fields: dict[str, Any] = header | {name: arrays.get(name) for name in _ARRAYS}
        fields |= {
            "library": Library(arrays["library"], **grid, **header["library"]),
            "always": tuple(header["always"]),
            "groups": header["groups"] and tuple(header["groups"]),
            "noise": Noise.from_arrays(noise),
        }
        return cls(**fields)


def _excluded(problem: Problem, engine: Engine) -> dict[str, str]:
    """Why some candidates can never be selected. A component in `always` has to be of use."""
    library, stage, always, _, excluded, _ = problem
    for term in engine.plan.dependent_terms if always else ():
        if (place := term - len(stage.fixed) + len(always)) >= 0:
            name = library.names[always[place]]
            raise ValueError(f"always holds {name}, which is zero or a mix of the baseline and the rest")
    if len(usable := engine.plan.usable) == len(stage.candidates):
        return excluded
    used = engine.stage.channel_mask
    return excluded | {
        library.names[row]: "lies in the baseline"
        if stage.library[row, used].any()
        else "is zero in the fitted channels"
        for row in sorted(set(stage.candidates).difference(usable))
    }


def _recorded(problem: Problem, settings: Settings, baseline: object) -> dict[str, Any]:
    """The options in types that JSON can hold. Arrays are kept beside them."""
    if baseline is not None:
        baseline = int(baseline) if isinstance(baseline, int | np.integer) else "terms"
    return {
        "criterion": settings.criterion,
        "pfa": settings.pfa,
        "delta": settings.delta,
        "search": settings.search,
        "max_components": settings.max_components,
        "nonnegative": settings.nonnegative,
        "evidence": settings.evidence,
        "groups": problem.groups is not None,
        "always": [problem.library.names[row] for row in problem.always],
        "baseline": baseline,
        "shade": problem.shade is not None,
        "amount_range": _open_ended(settings.amount_range),
        "shade_range": _open_ended(settings.shade_range),
        "shift": settings.shift,
        "max_shift": settings.max_shift,
        "reject_spikes": settings.reject_spikes,
    }


def _open_ended(ends: Range) -> list[float | None] | None:
    return None if ends == UNLIMITED else [end if math.isfinite(end) else None for end in ends]
