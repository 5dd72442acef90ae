"""The check of reverse mode: its numbers, its kinks and its contract."""

from ..adapters.base import WrongShape
from ..budget import OutOfTime
from ..measure.claims import Claim
from ..subject.port import Port
from ..subject.subject import Pulled, Subject
from ..terms import Vector
from . import contract, kinks, mixed, numbers, symmetry, zeros
from .cotangents import random_cotangent
from .ending import conclude, out_of_time
from .inquiry import Inquiry
from .outcome import Settings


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
    return cotangent * subject.spread(
        [float(port not in pulled.untracked) for port in subject.outputs], subject.outputs
    )


def _unreached(inquiry: Inquiry, pulled: Pulled, cotangent: Vector) -> None:
    """An input that no gradient reaches must not move any output, not even one that carries no gradient."""
    for port in pulled.unreached:
        if inquiry.is_open(port) and cotangent is not inquiry.claim.cotangent:
            zeros.check(inquiry, port, Claim(inquiry.subject, cotangent, pulled.gradient))
        inquiry.standings[port].unreached = True


def _whole(inquiry: Inquiry) -> None:
    subject = inquiry.subject
    drawn = random_cotangent(inquiry)
    try:
        pulled = subject.pull(drawn, inspect=True)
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
    numbers.bound(inquiry, subject.inputs, with_twin=True)
    mixed.check(inquiry)
    _unreached(inquiry, pulled, drawn)
    kinks.check(inquiry, lambda beside, ports: numbers.elsewhere(inquiry, beside, ports).outcome)
    kinks.by_sides(inquiry)
    numbers.with_better_luck(inquiry)
    symmetry.check(inquiry)
    if not inquiry.outcome.faults:
        contract.check(inquiry)


def check(subject: Subject, settings: Settings) -> Inquiry:
    inquiry = Inquiry(subject, settings, "reverse")
    try:
        _whole(inquiry)
        conclude(inquiry)
    except OutOfTime:
        out_of_time(inquiry.outcome)
    return inquiry
