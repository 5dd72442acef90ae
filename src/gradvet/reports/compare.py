"""The result of `compare`."""

from dataclasses import dataclass, field
from typing import ClassVar

from ..terms import Verdict
from .document import Document, Rows, Table
from .report import Finding
from .result import Judgement
from .words import composed, relative, remarks


@dataclass(frozen=True)
class Difference:
    """One array on both sides: an output's value, at order 0, or the derivative for an input.

    `error` is relative, in the L2 norm. `ulps` is the largest error in spacings of the coarser dtype, at each entry's
    size or the median one if that is larger. `own`, `other` and `tolerance` are of the entry that stands out most.
    `wrong` is "f", "against" or "both" where differences refute a side.
    """

    path: str
    mode: str  # "value", "reverse" or "forward"
    order: int
    verdict: Verdict
    error: float
    ulps: float
    resolution: float | None
    index: tuple[int, ...] | None
    own: float
    other: float
    tolerance: float
    wrong: str | None = None
    detail: str = ""
    inner: tuple[str, ...] = ()  # the modes of the lower orders

    @property
    def name(self) -> str:
        return f"{self.path} ({composed(self.mode, self.inner)})"


def _row(found: Difference) -> list[str]:
    within = "" if found.resolution is None else relative(found.resolution)
    return [found.name, found.verdict, relative(found.error) if found.error else "0", f"{found.ulps:.3g}", within]


def _witness(found: Difference) -> tuple[str, str]:
    entry = f" at {list(found.index)}" if found.index else ""
    numbers = f"{found.own:.9g} against {found.other:.9g}, where {found.tolerance:.2g} is allowed"
    return "differs", f"{found.name}{entry}: {numbers}; {found.detail}"


@dataclass(frozen=True, repr=False)
class Comparison(Judgement):
    """`resolution` is the largest relative L2 difference in a derivative that could have passed."""

    kind: ClassVar[str] = "compare"

    name: str
    against: str
    verdict: Verdict
    resolution: float
    evaluations: int
    seed: int
    differences: list[Difference] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    unchecked: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def ulps(self) -> float:
        return max((found.ulps for found in self.differences), default=0.0)

    @property
    def wrong(self) -> str | None:
        """The side that differences refute: "f", "against" or "both"."""
        sides = {found.wrong for found in self.differences} - {None}
        return "both" if len(sides) > 1 else next(iter(sides), None)

    def document(self) -> Document:
        rank = {Verdict.FAIL: 0, Verdict.INCONCLUSIVE: 1, Verdict.PASS: 2}
        ranked = sorted(self.differences, key=lambda found: (rank[found.verdict], -found.error))
        says = {
            Verdict.PASS: f"they agree, within {self.ulps:.3g} ulps",
            Verdict.FAIL: "they disagree",
            Verdict.INCONCLUSIVE: "they could be shown neither to agree nor to disagree",
        }[self.verdict]
        rows = [_witness(found) for found in ranked if found.verdict is Verdict.FAIL][:3]
        rows += [("open", f"{d.name}: {d.detail}") for d in ranked if d.verdict is Verdict.INCONCLUSIVE][:3]
        rows += [*remarks(self.unchecked, self.notes), ("replay", f"seed={self.seed}")]
        table = Table(("", "verdict", "error", "ulps", "resolution"), [_row(found) for found in ranked])
        return Document(self.verdict, f"{self.name} against {self.against}: {says}", [table, Rows(rows)])
