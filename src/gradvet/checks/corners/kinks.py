"""Entries on a kink: any mix of the gradients at nearby points is right there, and nothing else is."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ...formats import FLOAT64
from ...measure.cells import Host
from ...measure.claims import Claim, finite_claim
from ...measure.readings import Reading, read
from ...measure.scales import Scale
from ...measure.stencil import BACKWARD, CENTRAL, FORWARD, Stencil, differences
from ...subject.port import Port
from ...subject.subject import Outside, Subject
from ...terms import Cause, Vector
from ...vectors import host, indicator, norm, peak, power_of_two
from ..confirming.witness import LONG, SIGMAS
from ..inquiry import Inquiry
from ..numbers import elsewhere
from ..outcome import Fault, Standing
from ..surroundings import ON_A_KINK, does_not_shrink
from .hull import SAMPLES, Hull

SINGLED_OUT = 4  # entries outside the range of those gradients that are given a nearby point of their own
CROWDED = 8  # entries of one tie
CLEAR = 16  # usual steps by which a point is moved, so that differences there do not reach the kink
APART = 2.0**-8  # and at least this far, so that two entries of a tie seldom land within a step of each other


def _shifts(inquiry: Inquiry) -> Iterator[Vector]:
    subject = inquiry.subject
    size = inquiry.all_scales(Scale.OWN)
    size = size * (peak(inquiry.nudges() / subject.xp.where(size > 0, size, 1.0)) * 2)
    yield inquiry.nudges()
    yield 3 * size + inquiry.nudges()
    yield size * subject.vector(np.linspace(1, 5, size.shape[0]))
    for _ in range(SAMPLES):
        yield 2 * inquiry.nudges()


def _fault(hull: Hull, entry: int, numbers: tuple[Any, Any, Any], detail: str) -> Fault:
    subject, place = hull.inquiry.subject, int(hull.places[entry])
    port = next(port for port in subject.inputs if place < port.span.stop)
    analytic, numeric, uncertainty = map(float, numbers)
    where = place - port.span.start
    return Fault(subject, port, analytic, numeric, uncertainty, where, Cause.KINK, detail, hull.claim.cotangent)


def _is_borne_out(hull: Hull, places: Host, stencils: tuple[Stencil, ...]) -> bool:
    """Whether the function's own differences reject the claim for these entries too.

    That is asked in half precision, where the points that are nearest may lie across a pole or an edge.
    """
    inquiry, subject = hull.inquiry, hull.inquiry.subject
    if not inquiry.precision.half:
        return True
    scale = inquiry.all_scales(Scale.OWN)
    step, gaps = inquiry.precision.step / 2, set()
    length = power_of_two(0.7 * step * float(scale[int(places[0])]))  # its multiples are exact
    shift = subject.vector(np.isin(np.arange(scale.shape[0]), places)) * length

    def at(stencil: Stencil, part: float) -> Reading:
        return read(
            hull.claim, differences(subject, subject.everything, shift * part, stencil), step * part, 0 * subject.y
        )

    try:
        for stencil in stencils:
            if (reading := at(stencil, 1.0)).score < SIGMAS * (3 if reading.rough else 1):
                return False
            # A median follows a tie only as far as the next entry, so its slope grows as the step shrinks.
            if reading.rough and abs(2 * at(stencil, 0.5).numeric - reading.numeric) > abs(reading.numeric) / 3:
                return False
            gaps.add(reading.residual > 0)
    except Outside:
        return False
    return len(gaps) == 1


def _sampled(inquiry: Inquiry, claim: Claim, kinks: Host) -> Hull:
    hull = Hull(inquiry, claim, kinks)
    for count, shift in enumerate(_shifts(inquiry)):
        hull.add(shift)
        if count >= 2 and hull.seen and not (hull.excess() > 0).any() and not len(hull.wrong_ties()):
            break
    return hull


def _wrong_tie(hull: Hull) -> Fault | None:
    if hull.seen and len(wrong := hull.wrong_ties()):
        tie = wrong[np.bincount(hull.tie)[wrong].argmax()]
        members = hull.tie == tie
        if _is_borne_out(hull, hull.places[members], (CENTRAL,)):
            _, slopes, margin = hull.steady_ties()
            numbers = hull.sums(hull.claimed)[tie], slopes[tie], margin[tie]
            detail = f"moving the {members.sum()} entries tied with this one together has this slope"
            return _fault(hull, int((members & hull.on_kink).argmax()), numbers, detail)
    return None


def _wrong_entry(hull: Hull) -> Fault | None:
    inquiry, excess = hull.inquiry, hull.excess()
    for entry in np.argsort(-excess)[: min(SINGLED_OUT, (excess > 0).sum())]:
        if not _is_borne_out(hull, hull.places[[entry]], (FORWARD, BACKWARD)):
            continue
        alone = inquiry.subject.vector(np.arange(inquiry.subject.x.shape[0]) == hull.places[entry])
        alone = alone * abs(inquiry.nudges()) * 2
        slopes = np.array([g[entry] for g in (*hull.seen, hull.near(alone), hull.near(-alone)) if g is not None])
        low, high, claimed = slopes.min(), slopes.max(), hull.claimed[entry]
        outside = max(low - claimed, claimed - high) > hull.margin()[entry]
        amid = hull.amid()[entry] and high - low <= hull.margin()[entry]
        if outside and not amid and hull.is_corner(entry, alone) and not hull.is_rounded_mix(entry):
            detail = "it lies outside the range of the slopes on its sides"
            return _fault(hull, entry, (claimed, (low + high) / 2, (high - low) / 2), detail)
    return None


def _too_steep(hull: Hull) -> Fault | None:
    """Each entry may lie within its range, and yet the whole outside a convex kink's, as (1, 1) does for a norm."""
    if hull.on_kink.sum() <= 1 or (hull.excess() > 0).any() or hull.beyond() is None:
        return None
    for _ in range(SAMPLES):
        hull.add(2 * hull.inquiry.nudges())
    if (found := hull.beyond()) is None:
        return None
    detail = "along the gradient itself, f is less steep on both sides than it claims"
    return _fault(hull, int(hull.on_kink.argmax()), (*found, hull.margin().max()), detail)


