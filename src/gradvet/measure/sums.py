"""The textbook quotient of the outputs' sum, with that sum taken in three ways."""

import math

import numpy as np

from ..formats import FLOAT64, Format
from ..subject.subject import Subject
from .cells import Host
from .columns import Columns
from .slopes import Method, ends


def _narrow_sum(values: Host, format: Format) -> float:
    """As frameworks sum: pairwise, and half precision in float32 with one rounding at the end."""
    mantissa, exponent = math.frexp(float(values.astype(np.float64 if format is FLOAT64 else np.float32).sum()))
    total = float(np.ldexp(np.rint(mantissa * 2 / format.eps) * format.eps / 2, exponent))
    return total if abs(total) <= format.most else math.nan


def sums(subject: Subject, y: Host) -> tuple[float, float, float]:
    """In the coarsest dtype of the outputs, in float64, and in float64 with exact compensation."""
    plain = float(y.sum(dtype=np.float64))
    if not math.isfinite(plain):
        return math.nan, math.nan, math.nan
    format = max((port.format for port in subject.outputs), key=lambda each: each.eps)
    return _narrow_sum(y, format), plain, math.fsum(y.tolist())


def quotients(columns: Columns, places: Host, step: float, method: Method) -> Host:
    """One row per place, and one column per way of summing. NaN where the step is lost, or leaves the domain."""
    subject, values = columns.subject, ends(columns, places, np.full(len(places), step), method)
    here = sums(subject, columns.y)

    def total(place: int, value: float) -> tuple[float, float, float]:
        return here if value == columns.x[place] else sums(subject, columns.moved([(place, value)])[0])

    high, low = (list(map(total, places.tolist(), side)) for side in values.T.tolist())
    return np.subtract(high, low) / (values[:, :1] - values[:, 1:])
