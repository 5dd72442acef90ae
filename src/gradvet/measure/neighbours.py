"""The analytic gradient at points a few roundings away: how noisy it is, and where it jumps."""

import math
from dataclasses import dataclass

from ..subject.port import Port
from ..subject.subject import Outside, Subject
from ..terms import Vector
from ..vectors import finite_part, indicator, joined, rms, total
from .claims import Claim
from .precision import Precision

RESCALE = 0.8125  # a factor on the cotangent that changes every rounding, even in a linear function's backward pass
ABOVE_NOISE = 8  # a jump stands this many times above the gradient's noise


@dataclass(frozen=True)
class Neighbours:
    error: Vector  # the size of the gradient's rounding error at each entry, from one sample
    sensitivity: Vector  # what an error of a third of a spacing in the inputs would do to it
    unsteady: dict[Port, float]  # the share of its entries, zeros apart, that this error changes by a third
    jumps: Vector  # the entries at which it has two values, one on each side
    apart: Vector  # the entries at which its value at the point is not the one nearby
    ahead: Vector  # the gradient at one nearby point
    distinct: Vector  # the change of each entry that counts as a jump


def nudge(precision: Precision) -> float:
    """A step that is far below those of the differences, and yet changes the rounding of intermediate results."""
    return max(precision.shortest, min(precision.step / 64, 1e-5))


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
    # Near a pole, a − b is curvature. The fourth difference is free of that, though not of kinks.
    fourth = abs(finite_part(a - b - 3 * (ahead + behind - 2 * claim.gradient))) / 70**0.5
    size = finite_part(abs(ahead) + abs(behind))
    distinct = joined(
        [
            subject.xp.maximum(
                ABOVE_NOISE * subject.xp.clip(error[span], rms(error[span]), None),
                least_jump(precision) * (size[span] + rms(size[span]) / 8) / 2,
            )
            for span in (port.span for port in subject.inputs)
        ]
    )
    jumps = (jump > distinct) & (jump > 2 * (abs(a) + abs(b)))  # on each side of a kink, unlike a pole, it is steady
    apart = abs(finite_part(ahead - a - claim.gradient)) > distinct
    sensitivity = abs(finite_part(a + b)) * (precision.format.eps / nudge(precision) / 6)
    shaken, live = indicator(6 * error > size, error), indicator(size + error > 0, error)
    unsteady = {port: total(shaken[port.span]) / max(total(live[port.span]), 1.0) for port in subject.inputs}
    return Neighbours(
        subject.xp.minimum(error, 2 * fourth) * claim.unit,
        sensitivity * claim.unit,
        unsteady,
        jumps,
        apart,
        ahead,
        distinct + 4 * abs(finite_part(a + b)),
    )
