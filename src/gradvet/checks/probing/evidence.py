"""What the probes of a rung say: which cells are suspect, and how large an error could still hide."""

import math
from collections.abc import Sequence

import numpy as np

from ...formats import FLOAT64
from ...measure.cells import Host
from ...measure.rungs import Rung
from ..inquiry import Inquiry
from . import power

# However many probes there are, confirming an error takes this many standard deviations of one of them: the first for
# one entry, and the second where a direction can line up with the error over many.
ALONE, TOGETHER = 2.8, 2.0
MANY = 64
FEW_ENTRIES = 8
ONE_KINK, ONE_JUMP = 3.2, 4.6  # the deviations that one of these can add to every probe of a cell
ONE_SIDED = 4.0  # a probe whose entries all have one sign shows an error that sums to zero this much less


def variance(inquiry: Inquiry, rung: Rung) -> Host:
    """By cell, the variance of a residual if the gradient is right."""
    ports, state = rung.patch.ports, (len(rung.probes), inquiry.noise.version)
    if rung.judged is not None and rung.judged[0] == state:
        return rung.judged[1]
    noise = max(inquiry.noise.backward(port, inquiry.standard) for port in ports)
    # Residuals so small that even an accepted error would have given larger ones need no looking into.
    accepted = max(inquiry.rtol, inquiry.standard.rounding) / power.factor(len(rung.probes))
    spread = np.maximum(rung.floor, rung.scatter) + (noise**2 + accepted**2 / len(ports)) * rung.size
    rung.judged = state, np.where(rung.count > 0, np.maximum(spread, FLOAT64.least), np.inf)
    return rung.judged[1]


def _threshold(rung: Rung, count: float | Host) -> float | Host:
    """The mean square residual, in variances, above which one cell is suspect. Among many, some lie next to a kink."""
    cells = rung.patch.cells.count
    high = power.high(np.maximum(count, 1), cells)
    if rung.patch.entries < FEW_ENTRIES:
        high = np.maximum(high, ONE_JUMP**2 * rung.too_rough)
    return high if cells < MANY else np.maximum(high, ONE_KINK**2 * (rung.scatter > 1.5 * rung.floor))


def suspects(inquiry: Inquiry, rung: Rung) -> Host:
    """The cells whose residuals are too large. If only their sum is, that is all that have a value."""
    valid = (rung.count > 0) & ~rung.excused
    if len(rung.patch.ports) == 1:
        valid &= rung.patch.least > 0
    expected = variance(inquiry, rung)
    found = valid & (rung.square > expected * _threshold(rung, rung.count))
    if len(expected) == 1 or found.any() or not valid.any():
        return found
    if rung.patch.entries < FEW_ENTRIES and (valid & ~rung.too_rough).any():
        valid &= ~rung.too_rough
    ratios, shares = (rung.square / expected)[valid], expected[valid] / expected[valid].sum()
    counts = rung.count[valid]
    if ratios.mean() > power.high(counts.sum()) or ratios @ shares > power.high(1 / (shares**2 / counts).sum()):
        return valid
    return found


def deviation(inquiry: Inquiry, rung: Rung) -> Host:
    """By cell, or by input for several: the error that moves a residual by one deviation. Zero where nothing is moved.

    A disagreement that was not confirmed counts as noise, so the resolution is never finer than it.
    """
    level = np.sqrt(np.maximum(variance(inquiry, rung), rung.square))
    return np.where(rung.patch.least > 0, level / rung.reach, 0.0)


def bounds(inquiry: Inquiry, rung: Rung, count: float | None = None) -> Host:
    """By cell, or by input for several: the error that would have been found, with `count` probes or those made."""
    entries, probes = rung.patch.entries, rung.count if count is None else count
    margin = np.maximum(np.sqrt(_threshold(rung, probes) / power.low(probes)), TOGETHER if entries >= MANY else ALONE)
    if entries == 1:  # each probe moves the entry by at least 0.5/RMS of the reach
        margin = np.minimum(margin, 2.5 * power.SUSPECT)
    elif rung.inward is not None:
        margin = margin * ONE_SIDED
    return np.where(rung.patch.least > 0, deviation(inquiry, rung) * margin, 0.0)


def combined(alone: Host, deviations: Host, counts: Host) -> float:
    """The bound for a whole input from those of its cells: an error may lie in the worst one, or be spread over all."""
    top = float(deviations.max())
    if len(alone) == 1 or not 0 < top < math.inf:
        return float(alone.max())
    squares = (deviations / top) ** 2
    degrees = squares.sum() ** 2 / (squares**2 / np.maximum(counts, 1)).sum()
    margin = max(power.factor(max(min(int(degrees), 256), 1)), TOGETHER if degrees >= MANY else ALONE)
    return max(float(alone.max()), min(margin * top * math.sqrt(squares.sum()), float(np.linalg.norm(alone))))


def best(inquiry: Inquiry, rungs: Sequence[Rung]) -> tuple[Host, Host, Host]:
    """By cell, over all rungs: the best bound, and the deviation and the number of probes that go with it."""
    table = np.array([bounds(inquiry, rung) for rung in rungs])
    choice, cells = table.argmin(0), np.arange(table.shape[1])
    deviations = np.array([deviation(inquiry, rung) for rung in rungs])
    counts = np.array([np.broadcast_to(rung.count, cells.shape) for rung in rungs])
    return table[choice, cells], deviations[choice, cells], counts[choice, cells]
