"""Running SIR once, and telling whether that worked. It often fails with exit status 0."""

from __future__ import annotations

import os
import re
import shutil
import signal
import subprocess
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from specmdl.stokes.sir import files

if TYPE_CHECKING:
    from threading import Event

    from specmdl.axes import Floats
    from specmdl.io.atomic import PathLike
    from specmdl.stokes.atmosphere import Atmosphere

# SIR derives the names of its outputs from these, up to the first dot or underscore.
CONTROL, MODELS, OBSERVED = "sir.trol", ("guess", "other"), "obs.per"
_POLL_SECONDS = 0.2
_FIRST_ROW = re.compile(r"^ +0 +\d\.\d+E[-+]\d+ +\d\.\d+E[-+]\d+ *$", re.M)
_ACCEPTED_ROW = re.compile(r"^ *[1-9]\d* +-?\d+\. +\d\.\d+E[-+]\d+ +\S+(.*)$", re.M)


class SirError(ValueError):
    """SIR gave no usable result."""


class NoStepError(SirError):
    """SIR evaluated the starting model and found no better one."""


class Exit(NamedTuple):
    """How a run ended."""

    status: int
    stdout: str
    stderr: str


class Output(NamedTuple):
    """What one inversion wrote."""

    atmosphere: Atmosphere
    profiles: Floats
    errors: Atmosphere | None = None


def find_program(program: PathLike | None) -> Path:
    """The executable that is given, or named by SPECMDL_SIR, or on the PATH as sir.x."""
    name = os.fspath(program or os.environ.get("SPECMDL_SIR") or "sir.x")
    found = shutil.which(Path(name).expanduser()) or shutil.which(Path(name).absolute())
    if found is None:
        raise ValueError(
            f"cannot find an executable {name}; build SIR (github.com/BasilioRuiz/SIR-code) and give the "
            "path of sir.x as program (--program) or in SPECMDL_SIR, or use the built-in engine"
        )
    return Path(found).absolute()


def run(program: Path, folder: Path, timeout: float, cancelled: Event) -> Exit:
    """Run SIR on the control file in `folder`. It and its children are gone when this returns."""
    pipe = subprocess.PIPE
    try:
        process = subprocess.Popen(
            [program], cwd=folder, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
        )
    except OSError as error:
        raise ValueError(f"cannot run {program}: {error.strerror}") from error
    with process:
        try:
            for poll in range(int(np.ceil(timeout / _POLL_SECONDS))):
                with suppress(subprocess.TimeoutExpired):
                    texts = process.communicate(None if poll else f"{CONTROL}\n".encode(), _POLL_SECONDS)
                    return Exit(process.returncode, *(text.decode("latin-1") for text in texts))
                if cancelled.is_set():
                    break
            raise SirError(f"SIR was stopped after the time limit of {timeout:g} s")
        finally:
            if hasattr(os, "killpg"):
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
            process.kill()


def check(ended: Exit) -> None:
    """Raise SirError for any failure that shows without opening a file."""
    if stop := re.search(r"STOP:?(.*(?:\n {4,}\S.*)*)", ended.stdout):
        raise SirError(f"SIR stopped: {' '.join(stop[1].split())}")
    first_cycle, finished, _ = ended.stdout.partition("End of cycle")
    if finished and not _ACCEPTED_ROW.search(first_cycle):
        if _FIRST_ROW.search(first_cycle):
            raise NoStepError("SIR found no step that improves on the starting model")
        raise SirError("SIR's chi-square is not a number, so it accepted no step")
    if ended.status:
        cause = re.search(r"(?:Fortran runtime error|Program received signal).*", ended.stderr)
        last = cause[0] if cause else _last_words(ended.stderr or ended.stdout)
        raise SirError(f"SIR crashed with exit status {ended.status}: {last}")


def read_synthesis(folder: Path, ended: Exit, name: str = OBSERVED) -> Floats:
    """The (4, m) profiles that a run wrote, if it succeeded."""
    check(ended)
    if not (folder / name).exists():
        raise SirError(f"SIR ended without a result: {_last_words(ended.stdout)}")
    try:
        profiles = files.read_profiles(folder / name).stokes
    except ValueError as error:
        raise SirError(f"SIR's profiles cannot be read: {str(error).removeprefix(str(folder))}") from None
    if not (np.isfinite(profiles).all() and profiles.any()):
        raise SirError("SIR's profiles are all zero, or not finite")
    return profiles


def read_inversion(folder: Path, ended: Exit, cycles: int, models: tuple[str, ...]) -> Output:
    """The last cycle's results, if the run succeeded. `models` are the stems of the starting models."""
    profiles = read_synthesis(folder, ended, f"{models[0]}_{cycles}.per")
    try:
        if len((folder / "sir.chi").read_text().split()) != 2 * cycles:
            raise ValueError(f"sir.chi lacks some of the {cycles} cycles")
        model = _read_models(folder, models, f"_{cycles}.mod")
    except (OSError, ValueError) as error:
        raise SirError(f"SIR's results are incomplete: {error}") from None
    # An uncertainty too large for its column is written as asterisks, though the fit is sound.
    with suppress(ValueError):
        return Output(model, profiles, _read_models(folder, models, f"_{cycles}.err", model.log_tau))
    return Output(model, profiles)


def automatic_counts(stdout: str) -> list[list[int]]:
    """The 18 counts of each step that SIR's automatic mode took."""
    rows = (row.split() for row in _ACCEPTED_ROW.findall(stdout))
    return [list(map(int, row)) for row in rows if len(row) == 18]


def _read_models(
    folder: Path, stems: tuple[str, ...], ending: str, log_tau: Floats | None = None
) -> Atmosphere:
    first, *others = (files.read_component(folder / f"{stem}{ending}", log_tau) for stem in stems)
    return replace(first, second=others[0]) if others else first


def _last_words(text: str) -> str:
    lines = [" ".join(line.split()) for line in text.splitlines() if re.search("[A-Za-z]", line)]
    return " ".join(lines[-2:])[-200:] or "it printed nothing"
