"""Compares a gradient with its float64 twin's, entry by entry. An error counts if it lasts at nearby points."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from ...measure.claims import Claim
from ...measure.line import Line
from ...measure.neighbours import RESCALE
from ...measure.scales import Scale
from ...subject.port import Port
from ...subject.subject import Subject
from ...terms import Vector
from ...vectors import at_least, at_most, finite_part, indicator, norm, peak, sample, total
from ..confirming.allowance import entry_noise
from ..confirming.confirm import examine
from ..confirming.dust import is_dust
from ..inquiry import Inquiry
from ..noise import NOISE_MARGIN
from ..outcome import Fault
from ..probing import patterns
from ..probing.pursuit import shaped
from ..surroundings import set_aside
from .twin_values import drift

JITTERS, MORE_JITTERS = 4, 12  # nearby points at which an error must persist: at first, and to fail on that alone
BLUR = 2.0  # an error whose effect over an entry's whole scale is below this many spacings is one that f cannot show
FAST, FASTEST = 4.0, 64.0  # how many times within an entry's scale a dying slope falls by a factor of e
SLIGHT = 1e-4  # in float32, a relative error that only the function's own differences can prove
FEW = 0.25  # of an input's entries
OUTLIER = 2.0  # one entry's error may be this many times that of the whole
UNSEEN = 5.0  # an error must stand about this many times above the rounding noise to last at nearby points
PERSISTENT = 4.0  # an error is not rounding if it is this many times its change from point to point


class Twin:
    def __init__(self, inquiry: Inquiry, wide: Subject) -> None:
        self.inquiry, self.wide = inquiry, wide
        self._jittered: dict[Claim, list[tuple[Vector, Vector]]] = {}

    def exact(self, cotangent: Vector, point: Vector | None = None) -> Vector:
        wide = self.wide
        found = wide.pull_anywhere(wide.vector(cotangent), None if point is None else wide.vector(point)).gradient
        return self.inquiry.subject.vector(found)

    @cached_property
    def lined_up(self) -> tuple[Claim, Vector]:
        """The claim that errors of low rank line up with, and its true gradient."""
        claim = patterns.lined_up_claim(self.inquiry)
        return claim, self.exact(claim.cotangent)

    def errors_nearby(self, claim: Claim, count: int) -> list[tuple[Vector, Vector]]:
        """The gradient's error, and the true gradient, at points where every rounding falls differently."""
        subject, pairs = self.inquiry.subject, self._jittered.setdefault(claim, [])
        while len(pairs) < count:
            point = subject.near(2 * self.inquiry.nudges())
            factor = RESCALE ** (len(pairs) % 3)
            cotangent = subject.rounded(claim.cotangent * factor, subject.outputs)
            exact = self.exact(cotangent, point) / factor
            pairs.append((finite_part(subject.pull(cotangent, point).gradient / factor - exact), exact))
        return pairs[:count]

    def _lasting(self, claim: Claim, port: Port, error: Vector, exact: Vector, count: int) -> tuple[Vector, Vector]:
        """By entry: the part of the error that every nearby point shows too, and how much the error varies.

        Where the gradient itself changes quickly, an error in proportion to it is brought back to scale.
        """
        xp, nearby = self.inquiry.subject.xp, []
        proportional, across = abs(exact) > 2 * abs(error), 0 * error
        for found, there in self.errors_nearby(claim, count):
            ratio = exact / there[port.span]
            alike = (ratio > 1 / 64) & (ratio < 64)
            # A point across a kink or a pole says nothing, so the given one stands in for it, up to half the time.
            silent = proportional & ~alike & (across < count / 2)
            across = across + indicator(silent, error)
            nearby.append(xp.where(silent, error, found[port.span] * xp.where(alike & proportional, ratio, 1.0)))
        mean, lasting = sum(nearby) / count, abs(error)
        for found in nearby:
            lasting = xp.minimum(lasting, at_least(found * xp.sign(error), 0.0))
        return lasting, xp.sqrt(sum((found - mean) ** 2 for found in nearby) / (count - 1))

    def _saturation(self, claim: Claim, port: Port, error: Vector, exact: Vector) -> Vector:
        """By entry: a slope that dies away before it has moved the outputs by a rounding, as a sigmoid's tail does."""
        subject, xp = self.inquiry.subject, self.inquiry.subject.xp
        changes = (abs(there[port.span] - exact) for _, there in self.errors_nearby(claim, 2))
        change = xp.maximum(*changes) / xp.maximum(abs(exact), abs(error))
        rate = xp.clip(finite_part(change) / (2 * self.inquiry.precision.nudge), None, FASTEST)
        spacing = math.sqrt(float(np.quantile(sample(claim.grain), 0.75))) / claim.unit  # a pole's outputs apart
        slope = finite_part(BLUR * spacing * rate / self.inquiry.scale(port))
        if not self.inquiry.precision.half:
            return xp.where(rate > FAST, slope, slope * min(subject.y.shape[0] / port.size, 1.0))
        # In half precision that is no small part of an ordinary slope, so it excuses only those that are far off.
        far_off = (8 * abs(error) > abs(exact)) & (abs(error) < 4 * abs(exact))
        return slope * indicator(far_off & (rate > FAST), slope)

    def _tolerance(self, claim: Claim, port: Port, exact: Vector) -> tuple[Vector, float]:
        """The error that rounding explains in one entry, and in L2 size."""
        inquiry, xp = self.inquiry, self.inquiry.subject.xp
        sizes = abs(exact)
        if claim.beside is not None:
            sizes = sizes + abs(claim.beside.gradient[port.span])
        scale = inquiry.scales[port].of(Scale.TYPICAL, bounded=False)
        inverse = 1 / scale if inquiry.scales[port].plain else xp.where(scale > 0, 1 / scale, 0.0)
        length, size = norm(inverse), norm(sizes)
        outputs = inquiry.subject.y.shape[0]
        blur = BLUR * math.sqrt(total(claim.grain) / port.size * min(outputs / port.size, 1.0)) / claim.unit
        if outputs >= 4 * port.size and blur * length < size / 3:
            blur /= 4  # an entry that feeds many outputs, to clear effect, is not saturated in most of them
        # Where a few outputs hold all the size, as in a saturated softmax, so does the rounding that they hand back.
        most = 2 * BLUR * math.sqrt(peak(claim.grain)) * min(outputs / port.size, 1.0) / claim.unit
        relative = max(inquiry.standard.rounding, 2 * min(inquiry.noise.forward, inquiry.standard.excusable))
        whole = relative * size + max(blur * length, most * peak(inverse))
        each = at_most(inverse * (float(sizes @ scale) / port.size), float(sizes.mean()))  # a typical entry's size
        each += sizes
        each *= OUTLIER * relative
        each += inverse * max(blur, most) + port.format.least
        return each, whole

    def _judged(
        self, claim: Claim, port: Port, error: Vector, exact: Vector, count: int
    ) -> tuple[bool, Vector, Vector]:
        """Whether the error lasts beyond rounding at `count` nearby points; at which entries; and how it varies."""
        inquiry, (each, whole) = self.inquiry, self._tolerance(claim, port, exact)
        lasting, spread = self._lasting(claim, port, error, exact, count)
        saturated = abs(error) < self._saturation(claim, port, error, exact)
        # Rounding may tie two saturated entries, so that one gets the other's gradient: an error of the same size.
        least = 3 * peak(error * indicator(saturated, error))
        lasting = lasting * indicator(~saturated & (lasting > least), lasting)
        sensitive = entry_noise(inquiry, port) / claim.unit + 0 * exact
        beyond = at_least(lasting - inquiry.subject.xp.minimum(sensitive, inquiry.standard.excusable * abs(exact)), 0.0)
        outliers = beyond > each + PERSISTENT * at_least(spread, float(np.quantile(sample(spread), 0.8)))
        # In half precision, what is always put down to rounding covers the whole gradient's sensitivity too.
        size = norm(lasting if inquiry.precision.half else beyond)
        return bool(outliers.any()) or size > whole + NOISE_MARGIN * norm(spread), outliers, spread

    def compare(self, claim: Claim, port: Port, exact: Vector) -> Fault | float | None:
        """A fault, or the L2 size of the error that would have been one, or None if the twin is not to be trusted."""
        inquiry, xp = self.inquiry, self.inquiry.subject.xp
        if not math.isfinite(peak(exact)):
            return None
        error = claim.gradient[port.span] - exact
        if inquiry.standings[port].skipped:
            error = error * indicator(inquiry.scale(port) > 0, error)
        each, whole = self._tolerance(claim, port, exact)
        accepted, size = inquiry.rtol * norm(exact), norm(error)
        if size <= accepted or (size <= whole and not bool((abs(error) > each).any())):
            return max(1.25 * whole + UNSEEN * size, accepted + size)
        if inquiry.has_enough_faults:
            return None
        if set_aside(inquiry):
            return self.compare(claim, port, exact)
        proven, outliers, spread = self._judged(claim, port, error, exact, JITTERS)
        noise = norm(spread)
        if claim.beside is None:
            inquiry.note_noise(backward={port: noise * claim.unit})
        # Whatever the twin says, an error that the function's own differences resolve is one; one they refute is not.
        suspect = error * indicator(outliers, error) if bool(outliers.any()) else error
        own = examine(inquiry, self._along(claim, port, suspect), inquiry.precision.step)
        if isinstance(own, Fault):
            return replace(own, exact=exact)
        proven = proven and (inquiry.precision.half or (size > SLIGHT * norm(exact) and not is_dust(inquiry, port)))
        if not proven or not self._judged(claim, port, error, exact, MORE_JITTERS)[0]:
            return max(1.25 * whole + (NOISE_MARGIN + 1.5) * noise, accepted) + size
        if not self._is_borne_out(claim, port, error, suspect):
            return None
        place = int(xp.argmax(abs(suspect) / each))
        numbers = float(claim.gradient[port.span][place]), float(exact[place]), float(each[place] + spread[place])
        return Fault(inquiry.subject, port, *numbers, place, cotangent=claim.cotangent, nearby=True, exact=exact)

    def _along(self, claim: Claim, port: Port, error: Vector) -> Line:
        scale = self.inquiry.scale(port)
        return Line(claim, port, shaped(error * scale, self.inquiry) * scale)

    def _is_borne_out(self, claim: Claim, port: Port, error: Vector, suspect: Vector) -> bool:
        """Whether the function's values follow the twin's, and not its own gradient.

        Where they are too coarse to tell, an output for each entry vouches for the twin. With fewer, as in a loss,
        only a few entries that are missing outright count.
        """
        for part in (suspect, error):
            if (
                found := drift(self._along(claim, port, part), self.wide, part, self.inquiry.precision.step)
            ).is_telling:
                return abs(found.share) < 0.5
        if self.inquiry.subject.y.shape[0] >= port.size:
            return True
        own, wrong = claim.gradient[port.span], indicator(suspect != 0, suspect)
        elsewhere = norm(error * indicator(own != 0, error))
        return total(wrong) <= max(FEW * port.size, 2) and not peak(own * wrong) and elsewhere < norm(suspect) / 2

    def shared(self, fault: Fault, port: Port, exact: Vector) -> Fault | None:
        """A fault of the twin is the function's too, if the function's gradient says the same along its line."""
        claim, subject = self.inquiry.claim, self.inquiry.subject
        own = claim.gradient[port.span]
        if fault.line is None or fault.line.claim.beside is not None or fault.subject is not self.wide:
            return None
        shift = total((own - exact) * subject.vector(fault.line.direction))
        return fault if abs(shift) < abs(fault.numeric - fault.analytic) / 3 else None
