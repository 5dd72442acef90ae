"""The check at huge, tiny, zero, tied and non-finite values."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..budget import OutOfTime
from ..checks.edges.hunt import Hunt, Visit
from ..checks.edges.slope import Ground, Status
from ..checks.outcome import Obstacle
from ..checks.usable import usable
from ..hooks import announced
from ..reports.advice import REASONS
from ..reports.edges import Edges, Point
from ..reports.report import Finding
from ..terms import Cause, Verdict
from .options import Options


def edges(f: Callable[..., Any], /, *args: Any, **options: Any) -> Edges:
    """Check the gradient of `f` where entries are huge, tiny, denormal, negative, zero, tied, infinite or NaN.

    `args` is an ordinary point to start from. Each of the result's `points` is right, wrong, imprecise or undecidable,
    and only a wrong one fails. The options are those of `check`, without `reference` and `resolution`.
    """
    return announced(hunted(f, args, Options.parse(options, "edges", ("reference", "resolution"))))


def hunted(f: Callable[..., Any], args: tuple[Any, ...], chosen: Options) -> Edges:
    """`edges` for the runners, which announce results of their own."""
    modes = chosen.chosen_modes()
    points: list[Point] = []
    notes = []
    with chosen.opened(f, args) as given:
        name, budget = given.parts.call.name, given.subject.budget
        if not given.subject.program.portable:
            raise TypeError("edges needs grad or jac as a function: a value holds at the given point only")
        given, exempt = usable(given, modes)
        budget.arm()
        try:
            hunt = Hunt(given.subject, chosen.settings, given.subject.inputs, exempt)
            points.extend(map(_point, hunt.run(hunt.points(), modes, chosen.order)))
        except OutOfTime:
            notes.append(REASONS[Obstacle.TIME])
    findings = [_finding(point) for point in points if point.status is Status.WRONG]
    shown = {point.derivative for point in points if point.status is Status.RIGHT}
    if not findings and not notes and len(shown) < sum(len(modes) ** (k + 1) for k in range(chosen.order)):
        notes.append("in some mode or order, no point could be shown right")
    verdict = Verdict.FAIL if findings else Verdict.INCONCLUSIVE if notes else Verdict.PASS
    unchecked = given.unchecked | {port.path: "it carries no gradient" for port in exempt}
    return Edges(name, verdict, budget.evaluations, chosen.settings.seed, points, findings, unchecked, notes)


def _point(visit: Visit) -> Point:
    judged, way = visit.judged, visit.way
    detail = "; ".join(filter(None, ["the tied entries move together" * (len(way) > 1), judged.detail]))
    finite = all(map(math.isfinite, visit.values.values()))
    return Point(
        visit.extreme.label,
        judged.status,
        {site.name: value for site, value in visit.values.items()},
        mode=visit.modes[-1],
        order=len(visit.modes),
        inner=visit.modes[:-1],
        path=way[0].port.path if way else None,
        index=way[0].port.index(way[0].place) if len(way) == 1 else None,
        analytic=visit.claim,
        numeric=judged.slope.value if judged.slope else None,
        uncertainty=judged.slope.error if judged.slope else None,
        routed={site.name: claim for site, claim in visit.claims.items()},
        convention=judged.status is not Status.WRONG and (judged.ground is Ground.KINK or not finite),
        detail=detail,
    )


def _finding(point: Point) -> Finding:
    assert point.path is not None and point.analytic is not None
    cause = Cause.MISSING if point.analytic == 0 else Cause.POINT if math.isfinite(point.analytic) else Cause.NON_FINITE
    detail = f"at {point.label}" + (f": {point.detail}" if point.detail else "")
    numbers = point.analytic, point.numeric, point.uncertainty
    finding = Finding(point.path, point.index, *numbers, cause, detail=detail)
    return replace(finding, mode=point.mode, order=point.order, inner=point.inner)
