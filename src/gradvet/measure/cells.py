"""Splits an input and the outputs into independent cells, such as rows or heads: each is a test of its own.

Cells only sharpen a measurement. Nothing is judged wrong on their word, so a split that is not quite true costs time.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..subject.port import Port
from ..subject.subject import Outside, Subject
from ..terms import Vector
from ..vectors import beside, host, indicator, joined, namespace
from .draws import Draws

MOST = 2**13  # cells; beyond, neighbours are merged, so that keeping the score costs less than a probe
DECODED = 2**21  # outputs up to which their cells are found bit by bit, when no axis of theirs matches the input's
SHORT = 32  # positions up to which a random half could match another order by chance
REACH = 0.25  # the step that shows which outputs an entry feeds: long, so that nearly all of them move

Host = np.ndarray[Any, Any]


@dataclass(frozen=True)
class Fold:
    """Reduces a flat array of `shape` to the `kept` axes, in that order, and then every `merge` values to one."""

    shape: tuple[int, ...]
    kept: tuple[int, ...]
    merge: int = 1

    @property
    def count(self) -> int:
        return -(-math.prod(self.shape[axis] for axis in self.kept) // self.merge)

    def reduce(self, values: Vector, operation: str = "sum", neutral: float = 0.0) -> Host:
        xp = namespace(values)
        if not self.kept:
            return np.array([float(getattr(values, operation)())])
        others = tuple(axis for axis in range(len(self.shape)) if axis not in self.kept)
        folded = (
            getattr(xp, operation)(values.reshape(self.shape), axis=others) if others else values.reshape(self.shape)
        )
        order = sorted(self.kept)
        if list(self.kept) != order:
            folded = xp.permute_dims(folded, tuple(order.index(axis) for axis in self.kept))
        folded = folded.reshape(-1)
        if self.merge > 1:
            if padding := -folded.shape[0] % self.merge:
                folded = joined([folded, beside(np.full(padding, neutral), folded)])
            folded = getattr(xp, operation)(folded.reshape(-1, self.merge), axis=1)
        return host(folded).astype(np.float64)

    def squares(self, values: Vector) -> Host:
        return self.reduce(values * values) if self.kept else np.array([float(values @ values)])

    def expand(self, per_cell: Host, like: Vector) -> Vector:
        """Each cell's value at all of its entries."""
        sizes = [self.shape[axis] for axis in self.kept]
        values = np.repeat(per_cell, self.merge)[: math.prod(sizes)].reshape(sizes).transpose(np.argsort(self.kept))
        values = values.reshape([size if axis in self.kept else 1 for axis, size in enumerate(self.shape)])
        return namespace(like).broadcast_to(beside(values, like), self.shape).reshape(-1)


@dataclass(frozen=True)
class Labels:
    """The cell of each entry, spelled out, where no axes describe it."""

    cell: Host
    count: int

    def reduce(self, values: Vector) -> Host:
        return np.bincount(self.cell, host(values), self.count)

    def squares(self, values: Vector) -> Host:
        return self.reduce(values * values)

    def expand(self, per_cell: Host, like: Vector) -> Vector:
        return beside(per_cell[self.cell], like)


@dataclass(frozen=True)
class Cells:
    """`outputs` pairs each span of the outputs that the input feeds with its cells."""

    inputs: Fold
    outputs: list[tuple[slice, Fold | Labels]]
    dark: Vector | None = None  # 1 at the outputs that never moved: any cell may feed them, below their rounding

    @property
    def count(self) -> int:
        return self.inputs.count

    def over_outputs(self, values: Vector, *, squared: bool = False) -> Host:
        sums = [(fold.squares if squared else fold.reduce)(values[span]) for span, fold in self.outputs]
        return sums[0] if len(sums) == 1 else sum(sums, np.zeros(self.count))

    def outputs_of(self, chosen: Host, like: Vector) -> Vector:
        """1 at the outputs of the chosen cells, in a vector `like` the outputs."""
        parts, end = [], 0
        for span, fold in self.outputs:
            parts += [like[end : span.start] * 0, fold.expand(chosen.astype(np.float64), like)]
            end = span.stop
        return joined([*parts, like[end:] * 0])

    def watched(self, chosen: Host, grain: Vector) -> Vector | None:
        """1 at the outputs that the chosen cells may feed, or None if that is all of them."""
        if self.count == 1:
            return None
        fed = self.outputs_of(chosen, grain)
        fed = fed if self.dark is None else namespace(grain).maximum(fed, self.dark)
        # Entries that never moved an output may feed any, below its rounding. The coarsest one stands for that.
        return fed if bool(fed.any()) else beside(np.arange(grain.shape[0]) == int(grain.argmax()), grain)


def whole(inputs: int, outputs: int) -> Cells:
    return Cells(Fold((inputs,), ()), [(slice(0, outputs), Fold((outputs,), ()))])


