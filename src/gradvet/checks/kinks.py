"""Entries on a kink: any mix of the gradients at nearby points is right there, and nothing else is."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from ..measure.cells import Host
from ..measure.claims import read
from ..measure.line import Line
from ..measure.neighbours import gradient_near, least_jump, nudge
from ..measure.scales import Scale
from ..measure.stencil import BACKWARD, CENTRAL, FORWARD, differences
from ..subject.port import Port
from ..subject.subject import Outside, Subject
from ..terms import Cause, Vector, Verdict
from ..vectors import dot, host, indicator, joined, peak, rms
from .confirm import examine_sides
from .inquiry import Inquiry
from .outcome import Fault, Outcome
from .surroundings import ON_A_KINK
from .witness import LONG, SIGMAS

SAMPLES = 8  # pairs of random nearby points, beside those that break ties in order or move them together
SINGLED_OUT = 4  # entries outside the range of those gradients that are given a nearby point of their own
CLEAR = 16  # usual steps by which a point is moved, so that differences there do not reach the kink
APART = 2.0**-8  # and at least this far, so that two entries of a tie seldom land within a step of each other


class _Hull:
    """The gradients that have been seen nearby, at the entries on a kink and those tied with them."""

    def __init__(self, inquiry: Inquiry, kinks: Host) -> None:
        self.inquiry = inquiry
        x, gradient = host(inquiry.subject.x), host(inquiry.claim.gradient)
        self.places = np.flatnonzero(np.isin(x, x[kinks]))
        self.on_kink = kinks[self.places]
        self.claimed = gradient[self.places].astype(np.float64)
        self.tie = np.unique(x[self.places], return_inverse=True)[1]
        self.seen: list[Host] = []
        self.shifts: list[Host] = []
        self._rounding = max(inquiry.rounding(port) for port in inquiry.subject.inputs)
        self._rms = rms(inquiry.claim.gradient)

    def near(self, shift: Vector) -> Host | None:
        try:
            found = host(gradient_near(self.inquiry.subject, self.inquiry.claim.cotangent, shift))[self.places]
        except Outside:
            return None
        return found.astype(np.float64) if np.isfinite(found).all() else None

    def add(self, shift: Vector) -> None:
        for signed in (shift, -shift):
            if (found := self.near(signed)) is not None:
                self.seen.append(found)
                self.shifts.append(host(signed)[self.places].astype(np.float64))

    def is_corner(self, entry: int, shift: Vector) -> bool:
        """Whether the entry's gradient is steady on each side, as it is not beside a pole."""
        for sign in (1, -1):
            near, far = self.near(sign * shift / 2), self.near(sign * 2 * shift)
            if near is not None and far is not None and abs(near[entry] - far[entry]) > self.margin()[entry]:
                return False
        return True

    def is_rounded_mix(self, entry: int) -> bool:
        """Whether the entry meets many kinks at once, and rounding picks each one's side, as in an identity warp.

        A spacing or two away, its gradient then scatters over mixes that no real displacement gives.
        """
        precision = self.inquiry.precision
        found = (
            self.near(self.inquiry.nudges() * (precision.format.eps / nudge(precision))) for _ in range(2 * SAMPLES)
        )
        slopes = np.sort([gradient[entry] for gradient in found if gradient is not None])
        if (np.diff(slopes) > self.margin()[entry]).sum() < 3:
            return False
        return bool(abs(self.claimed[entry] - slopes.mean()) < 5 * slopes.std())

    def is_convex(self) -> bool:
        """Whether each displacement has met the steepest of the gradients along it, or each the least steep."""
        slopes = np.array(self.shifts) @ np.array(self.seen).T
        ahead = np.diag(slopes)[:, None] - slopes
        slack = 1e-3 * np.abs(slopes).max()
        return bool(ahead.min() >= -slack or ahead.max() <= slack)

    def beyond(self) -> tuple[float, float] | None:
        """The claimed slope away from the middle of a convex kink, and the true one, if that is clearly less."""
        away = (self.claimed - np.mean(self.seen, axis=0)) * self.on_kink
        if not away.any() or len(self.seen) < 6 or not self.is_convex():
            return None
        away /= np.abs(away).max()
        shift = np.zeros(self.inquiry.subject.x.shape[0])
        shift[self.places] = away * np.abs(self.shifts).max()
        # Entries whose kinks bend the other way reach their steepest slope on the other side.
        bends = np.ones(len(shift))
        bends[self.places] = np.sign((np.array(self.shifts) * np.array(self.seen)).sum(0))
        sides = [self.near(self.inquiry.subject.vector(each)) for each in (shift, -shift, shift * bends)]
        most = max(float(found @ away) for found in (*self.seen, *sides) if found is not None)
        claimed = float(self.claimed @ away)
        return (claimed, most) if claimed - most > 2 * float(self.margin() @ np.abs(away)) else None

    def margin(self) -> Host:
        size = np.abs(self.seen).max(0) + self._rms / 8
        accepted = self.inquiry.rtol * self._rms * self.inquiry.subject.x.shape[0] ** 0.5
        return np.maximum(max(least_jump(self.inquiry.precision), 2 * self._rounding) * size, accepted)

    def sums(self, values: Host) -> Host:
        return np.bincount(self.tie, values)

    def steady_ties(self) -> tuple[Host, Host, Host]:
        """By tie: whether moving its entries together has one slope, that slope, and its margin."""
        sums = np.array([self.sums(seen) for seen in self.seen])
        margin = np.sqrt(self.sums(self.margin() ** 2))
        return (np.ptp(sums, axis=0) <= margin) & (np.bincount(self.tie) > 1), sums.mean(0), margin

    def excess(self) -> Host:
        """How far each entry lies outside what was seen. In a steady tie, any entry may take any other's part."""
        low, high = np.min(self.seen, axis=0), np.max(self.seen, axis=0)
        pooled_low, pooled_high = np.full((2, self.tie.max() + 1), [[np.inf], [-np.inf]])
        np.minimum.at(pooled_low, self.tie, low)
        np.maximum.at(pooled_high, self.tie, high)
        steady = self.steady_ties()[0][self.tie]
        low, high = np.where(steady, pooled_low[self.tie], low), np.where(steady, pooled_high[self.tie], high)
        return np.where(self.on_kink, np.maximum(low - self.claimed, self.claimed - high) - self.margin(), 0.0)

    def wrong_ties(self) -> Host:
        steady, slopes, margin = self.steady_ties()
        return np.flatnonzero(steady & (np.abs(self.sums(self.claimed) - slopes) > 2 * margin))


