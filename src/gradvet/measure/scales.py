"""How far to move each entry of an input for a step of 1."""

from enum import Enum, auto
from functools import cached_property

import numpy as np

from ..subject.domain import Domain
from ..subject.port import Port
from ..subject.subject import Subject
from ..terms import Vector
from ..vectors import at_least, indicator, peak, sample
from .precision import Precision

MEDIAN_TO_RMS = 1.48  # for normal entries
SMALL = 1 / 16  # an input below this size may be small by accident, in a function whose scale is 1
SCATTER = (
    1e-3  # the smallest of n entries of one scale is near 1/n of the rest; below this share of that, it has its own
)


class Scale(Enum):
    TYPICAL = auto()  # an entry's own size, but at least the input's typical one
    OWN = auto()  # an entry's own size: respects mixed magnitudes, and a domain that ends at zero
    UNIT = auto()  # at least 1, even if that leaves a bounded domain on one side


class Scales:
    """The scales of one input. An entry that is not finite has scale 0: it is never moved."""

    def __init__(self, subject: Subject, port: Port) -> None:
        self._xp = subject.xp
        self._domain = subject.domains.get(port.path, Domain())
        self._finest = port.format.least / port.format.eps
        x = subject.x[port.span]
        self.movable = (
            None
            if subject.x_peak < port.format.endless or peak(x) < port.format.endless
            else abs(x) < port.format.endless
        )
        self._x = x if self.movable is None else subject.xp.where(self.movable, x, 0.0)
        sizes = np.sort(np.abs(sample(self._x)))
        self.all_zero = not sizes[-1] > 0 and not peak(self._x)
        self.unit = 1.0
        if not sizes[0] > 0:
            sizes = sizes[sizes > 0] if sizes[-1] > 0 else np.array([peak(self._x) or 1.0])
        middle = float(sizes[(len(sizes) - 1) // 2])
        self.typical = min(middle * MEDIAN_TO_RMS, float(sizes[-1]))
        self.mixed = float(sizes[0]) * len(sizes) < SCATTER * middle
        self._longest: Vector | None = None

    def shorten(self, longest: Vector, precision: Precision) -> None:
        """Hold each entry to a scale, as far as a nudge then still moves it."""
        least = at_least(abs(self._x) * (precision.shortest / precision.nudge), self._finest)
        self._longest = self._xp.maximum(longest, least)

    @property
    def choices(self) -> list[Scale]:
        return [
            Scale.TYPICAL,
            Scale.OWN,
            *([Scale.UNIT] if self.typical < SMALL * self.unit or self._domain.bounded else []),
        ]

    @property
    def plain(self) -> bool:
        """Whether no entry has a TYPICAL scale below `typical`."""
        return self.movable is None and self._longest is None and not self._domain.bounded

    @property
    def fixed(self) -> Vector | None:
        """Marks the entries whose two bounds are the same, if there are bounds by entry."""
        return None if isinstance(self._domain.low, float) else self._domain.low == self._domain.high

    @cached_property
    def inward(self) -> Vector:
        """±1 per entry, away from the nearer bound of the domain, or upward from zero and else towards it."""
        if self._domain.bounded:
            return 2 * indicator(self._x - self._domain.low <= self._domain.high - self._x, self._x) - 1
        return 2 * indicator(self._x <= 0, self._x) - 1

    def of(self, scale: Scale, *, bounded: bool = True) -> Vector:
        """If `bounded`, an entry's scale is no more than its distance from the domain's edge."""
        xp, sizes = self._xp, abs(self._x)
        if scale is Scale.OWN:
            sizes = xp.where(sizes > 0, at_least(sizes, self._finest), self.typical)
        else:
            sizes = at_least(sizes, self.typical if scale is Scale.TYPICAL else self.unit)
        if bounded and self._domain.bounded and scale is not Scale.UNIT:
            room = xp.minimum(self._x - self._domain.low, self._domain.high - self._x)
            width = self._domain.high - self._domain.low
            sizes = xp.where(room > 0, xp.minimum(sizes, room), xp.clip(sizes, None, width))
        if self._longest is not None:
            sizes = xp.minimum(sizes, self._longest)
        return sizes if self.movable is None else sizes * indicator(self.movable, sizes)
