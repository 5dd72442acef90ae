"""The check of forward mode: the same probes, with the claim read from the outputs' side."""

import math
from contextlib import suppress

from ..adapters.base import WrongShape
from ..budget import OutOfTime
from ..measure.claims import ForwardClaim
from ..measure.line import Line
from ..measure.neighbours import RESCALE
from ..measure.stencil import differences
from ..subject.port import Port
from ..subject.subject import Outside, Subject
from ..terms import Breach, Cause, Vector
from ..vectors import finite_part, indicator, joined, norm, peak, power_of_two
from . import hidden, nonfinite
from .confirming.confirm import examine
from .cotangents import random_cotangent
from .ending import conclude, out_of_time
from .inquiry import Inquiry
from .outcome import Fault, Obstacle, Settings
from .probing import survey, zeros
from .probing.pursuit import shaped

APART = 0.05  # a relative difference between two sums of tangents that no format's rounding gives
SHARP = 1e-5  # a resolution that comparing single outputs would not improve on


def _non_finite(inquiry: Inquiry, port: Port, tangent: Vector, spoilt: Vector) -> None:
    """Outputs whose tangent is not finite: wrong if every entry that was looked at gives them a bounded slope."""
    subject = inquiry.subject
    cotangent = indicator(spoilt, tangent)
    places = nonfinite.sampled(inquiry.scale(port) > 0, inquiry)
    slopes = {place: nonfinite.slope_at(inquiry, port, place, cotangent) for place in places}
    found = [(place, slope) for place, slope in slopes.items() if slope is not None]
    if len(found) == len(places) and (len(places) == port.size or _is_smooth(inquiry, port, cotangent)):
        place, slope = max(found, key=lambda pair: abs(pair[1].value))
        inquiry.fail(Fault(subject, port, math.nan, slope.value, slope.uncertainty, place, Cause.NON_FINITE))
    elif bool((spoilt & (tangent != tangent)).any()):
        inquiry.standings[port].obstacle = Obstacle.NON_FINITE


def _is_smooth(inquiry: Inquiry, port: Port, cotangent: Vector) -> bool:
    try:
        shift = inquiry.signed(port.size) * inquiry.scale(port) * inquiry.precision.step
        found = differences(inquiry.subject, port.span, shift)
    except Outside:
        return False
    third, fourth, change = (
        norm(inquiry.subject.xp.where(cotangent > 0, v, 0.0)) for v in (found.third, found.fourth, found.dy)
    )
    return third + fourth <= change / 4


def _jointly(inquiry: Inquiry, direction: Vector, summed: Vector, bulk: float) -> None:
    """The tangent for all inputs at once, scaled, differs from the sum of theirs by its rounding error alone.

    More than that is a fault, unless f itself is not additive, as on a kink. `bulk` is the sum of their weighted sizes.
    """
    subject, weights = inquiry.subject, inquiry.claim.cotangent
    gap = norm(finite_part(subject.push(direction * RESCALE)[0] / RESCALE - summed) * weights)
    if not gap > max(APART, inquiry.rtol) * bulk:
        hidden.adapt_forward(inquiry, gap / bulk if bulk else 0.0)
        return
    step = min(scales.typical for scales in inquiry.scales.values()) * inquiry.precision.step
    with suppress(Outside):
        found = differences(subject, subject.everything, direction * step)
        if norm((found.dy / step - summed) * weights) < gap / 4 and inquiry.is_repeatable():
            detail = "the tangent for all inputs at once is not the sum of those for each"
            inquiry.fail(
                Fault(subject, subject.inputs[0], cause=Cause.CONTRACT, detail=detail, breach=Breach.NONLINEAR)
            )


def _begin(inquiry: Inquiry) -> None:
    """One tangent per input gives the size of its gradient, and shows which outputs have no usable tangent."""
    subject, xp = inquiry.subject, inquiry.subject.xp
    cotangent, sizes, directions, summed, bulk = random_cotangent(inquiry), [], [], 0 * subject.y, 0.0
    for port in subject.inputs:
        scale = inquiry.scale(port)
        direction = inquiry.signed(port.size) * scale / power_of_two(peak(scale))
        directions.append(direction)
        tangent, untracked = subject.push(inquiry.everywhere(direction, port))
        if 0 < len(untracked) < len(subject.outputs) and subject.program.order == 1:
            inquiry.outcome.unchecked |= {out.path: "it carries no tangent" for out in untracked}
            cotangent = cotangent * subject.spread(
                [float(p not in untracked) for p in subject.outputs], subject.outputs
            )
        if bool((spoilt := ~xp.isfinite(tangent) & (cotangent != 0)).any()):
            _non_finite(inquiry, port, tangent, spoilt)
            inquiry.outcome.unchecked["output"] = "some entries have no finite slope"
            cotangent = cotangent * indicator(~spoilt, cotangent)
        size = norm(finite_part(tangent) * cotangent)
        sizes.append(size / (norm(direction) or 1.0))
        summed, bulk = summed + finite_part(tangent), bulk + size
    typical = joined([subject.zeros(port.size) + size for port, size in zip(subject.inputs, sizes, strict=True)])
    subject.budget.arm()
    inquiry.begin(ForwardClaim(subject, cotangent, typical))
    if not inquiry.outcome.faults:
        _jointly(inquiry, joined(directions), summed, bulk)


def _entry_by_entry(inquiry: Inquiry, port: Port) -> None:
    """A tangent can be compared at every output, and the cotangent then chosen to line up with the difference."""
    subject, claim, step = inquiry.subject, inquiry.claim, inquiry.precision.step
    direction = inquiry.signed(port.size) * inquiry.scale(port)
    try:
        found = differences(subject, port.span, direction * step)
        terms = claim.terms(found.dx, port.span)
    except Outside:
        return
    residual = found.dy * claim.weights - terms
    error = subject.xp.sqrt(claim.grain + (found.third * claim.weights) ** 2 + (found.fourth * claim.weights / 3) ** 2)
    scores = finite_part(residual / error)
    for pattern in (
        shaped(terms, inquiry),
        scores * indicator(abs(scores) >= peak(scores) / 2, scores) / (peak(scores) or 1),
    ):
        lined_up = ForwardClaim(
            subject, claim.cotangent * pattern, claim.gradient * (norm(pattern) / pattern.shape[0] ** 0.5)
        )
        if inquiry.is_open(port) and isinstance(
            fault := examine(inquiry, Line(lined_up, port, direction), step), Fault
        ):
            inquiry.fail(fault)


def check(subject: Subject, settings: Settings) -> Inquiry:
    inquiry = Inquiry(subject, settings, "forward")
    try:
        _begin(inquiry)
        if not inquiry.precision.half:
            survey.quick(inquiry, subject.inputs)
        survey.thorough(inquiry, subject.inputs)
        for port in filter(inquiry.is_open, subject.inputs):
            if inquiry.standings[port].zero:
                zeros.check(inquiry, port)
            elif not inquiry.reached(port, SHARP):
                _entry_by_entry(inquiry, port)
        conclude(inquiry)
    except WrongShape as error:
        inquiry.fail(Fault(subject, subject.inputs[0], cause=Cause.CONTRACT, detail=str(error), breach=Breach.SHAPE))
    except OutOfTime:
        out_of_time(inquiry.outcome)
    return inquiry
