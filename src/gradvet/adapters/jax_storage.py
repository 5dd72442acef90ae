"""Saves JAX's arrays: typed keys, weak types and 64-bit values among them."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..terms import Native
from .storage import Layout, Storage

WIDE = ("float64", "complex128", "int64", "uint64")


def _is_key(array: Native) -> bool:
    return jnp.issubdtype(array.dtype, jax.dtypes.prng_key)


class JaxStorage(Storage):
    def values(self, array: Native) -> Any:
        return np.array(jax.random.key_data(array)) if _is_key(array) else super().values(array)

    def layout(self, array: Native) -> Layout:
        device = min(device.platform for device in array.devices())
        if _is_key(array):
            return Layout(self.framework, str(jax.random.key_impl(array)), device=device, flags=["key"])
        flags = ["weak"] * array.weak_type + ["x64"] * jax.config.jax_enable_x64
        return Layout(self.framework, array.dtype.name, device=device, flags=flags)

    def array(self, values: Any, layout: Layout) -> Native:
        if "key" in layout.flags:
            return self.adapter.moved(jax.random.wrap_key_data(jnp.asarray(values), impl=layout.dtype), layout.device)
        if "weak" in layout.flags and values.ndim == 0:
            return jnp.asarray(values.item())
        return super().array(values, layout)

    def scope(self, layouts: list[Layout]) -> AbstractContextManager[object]:
        wide = any(layout.dtype in WIDE or "x64" in layout.flags for layout in layouts)
        return self.adapter.wide() if wide else nullcontext()

    def described(self, value: object) -> tuple[str, Any] | None:
        return ("type", np.dtype(value).name) if isinstance(value, type(jnp.float32)) else None

    def made(self, name: str, data: Any) -> object:
        return getattr(jnp, jnp.dtype(data).name)


STORAGE = JaxStorage
