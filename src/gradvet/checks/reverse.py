"""The check of reverse mode, from the cheapest evidence to the dearest."""

import math
from contextlib import suppress
from dataclasses import replace

from ..adapters.base import WrongShape
from ..budget import OutOfTime
from ..formats import FLOAT64
from ..measure.claims import Claim
from ..measure.precision import PRECISIONS, precision_of
from ..subject.domain import symmetric
from ..subject.port import Port
from ..subject.subject import Outside, Pulled, Subject
from ..terms import Cause, Vector, Verdict
from ..vectors import finite_part, indicator, peak
from . import contract, hidden, kinks, nonfinite, patterns, survey, twin, zeros
from .cotangents import random_cotangent
from .inquiry import Inquiry
from .outcome import Fault, Obstacle, Outcome, Settings

ONE_ENTRY = 0.1  # a bound below this share of one typical entry leaves no pattern of error to look for


class Uncovered(Exception):
    """A hand-written rule speaks of only some of the inputs."""

    def __init__(self, ports: list[Port]) -> None:
        self.left_out = {port.path: "the given derivative does not cover it" for port in ports}


def _begin(inquiry: Inquiry, cotangent: Vector, pulled: Pulled) -> None:
    finite = math.isfinite(peak(pulled.gradient))
    inquiry.raw_gradient = pulled.gradient
    inquiry.begin(Claim(inquiry.subject, cotangent, pulled.gradient if finite else finite_part(pulled.gradient)))
    hidden.adapt(inquiry)
    if not finite:
        nonfinite.check(inquiry, pulled.gradient)


def _is_sharp(inquiry: Inquiry, port: Port) -> bool:
    return not inquiry.standings[port].zero and inquiry.reached(port, min(ONE_ENTRY / port.size**0.5, inquiry.aim))


def _numbers(inquiry: Inquiry, ports: list[Port], *, with_twin: bool) -> None:
    """Bound the error of each of `ports`, or find it."""
    standings = inquiry.standings
    if not inquiry.precision.half:
        survey.quick(inquiry, ports)
    settled = {port for port in ports if _is_sharp(inquiry, port)}
    twinned: list[Port] = []
    if with_twin and precision_of(inquiry.subject).format is not FLOAT64:
        rest = [port for port in ports if port not in settled and inquiry.is_open(port)]
        rest = rest if any(not standings[port].zero for port in rest) or inquiry.precision.half else []
        twinned = twin.check(inquiry, rest, lambda wide, those: _elsewhere(inquiry, wide, those))
        settled.update(twinned)
    rest = [port for port in ports if port not in settled]
    if len(rest) > survey.ALONE and not all(inquiry.reached(p, inquiry.outcome.required) for p in rest):
        kinks.set_aside(inquiry)  # which of many gradients are only rounding error is cheaper to learn at once
    survey.thorough(inquiry, rest)
    for port in ports:
        unsettled = port not in settled or (port not in twinned and inquiry.precision.format is not FLOAT64)
        if unsettled and inquiry.is_open(port) and not inquiry.has_enough_faults:
            zeros.check(inquiry, port)
    patterns.check(inquiry, [port for port in rest if not standings[port].zero and not _is_sharp(inquiry, port)])


def _elsewhere(inquiry: Inquiry, subject: Subject, ports: list[Port]) -> Inquiry:
    """The numbers of the same function in float64, or at another point, under the same cotangent. Raises Outside."""
    other = Inquiry(subject, inquiry.settings, "reverse", inquiry.standard)
    other.repeats = inquiry.repeats
    cotangent = subject.vector(inquiry.claim.cotangent)
    cotangent = cotangent if subject.finite is None else cotangent * indicator(subject.finite, cotangent)
    _begin(other, cotangent, subject.pull(cotangent, subject.x))
    _numbers(other, ports, with_twin=False)
    return other


def _finer(inquiry: Inquiry) -> None:
    """In a call of mixed dtypes, hold the finer inputs to their own precision, through the outputs that are as fine."""
    subject, coarse = inquiry.subject, inquiry.precision
    if precision_of(subject) is not coarse:
        return
    ports = [port for port in subject.inputs if port.format.eps < coarse.format.eps and inquiry.is_open(port)]
    outputs = [port for port in subject.outputs if port.format.eps < coarse.format.eps]
    if not ports or not outputs:
        return
    fine = PRECISIONS[max((port.format for port in (*ports, *outputs)), key=lambda each: each.eps)]
    # The backward pass may still round to the coarser format: that is excused as far as it is measured.
    other = Inquiry(
        subject, replace(inquiry.settings, resolution=None), "reverse", replace(fine, excusable=coarse.excusable)
    )
    other.precision, other.repeats = fine, inquiry.repeats
    cotangent = inquiry.claim.cotangent * subject.spread(
        [float(p in outputs) for p in subject.outputs], subject.outputs
    )
    other.begin(Claim(subject, cotangent, finite_part(subject.pull(cotangent).gradient)))
    survey.quick(other, ports := [port for port in ports if not other.standings[port].zero])
    survey.thorough(other, [port for port in ports if other.standings[port].bound == math.inf])
    for fault in other.outcome.faults:
        inquiry.fail(fault)


