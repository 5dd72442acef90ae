"""Splits the cells that stay rough, so that a few entries at a jump, an edge or a pole spoil no others."""

import math

import numpy as np

from ...measure.cells import Host
from ...measure.scales import Scale
from ...subject.port import Port
from ...vectors import host, indicator
from ..inquiry import Inquiry
from . import cell_steps, evidence
from .ladder import MODERATE, Ladder, scale_by_cell

SINGULAR = "lie too near a pole, a jump or an edge for their dtype"
ONE_SIDED = "some entries lie on a jump, a kink or an edge, so only the slope beside them was checked"
FEW_ENTRIES = 16  # in half precision, rounding leaves nothing to gain from splitting cells larger than this
BRANCHES = 4  # groups that rough entries are split into


def without_singular(inquiry: Inquiry, port: Port, ladder: Ladder) -> bool:
    """Leave out entries, up to half, that lie within a few spacings of a pole or a jump: no step shows their slope."""
    if inquiry.reached(port, inquiry.outcome.required):
        return False
    singular = cell_steps.singular(ladder)
    room = port.size / 2 - sum(inquiry.standings[port].skipped.values())
    if ladder.cells.count < port.size or not 0 < singular.sum() <= room or not inquiry.is_repeatable():
        return False
    inquiry.skip(port, ladder.cells.inputs.expand(singular * 1.0, inquiry.subject.x) > 0, SINGULAR)
    inquiry.doubt([port])
    return True


def _from_the_sides(inquiry: Inquiry, port: Port, ladder: Ladder, goal: float) -> None:
    """Add one-sided rungs, which reach past a jump or a kink at the point and stay inside an edge."""
    selected = inquiry.claim.gradient[port.span] != 0
    if 0 < int(selected.sum()) < 0.75 * port.size:  # a maximum stays linear while what it takes rises and the rest fall
        ladder.climb(Scale.TYPICAL, 2 * indicator(selected, inquiry.subject.x) - 1)
    for kind in inquiry.scales[port].choices:
        if ladder.prospects(MODERATE)[0] > goal and (kind is not Scale.OWN or ladder.cells.count == port.size):
            ladder.climb(kind, inquiry.scales[port].inward)
    ladder.repeat()


def in_groups(inquiry: Inquiry, port: Port, ladder: Ladder, mask: Host | None, share: float, target: float) -> float:
    """The bound for a ladder's entries, after its coarse cells have been split so that bad entries spoil no others."""
    subject, cells, plain = inquiry.subject, ladder.cells, float(ladder.bounds()[0])
    goal = target * inquiry.norm(port) * math.sqrt(share)
    if plain <= goal or not inquiry.wants(port) or not inquiry.is_repeatable() or not ladder.is_ever_rough():
        return plain
    _from_the_sides(inquiry, port, ladder, goal)
    if (plain := float(ladder.bounds()[0])) <= goal:
        inquiry.standings[port].kinked = True
        if not inquiry.precision.half:
            inquiry.outcome.unchecked[port.path] = ONE_SIDED
        return plain
    alone, deviations, counts = evidence.best(inquiry, ladder.rungs)
    coarse = deviations * evidence.ALONE > goal / math.sqrt(2 * max((alone > 0).sum(), 1))
    coarse |= alone > goal
    marked = host(cells.inputs.expand(coarse * 1.0, subject.x) * inquiry.scale(port)) > 0
    entries = np.flatnonzero(marked if mask is None else marked & mask)
    cell = host(cells.inputs.expand(np.arange(cells.count) * 1.0, subject.x))[entries].astype(np.intp)
    sizes = np.bincount(cell, minlength=1)
    if sizes.max() <= 1 or (inquiry.precision.half and sizes.max() > FEW_ENTRIES):
        return plain
    # Within each cell, entries are grouped by value: edges and ties are found at particular values.
    order = np.lexsort((host(subject.x[port.span])[entries], cell))
    rank = np.arange(len(entries)) - (np.cumsum(sizes) - sizes)[cell[order]]
    branch = rank * np.minimum(sizes[cell[order]], BRANCHES) // sizes[cell[order]]
    bounds = [evidence.combined(alone * ~coarse, np.where(coarse, 0.0, deviations), counts)] if not coarse.all() else []
    for index in range(int(branch.max()) + 1):
        group = np.zeros(port.size, bool)
        group[entries[order[branch == index]]] = True
        scale_of = scale_by_cell(inquiry, port, cells, subject.vector(group))
        part = share * (branch == index).mean() / (1 if coarse.all() else 2)
        smaller = Ladder(inquiry, [port], cells, scale_of, min(part, 0.99), math.ceil(sizes.max() / BRANCHES))
        smaller.run()
        bounds.append(in_groups(inquiry, port, smaller, group, part, target))
        if math.hypot(*bounds) >= plain:
            return plain
    return math.hypot(*bounds)
