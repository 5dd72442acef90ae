"""From a confirmed fault to what the user is told."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ..budget import OutOfTime
from ..checks.inquiry import Inquiry
from ..checks.outcome import Fault
from ..subject.subject import Outside
from ..terms import Cause, Vector
from ..vectors import host, indicator, peak, rms
from . import entry, region, theories
from .box import Box
from .entry import Entry
from .gauge import Probe, by_differences, claim_of, gauge_of
from .operator import blame
from .pictures import Pictures, drawn, tiled
from .probes import Probes, is_quiet, threshold

__all__ = ["Explanation", "Pictures", "explain"]

PLAIN = 100.0  # the squared score at which a probe of the zeros needs no entry to bear it out
COARSE = 0.1  # the relative error that must show among the other entries, before zeros get all the blame


@dataclass(frozen=True)
class Explanation:
    """The numbers are those of the entry `index`, or slopes along one direction if no entry could be confirmed."""

    index: tuple[int, ...] | None
    analytic: float
    numeric: float
    uncertainty: float
    cause: Cause
    detail: str
    region: str | None = None
    operator: str | None = None
    pictures: Pictures | None = None


class _Case:
    """Works out a fault whose cause the check does not know. `told` is always the best explanation so far."""

    def __init__(self, inquiry: Inquiry, fault: Fault, told: Explanation) -> None:
        self.inquiry, self.fault, self.told = inquiry, fault, told
        self.place = fault.place

    def solve(self) -> None:
        self.probes = probes = Probes(gauge_of(self.inquiry, self.fault))
        gauge, line = probes.gauge, self.fault.line
        zeros = None if gauge.slopes is None else indicator(gauge.slopes == 0, gauge.scale)
        on_zeros = zeros is not None and line is not None and not peak(line.direction * (1 - zeros))
        if zeros is None or not bool(zeros.all()):
            probes.begin(COARSE if on_zeros else gauge.inquiry.precision.aim / 4)
        if zeros is not None and peak(zeros) and self._is_missing(zeros, on_zeros=on_zeros):
            return
        if (theory := theories.believed(probes)) is None or not self._by_theory(theory):
            self._by_region()

    def _say(self, cause: Cause, detail: str, box: Box | None = None, error: Vector | None = None) -> None:
        if self.fault.nearby is False and cause is not Cause.MISSING:
            cause = Cause.POINT
        pictures = drawn(self.probes, box, error)
        self.told = replace(self.told, cause=cause, detail=detail, region=box and str(box), pictures=pictures)

    def _note(self, found: Entry | None) -> bool:
        if found is not None and found.wrong:
            self.place, index = found.place, self.fault.port.index(found.place)
            self.told = replace(
                self.told, index=index, analytic=found.analytic, numeric=found.numeric, uncertainty=found.uncertainty
            )
        return found is not None and found.wrong

    def _locate(self, made: list[Probe]) -> bool:
        """Find an entry from the probe that shows the error best."""
        probes, probe = self.probes, max(made, key=lambda probe: probe.scores.max())
        if probes.exact:
            return self._note(entry.known(probes.gauge, probe))
        return probe.scores.max() > threshold(probe.count) and self._note(
            entry.narrowed(probes.gauge, probe, probes.kind)
        )

    def _locate_on_line(self, among: Vector | float = 1.0) -> bool:
        """Find an entry along the fault's own line, which is sure to show the error."""
        gauge, fault = self.probes.gauge, self.fault
        if fault.line is None or not peak(direction := fault.line.direction * among):
            return False
        if self.probes.exact or gauge.claim is not fault.line.claim:
            gauge = by_differences(self.inquiry, fault, claim_of(self.inquiry, fault))
        probe = gauge.probe(direction, fault.step)
        self.probes.made += [probe] * (gauge is self.probes.gauge)
        return probe.scores.max() > 4 and self._note(entry.narrowed(gauge, probe, self.probes.kind))

    def _is_missing(self, zeros: Vector, *, on_zeros: bool) -> bool:
        """Whether entries that are zero should not be, while the others are right."""
        probes = self.probes
        if probes.made and not is_quiet(probes.made):
            return False
        probe = probes.add(probes.random() * zeros, blind=True)
        if not (self._locate([probe]) or self._locate_on_line(zeros) or on_zeros or probe.scores.max() > PLAIN):
            return False
        count, size = int(zeros.sum()), self.fault.port.size
        self._say(Cause.MISSING, "the gradient is all zero" if count == size else "the gradient is zero where f moves")
        if count < size and (box := region.of_zeros(probes, self.place, zeros)) is not None:
            self._say(Cause.MISSING, f"the gradient is {'all ' * (box.size > 1)}zero in {box.numbered()}", box)
        return True

    def _by_theory(self, theory: theories.Theory) -> bool:
        """The entry where the theory puts the plainest error is its last test."""
        probes, gauge, error = self.probes, self.probes.gauge, theory.error
        errors, noted = None, False
        if error is not None and gauge.slopes is not None:
            errors = host(abs(error)) / (rms(gauge.slopes + error) or 1.0)
            found = None if probes.exact else entry.measured(gauge, self._likeliest(error), probes.kind, probes.step)
            noted = self._note(found)
            if found is not None and not gauge.subject.domains and not theory.allows(found, gauge):
                return False
        self._say(theory.cause, theory.detail, None, errors)
        if not noted and not self._locate(probes.made):
            self._locate_on_line()
        return True

    def _likeliest(self, error: Vector) -> int:
        """The entry at which an error should stand out most."""
        gauge, probe = self.probes.gauge, self.probes.made[-1]
        sharpness = gauge.cells.inputs.expand(probe.live * np.sqrt(probe.variance().min() / probe.variance()), error)
        return int(gauge.subject.xp.argmax(abs(error * gauge.direction(sharpness, self.probes.kind))))

    def _by_region(self) -> None:
        probes = self.probes
        if self.place is None and not self._locate(probes.made):
            self._locate_on_line()
        self._say(Cause.UNKNOWN, "")
        unclaimed = probes.gauge.slopes is None and self.place is not None and self.told.analytic == 0
        if unclaimed and not any(probe.size.any() for probe in probes.made):
            self._say(Cause.MISSING, "the derivative is all zero")
        elif (found := region.confined(probes, self.place)) is not None:
            box, inside = found
            if unclaimed and not any(probe.size.any() for probe in inside):
                self._say(Cause.MISSING, f"the derivative is zero in {box.numbered()}", box)
            else:
                self._say(Cause.REGION, self._within(box, inside), box)

    def _within(self, box: Box, inside: list[Probe]) -> str:
        theory = theories.scaled(self.probes.gauge, inside)
        if theory is not None and (fit := theories.fit(theory, inside)).stands and (fit.degrees > 1 or box.size == 1):
            return f"in {box.numbered()} {theory.detail}"
        return f"no error shows outside {box.numbered()}"


