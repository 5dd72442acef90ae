"""The result of an audit, as plain data."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import ClassVar

from ..terms import Verdict
from .document import Document, Table
from .edges import Point
from .report import Finding
from .result import Judgement
from .status import Status, tally
from .words import number


@dataclass(frozen=True)
class Setting:
    """`test` is "check" or "edges"."""

    test: str
    device: str
    dtype: str
    mode: str
    order: int

    def __str__(self) -> str:
        return f"{self.test}, {self.device}, {self.dtype}, {self.mode}" + f", order {self.order}" * (self.order > 1)


@dataclass(frozen=True)
class Entry:
    """One operator in one setting, by its gravest `sample`. A failure has `findings`, or wrong `points` of `edges`."""

    operator: str
    setting: Setting
    status: Status
    detail: str = ""
    sample: str = ""
    findings: list[Finding] = field(default_factory=list)
    points: list[Point] = field(default_factory=list)
    evaluations: int = 0


def _faults(entry: Entry) -> list[tuple[str, ...]]:
    def row(at: str, fault: Finding | Point) -> tuple[str, ...]:
        numbers = number(fault.analytic, 6), number(fault.numeric, 6)
        return entry.operator, str(entry.setting), at, fault.path or "", *numbers

    return [row(entry.sample, fault) for fault in entry.findings] + [row(fault.label, fault) for fault in entry.points]


@dataclass(frozen=True, repr=False)
class Audit(Judgement):
    """`entries` come with the gravest first. `release` is the framework's version."""

    kind: ClassVar[str] = "audit"

    framework: str
    release: str
    verdict: Verdict
    seed: int
    entries: list[Entry]

    def document(self) -> Document:
        settings = defaultdict(list)
        for entry in self.entries:
            settings[str(entry.setting)].append(entry.status)
        operators = {entry.operator for entry in self.entries if entry.status is not Status.SKIPPED}
        wrong = {entry.operator for entry in self.entries if entry.status is Status.FAIL}
        tables = [Table(("setting", "operators"), [(name, tally(settings[name])) for name in sorted(settings)])]
        for status in Status:
            rows = [(e.operator, str(e.setting), e.detail) for e in self.entries if e.status is status]
            quiet = status.rank >= Status.INCONCLUSIVE.rank
            tables.append(Table(("operator", "setting", "remark"), rows, status.past, page_only=quiet))
        faults = [row for entry in self.entries for row in _faults(entry)]
        header = ("operator", "setting", "at", "input", "analytic", "numeric")
        tables.insert(2, Table(header, faults, "each wrong derivative", page_only=True))
        headline = (
            f"{self.framework} {self.release}: {len(wrong):,} of {len(operators):,} operators have a wrong gradient"
        )
        return Document(self.verdict, headline, [table for table in tables if table.rows])
