"""One row of the speed table."""

from dataclasses import dataclass
from typing import NamedTuple

from .report import duration, heading, line, ratio, verdict

HEADING = heading(
    ["job", "case", "per", "specmdl", "peer", "its time", "ratio", "target", "our accuracy", "its accuracy"]
)


class Side(NamedTuple):
    seconds: float
    accuracy: str


class Target(NamedTuple):
    text: str
    met: bool


@dataclass(frozen=True)
class Record:
    """Times are for one of `per`. A `target` that is a number is the least ratio of the speeds."""

    case: str
    per: str
    ours: Side
    peer: str
    theirs: Side
    target: float | Target | None = 2

    @property
    def ratio(self) -> float:
        return self.theirs.seconds / self.ours.seconds

    def line(self, job: str) -> str:
        target = self.target
        if isinstance(target, int | float):
            target = Target(ratio(target), self.ratio >= target)
        times = duration(self.ours.seconds), self.peer, duration(self.theirs.seconds), ratio(self.ratio)
        judged = verdict(*target) if target else ""
        return line([job, self.case, self.per, *times, judged, self.ours.accuracy, self.theirs.accuracy])
