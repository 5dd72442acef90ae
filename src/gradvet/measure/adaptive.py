"""Chooses each entry's step: first from the measured noise, and then from the error bars that its fits get."""

import numpy as np

from .cells import Host
from .columns import Columns
from .slopes import BIASED, Method, Slopes, fit

ATTEMPTS = 6  # steps that are tried after the first; together they span more than 20 orders of magnitude
LONGEST = 0.125  # relative to an entry's scale; the farthest point of a central fit lies at about twice this
ENOUGH = 5e-10  # a relative error bar that no further evaluation is spent on; the error is then near 1e-11
SPREAD = (
    4.0  # entries up to this many times the typical one get its step: too long a step costs far more than too short
)
PER_PILOT = 12  # rounds for each entry on which a step is tried first, which then adds a twelfth to the evaluations
MOST_PILOTS = 6  # the shortest step that suits these is seldom much too long for the others
PILOT = 16.0  # the step that is tried, over the usual one
BALANCE = 0.5  # the bias in an error bar over its noise where the real error is least, measured on 16 tame functions
RESOLVED = 0.125  # the relative error bar of a fit across a jump is 3 times this
RETREAT = 256.0  # by which a step that left the domain shrinks


def _shortest(columns: Columns, places: Host) -> Host:
    """The step at which all points of a fit are still distinct."""
    format = columns.port.format
    return 3 * np.maximum(np.abs(columns.x[places]) * format.eps, format.least)


def balanced(columns: Columns, places: Host, power: int, stretch: Host | float = 1.0) -> Host:
    """The step at which the measured noise balances a truncation error of that power, if f is tame."""
    eps, swing, sigma = columns.precision.format.eps, columns.swing, columns.sigma.max(1)
    share = np.where(swing > sigma, np.maximum(sigma / swing, eps), eps) ** (1 / (power + 1))
    step = np.minimum(share[columns.cell[places]] * stretch, LONGEST) * columns.scale[places]
    return np.maximum(step, _shortest(columns, places))


def _first_step(columns: Columns, places: Host, stretch: float) -> Host:
    """The step of an entry's first fit."""
    shares = np.minimum(np.maximum(columns.scales.typical / columns.scale[places], 1 / SPREAD), 1.0)
    return balanced(columns, places, 4, stretch * shares)


def _shorter(columns: Columns, places: Host, step: Host, found: Slopes, leaps: Host) -> Host:
    """Where f `leaps`, the step spans all of its own scale, so a much shorter one is not yet too short."""
    noise, bias = found.noise.max(1), found.bias.max(1)
    shorter = step / np.where(leaps, RETREAT, np.clip((bias / noise) ** 0.2 * 2, 2, RETREAT))
    own = np.where(columns.x[places] == 0, np.inf, np.abs(columns.x[places])) * columns.precision.format.eps**0.2
    return np.maximum(np.where(np.isinf(bias), np.minimum(step / RETREAT, own), shorter), _shortest(columns, places))


def _longer(columns: Columns, places: Host, step: Host, excess: Host) -> Host:
    """For a noise that is `excess` times too large. The entry's own scale is used up first: log's domain ends there."""
    longer = step * np.clip(np.fmax(4 * excess, 2), None, 16)
    own, widest = LONGEST * columns.scale[places], columns.widest[places]
    usual = widest * columns.precision.format.eps**0.2  # the first step of an entry that is not small by accident
    beyond = np.minimum(np.maximum(longer, usual), LONGEST * widest)
    return np.maximum(np.where(step < own / 2, np.minimum(longer, own), beyond), step)


def _next_step(columns: Columns, places: Host, step: Host, found: Slopes, goal: Host, leaps: Host) -> Host:
    """Shorter where the bias is too large, longer where the noise is, and the same where neither is."""
    noise, bias = found.noise.max(1), found.bias.max(1)
    shorter, longer = _shorter(columns, places, step, found, leaps), _longer(columns, places, step, noise / goal)
    return np.where(np.isinf(bias) | (noise + bias > goal), np.where(bias > BIASED * noise, shorter, longer), step)


def _largest(found: Slopes) -> Host:
    return np.fmax.reduce(np.abs(found.value), 1)


def _typical(columns: Columns, places: Host, found: Slopes) -> Host:
    """The size of a typical slope. The outputs' swing overstates it if larger entries, or other inputs, cause that."""
    swing, seen = columns.swing[columns.cell[places]], np.fmax.reduce(np.abs(found.value) - found.error, None)
    return np.fmin(swing / columns.scale[places], np.fmax(seen, swing / columns.widest[places]))


