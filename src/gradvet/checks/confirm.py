"""Decides whether a disagreement along one line is a fault. Nothing that differences find fails without passing here."""

import math
from collections.abc import Iterable
from dataclasses import replace
from enum import Enum, auto

from ..formats import FLOAT32
from ..measure.claims import ForwardClaim, Reading
from ..measure.line import Line
from ..measure.neighbours import least_jump, nudge
from ..measure.stencil import BACKWARD, FORWARD
from ..subject.subject import Outside
from ..terms import Vector
from ..vectors import dot, indicator, norm, peak, rms, total
from .inquiry import Inquiry
from .outcome import Fault

SIGMAS = 6.0  # 2 in 10⁹ for normal noise, and twice what one kink or jump can give
WORTH_REPEATING = 1.8  # a single reading's score from which the mean of several can reach SIGMAS
AVERAGED, DISTINCT = 4, 2.0**-4  # below this step, readings may repeat their roundings, so only this many count
FRESH = (
    0.77,
    1.13,
    0.87,
    1.27,
    0.69,
    0.97,
    1.21,
    0.83,
    1.07,
    0.73,
    0.92,
    1.33,
)  # factors on the step, no two in a simple ratio
LONG = 0.25  # the longest step at which a function is expected to resemble its tangent
LONGEST = 256.0
COARSEST_GRAIN = 2.0**-5  # a step that crosses a rounding in any format
AT_ONCE = 256  # a change within this fraction of the shortest telling step is a jump
GROSS = 200  # a score at which a residual shows at steps far from the best one too
STAIRS = 5.0  # a scatter of this many floors that shorter steps do not lessen may be stairs and not noise
GAUSS = 3**-0.5  # the mean of the slopes at ±this gives the mean over ±1, exactly for a quartic


class Dismissed(Enum):
    FAINT = auto()  # it does not stand out from the noise
    ACCEPTED = auto()  # it is real, but of a size that is accepted
    REFUTED = auto()  # it is the step's doing, or a kink's


def fmean(values: Iterable[float]) -> float:
    listed = list(values)
    return sum(listed) / len(listed)


def clearest(inquiry: Inquiry, line: Line, step: float, known: Reading | None = None) -> Reading | None:
    """The reading near `step` at which the residual stands out most. `known` is the one at `step`, if it was made."""
    ratio = inquiry.precision.ratio
    best = known or line.at(step)
    while best is None and (step := step / ratio**2) >= inquiry.precision.shortest / ratio:
        best = line.at(step)
    if best is None:
        return None
    for factor in (1 / ratio, ratio) if best.sigma > 3 * best.floor else (ratio, 1 / ratio):
        start = best
        while best.score < 3 * SIGMAS and best.step * factor <= LONGEST:
            other = line.at(best.step * factor)
            if other is None or not other.sigma / other.step < 0.85 * best.sigma / best.step:
                break
            if factor > 1 and other.rough and abs(other.numeric) < SIGMAS * other.sigma and other.step > LONG:
                break  # the step has left the function's features behind
            best = other
        if best is not start:
            break
    return best


def _mean(readings: list[Reading], *, guarded: bool) -> tuple[float, float]:
    """The residual per unit step, and its standard deviation. Errors that line up do not average out.

    Every fourth difference holds 6 times the rounding of the value at the point, which the slope is free of. A kink
    could hide behind that, so it is discounted only if the line is `guarded` by the claim at nearby points.
    """
    count, slopes = len(readings), [r.residual / r.step for r in readings]
    independent = min(count, AVERAGED if readings[0].step < DISTINCT else count)
    random = fmean((max(r.floor, r.scatter) / r.step) ** 2 for r in readings) / independent
    third, fourth = (abs(fmean(getattr(r, name) / r.step for r in readings)) for name in ("third", "fourth"))
    if guarded:
        fourth = max(fourth - 9 * fmean(r.floor / r.step for r in readings), 0.0)
    mean = fmean(slopes)
    spread = sum((slope - mean) * (slope - mean) for slope in slopes) / (count - 1) / count
    return mean, math.sqrt(max(random, readings[0].stencil.variance(third * third, fourth * fourth), spread))


