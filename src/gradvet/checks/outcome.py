"""What a check found, before it is explained or written down."""

import math
from dataclasses import dataclass, field
from enum import Enum, auto

from ..measure.line import Line
from ..subject.port import Port
from ..subject.subject import Subject
from ..terms import Breach, Cause, Vector, Verdict


@dataclass(frozen=True)
class Settings:
    """The options that decide a verdict. None stands for the default of the precision at hand."""

    rtol: float | None = None
    resolution: float | None = None
    seed: int = 0


@dataclass(frozen=True)
class Fault:
    """A confirmed disagreement in the derivative for `port`, an input of `subject`.

    If `place` is set, the numbers are that entry's derivative of `cotangent · y`, and it counts from the start of the
    port. Otherwise they are changes along `line`, per unit step. `detail` is set when the check knows the cause.
    """

    subject: Subject
    port: Port
    analytic: float = math.nan
    numeric: float = math.nan
    uncertainty: float = math.nan
    place: int | None = None
    cause: Cause | None = None
    detail: str = ""
    cotangent: Vector | None = None
    line: Line | None = None
    step: float = math.nan  # at which `line` shows it best
    nearby: bool | None = None  # whether the gradient is wrong at nearby points too
    exact: Vector | None = None  # the port's true gradient for `cotangent`, where a float64 run gave it
    breach: Breach | None = None  # if set, `numeric` is what the plain backward pass gives

    @property
    def unit(self) -> float:
        """The cotangent, if f returns one real number: dividing by it gives that number's own derivative."""
        return (float(self.cotangent[0]) if self.cotangent is not None and self.cotangent.shape[0] == 1 else 0) or 1.0


class Obstacle(Enum):
    """Why an input could be shown neither right nor wrong."""

    NOISE = auto()
    ROUGH = auto()
    RANDOM = auto()
    DOMAIN = auto()
    SYMMETRIC = auto()
    FLAT = auto()
    NON_FINITE = auto()
    TIME = auto()
    OTHERS = auto()  # it is suspect, but other inputs have failed already


@dataclass
class Standing:
    """What has been shown of one input. `bound` is the L2 size of the smallest error that would have failed."""

    norm: float  # of its gradient
    bound: float = math.inf
    zero: bool = False  # its gradient is zero, or rounding error alone, so only `bound` means anything
    unreached: bool = False  # nothing carries a gradient to it
    kinked: bool = False  # the function shows a kink at the point, though the gradients nearby may not
    fault: Fault | None = None
    obstacle: Obstacle | None = None  # stands in the way of a pass, whatever the bound
    suspected: Obstacle = Obstacle.NOISE  # the reason, if the bound is too coarse
    steady: float = 0.0  # the relative size of a real error that was accepted
    skipped: dict[str, int] = field(default_factory=dict)  # how many entries went unchecked, by reason

    @property
    def resolution(self) -> float:
        return self.bound / self.norm if self.norm else math.inf


@dataclass
class Outcome:
    """One mode's check of one order."""

    subject: Subject
    mode: str
    required: float
    standings: dict[Port, Standing]
    unchecked: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def verdict_of(self, port: Port) -> Verdict:
        standing = self.standings[port]
        if standing.fault is not None:
            return Verdict.FAIL
        shown = standing.bound < math.inf if standing.zero else standing.resolution <= self.required
        return Verdict.PASS if shown and standing.obstacle is None else Verdict.INCONCLUSIVE

    @property
    def verdict(self) -> Verdict:
        return worst([self.verdict_of(port) for port in self.standings])

    @property
    def faults(self) -> list[Fault]:
        return [standing.fault for standing in self.standings.values() if standing.fault is not None]


def worst(verdicts: list[Verdict]) -> Verdict:
    """A pass needs at least one verdict, and nothing but passes."""
    if Verdict.FAIL in verdicts:
        return Verdict.FAIL
    return Verdict.PASS if verdicts and Verdict.INCONCLUSIVE not in verdicts else Verdict.INCONCLUSIVE
