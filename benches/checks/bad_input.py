"""Damaged files and spoilt arguments must be read or be refused with a reason."""

import sys
from collections.abc import Iterator

from ..report import number
from . import Row

TITLE = "Seeded bad input"
MUTATIONS = 100_000
CALLS = 2_000


def rows(seed: int) -> Iterator[Row]:
    from ..bad_input import calls, files, run

    for trials, count in ((files.TRIALS, -(-MUTATIONS // len(files.TRIALS))), (calls.TRIALS, CALLS)):
        for name, trial in trials.items():
            tally = run(trial, count, seed)
            for fault in tally.faults[:10]:
                print(fault, file=sys.stderr)
            yield {
                "input of": name,
                "attempts": f"{count:,}",
                "accepted": f"{tally.accepted:,}",
                "refused with a reason": f"{tally.refused:,}",
                "faults": f"{len(tally.faults):,}",
                "slowest (s)": number(tally.slowest),
            }
