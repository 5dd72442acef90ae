"""Vouches for a gradient to a narrower format's standard, by one-sided differences in float64: one evaluation each.

They measure no error of their own, so they can only pass. Any residual that is too large leaves the work to the probes.
"""

import math
from collections.abc import Sequence

import numpy as np

from ...measure.draws import RMS
from ...measure.scales import Scale
from ...measure.stencil import require_motion
from ...subject.port import Port
from ...subject.subject import Outside
from ...terms import Vector
from ...vectors import dot, finite_part
from ..inquiry import CLEARLY, Inquiry
from . import power, survey

STEP = 2.0**-26  # √eps, where the truncation and the rounding of a one-sided difference balance
TRUNCATION = 5e-7  # the relative error that is allowed for in such a difference: tame functions have a tenth of it
MOST = 8  # evaluations


def glance(inquiry: Inquiry, ports: Sequence[Port], noise: float = 0.0) -> None:
    """Bound the error of all of `ports`, or of none. `noise` is the relative rounding error that the claim may have."""
    subject, claim = inquiry.subject, inquiry.claim
    if not (ports := [port for port in ports if inquiry.is_open(port) and not inquiry.standings[port].zero]):
        return
    span = survey.span_of(ports)
    scale, least = survey.balanced(inquiry, ports, Scale.TYPICAL)
    effects = least * [inquiry.norm(port) * RMS for port in ports]
    goals = [min(CLEARLY * inquiry.rounding(port), inquiry.sharp(port)) for port in ports]
    faintest = float((effects * goals).min())  # the RMS residual of the least error that must not pass
    expected = max(noise, TRUNCATION) * float(np.linalg.norm(effects))
    count = next((k for k in range(1, MOST + 1) if faintest * math.sqrt(power.low(k)) > expected), 0)
    room = faintest * math.sqrt(count * power.low(count))  # for the L2 size of the residuals
    if not count:
        return
    x, residuals = subject.x[span], []

    def residual(shift: Vector) -> float:
        point = subject.snap(x + shift, span)
        require_motion(subject, dx := finite_part(point - x), shift)
        change = dot(subject(point, span) - subject.y, claim.weights)
        return (change - dot(dx, claim.slopes[span])) / STEP

    try:
        for _ in range(count):
            residuals.append(residual(shift := inquiry.signed(x.shape[0]) * scale * STEP))
            if not math.hypot(*residuals) < room:
                return
        if not abs(residual(-shift)) < room:  # a jump or a kink at the point may show on one side only
            return
    except Outside:
        return
    for port, goal in zip(ports, goals, strict=True):
        inquiry.show(port, goal * inquiry.norm(port))
