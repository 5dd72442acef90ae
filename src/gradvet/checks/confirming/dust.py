"""Gradients too slight to judge on their own scale: what is left where terms cancel, or at an optimum."""

from ...measure.readings import Reading
from ...measure.scales import Scale
from ...subject.port import Port
from ...terms import Vector
from ...vectors import norm
from ..inquiry import Inquiry
from .witness import SIGMAS


def is_dust(inquiry: Inquiry, port: Port, gradient: Vector | None = None) -> bool:
    """Whether an input's gradient, or one given for it, does no more than the rounding of the others' would."""
    if inquiry.precision.half or not inquiry.takes_cotangents:
        return False
    claimed = inquiry.claim.gradient
    own = claimed[port.span] if gradient is None else gradient
    others = (norm(claimed[p.span] * inquiry.scale(p)) for p in inquiry.subject.inputs if p is not port)
    return norm(own * inquiry.scale(port, Scale.UNIT)) < inquiry.standard.rounding * max(others, default=0.0)


def explains(inquiry: Inquiry, port: Port, reading: Reading) -> bool:
    """Whether f has no slope along a line, and the whole gradient is dust beside the others or beside f's noise."""
    if inquiry.precision.half or abs(reading.numeric) > SIGMAS * reading.sigma * max(reading.step, 1.0):
        return False
    effect = norm(inquiry.claim.slopes[port.span] * inquiry.scale(port, Scale.UNIT))
    return effect > 0 and (effect < 4 * SIGMAS * reading.sigma or is_dust(inquiry, port))


def is_stationary(inquiry: Inquiry, port: Port) -> bool:
    """Whether a nudge makes the gradient far larger than it is."""
    nearby = inquiry.neighbours
    if nearby is None or inquiry.precision.half or inquiry.standings[port].skipped:
        return False
    return 0 < 8 * inquiry.standings[port].norm < norm(nearby.ahead[port.span])
