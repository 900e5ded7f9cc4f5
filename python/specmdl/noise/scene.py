"""What selection learns of a scene whose residuals are library mismatch."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

_ARRAY_TYPES = {
    "channels": np.bool_,
    "members": np.int64,
    "classes": np.int64,
    "whitening": np.float64,
    "mean_squared_scores": np.float64,
    "prevalences": np.float64,
    "leverages": np.float64,
}
_SCALAR_KEYS = ("fixed_term_count", "is_correlated", "decoy_count", "decoy_hit_count", "sample_size")


@dataclass(frozen=True, eq=False, repr=False)
class Scene:
    """The dictionary and covariance of a scene. Indices are rows of the library."""

    channels: NDArray[np.bool_]
    """(m,): the channels that it was learned on."""
    fixed_term_count: int
    """The number of `baseline` and `always` terms that it was learned with."""
    members: NDArray[np.int64]
    """The few materials that make up the scene."""
    classes: NDArray[np.int64]
    """Candidates that alone fit some of its spectra better than the members together."""
    is_correlated: bool
    """Whether most residuals are autocorrelated, and not only uneven."""
    whitening: NDArray[np.float64] = field(default_factory=lambda: np.zeros((0, 0)))
    """The inverse Cholesky factor of the scene's scatter matrix. Empty if none was learned."""
    mean_squared_scores: NDArray[np.float64] = field(default_factory=lambda: np.zeros(0))
    prevalences: NDArray[np.float64] = field(default_factory=lambda: np.zeros(0))
    leverages: NDArray[np.float64] = field(default_factory=lambda: np.zeros((0, 2)))
    """The key and the leverage of each spectrum in the scatter matrix."""
    decoy_count: int = 0
    decoy_hit_count: int = 0
    """How many of `sample_size` spectra reported a decoy."""
    sample_size: int = 0

    def __post_init__(self) -> None:
        for name, dtype in _ARRAY_TYPES.items():
            array = np.array(getattr(self, name), dtype=dtype, order="C")
            array.flags.writeable = False
            object.__setattr__(self, name, array)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """The model as plain arrays, which `from_arrays` reads back."""
        return {name: np.asarray(getattr(self, name)) for name in (*_ARRAY_TYPES, *_SCALAR_KEYS)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        """The inverse of `to_arrays`."""
        scalars = {name: np.asarray(arrays[name]).item() for name in _SCALAR_KEYS}
        return cls(**scalars, **{name: arrays[name] for name in _ARRAY_TYPES})

    def __reduce__(self) -> tuple[Any, ...]:
        # Through the constructor, because pickle would make the arrays writeable again.
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Scene):
            return NotImplemented
        return all(map(np.array_equal, self.to_arrays().values(), other.to_arrays().values(), strict=True))
