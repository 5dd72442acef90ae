"""Settles the entries whose slopes disagree with the gradient, or are too uncertain to agree."""

from contextlib import suppress
from functools import cached_property

import numpy as np

from ...measure.cells import Host
from ...measure.line import Line
from ...measure.neighbours import gradient_near, least_jump
from ...measure.scales import Scale
from ...subject.domain import slack
from ...subject.port import Port
from ...subject.subject import Outside
from ...vectors import host, rms
from .. import nonfinite
from ..confirming.confirm import examine, examine_sides
from ..confirming.witness import Dismissed
from ..inquiry import Inquiry
from ..outcome import Fault
from ..surroundings import ON_A_KINK, set_aside
from .entries import CLEAR, Entries, State

TRIES = 8  # suspects of one chunk that are examined, the clearest first, before the rest count as noise
NEARBY = 8  # points at which ties are broken at random: all break one the same way 1 time in 128
UNSEEN = 8  # a gradient that is rounding alone lies this far below its error bar, which is roundings over a short step
STATIONARY = (
    1e3  # a gradient that a few roundings of the input change by this many times its size is that of an optimum
)


def accepted(inquiry: Inquiry, port: Port) -> float:
    """The relative error of a gradient that is put down to rounding."""
    return max(inquiry.rtol, inquiry.rounding(port))


