"""Random probes of one step size, summed by cell."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..subject.port import Port
from ..subject.subject import Outside
from ..terms import Vector
from ..vectors import norm
from .cells import Cells, Host
from .claims import Claim
from .draws import RMS, Draw
from .stencil import BACKWARD, CENTRAL, FORWARD, ROUNDING, Stencil, differences

# Over this many entries, the fourth difference is mostly curvature and the rounding of the value at the point, which
# do not touch the slope. The third alone then measures the noise; a kink that it misses only raises a suspicion.
CROWD = 4096
TOO_ROUGH = 0.05  # a relative scatter at which a residual is more likely the step's doing than the gradient's


@dataclass(frozen=True)
class Patch:
    """Entries that are moved together: those of `ports`, which lie within `span`, where `scale` is not zero.

    `least` is the smallest scale that is not zero: per cell for one input, and per input for several.
    """

    claim: Claim
    ports: Sequence[Port]
    span: slice
    cells: Cells
    scale: Vector
    least: Host
    grain: Host  # the claim's grain, by cell
    entries: float  # the most that one cell has


@dataclass(frozen=True)
class Probe:
    """By cell: the measured change less the claimed one, and four variances."""

    draw: Draw
    residual: Host
    floor: Host  # from rounding the outputs
    scatter: Host  # as the differences show it
    size: Host  # of the claimed change, over random signs
    change: Host  # of the measured change, likewise


def _probe(patch: Patch, draw: Draw, shift: Vector, stencil: Stencil, step: float = 0.0) -> Probe:
    claim, cells = patch.claim, patch.cells
    try:
        found = differences(claim.subject, patch.span, shift, stencil, step)
        terms = claim.terms(found.dx, patch.span)
    except Outside:
        return Probe(draw, *np.full((5, cells.count), np.nan))
    change, third, fourth, shortened = found.dy, found.third, found.fourth, 1.0
    if claim.subject.domains:  # a projection may shorten the step, and the probe then shows that much less
        shortened = max(norm(shift) / (norm(found.dx) or 1.0), 1.0)
        change, third, fourth, terms = (vector * shortened for vector in (change, third, fourth, terms))
    change *= claim.weights
    residual = cells.over_outputs(change) - claim.by_cell(terms, cells)
    third *= claim.weights
    fourth *= claim.weights
    odd = cells.over_outputs(third, squared=True)
    scatter = stencil.variance(odd, cells.over_outputs(fourth, squared=True))
    if patch.entries >= CROWD and not stencil.side:
        scatter = np.minimum(scatter, stencil.gain / 10 * odd)
    changed = cells.over_outputs(change, squared=True)
    return Probe(
        draw,
        residual,
        floor=ROUNDING**2 * stencil.gain * (patch.grain * shortened**2 + claim.eps**2 * changed),
        scatter=scatter,
        size=claim.by_cell(terms, cells, squared=True),
        change=changed,
    )


def _between_sides(ahead: Probe, behind: Probe) -> Probe:
    """A claim may lie anywhere between the two one-sided slopes, so the residual is its distance from that interval."""
    first, second = (np.nan_to_num(p.residual**2 + np.maximum(p.floor, p.scatter), nan=np.inf) for p in (ahead, behind))
    worse = np.maximum(np.maximum(ahead.floor, ahead.scatter), np.maximum(behind.floor, behind.scatter))
    between = (ahead.residual * behind.residual < 0) & (worse < np.minimum(first, second))
    take = np.where(between, ahead.scatter >= behind.scatter, first <= second)
    fields = [
        np.where(take, getattr(ahead, n), getattr(behind, n))
        for n in ("residual", "floor", "scatter", "size", "change")
    ]
    return Probe(ahead.draw, np.where(between, 0.0, fields[0]), *fields[1:])


class Rung:
    """The probes of a patch at one step. Its arrays are means by cell, over the probes that gave the cell a value.

    If `inward` is given, it holds a sign for each entry, and probes go to each side of the point in turn.
    """

    def __init__(self, patch: Patch, step: float, inward: Vector | None = None) -> None:
        self.patch, self.step, self.inward = patch, step, inward
        self.probes: list[Probe] = []
        self.count = np.zeros(patch.cells.count)
        self._sums = np.zeros((5, patch.cells.count))
        self.square, self.floor, self.scatter, self.size, self.change = self._sums
        self.excused = np.zeros(patch.cells.count, bool)  # cells whose residuals are put down to the step
        self.judged: tuple[object, Host] | None = None  # where the checks keep their variance, with its inputs
        self.examined = 0  # how many probes it had when its residuals were last looked into

    @property
    def reach(self) -> Host:
        """The RMS displacement of the entry that moves least."""
        return self.patch.least * (self.step * RMS)

    @property
    def too_rough(self) -> Host:
        """The cells whose differences show much more than rounding, and are not small beside their slope."""
        return (self.scatter > 9 * self.floor) & (self.scatter > TOO_ROUGH**2 * self.change)

    def pattern(self, draw: Draw) -> Vector:
        vector = draw.vector(self.patch.claim.subject)
        return vector if self.inward is None else abs(vector) * self.inward

    def add(self, draw: Draw) -> None:
        shift = self.pattern(draw) * self.patch.scale
        shift *= self.step
        if self.inward is None:
            probe = _probe(self.patch, draw, shift, CENTRAL, self.step)
        else:
            probe = _between_sides(_probe(self.patch, draw, shift, FORWARD), _probe(self.patch, draw, shift, BACKWARD))
        values = np.array([probe.residual**2, probe.floor, probe.scatter, probe.size, probe.change])
        valid = np.isfinite(values.sum(0))
        self.probes.append(probe)
        self.count += valid
        self._sums += np.where(valid, values, 0.0)
        self.square, self.floor, self.scatter, self.size, self.change = self._sums / np.maximum(self.count, 1)

    def estimate(self, weights: Host) -> Vector:
        """A vector that lines up with the gradient's error, in units of the scale: Σ residual · pattern, by cell."""
        subject, fold = self.patch.claim.subject, self.patch.cells.inputs
        summed = subject.zeros(self.patch.scale.shape[0])
        for probe in self.probes:
            summed = summed + self.pattern(probe.draw) * fold.expand(np.nan_to_num(probe.residual * weights), summed)
        return subject.xp.where(self.patch.scale > 0, summed, 0.0)
