"""Kinks as the function's own values show them, whether or not the gradients nearby do."""

from contextlib import suppress

import numpy as np

from ...measure.line import Line
from ...subject.port import Port
from ...subject.subject import Outside
from ...terms import Verdict
from ...vectors import dot, host, peak
from ..confirming.confirm import confirm, examine_sides
from ..inquiry import Inquiry
from ..outcome import Fault
from ..surroundings import ON_A_KINK

FEW_ENTRIES = 16  # whose curvature is measured one by one


def _together(inquiry: Inquiry, port: Port) -> None:
    """Shifting an input, or stretching it, keeps its ties and its order, so a maximum is smooth along these lines."""
    subject, scales = inquiry.subject, inquiry.scales[port]
    x = subject.x[port.span]
    if not scales.plain or len(np.unique(host(x))) == port.size:
        return
    whole = Inquiry(subject, inquiry.settings, "reverse", inquiry.standard)  # with no entry left out
    whole.like(inquiry)
    for direction in (0 * x + scales.typical, x):
        line = Line(inquiry.claim, port, direction)
        first = line.at(inquiry.precision.step / 2)
        if first is not None and not first.rough and isinstance(found := confirm(whole, line, first), Fault):
            inquiry.fail(found)
            return


def _bends_one_way(inquiry: Inquiry, port: Port) -> bool:
    """Whether the function is convex along every entry, or concave, as a maximum or a norm is."""
    subject, bends = inquiry.subject, []
    for place in range(port.size):
        shift = subject.vector(np.arange(port.size) == place) * inquiry.scale(port) * inquiry.precision.step
        bends.append(dot(subject.change(shift, port.span) + subject.change(-shift, port.span), inquiry.claim.weights))
    return min(bends) >= 0 or max(bends) <= 0


def _by_sides(inquiry: Inquiry, port: Port) -> None:
    """Without gradients nearby, a convex kink still bounds the slope along the gradient itself by its two sides."""
    gradient = inquiry.claim.gradient[port.span]
    line = Line(inquiry.claim, port, gradient / peak(gradient) * inquiry.scales[port].typical)
    with suppress(Outside):
        found = examine_sides(inquiry, line, inquiry.precision.step, either=False)
        if isinstance(found, Fault) and _bends_one_way(inquiry, port):
            inquiry.fail(found)


def check(inquiry: Inquiry) -> None:
    outcome = inquiry.outcome
    for port, standing in inquiry.standings.items():
        unsure = outcome.verdict_of(port) is Verdict.INCONCLUSIVE or standing.kinked
        if (unsure or ON_A_KINK in standing.skipped) and not outcome.faults:
            _together(inquiry, port)
        if unsure and not standing.fault and inquiry.kinks is None and port.size <= FEW_ENTRIES and inquiry.norm(port):
            _by_sides(inquiry, port)
