"""Bounds each input's error by random probes: all inputs at once where that is enough, and in ever smaller parts."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from ...measure.cells import Host, whole
from ...measure.scales import Scale
from ...subject.port import Port
from ...terms import Vector
from ...vectors import joined, namespace
from ..confirming.witness import LONG
from ..inquiry import Inquiry
from ..outcome import Obstacle
from ..surroundings import set_aside
from . import cell_steps
from .groups import in_groups, without_singular
from .ladder import MODERATE, Interrupted, Ladder, Suspect, scale_by_cell

ALONE = 3  # this many inputs, or fewer, are taken one by one once they have been tried together


def _evened(scale: Vector, least: float) -> Vector:
    """Outlying entries would take long steps that add little but curvature, and spoil the probe for every input."""
    return namespace(scale).minimum(scale, scale / 16 + least)


def span_of(ports: Sequence[Port]) -> slice:
    return slice(ports[0].span.start, ports[-1].span.stop)


def balanced(inquiry: Inquiry, ports: Sequence[Port], kind: Scale) -> tuple[Vector, Host]:
    """The scales over the inputs' span, and each input's least.

    Inputs with small gradients take longer steps, and those with large ones shorter, so that none is drowned.
    """
    subject, precision = inquiry.subject, inquiry.precision
    scales = {port: inquiry.scale(port, kind) for port in ports}
    least = np.array([inquiry.least(port, kind, scales[port]) for port in ports])
    if len(ports) == 1:
        return scales[ports[0]], least
    if kind is Scale.TYPICAL and not precision.half:
        for port, low in zip(ports, least.tolist(), strict=True):
            scales[port] = _evened(scales[port], low) if inquiry.scales[port].plain else scales[port]
    effects = least * [0.0 if inquiry.standings[port].zero else inquiry.norm(port) for port in ports]
    middle = np.sort(effects[effects > 0])[np.count_nonzero(effects) // 2] if effects.any() else 1.0
    limit = 2.0 if precision.half else min(LONG / 2 / precision.step, 64.0)
    factors = np.where(effects > 0, middle / effects, 1.0).clip(1 / limit, limit)
    weights = dict(zip(ports, factors.tolist(), strict=True))
    laid = subject.inputs_in(span_of(ports))
    return joined(
        [scales.pop(p) * weights[p] if p in weights else subject.zeros(p.size) for p in laid]
    ), least * factors


def _together(inquiry: Inquiry, ports: Sequence[Port]) -> Ladder:
    span = span_of(ports)
    cells = whole(span.stop - span.start, inquiry.subject.y.shape[0])
    return Ladder(inquiry, ports, cells, partial(balanced, inquiry, ports))


def quick(inquiry: Inquiry, ports: Sequence[Port], *, once: bool = False) -> bool:
    """A few probes of all the inputs at once, or just one. In float64 one usually settles everything.

    Returns False if their residuals are suspect.
    """
    if ports := [port for port in ports if inquiry.is_open(port)]:
        ladder = _together(inquiry, ports)
        try:
            if once:
                ladder.start(Scale.TYPICAL)
            else:
                ladder.run(briefly=True)
        except (Suspect, Interrupted):
            inquiry.doubt(ports)
            return False
    return True


def thorough(inquiry: Inquiry, ports: Sequence[Port]) -> None:
    """Probe the inputs that need it: in groups while there are many, and then each by itself."""
    ports = [port for port in ports if not inquiry.standings[port].zero and inquiry.wants(port)]
    if len(ports) <= ALONE:
        for port in ports:
            one(inquiry, port)
        return
    # The plainest go first, so that the few that are hard to measure do not use up the others' evaluations.
    ports.sort(key=lambda port: -inquiry.norm(port) * inquiry.scales[port].typical)
    for half in (ports[: len(ports) // 2], ports[len(ports) // 2 :]):
        half = sorted(filter(inquiry.wants, half), key=lambda port: port.span.start)
        if len(half) > 1:
            quick(inquiry, half)
        thorough(inquiry, half)


def one(inquiry: Inquiry, port: Port) -> None:
    """All that differences can show of one input."""
    while inquiry.wants(port) and not inquiry.standings[port].zero:
        cells = inquiry.cells(port)
        ladder = Ladder(inquiry, [port], cells, scale_by_cell(inquiry, port, cells))
        try:
            ladder.run()
            if not inquiry.reached(port, inquiry.aim) and len(ladder.rungs) > 1:
                inquiry.tuning[port] = cell_steps.tuning(ladder)
            target = inquiry.outcome.required if inquiry.precision.half else inquiry.aim
            if inquiry.reached(port, target):
                return
            if set_aside(inquiry, port):
                continue
            if not inquiry.standings[port].zero:
                inquiry.show(port, in_groups(inquiry, port, ladder, None, 1.0, target))
                if without_singular(inquiry, port, ladder):
                    continue
                _name_obstacle(inquiry, port, ladder)
            return
        except Interrupted:
            continue


def _name_obstacle(inquiry: Inquiry, port: Port, ladder: Ladder) -> None:
    if inquiry.reached(port, inquiry.outcome.required):
        return
    if not inquiry.is_repeatable():
        obstacle = Obstacle.RANDOM
    elif not math.isfinite(ladder.prospect(MODERATE)):
        obstacle = Obstacle.DOMAIN
    else:
        obstacle = Obstacle.ROUGH if ladder.is_always_rough() else Obstacle.NOISE
    inquiry.standings[port].suspected = obstacle
