"""The textbook quotient of the outputs' sum, with that sum taken in three ways."""

import math

import numpy as np

from ..formats import FLOAT64, Format
from .cells import Host
from .columns import Columns
from .slopes import Method, ends


def _narrow_sum(values: Host, format: Format) -> float:
    """As frameworks sum: pairwise, and half precision in float32 with one rounding at the end."""
    mantissa, exponent = math.frexp(
        float(values.astype(np.float64 if format is FLOAT64 else np.float32, copy=False).sum())
    )
    total = float(np.ldexp(np.rint(mantissa * 2 / format.eps) * format.eps / 2, exponent))
    return total if abs(total) <= format.most else math.nan


def _terms(values: Host) -> list[float]:
    """A few numbers whose exact sum is that of `values`, which must be finite."""
    listed = values.tolist()
    terms: list[float] = []
    while rest := math.fsum(listed):
        terms.append(rest)
        listed.append(-rest)
    return terms


class Sums:
    """The outputs' sum at the given point, and at points where few of the outputs may have changed."""

    def __init__(self, columns: Columns) -> None:
        self.columns = columns
        self._format = max((port.format for port in columns.subject.outputs), key=lambda each: each.eps)
        self._terms = _terms(columns.y) if math.isfinite(columns.y.sum(dtype=np.float64)) else None
        self._here = self._of(columns.y)

    def _exact(self, y: Host) -> float:
        given = self.columns.y
        changed = np.flatnonzero(y != given)
        if self._terms is None or 2 * len(changed) > len(y):
            return math.fsum(y.tolist())
        return math.fsum([*self._terms, *(-given[changed]).tolist(), *y[changed].tolist()])

    def _of(self, y: Host) -> tuple[float, float, float]:
        """In the coarsest dtype of the outputs, in float64, and in float64 with exact compensation."""
        plain = float(y.sum(dtype=np.float64))
        if not math.isfinite(plain):
            return math.nan, math.nan, math.nan
        return _narrow_sum(y, self._format), plain, self._exact(y)

    def _moved(self, place: int, value: float) -> tuple[float, float, float]:
        return self._here if value == self.columns.x[place] else self._of(self.columns.moved([(place, value)])[0])

    def quotients(self, places: Host, step: float, method: Method) -> Host:
        """One row per place, and one column per way of summing. NaN where the step is lost, or leaves the domain."""
        values = ends(self.columns, places, np.full(len(places), step), method)
        high, low = (list(map(self._moved, places.tolist(), side)) for side in values.T.tolist())
        return np.subtract(high, low) / (values[:, :1] - values[:, 1:])
