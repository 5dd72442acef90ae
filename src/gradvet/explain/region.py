"""Where in an input the error lies. Cells show it along their own axes, and probes of parts along the others."""

from bisect import bisect_left

import numpy as np

from ..measure.cells import Host
from ..terms import Vector
from ..vectors import host, indicator
from .box import Box, Positions, covering, marginal
from .gauge import Gauge
from .probes import Probes
from .residuals import Probe, is_quiet

CONTRAST = 25.0  # the squared ratio of the error in a region to the most that there can be elsewhere
DWARFED = 0.01  # a relative error this much smaller than the region's is no part of the same fault
SLAB = 16  # entries that are moved at a time in search of a region's edge, so that no small gradient hides it
FEW = 10  # right entries that lie together by chance once in 1,000 times, if half of all are wrong
HOLES = 0.25  # the most cells that are right within a region, as a share of the wrong ones


class _Search:
    """Only entries of `support` may be wrong. `place` is one that is, if any is known."""

    def __init__(self, probes: Probes, place: int | None, support: Host | None) -> None:
        self.probes, self.gauge, self.port = probes, probes.gauge, probes.gauge.port
        self.support = np.ones(self.port.size, bool) if support is None else support
        self.index = None if place is None else np.unravel_index(place, self.port.real_shape)
        self.wrong = probes.wrong_cells()
        if place is not None:
            self.wrong |= self.cells_of(np.arange(self.port.size) == place)
        self.box = self.of_cells = Box.whole(self.port)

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
        axes = self.gauge.axes
        shape = [self.port.real_shape[axis] for axis in axes]
        wrong, right = self.wrong.reshape(shape), self.probes.right_cells(self.wrong).reshape(shape)
        marked = [marginal(wrong, k) > 0 for k in range(len(axes))]
        for k, axis in enumerate(axes):
            across = right[np.ix_(*(m | (j == k) for j, m in enumerate(marked)))]
            self.box = self.of_cells = self.box.narrowed(axis, _widened(marked[k], marginal(across, k) > 0))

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
                low = 0 if ends[0] else self._edge(axis, before)
                high = 0 if ends[1] else self._edge(axis, after)
                places = places[low : len(places) - high]
        if len(places):
            self.box = self.box.narrowed(axis, covering(np.isin(np.arange(self.port.real_shape[axis]), places)))

    def _edge(self, axis: int, places: Host) -> int:
        """How many of `places` lie before the error starts. It is taken to run on from there."""
        width = -(-SLAB * len(self.box.along[axis]) // self.box.size)
        slabs = range(len(places))
        return bisect_left(slabs, True, key=lambda last: self._shows(axis, places[max(last + 1 - width, 0) : last + 1]))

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
    if probes.gauge.axes and search.wrong.any():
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
    for axis, size in enumerate(box.port.real_shape):  # a few zeros that are right do not cut a row short
        if size / 2 < len(box.along[axis]) and support[(wider := box.narrowed(axis, range(size))).mask()].all():
            box = wider
    return box if not box.is_whole and support[box.mask()].all() else None


def confined(probes: Probes, place: int | None) -> tuple[Box, list[Probe]] | None:
    """A part that holds the error, and probes of it. Where faint entries blur its edges, the cells' own box may do."""
    search = _searched(probes, place, None)
    for box in dict.fromkeys([search.box, search.of_cells]):
        if box.port.size - box.size >= min(FEW, box.port.size / 4) and (inside := _proof(search, box)) is not None:
            return box, inside
    return None


def _proof(search: _Search, box: Box) -> list[Probe] | None:
    """Probes of the box, if an error like the one in it would have shown outside, and does not."""
    probes, mask = search.probes, box.mask()
    cells = search.cells_of(mask)
    if (cells & search.cells_of(~mask)).any():
        inside, outside = [search.probe(mask)], [search.probe(~mask, blind=blind) for blind in (False, True)]
    elif (cells & probes.right_cells(search.wrong)).sum() > HOLES * search.wrong.sum():
        return None
    else:
        inside, outside = [probe.within(cells) for probe in probes.made], [p.within(~cells) for p in probes.made]
    error = sum(float(probe.residual @ probe.residual) for probe in inside)
    share = error / (max(sum(float(_size(probe).sum()) for probe in inside), error) or 1.0)
    each = error / (sum(int((host(probe.dx != 0) & mask).sum()) for probe in inside) or 1)
    expected, found = np.sum([_shown(probes.gauge, probe, share, each) for probe in outside], axis=0)
    excused = min(DWARFED * share**0.5, probes.gauge.inquiry.standard.excusable)
    clean = expected > CONTRAST * max(found, 2.0) and is_quiet(outside, excused=excused)
    if clean and expected * DWARFED**2 < CONTRAST and not probes.exact:  # a fainter error outside would not have shown
        clean = all(is_quiet([probe], excused=excused) for probe in probes.of_low_rank(~mask))
    return inside if clean else None


def _size(probe: Probe) -> Host:
    """The squared change that is claimed, which is more than `size` along a direction that lines up."""
    return np.maximum(probe.size, probe.analytic**2)


def _shown(gauge: Gauge, probe: Probe, share: float, each: float) -> tuple[float, float]:
    """The squared scores that a probe's cells would have, and those they do, summed where the first are plain.

    The squared error that they would have is `share` of their gradient's or `each` per entry, whichever is less.
    """
    entries = gauge.cells.inputs.reduce(indicator(probe.dx != 0, probe.dx))[probe.cells]
    expected = np.minimum(_size(probe) * share, entries * each) / probe.variance()
    plain = probe.live & (expected > CONTRAST / 2)
    return float(expected[plain].sum()), float(probe.scores[plain].sum())
