"""MLX: arrays, modules, and both modes of autodiff."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import mlx.core as mx
import numpy as np
from mlx.utils import tree_flatten

from ..terms import Native, Vector
from ..vectors import host
from .base import Adapter, Function, State, Trace, restricted
from .numpy import flat_reals
from .reach import reachable


def _module_types() -> tuple[type[Any], ...]:
    return (sys.modules["mlx.nn"].Module,) if "mlx.nn" in sys.modules else ()


@contextmanager
def _filled(arrays: list[Native], values: list[Native], held: Sequence[int]) -> Iterator[list[Native]]:
    """`values` as a function must get them: those that it closes over are put into its own arrays for a while."""
    before = {i: mx.array(arrays[i]) for i in held if values[i] is not arrays[i]}
    try:
        for i in before:
            arrays[i][...] = values[i]
        yield [arrays[i] if i in before else value for i, value in enumerate(values)]
    finally:
        for i, value in before.items():
            arrays[i][...] = value


def _traced(function: Function, arrays: list[Native], active: Sequence[int], held: Sequence[int]) -> Any:
    def run(values: list[Native]) -> list[Native]:
        private = [mx.array(x) if i in active else x for i, x in enumerate(values)]  # `x += 1` would replace a tracer
        with _filled(arrays, private, held) as filled:
            return [mx.array(y) for y in function(filled)]

    return restricted(run, arrays, active)


class MlxState(State):
    """The global generator, and what modules hold: a batch norm replaces its running statistics."""

    def __init__(self, values: Sequence[object]) -> None:
        high, low = mx.random.state[0].tolist()
        self._seed = high << 32 | low  # the seed whose key is the present one
        roots: list[Any] = reachable(values, _module_types()) if _module_types() else []
        self._modules = [(module, dict(module), dict(vars(module))) for root in roots for module in root.modules()]

    def rewind(self) -> None:
        mx.random.seed(self._seed)
        for module, items, attributes in self._modules:
            for place, saved in ((module, items), (vars(module), attributes)):
                dict.clear(place)
                dict.update(place, saved)


class Mlx(Adapter):
    name = "mlx"
    differentiates = True
    takes_numpy = True

    def owns(self, value: object) -> bool:
        return isinstance(value, mx.array)

    def dtype(self, array: Native) -> str:
        return str(array.dtype).removeprefix("mlx.core.")

    def read(self, array: Native) -> Vector:
        return flat_reals(np.array(array.astype(mx.float32) if array.dtype == mx.bfloat16 else array))

    def write(self, values: Vector, like: Native) -> Native:
        if like.dtype == mx.complex64:
            return mx.array(host(values).astype(np.float32).view(np.complex64).reshape(like.shape))
        if like.dtype == mx.float64:
            return mx.array(host(values).astype(np.float64).reshape(like.shape), mx.float64)
        return mx.array(host(values).astype(np.float32).reshape(like.shape)).astype(like.dtype)

    def cast(self, array: Native, dtype: str) -> Native:
        return array.astype(getattr(mx, dtype))

    def copies(self, arrays: Sequence[Native]) -> list[Native]:
        return [mx.array(array) for array in arrays]

    def unchanged(self, array: Native, original: Native) -> bool:
        return bool(mx.array_equal(array, original, equal_nan=True))

    def adopt(self, value: object) -> Native:
        return mx.array(np.asarray(value))

    def parameters(self, value: object) -> dict[str, Native]:
        module: Any = getattr(value, "__self__", value)
        return dict(tree_flatten(module.trainable_parameters())) if isinstance(module, _module_types()) else {}

    def assign(self, array: Native, values: Native) -> None:
        if values.dtype != array.dtype:
            raise TypeError(f"an array of {array.dtype} cannot hold {values.dtype}")
        array[...] = values
        mx.eval(array)  # or each assignment would lengthen its lazy graph

    def state(self, values: Sequence[object], held: Sequence[Native]) -> State:
        return MlxState(values)

    def vjp(
        self,
        function: Function,
        arrays: list[Native],
        active: Sequence[int],
        held: Sequence[int],
        *,
        nested: bool = False,
    ) -> Trace:
        """MLX runs both passes in one call, so the outputs are there only after `pull`."""

        def pull(cotangents: list[Native]) -> list[Native | None]:
            primals = self.copies([arrays[i] for i in active])
            outputs, gradients = mx.vjp(_traced(function, arrays, active, held), primals, cotangents)
            trace.outputs[:], trace.tracked[:] = outputs, [True] * len(outputs)
            return list(gradients)

        trace = Trace([], [], pull)
        return trace

    def jvp(
        self,
        function: Function,
        arrays: list[Native],
        active: Sequence[int],
        held: Sequence[int],
        tangents: list[Native],
        *,
        nested: bool = False,
    ) -> list[Native | None]:
        primals = self.copies([arrays[i] for i in active])
        return list(mx.jvp(_traced(function, arrays, active, held), primals, tangents)[1])

    def zeros(self, like: Native) -> Native:
        return mx.zeros_like(like)


ADAPTER = Mlx
