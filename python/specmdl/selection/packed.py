"""The compact form in which the core returns a block of fits."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Status(IntEnum):
    """What became of a spectrum."""

    OPTIMAL = 0
    """No allowed model is shorter."""
    UNPROVEN = 1
    """The best model found by a search that did not rule out all others."""
    NO_DATA = 2
    """Every channel is missing, or one is infinite."""
    TOO_FEW_CHANNELS = 3
    """The channels that remain cannot test a candidate."""
    UNEXPLAINED = 4
    """The residual is structure that the library lacks. Components that passed the test are still listed."""


def is_fitted(status: NDArray[np.uint8] | Status) -> Any:
    """Return whether each spectrum with this `status` has a model, which may be empty."""
    return (status != Status.NO_DATA.value) & (status != Status.TOO_FEW_CHANNELS.value)


class Packed(NamedTuple):
    """Fits of N spectra. `index`, `amount` and `error` list each spectrum's `count` members in turn."""

    count: NDArray[np.uint16]  # type: ignore[assignment]
    index: NDArray[np.uint16]  # type: ignore[assignment]
    """Rows of the library, rising within a spectrum. Components in `always` are not listed."""
    amount: NDArray[np.float64]
    error: NDArray[np.float64]
    fixed_amounts: NDArray[np.float64]
    """(N, b): the baseline's terms, then the components in `always`."""
    fixed_errors: NDArray[np.float64]
    code_length: NDArray[np.float64]
    rss: NDArray[np.float64]
    status: NDArray[np.uint8]
    evidence: NDArray[np.float64]
    """(N, K) where asked for, else (N, 0)."""
    alignment: NDArray[np.float64]
    """(N, 0 to 2): the shift and the stretch, as far as they are fitted."""
    n_spikes: NDArray[np.uint16]
    """(N, 1) where spikes are rejected, else (N, 0)."""
    misfit: NDArray[np.float64]
    """(N, 1) where mismatch is tested, else (N, 0)."""
