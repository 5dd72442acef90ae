"""Outputs that a rounding inside the function holds still, as it does a row that a mask of -1e9 is added to.

They move in float64, where the gradient may well be right, and in their own dtype they show nothing.
"""

from ..measure.claims import Reading
from ..measure.line import Line
from ..measure.stencil import spacing
from ..subject.port import Port
from ..subject.subject import Outside
from ..terms import Vector
from ..vectors import finite_part, indicator, total
from .inquiry import Inquiry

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
            point = subject.snap(subject.x[port.span] + shift, port.span)
            still = still & (subject(point, port.span) == subject.y)
            change = subject.vector(wide(wide.vector(point), port.span) - wide.y)
            lost = subject.xp.maximum(lost, abs(finite_part(change)))
    except Outside:
        return 0 * subject.y
    return lost * indicator(still & (lost > SPACINGS * spacing(subject)), lost)


def explains(inquiry: Inquiry, line: Line, witness: Reading) -> bool:
    """Whether such outputs account for a residual. If so, all of that input's are noted in the inquiry."""
    port = line.port
    if not witness.hidden:
        return False
    factor = max(inquiry.precision.step / witness.step, 1.0)
    lost = _absorbed(inquiry, port, [witness.dx * factor, witness.dx * -factor])
    if total(lost * abs(line.claim.weights)) < abs(witness.residual) * factor / 8:
        return False
    shifts = [inquiry.signed(port.size) * inquiry.scale(port) * inquiry.precision.step for _ in range(DRAWS)]
    found = _absorbed(inquiry, port, shifts) > 0
    inquiry.absorbed = found if inquiry.absorbed is None else found | inquiry.absorbed
    return True
