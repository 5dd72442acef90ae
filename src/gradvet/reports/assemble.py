"""Writes down what the checks found as a report."""

import math
from collections.abc import Sequence
from dataclasses import replace

from ..checks.inquiry import Inquiry
from ..checks.outcome import Fault, Obstacle, Outcome, Standing, worst
from ..formats import FLOAT32, FLOAT64
from ..measure.precision import precision_of
from ..subject.port import Port
from ..terms import Breach, Cause, Verdict
from .advice import IN_FLOAT64, NESTED_JVP, NOT_LINEAR, REASONS, TERMS, UNREAD, cut_off, steady
from .report import Finding, Input, PlotData, Report
from .words import counted

SOLVER_SIZED = 1e-2  # solvers' default tolerances are 1e-3 or finer, and their adjoints lose up to a digit more


def _number(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _reason(outcome: Outcome, standing: Standing) -> str:
    if any(fault.breach is Breach.SHAPE for fault in outcome.faults):
        return UNREAD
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
    if standing.steady:
        reason += f"; {steady(max(each.steady for each in outcome.standings.values()))}"
    return reason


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
        inner=outcome.subject.program.inner,
    )


def stated(fault: Fault, outcome: Outcome) -> Finding:
    """What the check itself knows of a fault."""
    program, unit = outcome.subject.program, fault.unit
    measured = not (math.isnan(fault.analytic) and math.isnan(fault.numeric))
    return Finding(
        fault.port.path,
        None if fault.place is None else fault.port.index(fault.place),
        analytic=fault.analytic / unit if measured else None,
        numeric=fault.numeric / unit if measured else None,
        uncertainty=fault.uncertainty / abs(unit) if measured else None,
        cause=fault.cause or Cause.UNKNOWN,
        detail=fault.detail,
        nearby=fault.nearby,
        mode=outcome.mode,
        order=program.order,
        inner=program.inner,
        breach=fault.breach,
        against="" if fault.breach is None else TERMS[fault.breach].against,
    )


def _cut(finding: Finding, outcome: Outcome, port: Port) -> str:
    """A hint at where the derivative may have been cut off."""
    if outcome.subject.program.adapter.name == "torch" and finding.mode == "forward" and "forward" in finding.inner:
        return NESTED_JVP
    all_missing = finding.cause is Cause.MISSING and finding.region is None and finding.nearby is not False
    if outcome.standings[port].unreached or all_missing:
        return cut_off(outcome.subject.program)
    return ""


def _finding(inquiry: Inquiry, port: Port, fault: Fault) -> Finding:
    """The fault's own port may be that of a float64 twin."""
    from ..explain.findings import explain  # a pass never needs it

    told = explain(inquiry, fault)
    finding = replace(stated(told.fault, inquiry.outcome), operator=told.operator, region=told.region)
    if (drawn := told.pictures) is not None:
        pairs = [(analytic / fault.unit, numeric / fault.unit) for analytic, numeric in drawn.pairs]
        finding = replace(finding, pictures=PlotData(drawn.error_map, pairs, drawn.steps))
    return replace(finding, hint=NOT_LINEAR[finding.mode] if told.nonlinear else _cut(finding, inquiry.outcome, port))


def _slight(finding: Finding, port: Port) -> float:
    """The relative size of an error that a solver's tolerance may explain, and otherwise zero."""
    if finding.cause not in (Cause.UNKNOWN, Cause.SCALE) or port.format.eps > FLOAT32.eps or not finding.numeric:
        return 0.0
    size = abs((finding.analytic or 0.0) / finding.numeric - 1)
    return size if size < SOLVER_SIZED / (1 if finding.cause is Cause.UNKNOWN else 3) else 0.0


def _findings(inquiries: Sequence[Inquiry]) -> list[Finding]:
    """Those that an rtol may account for all suggest the same one, which accepts the largest."""
    found = [
        (_finding(inquiry, port, standing.fault), port)
        for inquiry in inquiries
        for port, standing in inquiry.outcome.standings.items()
        if standing.fault is not None
    ]
    largest = max((_slight(*each) for each in found), default=0.0)
    return [replace(each, hint=steady(largest)) if _slight(each, port) else each for each, port in found]


def _resolution(outcomes: Sequence[Outcome], rtol: float) -> float:
    """The coarsest among the inputs that did not fail. Absolute bounds count only if all their gradients are zero."""
    sound = [standing for outcome in outcomes for standing in outcome.standings.values() if standing.fault is None]
    relative = [standing.resolution for standing in sound if not standing.zero]
    return max(relative or [max(standing.bound, rtol) for standing in sound], default=math.inf)


def assemble(name: str, inquiries: Sequence[Inquiry], unchecked: dict[str, str], *, complete: bool) -> Report:
    """If the checks are not `complete`, because the budget ended between them, the report is no pass."""
    outcomes = [inquiry.outcome for inquiry in inquiries]
    inputs = [_input(outcome, port) for outcome in outcomes for port in outcome.standings]
    findings = _findings(inquiries)
    unchecked, notes = dict(unchecked), [note for outcome in outcomes for note in outcome.notes]
    for outcome in outcomes:
        unchecked |= outcome.unchecked
        for port, standing in outcome.standings.items():
            if standing.skipped and (standing.fault is None or standing.fault.cause is not Cause.KINK):
                unchecked[port.path] = counted(standing.skipped, port.size)
    verdicts = [outcome.verdict for outcome in outcomes] + [Verdict.INCONCLUSIVE] * (not complete)
    return Report(
        name,
        worst(verdicts),
        resolution=_resolution(outcomes, inquiries[0].rtol),
        evaluations=inquiries[0].subject.budget.evaluations,
        seed=inquiries[0].settings.seed,
        findings=findings,
        inputs=inputs,
        unchecked=unchecked,
        notes=list(dict.fromkeys(notes + [REASONS[Obstacle.TIME]] * (not complete))),
    )
