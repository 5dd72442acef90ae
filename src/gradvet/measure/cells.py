"""Independent cells of an input and the outputs, such as rows or heads: each is a test of its own.

Cells only sharpen a measurement. Nothing is judged wrong on their word, so a split that is not quite true costs time.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..terms import Vector
from ..vectors import beside, host, joined, namespace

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
