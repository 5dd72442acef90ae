"""Judges one claimed derivative by differences, at a point where no step can be taken for granted."""

import math
from dataclasses import dataclass, replace
from enum import Enum, StrEnum, auto

from ...formats import FLOAT16, Format
from ...measure.rays import NOISE, Ray, Slope, Slopes
from ..inquiry import RTOL

SHARP = 16.0  # a slope is sharp if its error is below this many times the precision's aim, and below BLUNT
BLUNT = 0.1
RIGHT = 2.5  # times the precision's systematic rounding: 1e-5 in float32
MARGIN = 3.0  # a disagreement is this many times the bound on the error
HEADROOM = 16.0  # a derivative this close to the largest value does not count as fitting: its terms may not
FINEST_AIM = 1e-4  # in the place of a finer aim: at an extreme point, no step may reach float64's own
VANISHING = 1e-8  # of the usual slope: x³ at zero has differences of 1e-10 at float64's step
AGAIN = 0.83  # a factor on a step that gives fresh roundings
SLIGHT = 1e-3  # a share of a slope that may be lost to rounding inside f, in a step that moves little


class Status(StrEnum):
    """What was shown of a derivative at one point, from the worst."""

    WRONG = "wrong"
    IMPRECISE = "imprecise"
    UNDECIDABLE = "undecidable"
    RIGHT = "right"


class Ground(Enum):
    """What a judgement rests on."""

    NOTHING = auto()
    SLOPE = auto()
    KINK = auto()
    ONE_SIDE = auto()


@dataclass(frozen=True)
class Judged:
    status: Status
    ground: Ground = Ground.NOTHING
    detail: str = ""
    slope: Slope | None = None

    def undecided(self, detail: str) -> "Judged":
        return replace(self, status=Status.UNDECIDABLE, detail=detail)


def least_normal(format: Format) -> float:
    return format.least / format.eps if format is FLOAT16 else format.least


def _overlap(a: Slope, b: Slope) -> bool:
    return abs(a.value - b.value) <= MARGIN * (a.error + b.error)


