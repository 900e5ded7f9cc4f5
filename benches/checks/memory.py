"""The private memory of commands on a cube four times as large as they may allocate. For Linux."""

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from .. import workloads
from ..report import number
from ..workloads import WIDTH, write_cube
from . import Row

TITLE = "A cube of 2,048 MB under a cap of 500 MB (most private memory in use, MB)"
CAP = 500 * 10**6
ENDINGS = (".npz", ".hdr", ".tif", ".nc", ".zarr", ".fits")


def peak_megabytes(*arguments: object) -> str:
    """Run a command with its allocations capped, and watch its anonymous resident memory."""
    import resource

    def cap() -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))

    command, peak = [sys.executable, "-m", "specmdl", *map(str, arguments)], 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, preexec_fn=cap) as process:
        while process.poll() is None:
            with suppress(OSError, TypeError):
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak = max(peak, int(re.search(r"RssAnon:\s*(\d+)", status)[1]) * 1024)
            time.sleep(0.005)
    return number(peak / 1e6) if process.returncode == 0 else "**failed**"


def rows(seed: int) -> Iterator[Row]:
    if sys.platform != "linux":
        return
    workload = workloads.load("gases", seed)
    with tempfile.TemporaryDirectory() as folder:
        header = write_cube(Path(folder, "cube"), workload.sample(20 * WIDTH).spectra, 2000)
        np.save(library := Path(folder, "library.npy"), workload.library)
        for command in (("select", header, library, "--pfa", 1e-6), ("denoise", header)):
            row = {"command": command[0]}
            for ending in ENDINGS:
                with tempfile.TemporaryDirectory(dir=folder) as outputs:
                    row[ending] = peak_megabytes(*command, "-o", Path(outputs, f"out{ending}"))
            yield row
