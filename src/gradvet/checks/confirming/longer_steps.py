"""Asks longer steps whether a residual comes from a rounding inside the function, which short steps do not cross."""

from ...measure.line import Line
from ...measure.readings import Reading
from ...vectors import peak, total
from ..inquiry import Inquiry
from .other_points import slopes_near
from .witness import COARSEST_GRAIN, FRESH, GROSS, LONG, LONGEST, SIGMAS, confirms, departs, is_slopeless

STAIRS = "f is flat at short steps and follows the gradient at longer ones: that was taken for a rounding inside f"


def _crossed_a_rounding(inquiry: Inquiry, line: Line, witness: Reading, reading: Reading, gap: float) -> bool:
    """Whether a leap in the differences is a jump of the size that would explain the residual, and not a kink."""
    # One rounding is a small part of the slope's effect over the whole scale, or of the outputs themselves.
    scale = max(abs(gap), peak(line.claim.weights * inquiry.subject.y) / 4) if witness.frozen else abs(gap)
    if (
        reading.step > COARSEST_GRAIN * _ratio(inquiry)
        or not abs(gap) * reading.step / 64 < reading.sigma < scale * COARSEST_GRAIN
    ):
        return False
    near = slopes_near(line, 2 * reading.step) if inquiry.subject.program.portable else None
    return near is None or abs(near[0] - near[1]) * reading.step < reading.sigma / 2


def _ratio(inquiry: Inquiry) -> float:
    return inquiry.precision.ratio if inquiry.precision.half else inquiry.precision.ratio**1.25


def is_staircase(inquiry: Inquiry, line: Line, witness: Reading, gap: float) -> bool:
    """Whether longer steps side with the claim, or at least cross a jump that would explain the residual."""
    if witness.step < COARSEST_GRAIN / 4 and witness.score > GROSS and confirms(line.at(COARSEST_GRAIN), gap):
        return False
    ratio, before, leapt, jumped, first_move = _ratio(inquiry), witness, False, False, None
    # In half precision, a large sum inside the function can swallow a whole step, and then give it back at once.
    swallowed = inquiry.precision.half and abs(witness.numeric) < abs(witness.analytic) / 2
    longest = max((4 if swallowed else 2) * LONG, witness.step * ratio)
    while (step := before.step * ratio) <= (LONGEST if before.frozen else longest):
        if (reading := line.at(step)) is None:
            break
        if reading.sigma > ratio**4 * before.sigma:  # faster than any smooth function's differences grow
            leapt, at_once = True, before.sigma < 2 * before.floor and reading.sigma > abs(gap) * step / SIGMAS
            given_back = swallowed and at_once and not witness.frozen
            jumped = jumped or given_back or _crossed_a_rounding(inquiry, line, witness, reading, gap)
        doubtful = leapt or witness.score < GROSS
        if doubtful and departs(reading, gap, 0.5) and departs(line.at(step * FRESH[0]), gap, 0.5):
            if witness.frozen and STAIRS not in inquiry.outcome.notes:
                inquiry.outcome.notes.append(STAIRS)
            return True
        if reading.score > SIGMAS and 0.5 < reading.residual / step / gap < 2:
            jumped = False
        first_move = first_move or (None if reading.frozen else reading)
        before = reading
    if witness.frozen and first_move is not None and before.step > 3 * first_move.step and before.rough:
        # Past a kink the differences would have gone on growing.
        fine = 2 * first_move.sigma < abs(gap) * COARSEST_GRAIN or (inquiry.precision.half and first_move.step <= LONG)
        return jumped or (fine and before.sigma < 3 * first_move.sigma)
    # A claim of zero shows no kinks nearby. Past one the differences go on growing, as they do not past a rounding.
    return jumped and (witness.analytic != 0 or before.sigma < abs(gap) * COARSEST_GRAIN)


def is_saturated(line: Line, witness: Reading) -> bool:
    """Whether the claimed slope is one that rounding a sum of order 1 would hide, as in 1 − tanh(x) for large x."""
    hidden = 8 * line.claim.eps * peak(line.claim.weights)
    return witness.frozen and abs(witness.analytic) < hidden * total(abs(witness.dx))


def is_unresolved(inquiry: Inquiry, line: Line, witness: Reading) -> bool:
    """Whether the claim has the function run through all its values within one spacing, as a sawtooth may."""
    if not is_slopeless(witness):
        return False
    per_spacing = abs(witness.analytic) / witness.step * line.port.format.eps
    if not witness.frozen:
        return witness.rough and per_spacing > 8 * witness.sigma
    largest = peak(line.claim.weights * inquiry.subject.y)
    return inquiry.precision.half and largest / 4 < per_spacing < 100 * largest  # beyond that, the claim is garbage
