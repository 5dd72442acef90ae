"""Directions and cotangents that errors line up with. Over n entries, a lined-up error stands out √n times more."""

from collections.abc import Iterator
from itertools import islice

from ...measure.claims import Claim, finite_claim
from ...measure.line import Line
from ...measure.readings import read
from ...measure.stencil import differences
from ...subject.port import Port
from ...subject.subject import Outside
from ...terms import Vector
from ...vectors import dot, finite_part, indicator, joined, rms, total
from ..confirming.allowance import allowance
from ..confirming.confirm import WORTH_REPEATING, clearest, confirm
from ..confirming.witness import SIGMAS
from ..effort import MANY_INPUTS, SPARE
from ..inquiry import Inquiry
from ..outcome import Fault
from ..surroundings import set_aside
from .pursuit import shaped

ONES = 0.6  # the weight of all-ones beside the values: unequal, so that the two kinds of error do not cancel
LOW_RANK = 2e-3  # a resolution from which random probes see a projection term of rank 1 in 10⁵
TELLING = 2e4  # an error of 0.1% in a change of this many roundings stands far out
WIDE = 32  # entries from which an error of low rank can hide from random probes


def _along(inquiry: Inquiry, claim: Claim, port: Port, direction: Vector, watched: Vector | None = None) -> None:
    line = Line(claim, port, direction, watched)
    size = rms((claim.beside or claim).slopes[port.span]) * total(abs(direction))
    first = clearest(inquiry, line, inquiry.precision.step, sharp=inquiry.aim * size / (4 * SIGMAS))
    if first is not None and first.score >= WORTH_REPEATING:
        if abs(first.residual) > allowance(inquiry, claim, port, first.dx) and set_aside(inquiry, port):
            _along(inquiry, claim, port, direction * indicator(inquiry.scale(port) > 0, direction), watched)
        elif isinstance(found := confirm(inquiry, line, first), Fault):
            inquiry.fail(found)


def _directions(inquiry: Inquiry, port: Port, scale: Vector) -> Iterator[Vector]:
    """The gradient itself, for a wrong factor, and shifted by one entry, for an index that is off by one."""
    xp, gradient = inquiry.subject.xp, inquiry.claim.gradient[port.span]
    yield shaped(gradient * scale, inquiry) * abs(inquiry.signed(port.size)) * scale
    if port.size > 2:
        shifted = xp.roll(gradient, 1) - 0.7 * xp.roll(gradient, -1)
        yield shaped(shifted * scale, inquiry) * abs(inquiry.signed(port.size)) * scale


def _of_gradient(inquiry: Inquiry, port: Port) -> None:
    scale, watched = inquiry.scale(port), None
    if (tuning := inquiry.tuning.get(port)) is not None:
        scale, watched = tuning.scale * indicator(scale > 0, scale), tuning.watched
    for direction in _directions(inquiry, port, scale):
        if inquiry.is_open(port):
            _along(inquiry, inquiry.claim, port, direction, watched)


def _shifts(inquiry: Inquiry, ports: list[Port], wanted: float, *, shifted: bool) -> dict[Port, Vector]:
    """Along each input's gradient, far enough to change the outputs by `wanted`, or as far as a usual step lets it."""
    shifts, precision = {}, inquiry.precision
    for port in ports:
        directions = list(islice(_directions(inquiry, port, inquiry.scale(port)), 1 + shifted))
        if (effect := dot(directions[0], inquiry.claim.slopes[port.span])) > 0:
            step = min(max(wanted / effect, 8 * precision.shortest), 4 * precision.step)
            sign = float(inquiry.draws.generator.choice([-0.5, 0.5]))  # so that the inputs' changes do not pile up
            shifts[port] = sum(directions[1:], directions[0]) * (sign * step)
    return shifts


def of_gradients(inquiry: Inquiry, ports: list[Port], *, eager: bool = True) -> None:
    """The same for many inputs in one reading, to which each adds alike. Those that are suspect go on in halves.

    If `eager`, so do those whose reading is blunt, while that can be afforded, and shifted gradients are tried too.
    """
    subject, claim = inquiry.subject, inquiry.claim
    wanted = TELLING * claim.spacing / (4 if subject.y.shape[0] == 1 else 1)
    shifts = _shifts(inquiry, ports, wanted, shifted=eager)

    def is_clean(group: list[Port]) -> bool:
        span = slice(group[0].span.start, group[-1].span.stop)
        shift = joined([shifts[p] if p in shifts else subject.zeros(p.size) for p in subject.inputs_in(span)])
        try:
            reading = read(claim, differences(subject, span, shift), 1.0)
        except Outside:
            return True
        accepted = max(inquiry.rtol, *map(inquiry.rounding, group)) * wanted / 2
        blunt = eager and SIGMAS * reading.sigma > inquiry.aim * wanted and inquiry.affords(SPARE)
        return not blunt and (reading.score < SIGMAS / 2 or abs(reading.residual) < accepted)

    def search(group: list[Port], *, suspect: bool) -> bool:
        """Returns whether the group was clean."""
        if inquiry.has_enough_faults or (inquiry.outcome.faults and not inquiry.affords(SPARE)):
            return False
        if not suspect and is_clean(group):
            return True
        if len(group) == 1:
            _of_gradient(inquiry, group[0])
        else:
            left_clean = search(group[: len(group) // 2], suspect=False)
            search(group[len(group) // 2 :], suspect=left_clean and not eager)
        return False

    if shifts:
        search(list(shifts), suspect=False)


def lined_up_claim(inquiry: Inquiry) -> Claim:
    """The claim for the outputs themselves plus all-ones, which a normalisation's projection terms act on."""
    subject, parts = inquiry.subject, []
    for port in subject.outputs:
        y, random = subject.y[port.span], inquiry.claim.cotangent[port.span]
        pattern = subject.xp.clip(y / (rms(y) or 1.0), -4.0, 4.0) + ONES
        parts.append(pattern * (rms(random) / 2) * indicator(random != 0, y))
    return finite_claim(subject, joined(parts), inquiry.claim)


def may_hide_low_rank(inquiry: Inquiry, port: Port, resolution: float) -> bool:
    """Whether an error of low rank could be left, after a random cotangent has bounded the error to `resolution`."""
    return inquiry.takes_cotangents and min(port.size, inquiry.subject.y.shape[0]) >= WIDE and resolution > LOW_RANK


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
    if many and not inquiry.subject.is_large:  # a large model's were tried at the start
        of_gradients(inquiry, coarse)
    for port in [] if many else coarse:
        if not inquiry.has_enough_faults:
            _of_gradient(inquiry, port)
    lined_up = None
    for port in ports:
        wanted = inquiry.is_open(port) and not inquiry.has_enough_faults and (not many or inquiry.affords(SPARE))
        if wanted and may_hide_low_rank(inquiry, port, inquiry.standings[port].resolution):
            lined_up = lined_up or lined_up_claim(inquiry)
            _of_values(inquiry, port, lined_up)
