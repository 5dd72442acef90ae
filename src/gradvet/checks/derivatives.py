"""Checks a subject in each mode, and by recursion to each order."""

from collections.abc import Iterator, Sequence

from ..budget import OutOfTime
from ..subject.opening import Opened, refused
from ..subject.subject import Subject
from ..terms import Verdict
from . import forward, reverse
from .inquiry import Inquiry
from .outcome import Settings

CHECKS = {"reverse": reverse.check, "forward": forward.check}


def _orders(subject: Subject, settings: Settings, modes: Sequence[str], order: int) -> Iterator[Inquiry]:
    """The derivative in each mode is a function too, whose own derivatives are the next order."""
    inquiries = [CHECKS[mode](subject, settings) for mode in modes]
    yield from inquiries
    if order > 1 and all(inquiry.outcome.verdict is not Verdict.FAIL for inquiry in inquiries):
        for inquiry in inquiries:
            mode = inquiry.outcome.mode
            seed = inquiry.claim.cotangent if mode == "reverse" else inquiry.signed(subject.x.shape[0])
            yield from _orders(subject.derivative(mode, seed), settings, modes, order - 1)


def check(given: Opened, settings: Settings, modes: Sequence[str], order: int) -> tuple[Opened, list[Inquiry], bool]:
    """The subject less the inputs that turn out to have no derivative, its checks, and whether they all ran."""
    inquiries: list[Inquiry] = []
    try:
        inquiries.extend(_orders(given.subject, settings, modes, order))
    except OutOfTime:
        return given, inquiries, False
    except reverse.Uncovered as uncovered:
        if given.parts.call.wrt is not None:
            raise ValueError(
                f"wrt names {', '.join(uncovered.left_out)}, which the given derivative leaves out"
            ) from None
        return check(given.without(uncovered.left_out), settings, modes, order)
    except Exception as error:
        return check(given.without(refused(given.subject.program, error)), settings, modes, order)
    return given, inquiries, True
