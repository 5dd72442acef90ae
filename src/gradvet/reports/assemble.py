"""Writes down what the checks found as a report."""

import math
from collections.abc import Sequence

from ..checks.inquiry import Inquiry
from ..checks.outcome import Fault, Obstacle, Outcome, worst
from ..explain.findings import explain
from ..subject.port import Port
from ..terms import Verdict
from .report import Finding, Input, Report

REASONS = {
    Obstacle.NOISE: "rounding in f hides errors this small. Run it in float64, or give a trusted reference=",
    Obstacle.ROUGH: "f is not smooth at any step that this dtype allows. Try float64, another point, or a reference=",
    Obstacle.RANDOM: "f gives other values on each call. Seed its randomness inside f, or use a global generator",
    Obstacle.DOMAIN: "f raises or is not finite at every nearby point. Say where it is defined with domain=",
    Obstacle.SYMMETRIC: "its gradient is right along symmetric directions only. If that is meant, give domain='symmetric'",
    Obstacle.FLAT: "f is flat here, so nothing was tested. Check its outputs before they are summed, or at another point",
    Obstacle.NON_FINITE: "f or its gradient is not finite here, and f has no slope to compare. Try another point",
    Obstacle.TIME: "the budget ran out. Give a larger budget=",
}


def _number(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _input(outcome: Outcome, port: Port) -> Input:
    standing, verdict = outcome.standings[port], outcome.verdict_of(port)
    reason = REASONS[standing.obstacle or standing.suspected] if verdict is Verdict.INCONCLUSIVE else ""
    if reason and outcome.faults and standing.bound == math.inf and standing.obstacle is None:
        reason = "not examined, since other inputs had failed"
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


def _finding(inquiry: Inquiry, fault: Fault) -> Finding:
    told = explain(inquiry, fault)
    measured = not (math.isnan(told.analytic) and math.isnan(told.numeric))
    return Finding(
        fault.port.path,
        told.index,
        *((told.analytic, told.numeric, told.uncertainty) if measured else (None, None, None)),
        cause=told.cause,
        operator=told.operator,
        detail=told.detail,
        region=told.region,
        nearby=fault.nearby,
        mode=inquiry.outcome.mode,
        order=inquiry.subject.program.order,
    )


def assemble(name: str, inquiries: Sequence[Inquiry], unchecked: dict[str, str], *, complete: bool) -> Report:
    """If the checks are not `complete`, because the budget ended between them, the report is no pass."""
    outcomes = [inquiry.outcome for inquiry in inquiries]
    inputs = [_input(outcome, port) for outcome in outcomes for port in outcome.standings]
    findings = [_finding(inquiry, fault) for inquiry in inquiries for fault in inquiry.outcome.faults]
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