def _repeated(line: Line, first: Reading, allowed: float) -> tuple[float, float, Reading] | None:
    """The mean of fresh readings, its deviation, and one of them, if it is beyond doubt.

    The first reading was picked for being large, so it does not count.
    """
    readings: list[Reading] = []
    for factor in FRESH:
        if (reading := line.at(first.step * factor)) is not None:
            readings.append(reading)
            slope = reading.residual / reading.step
            if min(first.score, reading.score) > 5 * GROSS and _confirms(first, slope) and abs(slope) > 2 * allowed:
                return slope, reading.sigma / reading.step, reading
        if len(readings) >= 2:
            mean, sigma = _mean(readings, guarded=line.claim.subject.program.portable)
            # Few readings estimate their own noise poorly, so they must stand further out.
            if abs(mean) - allowed > SIGMAS * sigma * (5.0 if len(readings) < 3 else 2.0 if len(readings) < 5 else 1.0):
                return mean, sigma, readings[0]
            if abs(mean) - allowed < (SIGMAS * math.sqrt(len(readings) / len(FRESH)) - 1.5) * sigma:
                return None
    return None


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


def _shortest(inquiry: Inquiry, line: Line, witness: Reading, gap: float) -> Reading | None:
    """The shortest step that still shows the residual, or None if a shorter one sides with the claim.

    Long steps agree with each other on a slope that leaves out any structure finer than they are.
    """
    precision, shortest, step, quietest = inquiry.precision, witness, witness.step, witness.sigma
    finest = witness
    # A function that stops moving only at steps this short is rounded inside; above them, it is a staircase.
    grain = 0.0 if precision.half else precision.format.eps**0.5 / 4 if precision.format.eps > 1e-10 else 2.0**-20
    least = max(4 * SIGMAS * witness.floor / abs(gap), 64 * precision.shortest, grain)
    if least < step / 4 and _confirms(reading := line.at(least), gap):  # then the steps in between have nothing to add
        return reading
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
        elif reading.rough and shortest.step > 2 * LONG:
            return None
        quietest, finest = min(quietest, reading.sigma), reading
        if SIGMAS * reading.floor > abs(gap) * step / max(precision.ratio**0.5, 2.0):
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
    if stairs or (shortest.rough and (slopeless or shortest.step > 2 * LONG)):
        return None
    return shortest


def _terms_near(line: Line, step: float) -> tuple[Vector, Vector] | None:
    """The terms of the claimed slope along the line, at ±step. For a one-sided line, at 1 and 3 steps on its side."""
    subject, span = line.claim.subject, line.port.span
    times = (line.stencil.side * step, line.stencil.side * 3 * step) if line.stencil.side else (step, -step)
    try:
        points = [subject.snap(subject.x[span] + line.direction * t, span) for t in times]
        ahead, behind = (line.claim.terms(line.direction, span, point) for point in points)
    except Outside:
        return None
    return (ahead, behind) if math.isfinite(total(ahead) + total(behind)) else None


def _slopes_near(line: Line, step: float) -> tuple[float, float] | None:
    terms = _terms_near(line, step)
    return None if terms is None else (total(terms[0]), total(terms[1]))


def _confirms(reading: Reading | None, gap: float) -> bool:
    return reading is not None and reading.score > SIGMAS and 0.8 < reading.residual / reading.step / gap < 1.25


