"""Probes a set of entries at the steps that suit them, until their errors are bounded well enough or one is found."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ...measure.cells import Cells, Host
from ...measure.rungs import Patch, Rung
from ...measure.scales import Scale
from ...measure.stencil import ROUNDING
from ...subject.port import Port
from ...terms import Vector
from ..confirming.witness import LONG, LONGEST
from ..inquiry import Inquiry
from ..outcome import Fault
from ..surroundings import set_aside
from . import evidence
from .pursuit import MOST_PROBES, pursue

FEW = 4  # probes that are a small price: a step that needs no more is not improved on
MODERATE = 16
ROUGH = 3.0  # a scatter of this many floors, in variance, may come from the step's length
KINKED = 100.0  # and one of this many is no rounding
BETTER = 0.8  # a step is an improvement if it shrinks the bound to this share
MANY_ENTRIES = 16
MOST_PURSUITS = 6


class Suspect(Exception):
    """The residuals of several inputs that were moved together are too large."""


class Interrupted(Exception):
    """The probes so far no longer apply: an input has failed, or entries have been left out."""


def _is_swamped(rung: Rung, longer: Rung) -> bool:
    """Whether the differences match a longer step's, and are far above the claim: noise, or a jump at the point."""
    scatter = rung.scatter.sum()
    return bool(
        rung.count.all()
        and 0.1 * longer.scatter.sum() < scatter < 10 * longer.scatter.sum()
        and scatter > 9 * rung.size.sum() > 0
    )


