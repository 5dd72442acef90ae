"""What one probe of a wrong derivative shows, cell by cell, and whether that is more than noise."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from types import EllipsisType

import numpy as np

from ..checks.probing import power
from ..measure.cells import Host
from ..terms import Vector
from ..vectors import sample

TINY = 1e-300  # keeps a variance above zero
SLACK = 2.0  # a variance that was estimated from five values may be short by this factor


def middle(values: Host) -> float:
    """The median of those values that are positive and finite, or zero."""
    for some in (sample(values), values):
        if len(some := some[(some > 0) & (some < math.inf)]):
            return float(np.partition(some, len(some) // 2)[len(some) // 2])
    return 0.0


@dataclass(frozen=True)
class Probe:
    """The changes along `dx`, by cell. A cell that was not moved, or has no value, holds zeros and is not `live`."""

    dx: Vector
    step: float
    live: Host
    analytic: Host
    numeric: Host
    size: Host  # the variance of `analytic` over random signs
    noise: Host  # the variance of `numeric`
    rounding: float  # the relative standard deviation of one entry of the gradient
    rough: bool = False  # a shorter step would have less noise
    cells: Host | EllipsisType = ...  # those that the values are of

    @cached_property
    def count(self) -> int:
        return int(self.live.sum())

    @cached_property
    def telling(self) -> Host:
        """The cells in which anything changed, or was claimed to."""
        return (self.size > 0) | (self.numeric != 0)

    @cached_property
    def residual(self) -> Host:
        return self.numeric - self.analytic

    @cached_property
    def _variances(self) -> tuple[Host, Host]:
        """An entry that cancels to nearly nothing has the rounding error of a typical one."""
        measured = self.noise + (self.rounding * self.numeric) ** 2 + TINY
        return measured, self.rounding**2 * (self.size + self.size.sum() / max(self.count, 1))

    def within(self, cells: Host) -> "Probe":
        """The values of the chosen cells alone."""
        names = ("live", "analytic", "numeric", "size", "noise")
        return replace(self, cells=cells, **{name: getattr(self, name)[cells] for name in names})

    def variance(self, gain: float = 1.0) -> Host:
        """Of `numeric − gain · analytic`, where that is zero but for noise."""
        return self._variances[0] + gain**2 * self._variances[1]

    @cached_property
    def scores(self) -> Host:
        """The squared residuals, in variances."""
        return np.minimum(self.residual**2 / self.variance(), 1e30)

    def excusing(self, share: float) -> Host:
        """The scores, were the gradient's rounding error as large as this."""
        return self.residual**2 / self.variance(share / self.rounding) if share > self.rounding else self.scores


def is_noise(squares: float, degrees: float) -> bool:
    """Whether a sum of squared scores is one that noise gives."""
    return degrees == 0 or squares <= SLACK * degrees * float(power.high(degrees))


def is_quiet(probes: list[Probe], cells: Host | bool = True, excused: float = 0.0) -> bool:
    """Whether the chosen cells' residuals are noise, together and each by itself, beside a relative error `excused`."""
    scores = np.concatenate([probe.excusing(excused)[probe.telling & cells] for probe in probes])
    return is_noise(float(scores.sum()), len(scores)) and not (scores > 4 * threshold(len(scores))).any()


def threshold(cells: int) -> float:
    """The squared score from which the worst of so many cells is wrong: 5 deviations for one, and 9 for a million."""
    return 25 + 4 * math.log(max(cells, 1))
