"""A numerical gradient or Jacobian, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from .document import Document, Rows, Table
from .result import Result

SHOWN = 200  # entries that are listed, the largest first


class Keyed(tuple[Any, ...]):
    """A tuple whose items can be had by path too."""

    paths: tuple[str, ...]

    @classmethod
    def of(cls, items: Mapping[str, Any]) -> Self:
        keyed = cls(items.values())
        keyed.paths = tuple(items)
        return keyed

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        if (path := key if key in self.paths else key.replace('"', "'").strip()) not in self.paths:
            raise KeyError(f"{key!r} is not one of {', '.join(self.paths)}")
        return super().__getitem__(self.paths.index(path))

    def keys(self) -> tuple[str, ...]:
        return self.paths

    def items(self) -> list[tuple[str, Any]]:
        return list(zip(self.paths, self, strict=True))


@dataclass(frozen=True, eq=False)
class Block:
    """The derivative of one output by one input, in the shape of the output followed by that of the input."""

    output: str
    input: str
    value: np.ndarray[Any, Any]
    error: np.ndarray[Any, Any]


def _bare(items: Mapping[str, Any]) -> Any:
    return Keyed.of(items) if len(items) > 1 else next(iter(items.values()))


def _largest(block: Block) -> list[tuple[str, ...]]:
    sizes = np.abs(block.value).reshape(-1)
    top = np.argpartition(-sizes, SHOWN)[:SHOWN] if len(sizes) > SHOWN else np.arange(len(sizes))
    indices = [np.unravel_index(i, block.value.shape) for i in top[np.argsort(-sizes[top], kind="stable")]]
    return [(str(list(map(int, i))), f"{block.value[i]:.12g}", f"{block.error[i]:.1e}") for i in indices]


@dataclass(frozen=True, repr=False, eq=False)
class Derivative(Result):
    """What could not be measured has the value NaN and an infinite error."""

    kind: ClassVar[str] = "differentiate"

    name: str
    method: str
    evaluations: int
    blocks: list[Block]
    unchecked: dict[str, str] = field(default_factory=dict)
    complete: bool = True  # the budget did not run out

    def _nested(self, part: str) -> Any:
        by_output: dict[str, dict[str, Any]] = {}
        for block in self.blocks:
            by_output.setdefault(block.output, {})[block.input] = getattr(block, part)
        return _bare({output: _bare(by_input) for output, by_input in by_output.items()})

    @property
    def value(self) -> Any:
        """A bare array, or for several inputs a tuple that paths index too. Several outputs add an outer tuple."""
        return self._nested("value")

    @property
    def error(self) -> Any:
        """An estimated bound on each value's absolute error, laid out as `value` is."""
        return self._nested("error")

    def document(self) -> Document:
        rows = [
            (b.input, f"of {b.output}: shape {b.value.shape}, largest error {b.error.max():.1e}") for b in self.blocks
        ]
        if missing := sum(int(np.isnan(block.value).sum()) for block in self.blocks):
            why = "f or an input is not finite there" if self.complete else "the budget ran out"
            rows.append(("missing", f"{missing:,} values are NaN: {why}"))
        rows += [("skipped", f"{path}: {why}") for path, why in self.unchecked.items()]
        tables = [
            Table(("index", "value", "error"), _largest(b), f"the largest entries for {b.input}", i > 0)
            for i, b in enumerate(self.blocks)
        ]
        headline = f"{self.name}: the derivative by {self.method} differences, from {self.evaluations:,} evaluations"
        return Document(None, headline, [Rows(rows), *tables])
