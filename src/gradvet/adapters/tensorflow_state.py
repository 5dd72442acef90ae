"""TensorFlow's state around a call: variables, Keras's seeds, and the generators behind `tf.random`."""

import random
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context

from ..terms import Native
from .base import State
from .reach import reachable

KERAS_GLOBALS = "keras.src.backend.common.global_state"
KERAS_SEEDS = "global_seed_generator"  # the attribute there that `keras.random` draws on, when it is given no seed


def keras_types(*names: str) -> tuple[type[Any], ...]:
    """Keras's classes of those names, if it is in use and runs on TensorFlow."""
    backend = sys.modules.get("keras.src.backend")
    if backend is None or backend.backend() != "tensorflow":
        return ()
    return tuple(getattr(sys.modules["keras"], name) for name in names)


def plain(value: Native) -> Native:
    """The tf.Variable inside a Keras variable. Anything else stays as it is."""
    return value._value if not isinstance(value, tf.Tensor) and isinstance(value, keras_types("Variable")) else value


def variables_of(module: Any, which: str = "variables") -> list[Native]:
    """A tf.Module does not list the variables of the Keras layers that it holds."""
    layers = reachable([module], keras_types("Layer"))
    return [variable for owner in dict.fromkeys([module, *layers]) for variable in getattr(owner, which)]


class _Seeds:
    """An eager random operator takes a seed from the context's generator, and then counts its calls in a cached kernel.

    `tf.random.set_seed` would replay it too, but nothing public reads the state back.
    """

    def __init__(self) -> None:
        self._context = context.context()
        self._seed = self._context._seed
        if self._seed is None:  # a tf.function keeps the seed that it is traced with, so that must be unforeseeable
            self._context._seed, self._context._rng = random.SystemRandom().getrandbits(31), random.Random(0)
        self._state = self._context._rng.getstate()

    def rewind(self) -> None:
        if self._context._rng.getstate() != self._state:
            self._context.clear_kernel_cache()
            self._context._rng.setstate(self._state)

    def close(self) -> None:
        self._context._seed = self._seed


class TensorFlowState(State):
    def __init__(self, values: Sequence[object], held: Sequence[Native]) -> None:
        self._keras = sys.modules[KERAS_GLOBALS] if keras_types("Layer") else None
        self._generator = self._keras and self._keras.get_global_attribute(KERAS_SEEDS)
        roots = [*values, self._generator]
        if context.context()._context_handle is not None:  # making a variable would start TensorFlow's devices
            with suppress(RuntimeError):  # there is no global generator, and determinism forbids making one
                roots.append(tf.random.get_global_generator())
        single = (tf.Variable, *keras_types("Variable"))
        found = reachable(roots, (*single, tf.Module, *keras_types("Layer")))
        variables = [plain(v) for item in found for v in ([item] if isinstance(item, single) else variables_of(item))]
        distinct = {id(v): v for v in variables if v is not None}
        for variable in held:  # the program restores these itself
            distinct.pop(id(plain(variable)), None)
        self._variables = [(variable, np.asarray(variable.numpy())) for variable in distinct.values()]
        self._seeds = _Seeds()

    def rewind(self) -> None:
        self._seeds.rewind()
        if self._keras is not None:
            self._keras.set_global_attribute(KERAS_SEEDS, self._generator)
        for variable, saved in self._variables:
            if np.asarray(variable.numpy()).tobytes() != saved.tobytes():
                variable.assign(saved, read_value=False)

    def close(self) -> None:
        self._seeds.close()
