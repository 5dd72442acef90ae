"""Asks whether the twin is the same function along one line, before its word alone convicts a gradient.

It may not be: a layer's eps, a table or a random stream can depend on the dtype, and a loss hides that in its rounding.
"""

import math
from statistics import fmean, stdev
from typing import NamedTuple

from ...measure.line import Line
from ...measure.stencil import ROUNDING
from ...subject.subject import Outside, Subject
from ...terms import Vector
from ...vectors import dot, indicator, peak
from ..confirming.witness import FRESH, LONG

REPEATS = 6
TELLING = 3.0  # deviations by which the two gradients must differ for the values to choose between them


class Drift(NamedTuple):
    """How much more the function changes than its twin, as a share of what the gradients' difference foretells."""

    share: float
    sigma: float

    @property
    def is_telling(self) -> bool:
        return TELLING * self.sigma < 1


def _once(line: Line, wide: Subject, error: Vector, step: float) -> Drift:
    """Both are evaluated at the same points, so the step can be long: their curvature cancels."""
    claim, subject, span = line.claim, line.claim.subject, line.port.span
    ahead, behind = (subject.near(line.direction * t, span) for t in (step, -step))
    exact = subject.vector(wide(wide.vector(ahead), span) - wide(wide.vector(behind), span))
    drift = dot(subject(ahead, span) - subject(behind, span) - exact, claim.weights)
    foretold = dot(error, ahead - behind) * claim.unit
    floor = ROUNDING * math.sqrt(2 * (dot(claim.grain, indicator(exact != 0, exact)) or peak(claim.grain)))
    if not foretold or not math.isfinite(drift / foretold + floor / foretold):
        raise Outside("the step is lost, or leaves the domain")
    return Drift(drift / foretold, floor / abs(foretold))


def drift(line: Line, wide: Subject, error: Vector, usual: float) -> Drift:
    """At the `usual` step or a long one, whichever is sharper. `error` is the gradient less the twin's."""
    best = Drift(0.0, math.inf)
    for step in (usual, max(LONG, 2 * usual)):
        try:
            found = [_once(line, wide, error, step * factor) for factor in FRESH[:REPEATS]]
        except Outside:
            continue
        shares = [each.share for each in found]
        # An output that stays put hides the same change each time, so its rounding averages out only in part.
        sigma = max(stdev(shares) / math.sqrt(REPEATS), fmean(each.sigma for each in found) / 1.5)
        best = Drift(fmean(shares), sigma) if sigma < best.sigma else best
        if 4 * TELLING * best.sigma < 1:
            break
    return best
