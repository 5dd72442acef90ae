"""Works out a fault whose cause the check does not know: zeros first, then theories, then a region."""

import math

import numpy as np

from ..checks.inquiry import Inquiry
from ..checks.outcome import Fault
from ..terms import Cause, Vector
from ..vectors import indicator, peak
from . import entry, region, theories
from .box import Box
from .entry import Entry
from .fit import Theory, fit
from .gauge import gauge_of, of_line
from .probes import Probes
from .residuals import Probe, is_quiet, threshold
from .values import by_value

PLAIN = 100.0  # the squared score at which a probe of the zeros needs no entry to bear it out
FAINT = 4.0  # the squared score below which a line that is known to be wrong is not worth narrowing
COARSE = 0.1  # the relative error that must show among the other entries, before zeros get all the blame
MANY = 16  # residuals that give an error's size to within a fifth


class Diagnosis:
    """Its attributes hold what is known so far, so that `run` may be cut short."""

    def __init__(self, inquiry: Inquiry, fault: Fault) -> None:
        self.inquiry, self.fault = inquiry, fault
        self.cause, self.detail = Cause.UNKNOWN, fault.detail
        self.entry: Entry | None = None
        self.box: Box | None = None
        self.error: Vector | None = None  # by entry and in the claim's units, where a theory gives it
        self.gauge = gauge_of(inquiry, fault)
        self.probes = Probes(self.gauge)

    @property
    def place(self) -> int | None:
        return self.fault.place if self.entry is None else self.entry.place

    def run(self) -> None:
        gauge, line = self.gauge, self.fault.line
        zeros = gauge.scale * 0 if gauge.slopes is None else indicator(gauge.slopes == 0, gauge.scale)
        on_zeros = line is not None and not peak(line.direction * (1 - zeros))
        if not bool(zeros.all()):
            self.probes.begin(COARSE if on_zeros else gauge.inquiry.precision.aim / 4)
        if peak(zeros) and self._is_missing(zeros, on_zeros=on_zeros):
            return
        if (theory := theories.believed(self.probes)) is None or not self._holds(theory):
            self._by_region()

    def _note(self, found: Entry | None) -> bool:
        """Take an entry as the witness, if it is wrong beyond doubt."""
        if found is None or not found.wrong:
            return False
        self.entry = found
        return True

    def _locate(self, made: list[Probe], among: Vector | float = 1.0) -> bool:
        """Find an entry from the probe that shows the error best, or else along the fault's own line."""
        probes, probe = self.probes, max(made, key=lambda probe: probe.scores.max())
        if probes.exact:
            found = entry.known(self.gauge, probe)
        else:
            plain = probe.scores.max() > threshold(probe.count)
            found = entry.narrowed(self.gauge, probe, probes.kind) if plain else None
        return self._note(found) or self._note(self._on_line(among))

    def _on_line(self, among: Vector | float) -> Entry | None:
        fault = self.fault
        if fault.line is None or not peak(direction := fault.line.direction * among):
            return None
        gauge = of_line(self.gauge)
        probe = gauge.probe(direction, fault.step)
        if gauge is self.gauge:
            self.probes.made.append(probe)
        return entry.narrowed(gauge, probe, self.probes.kind) if probe.scores.max() > FAINT else None

    def _is_missing(self, zeros: Vector, *, on_zeros: bool) -> bool:
        """Whether entries that are zero should not be, while the others are right."""
        probes, everywhere = self.probes, not self.probes.made
        if not everywhere and not is_quiet(probes.made, excused=self.inquiry.standard.excusable):
            return False
        probe = probes.add(probes.random() * zeros, blind=True)
        if not (self._locate([probe], zeros) or everywhere or on_zeros or probe.scores.max() > PLAIN):
            return False
        self.cause = Cause.MISSING
        self.detail = "the gradient is all zero" if everywhere else "the gradient is zero at entries that f depends on"
        if not everywhere and (box := region.of_zeros(probes, self.place, zeros)) is not None:
            self.box, self.detail = box, f"the gradient is {'all ' * (box.size > 1)}zero in {box.numbered()}"
        elif not everywhere and (values := by_value(probes)) is not None:
            self.detail = f"the gradient is zero where the input is {values}"
        return True

    def _holds(self, theory: Theory) -> bool:
        """The entry where the theory puts the plainest error is its last test."""
        gauge, probes = self.gauge, self.probes
        if theory.error is not None and not probes.exact:
            self._note(found := entry.measured(gauge, self._likeliest(theory.error), probes.kind, probes.step))
            if found is not None and not gauge.subject.domains and not theory.allows(found, gauge):
                return False
        self.cause, self.detail, self.error = theory.cause, theory.detail, theory.error
        single = theory.error is not None and int((theory.error != 0).sum()) == 1
        if single and theory.any_gain and not theories.holds_elsewhere(theory, probes):
            self.cause, self.detail = Cause.UNKNOWN, f"at this point {theory.detail}"
        if self.entry is None:
            self._locate(probes.made)
        return True

    def _likeliest(self, error: Vector) -> int:
        """The entry at which an error should stand out most."""
        gauge, probe = self.gauge, max(self.probes.made, key=lambda probe: probe.count)
        variance = np.where(probe.live, probe.variance(), np.inf)
        sharpness = gauge.cells.inputs.expand(np.nan_to_num(np.sqrt(variance.min() / variance)), error)
        return int(gauge.subject.xp.argmax(abs(error * gauge.direction(sharpness, self.probes.kind))))

    def _by_region(self) -> None:
        probes = self.probes
        if self.entry is None:
            self._locate(probes.made)
        # Forward mode has no gradient to look at, so its zeros show only in what it claims for the probes.
        unclaimed = self.gauge.slopes is None and self.entry is not None and self.entry.analytic == 0
        if unclaimed and not any(probe.size.any() for probe in probes.made):
            self.cause, self.detail = Cause.MISSING, "the derivative is all zero"
            return
        if (found := region.confined(probes, self.place)) is None:
            self.detail = self._spread()
            return
        self.box, inside = found
        if unclaimed and not any(probe.size.any() for probe in inside):
            self.cause, self.detail = Cause.MISSING, f"the derivative is zero in {self.box.numbered()}"
        else:
            self.cause, self.detail = Cause.REGION, self._within(self.box, inside)

    def _within(self, box: Box, inside: list[Probe]) -> str:
        if (theory := theories.scaled(self.gauge, inside)) is not None:
            found = fit(theory, inside)
            tested = found.degrees > 1 and found.is_shown(theories.SURE, range(len(inside)))
            if found.stands and (tested or box.size == 1):
                return f"in {box.numbered()} {theory.detail}"
        return f"no error shows outside {box.numbered()}"

    def _spread(self) -> str:
        """What can be said of an error that has no known pattern."""
        if (values := by_value(self.probes)) is not None:
            return f"the error shows only where the input is {values}"
        blind = self.probes.blind
        error = sum(float(probe.residual @ probe.residual) for probe in blind)
        size = sum(float(probe.numeric @ probe.numeric) for probe in blind)
        noise = sum(float(probe.variance()[probe.live].sum()) for probe in blind)
        if blind and size <= noise < error / PLAIN:
            return "f hardly changes with this input, but the gradient says it does"
        if sum(int((probe.scores > FAINT).sum()) for probe in blind) < MANY or not size > 0 or error < FAINT * noise:
            return ""
        return f"the error is about {math.sqrt(error / size):.2g} of the true gradient's size"