class Doubts:
    """Its inquiry knows the kinks and the gradient's noise, which costs a few more backward passes."""

    def __init__(self, first: Inquiry) -> None:
        self.inquiry = Inquiry(first.subject, first.settings, "reverse")  # with a full allowance of evaluations
        self.inquiry.begin(first.claim)
        set_aside(self.inquiry)

    def states(self, port: Port, entries: Entries, places: Host) -> Host:
        """A disagreement that is not confirmed counts as noise."""
        inquiry = self.inquiry
        entries.zero = entries.zero or self._is_rounding_alone(port, entries, places)
        states = np.where(entries.shown(places, inquiry.outcome.required), State.RIGHT, State.UNDECIDED)
        finite = np.isfinite(entries.analytic[places])
        if not (entries.zero and entries.typical):  # rounding error alone jumps anywhere
            self._add_ties(
                port, entries, places[(entries.scores(places, accepted(inquiry, port)) > 1) | entries.rough[places]]
            )
            if inquiry.kinks is not None:
                states[host(inquiry.kinks[port.span])[places] & finite] = State.KINK
        smooth = np.flatnonzero(states != State.KINK)
        states[smooth[self._wrong(port, entries, places[smooth])]] = State.WRONG
        for row in np.flatnonzero(~finite & np.isfinite(entries.sharp[places])):
            if self._has_slope(port, int(places[row])):
                states[row] = State.WRONG
        return states

    def _has_slope(self, port: Port, place: int) -> bool:
        """Beside outputs that are not finite, a right backward pass may give 0·∞ to any entry."""
        inquiry = self.inquiry
        if inquiry.subject.finite is not None:
            return False
        return nonfinite.slope_at(inquiry, port, place, inquiry.claim.cotangent) is not None

    @cached_property
    def _unsteady(self) -> Host:
        """How much each entry of the gradient varies between points a few roundings away."""
        inquiry, subject, seen = self.inquiry, self.inquiry.subject, []
        for _ in range(NEARBY if subject.program.portable else 0):
            with suppress(Outside):
                seen.append(host(gradient_near(subject, inquiry.claim.cotangent, inquiry.nudges())))
        return np.ptp(seen, axis=0) if seen else np.zeros(subject.x.shape[0])

    def _is_rounding_alone(self, port: Port, entries: Entries, places: Host) -> bool:
        """Whether the gradient has no steady size, as at an optimum, or for a bias before a norm."""
        if entries.rough[places].any():
            return False
        unseen = (UNSEEN * entries.size(places) < entries.blur[places]).all()
        least = entries.typical * (1 if unseen else STATIONARY)
        return rms(self._unsteady[port.span]) > least and self.inquiry.is_repeatable()

    @cached_property
    def _tied(self) -> Host:
        _, value, counts = np.unique(host(self.inquiry.subject.x), return_inverse=True, return_counts=True)
        return counts[value] > 1

    def _add_ties(self, port: Port, entries: Entries, places: Host) -> None:
        """Mark as kinks those of `places` that lie in a tie, and whose gradient jumps as it is broken.

        Inside a tie, an entry moved alone has slopes that a right gradient need not lie between.
        """
        inquiry = self.inquiry
        if not len(places) or not len(places := places[self._tied[port.span][places]]):
            return
        gap = np.abs(entries.analytic[places] - entries.sharp[places])
        least = np.fmax(gap / 4, least_jump(inquiry.precision) * entries.size(places))
        jumps = np.zeros(inquiry.subject.x.shape[0])
        jumps[port.span][places] = self._unsteady[port.span][places] > least
        if jumps.any():
            marked = inquiry.subject.vector(jumps) > 0
            inquiry.kinks = marked if inquiry.kinks is None else inquiry.kinks | marked
            inquiry.skip(port, marked[port.span], ON_A_KINK)

    def _wrong(self, port: Port, entries: Entries, places: Host) -> Host:
        """Nothing fails until fresh measurements have confirmed entries of its input, and refuted no more of them."""
        scores = entries.scores(places, accepted(self.inquiry, port))
        faults: list[Fault] = []
        refuted = 0
        for row in np.argsort(-scores)[: TRIES if entries.fault is None else 0]:
            if scores[row] <= 1 or len(faults) - refuted >= 2:
                break
            found = self._examined(port, entries, int(places[row]))
            faults += [found] if isinstance(found, Fault) else []
            refuted += found is Dismissed.REFUTED
            scores[row] = np.inf if isinstance(found, Fault) else 0.0
        if faults and len(faults) >= refuted:
            entries.fault = faults[0]
        return (scores > CLEAR) & (entries.fault is not None)

    def _examined(self, port: Port, entries: Entries, place: int) -> Fault | Dismissed:
        """Where central differences resolve no slope, only those from each side can show a fault."""
        inquiry, scales, step = self.inquiry, self.inquiry.scales[port], self.inquiry.precision.step
        alone = inquiry.subject.vector(np.arange(port.size) == place)
        line = Line(inquiry.claim, port, alone * scales.of(Scale.OWN if scales.mixed else Scale.TYPICAL))
        analytic, slope = entries.analytic[place], entries.sharp[place]
        gap, blur = abs(analytic - slope), entries.blur[place]
        if blur > max(abs(slope), gap / UNSEEN):
            return examine_sides(inquiry, line, step) if gap > CLEAR * blur else Dismissed.FAINT
        share = (abs(analytic) / entries.typical + 1) / port.size**0.5 if entries.typical else 1.0
        found = examine(inquiry, line, step, min(share, 1.0))
        if not isinstance(found, Fault) and (entries.rough[place] or line.at(step) is None):
            return examine_sides(inquiry, line, step)
        return found

    def is_symmetrised(self, port: Port, entries: Entries) -> bool:
        """Whether the input is a symmetric matrix, and each wrong entry is the mean of its slope and its mirror's."""
        subject, shape = self.inquiry.subject, port.shape
        if port.parts == 2 or len(shape) < 2 or shape[-1] != shape[-2] or port.path in subject.domains:
            return False
        mirror = np.arange(port.size).reshape(shape).swapaxes(-1, -2).reshape(-1)
        x, wrong = host(subject.x[port.span]), entries.those(State.WRONG)
        if np.abs(x - x[mirror]).max() > slack(port) * np.abs(x).max():
            return False
        allowed = CLEAR * entries.allowed(wrong, accepted(self.inquiry, port))
        if (np.abs(entries.analytic - entries.analytic[mirror])[wrong] > allowed).any():
            return False
        mean, blur = ((each + each[mirror])[wrong] / 2 for each in (entries.sharp, entries.blur))
        return not (np.abs(entries.analytic[wrong] - mean) > CLEAR * blur + allowed).any()
