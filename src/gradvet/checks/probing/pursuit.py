"""Turns suspect residuals into a direction along which the error, if there is one, is plain."""

import math
from dataclasses import replace

import numpy as np

from ...measure.cells import Host
from ...measure.line import Line
from ...measure.rungs import Rung
from ...terms import Vector
from ...vectors import indicator, norm, sample, total
from ..confirming.confirm import examine, examine_sides
from ..confirming.witness import SIGMAS, Dismissed
from ..inquiry import Inquiry
from ..outcome import Fault
from . import evidence, power

MOST_PROBES = 64
NARROWING = (8, 16)  # after this many probes, one entry that holds the error is among the top one in this many
CLIP = 2.0  # RMS sizes at which a direction is clipped, so that no entry takes a much longer step than the rest


def shaped(pattern: Vector, inquiry: Inquiry) -> Vector:
    """`pattern` with sizes up to 1. Where a few entries hold most of it, they stand alone."""
    typical = norm(pattern) / math.sqrt(max(total(indicator(pattern != 0, pattern)), 1.0))
    return inquiry.subject.xp.clip(pattern / (CLIP * typical), -1.0, 1.0) if typical else pattern


def _line(inquiry: Inquiry, rung: Rung, chosen: Host) -> tuple[Line, float]:
    """The direction of the error in the chosen cells, and the most of an accepted error that can lie along it."""
    patch = rung.patch
    expected = np.maximum(evidence.variance(inquiry, rung), rung.square / SIGMAS**2)
    weights = np.where(chosen, expected[chosen].min() ** 0.5 / expected, 0.0)
    direction = shaped(rung.estimate(weights), inquiry) * patch.scale
    watched = patch.cells.watched(chosen, patch.claim.grain)
    tests = len(rung.probes)
    share = math.sqrt(min(tests * float(power.high(tests, patch.cells.count, power.CERTAIN)) / patch.entries, 1.0))
    return Line(patch.claim, patch.ports[0], direction, watched), share


def _tried(inquiry: Inquiry, rung: Rung, chosen: Host) -> Fault | Dismissed:
    """The chosen cells together, and then the worst of them alone."""
    usable = (rung.count > 0) & ~rung.excused
    if (chosen & ~rung.too_rough).any():
        usable &= ~rung.too_rough
    chosen = chosen & usable
    excess = np.where(chosen, rung.square / evidence.variance(inquiry, rung), 0.0)
    worst = np.arange(len(chosen)) == excess.argmax()
    if rung.inward is not None:
        line, _ = _line(inquiry, rung, worst)
        sided = examine_sides(inquiry, replace(line, direction=abs(line.direction) * rung.inward), rung.step)
        if sided is not Dismissed.FAINT or rung.patch.entries == 1:
            return sided
    together = chosen if chosen.sum() < len(chosen) / 16 else usable & (chosen | (excess.max() < 100))
    results = []
    for cells in [together, worst] if together.sum() > 1 else [worst]:
        line, share = _line(inquiry, rung, cells)
        results.append(examine(inquiry, line, rung.step, share))
        if isinstance(results[-1], Fault):
            break
    return results[-1] if isinstance(results[-1], Fault) else results[0]


def _fill(inquiry: Inquiry, rung: Rung, count: int) -> None:
    while len(rung.probes) < count:
        rung.add(inquiry.draws.signed(rung.patch.scale.shape[0]))


def _narrowed(inquiry: Inquiry, rung: Rung, chosen: Host) -> Rung | None:
    """New probes of the entries that are likeliest to hold the error, if it is still there among them."""
    patch, (probes, keep) = rung.patch, NARROWING
    worst = np.arange(len(chosen)) == np.where(chosen, rung.square / evidence.variance(inquiry, rung), 0.0).argmax()
    _fill(inquiry, rung, probes)
    likely = abs(rung.estimate(worst * 1.0))
    sizes = sample(likely[likely > 0]) if bool((likely > 0).any()) else np.zeros(0)
    if len(sizes) < 2:
        return None
    kept = indicator(likely >= float(np.sort(sizes)[-max(len(sizes) // keep, 1)]), likely)
    narrow = replace(patch, scale=patch.scale * kept, least=patch.least * worst, entries=total(kept))
    narrowed = Rung(narrow, rung.step, rung.inward)
    _fill(inquiry, narrowed, probes // 2)
    return narrowed if narrowed.square[worst] > rung.square[worst] / 8 else None


def _size(rung: Rung, chosen: Host) -> float:
    """The relative size of the error in the chosen cells."""
    return math.sqrt(rung.square[chosen].sum() / max(rung.size[chosen].sum(), np.finfo(np.float64).tiny))


def pursue(inquiry: Inquiry, rung: Rung) -> Fault | Dismissed:
    """Look into the suspect cells of a rung of one input. More probes sharpen the direction; fewer entries do too."""
    port, found = rung.patch.ports[0], Dismissed.FAINT
    while (chosen := evidence.suspects(inquiry, rung)).any():
        result = _tried(inquiry, rung, chosen)
        if (
            isinstance(result, Fault)
            or result is Dismissed.REFUTED
            or (rung.inward is not None and rung.patch.entries == 1)
        ):
            return result
        found, count = result, len(rung.probes)
        accepted = max(inquiry.rtol, inquiry.rounding(port))
        surely_accepted = _size(rung, chosen) ** 2 < accepted**2 * power.low(count)
        if count >= MOST_PROBES or not inquiry.affords() or (found is Dismissed.ACCEPTED and surely_accepted):
            break
        _fill(inquiry, rung, min(4 * count, MOST_PROBES))
    else:
        return found
    if found is Dismissed.ACCEPTED:
        inquiry.standings[port].steady = _size(rung, rung.count > 0)
        if max(_size(rung, chosen), inquiry.rounding(port)) <= inquiry.rtol:  # it is accepted wherever it lies
            return found
    while inquiry.affords() and (narrowed := _narrowed(inquiry, rung, chosen)) is not None:
        rung, chosen = narrowed, narrowed.patch.least > 0
        if isinstance(result := _tried(inquiry, rung, chosen), Fault):
            return result
    return found
