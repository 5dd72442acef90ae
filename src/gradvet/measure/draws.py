"""Random directions and cotangents."""

from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np

from ..subject.subject import Subject
from ..terms import Vector

RMS = (7 / 12) ** 0.5  # of a size that is uniform in [0.5, 1]

# A long draw repeats a short one, which costs nothing and is the same on every device. The periods are primes, so no
# axis lines up with them, and successive draws have different ones, so no error is orthogonal to all of them.
PERIODS = (16381, 16369, 16363, 16361, 16349, 16339, 16333, 16319)


@dataclass(frozen=True)
class Draw:
    """A random vector, small enough to keep."""

    period: np.ndarray[Any, Any]
    size: int

    def vector(self, subject: Subject) -> Vector:
        period = subject.vector(self.period)
        if len(self.period) == self.size:
            return period
        return subject.xp.tile(period, (-(-self.size // len(self.period)),))[: self.size]


class Draws:
    def __init__(self, seed: int) -> None:
        self.generator = np.random.default_rng(seed)
        self._periods = cycle(PERIODS)

    def signed(self, size: int) -> Draw:
        """Random signs, and sizes in [0.5, 1], so that no entry can hide behind a small one."""
        centred = self.generator.random(min(size, next(self._periods))) - 0.5
        return Draw(centred + np.copysign(0.5, centred), size)
