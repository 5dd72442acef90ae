"""A part of an input that has a simple description: some positions along each axis."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..measure.cells import Host
from ..subject.port import Port

LISTED = 4  # positions that are named one by one
FILLED = 0.5  # the share of a range's positions that must be marked for it to describe them
ORDINALS = {2: "second", 3: "third", 4: "fourth"}

Positions = range | tuple[int, ...]


def covering(marked: Host) -> Positions:
    """Evenly spaced positions that cover the marked ones closely, or these few themselves, or else all."""
    places = np.flatnonzero(marked)
    stride = int(np.gcd.reduce(np.diff(places))) if len(places) > 2 else 1
    spaced = range(int(places[0]), int(places[-1]) + 1, stride)
    if len(places) < len(spaced) and len(places) <= LISTED:
        return tuple(places.tolist())
    return spaced if len(places) >= FILLED * len(spaced) else range(len(marked))


def _positions(chosen: Positions, size: int, one: str, many: str) -> str:
    if len(chosen) == 1:
        return f"{one} {chosen[0]}"
    if isinstance(chosen, tuple):
        return f"{many} {', '.join(map(str, chosen[:-1]))} and {chosen[-1]}"
    if chosen.step == 1:
        return f"{many} {chosen[0]} to {chosen[-1]}"
    every = f"every {ORDINALS[chosen.step]} {one}" if chosen.step in ORDINALS else f"one {one} in {chosen.step}"
    return f"{every} from {chosen[0]}" + f" to {chosen[-1]}" * (chosen[-1] + chosen.step < size)


@dataclass(frozen=True)
class Box:
    """`along` has one item per axis of the port's real shape."""

    port: Port
    along: tuple[Positions, ...]

    @classmethod
    def whole(cls, port: Port) -> Self:
        return cls(port, tuple(range(size) for size in port.real_shape))

    @classmethod
    def around(cls, port: Port, marked: Host) -> Self:
        """Covers the marked entries, of which there is at least one."""
        shaped = marked.reshape(port.real_shape)
        return cls(port, tuple(covering(marginal(shaped, axis) > 0) for axis in range(shaped.ndim)))

    def narrowed(self, axis: int, chosen: Positions) -> Self:
        return replace(self, along=(*self.along[:axis], chosen, *self.along[axis + 1 :]))

    @property
    def size(self) -> int:
        return math.prod(map(len, self.along))

    @property
    def is_whole(self) -> bool:
        return self.size == self.port.size

    def mask(self) -> Host:
        inside = np.ones((), bool)
        for size, chosen in zip(self.port.real_shape, self.along, strict=True):
            line = np.zeros(size, bool)
            line[slice(chosen.start, chosen.stop, chosen.step) if isinstance(chosen, range) else list(chosen)] = True
            inside = inside[..., None] & line
        return inside.reshape(-1)

    def numbered(self) -> str:
        """Such as "row 7", or "columns 4096 to 4999"."""
        shape, parts = self.port.shape, []
        cut = [axis for axis, size in enumerate(shape) if len(self.along[axis]) < size]
        if len(shape) > 1 and all(len(chosen) == 1 for chosen in self.along[: len(shape)]):
            parts, cut = [f"entry {[chosen[0] for chosen in self.along[: len(shape)]]}"], []
        elif len(shape) > 2 and self._is_row():
            parts, cut = [f"row {[chosen[0] for chosen in self.along[: len(shape) - 1]]}"], []
        nouns = {1: [("entry", "entries")], 2: [("row", "rows"), ("column", "columns")]}.get(len(shape))
        for axis in cut:
            words = _positions(self.along[axis], shape[axis], *(nouns[axis] if nouns else ("index", "indices")))
            parts.append(words + f" of axis {axis}" * (nouns is None))
        if self.port.parts == 2 and len(self.along[-1]) == 1:
            half = f"the {('real', 'imaginary')[self.along[-1][0]]} part"
            return f"{half} of {', '.join(parts)}" if parts else half
        return ", ".join(parts)

    def _is_row(self) -> bool:
        *leading, last = self.along[: len(self.port.shape)]
        return bool(leading) and all(len(chosen) == 1 for chosen in leading) and len(last) == self.port.shape[-1] > 1

    def __str__(self) -> str:
        """Completes "the gradient is wrong in"."""
        shape = self.port.shape
        at_end = [tuple(chosen[:2]) == (size - 1,) for chosen, size in zip(self.along, shape, strict=False)]
        if self._is_row() and all(at_end[:-1]) and self.size == shape[-1] * self.port.parts:
            return "its last row"
        if len(shape) == 2 and at_end[1] and shape[0] > 1 and self.size == shape[0] * self.port.parts:
            return "its last column"
        return self.numbered()


def marginal(values: Host, axis: int) -> Host:
    """Sums over every other axis."""
    return values.sum(tuple(other for other in range(values.ndim) if other != axis))
