"""The description of noise that fits are whitened by."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from specmdl import axes
from specmdl.noise.scene import Scene

Floats = NDArray[np.float64]

KINDS = ("white", "per-channel", "per-sample", "correlated", "covariance", "mismatch", "clutter")
_ARRAYS = ("sigma", "autocorrelation", "covariance", "mean", "tail")
_SCENE_PREFIX = "scene_"


@dataclass(frozen=True, eq=False, repr=False)
class Noise:
    """The shape of the noise over the m channels of a spectrum. Its level is free in every spectrum.

    Make one with `from_sigma`, `from_covariance` or `from_blanks`.
    """

    kind: str
    """One of "white", "per-channel", "per-sample", "correlated", "covariance" and "mismatch".

    Results in format 1 may also have "clutter", which describes them but cannot be used again.
    """
    sigma: Floats | None = None
    """(m,): each channel's relative standard deviation."""
    autocorrelation: Floats | None = None
    """By lag in channels, from 1 at lag 0. It is zero beyond its end."""
    order: int = 0
    """A channel is whitened by regression on this many channels before it."""
    covariance: Floats | None = None
    """(m, m), positive definite."""
    mean: Floats | None = None
    """(m,): subtracted from every spectrum."""
    background: tuple[int, ...] = ()
    """Under mismatch, the rows of the library that make up the scene."""
    tail: Floats | None = None
    """Of a stored "clutter", (a, b): a test passed a z + b z³ as often as Gaussian noise passes z."""
    assured: bool = True
    """False where the model fits too poorly, or could not be checked, for a false-alarm rate to hold."""
    scene: Scene | None = None
    """Under mismatch, what was learned of the scene."""

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise ValueError(f"kind is {self.kind!r}; it must be one of {', '.join(KINDS)}")
        for name in _ARRAYS:
            if (value := getattr(self, name)) is not None:
                frozen = np.array(value, dtype=np.float64, order="C")
                frozen.flags.writeable = False
                object.__setattr__(self, name, frozen)

    @classmethod
    def from_sigma(cls, sigma: ArrayLike) -> Self:
        """Independent noise with a standard deviation for each channel. Only their ratios matter."""
        values = _real(sigma, "sigma")
        if values.ndim != 1 or not values.size:
            raise ValueError(f"sigma has shape {values.shape}; give one value for each channel")
        if (bad := np.flatnonzero(~((values > 0) & np.isfinite(values)))).size:
            raise ValueError(
                f"sigma is {values[bad[0]]} in channel {bad[0]}; it must be positive and finite. "
                "To leave a channel out, use channels="
            )
        return cls("per-channel", sigma=values)

    @classmethod
    def from_covariance(cls, covariance: ArrayLike) -> Self:
        """Noise with a known (m, m) covariance, up to a factor."""
        matrix = _real(covariance, "covariance")
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
            raise ValueError(f"covariance has shape {matrix.shape}; it must be (channels, channels)")
        if not (np.isfinite(matrix).all() and (matrix.diagonal() > 0).all()):
            raise ValueError("covariance must be finite, with a positive diagonal")
        sigma = np.sqrt(matrix.diagonal())
        correlation = matrix / sigma / sigma[:, None]
        if np.abs(correlation - correlation.T).max() > 1e-5:
            raise ValueError("covariance is not symmetric")
        eigenvalues = np.linalg.eigvalsh(correlation)
        if eigenvalues[0] <= 16 * np.finfo(float).eps * eigenvalues[-1]:
            raise ValueError(
                "covariance is not positive definite. If it was estimated from few spectra, "
                "give those to Noise.from_blanks instead"
            )
        return cls("covariance", covariance=(matrix + matrix.T) / 2)

    @classmethod
    def from_blanks(cls, spectra: ArrayLike) -> Noise:
        """Learn from (..., m) spectra that hold none of the candidates.

        The model has their mean, and a covariance only as rich as their number supports.
        """
        from specmdl.noise.blanks import fit_blanks

        return fit_blanks(_real(spectra, "spectra"))

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """The model as plain arrays, which `from_arrays` reads back."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        values["background"] = np.array(self.background, dtype=np.int64)
        if (scene := values.pop("scene")) is not None:
            values |= {_SCENE_PREFIX + name: array for name, array in scene.to_arrays().items()}
        return {name: np.asarray(value) for name, value in values.items() if value is not None}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        """The inverse of `to_arrays`."""
        scene = {
            key.removeprefix(_SCENE_PREFIX): arrays[key] for key in arrays if key.startswith(_SCENE_PREFIX)
        }
        return cls(
            str(np.asarray(arrays["kind"]).item()),
            order=int(arrays["order"]),
            background=tuple(int(row) for row in arrays["background"]),
            assured=bool(arrays["assured"]),
            scene=Scene.from_arrays(scene) if scene else None,
            **{name: arrays[name] for name in _ARRAYS if name in arrays},
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # Through the constructor, because pickle would make the arrays writeable again.
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Noise):
            return NotImplemented
        return all(np.array_equal(getattr(self, f.name), getattr(other, f.name)) for f in fields(self))

    def __hash__(self) -> int:
        return hash((self.kind, self.order, self.background))

    def __str__(self) -> str:
        details = []
        if self.autocorrelation is not None and len(self.autocorrelation) > 1:
            details.append(f"{self.autocorrelation[1]:.2f} between neighbouring channels")
        if self.sigma is not None:
            details.append(f"sigma varies {self.sigma.max() / self.sigma.min():.3g}x")
        if self.kind in ("mismatch", "clutter"):
            details.append(f"{len(self.background)} of the library's spectra as background")
        if self.mean is not None:
            details.append("mean subtracted")
        text = f"{self.kind} ({', '.join(details)})" if details else self.kind
        return text if self.assured else f"{text}; a false-alarm rate is not assured"

    def __repr__(self) -> str:
        return f"<Noise: {self}>"


WHITE = Noise("white")
PER_SAMPLE = Noise("per-sample")
"""The label of results for which every spectrum came with its own sigmas."""


def _real(values: ArrayLike, name: str) -> Floats:
    """As float64, with NaN for what is masked."""
    return axes.as_real(values, name).astype(np.float64, copy=False)
