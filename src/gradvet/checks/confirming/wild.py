"""Asks whether a residual lies in outputs that half precision cannot follow: a fine sawtooth, a pole, dense jumps."""

from dataclasses import replace

from ...formats import FLOAT32
from ...measure.line import Line
from ...measure.readings import Reading
from ...measure.stencil import differences, spacing
from ...subject.subject import Outside
from ...vectors import indicator
from .witness import FRESH

SPACINGS = 32  # in the third and fourth differences of one output: rounding alone gives 3, and seldom 12


def explains(line: Line, witness: Reading, gap: float) -> bool:
    """Whether the residual of `gap` per unit step is gone without the outputs that swing by more than they climb."""
    claim, subject = line.claim, line.claim.subject
    if claim.eps <= FLOAT32.eps:
        return False
    wild, least = subject.y != subject.y, SPACINGS * spacing(subject)
    try:
        for factor in (1.0, *FRESH[:3]):  # at any one step, a period may go unseen
            found = differences(subject, line.port.span, line.direction * (witness.step * factor), line.stencil)
            swing = abs(found.third) + abs(found.fourth)
            wild = wild | ((swing > 4 * abs(found.dy)) & (swing > least) & (claim.weights != 0))
        if not bool(wild.any()):
            return False
        tame = claim.under(claim.cotangent * indicator(~wild, claim.cotangent))
    except Outside:
        return False
    reading = replace(line, claim=tame).at(witness.step)
    return reading is not None and reading.residual / tame.unit * claim.unit / reading.step / gap < 0.25
