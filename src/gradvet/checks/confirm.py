"""Decides whether a disagreement along one line is a fault. Whatever differences find must pass here to fail."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ..measure.claims import Reading
from ..measure.line import Line
from ..measure.stencil import BACKWARD, FORWARD
from . import absorbed, dust, wild
from .allowance import allowance
from .inquiry import Inquiry
from .longer_steps import is_saturated, is_staircase, is_unresolved
from .other_points import is_on_a_jump, is_on_a_tie, is_within_a_spacing, kink_allowance, wrong_nearby
from .outcome import Fault
from .shorter_steps import from_jumps, shortest_witness
from .witness import FRESH, GROSS, LONG, LONGEST, SIGMAS, Dismissed, confirms, is_slopeless

WORTH_REPEATING = 1.8  # a single reading's score from which the mean of several can reach SIGMAS
AVERAGED, DISTINCT = 4, 2.0**-4  # below this step, readings may repeat their roundings, so only this many count


def clearest(
    inquiry: Inquiry, line: Line, step: float, known: Reading | None = None, sharp: float = 0.0
) -> Reading | None:
    """The reading near `step` at which the residual stands out most. `known` is the one at `step`, if it was made.

    A reading with no residual to speak of is good enough once its deviation per unit step is below `sharp`.
    """
    ratio = inquiry.precision.ratio
    best = known or line.at(step)
    while best is None and (step := step / ratio**2) >= inquiry.precision.shortest / ratio:
        best = line.at(step)
    if best is None:
        return None
    for factor in (1 / ratio, ratio) if best.sigma > 3 * best.floor else (ratio, 1 / ratio):
        start = best
        while best.score < 3 * SIGMAS and best.step * factor <= LONGEST:
            if best.score < WORTH_REPEATING and best.sigma < sharp * best.step:
                return best
            other = line.at(best.step * factor)
            if other is None or not other.sigma / other.step < 0.85 * best.sigma / best.step:
                break
            if factor > 1 and other.rough and is_slopeless(other) and other.step > LONG:
                break  # the step has left the function's features behind
            best = other
        if best is not start:
            break
    return best


def _mean_of(values: Iterable[float]) -> float:
    listed = list(values)
    return sum(listed) / len(listed)


def _mean(readings: list[Reading], shortest: float, *, guarded: bool) -> tuple[float, float]:
    """The residual per unit step, and its standard deviation. Errors that line up do not average out.

    Every fourth difference holds 6 times the rounding of the value at the point, which the slope is free of. A kink
    could hide behind that, so it is discounted only if the line is `guarded` by the claim at nearby points.
    """
    count, slopes = len(readings), [r.residual / r.step for r in readings]
    independent = min(
        len({r.analytic or r.numeric for r in readings}), AVERAGED if readings[0].step < DISTINCT else count
    )
    # Steps of a spacing or two round to the same points, and outputs that stay put hide the same change each time.
    if readings[0].step < 2 * shortest or all(
        r.hidden > r.floor and abs(r.numeric) < abs(r.analytic) / 2 for r in readings
    ):
        independent = 1
    random = _mean_of((max(r.floor, r.scatter) / r.step) ** 2 for r in readings) / independent
    # What far exceeds the outputs' rounding may be kinks and jumps, which are the same at every step.
    rough = _mean_of(max(r.lumps**2, (r.scatter**2 - 4 * r.floor**2) / 2, 0.0) / r.step**2 for r in readings)
    third, fourth = (abs(_mean_of(getattr(r, name) / r.step for r in readings)) for name in ("third", "fourth"))
    if guarded:
        fourth = max(fourth - 9 * _mean_of(r.floor / r.step for r in readings), 0.0)
    mean = _mean_of(slopes)
    spread = sum((slope - mean) * (slope - mean) for slope in slopes) / (count - 1) / count
    return mean, math.sqrt(max(random, rough, readings[0].stencil.variance(third * third, fourth * fourth), spread))


def _repeated(line: Line, first: Reading, allowed: float) -> tuple[float, float, Reading] | None:
    """The mean of fresh readings, its deviation, and one of them, if it is beyond doubt.

    The first reading was picked for being large, so it does not count.
    """
    readings: list[Reading] = []
    for factor in FRESH:
        if (reading := line.at(first.step * factor)) is not None:
            readings.append(reading)
            slope = reading.residual / reading.step
            if min(first.score, reading.score) > 5 * GROSS and confirms(first, slope) and abs(slope) > 2 * allowed:
                return slope, reading.sigma / reading.step, reading
        if len(readings) >= 2:
            mean, sigma = _mean(readings, 2 * line.port.format.eps, guarded=line.claim.subject.program.portable)
            # Few readings estimate their own noise poorly, so they must stand further out.
            if abs(mean) - allowed > SIGMAS * sigma * (5.0 if len(readings) < 3 else 2.0 if len(readings) < 5 else 1.0):
                return mean, sigma, readings[0]
            if abs(mean) - allowed < (SIGMAS * math.sqrt(len(readings) / len(FRESH)) - 1.5) * sigma:
                return None
    return None


def confirm(inquiry: Inquiry, line: Line, first: Reading, share: float = 1.0) -> Fault | Dismissed:
    """`first` is the reading that raised the suspicion. For `share`, see `allowance`."""
    # Any rounding inside the function can swallow a step of a spacing or two.
    if first.score < WORTH_REPEATING or (first.frozen and first.step < 1.5 * inquiry.precision.shortest):
        return Dismissed.FAINT
    if is_saturated(line, first) or is_unresolved(inquiry, line, first) or dust.explains(inquiry, line.port, first):
        return Dismissed.REFUTED
    allowed = allowance(inquiry, line.claim, line.port, first.dx, share) / first.step
    allowed += kink_allowance(inquiry, line, first)
    if inquiry.discontinuous:
        allowed += from_jumps(first) / first.step
    if abs(first.residual) < allowed * first.step + first.sigma:
        return Dismissed.ACCEPTED if first.score > SIGMAS else Dismissed.FAINT
    # Near kinks, a direction that was picked for its residuals lines up with their bias. The claim nearby shows that.
    doubtful = first.scatter > 1.3 * first.floor and first.score < GROSS
    if doubtful and wrong_nearby(inquiry, line, first, first.residual / first.step) is Dismissed.REFUTED:
        return Dismissed.REFUTED
    if (repeated := _repeated(line, first, allowed)) is None:
        return Dismissed.FAINT
    gap, sigma, witness = repeated
    shortest = shortest_witness(inquiry, line, witness, gap)
    if shortest is None or (shortest.step > 2 * LONG and not inquiry.subject.program.portable):
        return Dismissed.REFUTED
    nearby = wrong_nearby(inquiry, line, shortest, gap)
    if isinstance(nearby, Dismissed) or is_staircase(inquiry, line, witness, gap) or wild.explains(line, witness, gap):
        return Dismissed.REFUTED
    if (not nearby and is_on_a_jump(line, shortest)) or is_on_a_tie(inquiry, line, witness):
        return Dismissed.REFUTED
    if is_within_a_spacing(inquiry, line, witness, gap) or absorbed.explains(inquiry, line, witness):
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


def _each_side(inquiry: Inquiry, line: Line, step: float) -> Iterator[Fault | Dismissed]:
    for stencil in (FORWARD, BACKWARD):
        side = replace(line, stencil=stencil)
        if (first := clearest(inquiry, side, step)) is not None:
            # These points leave out the given one, so where they show no slope they may all lie beyond a step's edge.
            long = inquiry.precision.half and first.step > inquiry.precision.step / 2
            yield Dismissed.REFUTED if long and is_slopeless(first) else confirm(inquiry, side, first)


def examine_sides(inquiry: Inquiry, line: Line, step: float, *, either: bool = True) -> Fault | Dismissed:
    """The same from each side of the point. The claim is wrong if every side with a slope says so, the same way.

    With `either`, it is also wrong if it is the claim for one side, and wrong there.
    """
    results = []
    for found in _each_side(inquiry, line, step):
        if either and isinstance(found, Fault) and found.nearby and abs(found.numeric) > SIGMAS * found.uncertainty:
            return found
        results.append(found)
    faults = [found for found in results if isinstance(found, Fault)]
    if not faults or len(faults) < len(results) or len({fault.numeric > fault.analytic for fault in faults}) > 1:
        return next((found for found in results if isinstance(found, Dismissed)), Dismissed.REFUTED)
    return min(faults, key=lambda fault: abs(fault.numeric - fault.analytic))
