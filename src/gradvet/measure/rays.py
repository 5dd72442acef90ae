"""The slope of a weighted sum of outputs along a few entries, at a point of any magnitude.

The sums are made on the host in float64, and the entries that do not move keep their bits: infinities, NaN and the
sign of zero.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..subject.subject import Outside, Subject
from ..terms import Vector
from ..vectors import host
from .cells import Host
from .precision import precision_of

SMOOTH = 0.1  # the most that the third and fourth differences may be of the first and second; a kink gives 1 or more
NOISE = 8.0  # rounding each value to nearest puts at most this many spacings into the fourth difference


def doubles(vector: Vector) -> Host:
    return host(vector).astype(np.float64)


@dataclass(frozen=True)
class Slope:
    """`error` bounds truncation and rounding, and `floor` rounding alone. `gross` is the slope with no cancellation."""

    step: float
    value: float
    error: float
    floor: float
    gross: float
    smooth: bool
    frozen: bool = False  # no output moved at all


@dataclass(frozen=True)
class Slopes:
    """What five values at one step give. A slope that needs a missing value is NaN, and not smooth."""

    central: Slope
    sides: tuple[Slope, Slope]


class Ray:
    """The function t -> `weights` · f(x + t·`direction`). `size` is the largest |x/direction| of the moved entries."""

    def __init__(self, subject: Subject, direction: Host, weights: Host) -> None:
        self.subject, self.direction, self.weights = subject, direction, weights
        self.precision = precision_of(subject)
        self._x, self._moved, self._watched = host(subject.x), np.flatnonzero(direction), np.flatnonzero(weights)
        self._u = weights[self._watched]
        self._y = doubles(host(subject.y)[self._watched])
        self.value = float(self._u @ self._y)
        self.size = float(np.abs(self._x[self._moved] / direction[self._moved]).max())
        self._known: dict[float, Slopes] = {}
        self._nearest: dict[float, list[Host]] = {}

    def point(self, t: float) -> Vector:
        moved = self._x.copy()
        moved[self._moved] += t * self.direction[self._moved]
        return self.subject.snap(self.subject.vector(moved), self.subject.everything)

    def _change(self, t: float) -> Host:
        try:
            return host(self.subject(self.point(t)))[self._watched] - self._y
        except Outside:
            return self._y * math.nan

    def _gross(self, changes: Host) -> float:
        return float(np.abs(self._u) @ np.abs(changes))

    def _slope(self, step: float, changes: list[Host], first: Host, bend: Host, rough: float) -> Slope:
        """`first` estimates the change over one step, `bend` is a second difference, and `rough` their error."""
        format, gross = self.precision.format, self._gross(first)
        reach = np.abs(self._y) + np.abs(changes).max(0)
        floor = self._gross(reach * format.eps + format.least) + gross * format.eps * self.size / step
        error = (rough + floor) / step
        smooth = math.isfinite(error) and rough <= SMOOTH * (gross + self._gross(bend)) + NOISE * floor
        frozen = not np.any(changes)
        return Slope(step, float(self._u @ first) / step, error, floor / step, gross / step, smooth, frozen)

    def _side(self, step: float, sign: int, near: Host, far: Host) -> Slope:
        return self._slope(step, [near, far], sign * (2 * near - far / 2), near * 0, self._gross(far - 2 * near))

    def glance(self, step: float) -> Slope:
        """From two evaluations, which `at` reuses. Truncation is not in its error, so it can refute nothing."""
        if step not in self._nearest:
            self._nearest[step] = [self._change(step), self._change(-step)]
        up, down = self._nearest[step]
        slope = self._slope(step, [up, down], (up - down) / 2, up * 0, 2 * self._gross(up + down))
        return replace(slope, error=slope.floor)

    def at(self, step: float) -> Slopes:
        """Four evaluations, made once for each step."""
        if step not in self._known:
            changes = self._nearest.get(step) or [self._change(step), self._change(-step)]
            changes = [*changes, self._change(2 * step), self._change(-2 * step)]
            up, down, far_up, far_down = changes
            third, fourth = far_up - far_down - 2 * (up - down), far_up + far_down - 4 * (up + down)
            rough = self._gross(third) + self._gross(fourth)
            central = self._slope(step, changes, (up - down) / 2 - third / 12, up + down, rough)
            sides = self._side(step, 1, up, far_up), self._side(step, -1, down, far_down)
            self._known[step] = Slopes(central, sides)
        return self._known[step]

    def ladder(self, scales: list[float]) -> list[float]:
        """Steps from an eighth of each scale down to a few spacings, longest first, no two in a simple ratio."""
        eps = self.precision.format.eps
        shares = [eps ** (k / 10) * (0.125 - 0.0037 * k) for k in range(8)] + [self.precision.step]
        steps = {scale * share for scale in scales for share in shares}
        return sorted((step for step in steps if step >= 2 * eps * self.size and step > 0), reverse=True)
