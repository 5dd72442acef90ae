"""Finds the operator at which a residual arises.

An operator y(x) that turns the cotangent c into the gradient g is right along a line if c·Δy = g·Δx. These balances
sum to the whole function's residual, and the same few evaluations measure all of them, whatever the depth.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..adapters.tape import Flow, Label, Operator, Recorder, Tape
from ..checks.witness import SIGMAS
from ..measure.cells import Host
from ..measure.precision import precision_of
from ..measure.stencil import ROUNDING, Stencil, differences
from ..subject.subject import Outside, Subject
from ..terms import Vector
from ..vectors import beside, dot, embedded, finite_part, namespace, norm, peak, power_of_two, total
from .gauge import TINY

RUNGS = (0, -1, 1, -2, -3)  # the steps tried, as powers of the precision's ratio
SYSTEMATIC = 2.0  # a right operator's gradient may be off by this many spacings throughout
SHORT = 2.0**-7  # a built-in is blamed only at steps below this: longer ones cross its kinks by the hundred
DUST = 0.25  # suspects that make less than this share of the whole residual do not explain it
MOST_BALANCES = 5000  # operators times steps: each takes about a millisecond


class Taped(Subject):
    """The same function, which leaves a tape after each forward or backward pass."""

    def __init__(self, subject: Subject, recorder: Recorder) -> None:
        vars(self).update(vars(subject))
        self.program = replace(subject.program, adapter=recorder, overwrites=True)
        self.recorder = recorder

    def taped(self, cotangent: Vector, **variation: Any) -> Tape:
        """The tape of a backward pass, as far as it got."""
        self.recorder.tape = Tape()
        try:
            self.pull(cotangent, **variation)
        except Exception:
            if not any(operator.broken for operator in self.recorder.tape.operators):
                raise
        return self.recorder.tape


class Balances(Taped):
    """A function whose outputs are c·(y − y₀) for each operator, and then g·(x − x₀) for each."""

    def __init__(self, subject: Subject, recorder: Recorder, cotangent: Vector, forward: bool) -> None:
        super().__init__(subject, recorder)
        self.forward = forward and not recorder.transposes
        self.centre = self.taped(cotangent)
        operators = self.centre.operators
        sides = [op.outputs for op in operators] + [list(op.inputs.values()) for op in operators]
        self._sides = [[flow for flow in side if flow.vector is not None and len(flow.vector)] for side in sides]
        self.y = np.zeros(len(sides))
        self.eps = np.array([max((self.centre.eps[f.value] for f in op.outputs), default=0.0) for op in operators])
        self.floor = ROUNDING * np.hypot(*np.split(np.array([self._grain(side) for side in self._sides]), 2))
        self._last = self.centre

    def _grain(self, flows: list[Flow]) -> float:
        values, eps = self.centre.values, self.centre.eps
        return math.hypot(*(eps[f.value] * norm(finite_part(f.vector * values[f.value])) for f in flows))

    def _term(self, flow: Flow, change: Vector) -> float:
        if math.isfinite(term := dot(flow.vector, change)):
            return term
        xp, centre = namespace(change), self.centre.values[flow.value]
        return total(xp.where(xp.isfinite(centre * flow.vector) & (flow.vector != 0), flow.vector * change, 0.0))

    def __call__(self, point: Vector | None = None, span: slice | None = None) -> Vector:
        super().__call__(point, span)
        now = self._values()
        self._last = self.recorder.tape
        return self._sums(lambda value: now[value] - self.centre.values[value])

    def _values(self) -> list[Vector]:
        now = self.recorder.tape.values
        if [values.shape for values in now] != [values.shape for values in self.centre.values]:
            raise Outside("other operators run there")
        return now

    def _sums(self, change: Callable[[int], Vector]) -> Host:
        return np.array([sum(self._term(flow, change(flow.value)) for flow in side) for side in self._sides], float)

    def claimed(self, dx: Vector, span: slice) -> Host:
        """The change of the outputs that forward mode claims. Beside it, balances show faults of that mode alone."""
        size = power_of_two(peak(dx))
        self.push(embedded(dx / size, span, self.zeros(self.x.shape[0])))
        return self._sums(self._values().__getitem__) * size

    def _moves(self, value: int) -> bool:
        return peak(finite_part(self._last.values[value] - self.centre.values[value])) > 0

    def label(self, operator: Operator) -> Label | None:
        """An operator that is fed a moving value with no gradient is out of balance through the fault of the cut."""
        loose = [cuts for value, cuts in operator.loose.items() if self._moves(value)]
        if not loose:
            return operator.label
        cuts = {cut.label for cuts in loose for cut in cuts if self._moves(cut.value)}
        if operator.label is not None and operator.label.custom:
            return Label(f"{operator.label}, or an argument of it that carries no gradient", custom=True)
        return cuts.pop() if len(cuts) == 1 else None


@dataclass(frozen=True)
class Sheet:
    """Each operator's residual per unit step, and the parts of its error."""

    step: float
    residual: Host
    floor: Host
    bends: Host  # the third and fourth differences, in standard deviations
    allowed: Host

    def gap(self, members: list[int]) -> float:
        return float(self.residual[members].sum())

    def sigma(self, members: list[int]) -> float:
        return max(norm(self.floor[members]), norm(self.bends[:, members].reshape(-1)), TINY)

    def score(self, members: list[int]) -> float:
        """By how many standard deviations the operators' joint residual exceeds what is allowed."""
        return (abs(self.gap(members)) - float(self.allowed[members].sum())) / self.sigma(members)

    @cached_property
    def striking(self) -> Host:
        """The operators that may score SIGMAS alone."""
        return abs(self.residual) > SIGMAS * np.maximum(self.floor, np.hypot(*self.bends))


