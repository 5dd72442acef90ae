"""Finds an input's independent cells, from which outputs move with which entries."""

import math
from dataclasses import replace

import numpy as np

from ..subject.port import Port
from ..subject.subject import Outside, Subject
from ..terms import Vector
from ..vectors import host, indicator
from .cells import Cells, Fold, Host, Labels, whole
from .draws import Draws

MOST = 2**13  # cells; beyond, neighbours are merged, so that keeping the score costs less than a probe
DECODED = 2**21  # outputs up to which their cells are found bit by bit, when no axis of theirs matches the input's
SHORT = 32  # positions up to which a random half could match another order by chance
REACH = 0.25  # the step that shows which outputs an entry feeds: long, so that nearly all of them move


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
