"""Bounds the error of a gradient's numbers, or finds it: from the cheapest evidence to the dearest."""

import math
from contextlib import suppress
from functools import partial

from ..formats import FLOAT64
from ..measure.claims import Claim, finite_claim
from ..measure.precision import Precision
from ..subject.port import Port
from ..subject.subject import Outside, Pulled, Subject
from ..terms import Vector, Verdict
from ..vectors import finite_part, indicator, peak
from . import hidden, nonfinite
from .effort import MANY_INPUTS
from .inquiry import Inquiry
from .probing import patterns, survey, zeros
from .probing.glance import glance
from .surroundings import set_aside
from .twins import twin

FEW_ENTRIES, DRAWS = 8, 6  # a gradient of more entries is never much smaller than usual; the best of 6 is not either
BROAD = 10**5  # entries from which float32's own differences are too blunt to rule out one wrong entry


def begin(inquiry: Inquiry, cotangent: Vector, pulled: Pulled) -> None:
    finite = math.isfinite(peak(pulled.gradient))
    inquiry.raw_gradient = pulled.gradient
    inquiry.begin(Claim(inquiry.subject, cotangent, pulled.gradient if finite else finite_part(pulled.gradient)))
    hidden.adapt(inquiry)
    if not finite:
        nonfinite.check(inquiry, pulled.gradient)


def _is_sharp(inquiry: Inquiry, port: Port) -> bool:
    """An error that was found and accepted may be one of low rank, which another cotangent shows in full."""
    standing = inquiry.standings[port]
    return not standing.zero and not standing.steady and inquiry.reached(port, inquiry.sharp(port))


def _blunt(inquiry: Inquiry, ports: list[Port]) -> list[Port]:
    return [port for port in ports if inquiry.is_open(port) and not _is_sharp(inquiry, port)]


def _all_at_once(inquiry: Inquiry, ports: list[Port]) -> None:
    """Among many inputs, their own gradients are the quickest way to a culprit. In a large model they go first."""
    large, double = inquiry.subject.is_large, inquiry.precision.format is FLOAT64
    if double and inquiry.standard.format is not FLOAT64:
        glance(inquiry, ports)
        if ports := _blunt(inquiry, ports):
            hidden.adapt_twin(inquiry)
    if len(ports) <= MANY_INPUTS or double:
        survey.quick(inquiry, ports)
    elif large or not survey.quick(inquiry, ports):
        patterns.of_gradients(inquiry, list(filter(inquiry.is_open, ports)), eager=False)
        if large or inquiry.outcome.faults:
            survey.quick(inquiry, ports)


def _by_twin(inquiry: Inquiry, ports: list[Port]) -> list[Port]:
    """The inputs that the same function in float64 settles."""
    if not inquiry.precision.half and all(zeros.is_ignored(inquiry, port) for port in ports):
        return []
    return twin.check(inquiry, ports, partial(elsewhere, inquiry))


def _cheaply(inquiry: Inquiry, ports: list[Port]) -> list[Port]:
    """Joint probes and the twin, first the one that is likelier to suffice. Returns what the twin has settled."""
    if inquiry.precision.half:
        return _by_twin(inquiry, _blunt(inquiry, ports))
    if len(ports) <= MANY_INPUTS and all(port.size < BROAD for port in ports):
        _all_at_once(inquiry, ports)
        return _by_twin(inquiry, _blunt(inquiry, ports))
    twinned = _by_twin(inquiry, _blunt(inquiry, ports))
    if not survey.quick(inquiry, twinned, once=True):  # the twin may be another function
        twinned = []
    _all_at_once(inquiry, [port for port in ports if port not in twinned])
    return twinned


def bound(inquiry: Inquiry, ports: list[Port]) -> None:
    """Bound the error of each of `ports`, or find it."""
    subject, twinned = inquiry.subject, set(_cheaply(inquiry, ports))
    ports = [port for port in ports if port not in twinned]
    rest = [port for port in ports if not _is_sharp(inquiry, port)]
    coarse = [port for port in rest if inquiry.wants(port) and not inquiry.reached(port, inquiry.outcome.required)]
    if len(coarse) > survey.ALONE and not subject.is_large:
        set_aside(inquiry)  # which of many gradients are only rounding error is cheaper to learn at once
    survey.thorough(inquiry, rest)
    for port in rest if inquiry.precision.format is FLOAT64 else ports:
        done = inquiry.has_enough_faults or (subject.is_large and inquiry.outcome.faults)
        if inquiry.is_open(port) and not done:
            zeros.check(inquiry, port)
    patterns.check(inquiry, [port for port in _blunt(inquiry, rest) if not inquiry.standings[port].zero])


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
    begin(other, cotangent, subject.pull_anywhere(cotangent))
    bound(other, ports)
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
