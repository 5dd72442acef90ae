"""Checks a subject in each mode, and by recursion to each order."""

from collections.abc import Iterator, Sequence

from ..budget import OutOfTime
from ..subject.opening import Opened
from ..subject.subject import Subject
from ..terms import Verdict
from . import forward, reverse
from .inquiry import Inquiry
from .outcome import Settings
from .usable import narrowed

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


def _aliased(subject: Subject, settings: Settings) -> Iterator[Inquiry]:
    """An array that was given twice is checked as two. Here it is one again, for the faults that show only then."""
    if (program := subject.program.aliased()) is not None:
        inquiry = reverse.check(Subject(program).within(subject.domains), settings)
        if inquiry.outcome.faults:
            yield inquiry


def check(given: Opened, settings: Settings, modes: Sequence[str], order: int) -> tuple[Opened, list[Inquiry], bool]:
    """The subject less the inputs that turn out to have no derivative, its checks, and whether they all ran."""
    inquiries: list[Inquiry] = []
    try:
        inquiries.extend(_orders(given.subject, settings, modes, order))
        if "reverse" in modes and not any(inquiry.outcome.faults for inquiry in inquiries):
            inquiries.extend(_aliased(given.subject, settings))
    except OutOfTime:
        return given, inquiries, False
    except Exception as error:
        return check(narrowed(given, error), settings, modes, order)
    return given, inquiries, True
