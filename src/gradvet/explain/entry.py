"""Narrows a direction along which the derivative is wrong to one entry, and confirms that entry by itself."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..checks.confirming.allowance import allowance
from ..checks.confirming.confirm import clearest, confirm
from ..checks.confirming.witness import FRESH, SIGMAS
from ..checks.outcome import Fault
from ..measure.cells import Host
from ..measure.line import Line
from ..measure.readings import Reading
from ..measure.scales import Scale
from ..subject.subject import Outside
from ..terms import Vector
from ..vectors import dot, finite_part, host, indicator, total
from .gauge import Gauge
from .residuals import Probe

SURE = 100.0  # a score that one reading confirms: noise that five values underrate so much has a chance of 1 in 10⁴
CLEAR = 12.0  # one that a second reading confirms, and at which one half's residual tells the other's
CROWDED = 8  # outputs to a cell from which it pays to find those that one entry feeds
FAR = 64.0  # a step at which an entry moves every output that it feeds, in any format


@dataclass(frozen=True)
class Entry:
    """One entry's derivative of `cotangent · y`. `place` counts from the start of the input."""

    place: int
    analytic: float
    numeric: float
    uncertainty: float
    wrong: bool = True  # beyond doubt


def _alone(gauge: Gauge, places: Host | int, weights: Host | float = 1.0) -> Vector:
    values = np.zeros(gauge.port.size, np.float32)
    values[places] = weights
    return gauge.subject.vector(values)


def _outputs(gauge: Gauge, direction: Vector) -> Vector | None:
    """The outputs of the cells that `direction` moves."""
    cells = gauge.cells
    return cells.outputs_of(cells.inputs.reduce(abs(direction)) > 0, gauge.claim.weights) if cells.count > 1 else None


def _fed(gauge: Gauge, direction: Vector) -> Vector | None:
    """The outputs that one entry feeds, where its cell has many: the others' rounding is no part of its noise."""
    subject, span = gauge.subject, gauge.port.span
    try:
        far = [subject(subject.near(k * direction, span), span) != subject.y for k in (FAR, -1.0)]
    except Outside:
        return None
    return indicator(far[0] | far[1], subject.y)


def _share(gauge: Gauge, place: int) -> float:
    """One entry's part of an accepted error. The input as a whole is known to have more than that."""
    own = abs(float(gauge.claim.slopes[gauge.port.span][place])) / (gauge.claim.norm(gauge.port) or 1.0)
    return min(own + gauge.port.size**-0.5, 1.0)


def _entry(gauge: Gauge, place: int, reading: Reading, score: float) -> Entry:
    """It is wrong if the residual has this score, beyond what is put down to rounding."""
    length = float(reading.dx[place]) * gauge.claim.unit
    allowed = allowance(gauge.inquiry, gauge.claim, gauge.port, reading.dx, _share(gauge, place))
    wrong = abs(reading.residual) > score * reading.sigma + allowed
    uncertainty = reading.sigma + abs(reading.numeric - reading.analytic - reading.residual)
    return Entry(place, reading.analytic / length, reading.numeric / length, uncertainty / abs(length), wrong)


def measured(gauge: Gauge, place: int, kind: Scale, step: float) -> Entry | None:
    """Measure one entry by itself, at fresh steps. A faint residual takes all the tests that a fault does."""
    direction = gauge.direction(_alone(gauge, place), kind)
    line = Line(gauge.claim, gauge.port, direction, _outputs(gauge, direction), gauge.stencil)
    step *= FRESH[1]
    first = line.at(step)
    crowded = gauge.subject.y.shape[0] > CROWDED * gauge.cells.count
    if first is not None and first.score < 3 * SIGMAS and crowded and (fed := _fed(gauge, direction)) is not None:
        line, first = Line(gauge.claim, gauge.port, direction, fed, gauge.stencil), None
    if (first := clearest(gauge.inquiry, line, step, first)) is None:
        return None
    if (entry := _entry(gauge, place, first, SURE)).wrong or first.score < SIGMAS / 2:
        return entry
    if first.score > CLEAR and (second := line.at(first.step * FRESH[0])) is not None:
        again = _entry(gauge, place, second, CLEAR)
        if again.wrong and abs(again.numeric - entry.numeric) < abs(entry.numeric - entry.analytic) / 2:
            return again
    return replace(entry, wrong=isinstance(confirm(gauge.inquiry, line, first, _share(gauge, place)), Fault))


