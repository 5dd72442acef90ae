"""Adds to a check's report what a comparison with the trusted `reference=` shows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..checks.outcome import Obstacle, worst
from ..checks.surroundings import ON_A_KINK
from ..reports.advice import REASONS
from ..reports.compare import Comparison, Difference
from ..reports.report import Finding, Input, Report
from ..subject.targets import Target
from ..terms import Verdict
from .compare import compared
from .options import Options


def _key(item: Input | Finding | Difference) -> tuple[object, ...]:
    """Which derivative of which input it is about."""
    return item.path, item.mode, item.inner


def _settled(item: Input, found: Comparison) -> Input:
    """An input that differences left open passes if every comparison of it does, with something other than zero."""
    same = [d for d in found.differences if _key(d) == _key(item)]
    resolutions = [d.resolution for d in same if d.verdict is Verdict.PASS and d.resolution is not None]
    if any(d.verdict is Verdict.FAIL for d in same):
        return replace(item, verdict=Verdict.FAIL, resolution=None, bound=None, reason="")
    is_open = item.verdict is Verdict.INCONCLUSIVE and not item.reason.startswith(REASONS[Obstacle.TIME])
    if not is_open or found.findings or not same or len(resolutions) < len(same):
        return item
    return replace(item, verdict=Verdict.PASS, resolution=max(resolutions), bound=None, reason="")


def _less_conventions(report: Report, found: Comparison) -> Comparison:
    """On a kink, two gradients can differ and both be right: the check has passed one, and refuted neither."""
    if any(d.verdict is Verdict.FAIL for d in found.differences if d.order == 0):
        return found
    passed = [item for item in report.inputs if item.verdict is Verdict.PASS]
    on_kinks = {_key(item) for item in passed if ON_A_KINK in report.unchecked.get(item.path, "")}
    excused = {_key(d) for d in found.differences if d.verdict is Verdict.FAIL and not d.wrong} & on_kinks
    return replace(
        found,
        differences=[d for d in found.differences if _key(d) not in excused],
        findings=[finding for finding in found.findings if _key(finding) not in excused],
        notes=found.notes + ["it takes another side of a kink"] * bool(excused),
    )


def with_reference(report: Report, f: Callable[..., Any], args: tuple[Any, ...], chosen: Options) -> Report:
    """A check's report, with what the trusted `reference=` adds to it."""
    found = compared(f, args, Target("the reference", function=chosen.reference), chosen, trusted=True)
    found = _less_conventions(report, found)
    known = set(map(_key, report.findings))
    findings = report.findings + [each for each in found.findings if _key(each) not in known]
    inputs = [_settled(item, found) for item in report.inputs]
    settled = [
        new.path for old, new in zip(report.inputs, inputs, strict=True) if new.verdict is Verdict.PASS != old.verdict
    ]
    notes = report.notes + [f"reference: {note}" for note in found.notes]
    notes += [f"the reference, not differences, settled {', '.join(dict.fromkeys(settled))}"] * bool(settled)
    verdicts = [item.verdict for item in inputs] if settled else [report.verdict]
    verdicts += [Verdict.FAIL] * len(findings)
    verdicts += [Verdict.INCONCLUSIVE] * (REASONS[Obstacle.TIME] in (*report.notes, *found.notes))
    resolutions = [item.resolution for item in inputs if item.resolution is not None]
    return replace(
        report,
        verdict=worst(verdicts),
        resolution=max(resolutions) if settled else report.resolution,
        evaluations=report.evaluations + found.evaluations,
        findings=findings,
        inputs=inputs,
        notes=list(dict.fromkeys(notes)),
    )
