"""Bounds the error of a gradient's numbers, or finds it: from the cheapest evidence to the dearest."""

import math

from ..formats import FLOAT64
from ..measure.claims import Claim
from ..measure.precision import Precision, precision_of
from ..subject.port import Port
from ..subject.subject import Pulled, Subject
from ..terms import Vector
from ..vectors import finite_part, indicator, peak
from . import hidden, nonfinite, patterns, survey, twin, zeros
from .effort import MANY_INPUTS
from .inquiry import Inquiry
from .surroundings import set_aside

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


def bound(inquiry: Inquiry, ports: list[Port], *, with_twin: bool) -> None:
    """Bound the error of each of `ports`, or find it."""
    standings = inquiry.standings
    clean = inquiry.precision.half or survey.quick(inquiry, ports)
    if not clean and len(ports) > MANY_INPUTS and inquiry.precision.format is not FLOAT64:
        # Among many inputs, this is the quickest way to a culprit.
        patterns.of_gradients(inquiry, list(filter(inquiry.is_open, ports)), eager=False)
        if inquiry.outcome.faults:
            survey.quick(inquiry, ports)
    settled = {port for port in ports if _is_sharp(inquiry, port)}
    twinned: list[Port] = []
    if with_twin and precision_of(inquiry.subject).format is not FLOAT64:
        rest = [port for port in ports if port not in settled and inquiry.is_open(port)]
        rest = rest if any(not standings[port].zero for port in rest) or inquiry.precision.half else []
        twinned = twin.check(inquiry, rest, lambda wide, those: elsewhere(inquiry, wide, those, twin.standard(inquiry)))
        settled.update(twinned)
    rest = [port for port in ports if port not in settled]
    if sum(inquiry.wants(p) and not inquiry.reached(p, inquiry.outcome.required) for p in rest) > survey.ALONE:
        set_aside(inquiry)  # which of many gradients are only rounding error is cheaper to learn at once
    survey.thorough(inquiry, rest)
    for port in ports:
        unsettled = port not in settled or (port not in twinned and inquiry.precision.format is not FLOAT64)
        if unsettled and inquiry.is_open(port) and not inquiry.has_enough_faults:
            zeros.check(inquiry, port)
    patterns.check(inquiry, [port for port in rest if not standings[port].zero and not _is_sharp(inquiry, port)])


def elsewhere(inquiry: Inquiry, subject: Subject, ports: list[Port], like: Precision | None = None) -> Inquiry:
    """The numbers of the same function in float64, or at another point, under the same cotangent. Raises Outside."""
    other = Inquiry(subject, inquiry.settings, "reverse", like or inquiry.standard)
    other.repeats = inquiry.repeats
    cotangent = subject.vector(inquiry.claim.cotangent)
    cotangent = cotangent if subject.finite is None else cotangent * indicator(subject.finite, cotangent)
    begin(other, cotangent, subject.pull(cotangent, subject.x))
    bound(other, ports, with_twin=False)
    return other
