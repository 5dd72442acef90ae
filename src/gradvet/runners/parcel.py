"""Packs a task, with the user's functions in it, so that another process computes what this one would."""

import io
import os
import sys
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from importlib import import_module
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from .. import adapters
from ..adapters import flags
from ..adapters.origins import is_users
from ..extras import needed

PASSING_VARIABLES = ("PYTEST_CURRENT_TEST",)  # changes with every test, and changes nothing else


@dataclass(frozen=True)
class Parcel:
    """A worker that is still running serves another parcel only if both have the same `stamp`."""

    key: str
    pickled: bytes
    flags: flags.Flags
    stamp: int


def _own_modules() -> dict[ModuleType, str]:
    """The user's own modules, with their files. A framework that was built in place is none of them."""
    known = {*adapters.BUILT_IN, "__main__"}
    found = {}
    for name, module in list(sys.modules.items()):
        if type(module) is ModuleType and name.partition(".")[0] not in known and module.__name__ == name:
            file = str(vars(module).get("__file__"))
            if is_users(file):
                found[module] = file
    return found


def _stamp(files: list[str]) -> int:
    """Changes with whatever a new process would see differently."""
    variables = sorted(item for item in os.environ.items() if item[0] not in PASSING_VARIABLES)
    edits = [(file, os.stat(file).st_mtime_ns) for file in sorted(files) if os.path.exists(file)]
    return hash((os.getcwd(), *map(str, sys.path), *variables, *edits))


def _global(module: str, name: str) -> Any:
    return getattr(import_module(module), name)


def _importable(modules: Iterable[ModuleType]) -> dict[int, tuple[str, str]]:
    """Where to import each callable object at the top level of `modules`. Pickle finds functions and classes itself."""
    return {
        id(value): (module.__name__, name)
        for module in reversed(list(modules))  # the first to be imported wins: it is the one that made the object
        for name, value in list(vars(module).items())
        if callable(value) and not isinstance(value, type | FunctionType | BuiltinFunctionType)
    }


def _pickled(task: Any, by_value: Iterable[ModuleType], by_name: Mapping[int, tuple[str, str]]) -> bytes:
    cloudpickle = needed("cloudpickle", "Running cases in other processes")

    class Pickler(cloudpickle.Pickler):  # type: ignore[name-defined]
        def reducer_override(self, value: Any) -> Any:
            if id(value) in by_name:
                return _global, by_name[id(value)]
            return flags.reduced(value) or super().reducer_override(value)

    with ExitStack() as undo, io.BytesIO() as file:
        for module in by_value:
            if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                undo.callback(cloudpickle.unregister_pickle_by_value, module)
        Pickler(file).dump(task)
        return file.getvalue()


def parcels(task: Any, *, reimport: bool) -> Iterator[Parcel | Exception]:
    """The ways to send `task`, the most faithful first, or why each is closed.

    First the user's own code goes as it stands in memory, patched and reloaded globals included. That fails for what
    only an import can make, such as a compiled kernel, so with `reimport` a second way has the worker import those
    modules. Their arrays are then new ones, and no longer those that `task` holds.
    """
    own = _own_modules()
    stamp = _stamp(list(own.values()))
    ways: list[tuple[Iterable[ModuleType], Mapping[int, tuple[str, str]]]] = [(own, {})]
    if reimport:
        ways.append(((), _importable(own)))
    for by_value, by_name in ways:
        try:
            yield Parcel(uuid.uuid4().hex, _pickled(task, by_value, by_name), flags.current(), stamp)
        except Exception as error:  # pickling runs the objects' own code, which may raise anything
            yield error
