"""The result of `specmdl.compare`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from specmdl import _core
from specmdl.result import Field, Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from numpy.typing import NDArray

    from specmdl.result import Parts

_LENGTHS = ("model_bits", "data_bits", "total_bits")


class Ranking(Result[str]):
    """The lengths of each spectrum under each model, in bits, with the models along the last axis."""

    kind = "ranking"

    @property
    def code(self) -> str:
        """The name of the code."""
        return self._setup

    @property
    def model_bits(self) -> Any:
        """The length of each model."""
        return self._shaped(self._parts["model_bits"])

    @property
    def data_bits(self) -> Any:
        """The length of the data given each model: NaN with no data, and infinite for a fit that failed."""
        return self._shaped(self._parts["data_bits"])

    @property
    def total_bits(self) -> Any:
        """Their sum. Lower is better."""
        return self.model_bits + self.data_bits

    @property
    def best(self) -> Any:
        """The model with the shortest code, or -1 where none has a finite one. Ties go to the first."""
        lengths = (np.ascontiguousarray(self._parts[name], np.float64) for name in _LENGTHS[:2])
        return _core.shortest(*lengths).reshape(self.shape)[()]

    def plot(self) -> Figure:
        """The lengths of each model, averaged over the spectra, and how often each is best."""
        from specmdl.plots.ranking import overview

        return overview(self)

    def __repr__(self) -> str:
        models, best = self.data_bits.shape[-1], np.ravel(self.best)
        wins = np.bincount(best[best >= 0], minlength=models)
        found = f"model {wins.argmax()} is best" if wins.any() else "none is usable"
        if self.shape:
            found += f" in {wins.max():,} of {' x '.join(map(str, self.shape))} spectra" * bool(wins.any())
        return f"<Ranking: {models} models by the {self.code} code; {found}>"

    def _record(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return {"options": {"code": self.code}}, {}

    @classmethod
    def _restore(cls, header: dict[str, Any], arrays: Parts) -> str:
        return str(header["options"]["code"])

    def _layout(self) -> dict[str, Field]:
        lengths = {name: Field(("model",), derived=name == "total_bits") for name in _LENGTHS}
        return {"best": Field(derived=True), **lengths}

    def _shown(self, name: str) -> NDArray[Any]:
        values = np.asarray(getattr(self, name), np.int32 if name == "best" else np.float64)
        return values.reshape(math.prod(self.shape), *values.shape[len(self.shape) :])
