"""Derivatives that the user wrote by hand: `grad`, `jac`, `vjp` and `jvp`."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from .. import adapters
from ..adapters.base import Attribute, WrongShape
from ..formats import is_complex
from ..terms import Native
from ..vectors import host
from . import tree
from .call import Parts, Slot, is_numbers

ABSENT = object()


def as_array(value: Any) -> Native:
    """An array as it is, and plain numbers, or a list of scalars, as a NumPy array. Otherwise ABSENT."""
    if adapters.owner(value) is not None:
        return value
    if isinstance(value, int | float | complex | list | tuple) or hasattr(value, "__array__"):
        try:
            array = np.asarray(value)
        except (ValueError, TypeError, RuntimeError):
            return ABSENT
        return array * 1.0 if array.dtype.kind in "iufc" else ABSENT
    return ABSENT


def _shape(array: Native) -> tuple[int, ...]:
    return tuple(array.shape)


def _child(value: Any, key: Hashable) -> Any:
    children = dict((tree.split(value) or ([], None))[0])
    if key in children:
        return children[key]
    return children.get(key.name, ABSENT) if isinstance(key, Attribute) else ABSENT


def _entry(value: Any, keys: tree.Keys) -> Native:
    for key in keys:
        if value is not None:
            value = _child(value, key)
    return value if value is None else as_array(value)


def _numpy(array: Native) -> Native:
    adapter = adapters.owner(array)
    assert adapter is not None
    values = host(adapter.read(array)).astype(np.float64)
    return (values.view(np.complex128) if is_complex(adapter.dtype(array)) else values).reshape(_shape(array))


class Handwritten:
    """Calls the user's rules, and finds each input's part in what they return.

    A rule returns one entry per argument, or one per checked argument, or the first one's alone, as in SciPy.
    """

    def __init__(self, parts: Parts) -> None:
        call = self._call = parts.call
        given = [name for name in ("grad", "jac", "vjp") if getattr(call, name) is not None]
        if len(given) > 1:
            raise TypeError(f"give one of grad, jac and vjp, not {' and '.join(given)}")
        self._option = given[0] if given else "jvp"
        self._rule = getattr(call, self._option)
        for name in ("vjp", "jvp"):
            if getattr(call, name) is not None and not callable(getattr(call, name)):
                raise TypeError(f"{name} must be callable, not {type(getattr(call, name)).__name__}")
        if self._rule is False:
            raise TypeError(f"{self._option} must be a function, a value or True, not False")
        self._parts = parts
        self.reverse = bool(given)
        self.paired = self._rule is True  # f returns (value, derivative)
        self.portable = self.paired or callable(self._rule)  # it can be had at other points too
        self.takes_cotangent = self._option == "vjp"

    def _owner(self, slot: Slot) -> tree.Keys:
        return slot.keys[:1] if slot.keys[0] == "params" else slot.keys[:2]

    def _readings(self, result: Any, owners: list[tree.Keys]) -> list[dict[tree.Keys, Any]]:
        alone = {owners[0]: result}
        if not isinstance(result, tuple | list):
            return [alone]
        every = [("args", i) for i in range(len(self._call.args))] + [("params",)] * (("params",) in owners)
        floats = list(dict.fromkeys(self._owner(s) for s in self._parts.slots if s.floating and s.keys[0] != "kwargs"))
        spread = [dict(zip(keys, result, strict=True)) for keys in (owners, every, floats) if len(keys) == len(result)]
        return [alone, *spread] if len(owners) == 1 and is_numbers(result) else [*spread, alone]

    def _assigned(self, result: Any, positions: Sequence[int], lead: tuple[int, ...]) -> dict[int, Native]:
        """The entry of each input that has one. Of the ways to read `result`, one in which the shapes fit wins."""
        slots = {i: self._parts.slots[i] for i in positions}
        candidates = []
        for reading in self._readings(result, list(dict.fromkeys(map(self._owner, slots.values())))):
            covered = {i: (s, self._owner(s)) for i, s in slots.items() if self._owner(s) in reading}
            entries = {i: _entry(reading[owner], s.keys[len(owner) :]) for i, (s, owner) in covered.items()}
            if entries and not any(entry is ABSENT for entry in entries.values()):
                if all(g is None or _shape(g) == lead + slots[i].shape for i, g in entries.items()):
                    return entries
                candidates.append(entries)
        if not candidates:
            wanted = ", ".join(slot.path for slot in list(slots.values())[:4])
            raise TypeError(f"{self._option}: found no derivative of {wanted} in a {type(result).__name__}")
        return candidates[0]

    def _wrong_shape(self, slot: Slot, got: tuple[int, ...], wanted: tuple[int, ...]) -> Exception:
        message = f"{self._option} for {slot.path} has shape {got}, where {wanted} is needed"
        return WrongShape(message) if self.portable else ValueError(message)

    def _result(self, arrays: list[Native], *first: Any) -> Any:
        f, args, kwargs = self._parts.rebuilt(arrays)
        if self.paired:
            return f(*args, **kwargs)[1]
        return self._rule(*first, *args, **kwargs) if self.portable else self._rule

    def pull(
        self, arrays: list[Native], active: Sequence[int], cotangents: list[Native], packed: Callable[..., Any]
    ) -> dict[int, Native | None]:
        """The gradients, by position. `packed` puts one array per output into the containers that f returns."""
        if self.takes_cotangent:
            found = self._assigned(self._result(arrays, packed(cotangents)), active, ())
            for i, g in found.items():
                if g is not None and _shape(g) != self._parts.slots[i].shape:
                    raise self._wrong_shape(self._parts.slots[i], _shape(g), self._parts.slots[i].shape)
            return found
        if self._option == "grad" and [math.prod(_shape(u)) for u in cotangents] != [1]:
            raise ValueError("grad is for an f that returns one number; give jac or vjp for one that returns more")
        result = self._result(arrays)
        if len(cotangents) > 1 and not (isinstance(result, tuple | list) and len(result) == len(cotangents)):
            raise TypeError(f"jac: f has {len(cotangents)} outputs, so jac must return one entry for each")
        gradients: dict[int, Native | None] = {}
        for u, jacobians in zip(cotangents, result if len(cotangents) > 1 else [result], strict=True):
            if len(cotangents) == 1 and (hasattr(jacobians, "toarray") or hasattr(jacobians, "rmatvec")):
                return {active[0]: self._through_operator(_numpy(u), jacobians, self._parts.slots[active[0]])}
            for i, jacobian in self._assigned(jacobians, active, _shape(u)).items():
                part = None if jacobian is None else self._contracted(_numpy(u), _numpy(jacobian), self._parts.slots[i])
                earlier = gradients.get(i)
                gradients[i] = earlier if part is None else part if earlier is None else earlier + part
        return gradients

    def _through_operator(self, u: Native, jacobian: Any, slot: Slot) -> Native:
        """One of SciPy's sparse arrays or linear operators, which is never made dense."""
        if tuple(jacobian.shape) != (wanted := (u.size, math.prod(slot.shape))):
            raise self._wrong_shape(slot, tuple(jacobian.shape), wanted)
        return np.asarray(jacobian.T @ u.reshape(-1).conj()).conj().reshape(slot.shape)

    def _contracted(self, u: Native, jacobian: Native, slot: Slot) -> Native:
        """Jᴴu. For a real f of complex z, the derivative is given as ∂f/∂Re z + i ∂f/∂Im z, and is used as it is."""
        shapes = [u.shape + slot.shape, *([slot.shape] if u.size == 1 else [])]
        if self._option == "jac":
            shapes.append((u.size, math.prod(slot.shape)))
        if jacobian.shape not in shapes:
            raise self._wrong_shape(slot, jacobian.shape, slot.shape if u.size == 1 else shapes[0])
        matrix = jacobian.reshape(u.size, -1)
        product = (u.reshape(-1) @ (matrix.conj() if np.iscomplexobj(u) else matrix)).reshape(slot.shape)
        return product + 0j if is_complex(slot.dtype) else product.real

    def push(self, arrays: list[Native], active: Sequence[int], tangents: list[Native]) -> list[Native | None]:
        """The outputs' tangents. The rule gets the checked argument's tangent, or a tuple if there are several."""
        filled = list(arrays)
        for position, tangent in zip(active, tangents, strict=True):
            filled[position] = tangent
        shaped = self._parts.rebuilt(filled)[1]
        owners = list(dict.fromkeys(self._owner(self._parts.slots[i]) for i in active))
        if ("params",) in owners:
            raise TypeError("jvp cannot be combined with params: pass those arrays as arguments")
        tangent = tuple(shaped[keys[1]] for keys in owners)  # type: ignore[call-overload]
        _, args, kwargs = self._parts.rebuilt(arrays)
        result = self._call.jvp(tangent[0] if len(tangent) == 1 else tangent, *args, **kwargs)
        return [as_array(leaf.value) for leaf in tree.leaves(result, ("jvp",)) if leaf.value is not None]
