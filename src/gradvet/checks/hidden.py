"""Notices a function that computes in a narrower format than its arguments and results have, as under autocast."""

import math

import numpy as np

from ..formats import BFLOAT16, FLOAT16, FLOAT32, Format
from ..measure.precision import PRECISIONS
from ..measure.stencil import differences
from ..subject.subject import Outside
from ..terms import Vector
from ..vectors import norm, sample
from .inquiry import Inquiry

FINER = 2.0**-40  # a step that moves hardly any float32 number
SHARE = 0.3  # of a gradient's entries that a narrower format must hold exactly; by chance, 2⁻¹³ of them at most


def _fits(values: Vector, narrower: Format) -> bool:
    mantissas = np.frexp(sample(values))[0]
    mantissas = mantissas[mantissas != 0]
    return bool(np.count_nonzero(mantissas * (2 / narrower.eps) % 1 == 0) > SHARE * len(mantissas))


def _narrowest(inquiry: Inquiry) -> Format | None:
    """A gradient that has passed through a cast has lost the last bits of the random cotangent."""
    claim, found = inquiry.claim, None
    for narrower in () if inquiry.precision.half else (FLOAT32, FLOAT16, BFLOAT16):
        if narrower.eps > inquiry.precision.format.eps and not (found is None and _fits(claim.cotangent, narrower)):
            if not _fits(claim.gradient, narrower):
                break
            found = narrower
    return found


def adapt(inquiry: Inquiry) -> None:
    _adapt_to(inquiry, _narrowest(inquiry))


def adapt_forward(inquiry: Inquiry, noise: float) -> None:
    """`noise` is the relative rounding error of a tangent, as scaling it shows."""
    coarser = [each for each in (FLOAT32, FLOAT16, BFLOAT16) if inquiry.precision.format.eps < each.eps < 10 * noise]
    _adapt_to(inquiry, coarser[-1] if coarser and not inquiry.precision.half else None)


def _adapt_to(inquiry: Inquiry, narrower: Format | None) -> None:
    """Hold the function to the narrower format's standards, if its forward pass is as rough as that format is."""
    if narrower is None:
        return
    subject, step = inquiry.subject, inquiry.precision.step
    try:
        found = differences(subject, subject.everything, inquiry.direction() * step)
    except Outside:
        return
    change, third, fourth = (norm(v * inquiry.claim.weights) for v in (found.dy, found.third, found.fourth))
    if not math.hypot(third, fourth) < change * min(narrower.eps / step / 30, 0.03):
        inquiry.hold_to(PRECISIONS[narrower])


def adapt_twin(inquiry: Inquiry) -> None:
    """A twin's cotangent has no last bits to lose. If it casts to float32, it misses or overshoots a far finer step."""
    claim, shift = inquiry.claim, inquiry.direction() * FINER
    change, claimed = claim.variation(shift), norm(claim.slopes * shift)
    if claimed > 100 * claim.spacing and (change < claimed / 100 or change > 100 * claimed):
        inquiry.hold_to(PRECISIONS[FLOAT32])
