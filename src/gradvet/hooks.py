"""Where a runner, such as the pytest plugin, changes the default seed and hears of results. It imports nothing."""

from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

seed = 0
observers: list[Callable[[Any], None]] = []


def announced(result: T) -> T:
    """Every public call that has a verdict returns its result through here."""
    for observe in observers:
        observe(result)
    return result
