"""Arguments as trees of JSON with their arrays set aside, and back. Nothing that a tree names is imported or called.

A node is None, a bool, an int or a string, or a list that starts with its sort, such as ["tuple", 1, 2].
"""

import collections
import dataclasses
import random
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import Enum
from typing import Any

from .. import adapters
from ..adapters.base import Attribute
from ..adapters.storage import Layout, Storage, storage
from ..subject.tree import MAX_DEPTH, Keys, path_of

SEQUENCES = {kind.__name__: kind for kind in (tuple, list, set, frozenset, bytes)}
MAPPINGS = {kind.__name__: kind for kind in (dict, collections.OrderedDict)}
TRIPLES = {"slice": slice, "range": range}


class NotSaved(TypeError):
    """The file could not hold a value, so the user must give it again."""


def storages() -> list[Storage]:
    """Of the frameworks that the user has imported."""
    return [storage(adapter.name) for adapter in adapters.loaded()]


def name_of(thing: Any) -> str:
    thing = thing if hasattr(thing, "__qualname__") else type(thing)
    return f"{getattr(thing, '__module__', None) or '?'}:{thing.__qualname__}"


def _imported_class(name: str) -> Any:
    """The class called `module:name`, if the user's own code has imported it. No `__getattr__` runs."""
    module, _, qualified = name.partition(":")
    found: Any = sys.modules.get(module)
    for part in qualified.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found if isinstance(found, type) else type(None)


class Packer:
    """Collects `arrays` and `layouts`, and the `objects` that no tree can hold, by their keys."""

    def __init__(self) -> None:
        self.arrays: list[Any] = []
        self.layouts: list[Layout] = []
        self.objects: dict[Keys, object] = {}
        self._places: dict[int, tuple[int, object]] = {}  # each array is kept, so that its id stays its own

    def pack(self, value: Any, keys: Keys) -> Any:
        if value is None or type(value) in (bool, int, str):
            return value
        try:
            node = None if len(keys) > MAX_DEPTH else self._leaf(value, keys) or self._container(value, keys)
        except (TypeError, ValueError, RuntimeError, AttributeError):  # an array with no plain values, or a deleted one
            node = None
        if node is None:
            self.objects[keys] = value
        return node or ["object", path_of(keys), name_of(value)]

    def _array(self, array: object, store: Storage) -> int:
        if id(array) not in self._places:
            values, layout = store.values(array), store.layout(array)
            self._places[id(array)] = (len(self.arrays), array)
            self.arrays.append(values)
            self.layouts.append(layout)
        return self._places[id(array)][0]

    def _leaf(self, value: Any, keys: Keys) -> list[Any] | None:
        if (owner := adapters.owner(value)) is not None:
            return ["array", self._array(value, storage(owner.name))]
        if type(value) in (float, complex):
            return [type(value).__name__, repr(value)]
        if isinstance(value, Enum):
            return ["enum", path_of(keys), name_of(value), value.name]
        if type(value) is random.Random:
            return ["Random", self.pack(value.getstate(), keys)]
        for store in storages():
            if (described := store.described(value)) is not None:
                return ["native", store.framework, described[0], self.pack(described[1], keys)]
        return ["ellipsis"] if value is ... else None

    def _container(self, value: Any, keys: Keys) -> list[Any] | None:
        kind = type(value)
        if kind in SEQUENCES.values():
            return [kind.__name__, *(self.pack(item, (*keys, i)) for i, item in enumerate(value))]
        if kind in TRIPLES.values():
            return [kind.__name__, *(self.pack(end, keys) for end in (value.start, value.stop, value.step))]
        if kind in MAPPINGS.values():
            pairs = [[self.pack(k, (*keys, k, Attribute("key"))), self.pack(v, (*keys, k))] for k, v in value.items()]
            return [kind.__name__, *pairs]
        if isinstance(value, tuple) and hasattr(kind, "_fields"):
            sort, names = "namedtuple", kind._fields
        elif dataclasses.is_dataclass(kind):
            sort, names = "dataclass", [field.name for field in dataclasses.fields(kind)]
        else:
            return None
        before = dict(self.objects)
        members = [[name, self.pack(getattr(value, name), (*keys, Attribute(name)))] for name in names]
        if len(self.objects) > len(before):  # a model with a function in it is easier to give again as a whole
            self.objects = before
            return None
        return [sort, name_of(value), *members]


def _record(sort: str, name: str, members: dict[str, Any]) -> object:
    """Of the user's own class, with no `__init__` run; or of a stand-in, if that class is not to be found."""
    kind, names = _imported_class(name), list(members)
    if sort == "namedtuple":
        fits = issubclass(kind, tuple) and list(getattr(kind, "_fields", ())) == names
        return tuple.__new__(kind if fits else collections.namedtuple("Record", names, rename=True), members.values())
    fits = dataclasses.is_dataclass(kind) and [field.name for field in dataclasses.fields(kind)] == names
    record: object = object.__new__(kind if fits else dataclasses.make_dataclass("Record", names))
    for member, value in members.items():
        object.__setattr__(record, member, value)
    return record


class Unpacker:
    """`given` holds, by path, the objects that the file could not. `device` replaces the one that arrays were on."""

    def __init__(
        self, arrays: Sequence[Any], layouts: Sequence[Layout], given: Mapping[str, Any], device: str | None
    ) -> None:
        self._stored = list(zip(arrays, layouts, strict=True))
        self._given, self._device = given, device
        self._made: dict[int, Any] = {}
        self.used: list[str] = []

    def unpack(self, node: Any) -> Any:
        if not isinstance(node, list):
            return node
        sort, *rest = node
        if sort in SEQUENCES:
            return SEQUENCES[sort](map(self.unpack, rest))
        if sort in TRIPLES:
            return TRIPLES[sort](*map(self.unpack, rest))
        if sort in MAPPINGS:
            return MAPPINGS[sort]((self.unpack(key), self.unpack(item)) for key, item in rest)
        if sort in ("namedtuple", "dataclass"):
            return _record(sort, rest[0], {name: self.unpack(item) for name, item in rest[1:]})
        leaves: dict[str, Any] = {
            "float": float,
            "complex": complex,
            "ellipsis": lambda: ...,
            "array": self._array,
            "enum": self._enum,
            "Random": self._random,
            "native": lambda framework, name, data: storage(framework).made(name, self.unpack(data)),
            "object": self._object,
        }
        return leaves[sort](*rest)

    def _array(self, place: int) -> Any:
        if place not in self._made:
            values, layout = self._stored[place]
            if self._device is not None and layout.framework != "numpy":
                layout = replace(layout, device=self._device)
            self._made[place] = storage(layout.framework).array(values, layout)
        return self._made[place]

    def _enum(self, path: str, name: str, member: str) -> object:
        kind = _imported_class(name)
        return kind[member] if issubclass(kind, Enum) and member in kind.__members__ else self._object(path, name)

    def _random(self, state: Any) -> random.Random:
        generator = random.Random()
        generator.setstate(self.unpack(state))
        return generator

    def _object(self, path: str, name: str) -> object:
        if path not in self._given:
            raise NotSaved(f"{path} was {name!r}, which a file cannot hold: give it as given={{{path!r}: ...}}")
        self.used.append(path)
        return self._given[path]
