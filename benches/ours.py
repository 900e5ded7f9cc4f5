"""What is timed on specmdl's side."""

import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

import specmdl

from .workloads import Workload


def select(workload: Workload, spectra: np.ndarray, *, threads: int = 1, **overrides: Any) -> Any:
    """One whole call, set-up included. Results expand on first use, so the amounts and errors are read."""
    result = specmdl.select(spectra, workload.library, threads=threads, **workload.options | overrides)
    _ = result.amounts, result.errors
    return result


def python(*arguments: object, folder: Path | None = None) -> None:
    subprocess.run([sys.executable, *map(str, arguments)], cwd=folder, check=True, stdout=subprocess.DEVNULL)


def command(*arguments: object, folder: Path) -> None:
    python("-m", "specmdl", *arguments, "--threads", 1, "--overwrite", folder=folder)
