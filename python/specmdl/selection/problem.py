"""A library and options, put on the channels of the spectra and in the core's terms."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from specmdl import axes
from specmdl.arguments import whole_number
from specmdl.library import Library
from specmdl.selection import alignment
from specmdl.selection.options import UNLIMITED
from specmdl.selection.stage import Stage
from specmdl.spectra import Spectra

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from specmdl import blocks
    from specmdl.axes import Floats
    from specmdl.selection.options import Options, Settings

MOST_CANDIDATES = 10_000
MOST_CHANNELS = 1_000_000
MOST_FIXED_TERMS = 1_000
_PATHS = (str, os.PathLike)


class Problem(NamedTuple):
    """What the options come to on one library and axis."""

    library: Library
    stage: Stage
    always: tuple[int, ...]
    groups: tuple[str, ...] | None
    excluded: dict[str, str]
    shade: Floats | None


def pose(
    given: ArrayLike | Library, batch: blocks.Batch | None, options: Options, settings: Settings
) -> Problem:
    """Check the `options` that depend on the library, for spectra like `batch`. The noise is left white."""
    library = _on_axis(given, batch, options.get("axis"))
    spectra = library.spectra
    count, m = spectra.shape
    if count > MOST_CANDIDATES or m > MOST_CHANNELS:
        raise ValueError(
            f"the library has {count} spectra of {m} channels; "
            f"the limits are {MOST_CANDIDATES} spectra (its rows) and {MOST_CHANNELS} channels"
        )
    channels = _channels(
        options.get("channels"), library, batch.good_channels if isinstance(batch, Spectra) else None
    )
    reach = None if settings.max_shift is None else alignment.reach_of(settings.shift, settings.max_shift)
    if reach is not None:
        channels = alignment.channels_within_reach(spectra, channels, reach)
    shade = _shade(options.get("shade"), library, channels)
    amounts, shades = settings.amount_range, settings.shade_range
    if shade is None and shades != UNLIMITED:
        raise ValueError("shade_range needs a shade; pass shade=0 for plain darkness, or its spectrum")
    if is_shaded := shade is not None and bool(shade.any()):
        if reach is not None:
            raise ValueError("shift cannot move a shade spectrum; put it in the library, or pass shade=0")
        spectra = spectra - shade
    always = () if (chosen := options.get("always")) is None else _always(chosen, library)
    labels = _labels(options.get("groups"), library)
    fixed = _baseline(options.get("baseline"), library, channels)
    candidates, excluded = tuple(range(count)), {}
    if always:
        fixed = np.vstack([fixed, spectra[list(always)]])
        mates = _group_mates(always, labels, library.names) if labels else {}
        excluded = {library.names[row]: reason for row, reason in mates.items()}
        candidates = tuple(sorted(set(candidates).difference(always, mates)))
    if len(fixed) > MOST_FIXED_TERMS:
        raise ValueError(f"baseline and always have {len(fixed)} terms; the limit is {MOST_FIXED_TERMS}")

    stage = Stage(
        library=spectra,
        fixed=fixed,
        candidates=candidates,
        n_candidates=count - len(always),
        channels=channels,
        groups=None if labels is None else tuple(np.unique(labels, return_inverse=True)[1].tolist()),
        criterion=settings.criterion,
        delta=settings.delta,
        pfa=settings.pfa,
        search=settings.search,
        max_components=settings.max_components,
        nonnegative=settings.nonnegative,
        evidence=settings.evidence,
        epsilon=library.epsilon,
        n_always=len(always),
        shade=shade if is_shaded else None,
        ranges=None if amounts == shades == UNLIMITED else (amounts, (1 - shades[1], 1 - shades[0])),
        reach=reach,
        reject_spikes=settings.reject_spikes,
    )
    return Problem(library, stage, always, labels, excluded, shade)


def _on_axis(given: ArrayLike | Library, batch: blocks.Batch | None, axis: ArrayLike | None) -> Library:
    """The library on the channels of the spectra."""
    if isinstance(given, _PATHS):
        raise TypeError(f"library is a path; read it with specmdl.read_library({os.fspath(given)!r})")
    library = given if isinstance(given, Library) else Library(given)
    unit = fwhm = None
    if axis is not None:
        axis = axes.as_axis(axis, None if batch is None else batch.shape[-1])
    elif isinstance(batch, Spectra):
        axis, unit, fwhm = batch.axis, batch.unit, batch.fwhm
    if axis is not None and library.axis is not None:
        library = library.matched_to(axis, unit, fwhm)
    if batch is not None:
        check_channels(library, batch)
    return Library(library, axis=axis, unit=unit) if library.axis is None and axis is not None else library


def check_channels(library: Library, batch: blocks.Batch) -> None:
    if batch.shape[-1] != library.spectra.shape[1]:
        raise ValueError(
            f"the spectra have {batch.shape[-1]} channels (shape {batch.shape}) and the library "
            f"{library.spectra.shape[1]} (shape {library.spectra.shape}); the last axis of both "
            "must be spectral. To resample the library, give it an axis, and pass the spectra's as axis="
        )


def _shade(shade: Any, library: Library, channels: NDArray[np.bool_] | None) -> Floats | None:
    if shade is None or shade is False:
        return None
    m = library.spectra.shape[1]
    values = np.squeeze(axes.as_real(0 if shade is True else shade, "shade")).astype(np.float64)
    if values.shape not in ((), (m,)):
        raise ValueError(f"shade has shape {values.shape}; give 0, or a spectrum on the {m} channels")
    values = np.where(True if channels is None else channels, np.broadcast_to(values, m), 0.0)
    if not np.isfinite(values).all():
        raise ValueError("shade is NaN or infinite in a fitted channel; leave those out with channels=")
    return axes.read_only(values)


def _always(chosen: Any, library: Library) -> tuple[int, ...]:
    try:
        return tuple(sorted({row % len(library) for row in library.rows(chosen)}))
    except (IndexError, TypeError, ValueError) as error:
        raise (TypeError if isinstance(error, TypeError) else ValueError)(f"always: {error}") from None


def _group_mates(always: tuple[int, ...], labels: tuple[str, ...], names: tuple[str, ...]) -> dict[int, str]:
    """The rows whose group is taken by a component in `always`, with that as the reason."""
    taken = {labels[row]: names[row] for row in always}
    if len(taken) < len(always):
        raise ValueError("always names two components of one group, but groups allows only one of each")
    return {
        row: f"shares a group with {taken[label]}, which is in always"
        for row, label in enumerate(labels)
        if label in taken and row not in always
    }


def _labels(groups: Any, library: Library) -> tuple[str, ...] | None:
    if groups is None or groups is False:
        return None
    if groups is not True:
        return Library(library, groups=groups).groups
    if library.groups is None:
        raise ValueError("groups is True, but the library has no groups; give a label for each candidate")
    return library.groups


def _channels(
    asked: ArrayLike | None, library: Library, good: NDArray[np.bool_] | None
) -> NDArray[np.bool_] | None:
    """Those asked for that are good, and in which the whole library has values."""
    if asked is None and good is None and not library.has_gaps:
        return None
    gaps = np.isnan(library.spectra)
    used = np.ones(gaps.shape[1], dtype=bool) if asked is None else _asked_channels(asked, library)
    if good is not None:
        used = used & good
    if not used.any():
        raise ValueError("channels leaves no channel to fit; check its ranges against the axis and its unit")
    if not (used & ~gaps.any(axis=0)).any():
        emptiest = library.names[gaps[:, used].sum(axis=1).argmax()]
        raise ValueError(
            f"no fitted channel has a value in every library spectrum; {emptiest} has the fewest"
        )
    return axes.read_only(used & ~gaps.any(axis=0))


def _asked_channels(asked: ArrayLike, library: Library) -> NDArray[np.bool_]:
    array, m = axes.as_real(asked, "channels"), library.spectra.shape[1]
    if array.dtype == bool and array.shape == (m,):
        return array
    if array.dtype == bool or array.ndim > 2 or array.shape[-1:] != (2,):
        raise ValueError(
            f"channels is {array.dtype} of shape {array.shape}; "
            f"give a boolean mask of {m} channels, or (low, high) ranges of the axis"
        )
    if library.axis is None:
        raise ValueError("channels gives ranges, but there is no axis; pass axis=, or give a boolean mask")
    low, high = np.sort(array.reshape(-1, 2), axis=1).T[:, :, None]
    inside: NDArray[np.bool_] = ((low <= library.axis) & (library.axis <= high)).any(axis=0)
    return inside


def _baseline(baseline: Any, library: Library, channels: NDArray[np.bool_] | None) -> Floats:
    m = library.spectra.shape[1]
    used = slice(None) if channels is None else channels
    if baseline is None:
        return np.empty((0, m))
    if not isinstance(baseline, Iterable):
        degree = whole_number(baseline, "baseline", 0)
        if degree == 0:
            return np.ones((1, m))
        positions = np.arange(m, dtype=np.float64) if library.axis is None else library.axis
        if degree >= (most := min(len(positions[used]), MOST_FIXED_TERMS)):
            raise ValueError(f"baseline is {degree}; here a polynomial's degree must be under {most}")
        # Legendre polynomials over the fitted range stay well conditioned at any degree.
        low, high = positions[used].min(), positions[used].max()
        with np.errstate(over="ignore", invalid="ignore"):
            return np.polynomial.legendre.legvander(
                (2 * positions - low - high) / (high - low or 1), degree
            ).T
    terms = axes.frozen(np.atleast_2d(axes.as_real(baseline, "baseline")))  # type: ignore[arg-type]
    if terms.ndim != 2 or terms.shape[1] != m:
        raise ValueError(f"baseline has shape {terms.shape}; give a degree, or terms of shape (b, {m})")
    if not np.isfinite(terms[:, used]).all():
        raise ValueError("baseline is NaN or infinite in a fitted channel; leave those out with channels=")
    return terms
