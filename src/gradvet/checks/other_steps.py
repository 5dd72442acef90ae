"""Asks shorter and longer steps whether a residual is the function's own doing, and not the gradient's."""

import math

from ..formats import FLOAT32
from ..measure.claims import Reading
from ..measure.line import Line
from ..subject.subject import Outside
from ..vectors import indicator, peak, total
from .inquiry import Inquiry
from .other_points import slopes_near
from .witness import COARSEST_GRAIN, FRESH, GROSS, LONG, LONGEST, SIGMAS, confirms

STAIRS = 5.0  # a scatter of this many floors that shorter steps do not lessen may be stairs and not noise


def _departs(reading: Reading | None, gap: float, share: float) -> bool:
    """Whether a reading's residual is clearly less than `gap` per unit step: at most `share` of it."""
    if reading is None:
        return False
    slope = (reading.numeric - reading.analytic) / reading.step
    blur = 3 * reading.sigma + (reading.hidden if reading.frozen else 0.0)
    return -1 < slope / gap < share and abs(slope - gap) > blur / reading.step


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
        points = (subject.snap(subject.x[span] + line.direction * t, span) for t in (step, witness.step))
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


def shortest_witness(inquiry: Inquiry, line: Line, witness: Reading, gap: float) -> Reading | None:
    """The shortest step that still shows the residual, or None if a shorter one sides with the claim.

    Long steps agree with each other on a slope that leaves out any structure finer than they are.
    """
    precision, shortest, step, quietest = inquiry.precision, witness, witness.step, witness.sigma
    finest = witness
    # A function that stops moving only at steps this short is rounded inside; above them, it is a staircase.
    grain = 0.0 if precision.half else precision.format.eps**0.5 / 4 if precision.format.eps > 1e-10 else 2.0**-20
    if _is_piecewise_constant(line, witness, grain / 8):
        return None
    least = max(4 * SIGMAS * witness.floor / abs(gap), 64 * precision.shortest, grain)
    # If the shortest step that could show it does, the steps in between have nothing to add.
    if least < step / 4 <= LONG / 4 and not line.stencil.side and confirms(reading := line.at(least), gap):
        return None if reading is None or _is_trend_of_jumps(witness, reading) else reading
    while (step := step / max(precision.ratio**1.5, 2.0)) >= precision.format.eps / 2**10:
        if (reading := line.at(step)) is None and step >= precision.shortest:
            quietest = 0.0  # there is a pole or an edge within the step
            continue
        if reading is None or (reading.frozen and not witness.frozen and step < grain):
            break
        if _departs(reading, gap, 0.75) and _departs(line.at(step * FRESH[0]), gap, 0.75):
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
    # A function that swings widely, with no slope to speak of, may only have been stepped over, as a sawtooth can be.
    slopeless = abs(shortest.numeric) < SIGMAS * shortest.sigma and (shortest.sigma > 4 * quietest or precision.half)
    # Half precision has no step short enough to fit between fine stairs, whose trend is not their slope.
    stairs = (
        line.claim.eps > FLOAT32.eps
        and shortest.scatter > STAIRS * shortest.floor
        and shortest is not finest
        and finest.scatter > shortest.scatter / 2
    )
    if stairs or _is_trend_of_jumps(witness, shortest) or (shortest.rough and (slopeless or shortest.step > 2 * LONG)):
        return None
    return shortest


def is_staircase(inquiry: Inquiry, line: Line, witness: Reading, gap: float) -> bool:
    """Whether the function is rounded inside, so that short steps miss a part of its slope.

    Longer steps then side with the claim, or at least cross a jump of the size that would explain the residual.
    """
    ratio = inquiry.precision.ratio if inquiry.precision.half else inquiry.precision.ratio**1.25
    if witness.step < COARSEST_GRAIN / 4 and witness.score > GROSS and confirms(line.at(COARSEST_GRAIN), gap):
        return False
    before, leapt, jumped, first_move = witness, False, False, None
    # One rounding is a small part of the slope's effect over the whole scale, or of the outputs themselves.
    coarsest = max(abs(gap), peak(line.claim.weights * inquiry.subject.y) / 4) * COARSEST_GRAIN
    # In half precision, a large sum inside the function can swallow a whole step, and then give it back at once.
    swallowed = inquiry.precision.half and abs(witness.numeric) < abs(witness.analytic) / 2
    longest = max((4 if swallowed else 2) * LONG, witness.step * ratio)
    while (step := before.step * ratio) <= (LONGEST if before.frozen else longest):
        if (reading := line.at(step)) is None:
            break
        if reading.sigma > ratio**4 * before.sigma:  # faster than any smooth function's differences grow
            leapt, quiet = True, before.sigma < 2 * before.floor
            jumped = jumped or (swallowed and quiet and not witness.frozen and reading.sigma > abs(gap) * step / SIGMAS)
            if step <= COARSEST_GRAIN * ratio and abs(gap) * step / 64 < reading.sigma < (
                coarsest if witness.frozen else abs(gap) * COARSEST_GRAIN
            ):
                near = slopes_near(line, 2 * step) if inquiry.subject.program.portable else None
                jumped = jumped or near is None or abs(near[0] - near[1]) * step < reading.sigma / 2
        if (
            _departs(reading, gap, 0.5)
            and (leapt or witness.score < GROSS)
            and _departs(line.at(step * FRESH[0]), gap, 0.5)
        ):
            return True
        if reading.score > SIGMAS and 0.5 < reading.residual / step / gap < 2:
            jumped = False
        first_move = first_move or (None if reading.frozen else reading)
        before = reading
    if witness.frozen and first_move is not None and before.step > 3 * first_move.step and before.rough:
        jumped = jumped or (before.sigma < 2 * first_move.sigma < abs(gap) * COARSEST_GRAIN)
    return jumped


def is_saturated(line: Line, witness: Reading) -> bool:
    """Whether the claimed slope is one that rounding a sum of order 1 would hide, as in 1 − tanh(x) for large x."""
    return witness.frozen and abs(witness.analytic) < 8 * line.claim.eps * peak(line.claim.weights) * total(
        abs(witness.dx)
    )


def is_unresolved(inquiry: Inquiry, line: Line, witness: Reading) -> bool:
    """Whether the claim has the function run through all its values within one spacing, as a sawtooth may."""
    if abs(witness.numeric) > SIGMAS * witness.sigma:
        return False
    per_spacing = abs(witness.analytic) / witness.step * line.port.format.eps
    if witness.frozen:
        return (
            inquiry.precision.half
            and 0.25 < per_spacing / (peak(line.claim.weights * inquiry.subject.y) or math.inf) < 100
        )
    return witness.rough and per_spacing > 8 * witness.sigma
