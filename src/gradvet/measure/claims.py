"""What the user's derivative code says about the change of one weighted sum of the outputs."""

import math
from functools import cached_property

from ..subject.port import Port
from ..subject.subject import Outside, Subject
from ..terms import Vector
from ..vectors import embedded, finite_part, norm, peak, power_of_two, total
from .cells import Cells, Host
from .stencil import spacing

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

    def variation(self, shift: Vector, span: slice | None = None) -> float:
        """The L2 size of the weighted outputs' change under `shift`, or NaN outside the domain."""
        try:
            return norm(finite_part(self.subject.change(shift, span)) * self.weights)
        except Outside:
            return math.nan

    @cached_property
    def spacing(self) -> float:
        """The L2 size of the weighted outputs' spacings."""
        return math.sqrt(total(self.grain))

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


def finite_claim(subject: Subject, cotangent: Vector, beside: Claim | None = None) -> Claim:
    """The claim for `cotangent`, as the dtypes store it, with zero for entries of the gradient that are not finite."""
    cotangent = subject.rounded(cotangent, subject.outputs)
    return Claim(subject, cotangent, finite_part(subject.pull(cotangent).gradient), beside)
