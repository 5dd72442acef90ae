"""The state that the checks of one subject share: what is asked, what has been shown, and what is excused."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..formats import BFLOAT16
from ..measure.cells import Cells, find
from ..measure.claims import Claim, ForwardClaim
from ..measure.draws import Draws
from ..measure.neighbours import Neighbours, gradient_near, neighbours, nudge
from ..measure.precision import PRECISIONS, Precision, precision_of
from ..measure.scales import Scale, Scales
from ..subject.port import Port
from ..subject.subject import Outside, Subject
from ..terms import Vector
from ..vectors import dot, embedded, host, indicator, joined, norm, sample, total
from .outcome import Fault, Obstacle, Outcome, Settings, Standing

RTOL = 2e-7  # always accepted by default: a float32 constant in float64 code is off by up to 6e-8
CLEARLY = 2.0  # an error this many times the accepted size is told from it by 64 probes
NOISE_MARGIN = 3.0  # measured rounding excuses this many times its size in one entry
ALIGNED = 1.2  # and this many along a direction that lines up with it over many entries
HALF_NOISE = 1e-4  # relative noise in both passes from which a function is taken to compute in half precision
ALL_NOISE = 0.4  # a gradient may be mere rounding error if other roundings change this share of its entries
TIED = 10  # nearby points that must show nothing new where entries are tied: 3⁻¹⁰ to miss a tie of three
MOST_FAULTS = 3  # inputs that are shown wrong before suspect ones are left alone
MANY_INPUTS = 8

# Evaluations, as (entries × evaluations, fewest, most). Their number is capped, and not the time, so that the machine's
# load changes no verdict. The first is spent on the required resolution, the second on a finer one than that.
NEEDED = (2**29, 600, 2400)
SPARE = (2**26, 50, 300)
HARDER = 8  # times as many, when the user asks for a resolution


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
        self.tuning: dict[Port, Tuning] = {}
        self.looked_nearby = False
        self.repeats: bool | None = None  # whether two calls at one point agree, once that is known
        self.forward_noise = 0.0  # relative to the outputs, once it has been measured
        self.noise_version = 0  # counts the changes to what is known of the noise
        self._backward_noise: dict[Port, float] = {}
        self._noise: Vector | None = None  # the same, entry by entry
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
            if (movable := self.scales[port].movable) is not None:
                self.skip(port, ~movable, "are not finite")

    @property
    def takes_cotangents(self) -> bool:
        """Whether the claim is a gradient, and others can be had for other cotangents."""
        return not isinstance(self.claim, ForwardClaim)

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

    def scale(self, port: Port, kind: Scale = Scale.TYPICAL) -> Vector:
        """Zero at the entries that are left out."""
        scale = self.scales[port].of(kind)
        return scale * self._free[port] if port in self._free else scale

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

    def nudges(self) -> Vector:
        """A fresh random displacement of all inputs by a few roundings."""
        own = joined([self.scales[port].of(Scale.OWN) for port in self.subject.inputs])
        step, ports = nudge(self.precision), self.subject.inputs
        return (
            own * self.signed(own.shape[0]) * self.subject.spread([max(step, 2 * p.format.eps) for p in ports], ports)
        )

    # Results

    @property
    def aim(self) -> float:
        return min(max(self.standard.aim, 1.25 * CLEARLY * self.rtol), self.outcome.required)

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
        if self._faults == MOST_FAULTS:  # a last few probes tell which of the others are right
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
        return self.affords(SPARE if self.has_enough_faults or self.reached(port, self.outcome.required) else NEEDED)

    def affords(self, allowance: tuple[int, int, int] = NEEDED) -> bool:
        work, fewest, most = allowance
        subject = self.subject
        limit = min(max(work // (subject.x.shape[0] + subject.y.shape[0]), fewest), most)
        if allowance is NEEDED:
            limit *= min(len(subject.inputs), 3) * (HARDER if self.settings.resolution else 1)
        elif len(subject.inputs) > MANY_INPUTS:
            limit = min(limit, 120)  # the function itself is then the dear part
        else:
            limit *= min(len(subject.inputs), 3)
        return subject.budget.evaluations - self._start < limit + (allowance is NEEDED) * 40 * len(subject.inputs)

    # Rounding

    def is_repeatable(self) -> bool:
        if self.repeats is None:
            try:
                self.repeats = self.subject.is_value(self.subject())
            except Outside:
                self.repeats = False
        return self.repeats

    @cached_property
    def neighbours(self) -> Neighbours | None:
        """Measured on first use, which also finds the kinks and the gradients that are only rounding error."""
        if not self.subject.program.portable or not self.takes_cotangents:
            return None
        found = neighbours(self.claim, self.nudges(), self.precision)
        if found is None:
            return None
        self._noise = found.error
        self.note_backward_noise(found.noise)
        for port, share in found.unsteady.items():
            if share > ALL_NOISE and not self.standings[port].zero and self._is_invisible(port):
                self.standings[port].zero, self.standings[port].bound = True, math.inf
        self.kinks = self._jumps(found)
        return found

    def _jumps(self, found: Neighbours) -> Vector | None:
        """One displacement shows only some of the entries of a tie, and the middle one of three stays the middle one."""
        jumps, quiet = found.jumps, 0
        if not bool(jumps.any()) and not bool(found.apart.any()):
            return None
        x = host(self.subject.x[found.apart])
        patience = TIED if np.isin(host(self.subject.x), x).sum() > len(np.unique(x)) else 2
        while quiet < patience and self.affords():
            try:
                other = gradient_near(self.subject, self.claim.cotangent, self.nudges())
            except Outside:
                break
            new = (abs(other - found.ahead) > found.distinct) & ~jumps
            quiet = 0 if total(indicator(new, other)) > 0.02 * total(indicator(jumps, other)) else quiet + 1
            jumps = jumps | new
        return jumps if bool(jumps.any()) else None

    def entry_noise(self, port: Port) -> Vector | float:
        """What rounding may do to each entry of the gradient, in the claim's units, once that has been measured."""
        return 0.0 if self._noise is None else NOISE_MARGIN * self._noise[port.span]

    def least_change(self, port: Port) -> float:
        """How much the weighted outputs change when an input changes by a few roundings, or by rounding alone."""
        subject, point = self.subject, self.subject.x[port.span] + self.nudges()[port.span]
        try:
            change = (subject(subject.snap(point, port.span), port.span) - subject.y) * self.claim.weights
            noise = float(np.quantile(abs(sample(change)), 0.75)) * math.sqrt(
                change.shape[0]
            )  # a pole's outliers apart
        except Outside:
            noise = 0.0
        return max(math.sqrt(total(self.claim.grain)), noise if math.isfinite(noise) else 0.0)

    def _is_invisible(self, port: Port) -> bool:
        """Whether the gradient, over the entries' whole scale, would change the outputs no more than rounding does."""
        return (
            norm(self.claim.slopes[port.span] * self.scale(port)) <= 8 * self.least_change(port)
            and self.is_repeatable()
        )

    def note_backward_noise(self, noise: dict[Port, float]) -> None:
        """Take in the L2 size of each gradient's rounding error, in the claim's units."""
        for port, size in noise.items():
            self._backward_noise[port] = size / self.claim.norm(port) if self.claim.norm(port) else 0.0
        self.note_forward_noise(self.forward_noise)

    def note_forward_noise(self, noise: float) -> None:
        self.forward_noise, self.noise_version = noise, self.noise_version + 1
        hidden_half = min(noise, max(self._backward_noise.values(), default=0.0)) > HALF_NOISE
        if hidden_half and self.settings.resolution is None:
            self.outcome.required = max(self.outcome.required, PRECISIONS[BFLOAT16].required)

    def backward_noise(self, port: Port) -> float:
        """The relative size of the gradient's rounding error, as far as it has been measured and is excused."""
        measured = self._backward_noise.get(port, 0.0)
        if self.repeats is False and self.forward_noise > self.standard.rounding:
            return measured
        return max(min(measured, self._excusable / ALIGNED), port.format.eps / 4)

    @property
    def _excusable(self) -> float:
        return max(self.standard.excusable, min(8 * self.forward_noise, PRECISIONS[BFLOAT16].excusable))

    def rounding(self, port: Port) -> float:
        """The relative error of the gradient that rounding explains."""
        return max(self.standard.rounding, (ALIGNED + NOISE_MARGIN / port.size**0.5) * self.backward_noise(port))

    def allowance(self, claim: Claim, port: Port, dx: Vector, share: float = 1.0) -> float:
        """The largest residual along `dx` that an accepted error can give, if `share` of that error lies along it."""
        xp, slopes, length = self.subject.xp, abs(claim.slopes[port.span]), norm(dx)
        if claim.beside is not None:  # this gradient may cancel to nothing, while its terms are as large as any
            slopes = slopes + abs(claim.beside.slopes[port.span]) * (claim.unit / claim.beside.unit)
        slopes = slopes * self._free[port] if port in self._free else slopes
        if self.standings[port].zero:
            return NOISE_MARGIN * norm(slopes) * length
        # Each bound is taken plainly, and with entries weighted by their scale: an error counts if either shows it.
        scale = self.scales[port].of(Scale.OWN if self.scales[port].mixed else Scale.TYPICAL)
        steps, plain = xp.where(scale > 0, abs(dx) / scale, 0.0), norm(slopes) * length * share
        aligned = min(plain, norm(slopes * scale) * norm(steps) * share)
        # An entry may be a difference of terms of the typical size, and carry their rounding.
        sizes = slopes * abs(dx) + xp.minimum(steps * dot(slopes, scale), abs(dx) * total(slopes)) / port.size
        local, noise = min(aligned, total(sizes)), self.backward_noise(port)
        noisy = ALIGNED * noise * local + NOISE_MARGIN * noise * min(norm(sizes), aligned)
        if self._noise is not None and claim is self.claim:  # the noise may lie in a few entries
            noisy = max(noisy, min(norm(self.entry_noise(port) * dx), self._excusable * aligned))
        return max(
            self.standard.rounding * local, noisy, self.rtol * (aligned if self.settings.rtol is None else plain)
        )

    def everywhere(self, part: Vector, port: Port) -> Vector:
        """A vector over one input as one over all of them."""
        return embedded(part, port.span, self.subject.zeros(self.subject.x.shape[0]))
