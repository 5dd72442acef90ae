"""Bounds the error of a gradient's numbers, or finds it: from the cheapest evidence to the dearest."""

import math
from contextlib import suppress

from ..formats import FLOAT64
from ..measure.claims import Claim, finite_claim
from ..measure.precision import Precision, precision_of
from ..subject.port import Port
from ..subject.subject import Outside, Pulled, Subject
from ..terms import Vector, Verdict
from ..vectors import finite_part, indicator, peak
from . import hidden, nonfinite, patterns, survey, twin, zeros
from .effort import MANY_INPUTS
from .inquiry import Inquiry
from .surroundings import set_aside

FEW_ENTRIES, DRAWS = 8, 6  # a gradient of more entries is never much smaller than usual; the best of 6 is not either
ONE_ENTRY = 0.1  # a bound below this share of one typical entry leaves no pattern of error to look for


def begin(inquiry: Inquiry, cotangent: Vector, pulled: Pulled) -> None:
    finite = math.isfinite(peak(pulled.gradient))
    inquiry.raw_gradient = pulled.gradient
    inquiry.begin(Claim(inquiry.subject, cotangent, pulled.gradient if finite else finite_part(pulled.gradient)))
    hidden.adapt(inquiry)
    if not finite:
        nonfinite.check(inquiry, pulled.gradient)


def _is_sharp(inquiry: Inquiry, port: Port) -> bool:
    return not inquiry.standings[port].zero and inquiry.reached(port, min(ONE_ENTRY / port.size**0.5, inquiry.aim))


def _all_at_once(inquiry: Inquiry, ports: list[Port]) -> None:
    """Among many inputs, their own gradients are the quickest way to a culprit. In a large model they go first."""
    large = inquiry.subject.is_large
    if len(ports) <= MANY_INPUTS or inquiry.precision.format is FLOAT64:
        survey.quick(inquiry, ports)
    elif large or not survey.quick(inquiry, ports):
        patterns.of_gradients(inquiry, list(filter(inquiry.is_open, ports)), eager=False)
        if large or inquiry.outcome.faults:
            survey.quick(inquiry, ports)


def bound(inquiry: Inquiry, ports: list[Port], *, with_twin: bool) -> None:
    """Bound the error of each of `ports`, or find it."""
    standings = inquiry.standings
    if not inquiry.precision.half:
        _all_at_once(inquiry, ports)
    settled = {port for port in ports if _is_sharp(inquiry, port)}
    twinned: list[Port] = []
    if with_twin and precision_of(inquiry.subject).format is not FLOAT64:
        rest = [port for port in ports if port not in settled and inquiry.is_open(port)]
        rest = rest if any(not standings[port].zero for port in rest) or inquiry.precision.half else []
        twinned = twin.check(inquiry, rest, lambda wide, those: elsewhere(inquiry, wide, those, twin.standard(inquiry)))
        settled.update(twinned)
    rest = [port for port in ports if port not in settled]
    coarse = [port for port in rest if inquiry.wants(port) and not inquiry.reached(port, inquiry.outcome.required)]
    if len(coarse) > survey.ALONE and not inquiry.subject.is_large:
        set_aside(inquiry)  # which of many gradients are only rounding error is cheaper to learn at once
    survey.thorough(inquiry, rest)
    for port in ports:
        unsettled = port not in settled or (port not in twinned and inquiry.precision.format is not FLOAT64)
        done = inquiry.has_enough_faults or (inquiry.subject.is_large and inquiry.outcome.faults)
        if unsettled and inquiry.is_open(port) and not done:
            zeros.check(inquiry, port)
    patterns.check(inquiry, [port for port in rest if not standings[port].zero and not _is_sharp(inquiry, port)])


def elsewhere(
    inquiry: Inquiry,
    subject: Subject,
    ports: list[Port],
    like: Precision | None = None,
    cotangent: Vector | None = None,
) -> Inquiry:
    """The numbers of the same function in float64, at another point, or under another cotangent. Raises Outside."""
    other = Inquiry(subject, inquiry.settings, "reverse", like or inquiry.standard)
    other.repeats = inquiry.repeats
    cotangent = subject.vector(inquiry.claim.cotangent if cotangent is None else cotangent)
    cotangent = cotangent if subject.finite is None else cotangent * indicator(subject.finite, cotangent)
    begin(other, cotangent, subject.pull(cotangent, subject.x))
    bound(other, ports, with_twin=not subject.program.wide)
    return other


def with_better_luck(inquiry: Inquiry) -> None:
    """The gradient of a small input may have all but cancelled under the random cotangent. Try such an input again."""
    subject, claim = inquiry.subject, inquiry.claim
    undecided = [port for port in subject.inputs if inquiry.outcome.verdict_of(port) is Verdict.INCONCLUSIVE]
    for port in undecided if subject.y.shape[0] > 1 and not inquiry.outcome.faults else ():
        standing = inquiry.standings[port]
        if port.size > FEW_ENTRIES or standing.obstacle is not None or not inquiry.affords():
            continue
        signs = (subject.xp.sign(inquiry.signed(subject.y.shape[0])) for _ in range(DRAWS))
        best = max((finite_claim(subject, claim.cotangent * sign) for sign in signs), key=lambda each: each.norm(port))
        if best.norm(port) > 1.5 * claim.norm(port):
            with suppress(Outside):
                again = elsewhere(inquiry, subject, [port], cotangent=best.cotangent).standings[port]
                if again.fault is not None or again.resolution < standing.resolution:
                    inquiry.standings[port] = again
