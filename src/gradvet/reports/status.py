"""How one case of a sweep or an audit ended."""

from collections import Counter
from collections.abc import Iterable
from enum import StrEnum

from ..terms import Verdict


class Status(StrEnum):
    """A verdict, or the reason why there is none. The gravest comes first."""

    FAIL = "fail"
    CRASHED = "crashed"
    HUNG = "hung"
    RAISED = "raised"
    INCONCLUSIVE = "inconclusive"
    PASS = "pass"
    SKIPPED = "skipped"

    @property
    def rank(self) -> int:
        return list(Status).index(self)

    @property
    def past(self) -> str:
        return {"fail": "failed", "pass": "passed"}.get(self, self.value)


def verdict_of(statuses: Iterable[Status]) -> Verdict:
    """A pass needs one case that passed, and none that did anything else but be skipped."""
    gravest = min(statuses, key=lambda status: status.rank, default=Status.SKIPPED)
    return Verdict(gravest) if gravest in (Status.FAIL, Status.PASS) else Verdict.INCONCLUSIVE


def tally(statuses: Iterable[Status]) -> str:
    counts = Counter(statuses)
    return ", ".join(f"{counts[status]:,} {status.past}" for status in Status if counts[status]) or "none"
