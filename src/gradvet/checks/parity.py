"""Compares the two sides of a pair: their values, and their derivatives in each mode and to each order."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..measure.cells import Host
from ..measure.draws import Draws
from ..measure.gaps import Gap, Jitters, Quantity, finite
from ..measure.precision import precision_of
from ..measure.rays import doubles
from ..measure.scales import Scale, Scales
from ..subject.pair import Pair
from ..subject.port import Port
from ..subject.subject import Outside, Subject
from ..terms import Vector
from ..vectors import norm, peak, power_of_two, rms
from .outcome import Settings
from .tolerance import GROUP, Measured, Piece, Tolerance
from .twin import BLUR

VALUE = "value"
TANGENTS = 32  # directions along a domain's surface: the gradient across it is free to differ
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
        return self.pair.own.program.order


def _values(side: Subject, point: Vector, factor: float) -> Host:
    return doubles(side.raw_y if point is side.x else side(point))


def _given(side: Subject, point: Vector) -> Vector | None:
    """At the given point an error is the user's, and propagates."""
    return None if point is side.x else point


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
        self._overflows = False

    def signed(self, size: int) -> Host:
        return doubles(self.draws.signed(size).vector(self.pair.own))

    def _scale(self, port: Port) -> Host:
        scale = doubles(Scales(self.pair.own, port).of(Scale.TYPICAL))
        return np.where(scale > 0, scale, peak(scale) or 1.0)

    def _piece(self, port: Port, ports: str) -> Piece:
        twin = getattr(self.pair.other, ports)[getattr(self.pair.own, ports).index(port)]
        format = max(port.format, twin.format, key=lambda format: format.eps)
        format = replace(format, least=max(port.format.least, twin.format.least))
        return Piece(port.span, port.real_shape, replace(format, most=min(port.format.most, twin.format.most)))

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
                return (
                    norm(Gap(self._wide, gap.quantity).difference[piece.span]) < norm(gap.difference[piece.span]) / 64
                )
        return False

    def _compared(self, gap: Gap, piece: Piece, mode: str, port: Port, blur: Host | float = 0.0) -> Compared:
        """`blur` is the error that the function's precision cannot show, such as tanh'(10) = 0 in float32."""
        tolerance = Tolerance(gap, piece, self.precision, self.settings.rtol)
        own, other = gap.own[piece.span], gap.other[piece.span]
        measured = tolerance.plainly()
        few = len(own) < GROUP and measured.size > 0 and mode != VALUE  # too few differences to stand for the noise
        if few or not measured.agrees or measured.bound > self.precision.required * measured.norm > 0:
            measured = tolerance.with_noise(kinks=not self._alike)
        if not measured.agrees and (blurred := tolerance.with_noise(kinks=not self._alike, slack=blur)).agrees:
            measured = blurred if self._is_precision_alone(gap, piece) else measured
        odd = tolerance.mismatched(overflows=self._overflows and mode != VALUE)
        if self.trusted and mode != VALUE:
            odd &= np.isfinite(other)
        if odd.any():
            measured = replace(measured, agrees=False, place=int(np.argmax(odd)), ulps=np.inf)
        self._overflows |= mode == VALUE and tolerance.overflowed
        place = measured.place
        index = port.index(place) if piece.span == port.span and mode != "forward" else None
        tame = np.isfinite(self.jitters.x).all() and np.isfinite(self._y).all()
        counts = not np.isfinite(own - other).any(), bool(tame and np.isnan(other).any())
        return Compared(self.pair, mode, port, measured, index, float(own[place]), float(other[place]), *counts)

    def values(self) -> list[Compared]:
        gap = Gap(self.jitters, _values)
        return [self._compared(gap, self._piece(port, "outputs"), VALUE, port) for port in self.pair.own.outputs]

    def _tangent(self, port: Port) -> Host:
        """A random direction over one input, in proportion to its entries' scales, and along its domain's surface."""
        scale, domain = self._scale(port), self.pair.own.domains.get(port.path)
        direction = self.signed(port.size) * scale
        if domain is not None and domain.project is not None:
            x, step = self.jitters.x[port.span], self.precision.step
            ends = [doubles(domain.project(self.pair.own.vector(x + t * direction))) for t in (step, -step)]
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
        piece = replace(self._piece(port, "inputs"), span=slice(0, TANGENTS), shape=(TANGENTS,), beside=leak / 16)
        return replace(self._compared(gap, piece, "reverse", port), index=None)

    def _gradients(self, cotangent: Host, beside: Host | None) -> tuple[list[Compared], Gap]:
        gap, found = Gap(self.jitters, self._pulled(cotangent)), []
        grain = BLUR * self.precision.format.eps * rms(finite(cotangent * self._y))
        for port in self.pair.own.inputs:
            domain, scale = self.pair.own.domains.get(port.path), self._scale(port)
            if domain is not None and domain.project is not None:
                found.append(self._along_surface(gap.quantity, port))
                continue
            piece = replace(
                self._piece(port, "inputs"), scale=scale, beside=0.0 if beside is None else beside[port.span]
            )
            found.append(
                self._compared(
                    gap, piece, "reverse", port, grain * min(len(self._y) / port.size, 1.0) / np.maximum(scale, 1.0)
                )
            )
        return found, gap

    def reverse(self) -> list[Compared]:
        """Under a random cotangent, and under the outputs themselves, with which an error of low rank lines up."""
        found, gap = self._gradients(self.signed(len(self._y)) * self._used, None)
        y = finite(self._y) * self._used
        if len(y) >= WIDE and y.any() and all(each.measured.agrees for each in found):
            again, _ = self._gradients(y / power_of_two(peak(y)), np.abs(finite(gap.own)) * rms(y) / peak(y))
            found = [first if second.measured.agrees else second for first, second in zip(found, again, strict=True)]
        return found

    def forward(self) -> Iterator[Compared]:
        """One input at a time, so that none drowns another."""
        pieces = [self._piece(port, "outputs") for port in self.pair.own.outputs]
        for port in self.pair.own.inputs:
            tangent = np.zeros(len(self.jitters.x))
            tangent[port.span] = self._tangent(port)

            def pushed(side: Subject, point: Vector, factor: float, tangent: Host = tangent) -> Host:
                found = side.push(side.vector(self.pair.rounded(tangent * factor)), _given(side, point))[0]
                return np.where(self._used != 0, doubles(found) / factor, 0.0)

            gap, scale = Gap(self.jitters, pushed), np.maximum(self._scale(port), 1.0)
            blur = (
                BLUR
                * self.precision.format.eps
                * np.abs(finite(self._y))
                * peak(tangent[port.span] / scale)
                * min(len(self._y) / port.size, 1.0)
            )
            found = [self._compared(gap, piece, "forward", port, blur[piece.span]) for piece in pieces]
            yield min(
                found,
                key=lambda c: (c.measured.agrees, not c.measured.norm, -c.measured.bound / (c.measured.norm or 1)),
            )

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
            higher = Parity(self.pair.derivative(mode, self.pair.rounded(seed, outputs=reverse)), self.settings)
            higher.trusted, higher._overflows = self.trusted, self._overflows
            yield from higher.derivatives(modes, order - 1)
