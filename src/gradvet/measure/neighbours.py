"""The analytic gradient at points a few roundings away: how noisy it is, and where it jumps."""

import math
from dataclasses import dataclass

from ..subject.port import Port
from ..subject.subject import Outside, Subject
from ..terms import Vector
from ..vectors import finite_part, joined, norm, rms
from .claims import Claim
from .precision import Precision

RESCALE = 0.8125  # a factor on the cotangent that changes every rounding, even in a linear function's backward pass
ABOVE_NOISE = 8  # a jump stands this many times above the gradient's noise


@dataclass(frozen=True)
class Neighbours:
    noise: dict[Port, float]  # the L2 size of the gradient's rounding error
    jumps: Vector  # the entries at which it has two values, one on each side
    sides: tuple[Vector, Vector]  # the gradient there


def nudge(precision: Precision) -> float:
    """A step that is far below those of the differences, and yet changes the rounding of intermediate results."""
    return max(precision.shortest, precision.step / 64)


def least_jump(precision: Precision) -> float:
    """The relative jump of a gradient that counts as a kink."""
    return max(1e-4, 2 * math.sqrt(precision.format.eps))


def gradient_near(subject: Subject, cotangent: Vector, shift: Vector, factor: float = 1.0) -> Vector:
    """The gradient at `x + shift`, computed with the cotangent times `factor`."""
    point = subject.snap(subject.x + shift, subject.everything)
    return subject.pull(cotangent * factor, point).gradient / factor


def neighbours(claim: Claim, shift: Vector, precision: Precision) -> Neighbours | None:
    """From the gradients at ±shift and ±2·shift, or None if those points lie outside the domain.

    With a = g(2) − g(1) and b = g(−1) − g(−2), the noise is (a − b)/2, and the jump is g(1) − g(−1) − a − b.
    """
    subject = claim.subject
    try:
        ahead, behind = (gradient_near(subject, claim.cotangent, sign * shift) for sign in (1, -1))
        a = gradient_near(subject, claim.cotangent, 2 * shift, RESCALE) - ahead
        b = behind - gradient_near(subject, claim.cotangent, -2 * shift, RESCALE)
    except Outside:
        return None
    error, jump = abs(finite_part(a - b)) / 2, abs(finite_part(ahead - behind - a - b))
    size = finite_part(abs(ahead) + abs(behind))
    jumps = []
    for port in subject.inputs:
        span = port.span
        above = subject.xp.clip(error[span], rms(error[span]), None)
        threshold = least_jump(precision) * (size[span] + rms(size[span]) / 8) / 2
        jumps.append((jump[span] > ABOVE_NOISE * above) & (jump[span] > threshold))
    noise = {port: norm(error[port.span]) * claim.unit for port in subject.inputs}
    return Neighbours(noise, joined(jumps), (ahead, behind))
