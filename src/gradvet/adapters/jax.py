"""JAX: arrays, pytrees, and both modes of autodiff."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import jaxpr_as_fun

from ..terms import Native, Vector
from .base import Adapter, Attribute, Branch, Function, Trace, WrongShape, restricted
from .numpy import flat_reals, rounded, shaped

COMPILES = "/jax/core/compile/backend_compile_duration"


def _key(entry: Any) -> Hashable:
    if isinstance(entry, jax.tree_util.GetAttrKey):
        return Attribute(entry.name)
    return entry.idx if isinstance(entry, jax.tree_util.SequenceKey) else getattr(entry, "key", str(entry))


_copy = jax.jit(lambda array: array)  # several times quicker than `device_put`, for NumPy's arrays too


def _on_host(array: Native) -> bool:
    return next(iter(array.sharding.device_set)).platform == "cpu"


def _placed(array: np.ndarray[Any, Any], like: Native) -> Native:
    return jax.device_put(array, like.sharding) if like.committed else _copy(array)


def _watched(function: Function, tracked: list[bool]) -> Function:
    """Notes in `tracked` which outputs carry a derivative: under a transformation, the others are plain arrays."""

    def watched(arrays: list[Native]) -> list[Native]:
        outputs = function(arrays)
        tracked[:] = [isinstance(y, jax.core.Tracer) for y in outputs]
        return outputs

    return watched


class _Staged:
    """Called afresh, a function may compile its scans and loops again for every probe.

    So if its first call compiles anything, it is traced once, and later calls run that trace.
    """

    def __init__(self, eager: Function, compiles: bool | None) -> None:
        self.eager = eager
        self.traced: Callable[..., list[Native]] | None = None
        self._compiles = compiles  # None until the first call shows it

    def __call__(self, arrays: list[Native]) -> list[Native]:
        if self._compiles is None:
            return self._listening(arrays)
        if self._compiles:
            self._compiles = False
            # One that branches on values or leaves JAX cannot be traced. It runs eagerly, as do its own errors.
            with suppress(Exception):
                self.traced = jaxpr_as_fun(jax.make_jaxpr(self.eager)(arrays))
        return self.eager(arrays) if self.traced is None else [jnp.asarray(y) for y in self.traced(*arrays)]

    def _listening(self, arrays: list[Native]) -> list[Native]:
        def listen(event: str, duration: float, **_: object) -> None:
            self._compiles = self._compiles or event == COMPILES

        self._compiles = False
        jax.monitoring.register_event_duration_secs_listener(listen)
        try:
            return self.eager(arrays)
        finally:
            jax.monitoring.unregister_event_duration_listener(listen)


class Jax(Adapter):
    name = "jax"
    differentiates = True
    takes_numpy = True
    conjugates = True
    pulls_again = True
    scopes_float64 = True

    def owns(self, value: object) -> bool:
        return isinstance(value, jax.Array)

    def read(self, array: Native) -> Vector:
        if _on_host(array):
            return flat_reals(array)
        parts = jnp.stack([array.real, array.imag], -1) if jnp.iscomplexobj(array) else array
        return parts.reshape(-1).astype(jnp.promote_types(parts.dtype, jnp.float32))

    def write(self, values: Vector, like: Native) -> Native:
        if isinstance(values, np.ndarray):
            return _placed(shaped(values, like.dtype, like.shape), like)
        if jnp.iscomplexobj(like):
            values = jax.lax.complex(values[0::2], values[1::2])
        return values.astype(like.dtype).reshape(like.shape).copy()

    def rounded(self, values: Vector, like: Native) -> Vector:
        if isinstance(values, np.ndarray):
            return rounded(values, like.dtype)
        return values.astype(jnp.finfo(like.dtype).dtype).astype(values.dtype)

    def cast(self, array: Native, dtype: str) -> Native:
        if not _on_host(array):
            return array.astype(dtype)
        return _placed(np.asarray(array).astype(dtype), array)  # XLA would compile a cast for each shape

    def copies(self, arrays: Sequence[Native]) -> list[Native]:
        """JAX's arrays cannot be overwritten, but a jitted function can donate them, which deletes them."""
        return [_copy(array.astype(array.dtype) if getattr(array, "weak_type", False) else array) for array in arrays]

    def unchanged(self, array: Native, original: Native) -> bool:
        return not array.is_deleted()

    def adopt(self, value: object) -> Native:
        return jnp.asarray(value)

    def moved(self, array: Native, device: str) -> Native:
        platform, _, index = device.partition(":")
        try:
            return jax.device_put(array, jax.devices(platform)[int(index or 0)])
        except (RuntimeError, IndexError) as error:
            raise ValueError(f"JAX has no device {device!r} here") from error

    def wide(self) -> AbstractContextManager[object]:
        return jax.enable_x64(True)

    def split(self, value: object) -> Branch | None:
        if not jax.tree_util.is_tree_node(type(value)):
            return None
        children, structure = jax.tree_util.tree_flatten_with_path(value, is_leaf=lambda child: child is not value)
        return [(_key(path[0]), child) for path, child in children], structure.unflatten

    def stage(self, function: Function, like: Function | None = None) -> Function:
        return _Staged(function, True if isinstance(like, _Staged) and like.traced else None)

    def guarded(self, function: Function, error: Exception) -> Function | None:
        if "Array has been deleted" in str(error):  # the backward pass needs a donated argument; an outer jit keeps it
            return jax.jit(function.eager if isinstance(function, _Staged) else function)
        return function.eager if isinstance(function, _Staged) and function.traced else None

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
        outputs, pullback = jax.vjp(
            restricted(_watched(function, tracked), arrays, active), *(arrays[i] for i in active)
        )

        def pull(cotangents: list[Native]) -> list[Native | None]:
            try:
                return list(pullback(cotangents))
            except ValueError as error:
                if "Custom VJP bwd rule must produce an output with the same" in str(error):
                    raise WrongShape(str(error)) from error
                raise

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
        tracked: list[bool] = []
        of_active = restricted(_watched(function, tracked), arrays, active)
        found = jax.jvp(of_active, [arrays[i] for i in active], tangents)[1]
        return [tangent if carries or nested else None for tangent, carries in zip(found, tracked, strict=True)]

    def zeros(self, like: Native) -> Native:
        return jnp.zeros_like(like)


ADAPTER = Jax
