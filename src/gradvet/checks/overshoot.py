"""Notices entries whose size says nothing of how fast the function changes: zeros, or time stamps."""

from ..vectors import indicator, norm, peak
from .inquiry import Inquiry

STEEPER = 8  # a claimed change this many times the function's own may come from too long a step
STEEP = 1e-4  # of the largest claimed effect: the entries that get one common scale


def rescale(inquiry: Inquiry) -> bool:
    """Shorten the scales over which the function runs through all its values. Returns whether there are any.

    The claim says how much shorter, but f must show the need: its change has to stay as large at a shorter step.
    """
    subject, claim = inquiry.subject, inquiry.claim
    shift = inquiry.direction() * inquiry.precision.step
    effects, variation = abs(claim.slopes * shift), claim.variation(shift)
    if not STEEPER * claim.spacing < variation < norm(effects) / STEEPER:
        return False
    if not claim.variation(shift / STEEPER) > variation / 3:
        return False
    steep = effects > STEEP * peak(effects)
    for port in subject.inputs:
        slopes = abs(claim.slopes[port.span])
        if together := norm(slopes * indicator(steep[port.span], shift)):
            slopes = subject.xp.where(
                steep[port.span], together, subject.xp.clip(slopes * port.size**0.5, None, together)
            )
            inquiry.scales[port].shorten(variation / slopes, inquiry.precision)
    return True
