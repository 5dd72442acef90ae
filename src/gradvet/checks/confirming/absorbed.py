"""Outputs that a rounding inside the function holds still, as it does a row that a mask of -1e9 is added to.

They move in float64, where the gradient may well be right, and in their own dtype they show nothing.
"""

import math

from ...formats import FLOAT64
from ...measure.line import Line
from ...measure.readings import Reading
from ...measure.stencil import spacing
from ...subject.port import Port
from ...subject.subject import Outside
from ...terms import Vector
from ...vectors import dot, finite_part, indicator, total
from ..inquiry import Inquiry

SPACINGS = 4  # an output that moves by this many in float64 should have moved in its own dtype
DRAWS = 3  # displacements, so that hardly any output stays put by chance


def _absorbed(inquiry: Inquiry, port: Port, shifts: list[Vector]) -> Vector:
    """By output: its largest change in float64, if it stays put under all of `shifts`, and otherwise zero."""
    subject, wide = inquiry.subject, inquiry.twin
    lost, still = 0 * subject.y, subject.y == subject.y
    if wide is None:
        return lost
    try:
        for shift in shifts:
            point = subject.near(shift, port.span)
            still = still & (subject(point, port.span) == subject.y)
            change = subject.vector(wide(wide.vector(point), port.span) - wide.y)
            lost = subject.xp.maximum(lost, abs(finite_part(change)))
    except Outside:
        return 0 * subject.y
    return lost * indicator(still & (lost > SPACINGS * spacing(subject)), lost)


def _stays_in_float64(inquiry: Inquiry, port: Port, shift: Vector, outputs: Vector) -> bool:
    """Whether float64 absorbs a shift that is as much finer as it is. If not, the two dtypes run different code."""
    assert inquiry.twin is not None
    wide, finer = inquiry.twin, FLOAT64.eps / inquiry.precision.format.eps
    x, shift = wide.x[port.span], wide.vector(shift) / math.pi  # the given point may lie halfway between two roundings
    try:
        pairs = [
            [wide(wide.snap(x + k * (shift + more * shift), port.span), port.span) for more in (0, finer)]
            for k in (1, -1)
        ]
    except Outside:
        return False
    counted = wide.vector(indicator(outputs, inquiry.subject.y))
    return max(dot(counted, indicator(a == b, a)) for a, b in pairs) > total(counted) / 2


def explains(inquiry: Inquiry, line: Line, witness: Reading) -> bool:
    """Whether such outputs account for a residual. If so, all of that input's are noted in the inquiry."""
    port = line.port
    if not witness.hidden:
        return False
    step = max(inquiry.precision.step, 64 * inquiry.precision.format.eps)
    factor = max(step / witness.step, 1.0)
    lost = _absorbed(inquiry, port, [witness.dx * factor, witness.dx * -factor])
    if total(lost * abs(line.claim.weights)) <= abs(witness.residual) * factor / 8:
        return False
    if not _stays_in_float64(inquiry, port, witness.dx * factor, lost > 0):
        return False
    shifts = [inquiry.signed(port.size) * inquiry.scale(port) * step for _ in range(DRAWS)]
    found = _absorbed(inquiry, port, shifts) > 0
    inquiry.absorbed = found if inquiry.absorbed is None else found | inquiry.absorbed
    return True
