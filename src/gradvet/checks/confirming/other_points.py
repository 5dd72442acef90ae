"""Asks the claim at nearby points whether a residual comes from kinks, poles or ripples within the step."""

import math
from functools import reduce

import numpy as np

from ...measure.claims import ForwardClaim
from ...measure.line import Line
from ...measure.neighbours import gradient_near, least_jump
from ...measure.readings import Reading
from ...subject.subject import Outside
from ...terms import Vector
from ...vectors import dot, host, indicator, norm, peak, rms, total
from ..inquiry import Inquiry
from ..surroundings import does_not_shrink, set_aside
from .witness import COARSEST_GRAIN, GROSS, LONG, SIGMAS, Dismissed, is_slopeless

AT_ONCE = 256  # a change within this fraction of the shortest telling step is a jump
FAINTEST = 1e-5  # and within this step, however coarse the format
GAUSS = 3**-0.5  # the mean of the slopes at ±this gives the mean over ±1, exactly for a quartic
OUTER = (7 / 3) ** 0.5  # likewise for the mean between 1 and 2 on each side
MOST_TIED = 32  # entries: in a larger input, the gradients nearby are relied on to show a tie
TIED = 16  # nearby points that show the slopes around a tie, in forward mode


def _terms_near(line: Line, step: float) -> tuple[Vector, Vector] | None:
    """The terms of the claimed slope along the line, at ±step. For a one-sided line, at 2 and 7 steps on its side."""
    subject, span = line.claim.subject, line.port.span
    times = (line.stencil.side * 2 * step, line.stencil.side * 7 * step) if line.stencil.side else (step, -step)
    try:
        points = [subject.near(line.direction * t, span) for t in times]
        ahead, behind = (line.claim.terms(line.direction, span, point) for point in points)
    except Outside:
        return None
    return (ahead, behind) if math.isfinite(total(ahead) + total(behind)) else None


def slopes_near(line: Line, step: float) -> tuple[float, float] | None:
    terms = _terms_near(line, step)
    return None if terms is None else (total(terms[0]), total(terms[1]))


