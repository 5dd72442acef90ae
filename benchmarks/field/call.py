"""One call of `check` on a library's function, and the verdict that it deserves."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gradvet import Verdict

ADAPTIVE = "by design: the choice of steps carries no gradient, and float64 shows that"


@dataclass(frozen=True)
class Call:
    name: str
    f: Callable
    args: tuple
    options: dict[str, Any]
    expected: Verdict
    why: str  # what accounts for any other verdict than pass


def right(name: str, f: Callable, *args: Any, **options: Any) -> Call:
    return Call(name, f, args, options, Verdict.PASS, "")


def wrong(why: str, name: str, f: Callable, *args: Any, **options: Any) -> Call:
    return Call(name, f, args, options, Verdict.FAIL, why)
