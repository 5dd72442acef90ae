"""Compares the two sides of a pair: their values, and their derivatives in each mode and to each order."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...formats import Format
from ...measure.cells import Host
from ...measure.draws import Draws
from ...measure.gaps import Gap, Jitters, Quantity, finite
from ...measure.precision import precision_of
from ...measure.rays import doubles
from ...measure.scales import Scale, Scales
from ...subject.domain import Domain
from ...subject.pair import Pair
from ...subject.port import Port
from ...subject.subject import Outside, Subject
from ...terms import Vector
from ...vectors import norm, peak, power_of_two, rms
from ..outcome import Settings
from ..twins.twin_gradient import BLUR
from .tolerance import GROUP, Measured, Piece, Tolerance

VALUE = "value"
TANGENTS = 32  # directions along a domain's surface: the gradient across it is free to differ
NARROWER = 64  # a difference that shrinks this many times in float64 was the precision's doing
LEAK = 1 / 16  # of the bound on what a gradient across a surface adds along it: the signs of its terms are random
WIDE = 64  # entries from which an error of low rank is faint under a random cotangent


@dataclass(frozen=True)
class Compared:
    """One array on both sides: an output's value, an input's gradient, or all outputs' tangents for one input."""

    pair: Pair
    mode: str  # VALUE, or a mode
    port: Port
    measured: Measured
    index: tuple[int, ...] | None  # of the entry that stands out most, if it is one of `port`
    own: float
    other: float
    nothing_finite: bool  # no entry is finite on both sides
    undefined: bool  # some are NaN on both sides, though the inputs and the value are finite

    @property
    def order(self) -> int:
        return 0 if self.mode == VALUE else self.pair.own.program.order


def _values(side: Subject, point: Vector, factor: float) -> Host:
    return doubles(side.raw_y if point is side.x else side(point))


def _given(side: Subject, point: Vector) -> Vector | None:
    """At the given point an error is the user's, and propagates."""
    return None if point is side.x else point


def _coarser(a: Format, b: Format) -> Format:
    """What both formats hold."""
    return replace(a if a.eps >= b.eps else b, least=max(a.least, b.least), most=min(a.most, b.most))


def _gravity(found: Compared) -> tuple[bool, bool, float]:
    """Highest for a disagreement, and then for the coarsest bound on an array that is not zero."""
    measured = found.measured
    return not measured.agrees, bool(measured.norm), measured.bound / (measured.norm or 1)


