"""The probes that a failure is explained from: few, and each at the best step known so far."""

import math
from collections.abc import Iterator

import numpy as np

from ..checks.confirming.witness import LONG
from ..measure.cells import Host
from ..measure.scales import Scale
from ..terms import Vector
from ..vectors import SAMPLE, indicator, rms, sample
from .gauge import ExactGauge, Gauge, of_line
from .residuals import TINY, Probe, middle, threshold

PLAIN = 30.0  # a residual of this many deviations in a typical cell calls for no better step
SHARPER = 1.5  # a step is better if it gains this factor in variance
WORST = 64  # cells that a sample always holds, so that it misses no small region
MOST_TRIES = 4  # other steps and scales
QUIET = 25.0  # the squared score below which a cell shows no error
SEEN = 100.0  # a cell where the wrong ones' error would have had a squared score below this is not known to be right
DWARFED = 1e-5  # of the worst squared score: an error 300 times fainter is no part of the same fault


def _ratios(probe: Probe) -> Host:
    """The squared ratio of change to noise, for a sample of the cells."""
    size, noise = sample(probe.size), sample(probe.noise)
    return size / (noise + TINY) * sample(probe.live)


def _is_sharper(probe: Probe, other: Probe) -> bool:
    """By the information in all cells, so that neither the flat ones nor the steepest one decide."""
    ratios, others = _ratios(probe), _ratios(other)
    gain = float(np.log1p(ratios).sum() - np.log1p(others).sum())
    return gain > math.log(SHARPER) * max(int((others > 1).sum()), 1) or (not (others > 1).any() and gain > 0)


class Probes:
    """`made` holds those that theories are tested on. `blind` are the ones with random signs."""

    def __init__(self, gauge: Gauge) -> None:
        self.gauge = gauge
        self.made: list[Probe] = []
        self.blind: list[Probe] = []
        precision, step = gauge.inquiry.precision, gauge.fault.step
        self.kind = Scale.TYPICAL
        self.step = precision.step if math.isnan(step) else min(step, precision.step * precision.ratio, LONG)
        self.exact = isinstance(gauge, ExactGauge)

    def random(self) -> Vector:
        return self.gauge.inquiry.signed(self.gauge.port.size)

    def along(self, pattern: Vector) -> Probe:
        return self.gauge.probe(self.gauge.direction(pattern, self.kind), self.step)

    def add(self, pattern: Vector, *, blind: bool) -> Probe:
        probe = self.along(pattern)
        self.made.append(probe)
        if blind:
            self.blind.append(probe)
        return probe

    def lined_up(self) -> Vector:
        """Random sizes with the gradient's signs, along which a wrong factor adds up. Zero where the gradient is."""
        slopes = self.gauge.slopes
        return self.random() if slopes is None else abs(self.random()) * self.gauge.subject.xp.sign(slopes)

    def begin(self, sharp: float) -> None:
        """Probe the entries that have a gradient, and find a step at which a relative error of `sharp` shows."""
        best, precision = self.add(self.lined_up(), blind=False), self.gauge.inquiry.precision
        others = [kind for kind in self.gauge.inquiry.scales[self.gauge.port].choices if kind is not self.kind]
        factors = [1 / precision.ratio] if best.rough else [precision.ratio]
        for _ in range(0 if self.exact else MOST_TRIES):
            if middle(best.scores) > PLAIN**2 or middle(_ratios(best)) * sharp**2 > 1:
                return
            kind, step = self.kind, self.step
            if factors and precision.shortest <= step * factors[0] <= 2 * LONG:
                self.step *= factors[0]
            elif others and (best.rough or others[-1] is Scale.UNIT):
                factors, self.kind = [], others.pop(0 if best.rough else -1)
            else:
                return
            if _is_sharper(other := self.add(self.lined_up(), blind=False), best):
                best = other
            else:
                self.kind, self.step, factors = kind, step, []
                self.made.pop()

    def more(self) -> Iterator[None]:
        """Add one probe at a time. Where random signs show little, halves of the input tell if a factor is even."""
        self.add(self.random(), blind=True)
        yield
        for half in [] if self.exact else self._halves():
            if half is not None and bool(half.any()):
                self.add(self.lined_up() * indicator(half, self.gauge.scale), blind=False)
            else:
                self.add(self.random(), blind=True)
            yield

    def _halves(self) -> Iterator[Vector | None]:
        gauge, port = self.gauge, self.gauge.port
        yield None
        places, width = np.arange(port.size), port.real_shape[-1] if port.real_shape else 1
        for half in (places < port.size // 2, places % 2 == 0, places % width < width // 2):
            yield gauge.subject.vector(half) > 0 if gauge.slopes is not None else None
        yield None if gauge.slopes is None else abs(gauge.slopes) > rms(gauge.slopes)
        yield None

    def of_low_rank(self, entries: Host) -> Iterator[Probe]:
        """Probes of the marked entries along which an error of low rank adds up, where random signs hide it."""
        gauge, fault, among = self.gauge, self.gauge.fault, self.gauge.subject.vector(entries)
        if fault.line is not None:
            yield of_line(gauge).probe(fault.line.direction * among, fault.step)
        yield self.along(gauge.subject.xp.sign(gauge.subject.x[gauge.port.span]) * among)
        yield self.along(among)

    def sampled(self) -> list[Probe]:
        """The probes at a few thousand cells: a random sample, and the worst."""
        if (count := self.gauge.cells.count) <= SAMPLE:
            return self.made
        worst = np.argpartition(sum(probe.scores for probe in self.made), -WORST)[-WORST:]
        chosen = np.union1d(self.gauge.inquiry.draws.generator.integers(count, size=SAMPLE), worst)
        return [probe.within(chosen) for probe in self.made]

    def wrong_cells(self) -> Host:
        """Those whose residuals stand out in some probe, and are not dwarfed by the worst."""
        scores = np.max([probe.scores for probe in self.made], axis=0)
        return scores > max(threshold(len(scores)), DWARFED * float(scores.max()))

    def right_cells(self, wrong: Host) -> Host:
        """The others in which an error of the same relative size would have shown."""
        sizes = sum(float(probe.size[wrong].sum()) for probe in self.made)
        errors = sum(float((probe.residual[wrong] ** 2).sum()) for probe in self.made)
        seen = np.max([probe.size / probe.variance() for probe in self.made], axis=0)
        quiet = np.max([probe.scores for probe in self.made], axis=0) < QUIET
        return ~wrong & quiet & (seen * (errors / sizes if errors < sizes else 1.0) > SEEN)
