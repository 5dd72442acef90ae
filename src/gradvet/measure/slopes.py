"""The slopes of single entries with their error bars: plain difference quotients, and fits whose step adapts."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from ..vectors import host
from .cells import Host
from .columns import Columns
from .neighbours import nudge
from .noise import RAY
from .scales import Scale
from .stencil import ROUNDING

SIGMAS = 4.0  # standard deviations of noise in an error bar
MARGIN = 5.0  # on the estimated fifth Taylor term, which is exact for a pole and 1.5 times too large for exp
ROUGH = 2.0  # the most that term is taken to be, over the fourth or third: at a kink the bar then spans both slopes
ATTEMPTS = 6  # steps that are tried after the first; together they span more than 20 orders of magnitude
LONGEST = 0.125  # relative to an entry's scale; the farthest point of a central fit lies at about twice this
ENOUGH = 5e-10  # a relative error bar that no further evaluation is spent on; the error is then near 1e-11
PILOT_FROM = 48  # evaluations per point of a fit, from which trying steps on two entries first pays
RETREAT = 256.0  # by which a step that left the domain shrinks


class Method(StrEnum):
    CENTRAL = "central"
    FORWARD = "forward"
    BACKWARD = "backward"


# A fit's points, in steps. They have no simple ratios, so neither a period of f nor a staircase looks smooth.
NODES = {
    Method.CENTRAL: (1.0, -1.0, 2.1683, -2.1683),
    Method.FORWARD: (0.5, 1.0842, 1.6513, 2.1429),
    Method.BACKWARD: (-0.5, -1.0842, -1.6513, -2.1429),
}


@dataclass
class Slopes:
    """One row per place. The error bar has two parts: `noise` grows as the step shrinks, and `bias` shrinks with it.

    Where nothing could be measured, the value is NaN and the bias infinite.
    """

    value: Host
    noise: Host
    bias: Host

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


def _shortest(columns: Columns, places: Host) -> Host:
    """The step at which all points of a fit are still distinct."""
    format = columns.port.format
    return 3 * np.maximum(np.abs(columns.x[places]) * format.eps, format.least)


def balanced(columns: Columns, places: Host, power: int, stretch: float = 1.0) -> Host:
    """The step at which the measured noise balances a truncation error of that power, if f is tame."""
    eps, cell = columns.precision.format.eps, columns.cell[places]
    swing, sigma = columns.swing[cell], columns.sigma.max(1)[cell]
    share = np.where(swing > sigma, np.maximum(sigma / swing, eps), eps)
    step = np.minimum(share ** (1 / (power + 1)) * stretch, LONGEST) * columns.scale[places]
    return np.maximum(step, _shortest(columns, places))


def _sigma(columns: Columns, places: Host, change: Host) -> Host:
    """The noise in one value of f: as measured at the given point, and from rounding a change of this size."""
    return columns.sigma[columns.cell[places]] + change * (ROUNDING * columns.precision.format.eps)


def _hidden_grain(columns: Columns, places: Host, slope: Host, changes: Host) -> Host | float:
    """The noise of outputs that stood still along the noise's ray and yet have a slope: they are rounded inside f.

    That rounding is as coarse as the change that the ray missed, or as the power of two that divides all the changes.
    """
    if not (still := columns.still[columns.cell[places]] & (slope != 0)).any():
        return 0.0
    mantissas, exponents = np.frexp(np.nan_to_num(changes))
    bits = np.ldexp(mantissas, 53).astype(np.int64)
    divisor = np.where(bits == 0, np.inf, np.ldexp(bits & -bits, exponents - 53)).min(1)
    missed = np.abs(slope * columns.x[places, None]) * (RAY[-1] * nudge(columns.precision))
    grain = np.maximum(missed, ROUNDING * divisor)
    return np.where(still & (grain > 2 * SIGMAS * columns.sigma[columns.cell[places]]), grain, 0.0)


def ends(columns: Columns, places: Host, step: Host, method: Method) -> tuple[Host, Host]:
    """The upper and the lower value that each entry takes in the textbook formula."""
    up, down = step * (method is not Method.BACKWARD), step * (method is not Method.FORWARD)
    return columns.reached(places, up), columns.reached(places, -down)


def quotient(columns: Columns, places: Host, step: Host, method: Method) -> Slopes:
    """The textbook formula, over the displacement that happened. It shows nothing of its bias, which is left at 0."""
    high, low = ends(columns, places, step, method)
    rise = 0.0 if method is Method.BACKWARD else columns.changes(places, high)
    fall = 0.0 if method is Method.FORWARD else columns.changes(places, low)
    run = (high - low)[:, None]
    value = (rise - fall) / run
    return Slopes(value, SIGMAS * 2**0.5 * _sigma(columns, places, np.abs(rise - fall)) / run, np.zeros_like(value))


def fit(columns: Columns, places: Host, step: Host, method: Method) -> Slopes:
    """The slope of the quartic through the given point and four more.

    With Taylor terms c₁, c₂, ... for one step, it errs by c₅ times the product of the nodes. c₅ is extrapolated from
    the rate at which the even terms fall off, and the odd ones.
    """
    values = [columns.reached(places, step * node) for node in NODES[method]]
    changes = np.stack([columns.changes(places, each) for each in values], 1)
    step = step[:, None]
    nodes = (np.stack(values, 1) - columns.x[places, None]) / step
    usable = np.isfinite(nodes).all(1, keepdims=True)
    nodes = np.where(usable, nodes, NODES[method])
    weights = np.linalg.inv(nodes[:, :, None] ** np.arange(1, 5))
    terms = weights @ changes
    value = np.where(usable, terms[:, 0], np.nan) / step
    c1, c2, c3, c4 = np.abs(terms).swapaxes(0, 1)
    grain = _hidden_grain(columns, places, value, changes)
    even = np.where(grain > 0, ROUGH, np.fmin(MARGIN * np.sqrt(c4 / c2), ROUGH))
    odd = np.fmin(MARGIN * np.fmin(c3 / c1, (c3 / c2) ** 2), ROUGH)
    gain = np.sqrt((weights[:, 0] ** 2).sum(1) + weights[:, 0].sum(1) ** 2)[:, None]
    rounded = 4 * (c1 + c2 * (1 + np.abs(columns.x[places, None]) / step))  # the slope at the nodes rounds x too
    noise = (_sigma(columns, places, rounded) + grain) * (SIGMAS * gain / step)
    return Slopes(value, noise, (c4 * even + c3 * odd) * (np.abs(nodes.prod(1, keepdims=True)) / step))


def _next_step(columns: Columns, places: Host, step: Host, found: Slopes, goal: Host) -> Host:
    """Shorter where the bias is too large, longer where the noise is, and the same where neither is."""
    noise, bias, scales = found.noise.max(1), found.bias.max(1), columns.scales
    lost = np.isinf(bias)
    own = np.where(columns.x[places] == 0, np.inf, np.abs(columns.x[places])) * columns.precision.format.eps**0.2
    shorter = np.where(lost, np.minimum(step / RETREAT, own), step / np.clip((bias / noise) ** 0.2 * 2, 2, RETREAT))
    widest = host(scales.of(Scale.UNIT))[places] if Scale.UNIT in scales.choices else columns.scale[places]
    usual = widest * columns.precision.format.eps**0.2  # the first step of an input that is not small by accident
    longer = np.minimum(np.maximum(step * np.clip(np.fmax(4 * noise / goal, 2), None, 16), usual), LONGEST * widest)
    chosen = np.where(bias > 3 * noise, np.maximum(shorter, _shortest(columns, places)), np.maximum(longer, step))
    return np.where(lost | (noise + bias > goal), chosen, step)


def _goal(columns: Columns, places: Host, found: Slopes) -> Host:
    """The error that is good enough: two thirds of the format's digits, of a column or of a typical one."""
    largest = np.fmax.reduce(np.abs(found.value), 1)
    typical = columns.swing[columns.cell[places]] / columns.scale[places]
    return np.fmax(largest, typical) * max(3 * columns.precision.format.eps ** (2 / 3), ENOUGH)


