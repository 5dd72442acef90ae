"""A claim along one fixed direction, measured at any step."""

from dataclasses import dataclass, field

from ..subject.port import Port
from ..subject.subject import Outside
from ..terms import Vector
from ..vectors import norm
from .claims import Claim, Reading, read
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
        """None if the step leaves the domain, or is so short that most of it is lost to rounding."""
        try:
            found = differences(self.claim.subject, self.port.span, self.direction * step, self.stencil, step)
            reading = read(self.claim, found, step, self.watched)
        except Outside:
            return None
        if not reading.valid or norm(found.dx) <= 0.4 * step * norm(self.direction):
            return None
        self.seen.append((step, reading.numeric - reading.analytic, reading.sigma))
        return reading