def _sheet(balances: Balances, span: slice, direction: Vector, stencil: Stencil, step: float) -> Sheet | None:
    try:
        found = differences(balances, span, beside(direction, balances.x) * step, stencil)
        claimed = balances.claimed(found.dx, span) if balances.forward else 0.0
    except Outside:
        return None
    outputs, inputs = np.split(np.stack([found.dy - claimed, found.third, found.fourth]) / step, 2, axis=1)
    if not np.isfinite(gaps := outputs - inputs).all() or norm(found.dx) < 0.4 * step * norm(direction):
        return None
    bends = gaps[1:] * np.sqrt([[stencil.third + stencil.both], [stencil.fourth]])
    floor = balances.floor * math.sqrt(stencil.gain) / step
    return Sheet(step, gaps[0], floor, bends, SYSTEMATIC * balances.eps * abs(np.split(found.dy, 2)[0]) / step)


def _convicted(members: list[int], sheets: list[Sheet]) -> bool:
    """Whether two steps show the same residual, and no shorter one refutes it. `sheets` go from long to short."""
    scores = [sheet.score(members) for sheet in sheets]
    best = int(np.argmax(scores))
    if scores[best] < SIGMAS:
        return False
    gap = sheets[best].gap(members)
    alike = [score > SIGMAS / 2 and 0.6 < s.gap(members) / gap < 1.6 for s, score in zip(sheets, scores, strict=True)]
    return sum(alike) > 1 and not any(
        s.gap(members) / gap < 0.5 and abs(s.gap(members) - gap) > SIGMAS / 2 * s.sigma(members)
        for s in sheets[best + 1 :]
    )


def _culprit(balances: Balances, sheets: list[Sheet]) -> Label | int | None:
    """The suspect that makes most of the whole residual, if the suspects explain it. One with no label is a number."""
    groups: dict[Label | int, list[int]] = defaultdict(list)
    for i, operator in enumerate(balances.centre.operators):
        groups[balances.label(operator) or i].append(i)
    everything = list(range(len(balances.centre.operators)))
    whole = min(sheets, key=lambda sheet: sheet.sigma(everything))
    suspects = {}
    for label, members in groups.items():
        alone = [[i] for i in members if any(sheet.striking[i] for sheet in sheets)]
        counted = [sheet for sheet in sheets if sheet.step < SHORT or (isinstance(label, Label) and label.custom)]
        if counted and any(_convicted(part, counted) for part in alone + [members] * (len(members) > 1)):
            suspects[label] = whole.gap(members)
    gap, explained = whole.gap(everything), sum(suspects.values())
    if abs(explained) <= DUST * abs(gap) or abs(gap - explained) > (1 - DUST) * abs(gap) + 3 * whole.sigma(everything):
        return None
    return min(suspects, key=lambda label: abs(suspects[label] - explained))


def unbalanced(balances: Balances, span: slice, direction: Vector, stencil: Stencil, step: float) -> Label | None:
    """The operator that is wrong along `direction`, which covers `span`. `step` is one at which the fault shows."""
    precision, operators, sheets = precision_of(balances), balances.centre.operators, []
    steps = [min(step, precision.step) * precision.ratio**rung for rung in RUNGS]
    steps += [long for long in (step / precision.ratio, step) if long > 1.5 * max(steps)]
    custom = any(operator.label is not None and operator.label.custom for operator in operators)
    affordable = 0 if balances.is_large else MOST_BALANCES // (len(operators) or 1)
    affordable = max(affordable, 2 * custom)  # the user's own is worth the two it takes
    for length in steps[:affordable] if affordable > 1 else []:
        if (sheet := _sheet(balances, span, direction, stencil, length)) is None:
            continue
        sheets.append(sheet)
        if len(sheets) > 1 and (found := _culprit(balances, sorted(sheets, key=lambda s: -s.step))) is not None:
            return found if isinstance(found, Label) else None
    return None
