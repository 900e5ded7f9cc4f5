"""Figures as Markdown."""

import platform
import re
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np

import specmdl


def number(value: float) -> str:
    """Three significant digits, without an exponent."""
    return f"{float(f'{value:.3g}'):,.10g}"


def duration(seconds: float) -> str:
    scale, unit = next(((s, u) for s, u in ((1, "s"), (1e3, "ms")) if seconds * s >= 1), (1e6, "µs"))
    return f"{number(seconds * scale)} {unit}"


def ratio(value: float) -> str:
    return f"{number(value)}x"


def difference(values: np.ndarray, reference: np.ndarray) -> str:
    """The greatest difference, over the greatest value."""
    worst = np.abs(np.asarray(values) - reference).max() / np.abs(reference).max()
    return f"within {worst:.1g}" if worst else "exact"


def verdict(text: str, met: bool) -> str:
    return f"{text}, {'met' if met else '**missed**'}"


def line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def heading(columns: Collection[str]) -> str:
    return f"{line(columns)}\n{line('---' for _ in columns)}"


def conditions(seed: int) -> str:
    info = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    cpu = match[1] if match else platform.processor() or platform.machine()
    return f"CPU: {cpu}. Vector width: {specmdl.vector_width()}. Seed: {seed}."
