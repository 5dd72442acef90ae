"""HIPS autograd: functions of NumPy arrays and numbers, in both modes."""

import os
import sys
from collections.abc import Callable, Sequence
from types import FrameType

import autograd
import numpy as np
from autograd.builtins import tuple as traced_tuple
from autograd.extend import Box, defjvp, defvjp, primitive

from ..terms import Native
from .base import Function, State, Trace, WrongShape, restricted
from .numpy import NumPy

FRAMEWORK = os.path.dirname(autograd.__file__) + os.sep


@primitive  # type: ignore[untyped-decorator]
def _entry(x: Native) -> Native:
    """The identity. Its backward pass sees a gradient's shape before autograd broadcasts it."""
    return x


def _shaped_like(x: Native, gradient: Native) -> Native:
    if (found := getattr(gradient, "shape", ())) != x.shape:
        raise WrongShape(f"a gradient has the shape {found}, where {x.shape} is needed")
    return gradient


defvjp(_entry, lambda _, x: lambda gradient: _shaped_like(x, gradient))
defjvp(_entry, "same")


class Autograd(NumPy):
    """Its arrays are NumPy's, except for the boxes around them while it differentiates."""

    name = "autograd"
    differentiates = True
    takes_numpy = True
    conjugates = True

    def owns(self, value: object) -> bool:
        return isinstance(value, Box) and hasattr(value, "dtype")

    def used_by(self, run: Callable[[], object]) -> bool:
        """Its primitives return plain arrays, so only watching the call tells them from NumPy's."""
        if sys.getprofile() is not None:  # a user's profiler cannot be put back
            return True
        files = set()

        def note(frame: FrameType, *_: object) -> None:
            files.add(frame.f_code.co_filename)

        sys.setprofile(note)
        try:
            run()
        finally:
            sys.setprofile(None)
        return any(file.startswith(FRAMEWORK) for file in files)

    def state(self, values: Sequence[object], held: Sequence[Native]) -> State:
        return State()

    def vjp(
        self,
        function: Function,
        arrays: list[Native],
        active: Sequence[int],
        held: Sequence[int],
        *,
        nested: bool = False,
    ) -> Trace:
        tracked: list[bool] = []

        def run(xs: Sequence[Native]) -> Sequence[Native]:
            outputs = restricted(function, arrays, active)(*map(_entry, xs))
            tracked.extend(isinstance(y, Box) for y in outputs)
            return traced_tuple(outputs)

        pull, outputs = autograd.make_vjp(run)(traced_tuple([arrays[i] for i in active]))
        return Trace(list(outputs), tracked, lambda cotangents: _arrays(pull(traced_tuple(cotangents))))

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
        push = autograd.make_jvp(lambda xs: traced_tuple(restricted(function, arrays, active)(*xs)))
        return _arrays(push(traced_tuple([arrays[i] for i in active]))(traced_tuple(tangents))[1])


def _arrays(values: Sequence[Native]) -> list[Native | None]:
    return [value if isinstance(value, Box) else np.asarray(value) for value in values]


ADAPTER = Autograd
