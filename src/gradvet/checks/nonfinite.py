"""A derivative that is NaN or infinite is wrong wherever the function has bounded slopes that fit the dtype."""

import math
from dataclasses import dataclass

import numpy as np

from ..measure.scales import Scale
from ..measure.stencil import displacement, spacing
from ..subject.port import Port
from ..subject.subject import Outside
from ..terms import Cause, Vector
from ..vectors import dot, finite_part, host, indicator, norm, peak
from .confirming.witness import LONG
from .inquiry import Inquiry
from .outcome import Fault, Obstacle

SAMPLED = 12  # entries of one input that are looked at


@dataclass(frozen=True)
class Slope:
    """One entry's one-sided slope of `cotangent · y`, and which outputs moved."""

    value: float
    uncertainty: float
    steepest: float
    moved: Vector
    clear: bool  # the change stands so far above rounding that a root's would not have passed for a slope


def _side(inquiry: Inquiry, port: Port, direction: Vector, cotangent: Vector) -> Slope | float | None:
    """The slope on one side; infinity if it grows as the step shrinks; None outside the domain."""
    subject, precision = inquiry.subject, inquiry.precision
    first = min(precision.step * precision.ratio, LONG)
    changes, lengths = [], []
    for step in (first, first / max(precision.ratio, 3), first / max(precision.ratio, 3) ** 2):
        point, dx = displacement(subject, port.span, direction * step)
        try:
            changes.append(
                (subject(subject.snap(point, port.span), port.span) - subject.y) * indicator(cotangent != 0, dx)
            )
        except Outside:
            return None
        lengths.append(float(dx.sum()))
        if not math.isfinite(peak(changes[-1])) or not lengths[-1]:
            return None
    moved = indicator(changes[0] != 0, direction)
    changes = [change * (lengths[2] / length) for change, length in zip(changes, lengths, strict=True)]
    noise = 4 * norm(spacing(subject) * moved)
    # The slopes of a smooth function settle geometrically; those of a pole, a root or a logarithm do not.
    if norm(changes[2] - changes[1]) > max(0.6 * norm(changes[1] - changes[0]), 0.02 * norm(changes[1])) + noise:
        return math.inf
    value = dot(changes[1], cotangent) / lengths[2]
    uncertainty = (abs(dot(changes[1] - changes[0], cotangent)) + noise * lengths[2] / lengths[1]) / abs(lengths[2])
    return Slope(value, uncertainty, peak(changes[1]) / abs(lengths[2]), moved, norm(changes[2]) > 8 * noise)


def slope_at(inquiry: Inquiry, port: Port, place: int, cotangent: Vector) -> Slope | None:
    """One entry's slope, or None if it has none that the dtype holds."""
    alone = inquiry.subject.vector(np.arange(port.size) == place)
    for kind in (Scale.OWN, Scale.TYPICAL):
        direction = alone * inquiry.scales[port].of(kind)
        sides = [side for sign in (1, -1) if (side := _side(inquiry, port, sign * direction, cotangent)) is not None]
        slopes = [side for side in sides if isinstance(side, Slope) and side.steepest < port.format.most / 4]
        at_an_edge = len(sides) == 1  # where slopes are often infinite
        if not slopes or len(slopes) < len(sides) or (at_an_edge and inquiry.precision.half and not slopes[0].clear):
            return None
        if peak(slopes[0].moved):
            break
    return slopes[0]


def sampled(marked: Vector, inquiry: Inquiry) -> list[int]:
    places = np.flatnonzero(host(indicator(marked, inquiry.subject.x)))
    return places[np.linspace(0, len(places) - 1, min(SAMPLED, len(places))).astype(np.intp)].tolist()


def _is_spoilt(inquiry: Inquiry, port: Port, place: int) -> bool:
    """Whether the entry may also feed an output that is not finite, whose derivative then reaches it as 0·∞."""
    subject = inquiry.subject
    if subject.finite is None:
        return False
    cells = inquiry.cells(port)
    cell = cells.inputs.reduce(subject.vector(np.arange(port.size) == place)) > 0
    return cells.count == 1 or bool(cells.over_outputs(indicator(~subject.finite, subject.y))[cell].any())


def check(inquiry: Inquiry, gradient: Vector) -> None:
    """Judge the entries of `gradient` that are not finite, and leave them out of later probes."""
    subject, cotangent = inquiry.subject, inquiry.claim.cotangent
    for port in subject.inputs:
        bad = ~subject.xp.isfinite(gradient[port.span]) & (inquiry.scale(port) > 0)
        if not bool(bad.any()) or not inquiry.is_open(port):
            continue
        for place in sampled(bad, inquiry):
            claimed, slope = float(gradient[port.span][place]), slope_at(inquiry, port, place, cotangent)
            if slope is not None and subject.finite is not None and not peak(slope.moved):
                continue  # it feeds only outputs that are not finite
            if slope is not None and not _is_spoilt(inquiry, port, place):
                numbers = (claimed, slope.value, slope.uncertainty)
                inquiry.fail(Fault(subject, port, *numbers, place, Cause.NON_FINITE, cotangent=cotangent))
                break
            if slope is not None or (math.isnan(claimed) and subject.finite is None):
                inquiry.standings[port].obstacle = Obstacle.NON_FINITE
        inquiry.skip(port, bad, "have no finite slope, or feed outputs that are not finite")


def check_infinite_entries(inquiry: Inquiry, gradient: Vector) -> None:
    """Where an input is infinite and the outputs are not, as under a mask, their slope can only be zero."""
    subject = inquiry.subject
    if subject.x_is_finite or subject.finite is not None:
        return
    limit = max(inquiry.standard.excusable, inquiry.rtol) * peak(finite_part(gradient))
    for port in subject.inputs:
        infinite, own = subject.xp.isinf(subject.x[port.span]), gradient[port.span]
        for place in sampled(infinite & ~(abs(own) <= limit), inquiry)[:1]:
            cause = Cause.REGION if math.isfinite(float(own[place])) else Cause.NON_FINITE
            detail = "the input is infinite here, and f does not depend on it"
            inquiry.fail(
                Fault(subject, port, float(own[place]), 0.0, 0.0, place, cause, detail, inquiry.claim.cotangent)
            )
