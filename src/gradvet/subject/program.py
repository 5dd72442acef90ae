"""A function of a list of the framework's arrays, which can be run and differentiated with no lasting effect."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

from .. import adapters
from ..adapters.base import Adapter, Function, Trace
from ..budget import Budget, OutOfTime
from ..formats import widest
from ..terms import Native
from .call import Slot
from .handwritten import Handwritten
from .state import World

T = TypeVar("T")
Changes = Mapping[int, Native]
"""New arrays, by position. Every other position keeps its value."""


def copies(slots: Sequence[Slot], arrays: Sequence[Native]) -> list[Native]:
    """Private copies of one array per slot, whichever frameworks they belong to."""
    result = list(arrays)
    for adapter in {slot.adapter for slot in slots}:
        positions = [i for i, slot in enumerate(slots) if slot.adapter is adapter]
        for position, copy in zip(positions, adapter.copies([arrays[i] for i in positions]), strict=True):
            result[position] = copy
    return result


@dataclass
class Program:
    """`function` maps one array per slot to the floating outputs. `values` holds each slot's value at the point.

    The function never sees `values`, nor the user's own arrays unless it closes over them.
    """

    adapter: Adapter
    function: Function
    slots: list[Slot]
    values: list[Native]
    checked: list[int]
    state: World
    budget: Budget
    rules: Handwritten | None = None
    packed: Callable[[list[Native]], Any] = tuple  # puts one array per output into the containers that f returns
    output_paths: list[str] = field(default_factory=list)
    scope: Callable[[], AbstractContextManager[object]] = nullcontext  # in which its arrays can be made
    wide: bool = False
    inner: tuple[str, ...] = ()  # the modes of the derivatives that the function itself takes, the innermost first
    overwrites: bool = True  # until a call has shown that it leaves its inputs alone
    staged_like: Function | None = None  # the staged form of the program that this one widens
    _staged: Function | None = field(default=None, init=False)
    _trace: Trace | None = field(default=None, init=False)  # the forward pass at the given point
    _guarding: bool = field(default=False, init=False)  # a derivative is being taken
    _spare: dict[int, Native] = field(default_factory=dict, init=False)  # the copies that the last call was given

    @cached_property
    def held(self) -> list[int]:
        return [i for i, slot in enumerate(self.slots) if slot.held]

    @property
    def order(self) -> int:
        return len(self.inner) + 1

    @property
    def portable(self) -> bool:
        """Whether the gradient can be had at other points. One that was given as a value cannot."""
        return self.rules is None or self.rules.portable

    def _arrays(self, changes: Changes) -> list[Native]:
        """Those of one call. What does not change is copied anew, unless the function leaves its inputs alone."""
        arrays = [slot.array if slot.held else changes.get(i) for i, slot in enumerate(self.slots)]
        kept = [i for i, array in enumerate(arrays) if array is None]
        anew = self.overwrites or self._guarding
        if kept and (anew or not all(i in self._spare for i in kept)):
            fresh = copies([self.slots[i] for i in kept], [self.values[i] for i in kept])
            self._spare = ({} if anew else self._spare) | dict(zip(kept, fresh, strict=True))
        for i in kept:
            arrays[i] = self._spare[i]
        return arrays

    def attempt(self, action: Callable[[list[Native]], T], changes: Changes) -> T:
        """`action(arrays)` with `changes` in effect, as one evaluation. Whatever it does is undone."""
        self.budget.spend()
        try:
            if not self.wide and not self.held:
                return action(self._arrays(changes))
            with self._prepared(changes):
                return action(self._arrays(changes))
        finally:
            self.state.rewind_call()

    @contextmanager
    def _prepared(self, changes: Changes) -> Iterator[None]:
        """Puts what the function closes over in the program's precision and at the changed point, for one call."""
        with ExitStack() as undo:
            if self.wide:
                undo.enter_context(self.scope())
                undo.enter_context(self.state.widened())
            for position in self.held:
                slot = self.slots[position]
                if position in changes or self.overwrites or self._guarding:
                    undo.callback(slot.adapter.assign, slot.array, self.values[position])
                if position in changes:
                    slot.adapter.assign(slot.array, changes[position])
            yield

    def _watched(self, action: Callable[[list[Native]], T]) -> Callable[[list[Native]], tuple[T, bool]]:
        """`action` at the given point, and whether it wrote into an array."""

        def watched(arrays: list[Native]) -> tuple[T, bool]:
            result = action(list(arrays))
            self.state.learn()
            triples = zip(self.slots, arrays, self.values, strict=True)
            return result, not all(slot.adapter.unchanged(now, before) for slot, now, before in triples)

        return watched

    def _call(self, arrays: list[Native]) -> list[Native]:
        function = self._staged or self.function
        return function(arrays) if self.rules else self.adapter.call(function, arrays, self.checked, self.held)

    def start(self, read: Callable[[list[Native]], T]) -> T:
        """The first call, at the given point. It learns what the function writes to, and what state it uses."""
        with nullcontext() if self.wide else self.state.watch():
            self._staged = self.adapter.stage(self.function, self.staged_like) if self.rules is None else None
            result, self.overwrites = self._adapting(self._watched(lambda arrays: read(self._call(arrays))), {})
        return result

    def _adapting(self, action: Callable[[list[Native]], T], changes: Changes) -> T:
        """`attempt`, and once more if the framework's error calls for another form of the function."""
        try:
            return self.attempt(action, changes)
        except Exception as error:
            if (guarded := self.adapter.guarded(self._staged or self.function, error)) is None:
                raise
            self.function, self._staged, self._trace = guarded, None, None
        return self.attempt(action, changes)

    def runs_frozen(self, active: Sequence[int]) -> bool:
        """Whether the forward pass works with only these inputs active. One that calls autodiff itself may not."""
        try:
            self._on_own_copies(lambda arrays: self.adapter.call(self.function, arrays, active, self.held), {})
        except OutOfTime:
            raise
        except Exception:
            return False
        return True

    def run(self, changes: Changes, read: Callable[[list[Native]], T]) -> T:
        """`read(outputs)`, called before anything is undone: an output may be a view of an input."""
        return self.attempt(lambda arrays: read(self._call(arrays)), changes)

    def run_each(self, position: int, arrays: Iterable[Native], store: Callable[[int, list[Native]], None]) -> None:
        """`store(count, outputs)` for each of `arrays` in one slot, if the function has a value there.

        This is `run` with less to do for each call. It needs a function that closes over no input and writes to none.
        """
        given = self._arrays({position: self.values[position]})
        spend, call, rewind = self.budget.spend, self._call, self.state.rewind_call
        for count, given[position] in enumerate(arrays):
            spend()
            try:
                store(count, call(given.copy()))
            except (OutOfTime, MemoryError):
                raise
            except Exception:
                continue
            finally:
                rewind()

    def pull(
        self,
        changes: Changes,
        cotangents: list[Native],
        active: Sequence[int],
        read: Callable[[Mapping[int, Native | None], list[bool], list[Native] | None], T],
        *,
        inspect: bool = False,
    ) -> T:
        """`read(gradients by position, which outputs carry one, the outputs if they are to be `inspect`ed)`."""

        def backward(arrays: list[Native]) -> T:
            if self.rules is not None:
                outputs = self._before_rule(arrays, keep=inspect)
                return read(self.rules.pull(arrays, active, cotangents, self.packed), [True] * len(cotangents), outputs)
            reusable = self.adapter.pulls_again and not changes and list(active) == self.checked
            trace = self._trace if reusable else None
            trace = trace or self.adapter.vjp(self._staged or self.function, arrays, active, self.held)
            self._trace = trace if reusable else self._trace
            return read(dict(zip(active, trace.pull(cotangents), strict=True)), trace.tracked, trace.outputs)

        return self._on_own_copies(backward, changes)

    def push(self, changes: Changes, tangents: list[Native], read: Callable[[list[Native | None]], T]) -> T:
        """`read(the outputs' tangents)`, for one tangent per checked input."""

        def forward(arrays: list[Native]) -> T:
            if self.rules is not None:
                self._before_rule(arrays)
                return read(self.rules.push(arrays, self.checked, tangents))
            function, nested = self._staged or self.function, "forward" in self.inner
            return read(self.adapter.jvp(function, arrays, self.checked, self.held, tangents, nested=nested))

        return self._on_own_copies(forward, changes)

    def _before_rule(self, arrays: list[Native], *, keep: bool = False) -> list[Native] | None:
        """Run the function at the same point first, since a rule may read what it cached, as a layer's does."""
        if self.rules is None or self.rules.paired or not self.rules.portable:
            return None
        self.budget.spend()
        if self.overwrites:
            triples = zip(self.slots, arrays, copies(self.slots, arrays), strict=True)
            arrays = [array if slot.held else copy for slot, array, copy in triples]
        outputs = self.function(arrays)
        self.state.rewind()
        return [(adapters.owner(y) or self.adapter).dense(y) for y in outputs] if keep else None

    def _on_own_copies(self, action: Callable[[list[Native]], T], changes: Changes) -> T:
        """A derivative's code may write into the inputs where the function does not, as kernels do to save memory."""
        self._guarding = True
        try:
            return self._adapting(action, changes)
        finally:
            self._guarding, self._spare = False, {}
            self.state.rewind()

    def aliased(self) -> "Program | None":
        """The function that gets one array wherever the user gave the same one, or None if there is no such array."""
        first: dict[int, int] = {}
        source = {i: first.setdefault(id(self.slots[i].array), i) for i in self.checked if not self.slots[i].held}
        if len(first) == len(source) or self.rules is not None:
            return None

        def function(arrays: list[Native]) -> list[Native]:
            return self.function([arrays[source.get(i, i)] for i in range(len(arrays))])

        return replace(
            self, function=function, checked=[i for i in self.checked if source.get(i, i) == i], overwrites=True
        )

    def widened(self) -> "Program":
        """The same function, with every floating array in double precision."""
        with self.adapter.wide():
            values = [
                slot.adapter.cast(value, widest(slot.dtype)) if slot.floating else value
                for slot, value in zip(self.slots, self.values, strict=True)
            ]
        return replace(
            self, values=values, scope=self.adapter.wide, wide=True, overwrites=True, staged_like=self._staged
        )

    def derivative(self, mode: str, seeds: list[Native]) -> "Program":
        """The function (x, seeds) -> J(x)ᵀ·seeds, or J(x)·seeds in forward mode. Checking it checks one order more."""
        count, held, checked, adapter = len(self.slots), self.held, self.checked, self.adapter

        def function(arrays: list[Native]) -> list[Native]:
            inputs, given = arrays[:count], arrays[count:]
            if mode == "forward":
                found = adapter.jvp(self.function, inputs, checked, held, given, nested=True)
                return [t for t in found if t is not None]
            gradients = adapter.vjp(self.function, inputs, checked, held, nested=True).pull(given)
            return [adapter.zeros(inputs[i]) if g is None else g for i, g in zip(checked, gradients, strict=True)]

        root = ("tangent" if mode == "forward" else "cotangent") + (str(self.order) if self.order > 1 else "")
        extra = [Slot((root, i), seed, adapters.owner(seed) or adapter) for i, seed in enumerate(seeds)]
        paths = self.output_paths if mode == "forward" else [self.slots[i].path for i in checked]
        return replace(
            self,
            function=function,
            slots=self.slots + extra,
            values=self.values + seeds,
            checked=checked + [count + i for i, slot in enumerate(extra) if 0 not in slot.shape],
            output_paths=[f"the derivative for {path}" for path in paths],
            inner=(*self.inner, mode),
            overwrites=True,
        )
