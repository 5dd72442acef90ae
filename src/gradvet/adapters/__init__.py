"""One module per framework: the only code that imports it, loaded only once the user has imported it."""

import sys
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..terms import Native
from .base import Adapter

if TYPE_CHECKING:
    from .tape import Recorder

ENTRY_POINTS = "gradvet.adapters"  # each is named after the framework's module, and refers to an Adapter class

BUILT_IN = ("torch", "jax", "numpy", "tensorflow", "mlx", "autograd", "cupy")  # each has a module of its name here

RECORDERS = {"torch": "torch_graph", "jax": "jax_graph"}  # by the adapter's name
TRANSFERS = {"torch": "torch_transfer"}


def _built_in(module: str) -> type[Adapter]:
    return import_module(f".{module}", __name__).ADAPTER


@cache
def _loaders(third_parties: bool) -> dict[str, Callable[[], type[Adapter]]]:
    loaders: dict[str, Callable[[], type[Adapter]]] = {name: partial(_built_in, name) for name in BUILT_IN}
    if third_parties:
        from importlib.metadata import entry_points

        return {point.name: point.load for point in entry_points(group=ENTRY_POINTS)} | loaders
    return loaders


@cache
def named(module: str) -> Adapter:
    """The adapter of the framework that is imported as `module`. This imports the framework."""
    loaders = _loaders(module not in BUILT_IN)
    if module not in loaders:
        raise ValueError(f"no adapter for the framework {module!r}; there are: {', '.join(loaders)}")
    return loaders[module]()()


def loaded(*, third_parties: bool = True) -> list[Adapter]:
    """The adapters of the frameworks that the user has imported."""
    return [named(module) for module in _loaders(third_parties) if sys.modules.get(module) is not None]


def recorder(adapter: Adapter) -> "Recorder | None":
    """A new adapter like this one that tapes each operator, if the framework has one."""
    return import_module(f".{RECORDERS[adapter.name]}", __name__).RECORDER() if adapter.name in RECORDERS else None


def transfer(adapter: Adapter) -> Callable[[Any, Callable[[Native], Native]], Any] | None:
    """What copies the framework's stateful modules with each array converted, if they can be copied."""
    return import_module(f".{TRANSFERS[adapter.name]}", __name__).transferred if adapter.name in TRANSFERS else None


_owners: dict[type, Adapter] = {}


def owner(value: object) -> Adapter | None:
    """The adapter whose array `value` is, if any."""
    kind = type(value)
    if kind in _owners:
        return _owners[kind]
    if kind.__module__ == "builtins":
        return None
    for third_parties in (False, True):  # reading entry points takes tens of milliseconds, so it comes last
        for adapter in loaded(third_parties=third_parties):
            if adapter.owns(value):
                _owners[kind] = adapter
                return adapter
    return None
