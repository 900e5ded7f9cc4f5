"""From light that got through to quantities that add up over absorbers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from specmdl import axes

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray


def optical_depth(counts: ArrayLike, reference: ArrayLike, dark: ArrayLike | None = None) -> NDArray[Any]:
    """ln((reference - dark) / (counts - dark)): positive where `counts` shows more absorption.

    `counts` is (..., m); the others are numbers, single spectra or arrays that broadcast to it. For
    a transmittance, `reference` is 1, or 100 for per cent. The result is NaN where either difference
    is not positive and finite. It is float32 for float32 counts, and float64 otherwise.
    """
    signal = axes.as_real(counts, "counts")
    clear = axes.as_real(reference, "reference")
    floor = axes.as_real(0 if dark is None else dark, "dark")
    for what, array in (("reference", clear), ("dark", floor)):
        try:
            np.broadcast_to(array, signal.shape)
        except ValueError:
            raise ValueError(
                f"{what} has shape {array.shape} and counts {signal.shape}; give a number, one spectrum "
                "with the same channels, or one for each spectrum"
            ) from None
    dtype = np.float32 if signal.dtype.name == "float32" else np.float64
    with np.errstate(all="ignore"):
        # Subtracting in floating point keeps unsigned counts from wrapping around.
        signal = np.subtract(signal, floor, dtype=dtype)
        depth = np.log(np.subtract(clear, floor, dtype=dtype) / signal)
    return np.asarray(np.where((signal > 0) & np.isfinite(depth), depth, np.nan))


def absorbance(counts: ArrayLike, reference: ArrayLike) -> NDArray[Any]:
    """The optical depth to base 10."""
    depth = optical_depth(counts, reference)
    depth /= np.log(10)
    return depth