class Ladder:
    """The rungs of one set of entries. `scale_of` gives a kind of scale, and its least by cell or by input."""

    def __init__(
        self,
        inquiry: Inquiry,
        ports: Sequence[Port],
        cells: Cells,
        scale_of: Callable[[Scale], tuple[Vector, Host]],
        share: float = 1.0,
        entries: float | None = None,
    ) -> None:
        self.inquiry, self.ports, self.cells = inquiry, ports, cells
        self.span = slice(ports[0].span.start, ports[-1].span.stop)
        self.rungs: list[Rung] = []
        self._scale_of = scale_of
        self._share = share  # of the input's squared bound that these entries may take
        self._entries = entries or (self.span.stop - self.span.start) / cells.count
        self._grain = cells.over_outputs(inquiry.claim.grain)
        self._norms = np.array([math.inf if inquiry.standings[p].zero else inquiry.norm(p) for p in ports])
        self._pursuits = 0
        self._brief = False
        self._climbing = False

    def patch(self, kind: Scale) -> Patch:
        scale, least = self._scale_of(kind)
        return Patch(self.inquiry.claim, self.ports, self.span, self.cells, scale, least, self._grain, self._entries)

    def probe(self, rung: Rung) -> None:
        """Add one probe, and look into the residuals if they are suspect."""
        if not rung.probes:
            self.rungs.append(rung)
        rung.add(self.inquiry.draws.signed(self.span.stop - self.span.start))
        self._review(rung)

    def _excused(self, rung: Rung) -> Host:
        """Cells that a shorter step shows to be right, or rough ones that a shorter step is to judge instead."""
        if len(self.ports) > 1:
            return rung.excused
        inquiry, length = self.inquiry, rung.step * rung.patch.least.max()
        shorter = [other for other in self.rungs if other.step * other.patch.least.max() < length]
        shown = np.min([evidence.deviation(inquiry, other) for other in shorter], axis=0) if shorter else np.inf
        expected, pending = evidence.variance(inquiry, rung), self._climbing and rung.step > inquiry.precision.shortest
        # Kinks scatter residuals with heavy tails, so a modest one is best looked into where there are fewest.
        kinked = (rung.scatter > KINKED * rung.floor) & (rung.square < 100 * expected)
        return (
            ((rung.too_rough | kinked) & pending)
            | (kinked & (shown * rung.reach < np.sqrt(rung.square) / 2))
            | (8 * shown * rung.reach < np.sqrt(rung.square))
        )

    def _review(self, rung: Rung) -> None:
        inquiry = self.inquiry
        if len(rung.probes) < 4 * rung.examined:
            return
        rung.excused = np.zeros_like(rung.excused)
        if not evidence.suspects(inquiry, rung).any():
            return
        rung.excused = self._excused(rung)
        if not evidence.suspects(inquiry, rung).any():
            return
        if len(rung.probes) == 1 and (rung.square < 100 * evidence.variance(inquiry, rung)).all():
            self.probe(rung)  # one probe estimates its own noise poorly
        elif len(self.ports) > 1:
            raise Suspect
        elif inquiry.has_enough_faults:
            inquiry.abandon(self.ports[0])
            raise Interrupted
        elif self._pursuits < MOST_PURSUITS:
            self._note_noise(rung)
            if set_aside(inquiry, self.ports[0]):
                raise Interrupted
            self._pursuits += 1
            inquiry.doubt(self.ports if self._share == 1 else [])  # in case the budget ends meanwhile
            found = pursue(inquiry, rung)
            rung.examined = len(rung.probes)
            if isinstance(found, Fault):
                inquiry.fail(found)
                raise Interrupted

    def _note_noise(self, rung: Rung) -> None:
        if (floor := float(rung.floor.sum())) > 0 and rung.inward is None:
            self.inquiry.note_noise(ROUNDING * self.inquiry.claim.eps * math.sqrt(float(rung.scatter.sum()) / floor))

    def bounds(self) -> Host:
        """One per input, for the probes made."""
        if len(self.rungs) == 1 and self.cells.count == 1:
            return evidence.bounds(self.inquiry, self.rungs[0])
        alone, deviations, counts = evidence.best(self.inquiry, self.rungs)
        return alone if len(self.ports) > 1 else np.array([evidence.combined(alone, deviations, counts)])

    def _relative(self, bounds: Host) -> float:
        """The resolution that `bounds` come to: for several inputs, that of the middle one."""
        relative = np.sort(np.where(np.isfinite(bounds), bounds / self._norms, np.inf))
        return float(relative[len(relative) // 2]) / math.sqrt(self._share)

    def deviations(self) -> Host:
        return np.min([evidence.deviation(self.inquiry, rung) for rung in self.rungs], axis=0)

    def prospects(self, count: int) -> Host:
        """The bounds, had each cell's best rung `count` probes."""
        alone = np.min([evidence.bounds(self.inquiry, rung, count) for rung in self.rungs], axis=0)
        if len(self.ports) > 1:
            return alone
        return np.array([evidence.combined(alone, self.deviations(), np.full(len(alone), count))])

    def prospect(self, count: int) -> float:
        return self._relative(self.prospects(count))

    def _hopeless(self) -> bool:
        return not self._brief and self.prospect(MODERATE) > self.inquiry.outcome.required

    def _wanted(self) -> bool:
        return any(self.inquiry.wants(port) for port in self.ports)

    def _is_rough(self, rung: Rung) -> bool:
        """Whether a shorter step could help the cells that matter."""
        rough = (rung.count == 0) | (np.maximum(rung.scatter, rung.square / 4) > ROUGH * rung.floor)
        if self.cells.count == 1:
            return bool(rough.all())
        deviations = np.minimum(self.deviations(), 1e150) ** 2
        return bool(deviations[rough].sum() > 0.2 * deviations.sum())

    def _walk(self, start: Rung, factor: float) -> bool:
        """Go one way while that helps, or while nothing yet is good enough. Returns whether it helped."""
        precision, rung, helped, swamped = self.inquiry.precision, start, False, 0
        enough = self.inquiry.outcome.required if self.inquiry.subject.is_large and self._brief else self.inquiry.aim
        while self._wanted() and self.prospect(FEW) > enough:
            step = rung.step * factor
            if factor < 1:
                if step < precision.shortest * 0.99 or not self._is_rough(rung) or swamped >= 2:
                    break
            elif step > LONGEST or not rung.count.any() or (step > 2 * LONG and self._is_rough(rung) and not helped):
                break
            before, longer, rung = self.prospect(MODERATE), rung, Rung(start.patch, step, start.inward)
            self.probe(rung)
            swamped = swamped + 1 if _is_swamped(rung, longer) else 0
            self.report()
            if self.prospect(MODERATE) < BETTER * before:
                helped = True
            elif not self._hopeless() or (step > 2 * LONG and self._is_rough(rung)):
                break
        return helped

    def start(self, kind: Scale, inward: Vector | None = None) -> Rung:
        """One probe at the usual step."""
        rung = Rung(self.patch(kind), self.inquiry.precision.step, inward)
        self._climbing = True
        self.probe(rung)
        self.report()
        return rung

    def climb(self, kind: Scale, inward: Vector | None = None) -> None:
        """Find the steps that suit the entries, on one scale."""
        ratio, start = self.inquiry.precision.ratio, self.start(kind, inward)
        if not (self._walk(start, 1 / ratio) and self.cells.count == 1 and not self._hopeless()):
            self._walk(start, ratio)
        self._climbing = False

    def repeat(self) -> None:
        """Probe again at the best steps, for as long as that is worth it."""
        inquiry = self.inquiry
        if not self._brief:
            self._note_noise(min(self.rungs, key=lambda rung: float(np.median(evidence.deviation(inquiry, rung)))))
        for rung in sorted(self.rungs, key=lambda rung: rung.step):
            if rung.excused.any():
                self._review(rung)
        most = min(FEW + 2 * len(self.ports), MODERATE) if self._brief else MOST_PROBES
        while self._wanted():
            now, limit = (b / self._norms / math.sqrt(self._share) for b in (self.bounds(), self.prospects(most)))
            few = len(self._most_needed().probes) < FEW and not self._brief  # so few leave the limit in doubt
            needed = (now > inquiry.outcome.required) & (
                limit <= inquiry.outcome.required * (3 if few else 1 if self._brief else 1.15)
            )
            worthwhile = needed | ((now > inquiry.aim) & (now > 1.6 * limit) & (limit <= inquiry.outcome.required))
            if not any(worth and inquiry.wants(port) for port, worth in zip(self.ports, worthwhile, strict=True)):
                return
            rung = self._most_needed()
            if len(rung.probes) >= most:
                return
            self.probe(rung)
            self.report()

    def _most_needed(self) -> Rung:
        """The rung that suits the cell with the coarsest bound."""
        if len(self.rungs) == 1:
            return self.rungs[0]
        table = np.array([evidence.deviation(self.inquiry, rung) for rung in self.rungs])
        if len(self.ports) > 1:
            return self.rungs[int(np.median(table / self._norms.clip(None, 1e300), axis=1).argmin())]
        return self.rungs[int(table[:, evidence.best(self.inquiry, self.rungs)[0].argmax()].argmin())]

    def report(self) -> None:
        """Record what has been shown, if these are all the entries of their inputs."""
        if self._share == 1:
            for port, bound in zip(self.ports, self.bounds().tolist(), strict=True):
                if not self.inquiry.standings[port].zero:
                    self.inquiry.show(port, bound)

    def run(self, *, briefly: bool = False) -> None:
        """Climb on each scale that may help, and then repeat. `briefly`, stop where smaller parts would do better."""
        scales = [self.inquiry.scales[port] for port in self.ports]
        self._brief = briefly
        self.climb(Scale.TYPICAL)
        # Where many entries are moved at once to good effect, a scale that moves some less only hides those.
        apt = self._entries < MANY_ENTRIES or self._hopeless()
        rough = not briefly and apt and self._unsatisfied() and self._is_rough(self.rungs[0])
        if rough or any(each.mixed for each in scales):
            self.climb(Scale.OWN)
        if not briefly and self._unsatisfied() and all(Scale.UNIT in each.choices for each in scales):
            self.climb(Scale.UNIT)
        self.repeat()

    def _unsatisfied(self) -> bool:
        return self._wanted() and self.prospect(MODERATE) > self.inquiry.aim

    def is_ever_rough(self) -> bool:
        return any(self._is_rough(rung) for rung in self.rungs if rung.step <= 2 * LONG)

    def is_always_rough(self) -> bool:
        return all(map(self._is_rough, self.rungs))


def scale_by_cell(
    inquiry: Inquiry, port: Port, cells: Cells, mask: Vector | None = None
) -> Callable[[Scale], tuple[Vector, Host]]:
    """The scales of one input's entries, or of those where `mask` is 1, for a Ladder."""

    def scale_of(kind: Scale) -> tuple[Vector, Host]:
        scale = inquiry.scale(port, kind) if mask is None else inquiry.scale(port, kind) * mask
        least = cells.inputs.reduce(inquiry.subject.xp.where(scale > 0, scale, math.inf), "min", math.inf)
        return scale, np.where(np.isfinite(least), least, 0.0)

    return scale_of
