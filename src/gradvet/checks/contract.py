"""What a backward pass owes beside its numbers: the same answer each time, for any layout, whatever is frozen."""

import math
from dataclasses import dataclass, replace
from itertools import chain

from ..adapters.base import WrongShape
from ..budget import OutOfTime
from ..formats import FLOAT16
from ..measure.scales import Scale
from ..subject.port import Port
from ..subject.subject import Pulled, Subject
from ..terms import Breach, Cause, Vector
from ..vectors import finite_part, joined, norm
from .confirming.dust import is_dust
from .inquiry import Inquiry
from .outcome import Fault
from .surroundings import set_aside

ROUNDINGS = 8  # another order of summation may differ by this many times what rounding explains
LARGER = 1024.0  # a factor on the cotangent that changes no rounding, and is beyond the usual clipping thresholds
CLIPPED = 0.05  # the change by which such a cotangent shows clipping
SINGLED = 16  # inputs that are tried one at a time, to name the one that a breach depends on


@dataclass(frozen=True)
class Variation:
    """One way to run the backward pass again."""

    layout: str | None = None
    frozen: tuple[Port, ...] = ()
    factor: float = 1.0  # on the cotangent

    @property
    def cause(self) -> Cause:
        return Cause.LAYOUT if self.layout else Cause.CONTRACT

    @property
    def breach(self) -> Breach:
        if self.layout:
            return Breach(self.layout)
        return Breach.FROZEN if self.frozen else Breach.REPEAT if self.factor == 1 else Breach.NONLINEAR

    def __str__(self) -> str:
        if self.layout:
            return f"for a {self.layout} cotangent"
        if self.frozen:
            return f"when {self.frozen[0].path}{' and others are' if len(self.frozen) > 1 else ' is'} frozen"
        return (
            "from one run to the next"
            if self.factor == 1
            else f"per unit of a cotangent {self.factor:g} times as large"
        )


def misshapen(subject: Subject, cotangent: Vector, error: WrongShape) -> Fault:
    """If the error does not say whose gradient has the wrong shape, freezing the other inputs does."""

    def is_culprit(port: Port) -> bool:
        try:
            subject.pull(cotangent, frozen=[other for other in subject.inputs if other is not port])
        except Exception as alone:
            return isinstance(alone, WrongShape)
        return False

    named = (port for port in subject.inputs if f"{port.path} " in str(error))
    port = next(chain(named, filter(is_culprit, subject.inputs)), subject.inputs[0])
    return Fault(subject, port, cause=Cause.CONTRACT, detail=str(error), breach=Breach.SHAPE)


def overwritten(inquiry: Inquiry, pulled: Pulled) -> Fault | None:
    if pulled.cotangent_kept:
        return None
    detail = "the backward pass writes into its cotangent, which the caller may still need"
    return Fault(
        inquiry.subject, inquiry.subject.inputs[0], cause=Cause.CONTRACT, detail=detail, breach=Breach.OVERWRITE
    )


def _difference(inquiry: Inquiry, cotangent: Vector, expected: Vector, variation: Variation) -> Fault | None:
    subject = inquiry.subject
    frozen = set(variation.frozen)
    ports = [port for port in subject.inputs if port not in frozen]
    scaled = cotangent if variation.factor == 1 else cotangent * variation.factor
    try:
        found = subject.pull(scaled, layout=variation.layout, frozen=variation.frozen).gradient
    except (OutOfTime, MemoryError):
        raise
    except Exception as error:
        program = subject.program
        active = [i for i, port in zip(program.checked, subject.inputs, strict=True) if port not in frozen]
        if variation.frozen and not program.runs_frozen(active):
            return None
        detail = f"the backward pass raises {type(error).__name__} {variation}: {error}"
        return Fault(subject, ports[0], cause=variation.cause, detail=detail, breach=variation.breach)
    if variation.factor != 1:
        found /= variation.factor
    if not variation.frozen and bool((found == expected).all()):
        return None
    for port in ports:
        a, b = found[port.span], expected[port.span]
        if bool((a == b).all()):
            continue
        # With other inputs frozen the forward pass may round differently, and so take another side of a kink.
        counted = inquiry.scale(port) if variation.frozen else inquiry.scales[port].of(Scale.TYPICAL)
        gap = subject.xp.where(subject.xp.isfinite(b) & (counted > 0), a - b, 0.0)
        size = max(norm(finite_part(b)), inquiry.standings[port].norm)
        if variation == Variation(factor=LARGER):  # it may overflow, or cost an algorithm some digits
            gap = finite_part(gap)
            if norm(gap) <= CLIPPED * size:
                continue
        if not norm(gap) <= _accepted(inquiry, port) * size:
            set_aside(inquiry, port)  # measures the rounding noise
            accepted = 4.0 if inquiry.standings[port].zero else _accepted(inquiry, port)
            if not norm(gap) <= accepted * size and not _has_cancelled(inquiry, port, gap):
                place = int(subject.xp.argmax(abs(subject.xp.where(gap == gap, gap, math.inf))))
                detail = f"the gradient {_change(a, norm(gap), size)} {variation}"
                fault = Fault(subject, port, float(a[place]), float(b[place]), 0.0, place, variation.cause, detail)
                return replace(fault, cotangent=cotangent, breach=variation.breach)
    return None


