"""Moves the entries of one input one at a time: each gives a column of the Jacobian.

Entries of independent cells are moved in the same evaluation, and each is given the outputs of its own cell.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from ..formats import FLOAT64
from ..subject.port import Port
from ..subject.subject import Subject
from ..vectors import host, joined
from .cell_search import find
from .cells import Host
from .draws import Draws
from .noise import Noise, change, lengths, measure
from .precision import precision_of
from .scales import Scale, Scales

SPLIT_FROM = 16  # entries from which the search for cells costs less than it may save
CHUNK = 2**15  # numbers that are worked on together: NumPy's overhead is then small, and they still fit the cache
SPARE_WIDTH = 4  # cells are given up if padding them to the widest takes this many times the outputs

Move = tuple[Host, Host] | tuple[int, float]  # places, and the values that they take in one evaluation


def _are_apart(subject: Subject, port: Port, inputs: Host, outputs: Host, shift: Host) -> bool:
    """Whether no cell moves another's outputs by as much as a rounding, given the cell of each input and output.

    Any two cells differ in some bit of their numbers, so one of these evaluations moves the one without the other.
    """
    x = host(subject.x[port.span])
    for bit in range(int(inputs.max()).bit_length()):
        for side in (0, 1):
            changes = change(subject, np.where(inputs >> bit & 1 == side, x + shift, x), port.span)
            if changes[(outputs >> bit & 1 != side) | (outputs < 0)].any():
                return False
    return True


def _by_cell(outputs: Host, count: int) -> Host | None:
    """A row of output numbers for each cell, padded with the number past the last. None if they are too uneven."""
    order = np.argsort(outputs, kind="stable")[np.count_nonzero(outputs < 0) :]
    widths = np.bincount(outputs[order], minlength=count)
    if count * widths.max() > SPARE_WIDTH * len(outputs):
        return None
    table = np.full((count, widths.max()), len(outputs))
    table[np.arange(widths.max()) < widths[:, None]] = order
    return table


def _padded(values: Host) -> Host:
    """With a zero for the output past the last."""
    return np.concatenate([values, np.zeros((*values.shape[:-1], 1))], -1)


def _ranks(cell: Host) -> Host:
    """For each item, how many before it lie in the same cell."""
    order = np.argsort(cell, kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(cell)) - np.searchsorted(cell[order], cell[order])
    return ranks


class Columns:
    """A place counts from the start of the input. Its column has a value for each of `outputs[cell[place]]`.

    With `weights`, a column is summed to one number: the derivative of `weights · y`.
    """

    def __init__(self, subject: Subject, port: Port, scales: Scales, noise: Noise, weights: Host | None = None) -> None:
        self.subject, self.port, self.scales = subject, port, scales
        self.precision = precision_of(subject)
        self._point, self.y = host(subject.x[port.span]), host(subject.y)
        self.x = self._point.astype(np.float64)
        self.scale = host(scales.of(Scale.TYPICAL)).astype(np.float64)
        self.projected = port.path in subject.domains and subject.domains[port.path].project is not None
        self.noise, self._all_weights = noise, weights
        self._lay_out(np.zeros(port.size, np.intp), np.arange(subject.y.shape[0])[None])

    def _lay_out(self, cell: Host, outputs: Host) -> None:
        self.cell, self.outputs = cell, outputs
        both = _padded(np.array([self.noise.sigma, self.noise.swing]))[:, outputs]
        self._weights = None if self._all_weights is None else _padded(self._all_weights)[outputs]
        sigma, swing = both if self._weights is None else lengths(both * self._weights)[..., None]
        self.sigma = sigma  # by cell
        self.still = swing == 0  # by cell: the outputs that stood still when the noise was measured
        sharing = self.subject.x.shape[0] / len(outputs)
        self.swing = swing.max(1) / sharing**0.5  # by cell: a typical entry's change, when it moves by its own size

    @cached_property
    def widest(self) -> Host:
        """By place, the longest scale that f may have: an entry can be small by accident, beside 1 or the others."""
        own = host(self.scales.of(Scale.UNIT)).astype(np.float64) if Scale.UNIT in self.scales.choices else self.scale
        return np.maximum(own, lengths(np.where(np.isfinite(self.x), self.x, 0.0)) / len(self.x) ** 0.5)

    def split(self, count: int, draws: Draws) -> None:
        """Look for independent cells, if that pays for `count` places."""
        subject, port = self.subject, self.port
        if count < SPLIT_FROM or self.projected:
            return
        cells = find(subject, port, self.scales.of(Scale.TYPICAL), draws)
        if cells.count == 1 or count * (1 - 1 / cells.count) < (cells.count - 1).bit_length():
            return
        shift = host(self.scales.of(Scale.OWN) * draws.signed(port.size).vector(subject)) * self.precision.step
        numbers = np.arange(cells.count)
        inputs = cells.inputs.expand(numbers, self.x).astype(np.intp)
        outputs = cells.outputs_of(numbers + 1, np.zeros(len(self.y))).astype(np.intp) - 1  # −1 where none feeds it
        table = _by_cell(outputs, cells.count)
        if table is not None and _are_apart(subject, port, inputs, outputs, shift * self.precision.ratio):
            self._lay_out(inputs, table)

    def rounds(self, places: Host) -> int:
        """The evaluations that moving each of `places` once takes."""
        return int(np.bincount(self.cell[places], minlength=1).max())

    def chunks(self, places: Host, *, timed: bool) -> Iterator[Host]:
        """`places` in parts that fit in memory. If `timed`, they start small, so that a short run finishes some."""
        most = max(CHUNK // self.outputs.size, 1)
        if not timed and 0 < len(places) <= most:
            yield places
            return
        ranks = _ranks(self.cell[places])
        order = np.argsort(ranks, kind="stable")
        places, ranks = places[order], ranks[order]
        start = 0
        while start < len(places):
            done = int(ranks[start])
            stop = int(np.searchsorted(ranks, done + (min(done // 4 + 1, most) if timed else most)))
            yield places[start:stop]
            start = stop

    def reached(self, places: Host, shifts: Host) -> Host:
        """For each place, the values that it takes after its row of `shifts`, as the input's dtype stores them."""
        values, point = self.x[places, None] + shifts, self.x.copy()
        for column in values.T if self.port.format is not FLOAT64 else ():
            point[places] = column
            column[:] = host(self.subject.rounded(self.subject.vector(point), [self.port]))[places]
        return values

    def moved(self, moves: Sequence[Move]) -> Host:
        """A row of all outputs for each move. NaN outside the domain."""
        subject, most, rows = self.subject, max(CHUNK // self.port.size, 1), []
        for start in range(0, len(moves), most):
            some = moves[start : start + most]
            points = self._point[None].repeat(len(some), 0)
            for point, (where, value) in zip(points, some, strict=True):
                point[where] = value
                if self.projected:
                    point[:] = host(subject.snap(subject.vector(point), self.port.span))
            rows.append(subject.each(points, self.port))
        return joined(rows)

    def changes(self, places: Host, values: Host) -> Host:
        """For each place and each of its row of `values`, the column of changes when it alone takes that value."""
        cell, count = self.cell[places], values.shape[1]
        if len(self.outputs) == 1:
            moves = list(zip(places.repeat(count).tolist(), values.reshape(-1).tolist(), strict=True))
            found = self.moved(moves).reshape(len(places), count, -1)
            found -= self.y
        else:
            ranks, outputs = _ranks(cell), self.outputs[cell]
            order = np.argsort(ranks, kind="stable")
            rounds = np.split(order, np.flatnonzero(np.diff(ranks[order])) + 1)
            rows = self.moved([(places[each], value) for each in rounds for value in values[each].T]) - self.y
            rows = _padded(rows).reshape(len(rounds), count, -1)
            found = rows[ranks[:, None, None], np.arange(count)[:, None], outputs[:, None]]
        if self._weights is None:
            return found
        weights = self._weights[cell, None]
        return np.where(weights != 0, found * weights, 0.0).sum(2, keepdims=True)


def columns_of(subject: Subject, draws: Draws, *, summed: bool = False) -> Iterator[Columns]:
    """Those of each input, after one measurement of the noise. If `summed`, they are of the outputs' sum."""
    scales = {port: Scales(subject, port) for port in subject.inputs}
    noise, weights = measure(subject, scales, draws), np.ones(subject.y.shape[0]) if summed else None
    return (Columns(subject, port, scales[port], noise, weights) for port in subject.inputs)