def _non_finite(inquiry: Inquiry, fault: Fault, told: Explanation) -> Explanation:
    if not inquiry.takes_cotangents or fault.subject is not inquiry.subject:
        return told
    gradient = host(inquiry.raw_gradient[fault.port.span])
    bad, port = ~np.isfinite(gradient), fault.port
    count, box = int(bad.reshape(-1, port.parts).any(1).sum()), Box.around(port, bad)
    kinds = " or ".join(["NaN"] * bool(np.isnan(gradient).any()) + ["infinite"] * bool(np.isinf(gradient).any()))
    detail = f"{count:,} of its {port.size // port.parts:,} entries {'is' if count == 1 else 'are'} {kinds}"
    return replace(
        told,
        detail=told.detail or detail,
        region=str(box) if box.size == bad.sum() and not box.is_whole else None,
        pictures=Pictures(tiled(np.where(bad, np.nan, 0.0), port), [], []),
    )


def explain(inquiry: Inquiry, fault: Fault) -> Explanation:
    """Where a fault lies and what kind it is. If the budget ends on the way, what is known by then."""
    index = None if fault.place is None else fault.port.index(fault.place)
    cause = fault.cause or (Cause.POINT if fault.nearby is False else Cause.UNKNOWN)
    told = Explanation(index, fault.analytic, fault.numeric, fault.uncertainty, cause, fault.detail)
    if fault.cause is Cause.NON_FINITE:
        told = _non_finite(inquiry, fault, told)
    elif fault.cause is None:
        case = _Case(inquiry, fault, told)
        with suppress(OutOfTime, Outside), np.errstate(all="ignore"):
            case.solve()
        told = case.told
    return replace(told, operator=blame(inquiry, fault))
