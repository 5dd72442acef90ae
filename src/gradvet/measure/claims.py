"""What the user's derivative code says about the change of one weighted sum of the outputs."""

import math
from dataclasses import dataclass
from functools import cached_property

from ..subject.port import Port
from ..subject.subject import Subject
from ..terms import Vector
from ..vectors import dot, embedded, finite_part, indicator, norm, peak, power_of_two, total
from .cells import Cells, Host
from .stencil import ROUNDING, Differences, Stencil, spacing

SAFE = 2.0**20  # sizes within this factor of 1 can be squared, after times eps, in float32


def _unit(subject: Subject, cotangent: Vector, gradient: Vector) -> float:
    """A factor that brings the weighted outputs near 1. Even a gradient that is far off must not overflow with it."""
    limits, steepest = subject.xp.finfo(gradient.dtype), peak(gradient)
    value = subject.y_peak if subject.y_peak < SAFE else peak(subject.y * cotangent)
    change = steepest / math.sqrt(float(limits.max)) * SAFE * min(subject.x_peak, 1.0)
    size = max(value or steepest or 1.0, change * SAFE if change > value else 0.0)
    return 1.0 if 1 / SAFE < size < SAFE else 1 / power_of_two(max(size, float(limits.tiny)))


class Claim:
    """Reverse mode's claim that `cotangent · y` has the gradient `gradient`, all of it finite.

    `weights` and `slopes` are those two times `unit`, which keeps squares within range; all that is measured is in
    these units. `beside` is a claim for a random cotangent, when this one's was chosen to line up with something.
    """

    def __init__(self, subject: Subject, cotangent: Vector, gradient: Vector, beside: "Claim | None" = None) -> None:
        self.subject = subject
        self.cotangent = cotangent
        self.gradient = gradient
        self.beside = beside
        self.unit = _unit(subject, cotangent, gradient)
        self.weights = cotangent if self.unit == 1 else cotangent * self.unit
        self.slopes = gradient if self.unit == 1 else gradient * self.unit
        self._norms: dict[Port, float] = {}

    def under(self, cotangent: Vector) -> "Claim":
        """The same claim for a cotangent that is no larger."""
        return finite_claim(self.subject, cotangent, self.beside or self)

    def norm(self, port: Port) -> float:
        if port not in self._norms:
            self._norms[port] = norm(self.slopes[port.span])
        return self._norms[port]

    @cached_property
    def eps(self) -> float:
        """Of the coarsest output that has any weight."""
        outputs = self.subject.outputs
        weighted = outputs if len(outputs) == 1 else [port for port in outputs if peak(self.cotangent[port.span])]
        return max(port.format.eps for port in weighted or outputs)

    @cached_property
    def grain(self) -> Vector:
        """The square of each weighted output's spacing."""
        grain = spacing(self.subject)
        grain *= self.weights
        grain *= grain
        return grain

    def terms(self, dx: Vector, span: slice, point: Vector | None = None) -> Vector:
        """Terms that sum to the claimed change along `dx`, from the given point or from another."""
        if point is None:
            return self.slopes[span] * dx
        gradient = self.subject.pull(self.cotangent, point, span).gradient[span]
        return self.subject.xp.where(dx != 0, gradient, 0.0) * self.unit * dx

    def by_cell(self, terms: Vector, cells: Cells, *, squared: bool = False) -> Host:
        return cells.inputs.squares(terms) if squared else cells.inputs.reduce(terms)


class ForwardClaim(Claim):
    """Forward mode's claim. There is no gradient, so `gradient` only has the typical size of one."""

    def under(self, cotangent: Vector) -> Claim:
        return ForwardClaim(self.subject, cotangent, self.gradient)

    def terms(self, dx: Vector, span: slice, point: Vector | None = None) -> Vector:
        size = power_of_two(peak(dx))
        tangent = embedded(dx / size, span, self.subject.zeros(self.subject.x.shape[0]))
        change = self.subject.push(tangent, point, span)[0]
        return self.subject.xp.where(self.weights != 0, change, 0.0) * size * self.weights

    def by_cell(self, terms: Vector, cells: Cells, *, squared: bool = False) -> Host:
        return cells.over_outputs(terms, squared=squared)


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


def finite_claim(subject: Subject, cotangent: Vector, beside: Claim | None = None) -> Claim:
    """The claim for `cotangent`, as the dtypes store it, with zero for entries of the gradient that are not finite."""
    cotangent = subject.rounded(cotangent, subject.outputs)
    return Claim(subject, cotangent, finite_part(subject.pull(cotangent).gradient), beside)
