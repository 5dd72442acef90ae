"""Directions and cotangents that errors line up with. Over n entries, a lined-up error stands out √n times more."""

from ..measure.claims import Claim, finite_claim
from ..measure.line import Line
from ..subject.port import Port
from ..terms import Vector
from ..vectors import finite_part, indicator, joined, rms
from .confirm import SIGMAS, WORTH_REPEATING, clearest, confirm
from .inquiry import Inquiry
from .kinks import set_aside
from .outcome import Fault
from .pursuit import shaped

ONES = 0.6  # the weight of all-ones beside the values: unequal, so that the two kinds of error do not cancel
LOW_RANK = 2e-3  # a resolution from which random probes see a projection term of rank 1 in 10⁵
WIDE = 32  # entries from which an error of low rank can hide from random probes


def _along(inquiry: Inquiry, claim: Claim, port: Port, pattern: Vector) -> None:
    """Measure along `pattern`, which is in units of the entries' scales."""
    line = Line(claim, port, pattern * inquiry.scale(port))
    step = inquiry.precision.step
    first = line.at(step)
    if first is not None and first.score < WORTH_REPEATING:
        size = rms(inquiry.claim.slopes[port.span]) * float(abs(first.dx).sum())
        if 2 * SIGMAS * first.sigma < inquiry.aim * size / 2:
            return
    if first is None or first.score < 3 * SIGMAS:
        first = clearest(inquiry, line, step, first)
    if first is not None and first.score >= WORTH_REPEATING:
        if abs(first.residual) > inquiry.allowance(claim, port, first.dx) and set_aside(inquiry):
            _along(inquiry, claim, port, pattern)
        elif isinstance(found := confirm(inquiry, line, first), Fault):
            inquiry.fail(found)


def of_gradient(inquiry: Inquiry, port: Port) -> None:
    """The gradient itself, for a wrong factor, and the gradient shifted by one entry, for an index that is off by one."""
    xp = inquiry.subject.xp
    own = shaped(inquiry.claim.gradient[port.span] * inquiry.scale(port), inquiry)
    shifted = [xp.roll(own, 1) - 0.7 * xp.roll(own, -1)] if port.size > 2 else []
    for pattern in (own, *(shaped(each, inquiry) for each in shifted)):
        if inquiry.is_open(port):
            _along(inquiry, inquiry.claim, port, pattern * abs(inquiry.signed(port.size)))


def lined_up_claim(inquiry: Inquiry) -> Claim:
    """The claim for the outputs themselves plus all-ones, which a normalisation's projection terms act on."""
    subject, parts = inquiry.subject, []
    for port in subject.outputs:
        y, random = subject.y[port.span], inquiry.claim.cotangent[port.span]
        pattern = subject.xp.clip(y / (rms(y) or 1.0), -4.0, 4.0) + ONES
        parts.append(pattern * (rms(random) / 2) * indicator(random != 0, y))
    return finite_claim(subject, joined(parts), inquiry.claim)


def is_wide(inquiry: Inquiry, port: Port) -> bool:
    return inquiry.takes_cotangents and min(port.size, inquiry.subject.y.shape[0]) >= WIDE


def of_values(inquiry: Inquiry, port: Port, claim: Claim) -> None:
    """The input itself plus all-ones, under the lined-up claim: errors of low rank."""
    scale = inquiry.scale(port)
    x = finite_part(inquiry.subject.x[port.span])
    pattern = finite_part((x + ONES * inquiry.scales[port].typical) / scale) / (1 + ONES)
    _along(inquiry, claim, port, pattern * (0.75 + inquiry.signed(port.size) / 4))
