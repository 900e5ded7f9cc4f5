"""A selection as the dense arrays that files show, and back."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from specmdl.result import Field
from specmdl.selection.packed import Packed, Status, is_fitted

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from specmdl.result import Parts
    from specmdl.selection.result import Selection
    from specmdl.selection.setup import Setup

_AS_STORED = ("code_length", "rss", "status")
_ALIGNMENT = {"shift": Field(attrs={"units": "channel"}), "stretch": Field()}
_NATS = {"units": "nat"}
_FLAGS = {
    "flag_values": np.array(list(Status), dtype=np.uint8),
    "flag_meanings": " ".join(status.name.lower() for status in Status),
}
_FIELDS = {"code_length": Field(attrs=_NATS), "status": Field(attrs=_FLAGS)}


def layout(result: Selection) -> dict[str, Field]:
    """The arrays that a file shows, in order. Those without columns are left out of it."""

    def for_components(suffix: str, **how: Any) -> Field:
        return Field(("component",), [name + suffix for name in result.names], **how)

    packed = result._packed
    asked = dict(list(_ALIGNMENT.items())[: packed.alignment.shape[1]])
    if packed.n_spikes.shape[1]:
        asked["n_spikes"] = Field()
    if result._setup.shade is not None:
        asked["shade"] = Field(derived=True)
    return {
        "amounts": for_components(""),
        "errors": for_components(" error"),
        "fractions": for_components(" fraction", derived=True),
        "evidence": for_components(" evidence", attrs=_NATS),
        "baseline": Field(("term",)),
        "n_components": Field(derived=True),
        **asked,
        **{name: _FIELDS.get(name, Field()) for name in _AS_STORED},
        **({"misfit": Field()} if packed.misfit.shape[1] else {}),
        "selected": Field(("component",), band=False, derived=True),
    }


def shown(result: Selection, name: str) -> NDArray[Any]:
    """An array of `layout`, with the spectra along its first axis."""
    if name in _AS_STORED or (name == "evidence" and not result.has_evidence):
        return result._parts[name]
    values = np.asarray(getattr(result, name))
    return values.reshape(math.prod(result.shape), *values.shape[len(result.shape) :])


def packed(stored: Parts, setup: Setup) -> Packed:
    """The inverse of `shown`. The baseline's errors, which no result shows, are NaN."""
    amounts, errors, baseline, always = (
        stored["amounts"],
        stored["errors"],
        stored["baseline"],
        list(setup.always),
    )
    members = (amounts != 0) & is_fitted(stored["status"])[:, None]
    members[:, always] = False

    def columns(*names: str) -> NDArray[Any]:
        return np.column_stack([amounts[:, :0], *(stored[name] for name in names if name in stored)])

    return Packed(
        count=members.sum(axis=1, dtype=np.uint16),
        index=np.nonzero(members)[1].astype(np.uint16),
        amount=amounts[members],
        error=errors[members],
        fixed_amounts=np.hstack([baseline, amounts[:, always]]),
        fixed_errors=np.hstack([np.full_like(baseline, np.nan), errors[:, always]]),
        evidence=stored["evidence"],
        alignment=columns(*_ALIGNMENT),
        n_spikes=columns("n_spikes").astype(np.uint16),
        misfit=columns("misfit"),
        **{name: stored[name] for name in _AS_STORED},
    )
