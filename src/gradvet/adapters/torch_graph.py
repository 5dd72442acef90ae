"""PyTorch's operators: the graph's nodes, grouped by the values seen between them, with hooks for the gradients."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.autograd.function import BackwardCFunction

from ..terms import Native, Vector
from .base import Function, Trace
from .tape import Flow, Label, Operator, Recorder, Tape
from .torch import Torch
from .torch_calls import Calls, changed, is_tracked

Node = Any


def _edge(node: Node, number: int) -> Hashable:
    return id(node.variable) if node.name().endswith("AccumulateGrad") else (node, number)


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


def _operator(nodes: list[Node], seen: Calls) -> Operator:
    """A node that no call was seen to make, such as a C++ extension's, has a name and no line."""
    calls = list({id(call): call for node in nodes if (call := seen.makers.get(node))}.values())
    custom = any(isinstance(node, BackwardCFunction) for node in nodes)
    if not calls:
        alone = len(nodes) == 1 and (custom or "CppNode" in nodes[0].name())
        return Operator(Label(nodes[0].name(), custom=True) if alone else None, -1)
    label = calls[0].label if len(calls) == 1 and seen.rewritten.isdisjoint(calls[0].sources) else None
    if label is not None and custom and len(nodes) > 1:
        label = None
    elif label is not None and not label.custom and len(nodes) == 1:
        label = Label(f"{label.name} ({nodes[0].name()})", label.site, custom, forward=label.name)
    return Operator(label, calls[0].number, loose={k: cuts for call in calls for k, cuts in call.loose.items()})


class TorchRecorder(Torch, Recorder):
    def _vector(self, tensor: Native) -> Vector:
        """A copy of the entries as they are now."""
        return self.read(tensor.detach().clone() if tensor.layout == torch.strided else tensor.detach().to_dense())

    def _tangent(self, tensor: Native) -> Vector:
        tangent = forward_ad.unpack_dual(tensor).tangent
        return self._vector(torch.zeros_like(tensor) if tangent is None else tangent)

    def _taped(self, function: Function, active: Sequence[int], vector: Callable[[Native], Vector]) -> Function:
        def run(arrays: list[Native]) -> list[Native]:
            self.tape = Tape()
            self._seen = Calls(self.tape, vector)
            self.tape.leaves = {position: self._seen.value(arrays[position]) for position in active}
            with self._seen.watching():
                outputs = function(arrays)
            self._results = [self._seen.begin(None, y) for y in outputs]
            return outputs

        return run

    def call(
        self, function: Function, arrays: list[Native], active: Sequence[int], held: Sequence[int]
    ) -> list[Native]:
        return super().call(self._taped(function, active, self._vector), arrays, active, held)

    def jvp(self, function: Function, arrays: list[Native], active: Sequence[int], *more: Any, **options: Any) -> Any:
        return super().jvp(self._taped(function, active, self._tangent), arrays, active, *more, **options)

    def vjp(self, function: Function, arrays: list[Native], active: Sequence[int], *more: Any, **options: Any) -> Trace:
        trace = super().vjp(self._taped(function, active, self._vector), arrays, active, *more, **options)
        return replace(trace, pull=partial(self._pull, trace))

    def _pull(self, trace: Trace, cotangents: list[Native]) -> list[Native | None]:
        roots = [y.grad_fn for y in trace.outputs if is_tracked(y) and y.grad_fn is not None]
        operators = self.tape.operators
        with ExitStack() as hooks:
            for nodes in _groups(roots, self._seen.edges):
                operators.append(_operator(nodes, self._seen))
                for place, node in enumerate(nodes):
                    before, after = self._hooks(node, place, operators[-1])
                    hooks.enter_context(node.register_prehook(before))
                    hooks.enter_context(node.register_hook(after))
            for result, cotangent in zip(self._results, cotangents, strict=True):
                flows = [Flow(value, self._vector(cotangent)) for value in result.loose]
                operators.append(Operator(None, result.number, flows, loose=result.loose))
            operators.sort(key=lambda operator: operator.call)
            return trace.pull(cotangents)

    def _hooks(self, node: Node, place: int, operator: Operator) -> tuple[Callable[..., None], Callable[..., None]]:
        """A node that starts and does not end has raised."""
        edges, given, was_broken = self._seen.edges, [], []

        def vectors(tensors: Sequence[Native | None]) -> list[Vector | None]:
            return [None if tensor is None else self._vector(tensor) for tensor in tensors]

        def before(cotangents: Sequence[Native | None]) -> None:
            given.extend(vectors(cotangents))
            operator.outputs += [Flow(edges[node, i], u) for i, u in enumerate(given) if (node, i) in edges]
            was_broken.append(operator.broken)
            operator.broken = True

        def after(gradients: Sequence[Native | None], cotangents: Sequence[Native | None]) -> None:
            pairs = zip(vectors(cotangents), given, strict=True)
            operator.broken = any(was_broken) or any(changed(now, u) for now, u in pairs if u is not None)
            for i, ((source, number), g) in enumerate(zip(node.next_functions, vectors(gradients), strict=True)):
                if source is not None and (edge := _edge(source, number)) in edges:
                    operator.inputs[place, i] = Flow(edges[edge], g)

        return before, after


RECORDER = TorchRecorder
