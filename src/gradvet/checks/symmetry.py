"""Inputs that are symmetric matrices."""

from contextlib import suppress

from ..measure.line import Line
from ..subject.domain import anchored, slack, symmetric, symmetrised
from ..subject.port import Port
from ..subject.subject import Outside
from ..terms import Vector, Verdict
from ..vectors import peak
from .confirming.confirm import examine
from .inquiry import Inquiry
from .numbers import elsewhere
from .outcome import Fault, Obstacle


def _is_symmetric(port: Port, values: Vector, tolerance: float) -> bool:
    if len(port.shape) < 2 or not port.shape[-1] == port.shape[-2] > 1:
        return False
    return peak(symmetrised(port, values) - values) <= tolerance * peak(values)


def _stands(along: Inquiry, port: Port, fault: Fault) -> bool:
    """Whether a fault remains one among symmetric matrices, or its gradient is not that of a symmetric matrix."""
    if not _is_symmetric(port, along.claim.gradient[port.span], 0.01):
        return True
    if fault.line is None:
        return False
    line = Line(along.claim, port, symmetrised(port, fault.line.direction))
    return isinstance(examine(along, line, fault.step), Fault)


def check(inquiry: Inquiry) -> None:
    """A symmetric matrix's gradient may be right along symmetric directions only, which takes a domain to say."""
    subject, outcome = inquiry.subject, inquiry.outcome
    ports = [p for p in subject.inputs if outcome.verdict_of(p) is not Verdict.PASS and p.path not in subject.domains]
    if not (ports := [port for port in ports if _is_symmetric(port, subject.x[port.span], slack(port))]):
        return
    domains = {port.path: anchored(symmetric(port), port, subject.x[port.span]) for port in ports}
    with suppress(Outside):
        along = elsewhere(inquiry, subject.within({**subject.domains, **domains}), ports)
        for port in ports:
            standing = inquiry.standings[port]
            right = along.outcome.verdict_of(port) is Verdict.PASS
            plain = standing.fault is None and not inquiry.scales[port].all_zero  # zeros are symmetric by accident
            if right and (plain or (standing.fault is not None and not _stands(along, port, standing.fault))):
                standing.fault, standing.obstacle = None, Obstacle.SYMMETRIC
