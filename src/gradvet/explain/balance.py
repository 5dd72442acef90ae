"""Finds the operator at which a residual arises.

An operator y(x) that turns the cotangent c into the gradient g is right along a line if c·Δy = g·Δx. These balances
sum to the whole function's residual, and the same few evaluations measure all of them, whatever the depth.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..adapters.tape import Label
from ..checks.confirming.witness import SIGMAS
from ..measure.cells import Host
from ..measure.precision import precision_of
from ..measure.stencil import Stencil, differences
from ..subject.subject import Outside
from ..terms import Vector
from ..vectors import finite_part, norm
from .residuals import TINY
from .taped import Balances, Suspect

RUNGS = (0, -1, 1, -2, -3)  # the steps tried, as powers of the precision's ratio
SYSTEMATIC = 2.0  # a right operator's gradient may be off by this many spacings throughout
SHORT = 2.0**-7  # a built-in is blamed only at steps below this: longer ones cross its kinks by the hundred
DUST = 0.25  # suspects that make less than this share of the whole residual do not explain it
MOST_BALANCES = 5000  # operators times steps: each takes about a millisecond


@dataclass(frozen=True)
class Lead:
    """A line along which the check confirmed the residual `gap` per unit step. `direction` covers `span`."""

    span: slice
    direction: Vector
    stencil: Stencil
    gap: float


@dataclass(frozen=True)
class Sheet:
    """Each operator's residual per unit step, and the parts of its error."""

    step: float
    residual: Host
    floor: Host
    bends: Host  # the third and fourth differences, in standard deviations
    allowed: Host

    def gap(self, members: list[int]) -> float:
        return float(self.residual[members].sum())

    def sigma(self, members: list[int]) -> float:
        return max(norm(self.floor[members]), norm(self.bends[:, members].reshape(-1)), TINY)

    def score(self, members: list[int]) -> float:
        """By how many standard deviations the operators' joint residual exceeds what is allowed."""
        return (abs(self.gap(members)) - float(self.allowed[members].sum())) / self.sigma(members)

    @cached_property
    def striking(self) -> Host:
        """The operators that may score SIGMAS alone."""
        return abs(self.residual) > SIGMAS * np.maximum(self.floor, np.hypot(*self.bends))


def _glance(balances: Balances, lead: Lead, step: float) -> Host | None:
    """Each operator's share of the lead's gap, from two evaluations."""
    span, shift = lead.span, balances.vector(lead.direction) * step
    try:
        ahead, behind = (balances.near(sign * shift, span) for sign in (1, -1))
        change = balances(ahead, span) - balances(behind, span)
        claimed = balances.claimed(finite_part(ahead - behind), span) if balances.forward else 0.0
    except Outside:
        return None
    outputs, inputs = np.split(change - claimed, 2)
    return (outputs - inputs) / (2 * step * lead.gap)


def _counts(suspect: Suspect, step: float) -> bool:
    """Whether its residual at this step may be held against it."""
    return step < SHORT or (isinstance(suspect, Label) and suspect.custom)


def _sole(balances: Balances, shares: Host, step: float) -> Suspect | None:
    """The suspect that makes the whole gap while no other makes much: noise or truncation would not match it."""
    made = {suspect: float(shares[members].sum()) for suspect, members in balances.suspects().items()}
    large = [suspect for suspect, share in made.items() if not abs(share) < DUST]
    if len(large) == 1 and abs(made[large[0]] - 1) < DUST and abs(shares.sum() - 1) < DUST and _counts(large[0], step):
        return large[0]
    return None


