"""The random cotangent that a check is made under."""

import math

import numpy as np

from ..formats import FLOAT16
from ..measure.stencil import spacing
from ..subject.subject import Outside, Pulled, Subject
from ..terms import Vector
from ..vectors import embedded, finite_part, indicator, norm, peak, power_of_two, rms, sample
from .inquiry import Inquiry

FIRST = -(0.5**0.5)  # the first entry: negative and far from 1, so that ignoring a scalar's cotangent or its sign shows
MASKED = 1e6  # an output this many times the usual ones, as a mask of -1e9 gives, would drown them in its rounding
SUBNORMAL, ROOM = 2.0**-12, 2.0**10  # in float16: an RMS below which many entries lose bits, and a safe size
UNEVEN = 16  # outputs whose changes differ by more than this factor are weighted


def _weights(inquiry: Inquiry) -> list[float]:
    """One per output, so that outputs in small units count as much as those in large ones."""
    subject = inquiry.subject
    shift = inquiry.direction() * inquiry.precision.step
    try:
        near, far = (finite_part(subject.change(k * shift)) for k in (1, 2))
    except Outside:
        return [1.0] * len(subject.outputs)
    size_of = rms if inquiry.precision.half else norm  # one half-precision number is too noisy to count for many
    grain, changes = spacing(subject), [size_of(near[port.span]) for port in subject.outputs]
    # An output that barely moves, and not in proportion to the step, is rounding error, and must not be weighted up.
    least = max(changes) * inquiry.precision.format.eps ** (1 / 2)
    sizes = [
        max(size, 64 * size_of(grain[p.span]), least * (not size_of(far[p.span] - 2 * near[p.span]) < size / 16))
        for size, p in zip(changes, subject.outputs, strict=True)
    ]
    smallest = min((size for size, moved in zip(sizes, changes, strict=True) if moved), default=math.inf)
    return [power_of_two(smallest / size) if size > UNEVEN * smallest else 1.0 for size in sizes]


def _only(inquiry: Inquiry, cotangent: Vector, kept: Vector, reason: str) -> Vector:
    for port in inquiry.subject.outputs:
        if count := int((~kept[port.span]).sum()):
            inquiry.outcome.unchecked[port.path] = f"{count} of its {port.size} entries {reason}"
    return cotangent * indicator(kept, cotangent)


def random_cotangent(inquiry: Inquiry, absorbed: Vector | None = None) -> Vector:
    """Exactly representable, and zero at the outputs that are not finite or are marked as `absorbed`."""
    subject = inquiry.subject
    cotangent = inquiry.signed(subject.y.shape[0])
    cotangent = embedded(subject.zeros(1) + FIRST, slice(0, 1), cotangent)
    if len(subject.outputs) > 1:
        cotangent = cotangent * subject.spread(_weights(inquiry), subject.outputs)
    if subject.y_peak > MASKED:
        sizes = abs(sample(subject.y))
        usual = max(float(np.quantile(sizes[sizes > 0], 0.1)) if sizes.any() else 1.0, 1.0)
        cotangent = cotangent * subject.xp.where(abs(subject.y) > MASKED * usual, usual / abs(subject.y), 1.0)
    if subject.finite is not None:
        endless = bool((subject.xp.isfinite(subject.raw_y) & ~subject.finite).any())
        reason = "are not finite" + ", or at the limit of their dtype" * endless
        cotangent = _only(inquiry, cotangent, subject.finite, reason)
    if absorbed is not None:
        cotangent = _only(inquiry, cotangent, ~absorbed, "move in float64 only: a rounding inside f absorbs the input")
    return subject.rounded(cotangent, subject.outputs)


def clear_of_underflow(subject: Subject, cotangent: Vector) -> tuple[Vector, Pulled]:
    """The first backward pass. As in training, the cotangent is scaled up if a float16 gradient is subnormal."""
    pulled = subject.pull(cotangent, inspect=True)
    sizes = [rms(pulled.gradient[port.span]) for port in subject.inputs if port.format is FLOAT16]
    if (
        not (least := min((size for size in sizes if size > 0), default=1.0)) < SUBNORMAL
        or not subject.program.portable
    ):
        return cotangent, pulled
    factor = power_of_two(min(8 * SUBNORMAL / least, ROOM / max(peak(pulled.gradient), peak(cotangent))))
    if factor > 1 and math.isfinite(peak((scaled := subject.pull(cotangent * factor, inspect=True)).gradient)):
        return cotangent * factor, scaled
    return cotangent, pulled
