"""Where in an input the error lies. Cells show it along their own axes, and probes of parts along the others."""

from bisect import bisect_left
from collections.abc import Callable

import numpy as np

from ..measure.cells import Host
from ..terms import Vector
from ..vectors import host
from .box import Box, Positions, covering, marginal
from .gauge import Probe
from .probes import Probes, is_quiet, threshold

CONTRAST = 16.0  # the squared ratio of the error in a region to the most that there can be elsewhere
BLIND = 100.0  # a position where the region's error would have had a squared score below this is not known to be right


class _Search:
    """Only entries of `support` may be wrong. `place` is one that is, if any is known."""

    def __init__(self, probes: Probes, place: int | None, support: Host | None) -> None:
        self.probes, self.gauge, self.port = probes, probes.gauge, probes.gauge.port
        self.support = np.ones(self.port.size, bool) if support is None else support
        self.index = None if place is None else np.unravel_index(place, self.port.real_shape)
        self.wrong = probes.wrong_cells()
        if place is not None:
            self.wrong |= self.cells_of(np.arange(self.port.size) == place)
        self.box = Box.whole(self.port)

    def cells_of(self, entries: Host) -> Host:
        return self.gauge.cells.inputs.reduce(self.gauge.subject.vector(entries)) > 0

    def probe(self, entries: Host, *, blind: bool = False) -> Probe:
        """Unless `blind`, with the gradient's signs where it has any: a wrong factor then adds up."""
        pattern, lined_up = self.probes.random(), self.probes.lined_up()
        if not blind:
            pattern = self.gauge.subject.xp.where(lined_up == 0, pattern, lined_up)
        return self.probes.along(pattern * self.gauge.subject.vector(entries))

    def by_cells(self) -> None:
        """Narrow the axes that the cells have. A range that stops short only where nothing shows runs to the end."""
        axes, made = self.gauge.axes, self.probes.made
        shape = [self.port.real_shape[axis] for axis in axes]
        sizes = sum(float(probe.size[self.wrong].sum()) for probe in made)
        errors = sum(float((probe.residual[self.wrong] ** 2).sum()) for probe in made)
        seen = np.max([probe.size / probe.variance() for probe in made], axis=0) * (
            errors / sizes if errors < sizes else 1
        )
        wrong, right = self.wrong.reshape(shape), (~self.wrong & (seen > BLIND)).reshape(shape)
        marked = [marginal(wrong, k) > 0 for k in range(len(axes))]
        for k, axis in enumerate(axes):
            across = right[np.ix_(*(m | (j == k) for j, m in enumerate(marked)))]
            self.box = self.box.narrowed(axis, _widened(marked[k], marginal(across, k) > 0))

    def _shows(self, axis: int, chosen: Positions | Host) -> bool:
        """Whether there is an error at the chosen positions, within the box."""
        entries = self.box.narrowed(axis, tuple(chosen)).mask() & self.support
        return bool(entries.any()) and not is_quiet([self.probe(entries)], self.wrong)

    def by_parts(self, axis: int, own: int) -> None:
        """Narrow an axis that the cells do not have, around the position `own`, which is wrong."""
        places = np.flatnonzero(marginal((self.box.mask() & self.support).reshape(self.port.real_shape), axis))
        if len(places) > 1:
            ends = [end == own or self._shows(axis, (end,)) for end in (places[0], places[-1])]
            if not all(ends) and not self._shows(axis, places[places != own]):
                places = places[places == own]
            else:
                places = self._strided(axis, places, own, ends)
                before, after = places[places < own], places[places > own][::-1]
                low = 0 if ends[0] else _first(before, lambda part: self._shows(axis, part))
                high = 0 if ends[1] else _first(after, lambda part: self._shows(axis, part))
                places = places[low : len(places) - high]
        if len(places):
            self.box = self.box.narrowed(axis, covering(np.isin(np.arange(self.port.real_shape[axis]), places)))

    def _strided(self, axis: int, places: Host, own: int, ends: list[bool]) -> Host:
        """The positions that lie a multiple of the error's period from `own`, where that is a power of two."""
        wrong, stride = places[[0, -1]][ends] - own, 2
        while not (wrong % stride).any() and (kept := (places - own) % stride == 0).sum() > 1:
            if self._shows(axis, places[~kept]):
                break
            places, stride = places[kept], stride * 2
        return places

    def is_alone(self) -> bool:
        """Whether the known entry is the only wrong one in its cell, and that the only wrong cell."""
        assert self.index is not None
        single = Box(self.port, tuple(range(i, i + 1) for i in map(int, self.index)))
        others = self.box.mask() & self.support & ~single.mask()
        if self.wrong.sum() > 1 or (others.any() and not is_quiet([self.probe(others)], self.wrong)):
            return False
        self.box = single
        return True


