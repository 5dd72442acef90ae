"""The result of `edges`."""

from collections import Counter
from dataclasses import dataclass, field
from typing import ClassVar

from ..checks.edges.slope import Status
from ..terms import Verdict
from .document import Document, Rows, Table
from .report import Finding
from .result import Judgement
from .words import composed, number, remarks


@dataclass(frozen=True)
class Point:
    """One point in one mode and order. `values` and `routed` hold a few entries' values and derivatives, by name.

    `path`, `index`, `analytic` and `numeric` are of the worst derivative there; `index` is None if tied entries moved
    together. Where the entries feed several outputs, derivatives are of their sum under a random cotangent. `inner`
    has the modes of the lower orders.
    """

    label: str
    status: Status
    values: dict[str, float]
    mode: str = "reverse"
    order: int = 1
    inner: tuple[str, ...] = ()
    path: str | None = None
    index: tuple[int, ...] | None = None
    analytic: float | None = None
    numeric: float | None = None
    uncertainty: float | None = None
    routed: dict[str, float] = field(default_factory=dict)
    convention: bool = False  # more than one gradient would be right, or none is defined
    detail: str = ""

    @property
    def derivative(self) -> str:
        return composed(self.mode, self.inner)


def _measured(point: Point) -> list[str]:
    numbers = number(point.analytic, 6), number(point.numeric, 6)
    return [point.label, point.derivative, point.path or "", *numbers, point.detail]


def _routed(point: Point) -> list[str]:
    entries = ", ".join(f"{name}: {number(value, 6)}" for name, value in point.routed.items())
    return [point.label, point.derivative, entries]


@dataclass(frozen=True, repr=False)
class Edges(Judgement):
    """It fails if any point is wrong, and has one finding for each such point."""

    kind: ClassVar[str] = "edges"

    name: str
    verdict: Verdict
    evaluations: int
    seed: int
    points: list[Point] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    unchecked: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def document(self) -> Document:
        counts = Counter(point.status for point in self.points)
        tally = ", ".join(f"{counts[status]} {status}" for status in Status if counts[status]) or "no point was checked"
        header = ("at", "mode", "input", "analytic", "numeric", "")
        tables = [
            Table(header, [_measured(point) for point in self.points if point.status is status], str(status))
            for status in (Status.WRONG, Status.IMPRECISE)
        ]
        conventions = [point for point in self.points if point.convention and point.routed and point.order == 1]
        tables.append(Table(("at", "mode", "routed"), [_routed(point) for point in conventions], "conventions"))
        reasons = Counter(point.detail for point in self.points if point.status is Status.UNDECIDABLE)
        rows = [("undecidable", f"{count}: {reason}") for reason, count in reasons.most_common(4)]
        rows += [*remarks(self.unchecked, self.notes), ("replay", f"seed={self.seed}")]
        blocks = [table for table in tables if table.rows]
        return Document(self.verdict, f"{self.name} at the edges: {tally}", [*blocks, Rows(rows)])