def _shifts(inquiry: Inquiry) -> Iterator[Vector]:
    subject = inquiry.subject
    size = joined([inquiry.scales[port].of(Scale.OWN) for port in subject.inputs])
    size = size * (peak(inquiry.nudges() / subject.xp.where(size > 0, size, 1.0)) * 2)
    yield inquiry.nudges()
    yield 3 * size + inquiry.nudges()
    yield size * subject.vector(np.linspace(1, 5, size.shape[0]))
    for _ in range(SAMPLES):
        yield 2 * inquiry.nudges()


def _fault(inquiry: Inquiry, place: int, numbers: tuple[Any, Any, Any], detail: str) -> Fault:
    port = next(port for port in inquiry.subject.inputs if place < port.span.stop)
    analytic, numeric, uncertainty = map(float, numbers)
    where = place - port.span.start
    return Fault(
        inquiry.subject, port, analytic, numeric, uncertainty, where, Cause.KINK, detail, inquiry.claim.cotangent
    )


def _is_borne_out(inquiry: Inquiry, places: Host, *, together: bool) -> bool:
    """Whether the function's own differences reject the claim for these entries too.

    That is asked in half precision, where the points that are nearest may lie across a pole or an edge.
    """
    if not inquiry.precision.half:
        return True
    subject, size = inquiry.subject, inquiry.subject.x.shape[0]
    scale = joined([inquiry.scales[port].of(Scale.OWN) for port in subject.inputs])
    direction = subject.vector(np.isin(np.arange(size), places)) * float(scale[int(places[0])])
    gaps = []
    for stencil in (CENTRAL,) if together else (FORWARD, BACKWARD):
        step = inquiry.precision.step / 2
        try:
            reading = read(
                inquiry.claim, differences(subject, subject.everything, direction * step, stencil), step, 0 * subject.y
            )
        except Outside:
            return False
        if reading.rough or reading.score < SIGMAS:
            return False
        gaps.append(reading.residual > 0)
    return len(set(gaps)) == 1


