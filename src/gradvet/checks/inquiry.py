"""The state that the checks of one subject share: what is asked, what has been shown, and what is excused."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from ..formats import BFLOAT16, FLOAT64
from ..measure.cell_search import find
from ..measure.cells import Cells
from ..measure.claims import Claim, ForwardClaim
from ..measure.draws import Draws
from ..measure.neighbours import Neighbours
from ..measure.precision import PRECISIONS, Precision, precision_of
from ..measure.scales import Scale, Scales
from ..subject.port import Port
from ..subject.subject import Outside, Subject
from ..terms import Vector
from ..vectors import embedded, indicator, joined, norm, total
from . import effort
from .effort import NEEDED, SPARE, Allowance
from .noise import Noise
from .outcome import Fault, Obstacle, Outcome, Settings, Standing

RTOL = 2e-7  # always accepted by default: a float32 constant in float64 code is off by up to 6e-8
CLEARLY = 2.0  # an error this many times the accepted size is told from it by 64 probes
ONE_ENTRY = 0.1  # a bound below this share of one typical entry leaves no pattern of error to look for
MOST_FAULTS = 3  # inputs that are shown wrong before suspect ones are left alone


@dataclass(frozen=True)
class Tuning:
    """What the probes of an input have shown of each cell: the displacement that suits it, and how sharply it reads."""

    scale: Vector  # for the precision's usual step
    watched: Vector | None  # the outputs of the cells that read sharply; the others have scale 0


class Inquiry:
    """`like` is the precision whose standards apply, if the subject is a more precise stand-in for the user's."""

    claim: Claim
    raw_gradient: Vector  # the claim's, with its entries that are not finite

    def __init__(self, subject: Subject, settings: Settings, mode: str, like: Precision | None = None) -> None:
        self.subject, self.settings = subject, settings
        self.precision = precision_of(subject)
        self.standard = like or self.precision
        self.draws = Draws(settings.seed + 7919 * (subject.program.order - 1))
        self.scales = {port: Scales(subject, port) for port in subject.inputs}
        self.rtol = RTOL if settings.rtol is None else settings.rtol
        default = max(self.standard.required, 1.5 * CLEARLY * self.rtol)
        self.outcome = Outcome(
            subject, mode, settings.resolution or default, {p: Standing(0.0) for p in subject.inputs}
        )
        self.standings = self.outcome.standings
        self.kinks: Vector | None = None  # marks the entries that lie on a kink
        self.discontinuous = False  # the function itself jumps at some of those
        self.absorbed: Vector | None = None  # marks the outputs that a rounding inside the function holds still
        self.of_twin: Inquiry | None = None  # the check of the float64 twin's gradient, if there was one
        self.tuning: dict[Port, Tuning] = {}
        self.rescaled: bool | None = None  # whether some scales were too long, once that has been asked
        self.looked_nearby: set[Port] = set()
        self.neighbours: Neighbours | None = None  # the gradient there, once it has been looked at
        self.repeats: bool | None = None  # whether two calls at one point agree, once that is known
        self.noise = Noise()
        self._free: dict[Port, Vector] = {}
        self._cells: dict[Port, Cells] = {}
        self._faults = 0
        self._start = subject.budget.evaluations

    def hold_to(self, precision: Precision) -> None:
        """Take steps for a coarser precision than the dtypes state, and apply its standards."""
        self.precision = precision
        self.standard = max(self.standard, precision, key=lambda each: each.format.eps)
        if self.settings.resolution is None:
            self.outcome.required = max(self.outcome.required, precision.required)
        self.outcome.notes.append(f"f computes in {precision.format.name} inside, so it is held to that precision")

    def begin(self, claim: Claim) -> None:
        self.claim = claim
        for port in self.standings:
            self._set_norm(port, claim.norm(port))
            if self.scales[port].all_zero and claim.norm(port):  # zeros have no units, but the claim hints at them
                self.scales[port].unit = max(norm(self.subject.y * claim.weights) / claim.norm(port) / 16, 1.0)
            if (movable := self.scales[port].movable) is not None:
                self.skip(port, ~movable, "are not finite")
            if (fixed := self.scales[port].fixed) is not None:
                self.skip(port, fixed, "are fixed by their bounds")

    @property
    def takes_cotangents(self) -> bool:
        """Whether the claim is a gradient, and others can be had for other cotangents."""
        return not isinstance(self.claim, ForwardClaim)

    def like(self, other: "Inquiry") -> None:
        """Take over another inquiry's claim, and all that it has learnt but which entries to leave out."""
        self.precision, self.noise, self.repeats = other.precision, other.noise, other.repeats
        self.neighbours, self.looked_nearby, self.rescaled = other.neighbours, set(self.standings), False
        self.begin(other.claim)

    @cached_property
    def twin(self) -> Subject | None:
        """The same function in float64, if it runs in that and is coarser itself. It may yet be another function."""
        subject = self.subject
        if subject.is_large or subject.program.wide or precision_of(subject).format is FLOAT64:
            return None
        try:
            wide = subject.widened()
        except Outside:
            return None
        return wide if precision_of(wide).format.eps < self.precision.format.eps else None

    # Entries

    def skip(self, port: Port, entries: Vector, reason: str) -> None:
        """Leave the marked entries of an input out of all later probes."""
        free = self._free.get(port, self.subject.zeros(port.size) + 1)
        marked = indicator(entries, free) * free
        if count := round(total(marked)):
            skipped = self.standings[port].skipped
            skipped[reason] = skipped.get(reason, 0) + count
            self._free[port] = free - marked
            if not self.exhausted(port):
                self._set_norm(port, norm(self.claim.slopes[port.span] * self._free[port]))

    def _set_norm(self, port: Port, size: float) -> None:
        standing = self.standings[port]
        standing.norm, standing.zero = size / self.claim.unit, standing.zero or size == 0

    def norm(self, port: Port) -> float:
        """Of the gradient, without the entries that are left out, in the claim's units."""
        return self.standings[port].norm * self.claim.unit

    def exhausted(self, port: Port) -> bool:
        """Whether every entry has been left out."""
        return sum(self.standings[port].skipped.values()) >= port.size

    def free(self, port: Port, values: Vector) -> Vector:
        """`values`, with zero at the entries that are left out."""
        return values * self._free[port] if port in self._free else values

    def scale(self, port: Port, kind: Scale = Scale.TYPICAL) -> Vector:
        return self.free(port, self.scales[port].of(kind))

    def all_scales(self, kind: Scale) -> Vector:
        """Over all inputs, and for the entries that are left out too."""
        return joined([scales.of(kind) for scales in self.scales.values()])

    def direction(self) -> Vector:
        """A fresh random displacement over all inputs, for a step of 1."""
        return joined([self.scale(port) for port in self.scales]) * self.signed(self.subject.x.shape[0])

    def least(self, port: Port, kind: Scale, scale: Vector) -> float:
        """The smallest of an input's scales, of the entries that are not left out."""
        if kind is Scale.TYPICAL and self.scales[port].plain:
            return self.scales[port].typical
        return float(self.subject.xp.where(scale > 0, scale, math.inf).min())

    def cells(self, port: Port) -> Cells:
        if port not in self._cells:
            self._cells[port] = find(self.subject, port, self.scale(port), self.draws)
        return self._cells[port]

    def signed(self, size: int) -> Vector:
        return self.draws.signed(size).vector(self.subject)

    def nudges(self, ports: Collection[Port] | None = None) -> Vector:
        """A fresh random displacement by a few roundings, over all inputs; zero but at `ports`, if they are given."""
        subject, step = self.subject, self.precision.nudge
        sizes = joined(
            [
                self.scales[port].of(Scale.OWN) * max(step, 2 * port.format.eps)
                if ports is None or port in ports
                else subject.zeros(port.size)
                for port in subject.inputs
            ]
        )
        return sizes * self.signed(sizes.shape[0])

    # Results

    @property
    def aim(self) -> float:
        return min(max(self.standard.aim, 1.25 * CLEARLY * self.rtol), self.outcome.required)

    def sharp(self, port: Port) -> float:
        """The resolution beyond which nothing is left to look for."""
        return min(ONE_ENTRY / port.size**0.5, self.aim)

    def show(self, port: Port, bound: float) -> None:
        """Record that an error of L2 size `bound`, in the claim's units, would have been seen."""
        standing = self.standings[port]
        accepted = CLEARLY * max(self.rtol, self.rounding(port)) * standing.norm
        standing.bound = min(standing.bound, max(bound / self.claim.unit, accepted))

    def doubt(self, ports: Iterable[Port]) -> None:
        """Withdraw what was shown of inputs whose residuals have since become suspect."""
        for port in ports:
            self.standings[port].bound = math.inf

    def fail(self, fault: Fault) -> None:
        self.standings[fault.port].fault = self.standings[fault.port].fault or fault
        self._faults += 1
        if self._faults <= MOST_FAULTS:  # a few more probes tell which of the others are right
            self._start = self.subject.budget.evaluations

    def is_open(self, port: Port) -> bool:
        """Whether there is any point in probing this input."""
        standing = self.standings[port]
        return standing.fault is None and standing.obstacle is not Obstacle.OTHERS and not self.exhausted(port)

    @property
    def has_enough_faults(self) -> bool:
        return self._faults >= MOST_FAULTS

    def abandon(self, port: Port) -> None:
        self.standings[port].bound, self.standings[port].obstacle = math.inf, Obstacle.OTHERS

    def reached(self, port: Port, resolution: float) -> bool:
        standing = self.standings[port]
        if standing.zero:
            return standing.bound < math.inf
        return standing.resolution <= max(resolution, CLEARLY * max(self.rtol, self.rounding(port)) * 1.001)

    def wants(self, port: Port) -> bool:
        """Whether more probes of this input are called for, and can be afforded."""
        if not self.is_open(port) or self.reached(port, self.aim):
            return False
        if self._faults and self.subject.is_large and self.reached(port, self.outcome.required):
            return False
        return self.affords(SPARE if self._faults or self.reached(port, self.outcome.required) else NEEDED)

    def affords(self, allowance: Allowance = NEEDED) -> bool:
        if self.absorbed is not None:  # the check is to start again without those outputs
            return False
        limit = effort.limit(self.subject, allowance, harder=self.settings.resolution is not None)
        return self.subject.budget.evaluations - self._start < limit

    def rounding(self, port: Port) -> float:
        """The relative error of the gradient that rounding explains."""
        return self.noise.explains(port, self.standard)

    def note_noise(self, forward: float | None = None, backward: Mapping[Port, float] | None = None) -> None:
        """Take in the outputs' relative noise, or the L2 size of gradients' rounding errors in the claim's units."""
        relative = {p: size / self.claim.norm(p) for p, size in (backward or {}).items() if self.claim.norm(p)}
        self.noise.update(forward, relative, random=self.repeats is False)
        if self.noise.is_half and self.settings.resolution is None:
            self.outcome.required = max(self.outcome.required, PRECISIONS[BFLOAT16].required)

    def is_repeatable(self) -> bool:
        if self.repeats is None:
            try:
                self.repeats = self.subject.is_value(self.subject())
            except Outside:
                self.repeats = False
        return self.repeats

    def everywhere(self, part: Vector, port: Port) -> Vector:
        """A vector over one input as one over all of them."""
        return embedded(part, port.span, self.subject.zeros(self.subject.x.shape[0]))