def known(gauge: Gauge, probe: Probe) -> Entry | None:
    """The entry that is furthest from the float64 run's gradient, if that is beyond doubt."""
    scores = probe.scores
    place, unit = int((abs(probe.residual) * (scores >= scores.max() / 4)).argmax()), gauge.claim.unit
    if scores[place] < SIGMAS**2 or gauge.slopes is None or gauge.fault.exact is None:
        return None
    uncertainty = math.sqrt(probe.variance()[place]) / abs(float(probe.dx[place])) / unit
    return Entry(place, float(gauge.slopes[place]) / unit, float(gauge.fault.exact[place]), uncertainty)


class _Descent:
    """Holds entries whose residual along `direction` is `residual` ± `sigma`, and sheds the ones that are right."""

    def __init__(self, gauge: Gauge, direction: Vector, step: float, residual: float, sigma: float) -> None:
        self.gauge, self.direction, self.step = gauge, direction, step
        self.places = np.flatnonzero(host(direction))
        self.residual, self.sigma = residual, sigma
        self.watched = _outputs(gauge, direction)

    @property
    def score(self) -> float:
        return abs(self.residual) / self.sigma if self.sigma else math.inf

    def _line(self, places: Host, weights: Host | float = 1.0) -> Line:
        gauge, direction = self.gauge, self.direction * _alone(self.gauge, places, weights)
        return Line(gauge.claim, gauge.port, direction, self.watched, gauge.stencil)

    def _measure(self, places: Host, weights: Host | float = 1.0) -> float:
        """A residual from two values, which err no more than the deviation that five have shown."""
        line, subject, span = self._line(places, weights), self.gauge.subject, self.gauge.port.span
        if line.stencil.side:
            reading = line.at(self.step)
            return 0.0 if reading is None else reading.numeric - reading.analytic
        ahead, behind = (subject.near(line.direction * t, span) for t in (self.step, -self.step))
        try:
            change = finite_part(subject(ahead, span) - subject(behind, span))
            claimed = total(line.claim.terms(finite_part(ahead - behind), span))
        except Outside:
            return 0.0
        return (dot(change, line.claim.weights) - claimed) / 2

    def _leap(self) -> bool:
        """Weights that rise along the entries multiply the residual by the one that the error lies under."""
        count, eps = len(self.places), self.gauge.port.format.eps
        blur = 2 * (1 / self.score + eps / self.step)
        if blur > 1 / 8 or count < 6 or self.gauge.stencil.side:
            return False
        ratio = self._measure(self.places, np.linspace(-1, 1, count)) / self.residual
        centre = round((min(max(ratio, -1.0), 1.0) + 1) / 2 * (count - 1))
        reach = round(blur * count)
        near = self.places[max(centre - reach, 0) : centre + reach + 1]
        residual = self._measure(near)
        if abs(residual) < min(abs(self.residual) / 2, 2 * SURE * self.sigma):
            return False
        self.places, self.residual = near, residual
        return True

    def _halve(self) -> None:
        first, second = np.array_split(self.places, 2)
        ahead = self._measure(first)
        behind = self.residual - ahead if self.score > CLEAR else self._measure(second)
        self.places, self.residual = (first, ahead) if abs(ahead) >= abs(behind) else (second, behind)

    def _refresh(self) -> None:
        """Fewer entries have less noise, and may take a longer step."""
        if (reading := clearest(self.gauge.inquiry, self._line(self.places), self.step)) is not None:
            self.step, self.residual, self.sigma = reading.step, reading.numeric - reading.analytic, reading.sigma

    def run(self) -> int | None:
        """The last entry, or None if the residual fades into the noise first."""
        while len(self.places) > 1:
            if self.score < CLEAR:
                self._refresh()
                if self.score < 1:
                    return None
            if not self._leap():
                for _ in range(4):
                    if len(self.places) > 1:
                        self._halve()
        return int(self.places[0]) if len(self.places) else None


def narrowed(gauge: Gauge, probe: Probe, kind: Scale) -> Entry | None:
    """An entry of the probe's worst cell."""
    cell = int(probe.scores.argmax())
    direction = probe.dx / probe.step * gauge.cells.inputs.expand((np.arange(len(probe.live)) == cell) * 1.0, probe.dx)
    sigma = math.sqrt(probe.variance()[cell])
    descent = _Descent(gauge, direction, probe.step, float(probe.residual[cell]), sigma)
    place = descent.run()
    return None if place is None else measured(gauge, place, kind, descent.step)
