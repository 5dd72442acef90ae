"""One run of a function, operator by operator, in terms that no framework owns."""

import os
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ..formats import FORMATS
from ..terms import Vector
from .base import Adapter
from .origins import PACKAGE, is_library


class Label(NamedTuple):
    """`site` is the user's line, if one of theirs made the call. A `custom` derivative is of the user's making."""

    name: str
    site: str | None = None
    custom: bool = False
    forward: str | None = None  # its name in forward mode, if that is another

    def __str__(self) -> str:
        return f"{self.name}, called at {self.site}" if self.site else self.name


class Flow(NamedTuple):
    """A cotangent or a gradient, of the value at that position on the tape. None stands for zero."""

    value: int
    vector: Vector | None


class Cut(NamedTuple):
    """A call whose result carries no gradient, though its argument does."""

    label: Label
    value: int


@dataclass
class Operator:
    """One backward step, which was given `outputs` and made `inputs`. It has no label if it cannot be told apart."""

    label: Label | None
    call: int  # its place in the forward pass, the same whichever inputs are frozen
    outputs: list[Flow] = field(default_factory=list)
    inputs: dict[Hashable, Flow] = field(default_factory=dict)  # by argument
    loose: dict[int, frozenset[Cut]] = field(default_factory=dict)  # arguments with no gradient, and the cuts above
    broken: bool = False  # it raised, or wrote into its cotangent


@dataclass
class Tape:
    """A forward pass fills `values` and `leaves`, and a backward pass `operators`, in the order of the forward one."""

    values: list[Vector] = field(default_factory=list)
    eps: list[float] = field(default_factory=list)
    leaves: dict[int, int] = field(default_factory=dict)  # the value of each active position of the call
    operators: list[Operator] = field(default_factory=list)

    def add(self, values: Vector, dtype: str) -> int:
        self.values.append(values)
        self.eps.append(FORMATS[dtype].eps)
        return len(self.values) - 1


class Recorder(Adapter):
    """An adapter whose `call` and `vjp` leave a `tape` behind. It serves one function.

    Unless it `transposes`, its `jvp` leaves one too, with each value's tangent in the place of the value.
    """

    tape: Tape
    transposes = False  # reverse mode is derived from forward mode, so a fault of the one is a fault of the other


def site(frames: Iterable[tuple[str, int]], framework: str) -> str | None:
    """The innermost of the (file, line) pairs within the checked function that is the user's, or else a library's."""
    found: list[tuple[bool, int, str]] = []
    for file, line in frames:
        if file.startswith(PACKAGE):
            break
        if not file.startswith((framework, "<frozen")):
            found.append((is_library(file), len(found), f"{os.path.basename(file)}:{line}"))
    return min(found)[2] if found else None
