"""Watches a forward pass in PyTorch: the value on each edge of the graph, and the call that made each node."""

import os
import sys
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import numpy as np
import torch
from torch.autograd.function import BackwardCFunction
from torch.overrides import TorchFunctionMode

from ..formats import FORMATS
from ..terms import Native, Vector
from .tape import Cut, Flow, Label, Operator, Tape, site

FRAMEWORK = os.path.dirname(torch.__file__) + os.sep
APPLY, BACKWARD = torch.autograd.Function.apply.__func__.__code__, BackwardCFunction.apply.__code__
ESCAPES = {"item", "tolist", "numpy", "__float__", "__complex__", "__array__"}  # their results are not tensors
VIEWS = {"data", "T", "mT", "H", "mH", "real", "imag"}  # the attributes that are operators
WHOLE_GRAPHS = {"grad", "backward"}  # they run other operators, which no mode sees


def _site(frame: FrameType | None) -> str | None:
    frames = []
    while frame is not None:
        frames.append((frame.f_code.co_filename, frame.f_lineno))
        frame = frame.f_back
    return site(frames, FRAMEWORK)


def _dtype(tensor: Native) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def _is_host_float(value: Any) -> bool:
    return isinstance(value, float | np.floating) or (isinstance(value, np.ndarray) and value.dtype.kind == "f")


def _floats(value: Any) -> Iterator[Any]:
    """The floating tensors and numbers among a call's arguments or results."""
    if isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _floats(item)
    elif _is_host_float(value) or (isinstance(value, torch.Tensor) and _dtype(value) in FORMATS):
        yield value


def is_tracked(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.requires_grad


def changed(now: Vector, before: Vector) -> bool:
    return bool(((now != before) & (before == before)).any())


@dataclass
class Call:
    label: Label | None
    number: int
    sources: list[int] = field(default_factory=list)  # the values of the arguments that carry a gradient
    loose: dict[int, frozenset[Cut]] = field(default_factory=dict)


class Calls(TorchFunctionMode):
    """`vector` copies what is to be taped of a tensor. An edge is a node and its output's number, or a leaf's id."""

    def __init__(self, tape: Tape, vector: Callable[[Native], Vector]) -> None:
        super().__init__()
        self._tape, self._vector = tape, vector
        self.edges: dict[Hashable, int] = {}
        self.makers: dict[Any, Call] = {}  # by node
        self.rewritten: set[int] = set()  # values that were changed behind the graph's back
        self._cuts: dict[int, frozenset[Cut]] = {}  # by the id of a tensor that carries no gradient
        self._escapes: frozenset[Cut] = frozenset()
        self._alive: list[Native] = []  # so that no id is used again
        self._open: list[Call | None] = []  # the operators that are running, whose insides do not count
        self._count = 0

    def _note(self, value: Any) -> int:
        if _is_host_float(value):
            return self._tape.add(np.array(value, float).reshape(-1), "float64")
        return self._tape.add(self._vector(value), _dtype(value))

    def value(self, tensor: Native) -> int:
        """The place on the tape of a tensor that carries a gradient."""
        edge = id(tensor) if tensor.grad_fn is None else (tensor.grad_fn, tensor.output_nr)
        if edge not in self.edges:
            self.edges[edge] = self._note(tensor)
            self._alive += [tensor] * tensor.is_leaf
        elif changed(self._vector(tensor), self._tape.values[self.edges[edge]]):
            self.rewritten.add(self.edges[edge])
        return self.edges[edge]

    def begin(self, label: Label | None, arguments: Any) -> Call:
        self._count += 1
        call = Call(label, self._count)
        for value in _floats(arguments):
            if is_tracked(value):
                call.sources.append(self.value(value))
            else:
                call.loose[self._note(value)] = self._cuts.get(id(value), frozenset()) | self._escapes
        return call

    def _end(self, call: Call, results: Any, escapes: bool = False) -> None:
        above, cut = frozenset().union(*call.loose.values()), call.label and call.label._replace(custom=True)
        if escapes:
            self._escapes |= above | {Cut(cut, value) for value in call.sources if cut}
            return
        for tensor in _floats(results):
            if is_tracked(tensor):
                for made in (tensor, tensor._base):  # writing into a view gives its base a new node too
                    if made is not None and made.grad_fn and (made.grad_fn, made.output_nr) not in self.edges:
                        self.makers[made.grad_fn] = call
                        self.value(made)
            elif isinstance(tensor, torch.Tensor):
                own = {Cut(cut, self._note(tensor))} if call.sources and cut else set()
                self._cuts[id(tensor)] = above | own
                self._alive.append(tensor)

    def _taped_hook(self, call: Call, hook: Callable[[Native], Native]) -> Callable[[Native], Native]:
        """A tensor's hook is the backward pass of an operator that changes nothing."""
        self._tape.operators.append(operator := Operator(call.label and call.label._replace(custom=True), call.number))

        def taped(cotangent: Native) -> Native:
            operator.outputs = [Flow(call.sources[0], self._vector(cotangent))]
            result = hook(cotangent)
            operator.inputs = {0: Flow(call.sources[0], self._vector(cotangent if result is None else result))}
            return result

        return taped

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_attribute = func.__name__ == "__get__"
        name = getattr(func.__self__, "__name__", "") if is_attribute else func.__name__
        if self._open or name in WHOLE_GRAPHS or (is_attribute and name not in VIEWS):
            return func(*args, **kwargs or {})
        self._open.append(None)
        try:
            label = Label(name if torch.is_grad_enabled() else f"{name} under no_grad", _site(sys._getframe(1)))
            call = self.begin(label, (args, kwargs))
            if name == "register_hook" and call.sources:
                args = (args[0], self._taped_hook(call, args[1]))
            result = func(*args, **kwargs or {})
            self._end(call, args[0] if name == "__setitem__" else result, name in ESCAPES)
            return result
        finally:
            self._open.pop()

    def _custom(self, frame: FrameType) -> Call:
        """A Function's forward pass, or its backward pass where that is a part of the function."""
        given = frame.f_locals
        if frame.f_code is APPLY:
            name = given["cls"].__name__
            label = Label(f"{name}Backward", _site(frame), custom=True, forward=f"{name}.jvp")
            return self.begin(label, (given["args"], given["kwargs"]))
        maker = self.makers.get(given["self"])
        return self.begin(maker.label if maker else None, given["args"])

    def _profile(self, frame: FrameType, event: str, result: Any) -> None:
        """No mode is told of a custom Function, but a profiler is."""
        if frame.f_code is not APPLY and frame.f_code is not BACKWARD:
            return
        if event == "call":
            self._open.append(None)
            if len(self._open) == 1:
                self._open[0] = self._custom(frame)
        elif event == "return":
            if (call := self._open[-1]) is not None:
                self._end(call, result)
            self._open.pop()

    @contextmanager
    def watching(self) -> Iterator[None]:
        with ExitStack() as undo:
            if "torch._dynamo" in sys.modules:  # compiled code would be compiled again, with this mode in it
                undo.enter_context(torch.compiler.set_stance("force_eager"))
            undo.enter_context(self)
            if sys.getprofile() is None:  # a user's profiler cannot be put back
                undo.callback(sys.setprofile, None)
                sys.setprofile(self._profile)
            yield
