"""Finds the inputs that a user names by position or by path."""

import operator
import re
from collections.abc import Sequence
from typing import Any

from ..adapters.base import Attribute
from .tree import Keys, path_of

SHOWN = 8  # paths that an error message lists


def _words(text: str) -> list[str]:
    """A path without its punctuation, so that `args[1]["w"]`, `args[1].w` and `args[ 1 ]['w']` are the same."""
    return re.findall(r"""[^\s.\[\]'"]+""", text)


def _words_of(keys: Keys) -> list[str]:
    return [word for key in keys for word in _words(key.name if isinstance(key, Attribute) else str(key))]


def matches(name: Any, known: Sequence[Keys], arity: int, option: str) -> list[int]:
    """The positions in `known` that lie at or under `name`. A parameter may be named without `params`."""
    if isinstance(name, str) and re.fullmatch(r"\s*-?\d+\s*", name):
        name = int(name)
    if isinstance(name, str):
        found = [i for i, keys in enumerate(known) if path_of(keys) == name]
        words = _words(name) if name.count("[") == name.count("]") else []
        for wanted in ([words[0].lower(), *words[1:]], ["params", *words]) if words else ():
            found = found or [i for i, keys in enumerate(known) if _words_of(keys)[: len(wanted)] == wanted]
    elif hasattr(name, "__index__") and not isinstance(name, bool):
        position = operator.index(name)
        found = [i for i, keys in enumerate(known) if keys[:2] == ("args", position + arity * (position < 0))]
    else:
        raise TypeError(f"{option}: expected a position or a path such as \"args[1]['w']\", not {name!r}")
    if not found:
        listed = ", ".join(path_of(keys) for keys in known[:SHOWN]) + (", ..." if len(known) > SHOWN else "")
        raise ValueError(f"{option}: there is no floating-point input at {name!r}; there are: {listed or 'none'}")
    return found


def selection(names: Any, known: Sequence[Keys], arity: int, option: str) -> list[int]:
    """`matches` for one name or several, in the order given."""
    several = hasattr(names, "__iter__") and not isinstance(names, str)
    if several and hasattr(names, "__len__") and not len(names):
        raise ValueError(f"{option} is empty, so there is nothing to check")
    return list(
        dict.fromkeys(i for name in (names if several else [names]) for i in matches(name, known, arity, option))
    )
