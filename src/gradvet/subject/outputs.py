"""What the user's function returns, as a list of floating arrays."""

from typing import Any

from .. import adapters
from ..formats import FORMATS
from ..terms import Native
from . import tree
from .call import OPAQUE, is_numbers


class Outputs:
    """Picks the floating arrays from what f returns, and remembers the containers of the first result."""

    def __init__(self, paired: bool, unchecked: dict[str, str]) -> None:
        self._paired, self._unchecked = paired, unchecked
        self.paths: list[str] = []
        self._bare: type | None = None  # the type of the result, if that is a single array
        self._first: tuple[Any, dict[tree.Keys, int]] | None = None

    def of(self, result: Any) -> list[Native]:
        if self._paired:
            if not isinstance(result, tuple | list) or len(result) != 2:
                raise TypeError(f"grad=True needs an f that returns (value, gradient), not {type(result).__name__}")
            result = result[0]
        if type(result) is self._bare:
            return [result]
        found = {}
        for keys, value in tree.leaves(result, ("output",), self._is_whole):
            if isinstance(value, float | complex | list) or (hasattr(value, "__array__") and not adapters.owner(value)):
                value = adapters.named("numpy").adopt(value)
            adapter = adapters.owner(value)
            if adapter is not None and adapter.dtype(value) in FORMATS and 0 not in adapter.shape(value):
                found[keys] = value
            elif adapter is None and self._first is None:
                self._unchecked |= {tree.path_of((*keys, key)): OPAQUE for key in tree.inside(value)}
        if self._first is None:
            positions = {keys: i for i, keys in enumerate(found)}
            self.paths += map(tree.path_of, found)
            self._bare = type(result) if found.get(("output",)) is result else None
            self._first = (None if ("output",) in found else result, positions)
        return list(found.values())

    @staticmethod
    def _is_whole(value: Any) -> bool:
        return adapters.owner(value) is not None or (type(value) is list and is_numbers(value))

    def packed(self, arrays: list[Native]) -> Any:
        assert self._first is not None
        return tree.builder(self._first[0], ("output",), self._first[1])(arrays)
