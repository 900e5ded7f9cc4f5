"""Seeded bad input, and what the package makes of it."""

import dis
import linecache
import random
import signal
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import specmdl

# Given a scratch folder, a trial returns its attempt, which draws one bad input and tries it.
Attempt = Callable[[random.Random], object]
Trial = Callable[[Path], Attempt]

PATIENCE_SECONDS = 20
_PACKAGE = str(Path(specmdl.__file__).parent)


@dataclass
class Tally:
    accepted: int = 0
    refused: int = 0
    faults: list[str] = field(default_factory=list)
    slowest: float = 0.0


class Hang(BaseException):
    """Not an Exception, so that no handler takes it for bad input."""


def run(trial: Trial, count: int, seed: int) -> Tally:
    """Make `count` attempts. A fault is a panic, a hang, a numerical warning or an unexplained error."""
    tally = Tally()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        attempt = trial(Path(folder))
        warnings.simplefilter("error", RuntimeWarning)
        for number in range(count):
            start = time.process_time()
            try:
                _within_patience(attempt, random.Random(f"{seed} {number}"))
                tally.accepted += 1
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                if (slip := _slip(error)) is None:
                    tally.refused += 1
                else:
                    frames = traceback.extract_tb(slip.__traceback__)
                    last = next((f for f in reversed(frames) if f.filename.startswith(_PACKAGE)), frames[-1])
                    place = f"{last.filename.removeprefix(_PACKAGE)}:{last.lineno}"
                    tally.faults.append(f"{place} {slip!r:.150} {getattr(error, '__notes__', '')} #{number}")
            tally.slowest = max(tally.slowest, time.process_time() - start)
    return tally


def _within_patience(attempt: Attempt, generator: random.Random) -> None:
    if not hasattr(signal, "setitimer"):
        attempt(generator)
        return

    def give_up(*_: object) -> None:
        raise Hang

    # Processor time, so that a busy machine makes no difference.
    before = signal.signal(signal.SIGPROF, give_up)
    signal.setitimer(signal.ITIMER_PROF, PATIENCE_SECONDS)
    try:
        attempt(generator)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)


def _slip(error: BaseException) -> BaseException | None:
    """The exception that nobody meant to raise, if there is one behind `error`."""
    if not isinstance(error, ValueError | TypeError) or not _is_deliberate(error):
        return error
    # Readers name the file in any error. That explains a library's complaint, but not a slip of ours.
    cause = error.__cause__
    if cause is None or isinstance(cause, ValueError | OSError) or _is_deliberate(cause):
        return None
    is_ours = traceback.extract_tb(cause.__traceback__)[-1].filename.startswith(_PACKAGE)
    return cause if is_ours else None


def _is_deliberate(error: BaseException) -> bool:
    """Whether a raise statement of the package, or its core, is the source."""
    last = error.__traceback__
    while last.tb_next:
        last = last.tb_next
    code = last.tb_frame.f_code
    line = linecache.getline(code.co_filename, last.tb_lineno)
    from_core = type(error) is ValueError and ("_core." in line or "plan." in line)
    is_raise = dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    return code.co_filename.startswith(_PACKAGE) and (is_raise or from_core)
