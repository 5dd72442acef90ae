"""Turns a user's call into a subject, and leaves everything as it was afterwards."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from .. import adapters
from ..adapters.base import Adapter
from ..budget import Budget, OutOfTime
from ..terms import Native
from .call import Call, Parts
from .domain import domains
from .handwritten import Handwritten
from .outputs import Outputs
from .program import Program, copies
from .state import World
from .subject import Subject


@dataclass(frozen=True)
class Opened:
    """`unchecked` maps the path of each floating input that was left out to the reason."""

    subject: Subject
    parts: Parts
    unchecked: dict[str, str]

    def without(self, left_out: dict[str, str]) -> "Opened":
        """The same, with more inputs left out."""
        program = self.subject.program
        kept = [i for i in program.checked if program.slots[i].path not in left_out]
        subject = Subject(replace(program, checked=kept)).within(self.subject.domains)
        return Opened(subject, self.parts, self.unchecked | left_out)


def _program(parts: Parts, world: World, budget: Budget, differentiated: bool) -> Program:
    rules = Handwritten(parts) if parts.call.handwritten else None
    outputs = Outputs(rules is not None and rules.paired, parts.unchecked)

    def function(arrays: list[Native]) -> list[Native]:
        f, args, kwargs = parts.rebuilt(arrays)
        return outputs.of(f(*args, **kwargs))

    values = copies(parts.slots, [slot.array for slot in parts.slots])
    adapter = parts.adapter if differentiated else adapters.named("numpy")
    return Program(
        adapter, function, parts.slots, values, parts.checked, world, budget, rules, outputs.packed, outputs.paths
    )


def _framework(program: Program) -> Adapter:
    """The framework of a function whose arguments are only NumPy arrays or numbers: its outputs may tell."""
    owners = program.run({}, lambda outputs: [adapters.owner(y) for y in outputs])
    for adapter in owners:
        if adapter is not None and adapter.takes_numpy:
            return adapter
    for adapter in adapters.loaded():
        if adapter.used_by(lambda: program.run({}, len)):
            return adapter
    raise TypeError(
        "there is no gradient to check: the arguments belong to no framework that differentiates. "
        "Give grad=, jac=, vjp= or jvp="
    )


def refused(program: Program, error: Exception) -> dict[str, str]:
    """If `error` is the framework's refusal to differentiate some of the inputs: those, by path. Otherwise raise it."""

    def is_refused(position: int) -> bool:
        def backward(arrays: list[Native]) -> None:
            trace = program.adapter.vjp(program.function, arrays, [position], program.held)
            trace.pull([program.adapter.dense(y) for y in trace.outputs])

        try:
            replace(program, overwrites=True).attempt(backward, {})
        except OutOfTime:
            raise
        except Exception as alone:
            return program.adapter.refuses(alone)
        return False

    found = [i for i in program.checked if is_refused(i)] if program.adapter.refuses(error) else []
    if len(found) in (0, len(program.checked)):
        raise error
    return {program.slots[i].path: f"{program.adapter.name} does not differentiate it" for i in found}


@contextmanager
def opened(call: Call, budget: Budget, *, differentiated: bool = True) -> Iterator[Opened]:
    """The subject of `call`. With `differentiated` off, only its values are needed, so it need have no gradient."""
    parts = Parts(call)
    world = World(parts.others, [slot.array for slot in parts.slots if slot.held])
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # probes near a domain's edge would warn of points the user never chose
            program = _program(parts, world, budget, differentiated or parts.adapter.differentiates)
            if differentiated and not call.handwritten and not parts.adapter.differentiates:
                parts = Parts(call, _framework(program))
                program = _program(parts, world, budget, differentiated)
            unchecked = {}
            try:
                subject = Subject(program)
            except Exception as error:
                unchecked = refused(program, error)
                checked = [i for i in program.checked if program.slots[i].path not in unchecked]
                subject = Subject(replace(program, checked=checked))
            known = [slot.keys for slot in parts.slots if slot.floating]
            subject = subject.within(domains(call.domain, subject.inputs, known, len(call.args), subject.x))
            yield Opened(subject, parts, parts.unchecked | unchecked)
    finally:
        world.close()
