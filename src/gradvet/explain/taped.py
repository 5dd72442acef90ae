"""The function under test, run so that every operator's values and gradients are kept."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..adapters.tape import Flow, Label, Operator, Recorder, Tape
from ..measure.cells import Host
from ..measure.stencil import ROUNDING
from ..subject.subject import Outside, Subject
from ..terms import Vector
from ..vectors import dot, embedded, finite_part, namespace, norm, peak, power_of_two, total

Suspect = Label | int
"""The operators of one label, or the position on the tape of one that has none."""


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

    def _label(self, operator: Operator) -> Label | None:
        """An operator that is fed a moving value with no gradient is out of balance through the fault of the cut."""
        loose = [cuts for value, cuts in operator.loose.items() if self._moves(value)]
        if not loose:
            return operator.label
        cuts = {cut.label for cuts in loose for cut in cuts if self._moves(cut.value)}
        if operator.label is not None and operator.label.custom:
            return Label(f"{operator.label}, or an argument of it that carries no gradient", custom=True)
        return cuts.pop() if len(cuts) == 1 else None

    def suspects(self) -> dict[Suspect, list[int]]:
        """The positions on the tape of each suspect's operators."""
        groups: dict[Suspect, list[int]] = defaultdict(list)
        for i, operator in enumerate(self.centre.operators):
            groups[self._label(operator) or i].append(i)
        return groups
