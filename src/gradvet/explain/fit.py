"""How well a theory of the error predicts the probes."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ..measure.cells import Host
from ..terms import Cause, Vector
from .entry import Entry
from .gauge import Gauge
from .residuals import Probe, is_noise

LEFT_OVER = 1e-2  # the share of the squared error that a theory may leave unexplained, beyond noise
EXPLAINED = 4.0  # what a theory explains must be this many times what it leaves, in squared scores
ROUGHLY = 0.25  # the share by which one entry's error may miss the prediction: a fitted factor is uncertain too
DEVIATIONS = 4.0  # within which a measured factor is taken to be a known one

Predict = Callable[[Probe], Host]
"""A theory's residuals, by cell."""


@dataclass(frozen=True)
class Theory:
    """`gain` is the true gradient's size over the claimed one's. `error` is their difference, where that is known."""

    cause: Cause
    detail: str
    predict: Predict
    error: Vector | None = None
    gain: float = 1.0
    fitted: bool = False
    any_gain: bool = False  # its factor has no name, so any gradient of one entry would fit it
    summed: bool = False  # it predicts the sum of the cells alone

    def allows(self, entry: Entry, gauge: Gauge) -> bool:
        """Whether one entry, measured by itself, is as wrong as predicted."""
        assert self.error is not None
        predicted = float(self.error[entry.place]) / gauge.claim.unit
        rounding = gauge.rounding * abs(entry.numeric)
        leeway = DEVIATIONS * (entry.uncertainty + rounding) + ROUGHLY * abs(predicted) * min(abs(self.gain), 1.0)
        return abs(entry.numeric - entry.analytic - predicted) <= leeway


@dataclass(frozen=True)
class Fit:
    """Sums of squared scores. `predictions` holds the terms of `explained`, by probe."""

    theory: Theory
    misfit: float
    explained: float
    measured: float
    degrees: int
    predictions: list[Host]

    @property
    def stands(self) -> bool:
        """A gradient that is huge garbage is nearly all explained by a factor, so the truth's own size counts too."""
        return is_noise(self.misfit, self.degrees) or self.misfit < LEFT_OVER * min(self.explained, self.measured)

    def is_shown(self, odds: float, tests: Iterable[int]) -> bool:
        """A prediction that is z times what the theory leaves over comes true by chance about 2 times in z."""
        leeway = 4 * max(self.misfit / max(self.degrees, 1), 1.0)
        found = sum(float(np.log(np.maximum(self.predictions[i] / leeway, 1.0)).sum()) / 2 for i in tests)
        return found >= odds and self.explained > EXPLAINED * self.misfit + DEVIATIONS**2


def fit(theory: Theory, probes: Sequence[Probe]) -> Fit:
    sums, degrees, explained = np.zeros(3), 0, []
    for probe in probes:
        values = [theory.predict(probe), probe.residual, probe.numeric, probe.variance(theory.gain)]
        if theory.summed:
            values = [each.sum(keepdims=True) for each in values]
        elif not (told := probe.live & (probe.telling | (values[0] != 0))).all():
            values = [each[told] for each in values]
        predicted, residual, numeric, variance = values
        explained.append(predicted**2 / variance)
        sums += ((residual - predicted) ** 2 / variance).sum(), explained[-1].sum(), (numeric**2 / variance).sum()
        degrees += len(variance)
    misfit, total, measured = sums.tolist()
    return Fit(theory, misfit, total, measured, degrees, explained)


def regress(probes: Sequence[Probe], regressor: Predict, gain: float = 1.0) -> tuple[float, float]:
    """The multiple of `regressor` that is nearest the residuals, and its standard deviation."""
    across = square = 0.0
    for probe in probes:
        values = regressor(probe)
        weighted = np.where(probe.live, values / probe.variance(gain), 0.0)
        across, square = across + float(weighted @ probe.residual), square + float(weighted @ values)
    return (across / square, square**-0.5) if 0 < square < math.inf else (0.0, math.inf)
