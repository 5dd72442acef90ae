"""What saving a failure needs from a framework: its arrays and its small objects as plain data, and back."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from ..formats import FORMATS, is_complex
from ..terms import Native
from ..vectors import host
from . import loaded, named
from .base import Adapter
from .numpy import flat_reals

SPECIAL = {"numpy": "numpy_storage", "torch": "torch_storage", "jax": "jax_storage"}  # others get the base class


@dataclass(frozen=True)
class Layout:
    """All of an array but its values. `strides` and `offset` count entries."""

    framework: str
    dtype: str
    strides: tuple[int, ...] | None = None
    offset: int = 0
    device: str = "cpu"
    flags: list[str] = field(default_factory=list)


def in_memory(values: Any, layout: Layout) -> tuple[Any, int]:
    """Flat memory in which `values` lie at the layout's strides, and the place of their first entry."""
    assert layout.strides is not None
    reach = [stride * (size - 1) for size, stride in zip(values.shape, layout.strides, strict=True)]
    start = layout.offset - sum(step for step in reach if step < 0)
    memory = np.zeros(layout.offset + sum(map(abs, reach)) + 1, values.dtype)
    view_of(memory, start, values.shape, layout.strides)[...] = values
    return memory, start


def view_of(memory: Any, start: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
    """NumPy refuses a view that reaches outside `memory`."""
    size = memory.itemsize
    return np.ndarray(shape, memory.dtype, memory.view(np.uint8), start * size, [stride * size for stride in strides])


class Storage:
    """Works for any adapter that has `adopt`. Subclasses add layouts, generators and modules."""

    def __init__(self, adapter: Adapter) -> None:
        self.adapter = adapter
        self.framework = adapter.name

    def values(self, array: Native) -> Any:
        """A copy in a dtype of NumPy's own that holds every value exactly: bfloat16 becomes float32."""
        dtype = self.adapter.dtype(array)
        if dtype not in FORMATS:
            values = np.array(array, order="C")
            if values.dtype.hasobject or values.dtype.names:
                raise TypeError("an array of objects or records")
            return values.astype(np.float32) if values.dtype.kind == "V" else values
        flat = np.array(host(self.adapter.read(array)))
        return (flat.view(f"c{2 * flat.itemsize}") if is_complex(dtype) else flat).reshape(self.adapter.shape(array))

    def layout(self, array: Native) -> Layout:
        return Layout(self.framework, self.adapter.dtype(array))

    def array(self, values: Any, layout: Layout) -> Native:
        """The inverse of `values` and `layout`."""
        array = self.adapter.cast(self.adapter.adopt(values), layout.dtype)
        if layout.dtype in FORMATS:  # `adopt` may narrow to the framework's default dtype
            array = self.adapter.write(flat_reals(values), array)
        return self.adapter.moved(array, layout.device)

    def scope(self, layouts: list[Layout]) -> AbstractContextManager[object]:
        """In which such arrays can be made and used."""
        return nullcontext()

    def described(self, value: object) -> tuple[str, Any] | None:
        """One of the framework's small objects, such as a dtype or a generator, as a name and storable data."""
        return None

    def made(self, name: str, data: Any) -> object:
        """The inverse of `described`."""
        raise ValueError(f"{self.framework} has no object of the sort {name!r}")

    def random_state(self) -> Any:
        """Storable data for `set_random_state`: the state of the global generator, if there is one."""
        return None

    def set_random_state(self, state: Any) -> None:
        pass

    def module_state(self, value: object) -> dict[str, Any]:
        """By name, all that a stateful module's result depends on, as storable data. Empty for anything else."""
        return {}

    def set_module_state(self, module: Any, name: str, value: Any) -> Callable[[], object]:
        """Set one item of `module_state` that is no array. The function returned puts it back."""
        raise NotImplementedError


@cache
def storage(framework: str) -> Storage:
    """Imports the framework. Raises ValueError if gradvet has no adapter of that name."""
    if framework in SPECIAL:
        return import_module(f".{SPECIAL[framework]}", __package__).STORAGE(named(framework))
    return Storage(next((adapter for adapter in loaded() if adapter.name == framework), None) or named(framework))
