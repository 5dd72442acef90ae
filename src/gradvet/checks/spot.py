"""One function at one extreme point: its derivatives at a few entries, and what can be said of them."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..formats import FLOAT16
from ..measure.cells import Host
from ..measure.draws import Draws
from ..measure.rays import Ray, doubles
from ..subject.subject import Outside, Subject
from .extremes import Site
from .slope import Ground, Judged, Probe, Status

CONTROLS = (1017.3, 61.7)  # magnitudes at which both long and short steps can be taken; neither is a round number
APART = 4.0  # scales closer than this are one scale
Way = tuple[Site, ...]
"""Entries that move together."""


@dataclass(frozen=True)
class Instruments:
    """A function, its float64 twin if it has one, and the size of its slopes at an ordinary point."""

    subject: Subject
    wide: Subject | None
    usual: float
    rtol: float | None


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
        if (wide := self.instruments.wide) is not None:
            with suppress(Outside):
                there = wide.at(wide.vector(self.x))
                if np.isfinite(doubles(there.raw_y)[self.weights != 0]).all():
                    return there
        return self.here

    @cached_property
    def _sizes(self) -> Host:
        sizes = np.abs(self.x[np.isfinite(self.x)])
        return sizes[sizes > 0] if sizes.any() else np.ones(1)

    def _scales(self, size: float) -> list[float]:
        """The entry's own size, 1, and the sizes of other entries that it may be added to or divided by."""
        least, most = float(self._sizes.min()), float(self._sizes.max())
        scales = [size] if size else [min(least, 1.0) if least < 1e-3 else 1.0]
        for scale in (1.0, most):
            if all(not 1 / APART < scale / known < APART for known in scales):
                scales.append(scale)
        return scales

    def _along(self, direction: Host, scales: list[float]) -> Probe:
        own = Ray(self.here, direction, self.weights)
        fine = own if self.fine is self.here else Ray(self.fine, direction, self.weights)
        return Probe(own, fine, scales, self.instruments.usual, self.instruments.rtol)

    def probe(self, way: Way) -> Probe:
        if way not in self._probes:
            direction = np.zeros(len(self.x))
            direction[[site.at for site in way]] = 1.0
            self._probes[way] = self._along(direction, self._scales(abs(float(self.x[way[0].at]))))
        return self._probes[way]

    def gradient(self, subject: Subject) -> Host:
        if subject not in self._gradients:
            self._gradients[subject] = doubles(subject.pull(subject.vector(self.weights), subject.x).gradient)
        return self._gradients[subject]

    def is_projected(self, way: Way) -> bool:
        domains = self.here.domains
        return any(site.port.path in domains and domains[site.port.path].project is not None for site in way)

    def claim(self, mode: str, way: Way, subject: Subject) -> float:
        """The derivative along `way`, as `subject` computes it: this point in either precision. Raises Outside."""
        probe = self.probe(way)
        direction = probe.own.direction
        if self.is_projected(way):
            step = probe.scales[0] * probe.fine.precision.step
            direction = (doubles(probe.fine.point(step)) - doubles(probe.fine.point(-step))) / (2 * step)
        if mode == "reverse":
            return float(self.gradient(subject)[direction != 0] @ direction[direction != 0])
        tangent = doubles(subject.push(subject.vector(direction), subject.x)[0])
        return float(tangent[self.weights != 0] @ self.weights[self.weights != 0])

    def judge(self, way: Way, claim: float) -> Judged:
        if not math.isfinite(self.x[way[0].at]):
            return Judged(Status.UNDECIDABLE, detail="the entry is not finite, so its gradient is a convention")
        if not math.isfinite(claim) and (self.here.finite is not None or not np.isfinite(self.x).all()):
            return Judged(Status.UNDECIDABLE, detail="beside a value that is not finite, the gradient is a convention")
        found = self.probe(way).judge(claim)
        if found.status is Status.WRONG and self._has_denormals():
            return replace(found, status=Status.IMPRECISE, detail="a denormal input may be flushed to zero")
        return found

    def _has_denormals(self) -> bool:
        sizes = np.abs(self.x)
        normal = [p.format.least / (p.format.eps if p.format is FLOAT16 else 1) for p in self.here.inputs]
        return bool(((sizes > 0) & (sizes < np.repeat(normal, [port.size for port in self.here.inputs]))).any())

    # What tells a fault from a limit of differences

    def is_smooth(self, ways: Sequence[Way], draws: Draws) -> bool:
        """Whether f is smooth in all entries at once, and no slope overflows: one that does spoils others as 0·∞."""
        for probe in map(self.probe, ways):
            if (truth := probe.truth()) is None or not probe.fits(truth):
                return False
        scale = np.where(self.x == 0, self._scales(0.0)[0], np.abs(self.x))
        return self._along(scale * doubles(draws.signed(len(scale)).vector(self.here)), [1.0]).truth() is not None

    def is_borne_out(self, mode: str, way: Way, claim: float, found: Judged) -> bool:
        """Whether the same derivative, computed in float64, sides with the differences."""
        if self.fine is self.here or found.slope is None or found.ground is not Ground.SLOPE:
            return False
        with suppress(Outside):
            return abs(self.claim(mode, way, self.fine) - found.slope.value) < abs(claim - found.slope.value) / 8
        return False

    def is_tied(self, way: Way) -> bool:
        """Whether the point may be a kink that moving `way` alone does not show, such as a median's."""
        return bool((self.x == 0).any() or (np.abs(self.x) == abs(self.x[way[0].at])).sum() > 1)

    def hides_structure(self, way: Way) -> bool:
        """Whether f may change on a scale that no step here resolves, as x + sin(x) and floor(x) do at 1e20.

        Such structure shows where the magnitudes are milder. An entry far below another may be absorbed in a sum.
        """
        probe = self.probe(way)
        if max(probe.scales[0], 1.0) < math.sqrt(probe.fine.precision.format.eps) * self._sizes.max():
            return True
        logs = np.log(np.where(np.isfinite(self.x) & (self.x != 0), np.abs(self.x), 1.0))
        reach = float(np.abs(logs).max())
        controls = []
        for size in CONTROLS if reach > math.log(CONTROLS[0]) else ():
            milder = self.x * np.exp(np.where(np.abs(logs) > math.log(size), logs * (math.log(size) / reach - 1), 0.0))
            with suppress(Outside):
                spot = Spot(self.instruments, milder, self.weights)
                controls += [spot.probe(way)] if spot.weights.any() else []
        unseen = not controls and reach > math.log(CONTROLS[0])
        return unseen or any(control.has_structure() for control in controls)