def _range_of_tangents(inquiry: Inquiry, line: Line) -> float:
    """How far the claimed terms jump among nearby points. In a reduction, a tied entry may matter at only a few."""
    subject, span, xp = inquiry.subject, line.port.span, inquiry.subject.xp
    tied = subject.y.shape[0] < subject.x.shape[0] and len(np.unique(host(subject.x))) < subject.x.shape[0]
    if line.stencil.side and not tied:
        return 0.0
    shifts = [inquiry.nudges()[span] for _ in range(TIED // 2 if tied else 1)]
    if tied:  # a rule takes the same side at every such entry, which random signs seldom do
        shifts += [abs(shifts[0]), abs(shifts[0]) * xp.sign(subject.x[span])]
    shifts += [-shift for shift in shifts]
    try:
        seen = [line.claim.terms(line.direction, span, subject.near(s, span)) for s in shifts]
    except Outside:
        return 0.0
    low, high = reduce(xp.minimum, seen), reduce(xp.maximum, seen)
    least = least_jump(inquiry.precision) * (abs(low) + abs(high) + rms(high) / 8)
    return dot(high - low, indicator(high - low > least, high))


def kink_allowance(inquiry: Inquiry, line: Line, witness: Reading) -> float:
    """Per unit step, what kinks could add to the residual, where the gradient's own jumps have not shown them."""
    if isinstance(line.claim, ForwardClaim):
        return _range_of_tangents(inquiry, line)
    set_aside(inquiry, line.port)
    if inquiry.neighbours is not None or line.stencil.side:
        return 0.0
    if witness.scatter < 2 * witness.floor:
        return 0.0
    return 3 * witness.scatter * math.sqrt(total(indicator(witness.dx != 0, witness.dx))) / witness.step


def is_within_a_spacing(inquiry: Inquiry, line: Line, witness: Reading, gap: float) -> bool:
    """Whether a slope that the function lacks is small, and a spacing in any input would make or unmake it."""
    subject, claim, span = inquiry.subject, line.claim, line.port.span
    if not inquiry.precision.half or not subject.program.portable or not inquiry.takes_cotangents:
        return False
    small = abs(gap) < inquiry.standard.excusable * claim.norm(line.port) * norm(line.direction)
    if not small or abs(witness.numeric) > abs(witness.analytic) / 2:
        return False
    try:
        near = (gradient_near(subject, claim.cotangent, inquiry.nudges() / 2)[span] for _ in range(4))
        return any(abs(dot(g - claim.gradient[span], line.direction)) * claim.unit > abs(gap) * 0.75 for g in near)
    except Outside:
        return False


def _is_steady(line: Line, near: tuple[Vector, Vector], gap: float) -> bool:
    """Whether the claim at two nearby points is the one at the given point, apart from a change that is smooth."""
    terms = line.claim.terms(line.direction, line.port.span)
    if line.stencil.side:
        return all(abs(total(there - terms)) < abs(gap) / 3 for there in near)
    if not abs(total(near[0] + near[1]) / 2 - total(terms)) < abs(gap) / 2:
        return False
    return norm(near[0] + near[1] - 2 * terms) <= max(norm(terms), abs(gap) / 2) or 4 * norm(terms) < norm(
        near[0] - near[1]
    )


def _changes_further_out(line: Line, witness: Reading, within: tuple[Vector, Vector], gap: float) -> bool:
    """Whether the claim, steady as it is close by, changes enough within the stencil to give the residual."""
    if not witness.analytic and witness.score < GROSS:  # a maximum's runners-up may take over
        return max(map(abs, slopes_near(line, witness.step * 1.25) or [0.0])) > abs(gap) / 2
    if witness.step < LONG or (outer := slopes_near(line, witness.step * OUTER)) is None:
        return False
    # The stencil measures 7/6 of the mean slope within one step, less 1/6 of that between one step and two.
    foretold = (7 * total(within[0] + within[1]) - sum(outer)) / 12
    return (foretold - total(line.claim.terms(line.direction, line.port.span))) / gap > 0.25


def is_on_a_jump(inquiry: Inquiry, line: Line, witness: Reading) -> bool:
    """Whether the change from the given point does not shrink with the step: then no slope is wrong there.

    Among kinks any direction counts: a mode stays as it is along most lines, until one breaks all of a tie.
    """
    sides, span = (line.stencil.side,) if line.stencil.side else (1, -1), line.port.span
    shifts = [line.direction * (side * witness.step) for side in sides]
    shifts += [] if inquiry.kinks is None else [8 * inquiry.nudges([line.port])[span]]
    return any(does_not_shrink(line.claim, span, shift) for shift in shifts)


def is_on_a_tie(inquiry: Inquiry, line: Line, witness: Reading) -> bool:
    """Whether a slope that looks smooth is not additive in the direction, as a median's is not among tied entries."""
    size = line.port.size
    if inquiry.kinks is not None or inquiry.precision.half or size > MOST_TIED:
        return False
    x = host(inquiry.subject.x[line.port.span])
    if len(np.unique(x[x != 0])) == np.count_nonzero(x):
        return False

    def along(direction: Vector) -> Reading | None:
        return Line(line.claim, line.port, direction).at(witness.step)

    if (own := along(line.direction)) is None or own.rough:
        return False
    for _ in range(TIED):
        aside = inquiry.signed(size) * peak(line.direction)
        if (both := along(line.direction + aside)) is not None and (alone := along(aside)) is not None:
            gap = abs(both.numeric - alone.numeric - own.numeric)
            if gap > max(abs(own.residual) / 64, SIGMAS * math.hypot(both.sigma, alone.sigma, own.sigma)):
                return True
    return False


def wrong_nearby(inquiry: Inquiry, line: Line, witness: Reading, gap: float) -> bool | Dismissed | None:
    """Whether the claim is wrong at nearby points too, or REFUTED if it changes so much that the step is too long."""
    precision = inquiry.precision
    if not inquiry.subject.program.portable:
        return None
    if (within := _terms_near(line, max(witness.step * GAUSS, precision.shortest))) is None:
        return None if witness.score > 10 * SIGMAS else Dismissed.REFUTED
    if _is_steady(line, within, gap):
        if not line.stencil.side and _changes_further_out(line, witness, within, gap):
            return Dismissed.REFUTED
        if witness.step < COARSEST_GRAIN or witness.score > GROSS or witness.stencil.side:
            return True
        inner = _terms_near(line, max(witness.step * GAUSS**3, precision.shortest))  # a period could fool one pair
        return True if inner is None or _is_steady(line, inner, gap) else Dismissed.REFUTED
    # The claim is wrong at this very point if it jumps at once to the measured slope. In half precision only zeros can
    # move so little, but it is as telling if that holds for many entries of a smooth function, a few spacings away.
    numeric = total(line.claim.terms(line.direction, line.port.span)) + gap
    margin = min(abs(gap) / 4, max(abs(numeric) / 4, SIGMAS * witness.sigma / witness.step))
    smooth = not witness.rough and not is_slopeless(witness)
    smooth = smooth and not line.stencil.side and norm(within[0] - within[1]) < norm(within[0]) / 4
    if smooth and witness.step <= 4 * precision.shortest and total(indicator(witness.dx != 0, witness.dx)) >= 8:
        beside: tuple[float, float] | None = total(within[0]), total(within[1])
    else:
        beside = slopes_near(line, min(precision.nudge, witness.step / AT_ONCE, FAINTEST))
    if beside is None:
        return Dismissed.REFUTED
    # A claim that changes wildly from one spacing to the next, while the function has one clear slope, is mostly noise.
    clear = min(abs(witness.numeric), abs(witness.residual)) > 4 * SIGMAS * witness.sigma
    noise = 0.0 if inquiry.neighbours is None else inquiry.neighbours.noise.get(line.port, 0.0)
    erratic = noise * norm(line.direction) > abs(gap) / 8 and not line.stencil.side
    jumps = all(abs(slope - numeric) < margin for slope in beside)
    if clear and erratic and not jumps and not precision.half:
        return True
    return False if jumps and (not witness.rough or witness.score > 4 * SIGMAS) else Dismissed.REFUTED
