"""Finds the stateful objects that a function refers to, for frameworks that cannot say what a call used."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from types import CodeType, FunctionType, MethodType, ModuleType

MOST_STEPS = 6  # references followed in a row: a lambda, its helper, an object, a list, and some to spare
MOST_OBJECTS = 2000  # looked at in all, which takes a few milliseconds
MOST_ITEMS = 200  # of one container: a longer one holds data, not layers


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _referred(value: object) -> Iterator[object]:
    if isinstance(value, FunctionType):
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # the cell is empty
                yield cell.cell_contents
        yield from (value.__globals__[name] for name in _names(value.__code__) if name in value.__globals__)
        yield from (value.__defaults__, value.__kwdefaults__)
    elif isinstance(value, MethodType):
        yield from (value.__self__, value.__func__)
    elif isinstance(value, partial):
        yield from (value.func, value.args, value.keywords)
    elif isinstance(value, dict | list | tuple):
        yield from islice(value.values() if isinstance(value, dict) else value, MOST_ITEMS)
    if not isinstance(value, type | ModuleType) and type(value).__dictoffset__:
        yield from islice(object.__getattribute__(value, "__dict__").values(), MOST_ITEMS)


def reachable(roots: Iterable[object], kinds: tuple[type, ...], most_steps: int = MOST_STEPS) -> list[object]:
    """The instances of `kinds` among the roots, and in their closures, globals, attributes and items."""
    pending, found = deque((root, 0) for root in roots), []
    seen: set[int] = set()
    while pending and len(seen) < MOST_OBJECTS:
        value, steps = pending.popleft()
        if id(value) in seen or type(value) in (int, float, bool, str, type(None)):
            continue
        seen.add(id(value))
        if issubclass(type(value), kinds):
            found.append(value)
        elif steps < most_steps:
            with suppress(AttributeError, TypeError):  # proxies, such as wrapt's, keep their attributes elsewhere
                pending.extend((inner, steps + 1) for inner in _referred(value))
    return found
