"""Finds the function that a command names, and the framework that it belongs to."""

import dis
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from difflib import get_close_matches
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from ... import adapters

NICKNAMES = {"pytorch": "torch", "tf": "tensorflow", "np": "numpy", "scipy": "numpy"}


def _from_file(path: Path) -> ModuleType:
    """Imported as Python would from its folder, or from above its package, so that its own imports work."""
    if not path.is_file():
        raise ValueError(f"{path} is a folder, not a Python file" if path.is_dir() else f"there is no file {path}")
    root, parts = path.resolve().parent, [path.stem]
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, parts = root.parent, [root.name, *parts]
    sys.path.insert(0, str(root))
    if len(parts) > 1:
        return import_module(".".join(parts).removesuffix(".__init__"))
    name = path.stem
    while name in sys.modules:
        if getattr(sys.modules[name], "__file__", None) == str(path.resolve()):
            return sys.modules[name]
        name += "_"
    if (spec := spec_from_file_location(name, path.resolve())) is None or spec.loader is None:
        raise ValueError(f"{path} is no Python file: its name should end in .py")
    sys.modules[name] = module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _module(source: str) -> ModuleType:
    if source.lower().endswith(".py") or not all(part.isidentifier() for part in source.split(".")):
        return _from_file(Path(source).expanduser())
    sys.path.insert(0, str(Path.cwd()))
    try:
        return import_module(source)
    except ModuleNotFoundError as error:
        if f"{source}.".startswith(f"{error.name}."):
            raise ValueError(f"there is no module {source}") from None
        raise


def _function(value: Any, text: str) -> Callable[..., Any]:
    """A class stands for its `apply` if it has a backward pass of its own, and else for an instance."""
    if inspect.isclass(value):
        apply = getattr(value, "apply", None)
        if hasattr(value, "backward") and inspect.ismethod(apply):  # a module's `apply` is no class method
            return apply
        try:
            value = value()
        except TypeError:
            raise ValueError(f"{text} is a class that needs arguments: name an instance of it") from None
    if not callable(value):
        raise ValueError(f"{text} is a {type(value).__name__}, which cannot be called")
    return value


def load(text: str, home: ModuleType | None = None) -> tuple[Callable[..., Any], ModuleType]:
    """The function at `file.py:name` or `module:name`, with its module. A bare name is looked up in `home`."""
    source, colon, name = (part.strip() for part in text.rpartition(":"))
    if not name or (not source and (colon or home is None)):
        raise ValueError(f"{text!r} names no function: write ops.py:name or package.module:name")
    value = module = _module(source.rstrip(":")) if source or home is None else home
    for part in name.split("."):
        if not hasattr(value, part):
            close = "".join(f": did you mean {c}?" for c in get_close_matches(part, dir(value), 1))
            raise ValueError(f"{source or module.__name__} has no {name!r}{close}")
        value = getattr(value, part)
    return _function(value, text), module


def _origins(values: Iterable[Any]) -> Iterator[str]:
    """The modules that the values are, or that they and their base classes come from."""
    for value in values:
        if isinstance(value, ModuleType):
            yield value.__name__
        else:
            bases = (value if inspect.isclass(value) else type(value)).__mro__
            yield from (str(getattr(item, "__module__", "")) for item in (value, *bases))


def _used(f: Callable[..., Any]) -> Iterator[str]:
    """The modules that `f` comes from, and those that its code refers to or imports."""
    yield from _origins([f, getattr(f, "__self__", None)])
    if inspect.isfunction(inner := inspect.unwrap(f)):
        for step in dis.get_instructions(inner):
            if step.opname == "IMPORT_NAME":
                yield step.argval
            elif step.opname == "LOAD_GLOBAL":
                yield from _origins([inner.__globals__.get(step.argval)])


def framework_of(f: Callable[..., Any], module: ModuleType, asked: str | None) -> str:
    """The name of its adapter. What f itself uses counts first, then its module's imports, then all imports."""
    if asked is not None:
        return NICKNAMES.get(asked, asked)
    imported = [adapter.name for adapter in adapters.loaded()]
    known = {*adapters.BUILT_IN, *imported} - {"numpy"}
    for origins in (_used(f), _origins([module, *vars(module).values()]), imported):
        found = sorted(known.intersection(origin.partition(".")[0] for origin in origins))
        if len(found) > 1:
            raise ValueError(f"the target uses {' and '.join(found)}: choose one with --framework")
        if found:
            return found[0]
    return "numpy"
