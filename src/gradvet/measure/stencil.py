"""Five values of the function along a line give its slope, and the error of that slope, for every output."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..subject.subject import Outside, Subject
from ..terms import Vector
from ..vectors import finite_part, norm

ROUNDING = 0.24  # the RMS error of rounding to nearest, in units of eps·|y|: 0.14 to 0.29, depending on the mantissa
UNDONE = 0.01  # the share of a shift below which a projection has left nothing of it


@dataclass(frozen=True)
class Stencil:
    side: int  # 0 if the points lie on both sides; else the sign of the displacement
    gain: float  # the slope's variance, for noise of variance 1 in each value
    third: float
    fourth: float
    both: float

    def variance(self, third: Any, fourth: Any) -> Any:
        """The slope's variance, from the squares of the third and fourth differences.

        A third difference that comes without a fourth is a smooth function's, and the slope is corrected for it.
        """
        return self.third * third + self.fourth * fourth + self.both * np.minimum(third, fourth)


# For white noise, E[Δ₃²] = 10σ² and E[Δ₄²] = 70σ², so the estimates are unbiased within a factor of 1.4. The weights
# also put the error of any one kink or jump, wherever it lies, within 3 standard deviations, or 4.4 for sign(0).
CENTRAL = Stencil(0, gain=0.9, third=0.018, fourth=0.009, both=0.042)
# The slope at 0 of the parabola fitted to the points 1 to 5. It errs by 2Δ₃ for a cubic.
FORWARD = Stencil(1, gain=2.7, third=1.0, fourth=0.1, both=0.0)
BACKWARD = Stencil(-1, gain=2.7, third=1.0, fourth=0.1, both=0.0)

# A sum over many entries curves strongly, which a central slope does not feel. For a step h, a fourth difference of up
# to BENDING·h² times the second is put down to that, but never one near a kink's, which is twice the second.
BENDING, MOST_BENDING = 4.0, 0.35


@dataclass(frozen=True)
class Differences:
    """`dy` is J·`dx`, up to an error that the third and fourth differences show. `dx` covers `span`."""

    stencil: Stencil
    span: slice
    dx: Vector
    dy: Vector
    third: Vector
    fourth: Vector


def require_motion(subject: Subject, dx: Vector, shift: Vector) -> None:
    """Raises Outside if a projection has undone a shift, so that differences would agree with any gradient."""
    if subject.domains and norm(dx) < UNDONE * norm(shift):
        raise Outside("the domain's projection undoes the step")


def displacement(subject: Subject, span: slice, shift: Vector) -> tuple[Vector, Vector]:
    """`x + shift` as the dtypes store it, and the shift that this is. Its small multiples are mostly exact too."""
    x = subject.x[span]
    point = subject.rounded(x + shift, subject.inputs_in(span))
    return point, point - x if subject.x_is_finite else finite_part(point - x)


def differences(
    subject: Subject, span: slice, shift: Vector, stencil: Stencil = CENTRAL, step: float = 0.0
) -> Differences:
    """Raises Outside if a point has no value. Outputs that are not finite at one give NaN.

    The weights that give `dy` from the values give `dx` from the points, so rounding the points adds no bias.
    `step` is the size of `shift` relative to the entries' scales, where that is known.
    """
    x = subject.x[span]
    first, shift = displacement(subject, span, shift if stencil.side >= 0 else -shift)

    def pair(ahead: Vector, behind: Vector) -> tuple[Vector, Vector, Vector]:
        """The distance between two points, and the odd and even parts of the function's change."""
        odd, even = subject(ahead, span), subject(behind, span)
        odd -= even
        even -= subject.y
        even *= 2
        even += odd
        ahead -= behind
        return ahead, odd, even

    def point(multiple: int) -> Vector:
        return subject.snap(x + multiple * shift, span)

    if stencil.side:
        far_x, far, far_even = pair(point(5), point(1))
        near_x, near, near_even = pair(point(4), point(2))
        middle = point(3)
        centre = 2 * (subject(middle, span) - subject.y)
        bend_x = 2 * (point(5) + point(1) - 2 * middle) - (point(4) + point(2) - 2 * middle)
        far_even, near_even = far_even - centre, near_even - centre
        dx = stencil.side * ((near_x + 2 * far_x) / 10 - 3 / 7 * bend_x)
        dy = stencil.side * ((near + 2 * far) / 10 - 3 / 7 * (2 * far_even - near_even))
        dx = dx if subject.x_is_finite else finite_part(dx)
        require_motion(subject, dx, shift)
        return Differences(stencil, span, dx, dy, far - 2 * near, far_even - 4 * near_even)

    dx, dy, fourth = pair(subject.snap(first, span) if subject.domains else first, subject.snap(x - shift, span))
    del first
    require_motion(subject, dx, shift)
    far_x, third, far_even = pair(point(2), point(-2))
    third -= dy
    third -= dy
    bending = min(BENDING * step**2, MOST_BENDING) if 4 * dy.shape[0] <= dx.shape[0] else 0.0
    smooth = abs(fourth) * bending if bending > 0.01 else None
    fourth *= -4
    fourth += far_even
    if smooth is not None:
        fourth = fourth - subject.xp.minimum(subject.xp.maximum(fourth, -smooth), smooth)
    dy *= 6
    dy -= third
    dy /= 12
    dx *= 8
    dx -= far_x
    dx /= 12
    return Differences(stencil, span, dx if subject.x_is_finite else finite_part(dx), dy, third, fourth)


def spacing(subject: Subject) -> Vector:
    """About the distance from each output to the next value that its dtype holds."""
    eps = subject.spread([port.format.eps for port in subject.outputs], subject.outputs)
    return abs(subject.y) * eps + subject.spread([port.format.least for port in subject.outputs], subject.outputs)