@dataclass(frozen=True)
class Probe:
    """One direction at one point: `own` in the function's precision, and `fine` in float64 if it allows that.

    `scales` are the lengths over which the function may change, the entry's own first. `usual` is the size of a slope
    at an ordinary point, against which one of zero is measured.
    """

    own: Ray
    fine: Ray
    scales: list[float]
    usual: float
    rtol: float | None

    def _is_sharp(self, slope: Slope, size: float = 0.0) -> bool:
        return slope.error <= min(SHARP * max(self.fine.precision.aim, FINEST_AIM), BLUNT) * max(slope.gross, size)

    def _is_smooth(self, slope: Slope) -> bool:
        """At zero, a power such as x³ looks alike at every step, but its differences vanish."""
        at_zero = self.fine.size == 0 and slope.step >= self.fine.precision.step
        return slope.smooth or (at_zero and slope.error < VANISHING * self.usual)

    def _excess(self, claim: float, slope: Slope) -> float:
        """How far the claim lies from a slope, beyond what is accepted."""
        format = self.own.precision.format
        accepted = max(RIGHT * self.own.precision.rounding, RTOL if self.rtol is None else self.rtol)
        return abs(claim - slope.value) - accepted * slope.gross - least_normal(format) * format.eps

    def _agrees(self, claim: float, slope: Slope) -> bool:
        return self._excess(claim, slope) <= slope.error

    def _first_steps(self) -> list[float]:
        """One for each scale, if it moves the entries at all."""
        precision = self.fine.precision
        return [
            step for scale in self.scales if (step := scale * precision.step) >= precision.shortest * self.fine.size
        ]

    def _all(self) -> list[Slopes]:
        return [self.fine.at(step) for step in self.fine.ladder(self.scales)]

    def _kink(self, claim: float, found: Slopes) -> Judged | None:
        """Where each side has a slope of its own, anything between the two is right."""
        low, high = sorted(found.sides, key=lambda side: side.value)
        if found.central.step > max(self.scales[0], 1.0):
            return None
        if found.central.smooth or not low.error + high.error < BLUNT * (high.value - low.value):
            return None
        inside = low.value <= claim <= high.value or any(self._agrees(claim, side) for side in found.sides)
        middle = replace(found.central, value=(low.value + high.value) / 2, error=(high.value - low.value) / 2)
        detail = f"a kink, with slopes from {low.value:.4g} to {high.value:.4g}"
        return Judged(Status.RIGHT if inside else Status.WRONG, Ground.KINK, detail, middle)

    def _quickly(self, claim: float) -> Judged | None:
        """Right, if one step for each scale is enough to say so."""
        smooth: list[Slope] = []
        for step in self._first_steps():
            slope = self.fine.glance(step)
            if not (slope.smooth and self._agrees(claim, slope)):
                slope = self.fine.at(step).central
            if self._is_smooth(slope):
                if not self._agrees(claim, slope):
                    return None
                smooth.append(slope)
                if self._is_sharp(slope):
                    break
            elif not smooth and (kink := self._kink(claim, self.fine.at(step))) and kink.status is Status.RIGHT:
                return kink
        best = min(smooth, key=lambda slope: slope.error, default=None)
        return Judged(Status.RIGHT, Ground.SLOPE, slope=best) if best and self._is_sharp(best, self.usual) else None

    def truth(self) -> Slope | None:
        """The best slope that a second step bears out. One at which nothing moved is the last resort."""
        smooth = [found.central for found in self._all() if self._is_smooth(found.central)]
        for slope in sorted(smooth, key=lambda slope: (slope.frozen, slope.error)):
            peers = [other for other in smooth if other is not slope and other.frozen == slope.frozen]
            if self._is_sharp(slope, self.usual) and any(_overlap(slope, other) for other in peers):
                return slope
        return None

    def has_structure(self) -> bool:
        """Whether steps within the entry's own scale contradict each other, as on a staircase or a ripple."""
        slopes = [self.fine.at(step).central for step in self.fine.ladder(self.scales[:1])]
        slopes = [slope for slope in slopes if math.isfinite(slope.error)]
        apart = (
            abs(a.value - b.value) > 2 * (a.error + b.error) + SLIGHT * a.gross
            for i, a in enumerate(slopes)
            for b in slopes[i + 1 :]
            if b.smooth
        )
        still = min((slope.error for slope in slopes if slope.frozen), default=math.inf)
        stairs = (not slope.smooth and BLUNT * slope.gross > still for slope in slopes)
        return not any(slope.smooth for slope in slopes) or any(apart) or any(stairs)

    def fits(self, slope: Slope) -> bool:
        return slope.gross + slope.error < self.own.precision.format.most / HEADROOM

    def _without_slope(self, claim: float) -> Judged:
        found = self._all()[::-1]
        near = [each for each in found if each.central.step <= self.scales[0]]
        kinks = [kink for each in near if (kink := self._kink(claim, each)) is not None]
        if len(kinks) > 1 and kinks[0].slope is not None and self.fits(kinks[0].slope):
            return next((kink for kink in kinks if kink.status is Status.RIGHT), kinks[len(kinks) // 2])
        for side in (side for each in found for side in each.sides if side.step <= max(self.scales[0], 1.0)):
            if side.smooth and self._is_sharp(side, self.usual) and self._agrees(claim, side):
                return Judged(Status.RIGHT, Ground.ONE_SIDE, "f has a slope on one side only", side)
        return Judged(
            Status.UNDECIDABLE, detail="f has no slope here at any step: a jump, a pole, or too fast a change"
        )

    def _is_shown(self, claim: float, truth: Slope) -> bool:
        """Whether the function's own values, at two steps within the entry's own scale, refute the claim."""
        precision, gap = self.own.precision, abs(claim - truth.value)
        if gap <= (precision.excusable if self.rtol is None else self.rtol) * truth.gross:
            return False
        for step in self.own.ladder([self.scales[0], min(self.scales)]):
            pair = [self.own.at(step).central, self.own.at(AGAIN * step).central]
            if all(self._is_smooth(slope) and MARGIN * self._doubt(slope, truth) < gap for slope in pair):
                return True
        return False

    def _doubt(self, slope: Slope, truth: Slope) -> float:
        """The error of an own slope. The float64 one at the same step has the same truncation, which then drops out."""
        if self.fine is self.own:
            return slope.error + abs(slope.value - truth.value)
        fine = self.fine.at(slope.step).central
        if not abs(fine.value - truth.value) <= fine.error + truth.error:
            return math.inf  # this step passes over structure that shorter ones resolve
        offset = abs(self.own.value - self.fine.value) / slope.step
        return slope.floor + abs(slope.value - fine.value) + offset

    def _disputed(self, claim: float, truth: Slope) -> bool:
        """Whether some step tells another story than `truth`: a rounding inside f, or structure finer than a step."""
        gap = abs(claim - truth.value)
        for found in self._all():
            slope, kink = found.central, self._kink(claim, found)
            if truth.frozen and not slope.frozen:
                return True
            if self._is_smooth(slope) and slope.error < gap / 2 and abs(claim - slope.value) < gap / 2:
                return True
            if kink is not None and kink.status is Status.RIGHT and not self._is_sharp(truth):
                return True
        return truth.frozen and abs(claim) < SLIGHT * self.usual

    def _is_residue(self, claim: float, truth: Slope) -> bool:
        """Whether the claim is what rounding leaves of terms of the usual size that cancel, as at a minimum."""
        residue = NOISE * self.own.precision.format.eps * self.usual / max(self.scales[0], 1.0)
        return MARGIN * abs(truth.value) < abs(claim) <= residue

    def _non_finite(self, found: Judged) -> Judged:
        if not any(self._is_smooth(self.own.at(step).central) for step in self.own.ladder(self.scales[:1])):
            return found.undecided("f is not smooth here in its own precision")
        return replace(found, detail="it is not finite, though f is smooth and its slope fits the dtype")

    def judge(self, claim: float) -> Judged:
        """Wrong means only that differences refute the claim along this direction."""
        if math.isfinite(claim) and (quick := self._quickly(claim)) is not None:
            return quick
        for slope in (self.fine.at(step).central for step in self._first_steps()):
            if slope.smooth and self._is_sharp(slope) and slope.gross > self.own.precision.format.most:
                return Judged(Status.UNDECIDABLE, detail="the slope does not fit the dtype", slope=slope)
        for slope in (found.central for found in self._all()):
            if slope.smooth and slope.error <= RTOL * slope.gross and self._agrees(claim, slope):
                return Judged(Status.RIGHT, Ground.SLOPE, slope=slope)
        if (truth := self.truth()) is None:
            return self._without_slope(claim)
        found = Judged(Status.WRONG, Ground.SLOPE, slope=truth)
        if self._excess(claim, truth) <= MARGIN * truth.error:
            return replace(found, status=Status.RIGHT)
        if not self.fits(truth):
            return Judged(Status.UNDECIDABLE, detail="the slope does not fit the dtype", slope=truth)
        if not math.isfinite(claim):
            return self._non_finite(found)
        if self._disputed(claim, truth):
            return found.undecided("differences at different steps disagree, or are lost to rounding inside f")
        underflows = abs(claim - truth.value) < self.own.precision.format.least
        if underflows or self._is_residue(claim, truth) or not self._is_shown(claim, truth):
            return replace(found, status=Status.IMPRECISE, detail="the error is too small for f's precision to show")
        return found