def _outside_hull(inquiry: Inquiry, kinks: Host) -> Fault | None:
    claim = inquiry.claim
    if not (hull := _sampled(inquiry, claim, kinks)).seen:
        return None
    if fault := _wrong_tie(hull) or _wrong_entry(hull):
        return fault
    if not inquiry.precision.half:
        return _too_steep(hull)
    if np.bincount(hull.tie, hull.on_kink).max() < CROWDED:
        return None
    # Under random signs the errors of a wide tie cancel, to less than half precision's margin.
    return _wrong_tie(_sampled(inquiry, finite_claim(inquiry.subject, abs(claim.cotangent), claim), kinks))


def _on_the_kinks(inquiry: Inquiry) -> Fault | None:
    """Where f itself jumps, no slope is wrong."""
    marked = indicator(inquiry.kinks, inquiry.subject.x)
    fault = _outside_hull(inquiry, host(marked) > 0)
    jumps = fault and does_not_shrink(inquiry.claim, inquiry.subject.everything, 8 * inquiry.nudges() * marked)
    return None if jumps else fault


def _on_the_twins(inquiry: Inquiry) -> Fault | None:
    """Float64 can move a tie without passing other entries. Its fault counts if it has the same gradient there."""
    twin = inquiry.of_twin
    if twin is None or twin.kinks is None or not inquiry.precision.half or twin.precision.format is not FLOAT64:
        return None
    exact = twin.claim.gradient * indicator(twin.kinks, twin.subject.x)
    own = twin.subject.vector(inquiry.claim.gradient) * indicator(twin.kinks, twin.subject.x)
    return _on_the_kinks(twin) if norm(own - exact) < inquiry.standard.excusable * norm(exact) else None


def clear_of_kinks(inquiry: Inquiry) -> Subject:
    """The function around a random point that is clear of the kinks. Raises Outside if it has no value there."""
    subject = inquiry.subject
    scale = inquiry.all_scales(Scale.TYPICAL)
    distance = min(max(CLEAR * inquiry.precision.step, APART), LONG)
    shift = indicator(inquiry.kinks, scale) * scale * inquiry.signed(scale.shape[0]) * distance
    return subject.at(subject.near(shift))


def _beside(inquiry: Inquiry, ports: list[Port]) -> Mapping[Port, Standing]:
    try:
        found = elsewhere(inquiry, clear_of_kinks(inquiry), ports).standings
    except Outside:
        return {}
    return {port: found[port] for port in ports}


def check(inquiry: Inquiry) -> None:
    """Check the gradient beside the kinks by differences, and then that the one on them is a mix of those."""
    kinks, standings = inquiry.kinks, inquiry.standings
    ports = [port for port, standing in standings.items() if ON_A_KINK in standing.skipped and standing.fault is None]
    if kinks is None or not ports:
        return
    if inquiry.precision.half:  # it finds a few kinks in any rectified network: the other entries vouch for their sides
        ports = [p for p in ports if standings[p].zero or standings[p].skipped[ON_A_KINK] > p.size / 16]
    for port, there in _beside(inquiry, ports).items() if ports else ():
        here = standings[port]
        if there.fault is not None:  # it may be the luck of that point, which the user did not choose
            there = _beside(inquiry, [port]).get(port, there)
        if there.fault is not None:
            inquiry.fail(there.fault)
        elif inquiry.exhausted(port) or (here.zero and not there.zero and here.bound < math.inf):
            here.norm, here.bound, here.zero = there.norm, there.bound, there.zero
    if not inquiry.outcome.faults and (fault := _on_the_kinks(inquiry) or _on_the_twins(inquiry)):
        inquiry.fail(fault)
