"""Halves the cost of the classic check on a large input: in float64, one side of an entry can show it to be right.

It only ever passes entries. The others are left to central differences.
"""

from collections.abc import Callable

import numpy as np

from ...formats import FLOAT64
from ...measure.adaptive import balanced
from ...measure.cells import Host
from ...measure.columns import Columns
from ...measure.slopes import Method
from ...measure.stencil import differences
from ...subject.subject import Outside
from ...vectors import dot, host, norm
from ..confirming.witness import SIGMAS
from ..inquiry import Inquiry
from .entries import Entries, State

SCREEN_FROM = 256  # rounds; below, the sharper numbers of central differences cost only milliseconds
TRIAL = 16  # entries that are tried first
PAYS = 0.75  # the share of those that must pass; at a half, the others cost as much as is saved
REACH = 16  # the step of the search for a kink, over a quotient's, so that even a slight one stands above the noise
LOUD = 50  # standard deviations of one value's noise that make a fourth difference a kink's: 6 times its own, √70


def suits(inquiry: Inquiry, columns: Columns, entries: Entries) -> bool:
    """Whether screening pays and is safe. On a kink, such as a tie, a wrong gradient can match every forward slope."""
    places, subject = entries.those(State.WAITING), columns.subject
    if columns.precision.format is not FLOAT64 or columns.rounds(places) < SCREEN_FROM:
        return False
    if entries.zero or subject.finite is not None:  # these are judged by which slopes are exactly zero
        return False
    steps = np.zeros(columns.port.size)
    steps[places] = balanced(columns, places, 1, REACH)
    try:
        found = differences(subject, columns.port.span, subject.vector(steps) * inquiry.signed(len(steps)))
    except Outside:
        return False
    weights = host(inquiry.claim.cotangent)
    noise, claimed = norm(columns.noise.sigma * weights), dot(found.dx, inquiry.claim.gradient[columns.port.span])
    # An error too fine for a forward quotient shows in this probe, and is then left to central differences.
    agrees = abs(float(host(found.dy) @ weights) - claimed) <= SIGMAS * noise
    return agrees and norm(host(found.fourth) * weights) <= LOUD * noise


def screen(columns: Columns, entries: Entries, settles: Callable[[Host], Host], *, timed: bool) -> None:
    """Mark as right the waiting entries that `settles` accepts on their forward quotients."""
    places, budget = entries.those(State.WAITING), columns.subject.budget
    budget.expected = budget.evaluations + columns.rounds(places)
    on_trial = np.arange(len(places)) % (len(places) // TRIAL) == 0
    for part in (places[on_trial], places[~on_trial]):
        for chunk in columns.chunks(part, timed=timed):
            entries.glance(columns, chunk, None, Method.FORWARD, wary=False)
            entries.state[chunk[settles(chunk)]] = State.RIGHT
        if (entries.state[part] == State.RIGHT).mean() < PAYS:
            break
