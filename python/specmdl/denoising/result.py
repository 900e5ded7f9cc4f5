"""The result of `specmdl.denoise`."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from specmdl import blocks, pipeline
from specmdl.denoising.basis import Basis, PixelStatus, prefixed
from specmdl.result import Field, Result

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from matplotlib.figure import Figure
    from numpy.typing import ArrayLike, NDArray

    from specmdl.io.atomic import PathLike
    from specmdl.noise.model import Floats
    from specmdl.result import Parts
    from specmdl.spectra import Spectra

STOKES = "IQUV"


def cubes_of(block: NDArray[Any], stokes: bool) -> list[NDArray[Any]]:
    """Views of each Stokes parameter's spectra, or of the only ones, flat where that needs no copy."""
    item = block.shape[-2 if stokes else -1 :]
    if block.flags.c_contiguous:
        block = block.reshape(-1, *item)
    return [block[..., cube, :] for cube in range(4)] if stokes else [block]


@dataclass(frozen=True, eq=False)
class Setup:
    """What all spectra share."""

    bases: tuple[Basis, ...]
    stokes: bool
    several_curves: bool
    """Whether the threshold code's curves have an axis for the thresholds."""
    options: dict[str, Any]

    @property
    def item(self) -> tuple[int, ...]:
        """The shape of one pixel."""
        return (4,) * self.stokes + self.bases[0].sigma.shape

    def run(
        self, batch: blocks.Batch, threads: int | None, target: pipeline.Target | None, identity: Any = None
    ) -> Denoised:
        seconds = self.item[-1] * sum(1e-10 + 3e-12 * basis.rank for basis in self.bases)
        options: dict[str, Any] = {"threads": threads, "item_ndim": len(self.item), "identity": identity}
        return pipeline.run(pipeline.Job(self.apply, Denoised, self, seconds, **options), batch, target)

    def apply(self, block: NDArray[Any], threads: int) -> Parts:
        count = math.prod(block.shape[: -len(self.item)])
        data = np.empty((count, *self.item), np.float64 if block.dtype == np.float64 else np.float32)
        each = zip(self.bases, cubes_of(block, self.stokes), cubes_of(data, self.stokes), strict=True)
        marks = zip(*(basis.apply(cube, out, threads) for basis, cube, out in each), strict=True)
        misfit, status = (np.stack(mark, axis=-1) if self.stokes else mark[0] for mark in marks)
        return {"data": data, "misfit": misfit, "status": status}


