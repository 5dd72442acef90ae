"""Takes a snapshot of a call that did not pass, so that it can be saved and replayed."""

import random
from collections.abc import Iterator, Mapping
from dataclasses import fields
from typing import Any, NamedTuple

from .. import adapters
from ..adapters.base import Attribute
from ..adapters.storage import Storage
from ..reports.snapshot import Snapshot
from ..subject import tree
from ..subject.call import Parts
from ..subject.tree import Keys
from .options import Options
from .packing import Packer, name_of, storages

PYTHON = "random"  # the standard library's generator, beside the frameworks'
OF_THE_RUN = ("budget", "progress")  # these say how one machine ran the check, not what was checked


class Member(NamedTuple):
    """One item of a stateful module's state."""

    value: Any
    module: Any = None
    name: str = ""
    store: Storage | None = None


def members(parts: Parts, objects: Mapping[Keys, object]) -> Iterator[tuple[str, Member]]:
    """By path, what is set in place at a replay: closed-over arrays, and the state of modules."""
    yield from ((slot.path, Member(slot.array)) for slot in parts.slots if slot.held)
    for keys, module in [(("params",), parts.call.f), (("params",), parts.call.params), *objects.items()]:
        for store in storages():
            for name, value in store.module_state(module).items():
                path = tree.path_of((*keys, name if keys == ("params",) else Attribute(name)))
                yield path, Member(value, module, name, store)


def leaves(keys: Keys, value: object) -> list[tree.Leaf]:
    """The arrays of a container that only its framework can build, such as an Equinox model."""
    return [leaf for leaf in tree.leaves(value, keys) if leaf.keys != keys and adapters.owner(leaf.value) is not None]


def _options(chosen: Options, packer: Packer) -> dict[str, Any]:
    """An option that holds code is stored as its name alone, and must be given again."""
    stored: dict[str, Any] = {"seed": chosen.settings.seed}
    for name in (field.name for field in fields(chosen)):
        if (value := getattr(chosen, name)) is not None and name not in ("kwargs", "seed", *OF_THE_RUN):
            packer.objects.clear()
            node = None if name == "params" else packer.pack(value, (name,))
            stored[name] = None if packer.objects else node
    return stored


def snapshot(parts: Parts, chosen: Options) -> Snapshot:
    """Called once the check has put everything back, so these are the values that it started from."""
    call, packer = parts.call, Packer()
    args, kwargs = packer.pack(call.args, ("args",)), packer.pack(dict(call.kwargs), ("kwargs",))
    objects = dict(packer.objects)
    inside = {path: member.value for path, member in members(parts, objects)}
    for keys, value in {("params",): call.f, **objects}.items():
        inside |= {tree.path_of(leaf.keys): leaf.value for leaf in leaves(keys, value)}
    state = {path: node for path, value in inside.items() if not _is_object(node := packer.pack(value, (path,)))}
    generators = {PYTHON: random.getstate()} | {store.framework: store.random_state() for store in storages()}
    generators = {name: packer.pack(value, (name,)) for name, value in generators.items() if value is not None}
    options = _options(chosen, packer)
    return Snapshot(name_of(call.f), args, kwargs, options, state, generators, packer.layouts, packer.arrays)


def _is_object(node: Any) -> bool:
    return isinstance(node, list) and node[0] == "object"
