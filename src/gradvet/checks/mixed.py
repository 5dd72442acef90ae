"""Calls that mix dtypes."""

import math
from dataclasses import replace

from ..measure.claims import Claim
from ..measure.precision import PRECISIONS, precision_of
from ..vectors import finite_part
from .inquiry import Inquiry
from .probing import survey


def check(inquiry: Inquiry) -> None:
    """Hold the finer inputs to their own precision, through the outputs that are as fine."""
    subject, coarse = inquiry.subject, inquiry.precision
    if precision_of(subject) is not coarse:
        return
    ports = [port for port in subject.inputs if port.format.eps < coarse.format.eps and inquiry.is_open(port)]
    outputs = [port for port in subject.outputs if port.format.eps < coarse.format.eps]
    if not ports or not outputs:
        return
    fine = PRECISIONS[max((port.format for port in (*ports, *outputs)), key=lambda each: each.eps)]
    # The backward pass may still round to the coarser format: that is excused as far as it is measured.
    other = Inquiry(
        subject, replace(inquiry.settings, resolution=None), "reverse", replace(fine, excusable=coarse.excusable)
    )
    other.precision, other.repeats = fine, inquiry.repeats
    cotangent = inquiry.claim.cotangent * subject.spread(
        [float(p in outputs) for p in subject.outputs], subject.outputs
    )
    other.begin(Claim(subject, cotangent, finite_part(subject.pull(cotangent).gradient)))
    survey.quick(other, ports := [port for port in ports if not other.standings[port].zero])
    survey.thorough(other, [port for port in ports if other.standings[port].bound == math.inf])
    for fault in other.outcome.faults:
        inquiry.fail(fault)
