"""The user's call taken apart: which arrays it has, which of them are checked, and how to call it on others."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from .. import adapters
from ..adapters.base import Adapter, Attribute
from ..formats import FORMATS
from ..terms import Native
from . import paths, tree
from .tree import Keys, Leaf

OPAQUE = "it is inside an object that is not a known container"


class NothingToCheck(ValueError):
    """The call has no floating entries in its inputs, or none in its outputs."""


@dataclass(frozen=True)
class Call:
    """What the user wrote, as far as it says which function is meant, and where."""

    f: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    params: Any = None
    wrt: Any = None
    domain: Any = None
    grad: Any = None
    jac: Any = None
    vjp: Any = None
    jvp: Any = None

    def __post_init__(self) -> None:
        if not callable(self.f):
            raise TypeError(f"f must be callable, not {type(self.f).__name__}")
        if not isinstance(self.kwargs, Mapping):
            raise TypeError(f"kwargs must be a dict, not {type(self.kwargs).__name__}")

    @property
    def handwritten(self) -> bool:
        return any(rule is not None for rule in (self.grad, self.jac, self.vjp, self.jvp))

    @property
    def name(self) -> str:
        f = self.f
        while isinstance(f, partial):
            f = f.func
        name = getattr(f, "__name__", type(f).__name__)
        owner = getattr(f, "__self__", None)
        if owner is not None and name in ("apply", "forward", "__call__"):
            return getattr(owner, "__name__", type(owner).__name__)
        return "f" if name == "<lambda>" else str(name)


@dataclass(frozen=True)
class Slot:
    """One array of the call. If it is `held`, the function closes over it, and it is perturbed in place."""

    keys: Keys
    array: Native
    adapter: Adapter
    held: bool = False

    @property
    def path(self) -> str:
        return tree.path_of(self.keys)

    @property
    def dtype(self) -> str:
        return self.adapter.dtype(self.array)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.adapter.shape(self.array)

    @property
    def floating(self) -> bool:
        return self.dtype in FORMATS

    @property
    def requested(self) -> bool:
        return self.adapter.requested(self.array)


def is_numbers(value: Any) -> bool:
    """Whether `value` is a list or tuple of plain numbers, nested or not: an array as people type it."""
    for _ in range(tree.MAX_DEPTH):
        if type(value) not in (list, tuple) or not value:
            return False
        if all(isinstance(item, int | float | complex) and not isinstance(item, bool) for item in value):
            return True
        if not all(type(item) in (list, tuple) and len(item) == len(value[0]) for item in value):
            return False
        value = [inner for item in value for inner in item]
    return False


def _slot(leaf: Leaf, *, held: bool = False) -> Slot | None:
    adapter = adapters.owner(leaf.value)
    return None if adapter is None else Slot(leaf.keys, leaf.value, adapter, held)


def _given_params(params: Any) -> Iterator[Leaf]:
    """`params=` as people have it: a module, a container, or an iterator of arrays or of (name, array) pairs."""
    if isinstance(params, Iterator) or type(params).__name__.endswith(("_values", "_items")):
        params = list(params)
    if isinstance(params, list) and params and all(type(p) is tuple and isinstance(p[0], str) for p in params):
        params = dict(params)
    for leaf in tree.leaves(params, ("params",)):
        found = [leaf] if adapters.owner(leaf.value) else list(_parameters(leaf))
        if not found:
            raise TypeError(f"{tree.path_of(leaf.keys)} is neither an array nor a module with trainable parameters")
        yield from found


def _parameters(leaf: Leaf) -> Iterator[Leaf]:
    for adapter in adapters.loaded():
        for name, array in adapter.parameters(leaf.value).items():
            yield Leaf((*leaf.keys, name if leaf.keys == ("params",) else Attribute(name)), array)


class Parts:
    """A call's arrays as `slots`, the positions of the `checked` ones, and why others are `unchecked`.

    `framework` converts NumPy arrays and plain numbers, for a function that turned out to belong to it.
    """

    def __init__(self, call: Call, framework: Adapter | None = None) -> None:
        self.call = call
        self._roots = (call.f, call.args, dict(call.kwargs))
        found = [leaf for i, arg in enumerate(call.args) for leaf in tree.leaves(arg, ("args", i), is_numbers)]
        found += tree.leaves(self._roots[2], ("kwargs",), is_numbers)
        if self._is_model(call.f):
            found += tree.leaves(call.f, ("params",))
        self.slots = [slot for leaf in found if (slot := _slot(leaf)) is not None]
        others = [leaf for leaf in found if adapters.owner(leaf.value) is None]
        self.others = [call.f, *(leaf.value for leaf in others)]
        self.unchecked: dict[str, str] = {}
        for leaf in (leaf for leaf in others if leaf.keys[0] == "args"):
            self.unchecked |= {tree.path_of((*leaf.keys, key)): OPAQUE for key in tree.inside(leaf.value)}
        self.unchecked |= {
            s.path: "kwargs are not checked" for s in self.slots if s.keys[0] == "kwargs" and s.requested
        }
        self._add_held(others)
        numpy = adapters.named("numpy")
        self.adapter = framework or next((s.adapter for s in self.slots if s.adapter is not numpy), numpy)
        self._add_numbers(others)
        if self.adapter.takes_numpy and not call.handwritten:
            self.slots = [self._adopted(s) if s.adapter is numpy and s.floating else s for s in self.slots]
        self.checked = self._choose()
        positions = {slot.keys: i for i, slot in enumerate(self.slots) if not slot.held}
        self._flat = not call.kwargs and [s.keys for s in self.slots] == [("args", i) for i in range(len(call.args))]
        names = ("params", "args", "kwargs")
        self._builders = [tree.builder(root, (n,), positions) for n, root in zip(names, self._roots, strict=True)]

    def rebuilt(self, arrays: list[Native]) -> tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]:
        """The function, arguments and keyword arguments, with `arrays` in the slots."""
        if self._flat:
            return self.call.f, tuple(arrays), {}
        f, args, kwargs = self._builders
        return f(arrays), args(arrays), kwargs(arrays)

    @staticmethod
    def _is_model(f: object) -> bool:
        """A callable pytree, such as an Equinox model, carries its parameters as leaves."""
        return type(f).__module__ != "builtins" and any(a.split(f) is not None for a in adapters.loaded())

    def _adopted(self, slot: Slot) -> Slot:
        return slot if slot.held else Slot(slot.keys, self.adapter.adopt(slot.array), self.adapter)

    def _add_held(self, others: list[Leaf]) -> None:
        modules = [Leaf(("params",), self.call.f), *(leaf for leaf in others if leaf.keys[0] == "args")]
        held = [] if self.call.params is None else list(_given_params(self.call.params))
        held += [leaf for module in modules for leaf in _parameters(module)]
        for name in (name for adapter in adapters.loaded() for name in adapter.frozen(self.call.f)):
            self.unchecked[tree.path_of(("params", name))] = "frozen"
        distinct: dict[int, Leaf] = {}  # a tied weight is one input, under its first name
        for leaf in held:
            distinct.setdefault(id(leaf.value), leaf)
        for leaf in distinct.values():
            self.unchecked.pop(tree.path_of(leaf.keys), None)
        self.slots += [slot for leaf in distinct.values() if (slot := _slot(leaf, held=True)) is not None]

    def _add_numbers(self, others: list[Leaf]) -> None:
        """Plain numbers ride along, unless `wrt` names them or there is nothing else to check."""
        numbers = [
            leaf
            for leaf in others
            if leaf.keys[0] == "args" and (isinstance(leaf.value, float | complex) or is_numbers(leaf.value))
        ]
        if not numbers:
            return
        arrays = [slot.keys for slot in self.slots if slot.floating and slot.keys[0] != "kwargs"]
        if self.call.wrt is not None:
            named = paths.selection(self.call.wrt, [n.keys for n in numbers] + arrays, len(self.call.args), "wrt")
            numbers = [leaf for i, leaf in enumerate(numbers) if i in named]
        elif arrays:
            return
        else:  # whole numbers, such as a shape, count only if they are all there is
            numbers = [leaf for leaf in numbers if np.asarray(leaf.value).dtype.kind in "fc"] or numbers[:1]
        for leaf in numbers:
            array = self.adapter.adopt(adapters.named("numpy").adopt(leaf.value) * 1.0)
            self.slots.append(Slot(leaf.keys, array, self.adapter))

    def _choose(self) -> list[int]:
        usable = [i for i, s in enumerate(self.slots) if s.floating and s.keys[0] != "kwargs"]
        if self.call.wrt is not None:
            known = [self.slots[i].keys for i in usable]
            chosen = [usable[i] for i in paths.selection(self.call.wrt, known, len(self.call.args), "wrt")]
            chosen = self._keep(usable, chosen, "not in wrt")
        else:
            marked = {i for i in usable if not self.slots[i].held and self.slots[i].requested}
            chosen = [i for i in usable if not marked or i in marked or self.slots[i].held]
            chosen = self._keep(usable, chosen, "requires_grad is not set")
        if not self.call.handwritten:
            ours = [i for i in chosen if self.slots[i].adapter is self.adapter]
            chosen = self._keep(chosen, ours, f"not a {self.adapter.name} array")
        chosen = self._keep(chosen, [i for i in chosen if 0 not in self.slots[i].shape], "empty")
        for slot in self.slots:
            if "float" in slot.dtype and not slot.floating:
                self.unchecked[slot.path] = f"{slot.dtype} is too coarse for differences"
        if not chosen:
            hint = ". Convert an integer array to floats to check it" * any("int" in slot.dtype for slot in self.slots)
            raise NothingToCheck(
                "nothing to check: args and params hold no floating-point array with entries in it" + hint
            )
        return chosen

    def _keep(self, positions: list[int], kept: list[int], reason: str) -> list[int]:
        self.unchecked |= {self.slots[i].path: reason for i in sorted(set(positions).difference(kept))}
        return kept
