"""Small samples for the plots of a failure, from what has been measured already."""

import math
from dataclasses import dataclass

import numpy as np

from ..checks.outcome import Fault
from ..measure.cells import Host
from ..subject.port import Port
from ..terms import Vector
from ..vectors import host, rms
from .box import Box
from .probes import Probes

TILES = (48, 64)  # rows and columns of the map
PAIRS = 200  # evenly spaced, beside the WORST
WORST = 20


@dataclass(frozen=True)
class Pictures:
    """Small samples for the plots, whatever the input's size."""

    error_map: list[list[float]]  # relative error over the input folded to rows and columns, at most 48 by 64 tiles
    pairs: list[tuple[float, float]]  # (analytic, numeric), of entries or of cells
    steps: list[tuple[float, float, float]]  # (step, |numeric − analytic|, uncertainty), along the failing line


def tiled(errors: Host, port: Port) -> list[list[float]]:
    """Each tile holds its largest error, so that one wrong entry shows. A NaN stays one."""
    grid = errors.reshape(-1, (port.shape[-1] if port.shape else 1) * port.parts)
    for axis, (most, size) in enumerate(zip(TILES, (len(grid), grid.shape[1] // port.parts), strict=True)):
        starts = np.arange(min(most, size)) * size // min(most, size)
        grid = np.maximum.reduceat(grid, starts * (port.parts if axis else 1), axis=axis)
    return grid.tolist()


def _errors(probes: Probes, box: Box | None) -> Host:
    """By entry, relative to the gradient's RMS size. Where a cell has many entries, they share its error."""
    gauge, made = probes.gauge, probes.blind or probes.made
    excess = np.mean([np.maximum(probe.residual**2 - probe.variance(), 0.0) for probe in made], axis=0)
    size = max(float((probe.numeric**2 if probe is made[0] else probe.size).mean()) for probe in made + probes.made)
    errors = host(gauge.cells.inputs.expand(np.sqrt(excess / (size or 1.0)), gauge.scale))
    return errors if box is None else errors * box.mask()


def _pairs(probes: Probes) -> list[tuple[float, float]]:
    """Slopes per unit length: for a cell of one entry, the gradient itself."""
    gauge = probes.gauge
    pairs: list[tuple[float, float]] = []
    for probe in probes.made:
        live, fold = np.flatnonzero(probe.live), gauge.cells.inputs
        worst = live[np.argpartition(-probe.scores[live], min(WORST, len(live) - 1))[:WORST]] if len(live) else live
        chosen = np.union1d(live[:: math.ceil(len(live) * len(probes.made) / PAIRS) or 1], worst)
        size = rms(probe.dx) or 1.0
        dx = probe.dx / size
        lengths = (fold.reduce(dx) if fold.count == gauge.port.size else np.sqrt(fold.reduce(dx * dx)))[chosen]
        lengths = lengths * size * gauge.claim.unit
        analytic, numeric = probe.analytic[chosen] / lengths, probe.numeric[chosen] / lengths
        pairs += zip(analytic.tolist(), numeric.tolist(), strict=True)
    return pairs


def _steps(fault: Fault) -> list[tuple[float, float, float]]:
    """Per unit step, so that a real error is a level line."""
    if fault.line is None:
        return []
    unit = fault.line.claim.unit
    return sorted((step, abs(gap) / step / unit, sigma / step / unit) for step, gap, sigma in fault.line.seen)


def drawn(probes: Probes, box: Box | None, error: Vector | None) -> Pictures:
    """`error` is by entry and in the claim's units, where a theory has given it."""
    gauge, tiles = probes.gauge, []
    if error is not None:
        tiles = tiled(host(abs(error)) / (rms(gauge.slopes + error) or 1.0), gauge.port)
    elif probes.made:
        tiles = tiled(_errors(probes, box), gauge.port)
    return Pictures(tiles, _pairs(probes), _steps(gauge.fault))
