"""The result of a sweep, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from ..terms import Verdict
from .document import Document, Plot, Rows, Table
from .report import Report
from .result import Judgement, Result
from .status import Status, tally
from .words import relative

TITLES = {
    Status.FAIL: "the gradient is wrong",
    Status.CRASHED: "the process crashed",
    Status.HUNG: "the process hung",
    Status.RAISED: "an exception was raised",
    Status.INCONCLUSIVE: "the gradient could be shown neither right nor wrong",
}


def _plain(value: Any) -> Any:
    """An axis's value as JSON can hold it: what is no number, string or sequence of them is named."""
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if getattr(value, "shape", None) == () and hasattr(value, "item"):
        return _plain(value.item())
    return str(getattr(value, "__name__", value))


def plain(choice: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _plain(value) for name, value in choice.items()}


def spelled(choice: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in plain(choice).items())


@dataclass(frozen=True)
class Case:
    """`choice` is `plain`: a dtype or a function is given by its name."""

    choice: dict[str, Any]
    status: Status
    detail: str = ""
    resolution: float | None = None


@dataclass(frozen=True, repr=False)
class Sweep(Judgement):
    """`cases` are those that were tried, the gravest and smallest first, out of the `size` that the axes span.

    `smallest` is the smallest case that failed or, if none did, that crashed, hung or raised. `shared` is what all such
    cases have in common, and `report` is the check of the first of `cases`, unless all passed.
    """

    kind: ClassVar[str] = "sweep"

    name: str
    verdict: Verdict
    size: int
    seed: int
    cases: list[Case]
    smallest: dict[str, Any] | None = None
    shared: list[str] = field(default_factory=list)
    report: Report | None = None
    evaluations: int = 0
    notes: list[str] = field(default_factory=list)

    @property
    def failures(self) -> list[Case]:
        return [case for case in self.cases if case.status is Status.FAIL]

    @property
    def resolution(self) -> float:
        """The coarsest among the cases that passed."""
        return max((case.resolution for case in self.cases if case.resolution is not None), default=float("inf"))

    def to_json(self) -> str:
        return Result.to_json(replace(self, smallest=self.smallest and plain(self.smallest)))

    def document(self) -> Document:
        tried = f"{tally(case.status for case in self.cases)}, of {self.size:,} possible"
        rows = [("cases", tried), *(("note", note) for note in self.notes)]
        first = self.cases[0] if self.cases else None
        blocks: list[Rows | Table | Plot] = []
        if self:
            checked = sum(case.status is Status.PASS for case in self.cases)
            cases = {1: "the one case", 2: "both cases"}.get(checked, f"all {checked:,} cases")
            headline = f"the gradient is right to {relative(self.resolution)} in {cases} tried"
        elif first is None or first.status is Status.SKIPPED:
            headline = "no case was checked"
        else:
            headline = f"{TITLES[first.status]} at {spelled(first.choice)}"
            common = [("all share", "; ".join(self.shared))] if self.shared else []
            rows = [("smallest", first.detail), *common, *rows]
            blocks += [] if self.report is None else self.report.document().blocks
        odd = [case for case in self.cases if case.status in TITLES and case.status is not self.cases[0].status]
        tables = [_table(odd, "Other cases without a pass", page_only=False), _table(self.cases, "Cases")]
        return Document(self.verdict, f"{self.name}: {headline}", [Rows(rows), *blocks, *tables])


def _table(cases: list[Case], title: str, *, page_only: bool = True) -> Table:
    rows = [(spelled(case.choice), case.status.value, case.detail) for case in cases]
    return Table(("case", "status", "remark"), rows, title, page_only)
