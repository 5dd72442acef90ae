"""Error against step, as plain data."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from .document import Document, Plot, Rows, Table
from .plots import BLUE, GREY, LARGEST_DRAWN, RED
from .result import Result

WAYS = ("native", "float64", "compensated")


@dataclass(frozen=True)
class Row:
    """The errors at one step, with the outputs summed in their own dtype, in float64, and with compensation too."""

    step: float
    native: float
    float64: float
    compensated: float


@dataclass(frozen=True, repr=False)
class StepStudy(Result):
    """An error is the L2 distance from `reference` over `entries` entries: `relative` to it, unless it is zero."""

    kind: ClassVar[str] = "step_study"

    name: str
    dtype: str
    method: str
    reference: str
    entries: int
    evaluations: int
    rows: list[Row]
    relative: bool = True
    complete: bool = True  # the budget did not run out

    def best(self, way: str = "float64") -> Row | None:
        """The row with the smallest error for one of "native", "float64" and "compensated"."""
        if way not in WAYS:
            raise ValueError(f"way must be one of {', '.join(WAYS)}, not {way!r}")
        return min(
            (r for r in self.rows if math.isfinite(getattr(r, way))), key=lambda r: getattr(r, way), default=None
        )

    @property
    def _labels(self) -> tuple[str, str, str]:
        return f"own dtype ({self.dtype})", "float64", "float64, compensated"

    def draw(self, axes: Any) -> None:
        """Plot error against step on a matplotlib Axes."""
        steps = [row.step for row in self.rows]
        for way, label, colour, style in zip(WAYS, self._labels, (RED, BLUE, GREY), ("o-", "s-", "x--"), strict=True):
            errors = np.array([getattr(row, way) for row in self.rows])
            drawn = np.where((errors > 0) & (errors < LARGEST_DRAWN), errors, np.nan)
            axes.loglog(steps, drawn, style, color=colour, markersize=4, label=label)
        axes.minorticks_off()
        axes.legend(frameon=False, fontsize=9)
        axes.set(xlabel="step", ylabel=f"{'relative' if self.relative else 'absolute'} error")

    def document(self) -> Document:
        cells = [[f"{row.step:g}", *(f"{getattr(row, way):.1e}" for way in WAYS)] for row in self.rows]
        title = f"{'relative' if self.relative else 'absolute'} L2 error, with the outputs summed in"
        notes = [("against", f"{self.reference}, at {self.entries:,} entries")]
        if (best := self.best()) is not None:
            notes.append(("best step", f"{best.step:g}, with the sum in float64"))
        if any(math.isnan(row.native) for row in self.rows):
            notes.append(("nan", "the step is lost to rounding or leaves the domain, or a value is not finite"))
        notes += [("note", "the budget ran out")] * (not self.complete)
        drawable = any(0 < getattr(row, way) < LARGEST_DRAWN for row in self.rows for way in WAYS)
        blocks: list[Rows | Table | Plot] = [Table(("step", *self._labels), cells, title), Rows(notes)]
        blocks += [Plot("Error against step", self.draw)] * drawable
        return Document(None, f"{self.name}: the error of {self.method} differences against their step", blocks)
