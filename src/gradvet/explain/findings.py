"""From a confirmed fault to what the user is told."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ..budget import OutOfTime
from ..checks.inquiry import Inquiry
from ..checks.outcome import Fault
from ..subject.subject import Outside
from ..terms import Cause
from ..vectors import host
from .box import Box
from .diagnosis import Diagnosis
from .operator import blame
from .pictures import Pictures, drawn, tiled

__all__ = ["Explanation", "Pictures", "explain"]


@dataclass(frozen=True)
class Explanation:
    """The numbers are those of the entry `index`, or slopes along one direction if no entry could be confirmed."""

    index: tuple[int, ...] | None
    analytic: float
    numeric: float
    uncertainty: float
    cause: Cause
    detail: str
    region: str | None = None  # completes "the gradient is wrong in"
    operator: str | None = None
    pictures: Pictures | None = None


def _non_finite(inquiry: Inquiry, fault: Fault, told: Explanation) -> Explanation:
    if not inquiry.takes_cotangents or fault.subject is not inquiry.subject:
        return told
    port, gradient = fault.port, host(inquiry.raw_gradient[fault.port.span])
    if not (bad := ~np.isfinite(gradient)).any():
        return told
    count, box = int(bad.reshape(-1, port.parts).any(1).sum()), Box.around(port, bad)
    kinds = " or ".join(["NaN"] * bool(np.isnan(gradient).any()) + ["infinite"] * bool(np.isinf(gradient).any()))
    detail = f"{count:,} of its {port.size // port.parts:,} entries {'is' if count == 1 else 'are'} {kinds}"
    return replace(
        told,
        detail=told.detail or (detail if port.size > port.parts else f"the gradient is {kinds}"),
        region=str(box) if box.size == bad.sum() and not box.is_whole else None,
        pictures=Pictures(tiled(np.where(bad, np.nan, 0.0), port), [], []),
    )


def _diagnosed(inquiry: Inquiry, fault: Fault, told: Explanation) -> Explanation:
    found = None
    with suppress(OutOfTime, Outside):
        found = Diagnosis(inquiry, fault)
        found.run()
    if found is None:
        return told
    if (entry := found.entry) is not None:
        told = Explanation(
            fault.port.index(entry.place), entry.analytic, entry.numeric, entry.uncertainty, told.cause, ""
        )
    return replace(
        told,
        cause=told.cause if told.cause is Cause.POINT and found.cause is not Cause.MISSING else found.cause,
        detail=found.detail,
        region=None if found.box is None else str(found.box),
        pictures=drawn(found.probes, found.box, found.error),
    )


def explain(inquiry: Inquiry, fault: Fault) -> Explanation:
    """Where a fault lies, what kind it is and what made it. If the budget ends on the way, what is known by then."""
    index = None if fault.place is None else fault.port.index(fault.place)
    cause = fault.cause or (Cause.POINT if fault.nearby is False else Cause.UNKNOWN)
    told = Explanation(index, fault.analytic, fault.numeric, fault.uncertainty, cause, fault.detail)
    if fault.cause is Cause.NON_FINITE:
        told = _non_finite(inquiry, fault, told)
    elif fault.cause is None:
        with np.errstate(all="ignore"):
            told = _diagnosed(inquiry, fault, told)
    return replace(told, operator=blame(inquiry, fault))
