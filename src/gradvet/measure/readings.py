"""A claim beside the differences along one direction."""

import math
from dataclasses import dataclass

from ..terms import Vector
from ..vectors import dot, indicator, norm, total
from .claims import Claim
from .stencil import ROUNDING, Differences, Stencil


@dataclass(frozen=True)
class Reading:
    """The claimed and the measured change along one direction, for one step."""

    step: float
    dx: Vector
    analytic: float
    numeric: float
    floor: float  # the standard deviation that rounding the outputs gives, or the least that can be squared
    scatter: float  # the one that the differences show, if the outputs' errors are independent
    stencil: Stencil
    third: float  # the differences summed with their signs, which shows errors that line up
    fourth: float
    lumps: float  # the standard deviation from the few outputs that stand out, as at a jump, if all line up
    hidden: float  # the most that outputs which did not move could hide
    frozen: bool  # no output moved

    @property
    def residual(self) -> float:
        """Less what unmoved outputs could hide, if the function changed less than claimed."""
        gap = self.numeric - self.analytic
        return math.copysign(max(abs(gap) - self.hidden, 0.0), gap) if gap * self.analytic < 0 else gap

    @property
    def sigma(self) -> float:
        return max(
            self.lumps,
            self.floor,
            self.scatter,
            math.sqrt(self.stencil.variance(self.third * self.third, self.fourth * self.fourth)),
        )

    @property
    def rough(self) -> bool:
        """Whether the differences show more than the rounding of the outputs."""
        return self.scatter > 3 * self.floor

    @property
    def valid(self) -> bool:
        return math.isfinite(self.numeric + self.analytic + self.scatter)

    @property
    def score(self) -> float:
        """The residual in standard deviations."""
        if not self.valid or self.residual == 0:
            return 0.0
        return abs(self.residual) / self.sigma if self.sigma else math.inf


def _lumps(claim: Claim, third: Vector, fourth: Vector) -> float:
    """A jump J within a step adds 7J/12 to the slope and 4J to the differences, whose signs cancel in a sum."""
    sizes = abs(third) + abs(fourth)
    large = (sizes > 4 * float(sizes.mean())) & (sizes * sizes > 400 * claim.grain)
    return dot(sizes, indicator(large, sizes)) / 24 if bool(large.any()) else 0.0


def read(claim: Claim, found: Differences, step: float, watched: Vector | None = None) -> Reading:
    """Sum `found` over the outputs. `watched` marks those that may depend on the entries moved; by default, all."""
    subject, stencil = claim.subject, found.stencil
    change, third, fourth = (v * claim.weights for v in (found.dy, found.third, found.fourth))
    if not math.isfinite(total(change) + total(fourth)):  # an output of no weight may be anything
        change, third, fourth = (subject.xp.where(claim.weights != 0, v, 0.0) for v in (change, third, fourth))
    moved = indicator((change != 0) | (third != 0) | (fourth != 0), change)
    still = claim.grain * (1 - moved) if watched is None else claim.grain * (1 - moved) * watched
    unmoved = total(still)
    # An unmoved output changed by less than a quarter of a spacing per step. Under random weights, k moved entries can
    # make no more than k of these changes line up.
    if claim.beside is None:
        lined_up = min(total(indicator(found.dx != 0, change)), total(indicator(still != 0, change)))
        hidden = math.sqrt(unmoved * lined_up) / 4
    else:
        hidden = total(subject.xp.sqrt(still)) / 4
    rounding = math.hypot(math.sqrt(dot(claim.grain, moved) + unmoved), claim.eps * norm(change))
    return Reading(
        step,
        found.dx,
        analytic=total(claim.terms(found.dx, found.span)),
        numeric=total(change),
        floor=max(ROUNDING * math.sqrt(stencil.gain) * rounding, math.sqrt(subject.xp.finfo(change.dtype).tiny)),
        scatter=math.sqrt(stencil.variance(dot(third, third), dot(fourth, fourth))),
        stencil=stencil,
        third=total(third),
        fourth=total(fourth),
        lumps=_lumps(claim, third, fourth),
        hidden=hidden,
        frozen=total(moved) == 0,
    )
