"""Writes down what the checks found as a report."""

import math
from collections.abc import Sequence

from ..checks.inquiry import Inquiry
from ..checks.outcome import Fault, Obstacle, Outcome, Standing, worst
from ..formats import FLOAT64
from ..measure.precision import precision_of
from ..subject.port import Port
from ..terms import Verdict
from .advice import IN_FLOAT64, REASONS, hint, steady
from .report import Finding, Input, PlotData, Report


def _number(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _reason(outcome: Outcome, standing: Standing) -> str:
    obstacle = standing.obstacle or standing.suspected
    if standing.obstacle is None and outcome.faults and standing.bound == math.inf:
        obstacle = Obstacle.OTHERS
    elif obstacle in (Obstacle.NOISE, Obstacle.ROUGH) and standing.resolution <= precision_of(outcome.subject).required:
        return "resolution= asks for more than rounding and rtol let it show. Ask for less, or lower those"
    reason = REASONS[obstacle]
    if precision_of(outcome.subject).format is FLOAT64:
        reason = IN_FLOAT64.get(obstacle, reason)
    if obstacle is Obstacle.DOMAIN and outcome.subject.last_error:
        reason += f" (it raised {outcome.subject.last_error})"
    return reason + (f"; {steady(standing.steady)}" if standing.steady else "")


def _input(outcome: Outcome, port: Port) -> Input:
    standing, verdict = outcome.standings[port], outcome.verdict_of(port)
    reason = _reason(outcome, standing) if verdict is Verdict.INCONCLUSIVE else ""
    shown = verdict is not Verdict.FAIL
    return Input(
        port.path,
        port.dtype,
        port.shape,
        verdict,
        resolution=_number(standing.resolution) if shown and not standing.zero else None,
        bound=_number(standing.bound) if shown and standing.zero else None,
        reason=reason,
        mode=outcome.mode,
        order=outcome.subject.program.order,
    )


def _finding(inquiry: Inquiry, port: Port, fault: Fault) -> Finding:
    """The fault's own port may be that of a float64 twin."""
    from ..explain.findings import explain  # a pass never needs it

    told = explain(inquiry, fault)
    unit = fault.unit
    measured = not (math.isnan(told.analytic) and math.isnan(told.numeric))
    return Finding(
        fault.port.path,
        told.index,
        analytic=told.analytic / unit if measured else None,
        numeric=told.numeric / unit if measured else None,
        uncertainty=told.uncertainty / abs(unit) if measured else None,
        cause=told.cause,
        operator=told.operator,
        detail=told.detail,
        region=told.region,
        nearby=fault.nearby,
        mode=inquiry.outcome.mode,
        order=inquiry.subject.program.order,
        hint=hint(told, port, inquiry.outcome.standings[port]),
        pictures=PlotData(drawn.error_map, [(a / unit, n / unit) for a, n in drawn.pairs], drawn.steps)
        if (drawn := told.pictures)
        else None,
    )


def assemble(name: str, inquiries: Sequence[Inquiry], unchecked: dict[str, str], *, complete: bool) -> Report:
    """If the checks are not `complete`, because the budget ended between them, the report is no pass."""
    outcomes = [inquiry.outcome for inquiry in inquiries]
    inputs = [_input(outcome, port) for outcome in outcomes for port in outcome.standings]
    findings = [
        _finding(inquiry, port, standing.fault)
        for inquiry in inquiries
        for port, standing in inquiry.outcome.standings.items()
        if standing.fault is not None
    ]
    unchecked, notes = dict(unchecked), [note for outcome in outcomes for note in outcome.notes]
    for outcome in outcomes:
        unchecked |= outcome.unchecked
        for port, standing in outcome.standings.items():
            if standing.skipped:
                unchecked[port.path] = "; ".join(f"{n} of its entries {why}" for why, n in standing.skipped.items())
    verdicts = [outcome.verdict for outcome in outcomes] + [Verdict.INCONCLUSIVE] * (not complete)
    relative = [s.resolution for o in outcomes for s in o.standings.values() if not s.zero and s.fault is None]
    absolute = [s.bound for o in outcomes for s in o.standings.values() if s.zero and s.fault is None]
    return Report(
        name,
        worst(verdicts),
        resolution=max(relative or [max(bound, inquiries[0].rtol) for bound in absolute] or [math.inf]),
        evaluations=inquiries[0].subject.budget.evaluations,
        seed=inquiries[0].settings.seed,
        findings=findings,
        inputs=inputs,
        unchecked=unchecked,
        notes=list(dict.fromkeys(notes + [REASONS[Obstacle.TIME]] * (not complete))),
    )
