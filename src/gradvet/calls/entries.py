"""The options of the calls that go entry by entry: `method`, `step` and `indices`."""

import math
from collections.abc import Collection, Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from .. import adapters
from ..checks.entries import Tolerance
from ..measure.cells import Host
from ..measure.slopes import Method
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


def _per_input(option: str, values: Any, given: Opened) -> dict[Port, Any]:
    """A mapping by position or path, or a sequence with one item per checked input or per argument."""
    ports, arity = given.subject.inputs, len(given.parts.call.args)
    if not isinstance(values, Mapping):
        if len(values) == len(ports):
            return dict(zip(ports, values, strict=True))
        if len(values) != arity:
            listed = ", ".join(port.path for port in ports[: paths.SHOWN])
            raise ValueError(f"{option} has {len(values)} items, for {len(ports)} checked inputs ({listed})")
        return {port: values[port.keys[1]] if port.keys[0] == "args" else None for port in ports}
    known = [slot.keys for slot in given.parts.slots if slot.floating]
    named = {known[i]: value for name, value in values.items() for i in paths.matches(name, known, arity, option)}
    return {port: named.get(port.keys) for port in ports}


def _plain(value: Any) -> Any:
    """A framework's array as NumPy's, and anything else as it is."""
    return np.asarray(value.tolist()) if adapters.owner(value) is not None else value


def _step(value: Any) -> float | None:
    if value is None or (isinstance(value, str) and value.strip().lower() == "auto"):
        return None
    if not isinstance(value, Real) or isinstance(value, bool):
        raise TypeError(f"step must be a number, None, or one of these per input, not {value!r}")
    if not 0 < float(value) < math.inf:
        raise ValueError(f"step must be positive and finite, not {value!r}")
    return float(value)


def steps_of(step: Any, given: Opened) -> dict[Port, float | None]:
    step = step.tolist() if adapters.owner(step) is not None else step
    several = isinstance(step, Mapping | list | tuple)
    chosen = _per_input("step", step, given) if several else dict.fromkeys(given.subject.inputs, step)
    return {port: _step(value) for port, value in chosen.items()}


def ladder_of(steps: Any) -> list[float]:
    """The steps of a study, the longest first. Empty if they are left to it."""
    steps = steps.tolist() if adapters.owner(steps) is not None else steps
    listed = list(steps) if isinstance(steps, Iterable) and not isinstance(steps, str) else [steps]
    if not listed:
        raise ValueError("steps is empty")
    return sorted({step for step in map(_step, listed) if step is not None}, reverse=True)


def require_felt(given: Opened, port: Port, places: Host, step: float | None, method: Method) -> None:
    """Raises ValueError if rounding undoes `step` at one of `places`."""
    if step is None:
        return
    subject = given.subject
    x = subject.x[port.span]
    for sign in {Method.CENTRAL: (1, -1), Method.FORWARD: (1,), Method.BACKWARD: (-1,)}[method]:
        lost = host((subject.rounded(x + sign * step, [port]) == x) & subject.xp.isfinite(x))[places]
        if lost.any():
            place = int(places[lost.argmax()])
            entry = port.path + (str(list(port.index(place))) if port.shape else "")
            raise ValueError(
                f"step={step:g} is lost to rounding: it does not move {entry} = {float(x[place]):g} in {port.dtype}. "
                "Give a longer step, or none"
            )


def _flat(indices: Any, port: Port) -> Host:
    """Row-major entry numbers. A tuple with an item for each axis is one index, as in NumPy."""
    count, axes = port.size // port.parts, len(port.shape)
    if isinstance(indices, slice):
        return np.arange(count)[indices]
    if isinstance(indices, tuple) and len(indices) == axes and not any(type(i) in (tuple, list) for i in indices):
        return np.arange(count).reshape(port.shape)[tuple(map(_plain, indices))].reshape(-1)
    if adapters.owner(indices) is not None:
        indices = indices.tolist()
    if np.asarray(indices, object).shape == port.shape and np.asarray(indices).dtype == bool:
        return np.flatnonzero(indices)
    found = []
    for item in indices if isinstance(indices, Collection) else [indices]:
        index = np.asarray(_plain(item))
        if (index.size and index.dtype.kind not in "iu") or index.shape not in ((), (axes,)):
            raise IndexError(f"{item!r} is neither a flat index nor one with {axes} whole numbers")
        sizes = np.array(port.shape if index.ndim else count, np.intp)
        if ((index < -sizes) | (index >= sizes)).any():
            raise IndexError(f"{item!r} is out of range")
        found.append(
            np.ravel_multi_index(tuple(index % sizes), port.shape) if index.size > 1 else (index % sizes).sum()
        )
    return np.array(found, np.intp)


def _is_per_input(indices: Any, ports: list[Port], arity: int) -> bool:
    """Whether a sequence holds one selection per input, rather than the indices themselves."""
    if not isinstance(indices, list | tuple) or len(indices) not in (len(ports), arity):
        return False
    if any(item is None for item in indices):
        return True
    if not all(isinstance(item, list | range) for item in indices):
        return False
    nested = any(isinstance(inner, list | tuple) for item in indices for inner in item)
    return len(ports) > 1 or nested or any(len(item) != len(ports[0].shape) for item in indices)


def places_of(indices: Any, given: Opened) -> dict[Port, Host]:
    """The places that `indices` selects in each input. A complex entry has two."""
    ports = given.subject.inputs
    several = isinstance(indices, Mapping) or _is_per_input(indices, ports, len(given.parts.call.args))
    chosen = _per_input("indices", indices, given) if several else dict.fromkeys(ports, indices)
    places = {}
    for port, selection in chosen.items():
        try:
            entries = np.arange(port.size // port.parts) if selection is None else np.unique(_flat(selection, port))
        except (IndexError, ValueError, TypeError) as error:
            raise ValueError(f"indices for {port.path}, of shape {port.shape}: {error}") from None
        places[port] = (entries[:, None] * port.parts + np.arange(port.parts)).reshape(-1)
    if not any(map(len, places.values())):
        raise ValueError("indices selects no entry, so there is nothing to check")
    return places
