"""Figures of a de-noised cube. With `stokes=True` each Stokes parameter gets a row."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from specmdl import blocks
from specmdl.denoising.result import STOKES
from specmdl.plots.canvas import literal, new_figure

if TYPE_CHECKING:
    from collections.abc import Callable

    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from numpy.typing import ArrayLike, NDArray

    from specmdl.denoising.result import Denoised
    from specmdl.spectra import Spectra

    Panel = Callable[[Axes, "_Cube"], None]

_MOST_PROFILES = 8
_MOST_SIDE = 256


class _Cube(NamedTuple):
    """One Stokes parameter of a result, or all of any other."""

    result: Denoised
    number: int
    noisy: blocks.Batch | None

    def shared(self, name: str) -> Any:
        value = getattr(self.result, name)
        return value[self.number] if self.result._setup.stokes else value

    def part(self, index: blocks.Index) -> tuple[NDArray[Any], NDArray[Any]]:
        """The clean spectra at `index`, and the noisy ones or else those again."""
        clean = self.result.data[index]
        pair = clean, clean if self.noisy is None else blocks.read(self.noisy, index)
        return (
            (pair[0][..., self.number, :], pair[1][..., self.number, :])
            if self.result._setup.stokes
            else pair
        )

    def along(self, axes: Axes) -> NDArray[Any]:
        """The spectral axis, with which `axes` is labelled."""
        frame = self.result._frame
        axes.set_xlabel("channel" if frame.axis is None else literal(frame.unit or "position"))
        return np.arange(self.result._setup.item[-1]) if frame.axis is None else frame.axis


def overview(result: Denoised, spectra: ArrayLike | Spectra | None = None) -> Figure:
    """The code lengths, the eigenprofiles, a spectrum and, for an image, a map."""
    panels: list[Panel] = [_lengths, _profiles]
    return _draw(result, spectra, panels + (_comparisons(result, spectra) if math.prod(result.shape) else []))


def lengths(result: Denoised) -> Figure:
    """The model's, the data's and the total length against rank."""
    return _draw(result, None, [_lengths])


def eigenprofiles(result: Denoised) -> Figure:
    """The first components."""
    return _draw(result, None, [_profiles])


def before_and_after(result: Denoised, spectra: ArrayLike | Spectra) -> Figure:
    """A spectrum with strong signal and, for an image, a map of the channel that varies most."""
    return _draw(result, spectra, _comparisons(result, spectra))


def _comparisons(result: Denoised, spectra: object) -> list[Panel]:
    maps: list[Panel] = (
        [] if len(result.shape) != 2 else [_after] if spectra is None else [_before, _after, _removed]
    )
    return [_spectrum, *maps]


def _draw(result: Denoised, spectra: ArrayLike | Spectra | None, panels: list[Panel]) -> Figure:
    noisy = None if spectra is None else blocks.as_batch(spectra)
    if noisy is not None and noisy.shape != result.data.shape:
        raise ValueError(f"spectra has shape {noisy.shape}, but the result is of {result.data.shape}")
    cubes = len(result._setup.bases)
    rows, columns = (2, 3) if cubes == 1 and len(panels) == 6 else (cubes, len(panels))
    figure = new_figure(4.2 * columns, 3.3 * rows)
    figure.set_layout_engine("constrained")
    for place, axes in enumerate(figure.subplots(rows, columns, squeeze=False).flat):
        number, panel = divmod(place, len(panels))
        panels[panel](axes, _Cube(result, number, noisy))
        if cubes > 1:
            axes.set_title(f"{STOKES[number]}: {axes.get_title()}")
    return figure


def _lengths(axes: Axes, cube: _Cube) -> None:
    rank, thresholds = cube.shared("rank"), cube.result._setup.options["threshold"]
    model, data = (np.atleast_2d(cube.shared(name)) for name in ("model_bits", "data_bits"))
    shown = slice(min(max(3 * int((model + data).argmin(axis=1).max()), 2 * rank, 12) + 1, data.shape[1]))
    model, data = model[:, shown], data[:, shown]
    if not thresholds:
        # The Gaussian code's zero is arbitrary, and its size would hide the minimum.
        data = data - data.min() + model[0, 0]
    axes.plot(model[0], "-.", color="0.4", label="model")
    for curve, name in enumerate([f", threshold {value:.3g}" for value in thresholds] or [""]):
        total = model[curve] + data[curve]
        axes.plot(data[curve], "--", color=f"C{curve}", linewidth=1, label=None if curve else "data")
        axes.plot(total, color=f"C{curve}", marker="o", markevery=[int(total.argmin())], label=f"total{name}")
    axes.set(xlabel="rank", ylabel="bits" if thresholds else "bits, less a constant", title=f"rank {rank}")
    if not thresholds and model.any():
        axes.set_yscale("log")
    axes.locator_params(axis="x", integer=True)
    axes.legend(frameon=False, fontsize="small")


def _profiles(axes: Axes, cube: _Cube) -> None:
    profiles, x = cube.shared("components")[:_MOST_PROFILES], cube.along(axes)
    for number, profile in enumerate(profiles, 1):
        axes.plot(x, number - 0.6 * profile / np.abs(profile).max(), linewidth=1)
    axes.set(ylim=(len(profiles) + 0.8, 0.2), yticks=range(1, len(profiles) + 1))
    axes.set_title("eigenprofiles" if len(profiles) else "no component above the noise")


def _thinned(cube: _Cube) -> tuple[blocks.Index, NDArray[Any], NDArray[Any]]:
    """Few enough pixels to draw, whatever the cube's size."""
    shape = cube.result.shape
    side = min(_MOST_SIDE**2, 2**23 // math.prod(cube.result._setup.item)) ** (1 / max(len(shape), 1))
    index = tuple(slice(None, None, math.ceil(size / side)) for size in shape)
    return index, *cube.part(index)


def _spectrum(axes: Axes, cube: _Cube) -> None:
    clean, noisy = (values.reshape(-1, values.shape[-1]) for values in _thinned(cube)[1:])
    strength = np.nansum(np.abs(clean - cube.shared("mean")), axis=1)
    pixel = np.argsort(strength)[len(strength) - 1 - np.count_nonzero(strength) // 10]
    x = cube.along(axes)
    if cube.noisy is not None:
        axes.plot(x, noisy[pixel], ".", color="0.55", markersize=4, label="before")
    axes.plot(x, clean[pixel], color="C3", label="after")
    axes.set_title("a spectrum")
    axes.legend(frameon=False, fontsize="small")


def _map(axes: Axes, cube: _Cube, name: str) -> None:
    _, clean, noisy = _thinned(cube)
    channel = int(np.square(cube.shared("components")[:1]).sum(axis=0).argmax())
    clean, noisy = clean[..., channel], noisy[..., channel]
    values = {"before": noisy, "after": clean, "removed": noisy - clean}[name]
    scaled = values if name == "removed" else noisy
    finite = scaled[np.isfinite(scaled)]
    low, high = np.percentile(finite, [0.5, 99.5]) if finite.size else (0, 1)
    rows, columns = cube.result.shape
    extent = (-0.5, columns - 0.5, rows - 0.5, -0.5)
    image = axes.imshow(values, vmin=low, vmax=high, extent=extent, aspect="auto", interpolation="nearest")
    axes.figure.colorbar(image, ax=axes)
    axes.set_title(f"channel {channel}, {name}")


def _before(axes: Axes, cube: _Cube) -> None:
    _map(axes, cube, "before")


def _after(axes: Axes, cube: _Cube) -> None:
    _map(axes, cube, "after")


def _removed(axes: Axes, cube: _Cube) -> None:
    _map(axes, cube, "removed")
