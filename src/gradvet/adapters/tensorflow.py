"""TensorFlow: tensors, variables, Keras layers, and both modes of autodiff."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import record

from ..terms import Native, Vector
from .base import Adapter, Attribute, Branch, Function, State, Trace
from .numpy import flat_reals, rounded, shaped
from .tensorflow_state import TensorFlowState, keras_types, plain, variables_of


def _dense(value: Native) -> Native:
    """Variables and IndexedSlices as tensors."""
    return None if value is None else tf.convert_to_tensor(plain(value))


def _like(values: Native, like: Native) -> Native:
    """A new array on the device of `like`, which is a variable if that is one."""
    like = plain(like)
    with tf.device(like.device):
        return tf.Variable(values, trainable=like.trainable) if isinstance(like, tf.Variable) else tf.identity(values)


def _require_weights(module: Any) -> None:
    """A Keras layer with a `build` of its own makes its weights in its first call."""
    if isinstance(module, keras_types("Layer")) and not module.built:
        for layer in module._flatten_layers():
            if not layer.built and not getattr(layer.build, "_is_default", False):
                raise ValueError(f"the layer {layer.name!r} has no weights yet: call it once before the check")


class TensorFlow(Adapter):
    name = "tensorflow"
    differentiates = True
    takes_numpy = True

    def owns(self, value: object) -> bool:
        return isinstance(value, (tf.Tensor, tf.Variable, *keras_types("Variable")))

    def dtype(self, array: Native) -> str:
        return str(plain(array).dtype.name)

    def read(self, array: Native) -> Vector:
        return flat_reals(_dense(array).numpy())

    def write(self, values: Vector, like: Native) -> Native:
        return _like(shaped(values, np.dtype(plain(like).dtype.as_numpy_dtype), self.shape(like)), like)

    def rounded(self, values: Vector, like: Native) -> Vector:
        return rounded(values, np.dtype(plain(like).dtype.as_numpy_dtype))

    def cast(self, array: Native, dtype: str) -> Native:
        return _like(tf.cast(_dense(array), dtype), array)

    def copies(self, arrays: Sequence[Native]) -> list[Native]:
        return [_like(_dense(array), array) for array in arrays]

    def dense(self, array: Native) -> Native:
        return tf.stop_gradient(_dense(array))

    def unchanged(self, array: Native, original: Native) -> bool:
        if isinstance(array, tf.Tensor):
            return True
        return np.asarray(_dense(array)).tobytes() == np.asarray(_dense(original)).tobytes()

    def adopt(self, value: object) -> Native:
        return tf.constant(value)

    def moved(self, array: Native, device: str) -> Native:
        kind, _, index = device.upper().replace("CUDA", "GPU").lstrip("/").partition(":")
        names = [d.name for d in tf.config.list_logical_devices(kind) if d.name.endswith(f":{index or 0}")]
        if not names:
            raise ValueError(f"TensorFlow has no device {device!r} here")
        with tf.device(names[0]):
            return tf.identity(_dense(array))

    def split(self, value: object) -> Branch | None:
        """A sparse or ragged tensor is a container of its stored values."""
        if isinstance(value, tf.SparseTensor | tf.RaggedTensor):
            return [(Attribute("values"), value.values)], lambda new: value.with_values(new[0])
        return None

    def parameters(self, value: object) -> dict[str, Native]:
        module = getattr(value, "__self__", value)
        if not isinstance(module, (tf.Module, *keras_types("Layer"))):
            return {}
        _require_weights(module)
        named: dict[str, Native] = {}
        for variable in variables_of(module, "trainable_variables"):
            name = getattr(variable, "path", variable.name.removesuffix(":0"))
            named[f"{name}_{len(named)}" if name in named else name] = plain(variable)
        return named

    def assign(self, array: Native, values: Native) -> None:
        if isinstance(array, tf.Tensor):
            raise TypeError("params: a tf.Tensor cannot be changed in place; pass it as an argument, or use a variable")
        plain(array).assign(_dense(values), read_value=False)

    def state(self, values: Sequence[object], held: Sequence[Native]) -> State:
        return TensorFlowState(values, held)

    def call(
        self, function: Function, arrays: list[Native], active: Sequence[int], held: Sequence[int]
    ) -> list[Native]:
        return [_dense(y) if self.owns(y) else y for y in function(arrays)]

    def vjp(
        self,
        function: Function,
        arrays: list[Native],
        active: Sequence[int],
        held: Sequence[int],
        *,
        nested: bool = False,
    ) -> Trace:
        sources = [plain(arrays[i]) for i in active]
        with tf.GradientTape() as tape:
            tape.watch(sources)
            outputs = [_dense(y) for y in function(arrays)]
            tracked = [bool(record.should_record_backprop([y])) for y in outputs]

        def pull(cotangents: list[Native]) -> list[Native | None]:
            return [_dense(g) for g in tape.gradient(outputs, sources, [_dense(u) for u in cotangents])]

        return Trace(outputs, tracked, pull)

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
        with tf.autodiff.ForwardAccumulator([plain(arrays[i]) for i in active], list(map(_dense, tangents))) as forward:
            outputs = [_dense(y) for y in function(arrays)]
        return [_dense(forward.jvp(y)) for y in outputs]

    def zeros(self, like: Native) -> Native:
        return tf.zeros_like(_dense(like))


ADAPTER = TensorFlow
