"""A fit in words."""

from __future__ import annotations

import math
from typing import Any

from specmdl.selection.summary import aligned


def describe(summary: dict[str, Any]) -> list[str]:
    """The lines that a command prints, from `Fit.summary` with a single pixel's "tried" added."""
    size, offered = math.prod(summary["shape"]), summary.get("offered", {})
    lines = [f"Engine: {summary['engine']}; code: {summary['code']}"]
    if offered:
        lines[0] += f"; {summary['search']} search, {summary['inversions'] / size:.3g} inversions a pixel"
    if size > 1:
        counts = (f"{count:,} {name.replace('_', ' ')}" for name, count in summary["status"].items() if count)
        lines.append(f"Pixels: {', '.join(counts)}")
    lines += [f"  {count:,} failed: {why}" for why, count in summary["failures"].items()]
    if tried := summary.get("tried"):
        rows = [("", *offered, "model bits", "data bits", "total bits")]
        for number, one in enumerate(tried, 1):
            bits = (one[f"{part}_bits"] for part in ("model", "data", "total"))
            cells = ("failed" if value is None else f"{value:.1f}" for value in bits)
            rows.append((str(number), *map(str, one["nodes"].values()), *cells))
        lines += aligned(rows)
    lines.append("Nodes:")
    for name, tally in summary["nodes"].items():
        shares = (n if len(tally) == 1 else f"{n} in {k / sum(tally.values()):.0%}" for n, k in tally.items())
        among = f" (chosen from {', '.join(map(str, offered[name]))})" if name in offered else ""
        lines.append(f"  {name}: {', '.join(shares)}{among}")
    return [
        *lines,
        f"{'Median description' if size > 1 else 'Description'} length: {summary['total_bits']:.1f} bits, "
        f"of which {summary['model_bits']:.1f} for {summary['n_parameters']:g} parameters",
        f"Chi-square: {summary['chi_square']:.1f} with noise {summary['noise']:.2g}",
    ]
