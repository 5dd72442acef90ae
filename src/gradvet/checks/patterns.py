"""Directions and cotangents that errors line up with. Over n entries, a lined-up error stands out √n times more."""

import math

from ..measure.claims import Claim, finite_claim, read
from ..measure.line import Line
from ..measure.stencil import differences
from ..subject.port import Port
from ..subject.subject import Outside
from ..terms import Vector
from ..vectors import dot, finite_part, indicator, joined, rms, total
from .allowance import allowance
from .confirm import WORTH_REPEATING, clearest, confirm
from .effort import MANY_INPUTS, SPARE
from .inquiry import Inquiry
from .outcome import Fault
from .pursuit import shaped
from .surroundings import set_aside
from .witness import SIGMAS

ONES = 0.6  # the weight of all-ones beside the values: unequal, so that the two kinds of error do not cancel
LOW_RANK = 2e-3  # a resolution from which random probes see a projection term of rank 1 in 10⁵
TELLING = 2e4  # an error of 0.1% in a change of this many roundings stands far out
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
        if abs(first.residual) > allowance(inquiry, claim, port, first.dx) and set_aside(inquiry):
            _along(inquiry, claim, port, direction * indicator(inquiry.scale(port) > 0, direction), watched)
        elif isinstance(found := confirm(inquiry, line, first), Fault):
            inquiry.fail(found)


def _directions(inquiry: Inquiry, port: Port, scale: Vector) -> list[Vector]:
    """The gradient itself, for a wrong factor, and shifted by one entry, for an index that is off by one."""
    xp, gradient = inquiry.subject.xp, inquiry.claim.gradient[port.span]
    patterns = (gradient, xp.roll(gradient, 1) - 0.7 * xp.roll(gradient, -1))
    return [shaped(pattern * scale, inquiry) * abs(inquiry.signed(port.size)) * scale for pattern in patterns]


def _of_gradient(inquiry: Inquiry, port: Port) -> None:
    scale, watched = inquiry.scale(port), None
    if (tuning := inquiry.tuning.get(port)) is not None:
        scale, watched = tuning.scale * indicator(scale > 0, scale), tuning.watched
    for direction in _directions(inquiry, port, scale)[: 1 + (port.size > 2)]:
        if inquiry.is_open(port):
            _along(inquiry, inquiry.claim, port, direction, watched)


def of_gradients(inquiry: Inquiry, ports: list[Port], *, eager: bool = True) -> None:
    """The same for many inputs in one reading, to which each adds alike. Those that are suspect go on in halves.

    If `eager`, so do those whose reading is blunt, while that can be afforded.
    """
    subject, claim, precision = inquiry.subject, inquiry.claim, inquiry.precision
    if len(ports) == 1 or inquiry.has_enough_faults:
        if not inquiry.has_enough_faults:
            _of_gradient(inquiry, ports[0])
        return
    span, parts, effects = slice(ports[0].span.start, ports[-1].span.stop), {}, {}
    for port in ports:
        own, shifted = _directions(inquiry, port, inquiry.scale(port))
        sign = float(inquiry.draws.generator.choice([-0.5, 0.5]))  # so that the inputs' changes do not pile up
        parts[port], effects[port] = (own + shifted) * sign, dot(own, claim.slopes[port.span])
    # Each input changes the outputs by TELLING roundings, or by as much as a usual step lets it.
    wanted = TELLING * math.sqrt(total(claim.grain)) / (4 if subject.y.shape[0] == 1 else 1)
    steps = {
        port: min(max(wanted / effect, 8 * precision.shortest), 4 * precision.step)
        for port, effect in effects.items()
        if effect > 0
    }
    shift = joined([parts.pop(p) * steps[p] if p in steps else subject.zeros(p.size) for p in subject.inputs_in(span)])
    try:
        reading = read(claim, differences(subject, span, shift), 1.0)
    except Outside:
        return
    del shift
    accepted = max(inquiry.rtol, *map(inquiry.rounding, ports)) * wanted / 2
    blunt = eager and SIGMAS * reading.sigma > inquiry.aim * wanted and inquiry.affords(SPARE)
    if blunt or (reading.score > SIGMAS / 1.5 and abs(reading.residual) > accepted):
        del reading
        of_gradients(inquiry, ports[: len(ports) // 2], eager=eager)
        of_gradients(inquiry, ports[len(ports) // 2 :], eager=eager)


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


def _of_values(inquiry: Inquiry, port: Port, claim: Claim) -> None:
    """The input itself plus all-ones, under the lined-up claim: errors of low rank."""
    scale = inquiry.scale(port)
    x = finite_part(inquiry.subject.x[port.span])
    pattern = finite_part((x + ONES * inquiry.scales[port].typical) / scale) / (1 + ONES)
    _along(inquiry, claim, port, pattern * scale * (0.75 + inquiry.signed(port.size) / 4))


def check(inquiry: Inquiry, ports: list[Port]) -> None:
    """Look for the errors that are common, in the inputs whose random probes are too coarse to rule them out."""
    ports = list(filter(inquiry.is_open, ports))
    coarse = [port for port in ports if inquiry.precision.half or not inquiry.reached(port, inquiry.aim)]
    many = len(coarse) > MANY_INPUTS and not inquiry.precision.half
    for group in [coarse] if many else [[port] for port in coarse]:
        of_gradients(inquiry, group)
    lined_up = None
    for port in ports:
        wanted = inquiry.is_open(port) and not inquiry.has_enough_faults and (not many or inquiry.affords(SPARE))
        if wanted and is_wide(inquiry, port) and not inquiry.reached(port, LOW_RANK):
            lined_up = lined_up or lined_up_claim(inquiry)
            _of_values(inquiry, port, lined_up)
