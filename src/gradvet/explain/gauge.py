"""Measures a wrong derivative against the truth, cell by cell: by differences, or against a float64 run's gradient."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ..checks.inquiry import Inquiry
from ..checks.outcome import Fault
from ..measure.cells import Cells, Fold, Host
from ..measure.claims import Claim, ForwardClaim, finite_claim
from ..measure.scales import Scale
from ..measure.stencil import CENTRAL, ROUNDING, Differences, differences
from ..subject.subject import Outside
from ..terms import Vector
from ..vectors import indicator
from .residuals import Probe, middle

FINEST = 2**22  # cells up to which none are merged: a few arrays of this many doubles fit any host
ROUGH = 4.0  # a scatter of this many floors, in variance, comes from the step's length
UNRESOLVED = 0.02  # the scatter, over the squared change, of 1/x when the outer points go 40% of the way to its pole


def _unmerged(cells: Cells) -> Cells:
    folds = [(span, fold) for span, fold in cells.outputs if isinstance(fold, Fold)]
    inputs = replace(cells.inputs, merge=1)
    if len(folds) < len(cells.outputs) or inputs.count > FINEST:
        return cells
    return Cells(inputs, [(span, replace(fold, merge=1)) for span, fold in folds])


class Gauge:
    """One claim about the input that has `fault`. `inquiry` is of the subject that the fault was found in."""

    def __init__(self, inquiry: Inquiry, fault: Fault, claim: Claim, cells: Cells) -> None:
        self.inquiry, self.fault, self.claim, self.cells = inquiry, fault, claim, cells
        self.subject, self.port = inquiry.subject, fault.port
        self.stencil = CENTRAL if fault.line is None else fault.line.stencil
        self.slopes = None if isinstance(claim, ForwardClaim) else claim.slopes[self.port.span]
        self.rounding = inquiry.rounding(self.port) / 3

    @cached_property
    def scale(self) -> Vector:
        return self.inquiry.scale(self.port)

    @property
    def axes(self) -> tuple[int, ...]:
        """Those along which every position has cells of its own."""
        return self.cells.inputs.kept if self.cells.inputs.merge == 1 else ()

    def direction(self, pattern: Vector, kind: Scale) -> Vector:
        """`pattern` in units of the entries' scales. At the edge of a domain, it points inward."""
        if self.stencil.side:
            pattern = abs(pattern) * self.inquiry.scales[self.port].inward
        return pattern * (self.scale if kind is Scale.TYPICAL else self.inquiry.scale(self.port, kind))

    @cached_property
    def _unmoved(self) -> Host:
        """The grain that counts even if no output moves: of k that stay put, about √k might have moved."""
        outputs = self.cells.over_outputs(indicator(self.claim.weights != 0, self.claim.weights))
        return self.cells.over_outputs(self.claim.grain) / np.sqrt(np.maximum(outputs, 1))

    def _variances(self, found: Differences, change: Vector) -> tuple[Host, Host]:
        """Of each cell's `change`: from the outputs' spacing alone, and as the third and fourth differences show."""
        cells, stencil = self.cells, self.stencil
        third, fourth = found.third * self.claim.weights, found.fourth * self.claim.weights
        squares = stencil.third * third * third + stencil.fourth * fourth * fourth
        grain = cells.over_outputs(self.claim.grain * indicator((change != 0) | (squares != 0), change))
        scatter = cells.over_outputs(squares)
        if cells.count < change.shape[0]:  # truncation adds up over a cell's outputs
            scatter = np.maximum(scatter, stencil.third * cells.over_outputs(third) ** 2)
        return ROUNDING**2 * stencil.gain * np.maximum(grain, self._unmoved), scatter

    def probe(self, direction: Vector, step: float) -> Probe:
        claim, cells = self.claim, self.cells
        try:
            found = differences(self.subject, self.port.span, direction * step, self.stencil)
            terms = claim.terms(found.dx, self.port.span)
        except Outside:
            nothing = np.zeros(cells.count)
            return Probe(direction * 0, step, nothing > 0, nothing, nothing, nothing, nothing, self.rounding, True)
        change = found.dy * claim.weights
        floor, scatter = self._variances(found, change)
        analytic, size = claim.by_cell(terms, cells), claim.by_cell(terms * terms, cells)
        numeric, moved = cells.over_outputs(change), cells.inputs.reduce(abs(found.dx)) > 0
        live = moved & np.isfinite(analytic + numeric + size + scatter)
        noise = np.where(live, np.maximum(floor, scatter), 0.0)
        noise += middle(noise) / 2 if cells.count > 1 else 0.0  # five values tell one cell's noise poorly
        # Across a pole the differences bound nothing: the true change may be as large as any claim.
        unresolved = live & (scatter > ROUGH**2 * floor) & (scatter > UNRESOLVED * cells.over_outputs(change * change))
        noise += np.where(unresolved, size, 0.0)
        steep = moved & ~(size < floor)
        rough = (steep & ~(scatter < ROUGH * floor)).sum() > steep.sum() / 2
        analytic, numeric, size = (np.where(live, each, 0.0) for each in (analytic, numeric, size))
        return Probe(found.dx, step, live, analytic, numeric, size, noise, self.rounding, bool(rough))


