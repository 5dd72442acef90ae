"""How a check ends, in either mode."""

import math

from .inquiry import Inquiry
from .outcome import Obstacle, Outcome
from .probing import zeros
from .surroundings import ON_A_KINK


def conclude(inquiry: Inquiry) -> None:
    """An input with no entry left has shown nothing, and neither has a function that is flat in all its inputs."""
    outcome, subject = inquiry.outcome, inquiry.subject
    emptied = [p for p, s in outcome.standings.items() if inquiry.exhausted(p) and s.bound == math.inf and not s.fault]
    if len(emptied) == len(subject.inputs) or (subject.finite is not None and not bool(subject.finite.any())):
        for standing in outcome.standings.values():
            standing.obstacle = Obstacle.NON_FINITE
        return
    for port in emptied:
        if outcome.standings[port].obstacle is None and ON_A_KINK not in outcome.standings[port].skipped:
            outcome.unchecked[port.path] = "its entries " + " or ".join(outcome.standings.pop(port).skipped)
    if all(s.zero and s.fault is None for s in outcome.standings.values()) and zeros.is_flat(inquiry):
        for standing in outcome.standings.values():
            standing.obstacle = standing.obstacle or Obstacle.FLAT
    if not inquiry.is_repeatable():
        outcome.notes.append("f is random in a way that cannot be replayed; that was measured as noise")


def out_of_time(outcome: Outcome) -> None:
    for standing in outcome.standings.values():
        standing.suspected = Obstacle.TIME
    outcome.notes.append("the budget ended before every test had run")
