"""A claim along one fixed direction, measured at any step."""

from dataclasses import dataclass, field

from ..subject.domain import Domain
from ..subject.port import Port
from ..subject.subject import Outside
from ..terms import Vector
from ..vectors import dot, norm
from .claims import Claim
from .readings import Reading, read
from .stencil import CENTRAL, Stencil, differences


@dataclass(frozen=True)
class Line:
    """`direction` covers the input `port`, and is the displacement for a step of 1. For `watched`, see `read`."""

    claim: Claim
    port: Port
    direction: Vector
    watched: Vector | None = None
    stencil: Stencil = CENTRAL
    # (step, numeric − analytic, standard deviation) of each reading so far
    seen: list[tuple[float, float, float]] = field(default_factory=list, init=False, compare=False, repr=False)

    def at(self, step: float) -> Reading | None:
        """None if the step leaves the domain, or is so short that much of it is lost to rounding.

        The reading's own step is the one that was taken.
        """
        subject, length = self.claim.subject, norm(self.direction)
        try:
            found = differences(subject, self.port.span, self.direction * step, self.stencil, step)
            taken = dot(found.dx, self.direction / length) / length if length else 0.0
            projected = subject.domains.get(self.port.path, Domain()).project is not None
            if not taken > (0.05 if projected else 0.6) * step:
                return None
            sub_spacing = step < 2 * self.port.format.eps and not projected
            if sub_spacing and norm(found.dx - self.direction * taken) > 0.15 * taken * length:
                return None
            step = step if projected or abs(taken / step - 1) < 1e-3 else taken
            reading = read(self.claim, found, step, self.watched)
        except Outside:
            return None
        if not reading.valid:
            return None
        self.seen.append((step, reading.numeric - reading.analytic, reading.sigma))
        return reading
