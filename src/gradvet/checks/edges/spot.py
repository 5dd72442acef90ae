"""One function at one extreme point: its derivatives at a few entries, and what can be said of them."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...formats import FLOAT64
from ...measure.cells import Host
from ...measure.precision import precision_of
from ...measure.rays import Ray, doubles
from ...subject.subject import Outside, Subject
from ...vectors import finite_part, norm, rms
from ..twins.twin import ALIKE
from .extremes import Site
from .slope import Judged, Probe, Status, least_normal

APART = 4.0  # scales closer than this are one scale
SMALL = 1e-3  # a zero beside an entry below this takes that entry's scale, and not 1
Way = tuple[Site, ...]
"""Entries that move together."""


@dataclass(frozen=True)
class Instruments:
    """A function, its float64 twin if it has one, and the size of its slopes at an ordinary point.

    A twin whose value is not `alike` may be another function, so it can only speak in the gradient's defence.
    """

    subject: Subject
    usual: float
    rtol: float | None
    wide: Subject | None = None
    alike: bool = False

    @classmethod
    def of(cls, subject: Subject, rtol: float | None) -> "Instruments":
        alone = cls(subject, (rms(subject.y) or 1.0) / (rms(finite_part(subject.x)) or 1.0), rtol)
        eps, y = precision_of(subject).format.eps, doubles(subject.y)
        with suppress(Outside):
            if eps > FLOAT64.eps and not subject.is_large:
                wide = subject.widened()
                if precision_of(wide).format.eps < eps:
                    return replace(alone, wide=wide, alike=norm(doubles(wide.y) - y) <= ALIKE * norm(y))
        return alone

    @property
    def finest(self) -> "Instruments":
        """With the twin, if there is one, in the place of the function."""
        return Instruments(self.wide or self.subject, self.usual, self.rtol)


class Spot:
    """Raises Outside if the function has no value at `point`. `weights` is the cotangent."""

    def __init__(self, instruments: Instruments, point: Host, weights: Host) -> None:
        self.instruments, subject = instruments, instruments.subject
        self.here = subject.at(subject.snap(subject.vector(point), subject.everything))
        self.x = doubles(self.here.x)
        self.weights = weights * np.isfinite(doubles(self.here.raw_y))
        self._probes: dict[Way, Probe] = {}
        self._gradients: dict[Subject, Host] = {}

    @cached_property
    def fine(self) -> Subject:
        if (wide := self.instruments.wide) is not None and self.instruments.alike:
            with suppress(Outside):
                there = wide.at(wide.vector(self.x))
                if np.isfinite(doubles(there.raw_y)[self.weights != 0]).all():
                    return there
        return self.here

    @cached_property
    def _range(self) -> tuple[float, float]:
        """The least and the greatest size among the entries that are finite and not zero."""
        sizes = np.abs(self.x[np.isfinite(self.x) & (self.x != 0)])
        return (float(sizes.min()), float(sizes.max())) if len(sizes) else (1.0, 1.0)

    def _scales(self, size: float) -> list[float]:
        """The entry's own size, 1, and the sizes of other entries that it may be added to or divided by."""
        least, most = self._range
        scales = [size or (least if least < SMALL else 1.0)]
        for scale in (1.0, most):
            if all(not 1 / APART < scale / known < APART for known in scales):
                scales.append(scale)
        return scales

    @cached_property
    def own_scales(self) -> Host:
        """By entry. A zero has the scale of the other entries if they are small."""
        return np.where(self.x == 0, self._scales(0.0)[0], np.abs(self.x))

    def along(self, direction: Host, scales: list[float]) -> Probe:
        own = Ray(self.here, direction, self.weights)
        fine = own if self.fine is self.here else Ray(self.fine, direction, self.weights)
        return Probe(own, fine, scales, self.instruments.usual, self.instruments.rtol)

    def probe(self, way: Way) -> Probe:
        if way not in self._probes:
            direction = np.zeros(len(self.x))
            direction[[site.at for site in way]] = 1.0
            self._probes[way] = self.along(direction, self._scales(abs(float(self.x[way[0].at]))))
        return self._probes[way]

    def gradient(self, subject: Subject) -> Host:
        if subject not in self._gradients:
            self._gradients[subject] = doubles(subject.pull(subject.vector(self.weights), subject.x).gradient)
        return self._gradients[subject]

    def is_projected(self, way: Way) -> bool:
        domains = self.here.domains
        return any(domains[port.path].project for port in {site.port for site in way} if port.path in domains)

    def claim(self, mode: str, way: Way, subject: Subject) -> float:
        """The derivative along `way`, as `subject` computes it: this point in either precision. Raises Outside."""
        probe = self.probe(way)
        direction = probe.own.direction
        if self.is_projected(way):
            step = probe.scales[0] * probe.fine.precision.step
            direction = (doubles(probe.fine.point(step)) - doubles(probe.fine.point(-step))) / (2 * step)
        return self.derivative(mode, direction, subject)

    def derivative(self, mode: str, direction: Host, subject: Subject) -> float:
        if mode == "reverse":
            moved = np.flatnonzero(direction)
            return float(self.gradient(subject)[moved] @ direction[moved])
        tangent = doubles(subject.push(subject.vector(direction), subject.x)[0])
        return float(tangent[self.weights != 0] @ self.weights[self.weights != 0])

    def judge(self, way: Way, claim: float) -> Judged:
        if not math.isfinite(self.x[way[0].at]):
            return Judged(Status.UNDECIDABLE, detail="the entry is not finite, so its gradient is a convention")
        if not math.isfinite(claim) and (self.here.finite is not None or not np.isfinite(self.x).all()):
            return Judged(Status.UNDECIDABLE, detail="beside a value that is not finite, the gradient is a convention")
        found = self.probe(way).judge(claim)
        if found.status is Status.WRONG and self._has_denormals:
            return replace(found, status=Status.IMPRECISE, detail="a denormal input may be flushed to zero")
        return found

    @cached_property
    def _has_denormals(self) -> bool:
        sizes = np.abs(self.x)
        normal = [least_normal(port.format) for port in self.here.inputs]
        return bool(((sizes > 0) & (sizes < np.repeat(normal, [port.size for port in self.here.inputs]))).any())

    def is_tied(self, way: Way) -> bool:
        """Whether the point may be a kink that moving `way` alone does not show, such as a median's."""
        return bool((self.x == 0).any() or (np.abs(self.x) == abs(self.x[way[0].at])).sum() > 1)
