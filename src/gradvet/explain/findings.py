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
from .linearity import is_nonlinear
from .operator import blame
from .pictures import Pictures, drawn, tiled

NOISY = 1e-4  # a special case errs by far more, and a gradient by forward differences by up to this, at random


@dataclass(frozen=True)
class Explanation:
    """`fault` is the check's own, with its cause, and with one entry's numbers if an entry could be confirmed."""

    fault: Fault
    region: str | None = None  # completes "the gradient is wrong in"
    operator: str | None = None
    pictures: Pictures | None = None
    nonlinear: bool = False  # a hand-written rule is not linear in its cotangent or tangent


def _non_finite(inquiry: Inquiry, fault: Fault) -> Explanation:
    if not inquiry.takes_cotangents or fault.subject is not inquiry.subject:
        return Explanation(fault)
    port, gradient = fault.port, host(inquiry.raw_gradient[fault.port.span])
    if not (bad := ~np.isfinite(gradient)).any():
        return Explanation(fault)
    count, box = int(bad.reshape(-1, port.parts).any(1).sum()), Box.around(port, bad)
    kinds = " or ".join(["NaN"] * bool(np.isnan(gradient).any()) + ["infinite"] * bool(np.isinf(gradient).any()))
    detail = f"{count:,} of its {port.size // port.parts:,} entries {'is' if count == 1 else 'are'} {kinds}"
    return Explanation(
        replace(fault, detail=fault.detail or (detail if port.size > port.parts else f"the gradient is {kinds}")),
        region=str(box) if box.size == bad.sum() and not box.is_whole else None,
        pictures=Pictures(tiled(np.where(bad, np.nan, 0.0), port), [], []),
    )


def _local(fault: Fault) -> Fault:
    """A fault that nearby points lack is of the point, unless it is so slight that noise may have spared them."""
    if fault.nearby is not False or fault.cause is Cause.MISSING:
        return fault
    if abs(fault.analytic - fault.numeric) < NOISY * abs(fault.numeric):
        return replace(fault, cause=Cause.UNKNOWN, nearby=None)
    return replace(fault, cause=Cause.POINT)


def _diagnosed(inquiry: Inquiry, fault: Fault) -> Explanation:
    found = None
    with suppress(OutOfTime, Outside), np.errstate(all="ignore"):
        found = Diagnosis(inquiry, fault)
        found.run()
    if found is None:
        return Explanation(_local(fault))
    told = replace(fault, cause=found.cause, detail=found.detail)
    if (entry := found.entry) is not None:
        told = replace(
            told, place=entry.place, analytic=entry.analytic, numeric=entry.numeric, uncertainty=entry.uncertainty
        )
    with np.errstate(all="ignore"):
        pictures = drawn(found.probes, found.box, found.error)
    return Explanation(_local(told), None if found.box is None else str(found.box), pictures=pictures)


def explain(inquiry: Inquiry, fault: Fault) -> Explanation:
    """Where a fault lies, what kind it is and what made it. If the budget ends on the way, what is known by then."""
    if fault.cause is None:
        told = _diagnosed(inquiry, fault)
    else:
        told = _non_finite(inquiry, fault) if fault.cause is Cause.NON_FINITE else Explanation(fault)
    nonlinear = told.fault.cause in (Cause.UNKNOWN, Cause.REGION) and is_nonlinear(inquiry)
    return replace(told, operator=blame(inquiry, fault), nonlinear=nonlinear)
