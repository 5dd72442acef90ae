"""What an audit needs from a framework: a list of its operators, and calls of each."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Protocol

# How the frameworks say that an operator lacks a dtype, a mode or an order.
LACKING = re.compile(
    r"not (yet |currently )?(implemented|supported)|(do(es)? not|doesn't) support|unsupported|does not work for", re.I
)


class Unsupported(Exception):
    """The operator makes no claim to work in this dtype, mode or order."""


@dataclass(frozen=True)
class Sample:
    """One call of an operator. `label` lets a reader make it again."""

    f: Callable[..., Any]
    args: tuple[Any, ...]
    label: str
    domain: Any = None


class Catalog(Protocol):
    """A module named after its framework."""

    VERSION: str

    def names(self) -> Sequence[str]: ...

    def samples(self, name: str, device: str, dtype: str, mode: str, order: int, seed: int) -> Sequence[Sample]:
        """The same ones for the same seed, an ordinary one first. Raises Unsupported."""


def catalog(framework: str) -> Catalog:
    """Imports the framework."""
    return import_module(f".{framework}_catalog", __package__)


def is_lacking(error: Exception) -> bool:
    return isinstance(error, Unsupported | NotImplementedError) or LACKING.search(str(error)) is not None
