"""The `indices` option: which entries of each input it selects."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ..measure.cells import Host
from ..subject.opening import Opened
from ..subject.port import Port
from .entries import listed, per_input


def _flat(indices: Any, port: Port) -> Host:
    """Row-major entry numbers. A tuple with an item for each axis is one index, as in NumPy."""
    count, axes = port.size // port.parts, len(port.shape)
    if isinstance(indices, slice):
        return np.arange(count)[indices]
    if isinstance(indices, tuple) and len(indices) == axes and not any(type(i) in (tuple, list) for i in indices):
        return np.arange(count).reshape(port.shape)[tuple(map(listed, indices))].reshape(-1)
    indices = listed(indices)
    if np.asarray(indices, object).shape == port.shape and np.asarray(indices).dtype == bool:
        return np.flatnonzero(indices)
    found = []
    for item in indices if isinstance(indices, Collection) else [indices]:
        index = np.asarray(listed(item))
        if (index.size and index.dtype.kind not in "iu") or index.shape not in ((), (axes,)):
            raise IndexError(f"{item!r} is neither a flat index nor one with {axes} whole numbers")
        sizes = np.array(port.shape if index.ndim else count, np.intp)
        if ((index < -sizes) | (index >= sizes)).any():
            raise IndexError(f"{item!r} is out of range")
        found.append(
            np.ravel_multi_index(tuple(index % sizes), port.shape) if index.size > 1 else (index % sizes).sum()
        )
    return np.array(found, np.intp)


def _is_per_input(indices: Any, ports: list[Port], arity: int) -> bool:
    """Whether a sequence holds one selection per input, rather than the indices themselves."""
    if not isinstance(indices, list | tuple) or len(indices) not in (len(ports), arity):
        return False
    if any(item is None for item in indices):
        return True
    if not all(isinstance(item, list | range) for item in indices):
        return False
    nested = any(isinstance(inner, list | tuple) for item in indices for inner in item)
    return len(ports) > 1 or nested or any(len(item) != len(ports[0].shape) for item in indices)


def places_of(indices: Any, given: Opened) -> dict[Port, Host]:
    """The places that `indices` selects in each input. A complex entry has two."""
    ports = given.subject.inputs
    several = isinstance(indices, Mapping) or _is_per_input(indices, ports, len(given.parts.call.args))
    chosen = per_input("indices", indices, given) if several else dict.fromkeys(ports, indices)
    places = {}
    for port, selection in chosen.items():
        try:
            entries = np.arange(port.size // port.parts) if selection is None else np.unique(_flat(selection, port))
        except (IndexError, ValueError, TypeError) as error:
            raise ValueError(f"indices for {port.path}, of shape {port.shape}: {error}") from None
        places[port] = (entries[:, None] * port.parts + np.arange(port.parts)).reshape(-1)
    if not any(map(len, places.values())):
        raise ValueError("indices selects no entry, so there is nothing to check")
    return places
