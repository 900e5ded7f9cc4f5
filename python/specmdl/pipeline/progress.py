"""A progress bar that costs nothing until work has taken a second."""

from __future__ import annotations

import time
from contextlib import closing
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Generator


_QUIET_SECONDS = 1.0


def shown[T](steps: Generator[tuple[int, T]], total: int, label: str = "") -> Generator[tuple[int, T]]:
    """`steps`, each of which says how many spectra are done, with a bar on a terminal or in a notebook."""
    began, bar = time.monotonic(), None
    with closing(steps):
        try:
            for done, value in steps:
                if bar is not None:
                    bar.update(done - bar.n)
                elif done < total and time.monotonic() - began > _QUIET_SECONDS:
                    from tqdm.auto import tqdm

                    how = {"unit": " spectra", "unit_scale": True, "leave": False, "disable": None}
                    bar = tqdm(desc=label, total=total, initial=done, **how)  # type: ignore[call-overload]
                yield done, value
        finally:
            if bar is not None:
                bar.close()
