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


def _along(inquiry: Inquiry, claim: Claim, port: Port, direction: Vector, watched: Vector | None = None) -> None:
    line = Line(claim, port, direction, watched)
    step = inquiry.precision.step
    first = line.at(step)
    if first is not None and first.score < WORTH_REPEATING:
        size = rms((claim.beside or claim).slopes[port.span]) * float(abs(first.dx).sum())
        if 2 * SIGMAS * first.sigma < inquiry.aim * size / 2:
            return
    if first is None or first.score < 3 * SIGMAS:
        first = clearest(inquiry, line, step, first)
    if first is not None and first.score >= WORTH_REPEATING:
        if abs(first.residual) > inquiry.allowance(claim, port, first.dx) and set_aside(inquiry):
            _along(inquiry, claim, port, direction * indicator(inquiry.scale(port) > 0, direction), watched)
        elif isinstance(found := confirm(inquiry, line, first), Fault):
            inquiry.fail(found)


def of_gradient(inquiry: Inquiry, port: Port) -> None:
    """The gradient itself, for a wrong factor, and the gradient shifted by one entry, for an index that is off by one."""
    xp, claim, scale, watched = inquiry.subject.xp, inquiry.claim, inquiry.scale(port), None
    if (tuning := inquiry.tuning.get(port)) is not None:
        scale, watched = tuning.scale * indicator(scale > 0, scale), tuning.watched
    gradient = claim.gradient[port.span]
    for pattern in [gradient] + [xp.roll(gradient, 1) - 0.7 * xp.roll(gradient, -1)] * (port.size > 2):
        if inquiry.is_open(port):
            _along(
                inquiry, claim, port, shaped(pattern * scale, inquiry) * abs(inquiry.signed(port.size)) * scale, watched
            )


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
    _along(inquiry, claim, port, pattern * scale * (0.75 + inquiry.signed(port.size) / 4))
