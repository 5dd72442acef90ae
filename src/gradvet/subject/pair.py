"""Two subjects with the same inputs and outputs, in the same order, at the same point."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace

import numpy as np

from .. import adapters
from ..budget import OutOfTime
from ..terms import Vector
from ..vectors import host, joined
from .opening import Opened, opened
from .port import Port
from .subject import Outside, Subject
from .targets import Target, elsewhere, instead


class Mismatch(Exception):
    """The two sides cannot be laid side by side: their outputs differ in number, shape or meaning."""


@dataclass(frozen=True)
class Pair:
    own: Subject
    other: Subject

    def __iter__(self) -> Iterator[Subject]:
        return iter((self.own, self.other))

    def input_of(self, side: Subject, port: Port) -> Port:
        """A side's input in the place of one of `own`: a parameter may have another name there."""
        return side.inputs[self.own.inputs.index(port)]

    def rounded(self, values: Vector, *, outputs: bool = False) -> Vector:
        """Values over all inputs, or all outputs, that both sides hold exactly."""
        for side in self:
            values = side.rounded(side.vector(values), side.outputs if outputs else side.inputs)
        return host(values).astype(np.float64)

    def derivative(self, mode: str, seed: Vector) -> "Pair":
        opposite = self.own.program.adapter.conjugates != self.other.program.adapter.conjugates
        if opposite and mode == "reverse" and any(port.parts == 2 for port in (*self.own.inputs, *self.own.outputs)):
            raise Mismatch("the frameworks conjugate complex gradients differently, so higher orders were not compared")
        sides = [side.derivative(mode, side.vector(seed)) for side in self]
        points = [joined([new.vector(side.x), new.vector(seed)]) for new, side in zip(sides, self, strict=True)]
        _require_alike(*sides)
        return Pair(*(side.at(point) for side, point in zip(sides, points, strict=True)))

    def widened(self) -> "Pair":
        """Raises Outside if either side refuses float64."""
        return Pair(self.own.widened(), self.other.widened())


def _described(ports: Sequence[Port]) -> str:
    return ", ".join(f"{'complex ' * (port.parts == 2)}{port.shape}" for port in ports[:4])


def _require_alike(own: Subject, other: Subject) -> None:
    if [port.real_shape for port in own.outputs] != [port.real_shape for port in other.outputs]:
        raise Mismatch(f"f returns arrays of shape {_described(own.outputs)}, against {_described(other.outputs)}")


def _partners(own: Subject, other: Subject) -> dict[Port, int]:
    """For each input, the other side's slot: by path, or for a parameter under another name, by its values."""
    slots = other.program.slots
    free = {i: slot for i, slot in enumerate(slots) if slot.floating and slot.keys[0] != "kwargs"}
    by_path, found = {slot.path: i for i, slot in free.items()}, {}
    for port in own.inputs:
        if port.path in by_path and slots[by_path[port.path]].shape == port.shape:
            found[port] = by_path[port.path]
            del free[found[port]]
    for port in (port for port in own.inputs if port not in found):
        for i, slot in free.items():
            alike = slot.keys[0] == "params" and slot.shape == port.shape
            if alike and np.array_equal(host(slot.adapter.read(slot.array)), host(own.x[port.span])):
                found[port] = i
                del free[i]
                break
    return {port: found[port] for port in own.inputs if port in found and not _is_unused(port, other, found[port])}


def _is_unused(port: Port, other: Subject, position: int) -> bool:
    """Whether a parameter of f was lent to a function that turns out to have its own copy of it."""
    slot = other.program.slots[position]
    if not slot.held or slot.keys[:2] != ("params", port.path):
        return False
    alone = Subject(replace(other.program, checked=[position]))
    with suppress(Outside):
        return alone.is_value(alone(alone.snap(alone.x * 0.75 + 0.125 * (alone.x == 0), alone.everything)))
    return False


def _aligned(other: Subject, checked: list[int], paths: list[str]) -> Subject:
    """With the given inputs, and with its outputs in the order of `paths` if it has just those, as a dict may."""
    program, theirs = replace(other.program, checked=checked), [port.path for port in other.outputs]
    if theirs != paths and sorted(theirs) == sorted(paths):
        order, function = [theirs.index(path) for path in paths], program.function

        def reordered(arrays: list[Vector]) -> list[Vector]:
            outputs = function(arrays)
            return [outputs[i] for i in order]

        program = replace(program, function=reordered, output_paths=paths)
    elif checked == other.program.checked:
        return other
    return Subject(program)


def _open_function(given: Opened, to: Target, stack: ExitStack) -> Subject:
    """In the first framework whose arrays the function takes and returns, starting with that of the arguments."""
    assert to.function is not None
    parts, errors, fallback = given.parts, [], None
    for framework in dict.fromkeys([parts.adapter, *adapters.loaded()]):
        with ExitStack() as attempt:
            try:
                if any(slot.dtype in ("float64", "complex128") for slot in parts.slots):
                    attempt.enter_context(framework.wide())
                call = instead(parts, to.function, framework)
                call = replace(call, wrt=[port.path for port in given.subject.inputs if port.keys[0] == "args"] or None)
                found = attempt.enter_context(opened(call, given.subject.budget, differentiated=False)).subject
            except (OutOfTime, MemoryError):
                raise
            except Exception as error:
                errors.append(error)
                continue
            if all(port.adapter is framework for port in found.outputs):
                stack.enter_context(attempt.pop_all())
                return found
            fallback = fallback or call
    if fallback is None:
        for later in errors[1:]:
            errors[0].add_note(f"With another framework's arrays: {type(later).__name__}: {later}")
        raise errors[0]
    return stack.enter_context(opened(fallback, given.subject.budget, differentiated=False)).subject


def _open(given: Opened, to: Target, stack: ExitStack) -> Subject:
    if to.function is not None:
        return _open_function(given, to, stack)
    if to.dtype != "float64":
        return stack.enter_context(opened(elsewhere(given.parts, to), given.subject.budget)).subject
    try:
        return given.subject.widened()
    except Outside as error:
        raise ValueError(f"against: f does not run in float64 ({error})") from error


@contextmanager
def paired(given: Opened, to: Target) -> Iterator[tuple[Pair, dict[str, str]]]:
    """The pair, and the inputs that are left out, by path. Raises Mismatch."""
    with ExitStack() as stack:
        other = _open(given, to, stack)
        partners = _partners(given.subject, other)
        if not partners:
            raise ValueError(f"against: {to.name} has none of f's inputs, under the same path or with the same values")
        alone = {port.path: f"{to.name} has no such input" for port in given.subject.inputs if port not in partners}
        given = given.without(alone) if alone else given
        own = given.subject
        other = _aligned(other, list(partners.values()), [port.path for port in own.outputs]).within(own.domains)
        _require_alike(own, other)
        if to.dtype is not None and not np.array_equal(host(own.x), host(other.x), equal_nan=True):
            point = Pair(own, other).rounded(own.x)  # the inputs' own rounding is no error of either side
            own, other = (side.at(side.vector(point)) for side in (own, other))
        yield Pair(own, other), given.unchecked
