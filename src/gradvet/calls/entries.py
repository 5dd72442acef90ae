"""The options of the calls that go entry by entry: `method`, `step` and the tolerances."""

import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

from .. import adapters
from ..checks.classic.entries import Tolerance
from ..measure.cells import Host
from ..measure.slopes import ENDS, Method
from ..subject import paths
from ..subject.opening import Opened
from ..subject.port import Port
from ..vectors import host
from .options import require_number

METHODS = {"centered": "central", "centred": "central", "3-point": "central", "2-point": "forward"}
# The options of `check` that mean nothing to a call that goes entry by entry, and to one that gives no verdict.
NOT_BY_ENTRY = ("jvp", "modes", "order", "reference")
OF_A_VERDICT = ("rtol", "resolution")


def method_of(given: Any) -> Method:
    name = "central" if given is None else str(given).strip().lower()
    if (name := METHODS.get(name, name)) not in tuple(Method):
        raise ValueError(f"method must be 'central', 'forward' or 'backward', not {given!r}")
    return Method(name)


def tolerance_of(rtol: Any, atol: Any) -> Tolerance | None:
    """If only one is given, the other is zero."""
    for name, value in (("rtol", rtol), ("atol", atol)):
        require_number(name, value, zero=True)
    return None if rtol is None and atol is None else Tolerance(float(rtol or 0), float(atol or 0))


def per_input(option: str, values: Any, given: Opened) -> dict[Port, Any]:
    """A mapping by position or path, or a sequence with one item per checked input or per argument."""
    ports, arity = given.subject.inputs, len(given.parts.call.args)
    if not isinstance(values, Mapping):
        if len(values) == len(ports):
            return dict(zip(ports, values, strict=True))
        if len(values) != arity:
            names = ", ".join(port.path for port in ports[: paths.SHOWN])
            raise ValueError(f"{option} has {len(values)} items, for {len(ports)} checked inputs ({names})")
        return {port: values[port.keys[1]] if port.keys[0] == "args" else None for port in ports}
    known = [slot.keys for slot in given.parts.slots if slot.floating]
    named = {known[i]: value for name, value in values.items() for i in paths.matches(name, known, arity, option)}
    return {port: named.get(port.keys) for port in ports}


def listed(value: Any) -> Any:
    """A framework's array as lists or a number, and anything else as it is."""
    return value.tolist() if adapters.owner(value) is not None else value


def _step(value: Any) -> float | None:
    if value is None or (isinstance(value, str) and value.strip().lower() == "auto"):
        return None
    if not isinstance(value, Real) or isinstance(value, bool):
        raise TypeError(f"step must be a number, None, or one of these per input, not {value!r}")
    if not 0 < float(value) < math.inf:
        raise ValueError(f"step must be positive and finite, not {value!r}")
    return float(value)


def steps_of(step: Any, given: Opened) -> dict[Port, float | None]:
    step = listed(step)
    several = isinstance(step, Mapping | list | tuple)
    chosen = per_input("step", step, given) if several else dict.fromkeys(given.subject.inputs, step)
    return {port: _step(value) for port, value in chosen.items()}


def ladder_of(steps: Any) -> list[float]:
    """The steps of a study, the longest first. Empty if they are left to it."""
    steps = listed(steps)
    steps = list(steps) if isinstance(steps, Iterable) and not isinstance(steps, str) else [steps]
    if not steps:
        raise ValueError("steps is empty")
    return sorted({step for step in map(_step, steps) if step is not None}, reverse=True)


def require_felt(given: Opened, port: Port, places: Host, step: float | None, method: Method) -> None:
    """Raises ValueError if rounding undoes `step` at one of `places`."""
    if step is None:
        return
    subject = given.subject
    x = subject.x[port.span]
    for sign in filter(None, ENDS[method].tolist()):
        lost = host((subject.rounded(x + sign * step, [port]) == x) & subject.xp.isfinite(x))[places]
        if lost.any():
            place = int(places[lost.argmax()])
            entry = port.path + (str(list(port.index(place))) if port.shape else "")
            raise ValueError(
                f"step={step:g} is lost to rounding: it does not move {entry} = {float(x[place]):g} in {port.dtype}. "
                "Give a longer step, or none"
            )
