"""Leaves out the inputs and outputs that turn out to have no derivative."""

from collections.abc import Sequence

from ..subject.opening import Opened, refused
from ..subject.port import Port
from ..subject.subject import Subject
from .reverse import Uncovered


def untracked(subject: Subject, mode: str) -> list[Port]:
    """The outputs that carry no derivative while others do. An error in f's derivative propagates."""
    if mode == "reverse":
        pulled = subject.pull(subject.zeros(subject.y.shape[0]) + 1)
        if pulled.uncovered:
            raise Uncovered(pulled.uncovered)
        found = pulled.untracked
    else:
        found = subject.push(subject.zeros(subject.x.shape[0]) + 1)[1]
    return found if len(found) < len(subject.outputs) and subject.program.order == 1 else []


def narrowed(given: Opened, error: Exception) -> Opened:
    """The subject less the inputs that `error` says have no derivative. Any other error is raised."""
    if not isinstance(error, Uncovered):
        return given.without(refused(given.subject.program, error))
    if given.parts.call.wrt is not None:
        raise ValueError(f"wrt names {', '.join(error.left_out)}, which has no given derivative") from None
    return given.without(error.left_out)


def usable(given: Opened, modes: Sequence[str]) -> tuple[Opened, list[Port]]:
    """The subject less the inputs that have no derivative, and its exempt outputs."""
    try:
        return given, list(dict.fromkeys(port for mode in modes for port in untracked(given.subject, mode)))
    except Exception as error:
        return usable(narrowed(given, error), modes)