def _sheet(balances: Balances, lead: Lead, step: float) -> Sheet | None:
    span, direction, stencil = lead.span, lead.direction, lead.stencil
    try:
        found = differences(balances, span, balances.vector(direction) * step, stencil)
        claimed = balances.claimed(found.dx, span) if balances.forward else 0.0
    except Outside:
        return None
    outputs, inputs = np.split(np.stack([found.dy - claimed, found.third, found.fourth]) / step, 2, axis=1)
    if not np.isfinite(gaps := outputs - inputs).all() or norm(found.dx) < 0.4 * step * norm(direction):
        return None
    bends = gaps[1:] * np.sqrt([[stencil.third + stencil.both], [stencil.fourth]])
    floor = balances.floor * math.sqrt(stencil.gain) / step
    return Sheet(step, gaps[0], floor, bends, SYSTEMATIC * balances.eps * abs(np.split(found.dy, 2)[0]) / step)


def _convicted(members: list[int], sheets: list[Sheet]) -> bool:
    """Whether two steps show the same residual, and no shorter one refutes it. `sheets` go from long to short."""
    scores = [sheet.score(members) for sheet in sheets]
    best = int(np.argmax(scores))
    if scores[best] < SIGMAS:
        return False
    gap = sheets[best].gap(members)
    alike = [score > SIGMAS / 2 and 0.6 < s.gap(members) / gap < 1.6 for s, score in zip(sheets, scores, strict=True)]
    return sum(alike) > 1 and not any(
        s.gap(members) / gap < 0.5 and abs(s.gap(members) - gap) > SIGMAS / 2 * s.sigma(members)
        for s in sheets[best + 1 :]
    )


def _culprit(balances: Balances, sheets: list[Sheet]) -> Suspect | None:
    """The suspect that makes most of the whole residual, if the suspects explain it."""
    everything = list(range(len(balances.centre.operators)))
    whole = min(sheets, key=lambda sheet: sheet.sigma(everything))
    suspects = {}
    for label, members in balances.suspects().items():
        alone = [[i] for i in members if any(sheet.striking[i] for sheet in sheets)]
        counted = [sheet for sheet in sheets if _counts(label, sheet.step)]
        if counted and any(_convicted(part, counted) for part in alone + [members] * (len(members) > 1)):
            suspects[label] = whole.gap(members)
    gap, explained = whole.gap(everything), sum(suspects.values())
    if abs(explained) <= DUST * abs(gap) or abs(gap - explained) > (1 - DUST) * abs(gap) + 3 * whole.sigma(everything):
        return None
    return min(suspects, key=lambda label: abs(suspects[label] - explained))


def _steps(balances: Balances, step: float) -> list[float]:
    """Those that can be afforded, the likeliest first: none, or at least two."""
    precision, operators = precision_of(balances), balances.centre.operators
    steps = [min(step, precision.step) * precision.ratio**rung for rung in RUNGS]
    steps += [long for long in (step / precision.ratio, step) if long > 1.5 * max(steps)]
    custom = any(operator.label is not None and operator.label.custom for operator in operators)
    affordable = 0 if balances.is_large else MOST_BALANCES // (len(operators) or 1)
    affordable = max(affordable, 2 * custom)  # the user's own is worth the two it takes
    return steps[:affordable] if affordable > 1 else []


def _search(balances: Balances, lead: Lead, steps: list[float]) -> Suspect | None:
    if steps and not lead.stencil.side and (shares := _glance(balances, lead, steps[0])) is not None:
        if (sole := _sole(balances, shares, steps[0])) is not None:
            return sole
        if balances.program.wide and abs(shares).sum() < DUST:  # float64 takes another path, which lacks the fault
            return None
    sheets: list[Sheet] = []
    for step in steps:
        if (sheet := _sheet(balances, lead, step)) is not None:
            sheets.append(sheet)
            if len(sheets) > 1 and (found := _culprit(balances, sorted(sheets, key=lambda s: -s.step))) is not None:
                return found
    return None


def unbalanced(balances: Balances, lead: Lead, step: float) -> Label | None:
    """The operator that is wrong along the lead. `step` is one at which the fault shows."""
    found = _search(balances, lead, _steps(balances, step))
    return found if isinstance(found, Label) else None
