"""The result of a check, as plain data."""

from dataclasses import dataclass, field
from typing import ClassVar

from ..explain.findings import Pictures
from ..terms import Cause, Verdict
from .document import Document
from .result import Result


@dataclass(frozen=True)
class Finding:
    """One confirmed fault. The numbers are derivatives of the outputs' sum under a random cotangent.

    `index` is None where no single entry could be confirmed; the numbers are then slopes along one direction.
    """

    path: str
    index: tuple[int, ...] | None = None
    analytic: float | None = None
    numeric: float | None = None
    uncertainty: float | None = None
    cause: Cause = Cause.UNKNOWN
    operator: str | None = None
    detail: str = ""
    region: str | None = None
    nearby: bool | None = None
    mode: str = "reverse"
    order: int = 1
    hint: str = ""  # an option or a habit that may account for it
    pictures: Pictures | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Input:
    """What was shown of one input. A zero gradient has an absolute `bound` on its L2 error, and no `resolution`."""

    path: str
    dtype: str
    shape: tuple[int, ...]
    verdict: Verdict
    resolution: float | None = None
    bound: float | None = None
    reason: str = ""
    mode: str = "reverse"
    order: int = 1


@dataclass(frozen=True, repr=False)
class Report(Result):
    """`bool(report)` is true for a pass alone."""

    kind: ClassVar[str] = "report"

    name: str
    verdict: Verdict
    resolution: float
    evaluations: int
    seed: int
    findings: list[Finding] = field(default_factory=list)
    inputs: list[Input] = field(default_factory=list)
    unchecked: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return self.verdict is Verdict.PASS

    def document(self) -> Document:
        from .telling import document

        return document(self)


class GradientError(AssertionError):
    """A check did not pass. `report` says why."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report
