"""The check of reverse mode: its numbers, its kinks and its contract."""

from ..adapters.base import WrongShape
from ..budget import OutOfTime
from ..measure.claims import Claim
from ..subject.port import Port
from ..subject.subject import Pulled, Subject
from ..terms import Vector, Verdict
from . import contract, mixed, nonfinite, numbers, symmetry
from .corners import kinks, ties
from .cotangents import clear_of_underflow, random_cotangent
from .ending import conclude, out_of_time
from .inquiry import Inquiry
from .outcome import Settings
from .probing import zeros


class Uncovered(Exception):
    """A hand-written rule speaks of only some of the inputs."""

    def __init__(self, ports: list[Port]) -> None:
        self.left_out = {port.path: "the given derivative does not cover it" for port in ports}


def without_untracked(inquiry: Inquiry, cotangent: Vector, pulled: Pulled) -> Vector:
    """An output that carries no gradient goes unchecked, unless none does, or this is a higher order."""
    subject = inquiry.subject
    if not pulled.untracked or len(pulled.untracked) == len(subject.outputs) or subject.program.order > 1:
        return cotangent
    inquiry.outcome.unchecked |= {port.path: "it carries no gradient" for port in pulled.untracked}
    kept = [float(port not in pulled.untracked) for port in subject.outputs]
    return cotangent * subject.spread(kept, subject.outputs)


def _is_cut_off(inquiry: Inquiry, port: Port) -> bool:
    """Whether no output carries a gradient to this input, in a framework that gives zeros for that."""
    subject = inquiry.subject
    if not inquiry.standings[port].zero or subject.program.rules is not None:
        return False
    others = [other for other in subject.inputs if other is not port]
    return len(subject.pull(inquiry.claim.cotangent, frozen=others).untracked) == len(subject.outputs)


def _unreached(inquiry: Inquiry, pulled: Pulled, drawn: Vector) -> None:
    """An input that no gradient reaches must not move any output, not even one that carries no gradient."""
    exempted = drawn is not inquiry.claim.cotangent
    for port, standing in inquiry.standings.items():
        standing.unreached = port in pulled.unreached or (exempted and _is_cut_off(inquiry, port))
        if standing.unreached and exempted and inquiry.is_open(port):
            zeros.check(inquiry, port, Claim(inquiry.subject, drawn, pulled.gradient))


def _whole(inquiry: Inquiry, absorbed: Vector | None) -> None:
    subject = inquiry.subject
    drawn = random_cotangent(inquiry, absorbed)
    try:
        drawn, pulled = clear_of_underflow(subject, drawn)
    except WrongShape as error:
        inquiry.fail(contract.misshapen(subject, drawn, error))
        return
    if pulled.uncovered:
        raise Uncovered(pulled.uncovered)
    subject.budget.arm()
    inquiry.repeats = True if pulled.repeats and subject.program.portable else None
    numbers.begin(inquiry, without_untracked(inquiry, drawn, pulled), pulled)
    if (fault := contract.overwritten(inquiry, pulled)) is not None:
        inquiry.fail(fault)
    nonfinite.check_infinite_entries(inquiry, pulled.gradient)
    numbers.bound(inquiry, subject.inputs)
    mixed.check(inquiry)
    _unreached(inquiry, pulled, drawn)
    kinks.check(inquiry)
    ties.check(inquiry)
    numbers.with_better_luck(inquiry)
    zeros.if_negligible(inquiry)
    symmetry.check(inquiry)
    if not inquiry.outcome.faults:
        contract.check(inquiry)


def check(subject: Subject, settings: Settings, absorbed: Vector | None = None) -> Inquiry:
    """`absorbed` marks outputs to leave out. If there turn out to be such, the check starts again without them."""
    inquiry = Inquiry(subject, settings, "reverse")
    try:
        _whole(inquiry, absorbed)
        conclude(inquiry)
    except OutOfTime:
        out_of_time(inquiry.outcome)
        return inquiry
    some = inquiry.absorbed is not None and bool(inquiry.absorbed.any()) and not bool(inquiry.absorbed.all())
    if some and absorbed is None and inquiry.outcome.verdict is Verdict.INCONCLUSIVE:
        return check(subject, settings, inquiry.absorbed)
    return inquiry
