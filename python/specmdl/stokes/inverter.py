"""What an inversion code must offer for `invert` and `select_nodes` to drive it."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

from specmdl.arguments import whole_number
from specmdl.blocks import usable_threads

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    import numpy as np
    from numpy.typing import NDArray

    from specmdl.axes import Floats
    from specmdl.stokes.atmosphere import Atmosphere

type Counts = NDArray[np.int64]
type Nodes = Mapping[str, Counts]
"""Node counts by quantity. 0 or no entry keeps a quantity fixed; -1 copies it from the other component."""

SHARED = -1


def thread_count(threads: int | None) -> int:
    """`threads`, checked, or all usable cores for None."""
    return usable_threads() if threads is None else whole_number(threads, "threads", 1)


class Inversion(NamedTuple):
    """An inverter's answer for N pixels."""

    atmosphere: Atmosphere
    """Of shape (N,), on the depths of the inverter's `guess`."""
    profiles: Floats
    """(N, 4, m), and NaN for a pixel whose fit failed."""
    errors: Atmosphere | None = None
    """Standard errors of the values in `atmosphere`."""
    failures: Mapping[int, str] | None = None
    """Why pixels failed, by their index."""


@runtime_checkable
class Inverter(Protocol):
    """A batched inversion code. It may also have `setup`, a `Setup`, and the method of `Predictor`."""

    @property
    def guess(self) -> Atmosphere:
        """The one atmosphere to which the nodes add their corrections."""

    @property
    def allowed_counts(self) -> Sequence[int]:
        """The numbers of nodes that a quantity may have."""

    def invert(self, observed: Floats, nodes: Nodes, start: Atmosphere | None, sigma: Floats) -> Inversion:
        """Minimise the sum of ((observed - profiles) / sigma)^2 in each of N pixels.

        `observed` and `sigma` are (N, 4, m). A sample to leave out has an infinite `sigma`; `observed` is
        finite. `nodes` holds (N,) counts. The fit adds a spline through that many evenly spaced nodes to each
        quantity of `start`, which has shape (N,). Without a `start` it adds them to `guess`.
        """


@runtime_checkable
class Predictor(Protocol):
    """An inverter that can tell from its response functions which inversions are worth running."""

    def predicted_gains(
        self, observed: Floats, nodes: Nodes, start: Atmosphere, sigma: Floats, trials: Nodes
    ) -> Floats:
        """(N, T): by how much chi-square would fall with each of the (N, T) counts in `trials`.

        `start` is the fit with `nodes`. A trial with fewer nodes has a negative gain. NaN means unknown.
        """
