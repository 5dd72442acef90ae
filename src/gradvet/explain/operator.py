"""Names the operator whose derivative is wrong."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import adapters
from ..adapters.tape import Flow, Label, Operator, Recorder, Tape
from ..checks.inquiry import Inquiry
from ..checks.outcome import Fault
from ..formats import FLOAT64
from ..measure.precision import PRECISIONS, precision_of
from ..measure.stencil import CENTRAL
from ..subject.subject import Outside, Subject
from ..terms import Breach, Cause, Vector
from ..vectors import dot, finite_part, joined, norm, peak
from .balance import Lead, unbalanced
from .gauge import claim_of
from .taped import Balances, Taped

ROUNDINGS = 16  # two runs of a right operator differ by fewer spacings than this


def _recorder(subject: Subject) -> Recorder:
    recorder = adapters.recorder(subject.program.adapter)
    assert recorder is not None
    return recorder


def _spoilt(flows: list[Flow]) -> set[int]:
    return {flow.value for flow in flows if flow.vector is not None and not math.isfinite(peak(flow.vector))}


def _non_finite(tape: Tape, leaf: int) -> Label | None:
    """Follow the non-finite gradient from the input to the operator that made it from a finite cotangent."""
    reached = {leaf}
    for operator in tape.operators:
        if reached & _spoilt(list(operator.inputs.values())):
            if not (given := _spoilt(operator.outputs)):
                return operator.label
            reached |= given
    return None


def _differs(one: Operator, other: Operator, eps: list[float]) -> bool:
    for key in one.inputs.keys() & other.inputs.keys():
        a, b = one.inputs[key].vector, other.inputs[key].vector
        if a is not None:
            gap = norm(finite_part(a) if b is None else a - b)
            if not gap <= ROUNDINGS * eps[one.inputs[key].value] * norm(a):
                return True
    return False


def _variations(subject: Subject, fault: Fault) -> list[dict[str, Any]]:
    if fault.cause is Cause.LAYOUT:
        return [{"layout": fault.breach}]
    halves = [subject.inputs[start::2] for start in (0, 1)] if len(subject.inputs) > 1 else []
    return [{}, *({"frozen": half} for half in halves)]


def _broken(taped: Taped, fault: Fault, cotangent: Vector) -> Iterator[Operator]:
    """Operators that raise or overwrite, or else the first of a backward pass whose gradient a variation changes."""
    if fault.breach is Breach.BROADCAST:
        cotangent = joined([taped.xp.tile(cotangent[p.span][: p.parts], (p.size // p.parts,)) for p in taped.outputs])
    plain = taped.taped(cotangent)
    if fault.cause is Cause.CONTRACT:
        yield from (operator for operator in reversed(plain.operators) if operator.broken)
    for variation in _variations(taped, fault):
        varied = {operator.call: operator for operator in taped.taped(cotangent, **variation).operators}
        for operator in reversed(plain.operators):
            other = varied.get(operator.call)
            if other is not None and (other.broken or _differs(operator, other, plain.eps)):
                yield operator


def _lead(inquiry: Inquiry, fault: Fault) -> Lead | None:
    """The check's own line, or else one along the error or the entry that it found."""
    span, line, gap = fault.port.span, fault.line, fault.numeric - fault.analytic
    if line is not None:
        return Lead(span, line.direction, line.stencil, gap)
    scale = inquiry.scale(next(port for port in inquiry.subject.inputs if port.span == span))
    if fault.exact is not None:
        error = finite_part(inquiry.subject.vector(fault.exact) - claim_of(inquiry, fault).gradient[span])
        direction = error * scale / peak(error * scale) * scale
        return Lead(span, direction, CENTRAL, dot(error, direction))
    if fault.place is None:
        return None
    direction = inquiry.subject.vector(np.arange(fault.port.size) == fault.place) * scale
    return Lead(span, direction, CENTRAL, gap * float(scale[fault.place]))


def _wrong_numbers(inquiry: Inquiry, fault: Fault, cotangent: Vector) -> Label | None:
    """The same function in float64 shows what float32 is too coarse for, and is a surer guide than half precision."""
    subject, line, precision = fault.subject, fault.line, precision_of(fault.subject)
    if (lead := _lead(inquiry, fault)) is None:
        return None

    def search(subject: Subject, step: float) -> Label | None:
        balances = Balances(subject, _recorder(subject), subject.vector(cotangent), inquiry.outcome.mode == "forward")
        return unbalanced(balances, lead, step)

    def own() -> Label | None:
        return search(subject, precision.step if line is None else fault.step)

    def wide() -> Label | None:
        try:
            return search(subject.widened(), PRECISIONS[FLOAT64].step)
        except Outside:
            return None

    right_in_float64 = fault.exact is not None
    if precision.format is FLOAT64 or subject.is_large or right_in_float64:
        return own()
    return wide() or own() if precision.half else own() or wide()


def _blamed(inquiry: Inquiry, fault: Fault) -> Label | None:
    subject = fault.subject
    recorder = None if subject.program.rules is not None else adapters.recorder(subject.program.adapter)
    if recorder is None:
        return None
    if fault.cause is not None and inquiry.outcome.mode == "forward" and not recorder.transposes:
        return None
    cotangent = fault.cotangent if fault.line is None else fault.line.claim.cotangent
    if cotangent is None:
        cotangent = subject.rounded(inquiry.signed(subject.y.shape[0]), subject.outputs)
    if fault.breach is not None:
        return next((operator.label for operator in _broken(Taped(subject, recorder), fault, cotangent)), None)
    if fault.cause is Cause.NON_FINITE:
        tape = Taped(subject, recorder).taped(cotangent)
        return _non_finite(tape, tape.leaves[subject.program.checked[subject.inputs.index(fault.port)]])
    return _wrong_numbers(inquiry, fault, cotangent)


def blame(inquiry: Inquiry, fault: Fault) -> str | None:
    """The operator that made the fault, with the user's line, or None if no one operator was shown to."""
    try:
        label = _blamed(inquiry, fault)
    except Exception:  # not every function can be taken apart, and the failure stands without a name
        return None
    if label is not None and label.forward and inquiry.outcome.mode == "forward":
        label = label._replace(name=label.forward)
    return None if label is None else str(label)
