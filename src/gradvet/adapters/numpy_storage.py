"""Saves NumPy's arrays with their strides, and its dtypes and generators."""

from typing import Any

import numpy as np

from ..terms import Native
from .storage import Layout, Storage, in_memory, view_of

BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


def _bits(state: dict[str, Any]) -> Any:
    bits = {name: getattr(np.random, name) for name in BIT_GENERATORS}[state["bit_generator"]]()
    bits.state = state
    return bits


class NumPyStorage(Storage):
    def values(self, array: Native) -> Any:
        return super().values(array) if array.dtype.kind not in "fc" else np.array(array, order="C")

    def layout(self, array: Native) -> Layout:
        numeric = array.dtype.kind not in "SU"
        plain = not numeric or array.flags.c_contiguous or any(stride % array.itemsize for stride in array.strides)
        strides = None if plain else tuple(stride // array.itemsize for stride in array.strides)
        dtype = array.dtype.name if numeric else array.dtype.str
        return Layout(self.framework, dtype, strides, flags=["scalar"] * isinstance(array, np.generic))

    def array(self, values: Any, layout: Layout) -> Native:
        values = values.astype(layout.dtype)
        if layout.strides is not None:
            return view_of(*in_memory(values, layout), values.shape, layout.strides)
        return values[()] if "scalar" in layout.flags else values

    def described(self, value: object) -> tuple[str, Any] | None:
        if isinstance(value, np.dtype):
            return "dtype", value.name
        if isinstance(value, type) and value in np.sctypeDict.values():
            return "type", np.dtype(value).name
        if isinstance(value, np.random.Generator) and type(value.bit_generator).__name__ in BIT_GENERATORS:
            return "Generator", value.bit_generator.state
        return ("RandomState", value.get_state(legacy=False)) if isinstance(value, np.random.RandomState) else None

    def made(self, name: str, data: Any) -> object:
        if name in ("dtype", "type"):
            return np.dtype(data) if name == "dtype" else np.dtype(data).type
        if name == "Generator":
            return np.random.Generator(_bits(data))
        legacy = np.random.RandomState(_bits(data))
        legacy.set_state(data)
        return legacy

    def random_state(self) -> Any:
        return np.random.get_state(legacy=False)

    def set_random_state(self, state: Any) -> None:
        np.random.set_state(state)


STORAGE = NumPyStorage