def _change(found: Vector, gap: float, size: float) -> str:
    if not bool(found.any()):
        return "is zero"
    return f"changes by {float(f'{100 * gap / size:.2g}'):g}%" if size and math.isfinite(gap) else "changes"


def _has_cancelled(inquiry: Inquiry, port: Port, gap: Vector) -> bool:
    """Whether a gradient that cancels to zero in one order of summation merely fails to in another."""
    standing = inquiry.standings[port]
    return (standing.zero and norm(gap) <= standing.bound < math.inf) or (
        is_dust(inquiry, port) and is_dust(inquiry, port, gap)
    )


def _accepted(inquiry: Inquiry, port: Port) -> float:
    excusable = max(2 * inquiry.standard.excusable, 2 * inquiry.rounding(port))
    return max(inquiry.rtol, min(ROUNDINGS * inquiry.rounding(port), excusable))


def _holds(inquiry: Inquiry, cotangent: Vector, expected: Vector, variation: Variation) -> bool:
    """One pass tries several variations at once. If it differs, find the one that matters."""
    if (fault := _difference(inquiry, cotangent, expected, variation)) is None:
        return True
    singles = [Variation(frozen=(port,)) for port in variation.frozen[:SINGLED]]
    parts = [Variation(), Variation(variation.layout), *singles, Variation(frozen=variation.frozen)]
    parts += [Variation(factor=variation.factor), replace(variation, factor=1.0)]
    alone = (
        fault if part == variation else _difference(inquiry, cotangent, expected, part) for part in dict.fromkeys(parts)
    )
    if not inquiry.is_repeatable():
        return False
    if (found := next(filter(None, alone), None if variation.factor != 1 else fault)) is not None:
        inquiry.fail(found)
    return found is None


def _constant(subject: Subject, cotangent: Vector) -> Vector:
    """Each output's first entry, repeated."""
    firsts = [cotangent[port.span][: port.parts] for port in subject.outputs]
    shapes = [(port.size // port.parts, port.parts) for port in subject.outputs]
    return joined([subject.xp.broadcast_to(u, shape).reshape(-1) for u, shape in zip(firsts, shapes, strict=True)])


def check(inquiry: Inquiry) -> None:
    subject, program = inquiry.subject, inquiry.subject.program
    rules = program.rules
    if not program.portable or inquiry.repeats is False:
        return
    laid_out = any(port.size > port.parts and port.adapter.strided for port in subject.outputs)
    laid_out = laid_out and (rules is None or rules.takes_cotangent)
    freezes = rules is None and program.adapter.freezes and program.order == 1 and len(subject.inputs) > 1
    first, second = (tuple(subject.inputs[start::2]) if freezes else () for start in (0, 1))
    formats = {inquiry.precision.format, *(port.format for port in (*subject.inputs, *subject.outputs))}
    factor = 1.0 if FLOAT16 in formats else LARGER  # its subnormals round differently at another scale
    cotangent, gradient = inquiry.claim.cotangent, inquiry.raw_gradient
    # A larger cotangent would dilute what a backward pass keeps from call to call, so the first is not scaled.
    pure = rules is None and program.adapter.pulls_again
    if not pure and not _holds(inquiry, cotangent, gradient, Variation("strided" if laid_out else None, first)):
        return
    if laid_out and subject.finite is None:
        constant = _constant(subject, cotangent)
        _holds(inquiry, constant, subject.pull(constant).gradient, Variation("broadcast", second, factor))
    elif pure or freezes or (factor != 1 and (rules is None or rules.takes_cotangent)):
        _holds(inquiry, cotangent, gradient, Variation(None, second, factor))
