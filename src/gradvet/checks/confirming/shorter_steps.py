"""Asks shorter steps whether a residual is the function's own doing, and not the gradient's."""

import math

from ...formats import FLOAT32, FLOAT64
from ...measure.line import Line
from ...measure.readings import Reading
from ...subject.subject import Outside
from ...vectors import indicator, total
from ..inquiry import Inquiry
from .witness import FINEST, FRESH, LONG, SIGMAS, confirms, departs, is_slopeless

# A function that stops moving only at steps shorter than these is rounded inside; at longer ones, it is a staircase.
GRAINS = {FLOAT64: 2.0**-20, FLOAT32: 2.0**-13.5}
STAIRS = 5.0  # a scatter of this many floors that shorter steps do not lessen may be stairs and not noise


def _jumps(reading: Reading | None, witness: Reading, gap: float) -> bool:
    """Whether the residual has failed to shrink with the step."""
    if reading is None or reading.score < 3 or not reading.rough:
        return False
    return reading.residual / reading.step / gap > 1 + math.sqrt(witness.step / reading.step)


def _is_piecewise_constant(line: Line, witness: Reading, step: float) -> bool:
    """Whether the claim is zero, and most outputs that a long step moves lie on stairs far wider than a rounding."""
    if witness.analytic or witness.scatter < 100 * witness.floor or not step:
        return False
    subject, span = line.claim.subject, line.port.span
    try:
        points = (subject.near(line.direction * t, span) for t in (step, witness.step))
        short, long = (total(indicator(subject(point, span) != subject.y, subject.y)) for point in points)
    except Outside:
        return False
    return short < long / 2


def _swings(line: Line, reading: Reading, gap: float) -> bool:
    """Whether the outputs jump about enough to explain the residual.

    That refutes it in half precision, where no step fits between such jumps, and on one side, whose points leave out
    all that happens within the first step.
    """
    wild = reading.sigma > 2 * STAIRS * reading.floor and SIGMAS * reading.sigma > abs(gap) * reading.step
    return wild and (line.claim.eps > FLOAT32.eps or line.stencil.side != 0)


def from_jumps(reading: Reading) -> float:
    """The most that the jumps which a step crosses can add to its residual, given their scatter."""
    crossings = 4 * reading.step * total(indicator(reading.dx != 0, reading.dx))
    return SIGMAS * reading.scatter * math.sqrt(crossings) if reading.rough else 0.0


def _is_trend_of_jumps(longer: Reading, shorter: Reading) -> bool:
    """Whether a sum over many entries may owe its residual to the jumps that some of them cross at any step.

    Their number grows with the step, so their scatter grows with its root: noise's does not, and kinks' grows faster.
    """
    if not shorter.rough or longer.step < 2.5 * shorter.step or not longer.scatter:
        return False
    growth = math.log(longer.scatter / shorter.scatter) / math.log(longer.step / shorter.step)
    return 0.15 < growth < 1.0 and abs(shorter.residual) < from_jumps(shorter)


def _is_stepped_over(inquiry: Inquiry, line: Line, shortest: Reading, finest: Reading, quietest: float) -> bool:
    """Whether even the shortest reading that shows the residual is too long for the function.

    `finest` is the shortest that was made, and `quietest` the least deviation of any.
    """
    # A function that swings widely, with no slope to speak of, may be a sawtooth.
    slopeless = is_slopeless(shortest)
    if shortest.rough and (
        shortest.step > 2 * LONG or (slopeless and (shortest.sigma > 4 * quietest or inquiry.precision.half))
    ):
        return True
    # Half precision has no step short enough to fit between fine stairs, whose trend is not their slope.
    lasting = shortest is not finest and finest.scatter > shortest.scatter / 2
    return lasting and line.claim.eps > FLOAT32.eps and shortest.scatter > STAIRS * shortest.floor


def shortest_witness(inquiry: Inquiry, line: Line, witness: Reading, gap: float) -> Reading | None:
    """The shortest step that still shows the residual, or None if a shorter one sides with the claim.

    Long steps agree with each other on a slope that leaves out any structure finer than they are.
    """
    precision, shortest, step, quietest = inquiry.precision, witness, witness.step, witness.sigma
    finest = witness
    grain = GRAINS.get(precision.format, 0.0)
    if _is_piecewise_constant(line, witness, grain / 8 * max(witness.step / LONG, 1.0)):
        return None
    least = max(4 * SIGMAS * witness.floor / abs(gap), 64 * precision.shortest, grain)
    # If the shortest step that could show it does, the steps in between have nothing to add.
    # That is not so for a claim far steeper than the function, which may turn within any step.
    plain = not line.stencil.side and (abs(witness.analytic) < 8 * abs(witness.numeric) or witness.frozen)
    if plain and least < step / 4 <= LONG / 4 and confirms(reading := line.at(least), gap):
        return None if reading is None or _is_trend_of_jumps(witness, reading) else reading
    while (step := step / max(precision.ratio**1.5, 2.0)) >= precision.format.eps * FINEST:
        if (reading := line.at(step)) is None and step >= precision.shortest:
            quietest = 0.0  # there is a pole or an edge within the step
            continue
        if reading is None or (reading.frozen and not witness.frozen and step < grain):
            break
        if departs(reading, gap, 0.75) and departs(line.at(step * FRESH[0]), gap, 0.75):
            return None
        if _jumps(reading, witness, gap) and _jumps(line.at(step * FRESH[0]), witness, gap):
            return None
        if reading.score > SIGMAS and 0.5 < reading.residual / step / gap < 2:
            shortest = reading
        elif (reading.rough and shortest.step > 2 * LONG) or _swings(line, reading, gap):
            return None
        quietest, finest = min(quietest, reading.sigma), reading
        if SIGMAS * reading.floor > abs(gap) * step / max(precision.ratio**0.5, 2.0) and step <= precision.step:
            break
    return (
        None
        if _is_stepped_over(inquiry, line, shortest, finest, quietest) or _is_trend_of_jumps(witness, shortest)
        else shortest
    )
