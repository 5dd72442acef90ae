"""Where the gradient is zero, no output may move: the sharpest test there is, for the commonest fault."""

import math

import numpy as np

from ...formats import FLOAT16
from ...measure.claims import Claim, finite_claim
from ...measure.line import Line
from ...measure.readings import Reading, read
from ...measure.scales import SMALL, Scale
from ...measure.stencil import ROUNDING, Differences, differences, spacing
from ...subject.port import Port
from ...subject.subject import Outside
from ...terms import Vector, Verdict
from ...vectors import at_least, finite_part, indicator, norm, peak, sample
from ..confirming.confirm import examine
from ..confirming.dust import is_dust, is_stationary
from ..confirming.witness import LONG, SIGMAS, Dismissed
from ..inquiry import Inquiry
from ..outcome import Fault, Obstacle
from ..surroundings import least_change, set_aside
from . import power

FAR = 256.0  # a factor on an input's scale that lifts its effect out of the outputs' rounding
MORE = 3  # probes after the first: four bound an error 50 times more finely than one
STANDS_OUT = 4.0  # deviations by which an output's slope must exceed its error to be followed up


def _steps(inquiry: Inquiry, port: Port) -> list[tuple[Scale, float]]:
    """Long first: if nothing moves at a long step, that is all there is to know."""
    precision, scales = inquiry.precision, inquiry.scales[port]
    steps = [LONG, LONG / 4, LONG / 16] if precision.half else [LONG / 4, precision.step, precision.step / 64]
    extra = [(Scale.OWN, steps[1])] * scales.mixed
    return [(Scale.TYPICAL, step) for step in steps] + extra


def _other_units(inquiry: Inquiry, port: Port) -> list[float]:
    """Factors on the scale: an input may be tiny beside what it is added to, and zeros have no units at all."""
    scales = inquiry.scales[port]
    if scales.all_zero:
        return [FAR**0.5, FAR, *([] if port.format is FLOAT16 else [FAR**2.5, FAR**-2.5])]
    return [max(1 / scales.typical, FAR**0.5) if scales.typical < SMALL else FAR]


def _matched(inquiry: Inquiry, found: Differences, counted: Vector) -> Vector | None:
    """A cotangent on the outputs that clearly move, with the signs of their slopes."""
    stencil, xp = found.stencil, inquiry.subject.xp
    scatter = finite_part(
        math.sqrt(stencil.third + stencil.both) * abs(found.third) + math.sqrt(stencil.fourth) * abs(found.fourth)
    )
    # Among many noisy outputs, some have small differences by luck.
    error = xp.maximum(at_least(scatter, float(np.median(sample(scatter)))), ROUNDING * spacing(inquiry.subject))
    scores = finite_part(xp.clip(abs(found.dy) / error, None, 1e4)) * counted
    if (top := peak(scores)) < STANDS_OUT + math.log10(scores.shape[0]) / 2:
        return None
    chosen = indicator(scores >= max(STANDS_OUT, top / 2), scores)
    return chosen * xp.sign(finite_part(found.dy)) * abs(inquiry.signed(scores.shape[0]))


def _lines(inquiry: Inquiry, plain: Line, found: Differences) -> list[Line]:
    """The line under a cotangent that matches the outputs' slopes, if some stand out, and as it is."""
    claim, lines = plain.claim, [plain]
    if claim is inquiry.claim and inquiry.takes_cotangents and found.dy.shape[0] > 1:
        cotangent = _matched(inquiry, found, indicator(claim.weights != 0, found.dy))
        if cotangent is not None:
            lines.insert(0, Line(finite_claim(inquiry.subject, cotangent, claim), plain.port, plain.direction))
    return lines


def _probe(inquiry: Inquiry, claim: Claim, port: Port, direction: Vector, step: float) -> Reading | None:
    """None if the step is of no use. A fault is recorded in the inquiry."""
    try:
        found = differences(inquiry.subject, port.span, direction * step)
    except Outside:
        return None
    reading, standing = read(claim, found, step), inquiry.standings[port]
    for line in _lines(inquiry, Line(claim, port, direction), found):
        if (reading if line.claim is claim else read(line.claim, found, step)).score <= SIGMAS / 2:
            continue
        if set_aside(inquiry, port):
            return _probe(inquiry, claim, port, direction * indicator(inquiry.scale(port) > 0, direction), step)
        if isinstance(result := examine(inquiry, line, step), Fault):
            inquiry.fail(result)
            break
        if result is Dismissed.FAINT and standing.zero and not reading.rough and reading.score > SIGMAS / 1.5:
            standing.obstacle = Obstacle.NOISE
    return reading if reading.valid else None


def _still(inquiry: Inquiry, port: Port, shift: Vector, claim: Claim) -> bool:
    try:
        return all(peak(inquiry.subject.change(s, port.span) * claim.weights) == 0 for s in (shift, -shift))
    except Outside:
        return False


def is_ignored(inquiry: Inquiry, port: Port) -> bool:
    """Whether an input's gradient is zero, and the function stays exactly as it is when the input moves."""
    if not inquiry.standings[port].zero:
        return False
    return _still(
        inquiry, port, inquiry.signed(port.size) * inquiry.scale(port) * inquiry.precision.step, inquiry.claim
    )


def _is_sloped(inquiry: Inquiry, port: Port, shortest: Reading) -> bool:
    """Whether even the shortest step changes the function by more than its noise does."""
    change = abs(shortest.numeric)
    if change <= 2 * inquiry.claim.spacing:
        return False
    if shortest.score > 2 * SIGMAS and not inquiry.norm(port):
        return True
    return all(change > 8 * least_change(inquiry, port) for _ in range(3))


