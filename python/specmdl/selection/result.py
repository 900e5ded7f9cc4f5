"""The models chosen for a set of spectra."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from specmdl import _core, axes
from specmdl.result import Result
from specmdl.selection import alignment, summary, tables
from specmdl.selection.packed import Packed, Status, is_fitted
from specmdl.selection.setup import Setup

if TYPE_CHECKING:
    from collections.abc import Callable
    from pathlib import Path

    from matplotlib.figure import Figure
    from numpy.typing import ArrayLike, NDArray

    from specmdl.axes import Floats
    from specmdl.library import Library
    from specmdl.noise import Noise
    from specmdl.result import Field, Parts
    from specmdl.selection.explanation import Explanation


class Selection(Result[Setup]):
    """The model of each spectrum, in arrays that keep the leading `shape` of the spectra.

    One spectrum gives scalars and (K,) arrays. A spectrum that could not be fitted has nothing
    selected and NaN amounts; `status` says why. Indexing, as in `result[3, 7]`, gives the selection
    of those spectra. Only the members of each model are stored: (..., K) arrays are made on first use.
    """

    kind = "selection"
    listed = ("index", "amount", "error")
    pixelwise: ClassVar[dict[str, tuple[str, ...]]] = {
        **dict.fromkeys(("amounts", "errors", "selected", "fractions", "evidence"), ("component",)),
        **dict.fromkeys(("n_components", "code_length", "rss", "misfit", "status", "by_group"), ()),
        **dict.fromkeys(("fitted", "fitted_baseline"), ("channel",)),
        **dict.fromkeys(("shade", "shift", "stretch", "n_spikes"), ()),
        "baseline": ("term",),
    }
    shared = ("library", "names", "groups", "excluded", "options", "delta", "noise", "has_evidence")

    _amounts: Floats | None = None
    _errors: Floats | None = None
    _explain: Callable[[], Explanation] | None = None
    """For one spectrum, gives the alternatives that its summary and plot name."""

    def __init__(self, packed: Packed | Parts, shape: tuple[int, ...], setup: Setup, **origin: Any) -> None:
        # A call for one spectrum takes microseconds, so `_parts` waits until it is needed.
        if not isinstance(packed, Packed):
            # Format 1 has no misfit.
            parts: dict[str, Any] = {"misfit": np.empty((len(packed["count"]), 0)), **packed}
            packed = Packed(**parts)
        self._packed = packed
        self.shape, self._setup = shape, setup
        if origin:
            vars(self).update(origin)

    @cached_property
    def _parts(self) -> Parts:  # type: ignore[override]
        return self._packed._asdict()

    @property
    def amounts(self) -> Floats:
        """(..., K): the factor on each library spectrum, 0 where it is not selected."""
        if self._amounts is None:
            self._amounts = self._dense(self._packed.amount, self._packed.fixed_amounts)
        return self._amounts

    @property
    def errors(self) -> Floats:
        """(..., K): the standard errors of `amounts`, given the model; 0 where not selected."""
        if self._errors is None:
            self._errors = self._dense(self._packed.error, self._packed.fixed_errors)
        return self._errors

    @cached_property
    def selected(self) -> NDArray[np.bool_]:
        """(..., K): whether each component is in the model. Those in `always` are."""
        count = self._packed.count
        selected = np.zeros((len(count), len(self.library)), dtype=bool)
        selected[np.repeat(np.arange(len(count)), count), self._packed.index] = True
        selected[:, self._setup.always] = self._has_fit[:, None]
        return selected.reshape(*self.shape, len(self.library))

    @cached_property
    def fractions(self) -> Floats:
        """(..., K): `amounts` scaled to sum to one. All 0 for an empty model, NaN if amounts cancel."""
        packed = self._packed
        with np.errstate(over="ignore", invalid="ignore"):
            owners = np.repeat(np.arange(len(packed.count)), packed.count)
            total = np.bincount(owners, packed.amount, len(packed.count))
            total = total + packed.fixed_amounts[:, len(self._setup.baseline_terms) :].sum(axis=1)
            total[total == 0] = np.nan
            fixed = np.where(packed.fixed_amounts == 0, 0.0, packed.fixed_amounts / total[:, None])
            return self._dense(packed.amount / total[owners], fixed)

    @property
    def n_components(self) -> Any:
        """(...): how many components are selected."""
        return self._shaped(self._packed.count + len(self._setup.always) * self._has_fit.astype(np.int64))

    @property
    def code_length(self) -> Any:
        """(...): in nats, relative to the model with no candidate. Lower is better."""
        return self._shaped(self._packed.code_length)

    @property
    def rss(self) -> Any:
        """(...): the residual sum of squares."""
        return self._shaped(self._packed.rss)

    @property
    def misfit(self) -> Any:
        """(...): the share of the spectrum's features that its model leaves, or 0 if the residual is noise.

        It is NaN where mismatch was not tested: under a stated noise or a classical criterion.
        """
        values = self._packed.misfit
        return self._shaped(values[:, 0] if values.shape[1] else np.full(len(values), np.nan))

    @property
    def status(self) -> Any:
        """(...): values of `specmdl.Status`."""
        status = self._shaped(self._packed.status)
        return status if self.shape else Status(status)

    @cached_property
    def evidence(self) -> Floats:
        """(..., K): in nats, the code length of the best model without each component less that with it."""
        if not self.has_evidence:
            raise ValueError("evidence was not computed; select again with evidence=True (--evidence)")
        evidence = self._packed.evidence
        if self._setup.always:
            evidence = evidence.copy()
            evidence[np.ix_(np.flatnonzero(self._has_fit), np.array(self._setup.always))] = np.inf
        return evidence.reshape(*self.shape, len(self.library))

    @property
    def has_evidence(self) -> bool:
        """Whether `evidence` was computed."""
        return bool(self._packed.evidence.shape[1])

    @property
    def baseline(self) -> Floats:
        """(..., b): the coefficients of the baseline's terms. A polynomial's first is the intercept."""
        n_terms = len(self._setup.baseline_terms)
        values = np.where(self._has_fit[:, None], self._packed.fixed_amounts[:, :n_terms], np.nan)
        return values.reshape(*self.shape, n_terms)

    @property
    def shade(self) -> Any:
        """(...): the shade's amount, which is one less the sum of `amounts`."""
        if self._setup.shade is None:
            raise ValueError("the models have no shade; select again with shade=0 (--shade 0), or a spectrum")
        return 1 - self.amounts.sum(axis=-1)

    @property
    def shift(self) -> Any:
        """(...): by how many channels features lie above the library's. NaN for a model without any."""
        return self._column("alignment", 0, "shift='shift' (--shift shift)")

    @property
    def stretch(self) -> Any:
        """(...): what the shift grows by per channel, from the middle of those fitted."""
        return self._column("alignment", 1, "shift='stretch' (--shift stretch)")

    @property
    def n_spikes(self) -> Any:
        """(...): how many channels were left out as spikes."""
        return self._column("n_spikes", 0, "reject_spikes=True")

    @property
    def library(self) -> Library:
        """The candidates, on the axis of the spectra."""
        return self._setup.library

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each of the K components."""
        return self._setup.library.names

    @property
    def groups(self) -> tuple[str, ...] | None:
        """The labels that the search used, or else the library's."""
        return self._setup.groups or self._setup.library.groups

    @property
    def excluded(self) -> dict[str, str]:
        """The candidates that can never be selected, each with the reason."""
        return dict(self._setup.excluded)

    @property
    def options(self) -> dict[str, Any]:
        """The options of the search."""
        return dict(self._setup.options)

    @property
    def delta(self) -> float | str:
        """The threshold that was used, in nats, or "estimated"."""
        return self._setup.delta

    @property
    def noise(self) -> Noise:
        """The noise model that was used."""
        return self._setup.noise

    def by_group(self, quantity: Literal["amounts", "fractions"] = "amounts") -> dict[str, Any]:
        """For each group, the sum of its members' amounts or fractions, (...)."""
        if quantity not in ("amounts", "fractions"):
            raise ValueError(f"quantity is {quantity!r}; give 'amounts' or 'fractions'")
        if self.groups is None:
            raise ValueError("the components have no groups; give groups= to select or to Library")
        values, labels = getattr(self, quantity), np.array(self.groups)
        return {group: values[..., labels == group].sum(axis=-1) for group in dict.fromkeys(self.groups)}

    def fitted(self) -> Floats:
        """(..., m): the model of each spectrum, baseline included. NaN in channels that were left out."""
        return self._as_measured(self.amounts @ self.library.spectra) + self.fitted_baseline()

    def fitted_baseline(self) -> Floats:
        """(..., m): the baseline's part of `fitted()`, with any shade and mean of the noise."""
        mean = 0.0 if self.noise.mean is None else self.noise.mean
        if self._setup.shade is not None:
            mean = mean + np.multiply.outer(self.shade, self._setup.shade)
        return self._on_channels(self.baseline @ self._setup.baseline_terms + mean)

    def fitted_components(self) -> dict[str, Floats]:
        """For each component that is selected anywhere, its part of `fitted()`, (..., m)."""
        spectra = self.library.spectra
        rows = np.flatnonzero(self.selected.reshape(-1, len(spectra)).any(axis=0))
        return {
            self.names[row]: self._as_measured(self.amounts[..., row, None] * spectra[row]) for row in rows
        }

    def residuals(self, spectra: ArrayLike) -> Floats:
        """(..., m): the `spectra` that were fitted, less `fitted()`."""
        observed = axes.as_real(spectra, "spectra")
        expected = (*self.shape, self.library.spectra.shape[1])
        if observed.shape != expected:
            raise ValueError(f"spectra has shape {observed.shape}; give those that were fitted, {expected}")
        residuals: Floats = observed - self.fitted()
        return residuals

    def summary(self) -> dict[str, Any]:
        """What was found and how, in types that JSON can hold."""
        return summary.summarize(self)

    def plot(self, spectrum: ArrayLike | None = None) -> Figure:
        """Draw the maps; or, for one spectrum, its components, and its residual if `spectrum` is given."""
        from specmdl import plots

        return plots.figure_of(self, spectrum)

    def __repr__(self) -> str:
        return summary.describe(self.summary())

    def __getitem__(self, key: Any) -> Selection:
        chosen = super().__getitem__(key)
        if len(chosen._packed.count) == 1:
            chosen._explain = self._explain
        return chosen

    def _record(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return self._setup.record()

    @classmethod
    def _restore(cls, header: dict[str, Any], arrays: Parts) -> Setup:
        return Setup.restore(header, arrays)

    @property
    def _inputs(self) -> tuple[Path, ...]:
        return (*self.files, *self.library.files)

    def _provenance(self) -> dict[str, Any]:
        return super()._provenance() | {"specmdl_delta": self.delta, "specmdl_noise": str(self.noise)}

    def _layout(self) -> dict[str, Field]:
        return tables.layout(self)

    def _coordinates(self) -> dict[str, Any]:
        groups = {"group": (("component",), list(self.groups))} if self.groups else {}
        return {"component": (("component",), list(self.names))} | groups

    def _shown(self, name: str) -> NDArray[Any]:
        return tables.shown(self, name)

    @classmethod
    def _parts_from(cls, shown: Parts, setup: Setup) -> Parts:
        return tables.packed(shown, setup)._asdict()

    def _is_consistent(self) -> bool:
        packed = self._packed
        types = [
            part.dtype for part in (packed.count, packed.index, packed.status, packed.amount, packed.error)
        ]
        return (
            types == [np.uint16, np.uint16, np.uint8, np.float64, np.float64]
            and super()._is_consistent()
            and bool(packed.index.max(initial=0) < len(self.library))
            and bool(packed.status.max(initial=0) < len(Status))
        )

    @property
    def _has_fit(self) -> NDArray[np.bool_]:
        return np.asarray(is_fitted(self._packed.status))

    def _dense(self, members: Floats, fixed: Floats) -> Floats:
        packed, setup = self._packed, self._setup
        size = len(setup.library.spectra)
        dense: Floats = _core.expand(packed.count, packed.index, members, packed.status, size, self._threads)
        if setup.always:
            # Adding keeps the NaN of a spectrum that was not fitted.
            for column, row in enumerate(setup.always, len(setup.baseline_terms)):
                dense[:, row] += fixed[:, column]
        return dense.reshape(*self.shape, size) if self.shape else dense[0]

    def _column(self, field: str, column: int, option: str) -> Any:
        values = getattr(self._packed, field)
        if values.shape[1] <= column:
            raise ValueError(f"that was not fitted; select again with {option}")
        return self._shaped(values[:, column])

    def _as_measured(self, models: Floats) -> Floats:
        """(..., m) sums of library spectra, where each spectrum's shift puts them."""
        options = self._setup.options
        reach = alignment.reach_of(options.get("shift"), options.get("max_shift", 0))
        return self._on_channels(
            alignment.displaced(models, self._packed.alignment, self._setup.channels, reach)
        )

    def _on_channels(self, values: Floats) -> Floats:
        return values if self._setup.channels is None else np.where(self._setup.channels, values, np.nan)
