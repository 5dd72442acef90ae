"""What a ladder's rungs say of each cell: the step that suits it, or that none does."""

import numpy as np

from ...measure.cells import Host
from ..confirming.witness import LONG
from ..inquiry import Tuning
from .ladder import Ladder

SHARP = 0.04  # the relative noise below which a step shows a cell's slope


def tuning(ladder: Ladder) -> Tuning:
    """Each cell at the step at which it reads most sharply, relative to its own slope."""
    inquiry, fold = ladder.inquiry, ladder.cells.inputs
    rungs = [rung for rung in ladder.rungs if rung.inward is None]
    noise = np.array([np.where(r.count > 0, np.maximum(r.floor, r.scatter), np.inf) for r in rungs])
    steps = np.array([[rung.step] for rung in rungs])
    reaches = np.array([np.maximum(rung.reach, np.finfo(np.float64).tiny) for rung in rungs])
    unexplained = np.array([rung.square * rung.excused for rung in rungs])
    choice = np.where(steps <= 2 * LONG, np.sqrt(noise + unexplained) / reaches, np.inf).argmin(0)
    noise = np.take_along_axis(noise, choice[None], 0)[0]
    size = np.take_along_axis(np.array([rung.size for rung in rungs]), choice[None], 0)[0]
    relative = np.sqrt(noise / size)
    good = np.isfinite(noise) & ~(relative > 3 * np.median(relative[size > 0] if (size > 0).any() else np.inf))
    scale = sum(
        rung.patch.scale * fold.expand((choice == i) * good * (rung.step / inquiry.precision.step), rung.patch.scale)
        for i, rung in enumerate(rungs)
        if (choice == i).any()
    )
    return Tuning(scale, ladder.cells.watched(good, inquiry.claim.grain))


def singular(ladder: Ladder) -> Host:
    """The cells that are rough, and that no step reads sharply, down to the shortest."""
    precision, central = ladder.inquiry.precision, [rung for rung in ladder.rungs if rung.inward is None]
    if min(rung.step for rung in central) > precision.shortest * precision.ratio:
        return np.zeros(ladder.cells.count, bool)
    noise = [np.where(r.count > 0, np.maximum(r.floor, r.scatter), np.inf) for r in ladder.rungs]
    sharp = [(n < SHARP**2 * r.change) & (r.square < 16 * n) for r, n in zip(ladder.rungs, noise, strict=True)]
    rough = [(r.count == 0) | r.too_rough for r in central if r.step < precision.step]
    disputed = [(r.count > 0) & ~r.too_rough & (r.square > 16 * np.maximum(r.floor, r.scatter)) for r in central]
    return np.any(rough, 0) & ~np.any(sharp, 0) & ~np.any(disputed, 0) & (central[0].patch.least > 0)