def _deviation(reading: Reading) -> float:
    return max(reading.sigma, abs(reading.residual) / 3) / reading.step


def _bound(inquiry: Inquiry, port: Port, pattern: Vector, readings: dict[tuple[Scale, float], Reading]) -> None:
    """The absolute bound on a zero gradient, for a function that moves: by more probes at the best step."""
    claim, standing = inquiry.claim, inquiry.standings[port]
    if any(reading.rough for reading in readings.values()) and set_aside(inquiry, port) and inquiry.exhausted(port):
        return  # it lies on a kink, where zero is one of many right gradients
    (kind, step), shortest = min(readings.items(), key=lambda pair: pair[1].step)
    while (
        shortest.rough and standing.fault is None and step > inquiry.precision.shortest
    ):  # finer than the steps so far
        step = max(step / 32, inquiry.precision.shortest)
        if (finer := _probe(inquiry, claim, port, pattern * inquiry.scale(port, kind), step)) is None:
            break
        if not finer.sigma < shortest.sigma / 2:  # it is noise
            break
        readings[kind, step] = shortest = finer
        standing.kinked = True
    if standing.fault is not None:
        return
    if _is_sloped(inquiry, port, shortest):
        # Kinks were crossed, or the slope is real: the entries' own scale tells.
        shift = pattern * inquiry.scale(port, Scale.OWN) * _steps(inquiry, port)[1][1]
        if _still(inquiry, port, shift, claim):
            _show_still(inquiry, port)
            return
        standing.obstacle = standing.obstacle if inquiry.kinks is not None else Obstacle.ROUGH
    (kind, step), best = min(readings.items(), key=lambda pair: _deviation(pair[1]))
    more = (
        _probe(inquiry, claim, port, inquiry.signed(port.size) * inquiry.scale(port, kind), step) for _ in range(MORE)
    )
    deviations = [_deviation(reading) for reading in (best, *more) if reading is not None]
    _show(inquiry, port, math.hypot(*deviations) / len(deviations) ** 0.5 * power.factor(len(deviations)))


def _show(inquiry: Inquiry, port: Port, change: float) -> None:
    """`change` is that of the weighted outputs per unit step, which would have been seen."""
    bound = max(change / inquiry.scales[port].typical, 2 * inquiry.claim.norm(port))
    inquiry.standings[port].bound = bound / inquiry.claim.unit


def _show_still(inquiry: Inquiry, port: Port) -> None:
    _show(inquiry, port, inquiry.claim.spacing / _steps(inquiry, port)[0][1] * power.factor(1))


def check(inquiry: Inquiry, port: Port, claim: Claim | None = None) -> None:
    """Move the entries whose gradient is zero, or all of them if it is only rounding error, or if `claim` is given."""
    claim, standing, steps = claim or inquiry.claim, inquiry.standings[port], _steps(inquiry, port)
    whole, longest = standing.zero or claim is not inquiry.claim, steps[0][1]
    zero = None if whole else claim.gradient[port.span] == 0
    if zero is not None and not bool(zero.any()):
        return
    pattern = inquiry.signed(port.size)
    pattern = pattern if zero is None else pattern * indicator(zero, pattern)
    still, readings = _still(inquiry, port, pattern * inquiry.scale(port) * longest, claim), {}
    for kind, step in [] if still else steps[:1] if inquiry.subject.is_large and not whole else steps:
        if standing.fault is None and (
            found := _probe(inquiry, claim, port, pattern * inquiry.scale(port, kind), step)
        ):
            readings[kind, step] = found
    for factor in _other_units(inquiry, port) if whole else ():
        # A longer scale is a longer step, so that the usual steps still have their say on any fault.
        direction, step = pattern * inquiry.scale(port) * min(factor, 1.0), longest * max(factor, 1.0)
        if standing.fault is None and not _still(inquiry, port, direction * step, claim):
            _probe(inquiry, claim, port, direction, step)
    if standing.zero and standing.fault is None and claim is inquiry.claim:
        if still:
            _show_still(inquiry, port)
        elif readings:
            _bound(inquiry, port, pattern, readings)


def if_negligible(inquiry: Inquiry) -> None:
    """A gradient that was too small to measure may stand for zero, which has an absolute bound."""
    for port, standing in inquiry.standings.items():
        undecided = inquiry.outcome.verdict_of(port) is Verdict.INCONCLUSIVE and standing.obstacle is None
        if not undecided or inquiry.outcome.faults or standing.skipped or standing.zero:
            continue
        if is_stationary(inquiry, port) or is_dust(inquiry, port):
            standing.zero, standing.bound = True, math.inf
            check(inquiry, port)


def is_flat(inquiry: Inquiry) -> bool:
    """Whether the function does not even curve. One that does is at a stationary point, where zero is a real answer."""
    subject, weights = inquiry.subject, inquiry.claim.weights
    for _ in range(2):
        shift = inquiry.signed(subject.x.shape[0]) * LONG / 16
        shift = shift * inquiry.all_scales(Scale.TYPICAL)
        try:
            near, far = (sum(subject.change(k * shift) for k in (n, -n)) for n in (1, 4))
        except Outside:
            return True
        if not peak(near) or not norm(far * weights) > max(3 * norm(near * weights), 8 * inquiry.claim.spacing):
            return True
    return False
