"""Takes nested containers apart into leaves with paths, and builds them again around other leaves."""

import copy
import dataclasses
from collections import deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from .. import adapters
from ..adapters.base import Attribute, Branch
from ..formats import FORMATS

MAX_DEPTH = 100  # deeper nesting is refused: it is almost always a container that holds itself

Keys = tuple[Hashable, ...]
Builder = Callable[[Sequence[Any]], Any]


class Leaf(NamedTuple):
    keys: Keys
    value: Any


def path_of(keys: Keys) -> str:
    """`("args", 1, "w")` is written `args[1]['w']`."""
    return str(keys[0]) + "".join(f".{k.name}" if isinstance(k, Attribute) else f"[{k!r}]" for k in keys[1:])


def _with_fields(value: Any, names: list[str], children: list[Any]) -> Any:
    """Sets fields on a copy, since `__init__` and `__post_init__` may check or transform them."""
    rebuilt = copy.copy(value)
    for name, child in zip(names, children, strict=True):
        object.__setattr__(rebuilt, name, child)
    return rebuilt


def _with_items(value: Any, children: list[Any]) -> Any:
    if not hasattr(value, "__setitem__"):
        return type(value)(dict(zip(value, children, strict=True)))
    rebuilt = copy.copy(value)
    for key, child in zip(value, children, strict=True):
        rebuilt[key] = child
    return rebuilt


def split(value: Any) -> Branch | None:
    """One level of a container, or None for a leaf."""
    kind = type(value)
    if kind is tuple or kind is list:
        return list(enumerate(value)), kind
    if kind is dict:
        return list(value.items()), lambda children: dict(zip(value, children, strict=True))
    if kind.__module__ == "builtins":
        return None
    if (owner := adapters.owner(value)) is not None:
        return owner.split(value)
    if isinstance(value, tuple) and hasattr(kind, "_fields"):
        return [(Attribute(name), child) for name, child in zip(kind._fields, value, strict=True)], kind._make
    if isinstance(value, Mapping):
        if any(adapter.parameters(value) for adapter in adapters.loaded()):  # a module that is also a dict, as in MLX
            return None
        return list(value.items()), lambda children: _with_items(value, children)
    if isinstance(value, tuple | list | deque):
        return list(enumerate(value)), kind
    for adapter in adapters.loaded():
        if (branch := adapter.split(value)) is not None:
            return branch
    if isinstance(value, SimpleNamespace):
        names = list(vars(value))
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = [field.name for field in dataclasses.fields(value) if hasattr(value, field.name)]
    else:
        return None
    return [(Attribute(n), getattr(value, n)) for n in names], lambda children: _with_fields(value, names, children)


def _branch(value: Any, keys: Keys, whole: Callable[[Any], bool] | None) -> Branch | None:
    if len(keys) > MAX_DEPTH:
        raise ValueError(f"{path_of(keys[:2])} is nested more than {MAX_DEPTH} deep, or contains itself")
    return None if whole is not None and whole(value) else split(value)


def leaves(value: Any, keys: Keys, whole: Callable[[Any], bool] | None = None) -> list[Leaf]:
    """The leaves of `value`, which lies at `keys`. Containers for which `whole` holds are not taken apart."""
    branch = _branch(value, keys, whole)
    if branch is None:
        return [Leaf(keys, value)]
    return [leaf for key, child in branch[0] for leaf in leaves(child, (*keys, key), whole)]


def inside(value: Any) -> list[Attribute]:
    """The attributes of an opaque object that are floating arrays, which cannot be replaced and so go unchecked."""
    fields = getattr(value, "__dict__", None)
    if not isinstance(fields, dict) or callable(value) or isinstance(value, ModuleType):
        return []
    return [Attribute(name) for name, v in fields.items() if (a := adapters.owner(v)) and a.dtype(v) in FORMATS]


def builder(value: Any, keys: Keys, slots: Mapping[Keys, int]) -> Builder:
    """A function from a list of arrays to `value`, with `arrays[slots[k]]` at each of the keys `k`."""
    on_the_way = {slot[:depth] for slot in slots for depth in range(len(keys), len(slot))}

    def build(value: Any, keys: Keys) -> Builder:
        if keys in slots:
            position = slots[keys]
            return lambda arrays: arrays[position]
        branch = split(value) if keys in on_the_way else None
        if branch is None:
            return lambda arrays: value
        parts, rebuild = [build(child, (*keys, key)) for key, child in branch[0]], branch[1]
        return lambda arrays: rebuild([part(arrays) for part in parts])

    return build(value, keys)
