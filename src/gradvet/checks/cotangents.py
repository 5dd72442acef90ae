"""The random cotangent that a check is made under."""

import math

import numpy as np

from ..measure.stencil import spacing
from ..subject.subject import Outside
from ..terms import Vector
from ..vectors import embedded, finite_part, indicator, joined, power_of_two, rms, sample
from .inquiry import Inquiry

FIRST = -(0.5**0.5)  # the first entry: negative and far from 1, so that ignoring a scalar's cotangent or its sign shows
MASKED = 1e6  # an output this many times the usual ones, as a mask of -1e9 gives, would drown them in its rounding
UNEVEN = 16  # outputs whose changes differ by more than this factor are weighted


def _weights(inquiry: Inquiry) -> list[float]:
    """One per output, so that outputs in small units count as much as those in large ones."""
    subject = inquiry.subject
    scale = joined([inquiry.scale(port) for port in subject.inputs])
    shift = scale * inquiry.signed(scale.shape[0]) * inquiry.precision.step
    try:
        change = finite_part(subject(subject.snap(subject.x + shift, subject.everything)) - subject.y)
    except Outside:
        return [1.0] * len(subject.outputs)
    grain = spacing(subject)
    changes = [rms(change[port.span]) for port in subject.outputs]
    # An output that barely moves may be rounding error alone, which must not be weighted up to the size of the rest.
    least = max(changes) * inquiry.precision.format.eps ** (1 / 2)
    sizes = [max(size, least, 64 * rms(grain[port.span])) for size, port in zip(changes, subject.outputs, strict=True)]
    smallest = min((size for size, moved in zip(sizes, changes, strict=True) if moved), default=math.inf)
    return [power_of_two(smallest / size) if size > UNEVEN * smallest else 1.0 for size in sizes]


def random_cotangent(inquiry: Inquiry) -> Vector:
    """Exactly representable, and zero at the outputs that are not finite."""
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
        cotangent = cotangent * indicator(subject.finite, cotangent)
        for port in subject.outputs:
            if count := int((~subject.finite[port.span]).sum()):
                inquiry.outcome.unchecked[port.path] = f"{count} of its {port.size} entries are not finite"
    return subject.rounded(cotangent, subject.outputs)