class Parity:
    """One order. If the other side is `trusted`, its derivatives that are not finite are left out."""

    def __init__(self, pair: Pair, settings: Settings, exempt: Sequence[Port] = (), *, trusted: bool = False) -> None:
        self.pair, self.settings, self.trusted = pair, settings, trusted
        self.jitters = Jitters(pair, settings.seed)
        self.precision = self.jitters.precision
        self.draws = Draws(settings.seed + pair.own.program.order)
        self._y = doubles(pair.own.raw_y)
        self._used = np.isfinite(self._y) * 1.0 if trusted else np.ones(len(self._y))
        for port in exempt:
            self._used[port.span] = 0.0
        self._alike = np.array_equal(self._y, doubles(pair.other.raw_y), equal_nan=True)
        self._overflows = False  # a value overflows on one side alone, so derivatives need not be finite alike
        twins = zip(pair.own.inputs + pair.own.outputs, pair.other.inputs + pair.other.outputs, strict=True)
        self._pieces = {own: Piece(own.span, own.real_shape, _coarser(own.format, twin.format)) for own, twin in twins}

    def signed(self, size: int) -> Host:
        return doubles(self.draws.signed(size).vector(self.pair.own))

    def _scale(self, port: Port) -> Host:
        scale = doubles(Scales(self.pair.own, port).of(Scale.TYPICAL))
        return np.where(scale > 0, scale, peak(scale) or 1.0)

    def _blur(self, port: Port) -> float:
        """The share of an output that the rounding of all outputs hides from one entry of this input."""
        return BLUR * self.precision.format.eps * min(len(self._y) / port.size, 1.0)

    @cached_property
    def _wide(self) -> Jitters | None:
        with suppress(Outside):
            wide = self.pair.widened()
            if max(precision_of(side).format.eps for side in wide) < self.precision.format.eps:
                return Jitters(wide, self.settings.seed)
        return None

    def _is_precision_alone(self, gap: Gap, piece: Piece) -> bool:
        """Whether the two sides agree once both run in float64."""
        with suppress(Outside):
            if self._wide is not None:
                wide = Gap(self._wide, gap.quantity)
                return norm(wide.difference[piece.span]) < norm(gap.difference[piece.span]) / NARROWER
        return False

    def _measured(self, tolerance: Tolerance, mode: str, blur: Host | float) -> Measured:
        """With no more evaluations than it takes."""
        measured, kinks = tolerance.plainly(), not self._alike
        few = len(tolerance.error) < GROUP and measured.size > 0 and mode != VALUE  # too few to stand for the noise
        if few or not measured.agrees or measured.bound > self.precision.required * measured.norm > 0:
            measured = tolerance.with_noise(kinks=kinks)
        if not measured.agrees and (blurred := tolerance.with_noise(kinks=kinks, slack=blur)).agrees:
            return blurred if self._is_precision_alone(tolerance.gap, tolerance.piece) else measured
        return measured

    def _compared(self, gap: Gap, piece: Piece, mode: str, port: Port, blur: Host | float = 0.0) -> Compared:
        """`blur` is the error that the function's precision cannot show, such as tanh'(10) = 0 in float32."""
        tolerance = Tolerance(gap, piece, self.precision, self.settings.rtol)
        own, other, measured = tolerance.own, tolerance.other, self._measured(tolerance, mode, blur)
        odd = tolerance.mismatched(overflows=self._overflows and mode != VALUE)
        if self.trusted and mode != VALUE:
            odd &= np.isfinite(other)
        if odd.any():
            measured = replace(measured, agrees=False, place=int(np.argmax(odd)), ulps=np.inf)
        self._overflows |= mode == VALUE and tolerance.overflowed
        place = measured.place
        tame = np.isfinite(self.jitters.x).all() and np.isfinite(self._y).all()
        return Compared(
            self.pair,
            mode,
            port,
            measured,
            index=port.index(place) if piece.span == port.span and mode != "forward" else None,
            own=float(own[place]),
            other=float(other[place]),
            nothing_finite=not np.isfinite(own - other).any(),
            undefined=bool(tame and np.isnan(other).any()),
        )

    def values(self) -> list[Compared]:
        gap = Gap(self.jitters, _values)
        return [self._compared(gap, self._pieces[port], VALUE, port) for port in self.pair.own.outputs]

    def _surface(self, port: Port) -> Callable[[Vector], Vector] | None:
        """The projection onto an input's domain, if that is a surface."""
        return self.pair.own.domains.get(port.path, Domain()).project

    def _tangent(self, port: Port) -> Host:
        """A random direction over one input, in proportion to its entries' scales, and along its domain's surface."""
        scale = self._scale(port)
        direction = self.signed(port.size) * scale
        if (project := self._surface(port)) is not None:
            x, step = self.jitters.x[port.span], self.precision.step
            ends = [doubles(project(self.pair.own.vector(x + t * direction))) for t in (step, -step)]
            direction = (ends[0] - ends[1]) / (2 * step)
        return direction / power_of_two(peak(scale))

    def _pulled(self, cotangent: Host) -> Quantity:
        def gradient(side: Subject, point: Vector, factor: float) -> Host:
            u = side.vector(self.pair.rounded(cotangent * factor, outputs=True))
            return doubles(side.pull(u, _given(side, point)).gradient) / factor

        return gradient

    def _along_surface(self, gradient: Quantity, port: Port) -> Compared:
        tangents = np.array([self._tangent(port) for _ in range(TANGENTS)])
        gap = Gap(self.jitters, lambda *at: tangents @ gradient(*at)[port.span])
        # The directions are tangent only to within their own rounding, so the free part of the gradient leaks in.
        leak = rms(gradient(self.pair.own, self.pair.own.x, 1.0)[port.span]) * norm(tangents[0]) / self.precision.step
        piece = replace(self._pieces[port], span=slice(0, TANGENTS), shape=(TANGENTS,), beside=leak * LEAK)
        return replace(self._compared(gap, piece, "reverse", port), index=None)

    def _gradients(self, cotangent: Host, beside: Host | None) -> tuple[list[Compared], Gap]:
        gap, found = Gap(self.jitters, self._pulled(cotangent)), []
        weighted = rms(finite(cotangent * self._y))
        for port in self.pair.own.inputs:
            if self._surface(port) is not None:
                found.append(self._along_surface(gap.quantity, port))
                continue
            scale = self._scale(port)
            piece = replace(self._pieces[port], scale=scale, beside=0.0 if beside is None else beside[port.span])
            blur = self._blur(port) * weighted / np.maximum(scale, 1.0)
            found.append(self._compared(gap, piece, "reverse", port, blur))
        return found, gap

    def reverse(self) -> list[Compared]:
        """Under a random cotangent, and under the outputs themselves, with which an error of low rank lines up."""
        found, gap = self._gradients(self.signed(len(self._y)) * self._used, None)
        y = finite(self._y) * self._used
        if len(y) >= WIDE and y.any() and all(each.measured.agrees for each in found):
            again, _ = self._gradients(y / power_of_two(peak(y)), np.abs(finite(gap.own)) * rms(y) / peak(y))
            found = [first if second.measured.agrees else second for first, second in zip(found, again, strict=True)]
        return found

    def _pushed(self, tangent: Host) -> Quantity:
        def change(side: Subject, point: Vector, factor: float) -> Host:
            found = side.push(side.vector(self.pair.rounded(tangent * factor)), _given(side, point))[0]
            return np.where(self._used != 0, doubles(found) / factor, 0.0)

        return change

    def forward(self) -> Iterator[Compared]:
        """One input at a time, so that none drowns another."""
        pieces = [self._pieces[port] for port in self.pair.own.outputs]
        for port in self.pair.own.inputs:
            tangent = np.zeros(len(self.jitters.x))
            tangent[port.span] = self._tangent(port)
            gap = Gap(self.jitters, self._pushed(tangent))
            length = peak(tangent[port.span] / np.maximum(self._scale(port), 1.0))
            blur = self._blur(port) * length * np.abs(finite(self._y))
            yield max((self._compared(gap, piece, "forward", port, blur[piece.span]) for piece in pieces), key=_gravity)

    def derivatives(self, modes: Sequence[str], order: int) -> Iterator[Compared]:
        """The derivative in each mode is a function too, whose own derivatives are the next order."""
        agreed = True
        for mode in modes:
            for found in self.reverse() if mode == "reverse" else self.forward():
                agreed &= found.measured.agrees
                yield found
        for mode in modes if order > 1 and agreed else ():
            reverse = mode == "reverse"
            seed = self.signed(len(self._y)) * self._used if reverse else self.signed(len(self.jitters.x))
            pair = self.pair.derivative(mode, self.pair.rounded(seed, outputs=reverse))
            higher = Parity(pair, self.settings, trusted=self.trusted)
            higher._overflows = self._overflows
            yield from higher.derivatives(modes, order - 1)
