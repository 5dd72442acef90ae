"""Writes down what the classic check found as a report."""

import math

import numpy as np

from ..checks.classic.elements import ElementCheck
from ..checks.classic.entries import Entries, State, relative
from ..checks.outcome import Obstacle, Outcome, worst
from ..checks.surroundings import ON_A_KINK
from ..measure.cells import Host
from ..subject.port import Port
from ..terms import Cause, Verdict
from .advice import REASONS, cut_off
from .assemble import stated
from .elements import ElementReport, Stats
from .report import Finding
from .words import counted

MOST_FINDINGS = 10_000  # per input; `stats` counts them all
BARS = 3  # times an entry's uncertainty: how far it may lie from a cause's prediction
SAME_SCALE = 1e-3  # relative slack beside that: a factor is taken from one entry, and has that entry's error
SAME_SIZE = 1e-6  # the same for a sign, which has no factor to fit: some spacings of float32
JUDGED = (State.RIGHT, State.WRONG, State.UNDECIDED)
POOR_STEP = "the given step is too long or too short to judge them. Leave step= out"
ONE_SIDE = "f is defined only on the other side. Leave method= out"
EXPLAINED = "The error of the difference quotient explains this. Leave out step=, or the tolerances."


def _worst_first(entries: Entries, places: Host) -> Host:
    gaps = np.abs(entries.analytic[places] - entries.numeric[places])
    return places[np.argsort(-np.where(np.isnan(gaps), np.inf, gaps), kind="stable")]


def _stats(port: Port, entries: Entries) -> Stats:
    judged, wrong, undecided = entries.those(*JUDGED), entries.those(State.WRONG), entries.those(State.UNDECIDED)
    if not len(judged):
        return Stats(0, 0, 0, math.nan, math.nan, math.nan, math.nan, None, math.nan, math.nan)
    analytic, numeric = entries.analytic[judged], entries.numeric[judged]
    gaps, shares = np.abs(analytic - numeric), relative(analytic, numeric)
    place = int(_worst_first(entries, wrong if len(wrong) else judged)[0])
    return Stats(
        len(judged),
        len(wrong),
        len(undecided),
        float(gaps.max()),
        float(gaps.mean()),
        float(shares.max()),
        float(shares.mean()),
        port.index(place),
        float(entries.analytic[place]),
        float(entries.numeric[place]),
    )


def _causes(entries: Entries, places: Host) -> list[Cause]:
    """A scale is one factor that fits several entries, and all that failed."""
    analytic, numeric, bars = entries.analytic[places], entries.sharp[places], BARS * entries.blur[places]
    rescaled = analytic * (numeric[0] / analytic[0])
    fits = len(places) > 1 and (np.abs(rescaled - numeric) <= bars + SAME_SCALE * abs(numeric)).all()
    tests = [~np.isfinite(analytic), analytic == 0, np.abs(analytic + numeric) <= bars + SAME_SIZE * abs(numeric)]
    named = [Cause.NON_FINITE, Cause.MISSING, Cause.SIGN, Cause.SCALE if fits else Cause.UNKNOWN]
    return [named[i] for i in np.select(tests, range(len(tests)), len(tests))]


def _findings(port: Port, entries: Entries, outcome: Outcome) -> list[Finding]:
    apart = outcome.standings[port].fault
    places = _worst_first(entries, entries.those(State.WRONG))[:MOST_FINDINGS]
    findings = []
    for place, cause in zip(places.tolist(), _causes(entries, places), strict=True):
        analytic, numeric, bar = entries.numbers(place)
        hint = cut_off(outcome.subject.program) if cause is Cause.MISSING and not entries.typical else ""
        if abs(analytic - entries.sharp[place]) <= entries.blur[place]:
            cause, hint = Cause.UNKNOWN, EXPLAINED
        detail = ("real part", "imaginary part")[place % 2] if port.parts == 2 else ""
        if apart is None or place != apart.place:
            findings.append(
                Finding(port.path, port.index(place), analytic, numeric, bar, cause, detail=detail, hint=hint)
            )
    return findings


def _reason(entries: Entries, stepped: bool) -> str:
    places = entries.those(State.UNDECIDED)
    if entries.obstacle is not None:
        return REASONS[entries.obstacle]
    if not np.isfinite(entries.analytic[places]).all():
        return REASONS[Obstacle.NON_FINITE]
    if stepped and (~(entries.uncertainty[places] <= 2 * entries.blur[places])).any():
        return POOR_STEP
    if np.isnan(entries.numeric[places]).any():
        return ONE_SIDE if np.isfinite(entries.sharp[places]).all() else REASONS[Obstacle.DOMAIN]
    return REASONS[Obstacle.ROUGH if entries.rough[places].any() else Obstacle.NOISE]


def _resolution(found: list[Entries]) -> float:
    right = [(entries, places) for entries in found if len(places := entries.those(State.RIGHT))]
    shares = [float((e.bound(places) / e.size(places)).max()) for e, places in right if not e.zero]
    return max(shares or [float(e.bound(places).max()) for e, places in right] or [math.inf])


def _unchecked(entries: Entries) -> str:
    reasons = {
        State.KINK: ON_A_KINK,
        State.NOT_FINITE: "are not finite, or move no finite output",
        State.WAITING: "were not reached",
    }
    return counted({why: len(entries.those(state)) for state, why in reasons.items()}, len(entries.selected))


def _gap(finding: Finding) -> float:
    gap = math.nan if finding.analytic is None or finding.numeric is None else abs(finding.analytic - finding.numeric)
    return math.inf if math.isnan(gap) else gap


def tabulate(name: str, done: ElementCheck, unchecked: dict[str, str]) -> ElementReport:
    subject, outcome, found = done.subject, done.inquiry.outcome, done.entries
    stats = {port.path: _stats(port, entries) for port, entries in found.items()}
    findings = [stated(fault, outcome) for fault in outcome.faults]
    for port, entries in found.items():
        findings += _findings(port, entries, outcome) if stats[port.path].failed else []
    reasons = {
        p.path: _reason(e, done.request.steps[p] is not None) for p, e in found.items() if stats[p.path].undecided
    }
    notes = [REASONS[Obstacle.TIME]] * (not done.complete)
    if done.complete and not findings and not any(len(e.those(*JUDGED, State.KINK)) for e in found.values()):
        notes.append(REASONS[Obstacle.NON_FINITE])
    verdict = worst([Verdict.PASS] + [Verdict.FAIL] * bool(findings) + [Verdict.INCONCLUSIVE] * bool(reasons or notes))
    if subject.y.shape[0] > 1:
        notes.append("the values are derivatives of the outputs' sum under random weights")
    if any(each.failed > MOST_FINDINGS for each in stats.values()):
        notes.append(f"findings lists the worst {MOST_FINDINGS:,} entries of each input")
    left = {port.path: why for port, entries in found.items() if (why := _unchecked(entries))}
    left |= {port.path: "not in indices" for port, places in done.request.places.items() if not len(places)}
    return ElementReport(
        name,
        verdict,
        _resolution([*found.values(), *done.beside]),
        subject.budget.evaluations,
        done.inquiry.settings.seed,
        done.request.method.value,
        stats,
        sorted(findings, key=_gap, reverse=True),
        reasons,
        unchecked | outcome.unchecked | left,
        notes,
    )
