"""The slopes of single entries with their error bars: plain difference quotients, and polynomial fits."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from .cells import Host
from .columns import Columns
from .noise import RAY
from .stencil import ROUNDING

SIGMAS = 4.0  # standard deviations of noise in an error bar
MARGIN = 5.0  # on the estimated fifth Taylor term, which is exact for a pole and 1.5 times too large for exp
BIASED = 3.0  # times the noise in an error bar, beyond which its bias is the function's shape and not that noise
ROUGH = 2.0  # the most that term is taken to be, over the fourth or third: at a kink the bar then spans both slopes
CONE = 1.5  # a cone's bend over its quotient is at least this; at a jump or a ramp's foot they are equal
FURTHER = 4.0  # the second step at which a bend is read, over the first: a parabola's grows as much
ALIKE = 1.8  # a cone's two bends differ by less than this factor; those of |x|^1.5 differ by 2


class Method(StrEnum):
    CENTRAL = "central"
    FORWARD = "forward"
    BACKWARD = "backward"


# A fit's points, in steps. They have no simple ratios, so neither a period of f nor a staircase looks smooth.
NODES = {
    Method.CENTRAL: np.array([1.0, -1.0, 2.1683, -2.1683]),
    Method.FORWARD: np.array([0.5, 1.0842, 1.6513, 2.1429]),
    Method.BACKWARD: np.array([-0.5, -1.0842, -1.6513, -2.1429]),
}
# The upper and the lower point of the textbook quotient, in steps.
ENDS = {
    Method.CENTRAL: np.array([1.0, -1.0]),
    Method.FORWARD: np.array([1.0, 0.0]),
    Method.BACKWARD: np.array([0.0, -1.0]),
}


@dataclass
class Slopes:
    """One row per place. The error bar has two parts: `noise` grows as the step shrinks, and `bias` shrinks with it.

    Where nothing could be measured, the value is NaN and the bias infinite.
    """

    value: Host
    noise: Host
    bias: Host
    bend: Host | None = None  # of a central quotient: how far the slope of each side lies from it

    def __post_init__(self) -> None:
        if not (valid := np.isfinite(self.value + self.noise + self.bias)).all():
            self.value = np.where(valid, self.value, np.nan)
            self.noise, self.bias = np.where(valid, self.noise, 0.0), np.where(valid, self.bias, np.inf)

    @property
    def error(self) -> Host:
        return self.noise + self.bias

    def take(self, rows: Host, other: "Slopes", where: Host) -> None:
        """Put the marked values of `other` into `rows`."""
        for mine, theirs in ((self.value, other.value), (self.noise, other.noise), (self.bias, other.bias)):
            mine[rows] = np.where(where, theirs, mine[rows])


def _sigma(columns: Columns, places: Host, change: Host) -> Host:
    """The noise in one value of f: as measured at the given point, and from rounding a change of this size."""
    return columns.sigma[columns.cell[places]] + change * (ROUNDING * columns.precision.format.eps)


def _hidden_grain(columns: Columns, places: Host, slope: Host, changes: Host) -> Host | None:
    """The noise of outputs that stood still along the noise's ray and yet have a slope: they are rounded inside f.

    That rounding is as coarse as the change that the ray missed, or as the power of two that divides all the changes.
    """
    if not (still := columns.still[columns.cell[places]] & (slope != 0)).any():
        return None
    mantissas, exponents = np.frexp(np.nan_to_num(changes))
    bits = np.ldexp(mantissas, 53).astype(np.int64)
    divisor = np.where(bits == 0, np.inf, np.ldexp(bits & -bits, exponents - 53)).min(1)
    missed = np.abs(slope * columns.x[places, None]) * (RAY[-1] * columns.precision.nudge)
    grain = np.maximum(missed, ROUNDING * divisor)
    return np.where(still & (grain > 2 * SIGMAS * columns.sigma[columns.cell[places]]), grain, 0.0)


def ends(columns: Columns, places: Host, step: Host, method: Method) -> Host:
    """By rows, the upper and the lower value that each entry takes in the textbook formula."""
    return columns.reached(places, step[:, None] * ENDS[method])


def quotient(columns: Columns, places: Host, step: Host, method: Method) -> Slopes:
    """The textbook formula, over the displacement that happened. It shows nothing of its bias, which is left at 0."""
    values, signs = ends(columns, places, step, method), ENDS[method]
    changes = columns.changes(places, values[:, signs != 0])
    rise, run = signs[signs != 0] @ changes, values[:, :1] - values[:, 1:]
    noise = _sigma(columns, places, np.abs(rise)) * (SIGMAS * 2**0.5 / run)
    return Slopes(rise / run, noise, np.zeros(rise.shape), np.abs(changes.sum(1)) / run if signs.all() else None)


def cones(columns: Columns, places: Host, step: Host, found: Slopes, least: Host) -> Host:
    """For a scalar's central quotients, the slope of the sides where f is a cone steeper than `least`, and else 0.

    A quotient across a cone's tip is near zero wherever the tip lies. Its bend is the same at a longer step.
    """
    steepness = np.zeros(len(places))
    if found.bend is not None:
        bend = found.bend[:, 0]
        if (
            rows := np.flatnonzero(bend > np.maximum(least, CONE * np.abs(found.value[:, 0]) + found.noise[:, 0]))
        ).size:
            far = quotient(columns, places[rows], step[rows] * FURTHER, Method.CENTRAL).bend
            assert far is not None
            steepness[rows] = np.where(np.abs(np.log(far[:, 0] / bend[rows])) < np.log(ALIKE), bend[rows], 0.0)
    return steepness


def fit(columns: Columns, places: Host, step: Host, method: Method) -> Slopes:
    """The slope of the quartic through the given point and four more.

    With Taylor terms c₁, c₂, ... for one step, it errs by c₅ times the product of the nodes. c₅ is extrapolated from
    the rate at which the even terms fall off, and the odd ones.
    """
    x, step = columns.x[places, None], step[:, None]
    values = columns.reached(places, step * NODES[method])
    changes, nodes = columns.changes(places, values), (values - x) / step
    if (overflown := ~np.isfinite(nodes).all(1)).any():
        changes[overflown], nodes[overflown] = np.nan, NODES[method]
    weights = np.linalg.inv(nodes[:, :, None].repeat(4, 2).cumprod(2))
    terms, first = weights @ changes, weights[:, 0]
    value = terms[:, 0] / step
    c1, c2, c3, c4 = np.abs(terms, out=terms).swapaxes(0, 1)
    even = np.fmin(MARGIN * np.sqrt(c4 / c2), ROUGH)
    odd = np.fmin(MARGIN * np.fmin(c3 / c1, (c3 / c2) ** 2), ROUGH)
    sigma = _sigma(columns, places, 4 * c1 + c2 * (4 + 4 * np.abs(x) / step))  # the slope at the nodes rounds x too
    if (grain := _hidden_grain(columns, places, value, changes)) is not None:
        even, sigma = np.where(grain > 0, ROUGH, even), sigma + grain
    gain = np.sqrt((first * first).sum(1) + first.sum(1) ** 2)[:, None]
    return Slopes(
        value, sigma * (SIGMAS * gain / step), (c4 * even + c3 * odd) * (np.abs(nodes.prod(1))[:, None] / step)
    )


def against(rough: Slopes, sharp: Slopes) -> Slopes:
    """`rough`, with the error bar that its distance from a better estimate shows."""
    return Slopes(rough.value, sharp.noise, sharp.bias + np.abs(rough.value - sharp.value))
