"""The analytic gradient at points a few roundings away: how noisy it is, and where it jumps."""

import math
from collections.abc import Collection
from dataclasses import dataclass

from ..subject.port import Port
from ..subject.subject import Outside, Subject
from ..terms import Vector
from ..vectors import at_least, finite_part, indicator, joined, norm, rms, total
from .claims import Claim
from .precision import Precision

RESCALE = 0.8125  # a factor on the cotangent that changes every rounding, even in a linear function's backward pass
ABOVE_NOISE = 8  # a jump stands this many times above the gradient's noise


@dataclass(frozen=True)
class Neighbours:
    noise: dict[Port, float]  # the L2 size of the gradient's rounding error, in the claim's units
    unsteady: dict[Port, float]  # the share of its entries, zeros apart, that this error changes by a third
    error: Vector  # the same by entry, and at least what a third of a spacing in the inputs would do
    jumps: Vector  # the entries at which it has two values, one on each side
    apart: Vector  # the entries at which its value at the point is not the one nearby
    ahead: Vector  # the gradient at one nearby point
    distinct: Vector  # the change of each entry that counts as a jump


def least_jump(precision: Precision) -> float:
    """The relative jump of a gradient that counts as a kink."""
    return max(1e-4, 2 * math.sqrt(precision.format.eps))


def gradient_near(
    subject: Subject, cotangent: Vector, shift: Vector, factor: float = 1.0, only: Port | None = None
) -> Vector:
    """The gradient at `x + shift`, computed with the cotangent times `factor`. `only` is the one input of use."""
    span = subject.everything if only is None else only.span
    point = subject.near(shift[span], span)
    return subject.pull(cotangent * factor, point, None if only is None else span).gradient / factor


def neighbours(claim: Claim, shift: Vector, precision: Precision, ports: Collection[Port]) -> Neighbours | None:
    """From the gradients at ±shift and ±2·shift, or None if those points lie outside the domain.

    With a = g(2) − g(1) and b = g(−1) − g(−2), the noise is (a − b)/2, and the jump is g(1) − g(−1) − a − b.
    Only `ports` are looked at.
    """
    subject, xp = claim.subject, claim.subject.xp
    only = next(iter(ports)) if len(ports) == 1 else None
    try:
        near = [
            gradient_near(subject, claim.cotangent, k * shift, RESCALE ** (abs(k) - 1), only) for k in (1, -1, 2, -2)
        ]
    except Outside:
        return None
    noise, unsteady, fields = {}, {}, []
    for port in subject.inputs:  # one at a time, to hold few vectors of the whole size
        if port not in ports:
            nothing = subject.zeros(port.size)
            fields.append((nothing, nothing > 0, nothing > 0, nothing + math.inf))
            continue
        here, (ahead, behind, far_ahead, far_behind) = claim.gradient[port.span], (g[port.span] for g in near)
        a, b = finite_part(far_ahead - ahead), finite_part(behind - far_behind)
        error, size, smooth = abs(a - b) / 2, finite_part(abs(ahead) + abs(behind)), abs(a + b)
        distinct = xp.maximum(
            ABOVE_NOISE * at_least(error, rms(error)), least_jump(precision) * (size + rms(size) / 8) / 2
        )
        # On each side of a kink, unlike a pole, the gradient is steady.
        jumps = abs(finite_part(ahead - behind) - a - b) > xp.maximum(distinct, 2 * (abs(a) + abs(b)))
        apart = abs(finite_part(ahead - a - here)) > distinct
        unsteady[port] = total(indicator(6 * error > size, a)) / max(total(indicator(size + error > 0, a)), 1.0)
        # Near a pole, a − b is curvature. The fourth difference is free of that, though not of kinks.
        error = xp.minimum(error, abs(finite_part(a - b - 3 * (ahead + behind - 2 * here))) * (2 / 70**0.5))
        noise[port] = norm(error) * claim.unit
        error = xp.maximum(error, smooth * (precision.format.eps / precision.nudge / 6)) * claim.unit
        fields.append((error, jumps, apart, distinct + 4 * smooth))
    del near[1:]
    error, jumps, apart, distinct = (joined(parts) for parts in zip(*fields, strict=True))
    return Neighbours(noise, unsteady, error, jumps, apart, near[0], distinct)
