"""A selection in a few numbers, and in words."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from specmdl.selection import explanation
from specmdl.selection.packed import Status

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from specmdl.noise.scene import Scene
    from specmdl.selection.result import Selection

_LISTED = 12
_MEANS = ("mean_amount", "mean_error")
_MOST_SORTED = 10**6
_STATUS_WORDS = {
    "optimal": "proven optimal",
    "unproven": "not proven optimal",
    "no_data": "without data",
    "too_few_channels": "with too few channels",
    "unexplained": "not explained by the library",
}


def summarize(result: Selection) -> dict[str, Any]:
    """Counts over all spectra, made piece by piece and without expanding the result."""
    totals: dict[str, Any] = {}
    with np.errstate(over="ignore", invalid="ignore"):
        for piece in result._pieces():
            totals = {key: totals.get(key, 0) + value for key, value in _totals(piece).items()}
    channels = result._setup.channels
    n_fitted = int(totals["size"].sum())
    return {
        "shape": list(result.shape),
        "n_spectra": math.prod(result.shape),
        "n_channels": result.library.spectra.shape[1] if channels is None else int(channels.sum()),
        "n_candidates": len(result.library),
        "status": {status.name.lower(): int(totals["status"][status]) for status in Status},
        "spectra_by_size": np.trim_zeros(totals["size"], "b").tolist(),
        "components": _found(result.names, totals, n_fitted),
        "groups": _found(*_by_group(result.groups, totals), n_fitted)
        if result.groups and result.options.get("groups")
        else None,
        "rivals": {
            name: {"rival": rival, "evidence": _finite(nats)}
            for name, (rival, nats) in explanation.rivals_of(result).items()
        },
        "shift": _shifts(result),
        "spikes": {"channels": int(totals["spikes"]), "spectra": int(totals["with_spikes"])}
        if result._packed.n_spikes.shape[1]
        else None,
        "misfit": {"spectra": int(totals["with_misfit"]), "mean": float(totals["misfit"]) / max(n_fitted, 1)}
        if result._packed.misfit.shape[1]
        else None,
        "decoys": _summarize_decoys(result.noise.scene),
        "excluded": result.excluded,
        "delta": _finite(result.delta) if isinstance(result.delta, float) else result.delta,
        "noise": str(result.noise),
        "options": result.options,
    }


def _totals(piece: Selection) -> dict[str, Any]:
    packed, setup, has_fit = piece._packed, piece._setup, piece._has_fit
    size, always = len(setup.library), list(setup.always)
    index = packed.index.astype(np.intp)
    totals: dict[str, Any] = {
        "status": np.bincount(packed.status, minlength=len(Status)),
        "size": np.pad(
            np.bincount(packed.count[has_fit], minlength=size + 1 - len(always)), (len(always), 0)
        ),
        "count": np.bincount(index, minlength=size),
        "spikes": packed.n_spikes.sum(dtype=np.int64),
        "with_spikes": np.count_nonzero(packed.n_spikes),
        "misfit": np.nansum(packed.misfit),
        "with_misfit": np.count_nonzero(packed.misfit > 0),
    }
    totals["count"][always] = has_fit.sum()
    for name, members, fixed in (
        ("mean_amount", packed.amount, packed.fixed_amounts),
        ("mean_error", packed.error, packed.fixed_errors),
    ):
        totals[name] = np.bincount(index, members, size).astype(np.float64)
        totals[name][always] = fixed[has_fit, len(setup.baseline_terms) :].sum(axis=0)
    return totals


def _summarize_decoys(scene: Scene | None) -> dict[str, Any] | None:
    if scene is None or not scene.sample_size:
        return None
    hit_count, sample_size = scene.decoy_hit_count, scene.sample_size
    return {
        "count": scene.decoy_count,
        "spectra": hit_count,
        "sample_size": sample_size,
        "rate": hit_count / sample_size,
    }


def _found(names: Sequence[str], totals: dict[str, Any], n_fitted: int) -> list[dict[str, Any]]:
    """Those selected anywhere, the most frequent first, with means over the spectra that have them."""
    counts = np.minimum(totals["count"], n_fitted)
    return [
        {"name": names[row], "count": int(counts[row]), "share": int(counts[row]) / n_fitted}
        | {name: _finite(totals[name][row] / counts[row]) for name in _MEANS}
        for row in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    ]


def _by_group(groups: Sequence[str], totals: dict[str, Any]) -> tuple[list[str], dict[str, Any]]:
    labels, places = np.unique(groups, return_inverse=True)
    return labels.tolist(), {key: np.bincount(places, totals[key]) for key in ("count", *_MEANS)}


def _shifts(result: Selection) -> dict[str, Any] | None:
    """In channels. Beyond a million spectra, the median is that of an even sample."""
    if not result._packed.alignment.shape[1]:
        return None
    low, high, at_limit = math.nan, math.nan, 0
    for piece in result._pieces():
        shifts = piece._packed.alignment[:, 0]
        low, high = float(np.fmin.reduce(shifts, initial=low)), float(np.fmax.reduce(shifts, initial=high))
        at_limit += int(np.count_nonzero(np.abs(shifts) >= 0.999 * result.options["max_shift"]))
    sample = result._packed.alignment[:: 1 + math.prod(result.shape) // _MOST_SORTED, 0]
    sample = sample[~np.isnan(sample)]
    median = float(np.median(sample)) if sample.size else np.nan
    return {"median": _finite(median), "low": _finite(low), "high": _finite(high), "at_limit": at_limit}


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def describe(summary: dict[str, Any]) -> str:
    """A summary as a few lines of text."""
    shape, kind = summary["shape"], "group" if summary["groups"] and summary["n_spectra"] > 1 else "component"
    components = summary[f"{kind}s"]
    spectra = "1 spectrum" if summary["n_spectra"] == 1 else " x ".join(f"{n:,}" for n in shape) + " spectra"
    lines = [
        f"Selection for {spectra}: {summary['n_channels']} channels, {summary['n_candidates']} candidates"
    ]
    rows: list[tuple[str, ...]] = [
        (kind, "found in", "mean amount", "mean error") if shape else ("component", "amount", "error")
    ]
    for one in components[:_LISTED]:
        numbers = ("-" if one[key] is None else f"{one[key]:.4g}" for key in _MEANS)
        rows.append((one["name"], *([_percent(one["share"])] if shape else []), *numbers))
    lines += aligned(rows) if components else ["  no component was found"]
    if len(components) > _LISTED:
        lines.append(f"  and {len(components) - _LISTED} more")
    for name, one in summary["rivals"].items():
        lines.append(explanation.doubt(name, one["rival"], one["evidence"] or 0))
    if shape and (sizes := summary["spectra_by_size"]):
        shares = (f"{size} in {_percent(n / sum(sizes))}" for size, n in enumerate(sizes) if n)
        lines.append(f"Components per spectrum: {', '.join(shares)}")
    lines += _corrections(summary)
    counted = [(f"{n:,} " if shape else "") + _STATUS_WORDS[key] for key, n in summary["status"].items() if n]
    lines.append(f"Status: {', '.join(counted) or 'no spectra'}")
    lines.append(f"Criterion: {_criterion(summary)}")
    lines.append(f"Noise: {summary['noise']}")
    lines += _describe_mismatch(summary)
    excluded = [f"Never selected: {name} ({reason})" for name, reason in summary["excluded"].items()]
    lines += excluded[:_LISTED]
    if len(excluded) > _LISTED:
        lines.append(f"  and {len(excluded) - _LISTED} more")
    return "\n".join(lines)


def _corrections(summary: dict[str, Any]) -> Iterator[str]:
    is_one, shift, spikes = summary["n_spectra"] == 1, summary["shift"], summary["spikes"]
    if shift and shift["median"] is not None:
        span = "" if is_one else f" (median), from {shift['low']:.3g} to {shift['high']:.3g}"
        yield f"Shift: {shift['median']:.3g} channels{span}"
    if shift and shift["at_limit"]:
        which = "it" if is_one else f"{shift['at_limit']:,}"
        yield f"  {which} ended at the limit of {summary['options']['max_shift']:g}: raise max_shift"
    if spikes:
        yield f"Channels left out as spikes: {spikes['channels']:,}" + (
            "" if is_one else f", in {spikes['spectra']:,} of the spectra"
        )


def _describe_mismatch(summary: dict[str, Any]) -> Iterator[str]:
    misfit, decoys = summary["misfit"], summary["decoys"]
    if misfit and misfit["spectra"]:
        extent = (
            f" on average; above 0 in {misfit['spectra']:,} of the spectra"
            if summary["n_spectra"] > 1
            else ""
        )
        yield f"Misfit: {misfit['mean']:.2g}{extent}"
    if decoys:
        yield (
            f"Decoys: a rate of {decoys['rate']:.2g} ({decoys['spectra']:,} of {decoys['sample_size']:,} "
            f"sampled spectra reported one of {decoys['count']} mirrored candidates)"
        )


def aligned(rows: list[tuple[str, ...]]) -> list[str]:
    """The indented lines of a table whose first column is text and whose others are numbers."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  " + "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)])
        for row in rows
    ]


def _criterion(summary: dict[str, Any]) -> str:
    options, delta = summary["options"], summary["delta"]
    words = [str(options.get("criterion", "nmdl"))]
    if options.get("pfa") is not None:
        words.append(f"pfa {options['pfa']:g}")
    if (
        words[0] == "nmdl"
        and delta is not None
        and (options.get("delta") is not None or not summary["decoys"])
    ):
        words.append(f"delta {delta}" if isinstance(delta, str) else f"delta {delta:.4g} nats")
    return ", ".join(words)


def _percent(share: float) -> str:
    # Rounding must not turn "a few" into none, or "nearly all" into all.
    return "<0.01%" if 0 < share < 1e-4 else ">99.99%" if 0.9999 < share < 1 else f"{share:.2%}"