class ExactGauge(Gauge):
    """The true gradient is known, so every entry is a cell, and nothing is evaluated."""

    def probe(self, direction: Vector, step: float) -> Probe:
        assert self.fault.exact is not None
        dx, fold = direction * step, self.cells.inputs
        analytic, numeric = fold.reduce(self.slopes * dx), fold.reduce(self.fault.exact * self.claim.unit * dx)
        live = fold.reduce(dx) != 0
        return Probe(dx, step, live, analytic, numeric, analytic**2, np.zeros(fold.count), self.rounding)


def _inquiry_of(inquiry: Inquiry, fault: Fault, claim: Claim) -> Inquiry:
    """A fault may have been found in the float64 twin, or beside a kink."""
    if fault.subject is inquiry.subject:
        return inquiry
    other = Inquiry(fault.subject, inquiry.settings, inquiry.outcome.mode)
    other.draws = inquiry.draws
    other.begin(claim)
    return other


def claim_of(inquiry: Inquiry, fault: Fault) -> Claim:
    """The claim that was shown wrong."""
    if fault.line is not None:
        return fault.line.claim
    if fault.cotangent is None or fault.cotangent is inquiry.claim.cotangent:
        return inquiry.claim
    return finite_claim(fault.subject, fault.cotangent, inquiry.claim)


def _by_differences(inquiry: Inquiry, fault: Fault, claim: Claim) -> Gauge:
    own = next(port for port in inquiry.subject.inputs if port.span == fault.port.span)
    return Gauge(_inquiry_of(inquiry, fault, claim), fault, claim, _unmerged(inquiry.cells(own)))


def of_line(gauge: Gauge) -> Gauge:
    """One that measures by differences the very claim that the fault's line showed wrong."""
    fault = gauge.fault
    assert fault.line is not None
    if gauge.claim is fault.line.claim and not isinstance(gauge, ExactGauge):
        return gauge
    return _by_differences(gauge.inquiry, fault, fault.line.claim)


def gauge_of(inquiry: Inquiry, fault: Fault) -> Gauge:
    """The sharpest gauge there is. A cotangent that was chosen to line up with something gives way to a random one."""
    claim, shape = claim_of(inquiry, fault), fault.port.real_shape
    if fault.exact is not None:
        return ExactGauge(inquiry, fault, claim, Cells(Fold(shape or (1,), tuple(range(len(shape)))), []))
    if isinstance(claim, ForwardClaim):
        return _by_differences(inquiry, fault, inquiry.claim)
    return _by_differences(inquiry, fault, claim.beside or claim)