class _Search:
    """Moving a set of entries leaves each output either as it was or as when all move, if the set is made of cells."""

    def __init__(self, subject: Subject, port: Port, shift: Vector, draws: Draws) -> None:
        self.subject, self.port, self.draws = subject, port, draws
        self.x = subject.x[port.span]
        self.far = subject.snap(self.x + shift, port.span)
        self.y_far = subject(self.far, port.span)
        self.live = self.y_far != subject.y
        self.fed = [out for out in subject.outputs if bool(self.live[out.span].any())]

    def moved(self, axis: int, chosen: Host) -> Vector | None:
        """Which outputs move with the chosen positions along `axis`, or None if some depend on others too."""
        shape, xp = self.port.real_shape, self.subject.xp
        mask = self.subject.vector(chosen.reshape([-1 if a == axis else 1 for a in range(len(shape))]) * 1.0) > 0
        point = xp.where(mask, self.far.reshape(shape), self.x.reshape(shape)).reshape(-1)
        y = self.subject(self.subject.snap(point, self.port.span) if self.subject.domains else point, self.port.span)
        moved = y != self.subject.y
        return None if bool((moved & (y != self.y_far) & (y == y)).any()) else moved

    def sets(self, size: int) -> list[Host]:
        """Positions to move. A random half of a long axis tells it from any other order; a short one needs bits."""
        if size > SHORT:
            return [self.draws.generator.permutation(size) < size // 2]
        return self.bits(size)

    @staticmethod
    def bits(size: int) -> list[Host]:
        return [np.arange(size) >> bit & 1 for bit in range((size - 1).bit_length())]

    def trials(self, axis: int, sets: list[Host]) -> list[tuple[Host, Vector]] | None:
        found = []
        for chosen in sets:
            if (moved := self.moved(axis, chosen)) is None:
                return None
            found.append((chosen, moved))
        return found

    def follows(self, out: Port, axis: int, chosen: Host, moved: Vector) -> bool:
        """Whether the outputs that moved are those at the chosen positions along the output's `axis`."""
        shape = out.real_shape
        mask = self.subject.vector(chosen.reshape([-1 if a == axis else 1 for a in range(len(shape))]) * 1.0) > 0
        return bool((moved[out.span].reshape(shape) == (mask & self.live[out.span].reshape(shape))).all())

    def matched(self, axis: int, trials: list[tuple[Host, Vector]], taken: list[list[int]]) -> list[int] | None:
        """For each output that the input feeds, its axis that goes with the input's."""
        found = []
        for i, out in enumerate(self.fed):
            alike = [
                a for a, n in enumerate(out.real_shape) if n == len(trials[0][0]) and all(a != t[i] for t in taken)
            ]
            alike.sort(key=lambda a: abs(a - axis))
            found.append(next((a for a in alike if all(self.follows(out, a, *trial) for trial in trials)), -1))
        return None if -1 in found else found

    def decoded(self, axis: int, trials: list[tuple[Host, Vector]] | None) -> Host | None:
        """For each output, the position along `axis` that feeds it."""
        size = self.port.real_shape[axis]
        if size > SHORT:
            trials = self.trials(axis, self.bits(size)) if self.subject.y.shape[0] <= DECODED else None
        if trials is None:
            return None
        labels = sum(host(indicator(moved, self.x)).astype(np.intp) << bit for bit, (_, moved) in enumerate(trials))
        return np.minimum(labels, size - 1)

    def cells(self) -> Cells:
        shape, outputs = self.port.real_shape, self.subject.y.shape[0]
        along: dict[int, list[int] | Host] = {}
        for axis, size in enumerate(shape):
            worthwhile = size > 1 and self.fed and math.prod(shape[a] for a in along) < MOST // 2
            if worthwhile and (trials := self.trials(axis, self.sets(size))) is not None:
                taken = [found for found in along.values() if isinstance(found, list)]
                if (found := self.matched(axis, trials, taken) or self.decoded(axis, trials)) is not None:
                    along[axis] = found
        if not along:
            return whole(self.port.size, outputs)
        fold, dark = Fold(shape, tuple(along)), None if bool(self.live.all()) else indicator(~self.live, self.x)
        fold = replace(fold, merge=-(-fold.count // MOST))
        if all(isinstance(found, list) for found in along.values()):
            folds = [
                Fold(out.real_shape, tuple(a[i] for a in along.values()), fold.merge) for i, out in enumerate(self.fed)
            ]
            return Cells(fold, [(out.span, each) for out, each in zip(self.fed, folds, strict=True)], dark)
        return Cells(fold, [(out.span, self._labels(i, out, along, fold)) for i, out in enumerate(self.fed)], dark)

    def _labels(self, index: int, out: Port, along: dict[int, list[int] | Host], fold: Fold) -> Labels:
        cell = np.zeros(out.real_shape, np.intp)
        for axis, found in along.items():
            if isinstance(found, list):
                position = np.indices(out.real_shape, sparse=True)[found[index]]
            else:
                position = found[out.span].reshape(out.real_shape)
            cell = cell * fold.shape[axis] + position
        return Labels(cell.reshape(-1) // fold.merge, fold.count)


def find(subject: Subject, port: Port, scale: Vector, draws: Draws) -> Cells:
    """The finest split along the input's axes. It takes one evaluation per axis if the outputs have the same axes."""
    if subject.y.shape[0] > 1 and port.size > 1:
        for step in (REACH, REACH**4):
            try:
                return _Search(subject, port, draws.signed(port.size).vector(subject) * scale * step, draws).cells()
            except Outside:
                continue
    return whole(port.size, subject.y.shape[0])