def _without_untracked(inquiry: Inquiry, cotangent: Vector, pulled: Pulled) -> Vector:
    """An output that carries no gradient goes unchecked, unless none does, or this is a higher order."""
    subject = inquiry.subject
    if not pulled.untracked or len(pulled.untracked) == len(subject.outputs) or subject.program.order > 1:
        return cotangent
    inquiry.outcome.unchecked |= {port.path: "it carries no gradient" for port in pulled.untracked}
    return cotangent * subject.spread(
        [float(port not in pulled.untracked) for port in subject.outputs], subject.outputs
    )


def _unreached(inquiry: Inquiry, pulled: Pulled, cotangent: Vector) -> None:
    """An input that no gradient reaches must not move any output, not even one that carries no gradient."""
    for port in pulled.unreached:
        if inquiry.is_open(port) and cotangent is not inquiry.claim.cotangent:
            zeros.check(inquiry, port, Claim(inquiry.subject, cotangent, pulled.gradient))
        inquiry.standings[port].unreached = True


def _symmetric(inquiry: Inquiry) -> None:
    """A symmetric matrix's gradient may be right along symmetric directions only, which takes a domain to say."""
    subject, outcome = inquiry.subject, inquiry.outcome
    domains = {}
    for port in subject.inputs:
        square = len(port.shape) >= 2 and port.shape[-1] == port.shape[-2] > 1
        if square and port.path not in subject.domains and outcome.verdict_of(port) is not Verdict.PASS:
            domain, x = symmetric(port), subject.x[port.span]
            if domain.project and peak(domain.project(x) - x) <= 16 * port.format.eps * peak(x):
                domains[port] = domain
    if not domains:
        return
    restricted = subject.within({**subject.domains, **{port.path: domain for port, domain in domains.items()}})
    with suppress(Outside):
        along = _elsewhere(inquiry, restricted, list(domains)).outcome
        for port in domains:
            standing, gradient = inquiry.standings[port], inquiry.claim.gradient[port.span]
            project = domains[port].project
            asymmetric = project is not None and peak(project(gradient) - gradient) > 0.01 * peak(gradient)
            if along.verdict_of(port) is Verdict.PASS and not (asymmetric and standing.fault is not None):
                standing.fault, standing.obstacle = None, Obstacle.SYMMETRIC


def _whole(inquiry: Inquiry) -> None:
    subject = inquiry.subject
    drawn = random_cotangent(inquiry)
    try:
        pulled = subject.pull(drawn, inspect=True)
    except WrongShape as error:
        port = next((port for port in subject.inputs if port.path in str(error)), subject.inputs[0])
        inquiry.fail(Fault(subject, port, cause=Cause.CONTRACT, detail=str(error)))
        return
    if pulled.uncovered:
        raise Uncovered(pulled.uncovered)
    subject.budget.arm()
    inquiry.repeats = True if pulled.repeats and subject.program.portable else None
    _begin(inquiry, _without_untracked(inquiry, drawn, pulled), pulled)
    if (fault := contract.overwritten(inquiry, pulled)) is not None:
        inquiry.fail(fault)
        return
    _numbers(inquiry, subject.inputs, with_twin=True)
    _finer(inquiry)
    _unreached(inquiry, pulled, drawn)
    kinks.check(inquiry, lambda beside, ports: _elsewhere(inquiry, beside, ports).outcome)
    kinks.by_sides(inquiry)
    _symmetric(inquiry)
    if not inquiry.outcome.faults:
        contract.check(inquiry)


def conclude(inquiry: Inquiry) -> None:
    """An input with no entry left has shown nothing, and neither has a function that is flat in all its inputs."""
    outcome, subject = inquiry.outcome, inquiry.subject
    emptied = [p for p, s in outcome.standings.items() if inquiry.exhausted(p) and s.bound == math.inf and not s.fault]
    if len(emptied) == len(subject.inputs) or (subject.finite is not None and not bool(subject.finite.any())):
        for standing in outcome.standings.values():
            standing.obstacle = Obstacle.NON_FINITE
        return
    for port in emptied:
        if outcome.standings[port].obstacle is None and kinks.ON_A_KINK not in outcome.standings[port].skipped:
            outcome.unchecked[port.path] = "its entries " + " or ".join(outcome.standings.pop(port).skipped)
    if all(s.zero and s.fault is None for s in outcome.standings.values()) and zeros.is_flat(inquiry):
        for standing in outcome.standings.values():
            standing.obstacle = standing.obstacle or Obstacle.FLAT
    if not inquiry.is_repeatable():
        outcome.notes.append("f is random in a way that cannot be replayed; that was measured as noise")


def out_of_time(outcome: Outcome) -> None:
    for standing in outcome.standings.values():
        standing.suspected = Obstacle.TIME
    outcome.notes.append("the budget ended before every test had run")


def check(subject: Subject, settings: Settings) -> Inquiry:
    inquiry = Inquiry(subject, settings, "reverse")
    try:
        _whole(inquiry)
        conclude(inquiry)
    except OutOfTime:
        out_of_time(inquiry.outcome)
    return inquiry
