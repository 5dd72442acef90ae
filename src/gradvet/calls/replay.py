"""Runs a saved failure again."""

import os
import random
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from .. import adapters
from ..adapters.storage import storage
from ..reports import snapshot
from ..reports.report import Report
from ..subject import tree
from ..subject.call import Call, Parts
from ..subject.tree import Keys
from .capture import PYTHON, Member, leaves, members
from .check import check
from .options import Options
from .packing import NotSaved, Unpacker, storages

RULES = ("grad", "jac", "vjp", "jvp")


@contextmanager
def _reading(path: object) -> Iterator[None]:
    """Names the file in whatever goes wrong while its values are rebuilt."""
    try:
        yield
    except NotSaved as error:
        raise TypeError(f"{path}: {error}") from None
    except (ValueError, TypeError, LookupError, RuntimeError, AssertionError, MemoryError, ImportError) as error:
        if "has no device" in str(error):
            raise ValueError(f'{path} cannot be replayed here: {error}. Try device="cpu"') from None
        what = "cannot be replayed here" if isinstance(error, ImportError) else "is damaged"
        raise ValueError(f"{path} {what}: {error}") from None


def _options(saved: Mapping[str, Any], unpacker: Unpacker, given: Mapping[str, Any]) -> dict[str, Any]:
    """The saved options under the given ones. Any hand-written rule replaces the saved one."""
    replaced = {*given, *(RULES if any(rule in given for rule in RULES) else ())}
    if code := [f"{name}=" for name, node in saved.items() if node is None and name not in replaced]:
        raise NotSaved(f"the check had {', '.join(code)}, which a file cannot hold: give it again")
    return {name: unpacker.unpack(node) for name, node in saved.items() if name not in replaced} | dict(given)


def _filled(value: Any, keys: Keys, state: dict[str, Any]) -> Any:
    """`value` with the saved arrays as its leaves, which are taken out of `state`."""
    found = [leaf.keys for leaf in leaves(keys, value) if tree.path_of(leaf.keys) in state]
    arrays = [state.pop(tree.path_of(inner)) for inner in found]
    return tree.builder(value, keys, {inner: place for place, inner in enumerate(found)})(arrays)


def _sort_of(array: Any) -> str:
    owner = adapters.owner(array)
    return "no array" if owner is None else f"{owner.name} {owner.dtype(array)} {owner.shape(array)}"


def _lend(path: str, member: Member, value: Any, undo: ExitStack) -> None:
    """Put a saved value into the user's object until `undo` closes."""
    adapter = adapters.owner(member.value)
    if adapter is None:
        assert member.store is not None
        undo.callback(member.store.set_module_state(member.module, member.name, value))
        return
    if _sort_of(value) != _sort_of(member.value):
        raise ValueError(f"{path} was saved as {_sort_of(value)}, but here it is {_sort_of(member.value)}")
    undo.callback(adapter.assign, member.value, adapter.dense(member.value))
    adapter.assign(member.value, adapter.dense(value))


def _lend_state(call: Call, state: Mapping[str, Any], undo: ExitStack) -> None:
    """Put the saved values into the call's modules and `params`."""
    roots = {"args": call.args, "kwargs": call.kwargs}
    objects = {leaf.keys: leaf.value for name, root in roots.items() for leaf in tree.leaves(root, (name,))}
    here = dict(members(Parts(call), objects))
    for path, value in state.items():
        if path in here:
            _lend(path, here[path], value, undo)
        elif adapters.owner(value) is not None:
            raise ValueError(f"the saved call had {path}, and this one has none: is f built in the same way?")


def _lend_generators(saved: Mapping[str, Any], unpacker: Unpacker, undo: ExitStack) -> None:
    """Only of the frameworks that are in use here."""
    generators = {store.framework: (store.random_state, store.set_random_state) for store in storages()}
    for name, (get, put) in (generators | {PYTHON: (random.getstate, random.setstate)}).items():
        if name in saved:
            undo.callback(put, get())
            put(unpacker.unpack(saved[name]))


def replay(
    path: str | os.PathLike[str],
    f: Callable[..., Any] | None = None,
    *,
    given: Mapping[str, Any] | None = None,
    device: str | None = None,
    **options: Any,
) -> Report:
    """Check `f` at the inputs that `report.save(path)` stored, with the same options, seed and random state.

    A file holds data only, so code must be given again: `f`, and options such as `grad` or `params`. Other objects,
    such as a module among the arguments, go in `given` by path: `{"args[1]": module}`. Modules and `params` get the
    saved values for the length of the check. `device` moves the inputs. An option of `check` replaces the saved one.
    """
    if callable(path):
        raise TypeError("replay takes the saved file first, and then f")
    saved = snapshot.read(path)
    if f is None:
        raise TypeError(
            f"replay needs f, since a file is never trusted to name code; this one names {saved.function!r}"
        )
    given = {name.replace('"', "'"): value for name, value in (given or {}).items()}
    unpacker = Unpacker(saved.arrays, saved.layouts, given, device)
    with ExitStack() as undo:
        with _reading(path):
            for framework in {layout.framework for layout in saved.layouts}:
                layouts = [layout for layout in saved.layouts if layout.framework == framework]
                undo.enter_context(storage(framework).scope(layouts))
            args = tuple(unpacker.unpack(saved.args))
            if "kwargs" not in options:
                options["kwargs"] = dict(unpacker.unpack(saved.kwargs))
            options = _options(saved.options, unpacker, options)
            state = {where: unpacker.unpack(node) for where, node in saved.state.items()}
            _lend_generators(saved.random, unpacker, undo)
        if unused := sorted(set(given).difference(unpacker.used)):
            raise ValueError(f"given: the saved call has no object at {', '.join(unused)}")
        f, args = _filled(f, ("params",), state), _filled(args, ("args",), state)
        options["kwargs"] = _filled(options["kwargs"], ("kwargs",), state)
        chosen = Options.parse(options)
        _lend_state(chosen.call(f, args), state, undo)
        return check(f, *args, **vars(chosen))
