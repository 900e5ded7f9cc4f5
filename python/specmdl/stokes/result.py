"""The results of `invert` and `select_nodes`."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import asdict, dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from specmdl.result import Field, Result
from specmdl.stokes.atmosphere import QUANTITIES, UNITS, Atmosphere, is_stratified

if TYPE_CHECKING:
    from collections.abc import Mapping

    from matplotlib.figure import Figure
    from numpy.typing import ArrayLike, NDArray

    from specmdl.axes import Floats

MESSAGE_BYTES = 200


class FitStatus(IntEnum):
    """What became of a pixel."""

    FITTED = 0
    NO_DATA = 2
    """Every sample is missing or zero, or one is infinite."""
    TOO_FEW_CHANNELS = 3
    FAILED = 4
    """No inversion gave a usable fit; `failures` says why."""


@dataclass(frozen=True, eq=False)
class Plan:
    """What all pixels of a result share."""

    engine: str
    code: str
    continuum: float
    search: str
    """Empty for an inversion with given nodes."""
    offered: Mapping[str, tuple[int, ...]]
    fixed: Mapping[str, int]
    fitted: tuple[str, ...]
    log_tau: Floats
    wavelengths: Floats | None

    @property
    def most_parameters(self) -> int:
        """Of the richest model."""
        return sum(max(n, 0) for n in self.fixed.values()) + sum(map(max, self.offered.values()))


class Tried(NamedTuple):
    """Each inversion of a search in turn, along the last axis. Unused places hold -1 and NaN."""

    nodes: dict[str, NDArray[np.int16]]
    model_bits: Floats
    data_bits: Floats
    """Infinite where the inversion failed."""
    total_bits: Floats


def _per_pixel(name: str, doc: str) -> Any:
    return property(lambda self: self.stored(name), doc=doc)


class Fit(Result[Plan]):
    """Fitted atmospheres and profiles, with their description lengths. A pixel without a fit holds NaN."""

    kind = "stokes.fit"
    pixelwise: ClassVar = {
        "fit": ("stokes", "channel"),
        **dict.fromkeys(("nodes", "n_parameters", "model_bits", "data_bits", "total_bits"), ()),
        **dict.fromkeys(("chi_square", "noise", "status"), ()),
    }
    shared = ("wavelengths", "log_tau")

    fit = _per_pixel("fit", "(..., 4, m): the fitted profiles, in the units of the observed ones.")
    n_parameters = _per_pixel("n_parameters", "The values fitted, with those that earlier cycles added.")
    model_bits = _per_pixel("model_bits", "The length of the parameters.")
    data_bits = _per_pixel("data_bits", "The length of the observation, given the fit.")
    chi_square = _per_pixel("chi_square", "The sum of the squared residuals, each over its sigma.")
    noise = _per_pixel("noise", "The root mean square of the sigmas, as given or estimated.")
    status = _per_pixel("status", "A `FitStatus`.")

    @property
    def total_bits(self) -> Any:
        """The description length; lower is better."""
        return self.model_bits + self.data_bits

    @property
    def nodes(self) -> dict[str, Any]:
        """The counts that were really used, for each fitted quantity."""
        return {name: self.stored(f"{name}_nodes") for name in self._setup.fitted}

    @property
    def atmosphere(self) -> Atmosphere:
        """The fitted atmospheres."""
        return self._atmosphere("")

    @property
    def errors(self) -> Atmosphere:
        """The engine's standard errors of the values in `atmosphere`, or NaN."""
        return self._atmosphere("_error")

    @property
    def wavelengths(self) -> Floats | None:
        """(m,), in A, where the inverter has a set-up."""
        return self._setup.wavelengths

    @property
    def log_tau(self) -> Floats:
        """The depths of `atmosphere`."""
        return self._setup.log_tau

    @property
    def failures(self) -> dict[tuple[int, ...], str]:
        """Why pixels failed, by their index."""
        rows = np.flatnonzero(self._parts["status"] == FitStatus.FAILED)
        texts = (bytes(self._parts["failure"][row]).rstrip(b"\0").decode(errors="ignore") for row in rows)
        places = (tuple(map(int, np.unravel_index(row, self.shape))) for row in rows)
        return dict(zip(places, texts, strict=True))

    def stored(self, name: str) -> Any:
        """One array as it is stored, such as "field" or "field_error". From a file, it is not read whole."""
        return self._shaped(self._parts[name])

    def summary(self) -> dict[str, Any]:
        """The main figures as plain values. Lengths and noise are medians over the fitted pixels."""
        plan, parts = self._setup, self._parts
        fitted = parts["status"] == FitStatus.FITTED
        summary: dict[str, Any] = {"engine": plan.engine, "code": plan.code, "shape": list(self.shape)}
        summary["status"] = {
            status.name.lower(): int((parts["status"] == status).sum()) for status in FitStatus
        }
        summary["failures"] = dict(Counter(self.failures.values()).most_common(3))
        if fitted.any():
            columns = {name: parts[name] for name in ("n_parameters", "chi_square", "noise")}
            columns |= {
                name: np.ravel(getattr(self, name)) for name in ("model_bits", "data_bits", "total_bits")
            }
            summary |= {name: float(np.median(values[fitted])) for name, values in columns.items()}
            summary["nodes"] = {name: _tally(parts[f"{name}_nodes"][fitted]) for name in plan.fitted}
        return summary

    def plot(self, observed: ArrayLike | None = None) -> Figure:
        """For one pixel its profiles and atmosphere, and for more their maps."""
        from specmdl.plots import stokes

        if math.prod(self.shape) != 1:
            return stokes.maps(self)
        return stokes.pixel(self[(0,) * len(self.shape)] if self.shape else self, observed)

    def __repr__(self) -> str:
        summary = self.summary()
        size = f"{' x '.join(map(str, self.shape))} pixels, {summary['status']['fitted']:,} fitted"
        if "nodes" not in summary:
            return f"<{type(self).__name__}: no fit; {next(iter(summary['failures']), 'no usable data')}>"
        spans = (
            f"{name} {'-'.join(dict.fromkeys([next(iter(tally)), next(reversed(tally))]))}"
            for name, tally in summary["nodes"].items()
            if name in (self._setup.offered or self._setup.fitted)
        )
        length = size if self.shape else f"{summary['total_bits']:.1f} bits"
        return f"<{type(self).__name__}: {length}; nodes: {', '.join(spans)}>"

    def _atmosphere(self, ending: str) -> Atmosphere:
        arrays = {name: self.stored(name + ending) for name in QUANTITIES if name in self._parts}
        return Atmosphere.from_arrays(self._setup.log_tau, arrays)

    def _record(self) -> tuple[dict[str, Any], dict[str, Any]]:
        options = asdict(self._setup)
        arrays = {name: options.pop(name) for name in ("log_tau", "wavelengths")}
        return {"options": options, "order": list(self._setup.offered)}, arrays

    @classmethod
    def _restore(cls, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> Plan:
        options = dict(header["options"])
        options["offered"] = {name: tuple(options["offered"][name]) for name in header["order"]}
        options["fitted"] = tuple(options["fitted"])
        return Plan(**options, log_tau=arrays["log_tau"], wavelengths=arrays.get("wavelengths"))

    def _layout(self) -> dict[str, Field]:
        special = {
            "fit": Field(("stokes", "channel"), band=False),
            "failure": Field(("character",), band=False),
            "tried_nodes": Field(("trial", "quantity"), band=False),
            "tried_model_bits": Field(("trial",), band=False),
            "tried_data_bits": Field(("trial",), band=False),
        }
        return {name: special.get(name) or _field(name.removesuffix("_error")) for name in self._parts}

    def _coordinates(self) -> dict[str, Any]:
        coordinates = {
            "log_tau": (("depth",), self._setup.log_tau),
            "stokes": (("stokes",), np.array(list("IQUV"))),
        }
        if self._setup.offered:
            coordinates["quantity"] = (("quantity",), np.array(list(self._setup.offered)))
        return coordinates


class NodeSelection(Fit):
    """For each pixel, the fit whose node counts give the shortest description, and all that were tried."""

    kind = "stokes.nodes"
    pixelwise: ClassVar = {**Fit.pixelwise, "n_inversions": ()}

    @property
    def n_inversions(self) -> Any:
        """The number of models tried."""
        return self._shaped((self._parts["tried_nodes"][..., 0] >= 0).sum(axis=-1))

    @property
    def tried(self) -> Tried:
        """Every model tried, with its lengths."""
        used = slice(int(np.max(self.n_inversions, initial=0)))
        counts, model, data = (
            self._shaped(self._parts[f"tried_{name}"][:, used])
            for name in ("nodes", "model_bits", "data_bits")
        )
        nodes = {name: counts[..., column] for column, name in enumerate(self._setup.offered)}
        return Tried(nodes, model, data, model + data)

    def summary(self) -> dict[str, Any]:
        """The main figures as plain values. Lengths and noise are medians over the fitted pixels."""
        offered = {name: list(counts) for name, counts in self._setup.offered.items()}
        more: dict[str, Any] = {
            "search": self._setup.search,
            "offered": offered,
            "inversions": int(np.sum(self.n_inversions)),
        }
        if not self.shape:
            nodes, *lengths = self.tried
            more["tried"] = [
                {"nodes": {name: int(counts[turn]) for name, counts in nodes.items()}}
                | {
                    f: float(x[turn]) if x[turn] < np.inf else None
                    for f, x in zip(Tried._fields[1:], lengths, strict=True)
                }
                for turn in range(self.n_inversions)
            ]
        return super().summary() | more

    def curve(self, quantity: str) -> tuple[NDArray[np.int16], Floats, Floats]:
        """For one pixel: the counts of `quantity` that were tried, and the model and data bits of each.

        They are those of that quantity's scan, or else of the shortest model with that count.
        """
        offered = self._setup.offered
        if self.shape or quantity not in offered:
            raise ValueError(f"a curve is of one pixel, as in result[3, 7], and one of {', '.join(offered)}")
        nodes, model, data, total = self.tried
        turns = np.arange(total.size)
        if self._setup.search == "scan":
            sizes = [2 * len(counts) for counts in offered.values()]
            turns = np.split(turns, np.cumsum(sizes))[list(offered).index(quantity)]
        turns = turns[np.argsort(total[turns], kind="stable")]
        counts, first = np.unique(nodes[quantity][turns], return_index=True)
        return counts, model[turns[first]], data[turns[first]]


def _tally(counts: NDArray[np.int16]) -> dict[str, int]:
    return {str(count): int(size) for count, size in zip(*np.unique(counts, return_counts=True), strict=True)}


def _field(name: str) -> Field:
    unit = UNITS.get(name.removesuffix("2"))
    return Field(("depth",) if is_stratified(name) else (), attrs={"units": unit} if unit else {})
