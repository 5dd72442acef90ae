"""The result of a check, as plain data."""

import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from ..terms import Breach, Cause, Verdict
from .document import Document
from .result import Judgement

if TYPE_CHECKING:
    from pathlib import Path

NOT_KEPT = "inputs are kept only when `check` itself does not pass, and are not part of the JSON"


@dataclass(frozen=True)
class PlotData:
    """The stored form of an explanation's `Pictures`, which says what the fields mean."""

    error_map: list[list[float]]
    pairs: list[tuple[float, float]]
    steps: list[tuple[float, float, float]]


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
    pictures: PlotData | None = field(default=None, repr=False)
    inner: tuple[str, ...] = ()  # the modes of the lower orders, the first derivative's first
    breach: Breach | None = None
    against: str = ""  # what gave `numeric`, if differences did not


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
    inner: tuple[str, ...] = ()


@dataclass(frozen=True, repr=False)
class Report(Judgement):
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
    snapshot: Any = field(default=NOT_KEPT, compare=False, metadata={"json": False})  # a Snapshot, or why there is none

    def document(self) -> Document:
        from .telling import document

        return document(self)

    def save(self, path: str | os.PathLike[str]) -> "Path":
        """Store a check that did not pass, with its inputs as they were then, for `gradvet.replay`."""
        if isinstance(self.snapshot, str):
            raise ValueError(f"this report cannot be saved for replay: {self.snapshot}")
        from .snapshot import write

        return write(self.snapshot, self.to_json(), path)


class GradientError(AssertionError):
    """A check did not pass. `report` says why."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report
