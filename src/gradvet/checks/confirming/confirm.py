"""Decides whether a disagreement along one line is a fault. Whatever differences find must pass here to fail."""

from collections.abc import Iterator
from dataclasses import replace

from ...measure.line import Line
from ...measure.readings import Reading
from ...measure.stencil import BACKWARD, FORWARD
from ..inquiry import Inquiry
from ..outcome import Fault
from . import absorbed, dust, wild
from .allowance import allowance
from .longer_steps import is_saturated, is_staircase, is_unresolved
from .other_points import is_on_a_jump, is_on_a_tie, is_within_a_spacing, kink_allowance, wrong_nearby
from .repeats import Repeated, repeated
from .shorter_steps import from_jumps, shortest_witness
from .witness import FINEST, GROSS, LONG, LONGEST, SIGMAS, Dismissed, is_slopeless

WORTH_REPEATING = 1.8  # a single reading's score from which the mean of several can reach SIGMAS


def _blur(reading: Reading) -> float:
    """Per unit step: the deviation, and its like for what unmoved outputs take off a residual."""
    taken = abs(reading.numeric - reading.analytic) - abs(reading.residual)
    return (reading.sigma + taken / SIGMAS) / reading.step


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
        while best.score < 3 * SIGMAS and inquiry.precision.format.eps * FINEST <= best.step * factor <= LONGEST:
            if best.score < WORTH_REPEATING and best.sigma < sharp * best.step:
                return best
            other = line.at(best.step * factor)
            if other is None or not _blur(other) < 0.85 * _blur(best):
                break
            if factor > 1 and other.rough and is_slopeless(other) and other.step > LONG:
                break  # the step has left the function's features behind
            best = other
        if best is not start:
            break
    return best


def _allowed(inquiry: Inquiry, line: Line, first: Reading, share: float) -> float:
    """The residual per unit step that rounding, kinks and jumps can give with a right gradient."""
    allowed = allowance(inquiry, line.claim, line.port, first.dx, share)
    if abs(first.residual) >= allowed + first.sigma:
        allowed += kink_allowance(inquiry, line, first) * first.step
        allowed += from_jumps(first) if inquiry.discontinuous else 0.0
    return allowed / first.step


def _says_nothing(inquiry: Inquiry, line: Line, first: Reading) -> bool:
    """Whether a function that shows no slope could not have shown the claimed one either."""
    return is_saturated(line, first) or is_unresolved(inquiry, line, first) or dust.explains(inquiry, line.port, first)


def _is_explained(inquiry: Inquiry, line: Line, witness: Reading, gap: float) -> bool:
    """Whether a residual that lasts is the doing of a rounding, a tie or a sawtooth inside the function."""
    return (
        is_staircase(inquiry, line, witness, gap)
        or wild.explains(line, witness, gap)
        or is_on_a_tie(inquiry, line, witness)
        or is_within_a_spacing(inquiry, line, witness, gap)
        or absorbed.explains(inquiry, line, witness)
    )


def _cross_examined(inquiry: Inquiry, line: Line, step: float, found: Repeated) -> Fault | Dismissed:
    """A residual that is beyond doubt must also survive other steps and other points."""
    gap, sigma, witness = found
    shortest = shortest_witness(inquiry, line, witness, gap)
    if shortest is None or (shortest.step > 2 * LONG and not inquiry.subject.program.portable):
        return Dismissed.REFUTED
    nearby = wrong_nearby(inquiry, line, shortest, gap)
    if isinstance(nearby, Dismissed) or ((line.stencil.side or not nearby) and is_on_a_jump(inquiry, line, shortest)):
        return Dismissed.REFUTED
    if _is_explained(inquiry, line, witness, gap):
        return Dismissed.REFUTED
    analytic = witness.analytic / witness.step
    unit, cotangent = line.claim.unit, line.claim.cotangent
    numbers = analytic / unit, (analytic + gap) / unit, sigma / unit
    return Fault(inquiry.subject, line.port, *numbers, cotangent=cotangent, line=line, step=step, nearby=nearby)


def confirm(inquiry: Inquiry, line: Line, first: Reading, share: float = 1.0) -> Fault | Dismissed:
    """`first` is the reading that raised the suspicion. For `share`, see `allowance`."""
    # Any rounding inside the function can swallow a step of a spacing or two.
    if first.score < WORTH_REPEATING or (first.frozen and first.step < 1.5 * inquiry.precision.shortest):
        return Dismissed.FAINT
    if _says_nothing(inquiry, line, first):
        return Dismissed.REFUTED
    allowed = _allowed(inquiry, line, first, share)
    if abs(first.residual) < allowed * first.step + first.sigma:
        return Dismissed.ACCEPTED if first.score > SIGMAS else Dismissed.FAINT
    # Near kinks, a direction that was picked for its residuals lines up with their bias. The claim nearby shows that.
    doubtful = first.scatter > 1.3 * first.floor and first.score < GROSS
    if doubtful and wrong_nearby(inquiry, line, first, first.residual / first.step) is Dismissed.REFUTED:
        return Dismissed.REFUTED
    found = repeated(line, first, allowed)
    return Dismissed.FAINT if found is None else _cross_examined(inquiry, line, first.step, found)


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