def _outside_hull(inquiry: Inquiry, kinks: Host) -> Fault | None:
    hull = _Hull(inquiry, kinks)
    for count, shift in enumerate(_shifts(inquiry)):
        hull.add(shift)
        if count >= 2 and hull.seen and not (hull.excess() > 0).any() and not len(hull.wrong_ties()):
            break
    if not hull.seen:
        return None
    for tie in hull.wrong_ties()[:1]:
        if not _is_borne_out(inquiry, hull.places[hull.tie == tie], together=True):
            break
        _, slopes, margin = hull.steady_ties()
        members = hull.places[(hull.tie == tie) & hull.on_kink]
        detail = f"moving the {(hull.tie == tie).sum()} entries tied with this one together has this slope"
        return _fault(inquiry, int(members[0]), (hull.sums(hull.claimed)[tie], slopes[tie], margin[tie]), detail)
    excess = hull.excess()
    for entry in np.argsort(-excess)[: min(SINGLED_OUT, (excess > 0).sum())]:
        alone = inquiry.subject.vector(np.arange(len(kinks)) == hull.places[entry]) * abs(inquiry.nudges()) * 2
        slopes = np.array([g[entry] for g in (*hull.seen, hull.near(alone), hull.near(-alone)) if g is not None])
        if not _is_borne_out(inquiry, hull.places[[entry]], together=False):
            continue
        low, high, claimed = slopes.min(), slopes.max(), hull.claimed[entry]
        if (
            max(low - claimed, claimed - high) > hull.margin()[entry]
            and hull.is_corner(entry, alone)
            and not hull.is_rounded_mix(entry)
        ):
            detail = "it lies outside the range of the slopes on its sides"
            return _fault(inquiry, int(hull.places[entry]), (claimed, (low + high) / 2, (high - low) / 2), detail)
    if hull.on_kink.sum() > 1 and not inquiry.precision.half and not (excess > 0).any() and hull.beyond() is not None:
        for _ in range(SAMPLES):
            hull.add(2 * inquiry.nudges())
        if (found := hull.beyond()) is not None:
            detail = "along the gradient itself, f is less steep on both sides than it claims"
            return _fault(inquiry, int(hull.places[hull.on_kink][0]), (*found, hull.margin().max()), detail)
    return None


def check(inquiry: Inquiry, check_elsewhere: Callable[[Subject, list[Port]], Outcome]) -> None:
    """Check the gradient beside the kinks by differences, and then that the one on them is a mix of those."""
    subject, kinks = inquiry.subject, inquiry.kinks
    if kinks is None:
        return
    ports = [port for port in subject.inputs if ON_A_KINK in inquiry.standings[port].skipped]
    if not (ports := [port for port in ports if inquiry.standings[port].fault is None]):
        return
    scale = joined([inquiry.scales[port].of(Scale.TYPICAL) for port in subject.inputs])
    shift = (
        indicator(kinks, scale)
        * scale
        * inquiry.signed(scale.shape[0])
        * min(max(CLEAR * inquiry.precision.step, APART), LONG)
    )
    # Half precision finds a few kinks in any large rectified network. The other entries vouch for their sides.
    standings = inquiry.standings
    ports = [
        p
        for p in ports
        if not inquiry.precision.half or standings[p].zero or standings[p].skipped[ON_A_KINK] > p.size / 16
    ]
    try:
        beside = (
            check_elsewhere(subject.at(subject.snap(subject.x + shift, subject.everything)), ports) if ports else None
        )
    except Outside:
        beside = None
    for port in ports if beside is not None else ():
        there, here = beside.standings[port], inquiry.standings[port]  # type: ignore[union-attr]
        if there.fault is not None:
            inquiry.fail(there.fault)
        elif inquiry.exhausted(port) or (here.zero and not there.zero and here.bound < math.inf):
            here.norm, here.bound, here.zero = there.norm, there.bound, there.zero
    if not inquiry.outcome.faults and (fault := _outside_hull(inquiry, host(indicator(kinks, scale)) > 0)):
        inquiry.fail(fault)


def _bends_one_way(inquiry: Inquiry, port: Port) -> bool:
    """Whether the function is convex along every entry, or concave, as a maximum or a norm is."""
    subject, bends = inquiry.subject, []
    for place in range(port.size):
        shift = subject.vector(np.arange(port.size) == place) * inquiry.scale(port) * inquiry.precision.step
        values = [subject(subject.snap(subject.x[port.span] + s, port.span), port.span) for s in (shift, -shift)]
        bends.append(dot(values[0] + values[1] - 2 * subject.y, inquiry.claim.weights))
    return min(bends) >= 0 or max(bends) <= 0


def by_sides(inquiry: Inquiry) -> None:
    """Without gradients nearby, a convex kink still bounds the slope along the gradient itself by its two sides."""
    for port in inquiry.subject.inputs:
        undecided = inquiry.outcome.verdict_of(port) is Verdict.INCONCLUSIVE
        if undecided and inquiry.kinks is None and port.size <= SAMPLES * 2 and inquiry.norm(port):
            gradient = inquiry.claim.gradient[port.span]
            line = Line(inquiry.claim, port, gradient / peak(gradient) * inquiry.scales[port].typical)
            with suppress(Outside):
                found = examine_sides(inquiry, line, inquiry.precision.step)
                if isinstance(found, Fault) and _bends_one_way(inquiry, port):
                    inquiry.fail(found)
