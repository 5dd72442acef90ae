"""NumPy: arrays and scalars, with hand-written derivatives."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..terms import Native, Vector
from ..vectors import host
from .base import Adapter, State

_NAMES: dict[np.dtype[np.generic], str] = {}  # `dtype.name` is computed in Python on each use


def flat_reals(array: Native) -> Vector:
    """`Adapter.read` for anything that NumPy can view."""
    flat = np.ascontiguousarray(array).reshape(-1)
    if flat.dtype.kind == "c":
        flat = flat.view(flat.real.dtype)
    narrow = flat.dtype.itemsize <= 4 and flat.dtype.kind not in "iub"
    return flat.astype(np.float32 if narrow else np.float64, copy=False)


def shaped(values: Vector, dtype: np.dtype[np.generic], shape: tuple[int, ...]) -> Native:
    """The inverse of `flat_reals`, as a new NumPy array."""
    if dtype.kind == "c":
        return host(values).astype(np.finfo(dtype).dtype).view(dtype).reshape(shape)  # type: ignore[type-var]
    return host(values).astype(dtype).reshape(shape)


def rounded(values: Vector, dtype: np.dtype[np.generic]) -> Vector:
    real = np.finfo(dtype).dtype if dtype.kind == "c" else dtype  # type: ignore[type-var]
    return values.astype(real, copy=False).astype(values.dtype, copy=False)


def _is_strided(array: Native) -> bool:
    return type(array) is np.ndarray and not array.flags.c_contiguous and array.dtype.kind in "fc"


def _with_strides(values: Native, like: Native) -> Native:
    """A copy of `values` that lies in memory as `like` does, unless entries that differ would then overlap."""
    reach = [stride * (size - 1) for size, stride in zip(like.shape, like.strides, strict=True)]
    start = -sum(step for step in reach if step < 0)
    memory = np.zeros(sum(map(abs, reach)) + like.itemsize, np.uint8)
    copy = np.ndarray(like.shape, like.dtype, memory, start, like.strides)
    copy[...] = values
    return copy if np.array_equal(copy, values, equal_nan=True) else np.array(values, order="C")


class Generators(State):
    """NumPy's global generator, and those among the arguments."""

    def __init__(self, values: Sequence[object]) -> None:
        self._global = self._state()
        self._modern = [(v, v.bit_generator.state) for v in values if isinstance(v, np.random.Generator)]
        self._legacy = [(v, v.get_state()) for v in values if isinstance(v, np.random.RandomState)]

    @staticmethod
    def _state() -> dict[str, Any]:
        """With lists for arrays, which compare plainly and are quicker to set."""
        state = np.random.get_state(legacy=False)
        return state | {"state": {key: np.asarray(value).tolist() for key, value in state["state"].items()}}

    def drawn(self) -> bool:
        return bool(self._modern or self._legacy) or self._state() != self._global

    def rewind(self) -> None:
        np.random.set_state(self._global)
        for generator, state in self._modern:
            generator.bit_generator.state = state
        for legacy, old_state in self._legacy:
            legacy.set_state(old_state)


class NumPy(Adapter):
    name = "numpy"
    generators = (np.random.Generator, np.random.RandomState)
    strided = True

    def owns(self, value: object) -> bool:
        return isinstance(value, np.ndarray | np.generic)

    def dtype(self, array: Native) -> str:
        return _NAMES.get(array.dtype) or _NAMES.setdefault(array.dtype, array.dtype.name)

    def read(self, array: Native) -> Vector:
        return flat_reals(array)

    def write(self, values: Vector, like: Native) -> Native:
        array = shaped(values, like.dtype, like.shape)
        if isinstance(like, np.generic):
            return array[()]
        if type(like) is not np.ndarray:  # a subclass, such as a masked array or a matrix, has a meaning of its own
            wrapped = like.copy()
            np.asarray(wrapped)[...] = array
            return wrapped
        return _with_strides(array, like) if _is_strided(like) else array

    def write_each(self, rows: Vector, like: Native) -> Iterable[Native]:
        if type(like) is not np.ndarray or like.dtype.kind == "c" or not like.ndim or not like.flags.c_contiguous:
            return super().write_each(rows, like)
        return rows.astype(like.dtype, copy=False).reshape(-1, *like.shape)

    def rounded(self, values: Vector, like: Native) -> Vector:
        return rounded(values, like.dtype)

    def cast(self, array: Native, dtype: str) -> Native:
        return array.astype(dtype)

    def copies(self, arrays: Sequence[Native]) -> list[Native]:
        return [_with_strides(a, a) if _is_strided(a) else a.copy() for a in arrays]

    def dense(self, array: Native) -> Native:
        return array.copy(order="C")

    def unchanged(self, array: Native, original: Native) -> bool:
        return np.array_equal(array, original) or (array.shape, array.tobytes()) == (original.shape, original.tobytes())

    def adopt(self, value: object) -> Native:
        return np.asarray(value)[()] if isinstance(value, int | float | complex) else np.asarray(value)

    def assign(self, array: Native, values: Native) -> None:
        if not array.flags.writeable:
            raise ValueError("params: an array is read-only, so it cannot be perturbed in place")
        array[...] = values

    def state(self, values: Sequence[object], held: Sequence[Native]) -> State:
        return Generators(values)

    def laid_out(self, array: Native, layout: str) -> Native:
        memory = np.zeros((*array.shape[::-1], 2), array.dtype)
        if layout == "broadcast":
            memory.flat[0] = array.flat[0]
            return np.broadcast_to(memory.reshape(-1)[:1], array.shape)
        memory[..., 0] = array.T
        return memory[..., 0].T


ADAPTER = NumPy
