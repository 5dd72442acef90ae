"""Copies of PyTorch's modules on another device or in another dtype."""

import copy
from collections.abc import Callable
from typing import Any

from ..terms import Native
from .torch_state import module_of


def transferred(value: Any, convert: Callable[[Native], Native]) -> Any:
    """A deep copy of a module, or of its method, with `convert` applied to its tensors. Anything else as it is."""
    if module_of(value) is None:
        return value
    value = copy.deepcopy(value)
    for tensor in (*module_of(value).parameters(), *module_of(value).buffers()):
        tensor.grad = None
        tensor.data = convert(tensor.data)
    return value