def _is_staircase(inquiry: Inquiry, line: Line, witness: Reading, gap: float) -> bool:
    """Whether the function is rounded inside, so that short steps miss a part of its slope.

    Longer steps then side with the claim, or at least cross a jump of the size that would explain the residual.
    """
    ratio = inquiry.precision.ratio if inquiry.precision.half else inquiry.precision.ratio**1.25
    if witness.step < COARSEST_GRAIN / 4 and witness.score > GROSS and _confirms(line.at(COARSEST_GRAIN), gap):
        return False
    before, leapt, jumped, first_move = witness, False, False, None
    # One rounding is a small part of the slope's effect over the whole scale, or of the outputs themselves.
    coarsest = max(abs(gap), peak(line.claim.weights * inquiry.subject.y) / 4) * COARSEST_GRAIN
    while (step := before.step * ratio) <= (LONGEST if before.frozen else max(2 * LONG, witness.step * ratio)):
        if (reading := line.at(step)) is None:
            break
        if reading.sigma > ratio**4 * before.sigma:  # faster than any smooth function's differences grow
            leapt = True
            if step <= COARSEST_GRAIN * ratio and abs(gap) * step / 64 < reading.sigma < (
                coarsest if witness.frozen else abs(gap) * COARSEST_GRAIN
            ):
                near = _slopes_near(line, 2 * step) if inquiry.subject.program.portable else None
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


def _is_saturated(line: Line, witness: Reading) -> bool:
    """Whether the claimed slope is one that rounding a sum of order 1 would hide, as in 1 − tanh(x) for large x."""
    return witness.frozen and abs(witness.analytic) < 8 * line.claim.eps * peak(line.claim.weights) * total(
        abs(witness.dx)
    )


def _kink_allowance(inquiry: Inquiry, line: Line, witness: Reading) -> float:
    """Per unit step, what kinks could add to the residual, where the gradient's own jumps have not shown them."""
    claim, span = line.claim, line.port.span
    if inquiry.neighbours is not None or line.stencil.side:
        return 0.0
    subject = claim.subject
    if isinstance(claim, ForwardClaim):
        shift = inquiry.nudges()[span]
        try:
            a, b = (claim.terms(line.direction, span, subject.snap(subject.x[span] + s, span)) for s in (shift, -shift))
        except Outside:
            return 0.0
        jumps = abs(a - b)
        return dot(jumps, indicator(jumps > least_jump(inquiry.precision) * (abs(a) + abs(b) + rms(a) / 8), jumps))
    if witness.scatter < 2 * witness.floor:
        return 0.0
    return 3 * witness.scatter * math.sqrt(total(indicator(witness.dx != 0, witness.dx))) / witness.step


def _is_steady(line: Line, near: tuple[Vector, Vector], gap: float) -> bool:
    """Whether the claim at two nearby points is the one at the given point, apart from a change that is smooth."""
    terms = line.claim.terms(line.direction, line.port.span)
    if not abs(total(near[0] + near[1]) / 2 - total(terms)) < abs(gap) / 2:
        return False
    return norm(near[0] + near[1] - 2 * terms) <= max(norm(terms), abs(gap) / 2) or 4 * norm(terms) < norm(
        near[0] - near[1]
    )


