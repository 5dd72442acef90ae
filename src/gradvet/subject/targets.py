"""What `against=` names, and the user's call as it is on another device, in another dtype or in another framework."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import adapters
from ..adapters.base import Adapter
from ..formats import FORMATS, is_complex, spelled_out
from ..terms import Native
from ..vectors import host
from . import tree
from .call import Call, Parts

COMPLEX = {"float64": "complex128", "float32": "complex64", "float16": "complex32"}


@dataclass(frozen=True)
class Target:
    """One of the three is set."""

    name: str
    dtype: str | None = None
    device: str | None = None
    function: Callable[..., Any] | None = None


def _written(against: Any) -> str | None:
    """A dtype or a device as text. Scalar types such as `np.float32` and `jnp.float32` are callable, but are dtypes."""
    if isinstance(against, type):
        scalar = issubclass(against, np.generic | float | int) or isinstance(getattr(against, "dtype", 0), np.dtype)
        return np.dtype(against).name if scalar else None
    if callable(against):
        return None
    if hasattr(against, "platform") and hasattr(against, "id"):
        return f"{against.platform}:{against.id}"
    if isinstance(against, str | np.dtype) or type(against).__name__.lower() in ("dtype", "device"):
        return str(getattr(against, "name", against)).strip().lower()
    raise TypeError(f"against must be a device, a dtype or a callable, not {type(against).__name__}")


def target(against: Any) -> Target:
    """Raises TypeError or ValueError. Whether a device is present shows only when an array is moved there."""
    if (text := _written(against)) is None:
        return Target(Call(against, ()).name, function=against)
    if (name := spelled_out(text)) in FORMATS:
        return Target(name, dtype=FORMATS[name].name)
    if not name or name.startswith(("float", "bfloat", "int", "uint", "bool", "complex")):
        raise ValueError(f"against: {text!r} is not a device, nor one of float64, float32, float16 and bfloat16")
    return Target(text, device=text)


def _cast(array: Native, dtype: str) -> Native:
    adapter = adapters.owner(array)
    assert adapter is not None
    own = adapter.dtype(array)
    if is_complex(own) and dtype not in COMPLEX:
        raise ValueError(f"against: there is no complex form of {dtype}")
    return adapter.cast(array, COMPLEX[dtype] if is_complex(own) else dtype) if own in FORMATS else array


def _moved(array: Native, device: str, framework: Adapter) -> Native:
    return framework.moved(array, device) if framework.owns(array) else array


def _with_arrays(parts: Parts, convert: Callable[[Native], Native]) -> Call:
    """The call with `convert` applied to its arguments. `wrt` keeps to the inputs that `parts` has chosen."""
    f, args, kwargs = parts.rebuilt([slot.array if slot.held else convert(slot.array) for slot in parts.slots])
    return replace(parts.call, f=f, args=args, kwargs=kwargs, wrt=[parts.slots[i].path for i in parts.checked])


def elsewhere(parts: Parts, to: Target) -> Call:
    """The same call on the target's device or in its dtype. Modules are copied."""

    def convert(array: Native) -> Native:
        return _cast(array, to.dtype) if to.dtype else _moved(array, str(to.device), parts.adapter)

    call = _with_arrays(parts, convert)
    if call.params is not None:
        raise TypeError(f"params: arrays that f closes over cannot be taken to {to.name}; pass the module itself as f")
    if (transferred := adapters.transfer(parts.adapter)) is None:
        if any(slot.held for slot in parts.slots):
            raise TypeError(f"against: a {parts.adapter.name} module cannot be taken to {to.name}; give a copy that is")
        return call
    leaves = tree.leaves((call.f, call.args), ("call",), lambda value: adapters.owner(value) is not None)
    build = tree.builder((call.f, call.args), ("call",), {leaf.keys: i for i, leaf in enumerate(leaves)})
    f, args = build([transferred(leaf.value, convert) for leaf in leaves])
    return replace(call, f=f, args=args)


def _translated(array: Native, into: Adapter) -> Native:
    source = adapters.owner(array)
    assert source is not None
    dtype, shape = source.dtype(array), source.shape(array)
    if source is into or not (dtype in FORMATS or dtype.startswith(("int", "uint", "bool"))):
        return array
    values = host(source.read(array)).astype(np.float64)
    if dtype not in FORMATS:  # indices are 64 bits wide wherever a framework insists on a width
        return into.adopt(values.astype("int64" if dtype == "int32" else dtype).reshape(shape))
    shaped = values.view(np.complex128 if is_complex(dtype) else np.float64).reshape(shape)
    return into.cast(into.adopt(shaped), "float32" if (into.name, dtype) == ("numpy", "bfloat16") else dtype)


def instead(parts: Parts, function: Callable[..., Any], framework: Adapter) -> Call:
    """The same arguments, as `framework`'s arrays, given to another function.

    A function with no parameters of its own may close over the first one's, so it is given those.
    """
    call = _with_arrays(parts, lambda array: _translated(array, framework))
    held = {slot.path: slot.array for slot in parts.slots if slot.held and slot.adapter is framework}
    shares = held and not framework.parameters(function)
    return Call(function, call.args, call.kwargs, params=held if shares else None, wrt=None)
