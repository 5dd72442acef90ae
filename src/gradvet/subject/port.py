"""Where one array lies in a flat vector."""

import math
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from .. import adapters
from ..formats import FORMATS, is_complex
from ..terms import Native, Vector
from .tree import Keys, path_of


class Port:
    """One checked input, or one output. A complex entry takes two places, its real part first."""

    def __init__(self, keys: Keys, like: Native, start: int) -> None:
        adapter = adapters.owner(like)
        assert adapter is not None
        self.keys = keys
        self._hash = hash(keys)
        self.like = like
        self.adapter = adapter
        self.dtype = adapter.dtype(like)
        self.format = FORMATS[self.dtype]
        self.shape = adapter.shape(like)
        self.parts = 2 if is_complex(self.dtype) else 1
        self.size = math.prod(self.shape) * self.parts
        self.span = slice(start, start + self.size)

    def __eq__(self, other: object) -> bool:
        """The same input is one port in every form of a subject, such as the one in float64."""
        return self is other or (isinstance(other, Port) and self.keys == other.keys)

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def path(self) -> str:
        return path_of(self.keys)

    @property
    def real_shape(self) -> tuple[int, ...]:
        return (*self.shape, 2) if self.parts == 2 else self.shape

    def write(self, values: Vector) -> Native:
        return self.adapter.write(values, self.like)

    def index(self, place: int) -> tuple[int, ...]:
        """The array's index for a place in its part of the vector."""
        return tuple(int(i) for i in np.unravel_index(place // self.parts, self.shape))

    def within(self, span: slice) -> slice:
        """This port's places, counted from the start of `span`."""
        return slice(self.span.start - span.start, self.span.stop - span.start)


def ports(arrays: Iterable[tuple[Keys, Native]]) -> list[Port]:
    """Ports that lie end to end."""
    laid: list[Port] = []
    for keys, like in arrays:
        laid.append(Port(keys, like, laid[-1].span.stop if laid else 0))
    return laid
