"""The same quantity on two sides, and how their difference behaves where only the roundings change."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..subject.pair import Pair
from ..subject.subject import Outside, Subject
from ..terms import Vector
from .cells import Host
from .neighbours import RESCALE
from .precision import Precision, precision_of
from .rays import doubles

NEAR = 4  # pairs of opposite points a few roundings away; each crosses a kink within rounding's reach 9 times in 10
FAR = 4  # pairs of opposite points at which every rounding falls differently
MARGIN = 12  # on an estimate of the noise that has only a few degrees of freedom
ROUND = 64.0  # multiples of a half up to this may be a function's own thresholds, as 6 is for relu6

Quantity = Callable[[Subject, Vector, float], Host]
"""A value or a derivative at a point. The factor scales the cotangent or tangent, and is divided out again."""


def coarser(pair: Pair) -> Precision:
    return max(map(precision_of, pair), key=lambda precision: precision.format.eps)


def near_step(precision: Precision) -> float:
    """Moves each entry by one to four spacings."""
    return (2 if precision.half else 4) * precision.format.eps


def far_step(precision: Precision) -> float:
    """Also changes the roundings of a function that computes in the next coarser format inside."""
    return 2 * near_step(precision) if precision.half else 2.0**-9 if precision.format.eps > 1e-10 else 2.0**-20


@dataclass(frozen=True)
class Rounding:
    """By entry, what is known of the difference between the two sides."""

    noise: Host  # its standard deviation from point to point
    lasting: Host  # how much of it stays at all near points
    sway: Host  # how far either side itself moves at those: a kink within rounding's reach moves it much
    wander: Host  # by side, how far it moves at the far points


class Jitters:
    """Factors on the inputs that all quantities of a pair share. Zeros, infinities and NaN stay as they are."""

    def __init__(self, pair: Pair, seed: int) -> None:
        self.pair, self.precision, self._seed = pair, coarser(pair), seed
        self.x = doubles(pair.own.x)

    def _signed(self, size: int, index: int) -> Host:
        centred = np.random.default_rng([self._seed, index]).random(size) - 0.5
        return centred + np.copysign(0.5, centred)

    def _points(self, shift: Host) -> list[Vector]:
        """One for each side. Parameters whose values differ between the sides keep their own."""
        own = self.pair.own
        point = self.pair.rounded(own.snap(own.vector(self.x * (1 + shift)), own.everything))
        point = np.where(np.isfinite(point), point, self.x)
        return [side.vector(np.where(doubles(side.x) == self.x, point, doubles(side.x))) for side in self.pair]

    @cached_property
    def _levels(self) -> Host:
        return np.unique(np.abs(self.x), return_inverse=True)[1]

    def near(self, index: int) -> list[Vector]:
        """Ties stay ties, and round numbers stay put, so a convention shows at these points as at the given one."""
        shift = self._signed(len(self.x), index // 2)[self._levels] * (-1) ** index * near_step(self.precision)
        return self._points(np.where((np.abs(self.x) <= ROUND) & (self.x % 0.5 == 0), 0.0, shift))

    def far(self, index: int) -> list[Vector]:
        return self._points(self._signed(len(self.x), NEAR + index // 2) * (-1) ** index * far_step(self.precision))


class Gap:
    """One quantity, as `own` and `other`. The jittered points are evaluated only if `rounding` is asked for."""

    def __init__(self, jitters: Jitters, quantity: Quantity) -> None:
        self.jitters, self.quantity = jitters, quantity
        self.own, self.other = (quantity(side, side.x, 1.0) for side in jitters.pair)
        self.difference = finite(self.own - self.other)

    def _at(self, points: list[Vector], factor: float) -> tuple[Host, Host]:
        own, other = (self.quantity(side, x, factor) for side, x in zip(self.jitters.pair, points, strict=True))
        return own, other

    @cached_property
    def rounding(self) -> Rounding:
        lasting, sway = np.abs(self.difference), np.zeros(len(self.own))
        for index in range(2 * NEAR):
            with suppress(Outside):
                own, other = self._at(self.jitters.near(index), 1.0)
                lasting = np.fmin(lasting, np.maximum((own - other) * np.sign(self.difference), 0.0))
                sway = np.maximum(sway, finite(np.maximum(np.abs(own - self.own), np.abs(other - self.other))))
        far, wander = [], np.zeros((2, len(self.own)))
        for index in range(2 * FAR):
            with suppress(Outside):
                own, other = self._at(self.jitters.far(index), RESCALE ** (index % 3))
                far.append((finite(own - other), finite(other)))
                wander = np.maximum(wander, finite(np.abs([own - self.own, other - self.other])))
        if len(far) < 2:
            return Rounding(sway * 0, lasting, sway, wander)
        gaps, others = np.array(far).swapaxes(0, 1)
        return Rounding(_noise(gaps, others, trimmed=self.jitters.precision.half), lasting, sway, wander)


def _noise(gaps: Host, others: Host, *, trimmed: bool) -> Host:
    """A real error changes from point to point too, but smoothly, so that it cancels in a pair, or in proportion."""
    noise = _deviation(gaps, trimmed=trimmed)
    if len(gaps) < 2 * FAR:
        return noise
    shape = finite(others / np.abs(others).max(0))
    unexplained = gaps - shape * finite((gaps * shape).sum(0) / (shape * shape).sum(0))
    smooth = (_deviation(rest, trimmed=False) for rest in (gaps[::2] / 2 + gaps[1::2] / 2, unexplained))
    return np.minimum(noise, MARGIN * np.minimum(*smooth))


def _deviation(samples: Host, *, trimmed: bool) -> Host:
    """By column. In half precision the sides often part at a kink, which is not noise, so the farthest is left out."""
    offsets = np.sort(np.abs(samples - np.median(samples, 0)), 0)[: -1 if trimmed else None]
    return offsets[-1] * finite(np.sqrt(((offsets / offsets[-1]) ** 2).sum(0) / (len(offsets) - 1 or 1)))


def finite(values: Host) -> Host:
    return np.where(np.isfinite(values), values, 0.0)