class Denoised(Result[Setup]):
    """De-noised spectra, and the basis that they were rebuilt from.

    With `stokes=True`, what describes the basis has an entry for each of I, Q, U and V.
    """

    kind = "denoising"
    pixelwise: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "data": ("stokes", "channel"),
        **dict.fromkeys(("misfit", "status", "flagged"), ("stokes",)),
    }
    shared = (
        *("rank", "components", "mean", "noise", "sigma", "variances"),
        *("model_bits", "data_bits", "total_bits", "apply"),
    )

    @property
    def data(self) -> Any:
        """The spectra, de-noised. Gaps stay NaN. Input in float32 or 16-bit integers gives float32."""
        return self._shaped(self._parts["data"])

    @property
    def misfit(self) -> Any:
        """The power of what the basis leaves of each spectrum, over its mean in the cube that was learnt."""
        return self._shaped(self._parts["misfit"])

    @property
    def status(self) -> Any:
        """Each spectrum's `specmdl.PixelStatus`."""
        return self._shaped(self._parts["status"])

    @property
    def flagged(self) -> Any:
        """Whether the basis leaves more of a spectrum than noise explains."""
        return self._shaped(np.isin(self._parts["status"], (PixelStatus.FLAGGED, PixelStatus.KEPT)))

    @property
    def rank(self) -> Any:
        """The number of components, beside the mean."""
        return self._stacked(lambda basis: basis.rank)

    @property
    def components(self) -> Any:
        """(rank, m): the eigenprofiles of the signal, orthonormal, strongest first."""
        return self._listed(_eigenprofiles)

    @property
    def mean(self) -> Any:
        """(m,): the mean spectrum."""
        return self._stacked(lambda basis: basis.frame.centre.copy())

    @property
    def noise(self) -> Any:
        """The `Noise` that was learnt or given."""
        return self._listed(lambda basis: basis.noise)

    @property
    def sigma(self) -> Any:
        """(m,): the noise's standard deviation in the data's units; zero where a channel passes through."""
        return self._stacked(lambda basis: basis.sigma.copy())

    @property
    def variances(self) -> Any:
        """The eigenvalues of the covariance in units of the noise, falling."""
        return self._listed(lambda basis: basis.variances.copy())

    @property
    def model_bits(self) -> Any:
        """The model's length at each rank from 0. Several thresholds add an axis before that."""
        return self._curves(lambda basis: np.broadcast_to(basis.model_bits, basis.data_bits.shape))

    @property
    def data_bits(self) -> Any:
        """The length of the data given the model, at each rank."""
        return self._curves(lambda basis: basis.data_bits)

    @property
    def total_bits(self) -> Any:
        """Their sum, which is least at `rank` unless that was given."""
        return self.model_bits + self.data_bits

    def apply(
        self,
        spectra: ArrayLike | Spectra,
        *,
        threads: int | None = None,
        out: PathLike | None = None,
        resume: bool = False,
        overwrite: bool = False,
    ) -> Denoised:
        """De-noise other spectra with this basis, which learns nothing from them."""
        batch, item = blocks.as_batch(spectra), self._setup.item
        target = pipeline.target(out, resume, overwrite, batch)
        if batch.shape[-len(item) :] != item:
            wanted = ", ".join(map(str, item))
            raise ValueError(f"spectra has shape {batch.shape}, but this basis is for (..., {wanted})")
        return self._setup.run(batch, threads, target)

    def summary(self) -> dict[str, Any]:
        """The ranks, the noise and the counts of each status, as plain values."""
        setup, counts = self._setup, np.zeros((len(self._setup.bases), len(PixelStatus)), int)
        for piece in self._pieces():
            for cube, status in enumerate(piece._parts["status"].reshape(-1, len(counts)).T):
                counts[cube] += np.bincount(status, minlength=len(PixelStatus))
        cubes = [
            {
                "name": name if setup.stokes else None,
                "rank": basis.rank,
                "noise": str(basis.noise),
                "sigma": float(np.median(basis.sigma[basis.frame.where])) if len(basis.frame.where) else 0.0,
                "unchanged_channels": len(basis.frame.unused),
                "status": {status.name.lower(): int(counted[status]) for status in PixelStatus},
            }
            for name, basis, counted in zip(STOKES, setup.bases, counts, strict=False)
        ]
        sizes = {"shape": list(self.shape), "n_spectra": math.prod(self.shape), "n_channels": setup.item[-1]}
        rank = [basis.rank for basis in setup.bases] if setup.stokes else setup.bases[0].rank
        return sizes | {"rank": rank, "options": setup.options, "cubes": cubes}

    def plot(self, spectra: ArrayLike | Spectra | None = None) -> Figure:
        """The code lengths and the eigenprofiles; given the noisy `spectra`, also before and after."""
        from specmdl.plots import denoising

        return denoising.overview(self, spectra)

    def __repr__(self) -> str:
        bases, size = self._setup.bases, " x ".join(map(str, (*self.shape, *self._setup.item)))
        if self._setup.stokes:
            ranks = ", ".join(f"{name} {basis.rank}" for name, basis in zip(STOKES, bases, strict=True))
            return f"<Denoised: {size}, ranks {ranks}>"
        return f"<Denoised: {size}, rank {bases[0].rank}, noise {bases[0].noise}>"

    def _listed(self, value: Callable[[Basis], Any]) -> Any:
        values = tuple(map(value, self._setup.bases))
        return values if self._setup.stokes else values[0]

    def _stacked(self, value: Callable[[Basis], Any]) -> Any:
        return np.array(self._listed(value)) if self._setup.stokes else self._listed(value)

    def _curves(self, curve: Callable[[Basis], Floats]) -> Any:
        """Infinite at the ranks that only other Stokes parameters can have."""
        ranks = max(basis.data_bits.shape[-1] for basis in self._setup.bases)
        rows = max(len(self._setup.options["threshold"]), 1)

        def padded(basis: Basis) -> Floats:
            values = np.full((rows, ranks), np.inf)
            values[:, : basis.data_bits.shape[-1]] = curve(basis)
            return values if self._setup.several_curves else values[0]

        return self._stacked(padded)

    def _record(self) -> tuple[dict[str, Any], dict[str, Any]]:
        setup = self._setup
        header = {"options": setup.options, "stokes": setup.stokes, "several_curves": setup.several_curves}
        each = (basis.to_arrays().items() for basis in setup.bases)
        return header, {f"basis{i}_{name}": array for i, items in enumerate(each) for name, array in items}

    @classmethod
    def _restore(cls, header: dict[str, Any], arrays: Parts) -> Setup:
        stokes = bool(header["stokes"])
        bases = (Basis.from_arrays(prefixed(arrays, f"basis{i}_")) for i in range(4 if stokes else 1))
        return Setup(tuple(bases), stokes, bool(header["several_curves"]), header["options"])

    def _layout(self) -> dict[str, Field]:
        dims = ("stokes",) * self._setup.stokes
        meanings = {"flag_meanings": " ".join(status.name.lower() for status in PixelStatus)}
        return {
            "data": Field((*dims, "channel")),
            "misfit": Field(dims, band=False),
            "status": Field(dims, attrs=meanings, band=False),
        }

    def _coordinates(self) -> dict[str, Any]:
        return {"stokes": (("stokes",), list(STOKES))} if self._setup.stokes else {}


def _eigenprofiles(basis: Basis) -> Floats:
    # Where the noise is not white, the loadings are not orthogonal.
    strengths = np.sqrt(np.maximum(basis.variances[: basis.rank] - 1, 1e-6 * basis.variances[: basis.rank]))
    profiles = np.linalg.svd(basis.loadings * strengths[:, None], full_matrices=False)[2]
    peaks = np.take_along_axis(profiles, np.abs(profiles).argmax(axis=1)[:, None], axis=1)
    return np.asarray(profiles * np.sign(peaks))