def _nearby(inquiry: Inquiry, line: Line, witness: Reading, gap: float) -> bool | Dismissed | None:
    """Whether the claim is wrong at nearby points too, or REFUTED if it changes so much that the step is too long."""
    precision = inquiry.precision
    if not inquiry.subject.program.portable:
        return None
    if (within := _terms_near(line, max(witness.step * GAUSS, precision.shortest))) is None:
        return None if witness.score > 10 * SIGMAS else Dismissed.REFUTED
    if _is_steady(line, within, gap):
        if witness.step < COARSEST_GRAIN or witness.score > GROSS or witness.stencil.side:
            return True
        inner = _terms_near(line, max(witness.step * GAUSS**3, precision.shortest))  # a period could fool one pair
        return True if inner is None or _is_steady(line, inner, gap) else Dismissed.REFUTED
    # The claim is wrong at this very point if it jumps at once to the measured slope. In half precision only zeros can
    # move so little, but it is as telling if that holds for many entries of a smooth function, a few spacings away.
    numeric = total(line.claim.terms(line.direction, line.port.span)) + gap
    margin = min(abs(gap) / 4, max(abs(numeric) / 4, SIGMAS * witness.sigma / witness.step))
    smooth = not witness.rough and abs(witness.numeric) > SIGMAS * witness.sigma
    if smooth and witness.step <= 8 * precision.shortest and total(indicator(witness.dx != 0, witness.dx)) >= 8:
        beside: tuple[float, float] | None = total(within[0]), total(within[1])
    else:
        beside = _slopes_near(line, min(nudge(precision), min(witness.step, precision.step) / AT_ONCE))
    if beside is None:
        return Dismissed.REFUTED
    # A claim that changes wildly from one spacing to the next, while the function has one clear slope, is mostly noise.
    clear = min(abs(witness.numeric), abs(witness.residual)) > 4 * SIGMAS * witness.sigma
    erratic = max(abs(slope - numeric + gap) for slope in beside) > abs(gap) / 8
    jumps = all(abs(slope - numeric) < margin for slope in beside)
    if clear and erratic and not jumps and inquiry.neighbours is not None and not precision.half:
        return True
    return False if jumps and (not witness.rough or witness.score > 4 * SIGMAS) else Dismissed.REFUTED


def confirm(inquiry: Inquiry, line: Line, first: Reading, share: float = 1.0) -> Fault | Dismissed:
    """`first` is the reading that raised the suspicion. For `share`, see `Inquiry.allowance`."""
    if first.score < WORTH_REPEATING:
        return Dismissed.FAINT
    if _is_saturated(line, first):
        return Dismissed.REFUTED
    allowed = inquiry.allowance(line.claim, line.port, first.dx, share) / first.step
    allowed += _kink_allowance(inquiry, line, first)
    if abs(first.residual) < allowed * first.step + first.sigma:
        return Dismissed.ACCEPTED if first.score > SIGMAS else Dismissed.FAINT
    # Near kinks, a direction that was picked for its residuals lines up with their bias. The claim nearby shows that.
    doubtful = first.scatter > 1.3 * first.floor and first.score < GROSS
    if doubtful and _nearby(inquiry, line, first, first.residual / first.step) is Dismissed.REFUTED:
        return Dismissed.REFUTED
    if (repeated := _repeated(line, first, allowed)) is None:
        return Dismissed.FAINT
    gap, sigma, witness = repeated
    shortest = _shortest(inquiry, line, witness, gap)
    if shortest is None or (shortest.step > 2 * LONG and not inquiry.subject.program.portable):
        return Dismissed.REFUTED
    nearby = _nearby(inquiry, line, shortest, gap)
    if isinstance(nearby, Dismissed) or _is_staircase(inquiry, line, witness, gap):
        return Dismissed.REFUTED
    analytic, unit = witness.analytic / witness.step, line.claim.unit
    return Fault(
        inquiry.subject,
        line.port,
        analytic / unit,
        (analytic + gap) / unit,
        sigma / unit,
        cotangent=line.claim.cotangent,
        line=line,
        step=first.step,
        nearby=nearby,
    )


def examine(inquiry: Inquiry, line: Line, step: float, share: float = 1.0) -> Fault | Dismissed:
    """Find the clearest step along a line, and confirm what it shows."""
    first = clearest(inquiry, line, step)
    return Dismissed.FAINT if first is None else confirm(inquiry, line, first, share)


def examine_sides(inquiry: Inquiry, line: Line, step: float) -> Fault | Dismissed:
    """The same from each side of the point. The claim is wrong if every side that has a slope says so, the same way."""
    faults = []
    for stencil in (FORWARD, BACKWARD):
        side = replace(line, stencil=stencil)
        if (first := clearest(inquiry, side, step)) is not None:
            if not isinstance(found := confirm(inquiry, side, first), Fault):
                return found
            faults.append(found)
    if not faults or len({fault.numeric > fault.analytic for fault in faults}) > 1:
        return Dismissed.REFUTED
    return min(faults, key=lambda fault: abs(fault.numeric - fault.analytic))
