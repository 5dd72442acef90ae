"""Everything that a call can change beside its arguments, across all the frameworks in use."""

import random
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from .. import adapters
from ..adapters.base import State
from ..adapters.numpy import Generators
from ..adapters.reach import reachable
from ..terms import Native

NEAR = 2  # references from the function to a generator of its own: a method, its object, and an attribute


class World(State):
    """Rewinding after each call makes every call draw the same random numbers, and leaves the user's as they were."""

    def __init__(self, values: Sequence[object], held: Sequence[Native]) -> None:
        self._generators = [(v, v.getstate()) for v in values if type(v) is random.Random]
        self._global = random.getstate()
        self._frameworks: list[State] | None = None
        self._parts = [a.state(values, [array for array in held if a.owns(array)]) for a in adapters.loaded()]
        # The function's own generators run on, since the user may mean them to, and are put back at the end.
        kinds = tuple(kind for adapter in adapters.loaded() for kind in adapter.generators)
        enclosed = reachable(values[:1], (random.Random, *kinds), NEAR)
        self._enclosed = World([None, *enclosed], ()) if enclosed else None

    @contextmanager
    def watch(self) -> Iterator[None]:
        with ExitStack() as stack:
            for part in self._parts:
                stack.enter_context(part.watch())
            yield

    def rewind(self) -> None:
        random.setstate(self._global)
        for generator, state in self._generators:
            generator.setstate(state)
        for part in self._parts:
            part.rewind()

    def learn(self) -> None:
        """After the first call, before it is undone: note whether it drew from Python's or NumPy's generators."""
        drew = self._generators or random.getstate() != self._global
        if not drew and not any(part.drawn() for part in self._parts if isinstance(part, Generators)):
            self._frameworks = [part for part in self._parts if not isinstance(part, Generators)]

    def rewind_call(self) -> None:
        """`rewind`, less the generators that the function does not use: those take longer than a small function."""
        if self._frameworks is None:
            self.rewind()
        for part in self._frameworks or ():
            part.rewind()

    def close(self) -> None:
        if self._enclosed is not None:
            self._enclosed.close()
        self.rewind()
        for part in self._parts:
            part.close()

    @contextmanager
    def widened(self) -> Iterator[None]:
        with ExitStack() as stack:
            for part in self._parts:
                stack.enter_context(part.widened())
            yield
