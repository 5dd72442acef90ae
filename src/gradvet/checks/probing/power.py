"""When residuals are suspect, and which errors they would have shown. K probes of one cell sum to a χ² of K degrees."""

import math
from functools import cache

import numpy as np

from ...measure.cells import Host

SUSPECT = 3.1  # normal deviations at which residuals are looked into: 1 time in 1000 for nothing, which costs only time
CERTAIN = 4.3  # the same for a decision: 1 in 100,000
MISS = 0.005  # the chance that random probes miss an error; confirming it has the other half of the promised 1%
MISS_DEVIATIONS = 2.58
MISCALIBRATION = 1.8  # kinks make the true variance up to this many times the estimate


def _quantile(degrees: float | Host, deviations: float) -> float | Host:
    """Of χ²/K, by Wilson and Hilferty: its cube root is nearly normal."""
    return (1 - 2 / (9 * degrees) + deviations * (2 / (9 * degrees)) ** 0.5) ** 3


def high(degrees: float | Host, cells: float = 1, deviations: float = SUSPECT) -> float | Host:
    """The mean square, in variances, above which the worst of `cells` cells is suspect."""
    return np.maximum(_quantile(degrees, math.sqrt(deviations**2 + 2 * math.log(cells))), MISCALIBRATION)


@cache
def _lows() -> Host:
    """The MISS quantile of χ²/K by K. For small K it comes from P(χ² ≤ x) ≤ (x/2)^(K/2) / Γ(K/2 + 1)."""
    counts = np.arange(1, 257)
    bounds = [2 / k * math.exp(2 / k * (math.log(MISS) + math.lgamma(k / 2 + 1))) for k in range(1, 257)]
    return np.concatenate([[0.0], np.maximum(bounds, _quantile(counts, -MISS_DEVIATIONS))])


def low(degrees: float | Host) -> float | Host:
    """The share of its expected mean square that an error shows in all but MISS of runs."""
    return _lows()[np.minimum(degrees, 256).astype(np.intp)]


@cache
def factor(degrees: int) -> float:
    """The error, in standard deviations of one probe, that this many probes find suspect in all but MISS of runs."""
    return math.sqrt(high(degrees) / low(degrees))