def _first(places: Host, shows: Callable[[Host], bool]) -> int:
    """How many of `places`, from the start, have no error."""
    return bisect_left(range(len(places)), True, key=lambda last: shows(places[: last + 1]))


def _widened(wrong: Host, right: Host) -> Positions:
    """Cover the wrong positions, and with them those that are not known to be right, if they are the fewer."""
    if not right[~wrong].any() and wrong.sum() > 1:
        return range(len(wrong))
    chosen = covering(wrong)
    if isinstance(chosen, tuple) or len(chosen) == 1:
        return chosen
    before, after = (
        right[chosen[0] % chosen.step : chosen[0] : chosen.step],
        right[chosen[-1] + chosen.step :: chosen.step],
    )
    start = chosen[0] if before.any() or len(before) > len(chosen) else chosen[0] % chosen.step
    return range(start, chosen.stop if after.any() or len(after) > len(chosen) else len(wrong), chosen.step)


def _searched(probes: Probes, place: int | None, support: Host | None) -> _Search:
    search = _Search(probes, place, support)
    if search.wrong.any():
        search.by_cells()
    shape = search.port.real_shape
    free = [axis for axis, size in enumerate(shape) if axis not in probes.gauge.axes and size > 1]
    if search.index is None or not free:
        return search
    if support is not None:
        zeros = search.box.mask() & support
        if (box := Box.around(search.port, zeros)).size == zeros.sum():
            search.box = box
            return search
    if not search.is_alone():
        for axis in free:
            search.by_parts(axis, int(search.index[axis]))
    return search


def of_zeros(probes: Probes, place: int | None, zeros: Vector) -> Box | None:
    """Where the gradient is zero and should not be, if that has a simple description."""
    support = host(zeros) > 0
    box = _searched(probes, place, support).box
    return box if not box.is_whole and not (box.mask() & ~support).any() else None


def confined(probes: Probes, place: int | None) -> tuple[Box, list[Probe]] | None:
    """A part that holds the error, and probes of it, if an error like that would have shown elsewhere and does not."""
    search = _searched(probes, place, None)
    if search.box.is_whole:
        return None
    mask = search.box.mask()
    cells = search.cells_of(mask)
    if (cells & search.cells_of(~mask)).any():
        inside, outside, there = (
            [search.probe(mask)],
            [search.probe(~mask, blind=b) for b in (False, True)],
            np.ones_like(cells),
        )
    else:
        inside, outside, there = [probe.within(cells) for probe in probes.made], probes.made, ~cells
    error, size = (sum(float(values(p).sum()) for p in inside) for values in (lambda p: p.residual**2, _size))
    entries = sum(float(((p.dx != 0) * probes.gauge.subject.vector(mask)).sum()) for p in inside)
    shown = max(_shown(probe, there, error / max(size, error), error / max(entries, 1), probes) for probe in outside)
    return (search.box, inside) if shown > CONTRAST * threshold(1) / 8 and is_quiet(outside, there) else None


def _size(probe: Probe) -> Host:
    return np.maximum(probe.size, probe.analytic**2)


def _shown(probe: Probe, cells: Host, share: float, each: float, probes: Probes) -> float:
    """The mean squared score of the chosen cells, had they an error of this squared share, or this much per entry."""
    live = probe.live & cells & (probe.size > 0)
    entries = probes.gauge.cells.inputs.reduce(probes.gauge.subject.vector(probe.dx != 0))
    scores = np.minimum(_size(probe) * share, entries * each)[live] / probe.variance()[live]
    return float(np.quantile(scores, 0.75)) if len(scores) else 0.0