def _goal(columns: Columns, typical: Host, found: Slopes, *, first: bool) -> Host:
    """The error that is good enough: two thirds of the format's digits, of a column or of a typical one.

    A `first` fit that resolves nothing is not good enough, however small: its step may span a far steeper slope.
    """
    largest = _largest(found)
    goal = np.fmax(largest, typical) * max(3 * columns.precision.format.eps ** (2 / 3), ENOUGH)
    return np.fmin(goal, np.fmax(largest * RESOLVED, (BIASED + 1) * found.noise.max(1))) if first else goal


def _from_inside(columns: Columns, places: Host, step: Host, found: Slopes, rows: Host) -> None:
    """Refit on one side those `rows` whose longer step passed zero, where the domain ends. Only a smooth fit counts."""
    for side, chosen in ((Method.FORWARD, columns.x[places] > 0), (Method.BACKWARD, columns.x[places] < 0)):
        if chosen.any():
            other = fit(columns, places[chosen], step[chosen], side)
            found.take(rows[chosen], other, other.bias <= BIASED * other.noise)


def _adapted(columns: Columns, places: Host, method: Method, stretch: float = 1.0) -> Slopes:
    """Fits at other steps replace the first where they are sharper. Where two disagree, the shorter step is right,
    unless it moves nothing where the longer shows a clear slope: f is then rounded inside."""
    step = _first_step(columns, places, stretch)
    best = last = fit(columns, places, step, method)
    rows, trend, typical = np.arange(len(places)), np.zeros(len(places)), _typical(columns, places, best)
    leaps = np.zeros(len(places), bool)  # the change at a shorter step was as large as at the longer
    for attempt in range(ATTEMPTS):
        goal = _goal(columns, typical[rows], last, first=not attempt)
        if (last.error.max(1) <= goal).all():
            break
        proposed = _next_step(columns, places[rows], step, last, goal, leaps)
        turn = np.log2(proposed / step)
        going = (np.abs(turn) > 0.5) & (turn * trend >= 0)
        if not going.any():
            break
        before = (_largest(last) * step)[going]
        rows, step, trend = rows[going], proposed[going], turn[going]
        last = fit(columns, places[rows], step, method)
        if method is Method.CENTRAL and (beyond := np.flatnonzero((trend > 0) & np.isnan(last.value).any(1))).size:
            _from_inside(columns, places[rows[beyond]], step[beyond], last, beyond)
        leaps = (trend < -3) & (_largest(last) * step > before / 2) & (columns.x[places[rows]] == 0)
        known = best.error[rows]
        clash = np.abs(last.value - best.value[rows]) > last.error + known
        frozen = (last.value == 0) & (np.abs(best.value[rows]) > 3 * known)
        thawed = (best.value[rows] == 0) & (np.abs(last.value) > 3 * last.error)
        best.take(rows, last, np.where(clash, trend[:, None] < 0, last.error < known) & ~frozen | thawed)
    return best


def piloted(columns: Columns, places: Host, method: Method) -> float:
    """The factor on the first step that suits some of the larger entries: f may vary on another scale than its input.

    A long step shows the bias well above the noise, and the ratio of the two falls as the step's fifth power.
    """
    if (count := min(columns.rounds(places) // PER_PILOT, MOST_PILOTS)) < 2:
        return 1.0
    pilots = places[np.argsort(columns.scale[places])[-1 - np.arange(count) * (len(places) // (2 * count))]]
    usual, stretch = _first_step(columns, pilots, 1.0), PILOT
    for _ in range(ATTEMPTS // 2):
        step = _first_step(columns, pilots, stretch)
        found = fit(columns, pilots, step, method)
        excess = np.maximum(found.bias.max(1) / found.noise.max(1) / BALANCE, PILOT**-5)
        if not np.isfinite(excess).all():
            return 1.0
        tried, stretch = stretch, float((step / usual / excess**0.2).min())
        if stretch > tried / (4 * PILOT):  # from further away, the bias may have been that of another shape
            break
    return stretch


def slopes(columns: Columns, places: Host, method: Method, stretch: float = 1.0) -> Slopes:
    """The best that can be had with `method`. At the edge of the domain, a central one gives way to one side."""
    best = _adapted(columns, places, method, stretch)
    for side in (Method.FORWARD, Method.BACKWARD) if method is Method.CENTRAL else ():
        if not (lost := np.isnan(best.value)).any():
            break
        rows = np.flatnonzero(lost.any(1))
        best.take(rows, _adapted(columns, places[rows], side), lost[rows])
    return best
