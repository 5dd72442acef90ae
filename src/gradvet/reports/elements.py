"""The result of the classic check, as plain data."""

import operator
from dataclasses import dataclass, field
from typing import Any, ClassVar

from ..terms import Verdict
from .advice import advice_for
from .document import Document, Rows, Table
from .report import Finding
from .result import Judgement
from .words import entry, number, relative, remarks

SHOWN = 200  # failed entries that are listed


@dataclass(frozen=True)
class Stats:
    """One input's errors. The relative error is |a − n| / max(|a|, |n|).

    The worst entry is the one with the largest absolute error, of those that failed if any did. A complex entry counts
    as two.
    """

    checked: int
    failed: int
    undecided: int
    max_abs_error: float
    mean_abs_error: float
    max_rel_error: float
    mean_rel_error: float
    worst_index: tuple[int, ...] | None
    worst_analytic: float
    worst_numeric: float


class ByInput(dict[str, Stats]):
    """Keyed by path. A number stands for the argument at that position, as it does in `wrt`."""

    def __missing__(self, key: Any) -> Stats:
        path = key.replace('"', "'").strip() if isinstance(key, str) else f"args[{operator.index(key)}]"
        if path not in self:
            raise KeyError(f"{key!r} is not one of the checked inputs: {', '.join(self)}")
        return self[path]


@dataclass(frozen=True, repr=False)
class ElementReport(Judgement):
    """`bool(report)` is true for a pass alone.

    `resolution` bounds the error of each entry that passed, relative to the entry or, if that is larger, to the RMS of
    its gradient. If every gradient is zero, it is an absolute bound.
    """

    kind: ClassVar[str] = "elements"

    name: str
    verdict: Verdict
    resolution: float
    evaluations: int
    seed: int
    method: str
    stats: dict[str, Stats]
    findings: list[Finding] = field(default_factory=list)
    reasons: dict[str, str] = field(default_factory=dict)  # by path, why entries are undecided
    unchecked: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        object.__setattr__(self, "stats", ByInput(self.stats))

    def _headline(self) -> str:
        checked, failed, undecided = (
            sum(getattr(stats, count) for stats in self.stats.values()) for count in ("checked", "failed", "undecided")
        )
        if self.verdict is Verdict.FAIL:
            return f"{failed:,} of {checked:,} entries failed" if failed else f"{self.findings[0].path} failed"
        if self.verdict is Verdict.PASS:
            which = f"{checked:,} of {checked:,} entries" if checked else "the entries on kinks"
            return f"{which} passed, to {relative(self.resolution) if self.resolution else 'the last digit'}"
        return f"{undecided:,} of {checked:,} entries are undecided" if undecided else "the check could not be finished"

    def _failures(self) -> Table:
        rows = [
            (
                entry(f.path, f.index),
                number(f.analytic, 9),
                number(f.numeric, 9),
                number(f.uncertainty, 2),
                f.detail,
            )
            for f in self.findings[:SHOWN]
        ]
        return Table(("failed entry", "analytic", "numeric", "±", ""), rows)

    def _statistics(self) -> Table:
        header = ("worst entry", "analytic", "numeric", "failed", "max abs", "mean abs", "max rel", "mean rel")
        rows = [
            (
                entry(path, s.worst_index),
                number(s.worst_analytic, 6),
                number(s.worst_numeric, 6),
                f"{s.failed:,}/{s.checked:,}",
                *(f"{e:.1e}" for e in (s.max_abs_error, s.mean_abs_error, s.max_rel_error, s.mean_rel_error)),
            )
            for path, s in sorted(self.stats.items(), key=lambda item: (not item[1].failed, not item[1].undecided))
            if s.checked
        ]
        return Table(header, rows)

    def document(self) -> Document:
        rows = [("cause", f"{f.cause}: {f.hint or advice_for(f)}") for f in self.findings[:1]]
        rows += [("undecided", f"{path}: {why}") for path, why in self.reasons.items()]
        rows += remarks(self.unchecked, self.notes) + [("replay", f"seed={self.seed}")] * (not self)
        blocks: list[Rows | Table] = [self._failures(), self._statistics(), Rows(rows)]
        return Document(self.verdict, f"{self.name}: {self._headline()}", blocks)
