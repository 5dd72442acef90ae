"""PyTorch's operators: a function mode sees the values, and hooks on the graph's nodes see the gradients."""

import os
import sys
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from types import FrameType
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from ..formats import FORMATS
from ..terms import Native, Vector
from .base import Function, Trace
from .tape import Cut, Flow, Label, Operator, Recorder, Tape, site
from .torch import Torch

FRAMEWORK = os.path.dirname(torch.__file__) + os.sep
APPLY = torch.autograd.Function.apply.__func__.__code__
ESCAPES = {"item", "tolist", "numpy", "__float__", "__complex__", "__array__"}  # their results are not tensors
WHOLE_GRAPHS = {"grad", "backward"}  # they run other operators, unseen
Node = Any


def _frames(frame: FrameType | None) -> Iterator[tuple[str, int]]:
    while frame is not None:
        yield frame.f_code.co_filename, frame.f_lineno
        frame = frame.f_back


def _floats(value: Any) -> Iterator[Any]:
    """The floating tensors and numbers among a call's arguments or results."""
    if isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _floats(item)
    elif isinstance(value, float) or (isinstance(value, torch.Tensor) and str(value.dtype)[6:] in FORMATS):
        yield value


def _is_tracked(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.requires_grad


def _edge(node: Node, number: int) -> Hashable:
    return id(node.variable) if node.name().endswith("AccumulateGrad") else (node, number)


@dataclass
class _Call:
    label: Label | None
    number: int
    sources: list[int]  # the values of the arguments that carry a gradient
    loose: dict[int, frozenset[Cut]] = field(default_factory=dict)


class _Forward(TorchFunctionMode):
    """Notes the value on each edge of the graph, and the call that made each node."""

    def __init__(self, recorder: "TorchRecorder") -> None:
        super().__init__()
        self._recorder = recorder
        self.edges: dict[Hashable, int] = {}
        self.calls: dict[Node, _Call] = {}
        self.rewritten: set[int] = set()  # values that were changed behind the graph's back
        self._cuts: dict[int, frozenset[Cut]] = {}  # by the id of a tensor that carries no gradient
        self._escapes: frozenset[Cut] = frozenset()
        self._alive: list[Native] = []  # so that no id is used again
        self._open: list[_Call | None] = []  # custom Functions that are running, whose insides do not count
        self._count = 0

    def _note(self, value: Any) -> int:
        if isinstance(value, float):
            return self._recorder.tape.add(np.array([value]), "float64")
        return self._recorder.tape.add(self._recorder.vector(value), self._recorder.dtype(value))

    def value(self, tensor: Native) -> int:
        """The place on the tape of a tensor that carries a gradient."""
        edge = id(tensor) if tensor.grad_fn is None else (tensor.grad_fn, tensor.output_nr)
        if edge not in self.edges:
            self.edges[edge] = self._note(tensor)
            self._alive += [tensor] * tensor.is_leaf
        else:
            now, before = self._recorder.vector(tensor), self._recorder.tape.values[self.edges[edge]]
            if bool(((now != before) & (before == before)).any()):
                self.rewritten.add(self.edges[edge])
        return self.edges[edge]

    def begin(self, label: Label | None, arguments: Any) -> _Call:
        self._count += 1
        call = _Call(label, self._count, [])
        for value in _floats(arguments):
            if _is_tracked(value):
                call.sources.append(self.value(value))
            else:
                call.loose[self._note(value)] = self._cuts.get(id(value), frozenset()) | self._escapes
        return call

    def _end(self, call: _Call, results: Any, escapes: bool = False) -> None:
        above = frozenset().union(*call.loose.values())
        if escapes:
            self._escapes |= above | {Cut(call.label, value) for value in call.sources if call.label}
            return
        for tensor in _floats(results):
            if _is_tracked(tensor):
                for made in (tensor, tensor._base):  # writing into a view gives its base a new node too
                    if made is not None and made.grad_fn and (made.grad_fn, made.output_nr) not in self.edges:
                        self.calls[made.grad_fn] = call
                        self.value(made)
            elif not isinstance(tensor, float):
                own = {Cut(call.label, self._note(tensor))} if call.sources and call.label else set()
                self._cuts[id(tensor)] = above | own
                self._alive.append(tensor)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        name = func.__self__.__name__ if name == "__get__" else name
        if self._open or (func.__name__ == "__get__" and name not in ("data", "T", "mT", "H", "mH", "real", "imag")):
            return func(*args, **kwargs or {})
        self._open.append(None)
        try:
            shown = name if torch.is_grad_enabled() else f"{name} under no_grad"
            label = None if name in WHOLE_GRAPHS else Label(shown, site(_frames(sys._getframe(1)), FRAMEWORK))
            call = self.begin(label, (args, kwargs))
            result = func(*args, **kwargs or {})
            self._end(call, args[0] if name == "__setitem__" else result, name in ESCAPES)
            return result
        finally:
            self._open.pop()

    def profile(self, frame: FrameType, event: str, result: Any) -> None:
        """No mode is told of `Function.apply`, but a profiler is."""
        if frame.f_code is not APPLY:
            return
        if event == "call":
            self._open.append(None)
            if len(self._open) == 1:
                label = Label(frame.f_locals["cls"].__name__, site(_frames(frame), FRAMEWORK), custom=True)
                self._open[0] = self.begin(label, (frame.f_locals["args"], frame.f_locals["kwargs"]))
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
                sys.setprofile(self.profile)
            yield


def _groups(roots: list[Node], edges: dict[Hashable, int]) -> list[list[Node]]:
    """The graph's nodes, joined wherever the value between two was not seen."""
    parents: dict[Node, Node] = {node: node for node in roots}

    def root(node: Node) -> Node:
        while parents[node] is not node:
            node = parents[node]
        return node

    pending = list(parents)
    while pending:
        node = pending.pop()
        for source, number in node.next_functions:
            if source is not None and isinstance(edge := _edge(source, number), tuple):
                if source not in parents:
                    parents[source] = source
                    pending.append(source)
                if edge not in edges:
                    parents[root(source)] = root(node)
    groups = defaultdict(list)
    for node in parents:
        groups[root(node)].append(node)
    return list(groups.values())


def _operator(nodes: list[Node], forward: _Forward) -> Operator:
    calls = list({id(call): call for node in nodes if (call := forward.calls.get(node))}.values())
    custom = [node for node in nodes if isinstance(node, torch.autograd.function.BackwardCFunction)]
    if not calls:
        return Operator(Label(nodes[0].name(), custom=True) if len(nodes) == 1 else None, -1)
    label = calls[0].label if len(calls) == 1 and forward.rewritten.isdisjoint(calls[0].sources) else None
    if label is not None and len(nodes) == 1:
        name = nodes[0].name() if label.custom else f"{label.name} ({nodes[0].name()})"
        label = Label(name, label.site, bool(custom))
    elif label is not None and custom:
        label = None
    return Operator(label, calls[0].number, loose={k: cuts for call in calls for k, cuts in call.loose.items()})


class TorchRecorder(Torch, Recorder):
    def vector(self, tensor: Native) -> Vector:
        """A copy of the entries as they are now."""
        return self.read(tensor.detach().clone() if tensor.layout == torch.strided else tensor.detach().to_dense())

    def _taped(self, function: Function, active: Sequence[int]) -> Function:
        def run(arrays: list[Native]) -> list[Native]:
            self.tape, self._forward = Tape(), _Forward(self)
            self.tape.leaves = {position: self._forward.value(arrays[position]) for position in active}
            with self._forward.watching():
                outputs = function(arrays)
            self._results = [self._forward.begin(None, y) for y in outputs]
            return outputs

        return run

    def call(
        self, function: Function, arrays: list[Native], active: Sequence[int], held: Sequence[int]
    ) -> list[Native]:
        return super().call(self._taped(function, active), arrays, active, held)

    def vjp(self, function: Function, arrays: list[Native], active: Sequence[int], *more: Any, **options: Any) -> Trace:
        trace = super().vjp(self._taped(function, active), arrays, active, *more, **options)
        return replace(trace, pull=partial(self._pull, trace))

    def _pull(self, trace: Trace, cotangents: list[Native]) -> list[Native | None]:
        roots = [y.grad_fn for y in trace.outputs if _is_tracked(y) and y.grad_fn is not None]
        operators = self.tape.operators
        with ExitStack() as hooks:
            for nodes in _groups(roots, self._forward.edges):
                operators.append(_operator(nodes, self._forward))
                for place, node in enumerate(nodes):
                    before, after = self._hooks(node, place, operators[-1])
                    hooks.enter_context(node.register_prehook(before))
                    hooks.enter_context(node.register_hook(after))
            for result, cotangent in zip(self._results, cotangents, strict=True):
                flows = [Flow(value, self.vector(cotangent)) for value in result.loose]
                operators.append(Operator(None, result.number, flows, loose=result.loose))
            operators.sort(key=lambda operator: operator.call)
            return trace.pull(cotangents)

    def _hooks(self, node: Node, place: int, operator: Operator) -> tuple[Callable[..., None], Callable[..., None]]:
        """A node that starts and does not end has raised."""
        edges, given, was_broken = self._forward.edges, [], []

        def vectors(tensors: Sequence[Native | None]) -> list[Vector | None]:
            return [None if tensor is None else self.vector(tensor) for tensor in tensors]

        def before(cotangents: Sequence[Native | None]) -> None:
            given.extend(vectors(cotangents))
            operator.outputs += [Flow(edges[node, i], u) for i, u in enumerate(given) if (node, i) in edges]
            was_broken.append(operator.broken)
            operator.broken = True

        def after(gradients: Sequence[Native | None], cotangents: Sequence[Native | None]) -> None:
            pairs = zip(given, vectors(cotangents), strict=True)
            operator.broken = any(was_broken) or any(((a != b) & (a == a)).any() for a, b in pairs if a is not None)
            for i, ((source, number), g) in enumerate(zip(node.next_functions, vectors(gradients), strict=True)):
                if source is not None and (edge := _edge(source, number)) in edges:
                    operator.inputs[place, i] = Flow(edges[edge], g)

        return before, after


RECORDER = TorchRecorder
