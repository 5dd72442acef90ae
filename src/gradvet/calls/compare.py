"""Value and derivatives against another device, dtype or implementation."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ..budget import Budget, OutOfTime
from ..checks.comparing.parity import VALUE, Compared, Parity
from ..checks.comparing.referee import Referee, Ruling
from ..checks.outcome import Obstacle, worst
from ..checks.usable import untracked, usable
from ..hooks import announced
from ..reports.advice import REASONS
from ..reports.compare import Comparison, Difference
from ..reports.report import Finding, Report
from ..subject.pair import Mismatch, Pair, paired
from ..subject.port import Port
from ..subject.targets import Target, target
from ..terms import Cause, Verdict
from .check import checked
from .options import Options

VALUES_ONLY = "the other side has no derivative, so only values were compared"
NOTHING_FINITE = "no derivative is finite on both sides, so nothing was tested"


def compare(f: Callable[..., Any], /, *args: Any, against: Any, **options: Any) -> Comparison:
    """Compare the value and the gradient of `f` at `args` with those of another form of it.

    `against` is a device, a dtype, or a callable, which may belong to another framework. Tolerances come from the
    measured rounding of both sides. The options are those of `check`, without `reference`.
    """
    chosen = Options.parse(options)
    if chosen.reference is not None:
        raise TypeError("reference is not an option of compare: give it as against=")
    whole = Budget(chosen.budget)
    found = compared(f, args, target(against), chosen)
    if VALUES_ONLY in found.notes:
        found = _with_check(found, checked(f, args, replace(chosen, budget=whole.left)))
    return announced(found)


def _difference(found: Compared, ruling: Ruling) -> Difference:
    measured = found.measured
    error = math.inf if measured.ulps == math.inf else measured.size / (measured.norm or 1.0)
    return Difference(
        found.port.path,
        found.mode,
        found.order,
        ruling.verdict,
        error,
        measured.ulps,
        ruling.resolution,
        found.index,
        found.own,
        found.other,
        measured.allowed,
        ruling.wrong,
        ruling.detail,
        found.pair.own.program.inner,
    )


def _finding(found: Difference, against: str) -> Finding:
    """`analytic` is f's number, and `numeric` the other side's."""
    cause = Cause.UNKNOWN if math.isfinite(found.own) else Cause.NON_FINITE
    detail = f"{found.detail} ({found.ulps:.3g} ulps apart)"
    numbers = found.own, found.other, found.tolerance
    finding = Finding(found.path, found.index, *numbers, cause, detail=detail, against=against)
    if found.mode == VALUE:
        return replace(finding, cause=Cause.VALUE)
    return replace(finding, mode=found.mode, order=found.order, inner=found.inner)


def _has_derivative(pair: Pair, *, trusted: bool) -> bool:
    """An implementation that loses its graph has a wrong gradient, unless it is trusted: then it just has none."""
    program, outputs = pair.other.program, pair.other.outputs
    if program.rules is not None:
        return True
    if not program.adapter.differentiates or any(port.adapter is not program.adapter for port in outputs):
        return False
    return not trusted or len(pair.other.pull(pair.other.y * 0).untracked) < len(outputs)


def _exempt(pair: Pair, own: list[Port], modes: Sequence[str], *, trusted: bool) -> list[Port]:
    """The outputs that carry no derivative on either side. One that only the other side has lost is a disagreement."""
    paths = {port.path for port in own}
    if trusted:
        paths |= {pair.own.outputs[pair.other.outputs.index(p)].path for m in modes for p in untracked(pair.other, m)}
    return [port for port in pair.own.outputs if port.path in paths]


def compared(
    f: Callable[..., Any], args: tuple[Any, ...], to: Target, chosen: Options, *, trusted: bool = False
) -> Comparison:
    """`compare` for the other calls and the runners, which announce results of their own."""
    modes, referee = chosen.chosen_modes(), Referee(chosen.settings)
    ruled: list[tuple[Compared, Ruling]] = []
    unchecked: dict[str, str] = {}
    notes, findings = [], []
    with chosen.opened(f, args) as given:
        name, budget = given.parts.call.name, given.subject.budget
        given, exempt = usable(given, modes)
        try:
            with paired(given, to) as (pair, unchecked):
                differentiates = _has_derivative(pair, trusted=trusted)
                exempt = _exempt(pair, exempt, modes, trusted=trusted and differentiates)
                unchecked = unchecked | {port.path: "it carries no gradient" for port in exempt}
                budget.arm()
                parity = Parity(pair, chosen.settings, exempt, trusted=trusted)
                ruled.extend((found, referee.rule(found)) for found in parity.values())
                if differentiates:
                    ruled.extend((found, referee.rule(found)) for found in parity.derivatives(modes, chosen.order))
                notes += [VALUES_ONLY] * (not differentiates)
        except OutOfTime:
            notes.append(REASONS[Obstacle.TIME])
        except Mismatch as error:
            findings += [] if ruled else [Finding("output", cause=Cause.VALUE, detail=str(error))]
            notes.append(str(error))
    differences = [_difference(*each) for each in ruled]
    findings += [_finding(found, to.name) for found in differences if found.verdict is Verdict.FAIL]
    derivatives = [found for found, _ in ruled if found.mode != VALUE]
    notes += [NOTHING_FINITE] * (bool(derivatives) and all(found.nothing_finite for found in derivatives))
    verdicts = [d.verdict for d in differences] + [Verdict.FAIL] * len(findings) + [Verdict.INCONCLUSIVE] * len(notes)
    resolution = max((d.resolution for d in differences if d.order and d.resolution is not None), default=math.inf)
    header = name, to.name, worst(verdicts), resolution, budget.evaluations, chosen.settings.seed
    return Comparison(*header, differences, findings, unchecked, notes)


def _with_check(found: Comparison, report: Report) -> Comparison:
    """Where the other side gives only values, differences judge f's gradient."""
    summary = f"f's gradient was checked by differences instead: {report.verdict}, {report.document().headline}"
    reasons = [f"{item.path}: {item.reason}" for item in report.inputs if item.reason]
    return replace(
        found,
        verdict=worst([report.verdict, *(each.verdict for each in found.differences)]),
        resolution=report.resolution,
        evaluations=found.evaluations + report.evaluations,
        findings=found.findings + report.findings,
        unchecked=found.unchecked | report.unchecked,
        notes=[*found.notes, summary, *reasons[:1], *report.notes],
    )