def _adapted(columns: Columns, places: Host, method: Method, stretch: float = 1.0) -> Slopes:
    """Fits at other steps replace the first where they are sharper. Where two disagree, the shorter step is right,
    unless it moves nothing where the longer shows a clear slope: f is then rounded inside."""
    step = balanced(columns, places, 4, stretch)
    best = last = fit(columns, places, step, method)
    rows, trend = np.arange(len(places)), np.zeros(len(places))
    for _ in range(ATTEMPTS):
        goal = _goal(columns, places[rows], last)
        if (last.error.max(1) <= goal).all():
            break
        proposed = _next_step(columns, places[rows], step, last, goal)
        turn = np.log2(proposed / step)
        going = (np.abs(turn) > 0.5) & (turn * trend >= 0)
        if not going.any():
            break
        rows, step, trend = rows[going], proposed[going], turn[going]
        last = fit(columns, places[rows], step, method)
        known = best.error[rows]
        clash = np.abs(last.value - best.value[rows]) > last.error + known
        frozen = (last.value == 0) & (np.abs(best.value[rows]) > 3 * known)
        thawed = (best.value[rows] == 0) & (np.abs(last.value) > 3 * last.error)
        best.take(rows, last, np.where(clash, trend[:, None] < 0, last.error < known) & ~frozen | thawed)
    return best


def piloted(columns: Columns, places: Host, method: Method) -> float:
    """The factor on the first step that suits two of the entries best: f may vary on another scale than its input."""
    if columns.rounds(places) < PILOT_FROM:
        return 1.0
    by_scale = places[np.argsort(columns.scale[places])]
    pilots, stretch = by_scale[[len(places) // 2, len(places) * 9 // 10]], 1.0
    best = fit(columns, pilots, balanced(columns, pilots, 4), method)
    factor = 1 / 4 if (best.bias.max(1) > 3 * best.noise.max(1)).all() else 4.0
    for _ in range(ATTEMPTS // 2):
        other = fit(columns, pilots, balanced(columns, pilots, 4, stretch * factor), method)
        if not (other.error.max(1) / best.error.max(1)).prod() < 1 / 4:
            break
        best, stretch = other, stretch * factor
    return stretch


def slopes(columns: Columns, places: Host, method: Method, stretch: float = 1.0) -> Slopes:
    """The best that can be had with `method`. At the edge of the domain, a central one gives way to one side."""
    best = _adapted(columns, places, method, stretch)
    for side in (Method.FORWARD, Method.BACKWARD) if method is Method.CENTRAL else ():
        if len(rows := np.flatnonzero(np.isnan(best.value).any(1))):
            best.take(rows, _adapted(columns, places[rows], side), np.isnan(best.value[rows]))
    return best


def against(rough: Slopes, sharp: Slopes) -> Slopes:
    """`rough`, with the error bar that its distance from a better estimate shows."""
    return Slopes(rough.value, sharp.noise, sharp.bias + np.abs(rough.value - sharp.value))
