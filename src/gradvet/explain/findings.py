"""From a confirmed fault to what the user is told."""

from dataclasses import dataclass

from ..checks.inquiry import Inquiry
from ..checks.outcome import Fault
from ..terms import Cause


@dataclass(frozen=True)
class Pictures:
    """Small samples for the plots, whatever the input's size."""

    error_map: list[list[float]]  # relative error over the input folded to rows and columns, at most 48 by 64 tiles
    pairs: list[tuple[float, float]]  # (analytic, numeric), of entries or of cells
    steps: list[tuple[float, float, float]]  # (step, |numeric − analytic|, uncertainty), along the failing line


@dataclass(frozen=True)
class Explanation:
    index: tuple[int, ...] | None
    analytic: float
    numeric: float
    uncertainty: float
    cause: Cause
    detail: str
    region: str | None = None
    operator: str | None = None
    pictures: Pictures | None = None


def explain(inquiry: Inquiry, fault: Fault) -> Explanation:
    index = None if fault.place is None else fault.port.index(fault.place)
    return Explanation(
        index, fault.analytic, fault.numeric, fault.uncertainty, fault.cause or Cause.UNKNOWN, fault.detail
    )
