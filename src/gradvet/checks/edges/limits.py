"""Tells a fault from a limit of differences, once they have refuted a derivative at an extreme point."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ...measure.cells import Host
from ...measure.draws import Draws
from ...measure.precision import precision_of
from ...measure.rays import NOISE, Ray, doubles
from ...subject.subject import Outside
from ..derivatives import CHECKS
from ..outcome import Settings
from .slope import Ground, Judged, Status
from .spot import Spot, Way

CONTROLS = (1017.3, 61.7)  # magnitudes at which both long and short steps can be taken; neither is a round number
NEARBY = 12  # points around a tie: each of two tied entries wins at one of them, but for 1 time in 2,000
REFERRALS = 24  # points that get the whole check, which costs hundreds of evaluations
CLOSER = 8.0  # a number sides with one of two others if it is this many times closer to it than they are apart
JITTER = 16.0  # roundings by which entries are moved: a CLOSER-th of what that does is what two roundings do
SHORTER = 64.0  # a change that keeps half its size over a step this many times shorter is a jump


def hides_structure(spot: Spot, way: Way) -> bool:
    """Whether f may change on a scale that no step here resolves, as x + sin(x) and floor(x) do at 1e20.

    Such structure shows where the magnitudes are milder, and so do gaps in the domain: a negative number has powers
    only at whole exponents, which all huge ones are. An entry far below another may be absorbed in a sum.
    """
    probe = spot.probe(way)
    if max(probe.scales[0], 1.0) < math.sqrt(probe.fine.precision.format.eps) * max(probe.scales):
        return True
    logs = np.log(np.where(np.isfinite(spot.x) & (spot.x != 0), np.abs(spot.x), 1.0))
    if (reach := float(np.abs(logs).max())) <= math.log(CONTROLS[0]):
        return False
    controls = []
    for limit in map(math.log, CONTROLS):
        milder = spot.x * np.exp(np.where(np.abs(logs) > limit, logs * (limit / reach - 1), 0.0))
        with suppress(Outside):
            control = Spot(spot.instruments.finest, milder, spot.weights)
            if np.isnan(doubles(control.here.raw_y)[spot.weights != 0]).any():
                return True
            controls += [control.probe(way)] if control.weights.any() else []
    return not controls or probe.fine.precision.half or any(control.has_structure() for control in controls)


def is_rounded_away(spot: Spot, way: Way, claim: float) -> bool:
    """Whether the claim is right for a twin whose value differs, as that of (x + 1000) − 1000 does in bfloat16."""
    if spot.instruments.wide is not None and not spot.instruments.alike:
        with suppress(Outside):
            twin = Spot(spot.instruments.finest, spot.x, spot.weights)
            return bool(twin.weights.any()) and twin.judge(way, claim).status is Status.RIGHT
    return False


def is_borne_out(spot: Spot, mode: str, way: Way, slope: float, gap: float) -> bool:
    """Whether the same derivative, computed in float64, sides with the differences."""
    with suppress(Outside):
        return spot.fine is not spot.here and abs(spot.claim(mode, way, spot.fine) - slope) < gap / CLOSER
    return False


class Limits:
    """Of one function. Its points share an allowance of whole checks."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.draws = settings, Draws(settings.seed + 1)
        self._referrals = 0

    def _signed(self, spot: Spot) -> Host:
        return doubles(self.draws.signed(len(spot.x)).vector(spot.here))

    def _is_smooth(self, spot: Spot, ways: Sequence[Way]) -> bool:
        """Whether f is smooth in all entries at once, and no slope overflows: one that does spoils others as 0·∞."""
        for probe in map(spot.probe, ways):
            if (truth := probe.truth()) is None or not probe.fits(truth):
                return False
        return spot.along(spot.own_scales * self._signed(spot), [1.0]).truth() is not None

    def _jumps(self, spot: Spot) -> bool:
        """Whether an output jumps, as a singular matrix's factors do. Each is read alone, lest a larger hide it."""
        direction, step = spot.own_scales * self._signed(spot), precision_of(spot.fine).step
        for port in spot.fine.outputs:
            weights = spot.weights * 0
            weights[port.span] = spot.weights[port.span]
            if weights.any():
                ray = Ray(spot.fine, direction, weights)
                for short, long in zip(ray.at(step).sides, ray.at(step * SHORTER).sides, strict=True):
                    if short.gross > max(NOISE * short.floor, long.gross * SHORTER / 2):
                        return True
        return False

    def _is_rounding(self, spot: Spot, mode: str, way: Way, gap: float) -> bool:
        """Whether rounding the inputs would change the derivative by more, as where its large terms cancel."""
        reach = np.abs(spot.x) * JITTER * precision_of(spot.here).format.eps
        low, high = np.quantile(self._nearby(spot, mode, spot.probe(way).own.direction, reach), [0.25, 0.75])
        return bool(gap < (high - low) / CLOSER)

    def _cancels(self, spot: Spot, mode: str, way: Way, gap: float) -> bool:
        """Whether the gap is the rounding of the derivatives of single entries, which a joint move adds up."""
        if len(way) == 1:
            return False
        some = way[:: math.ceil(len(way) / NEARBY)]
        terms = len(way) * np.mean([abs(spot.claim(mode, (site,), spot.here)) for site in some])
        return bool(gap < NOISE * precision_of(spot.here).format.eps * terms < math.inf)

    def _nearby(self, spot: Spot, mode: str, direction: Host, reach: Host | None = None) -> list[float]:
        """The derivative along `direction` at points within `reach`: by default, just off every tie."""
        found, finest = [], spot.instruments.finest
        reach = spot.own_scales * precision_of(finest.subject).nudge if reach is None else reach
        for _ in range(NEARBY):
            shift = reach * self._signed(spot)
            with suppress(Outside):
                near = Spot(finest, np.where(np.isfinite(shift), spot.x + shift, spot.x), spot.weights)
                found.append(near.derivative(mode, direction, near.here))
        return [value for value in found if math.isfinite(value)] or [math.nan]

    def _may_be_a_mix(self, spot: Spot, mode: str, way: Way, claim: float, gap: float) -> bool:
        """Whether the claim may be a mix of nearby gradients. At a median's tie no entry moves f alone."""
        found = self._nearby(spot, mode, spot.probe(way).own.direction)
        if max(found) - min(found) > gap / CLOSER and min(found) - gap / CLOSER <= claim <= max(found) + gap / CLOSER:
            return True
        tied = np.abs(spot.x) == abs(spot.x[way[0].at])
        if tied.sum() - len(way) < 2:  # among more entries, the points nearby may have missed this one's turn
            return False
        found = self._nearby(spot, mode, tied * self._signed(spot))
        return max(found) - min(found) > gap / CLOSER

    def _referred(self, spot: Spot, mode: str, way: Way, found: Judged) -> Judged:
        """At a kink or a tie only the gradients all around the point decide, and the whole check looks at those."""
        self._referrals += 1
        if self._referrals <= REFERRALS and np.isfinite(spot.x).all():
            with suppress(Outside):
                faults = CHECKS[mode](spot.here, self.settings).outcome.faults
                if {fault.port.path for fault in faults} & {site.port.path for site in way}:
                    return found
        return found.undecided("it differs from the slope along this entry, but that was not confirmed at this tie")

    def confirmed(self, spot: Spot, mode: str, ways: Sequence[Way], way: Way, claim: float, found: Judged) -> Judged:
        """What is left of a disagreement along `way`, one of the point's `ways`."""
        assert found.slope is not None
        finite, plain = math.isfinite(claim), found.ground is Ground.SLOPE and not spot.is_projected(way)
        gap = abs(claim - found.slope.value) if finite else math.inf
        if plain and not finite and not self._is_smooth(spot, ways):
            return found.undecided("f is not smooth, or too steep, in another entry")
        if not finite and self._jumps(spot):
            return found.undecided("an output of f jumps here, so its gradient is a convention")
        if finite and self._cancels(spot, mode, way, gap):
            return replace(found, status=Status.IMPRECISE, detail="their derivatives cancel, and leave this rounding")
        if plain and finite and self._is_rounding(spot, mode, way, gap):
            return replace(found, status=Status.IMPRECISE, detail="rounding the inputs changes it by more than this")
        if plain and is_borne_out(spot, mode, way, found.slope.value, gap):
            return found
        if is_rounded_away(spot, way, claim):
            return found.undecided("rounding inside f hides a part of its slope, which a float64 run has")
        if found.ground is Ground.SLOPE and hides_structure(spot, way):
            return found.undecided("f may change on a finer scale than any step here resolves")
        if plain and not (finite and spot.is_tied(way)):
            return found
        if finite and self._may_be_a_mix(spot, mode, way, claim, gap):
            return replace(found.undecided("at this tie it may be a mix of nearby gradients"), ground=Ground.KINK)
        return self._referred(spot, mode, way, found)
