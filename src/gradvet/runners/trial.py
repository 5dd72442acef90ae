"""One case of a sweep, and the second opinion that a failure needs among thousands of checks."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from .. import adapters
from ..adapters import flags
from ..calls.check import checked
from ..calls.options import Options
from ..reports.edges import Edges
from ..reports.report import Report
from ..reports.status import Status
from ..subject import tree
from ..subject.call import NothingToCheck
from ..subject.state import World
from ..terms import Verdict
from .space import Point, Space

RESEED = 1_000_003  # between the seeds of the opinions: far from the next seeds that a user would try

Judged = TypeVar("Judged", Report, Edges)


@dataclass(frozen=True)
class Tried:
    """`report` is JSON text, which any process can take, and is left out for a pass."""

    status: Status
    detail: str = ""
    resolution: float | None = None
    evaluations: int = 0
    report: str | None = None


def summary(result: Report | Edges) -> str:
    """A result in one line."""
    headline = result.document().headline.partition(": ")[2]
    reasons = [item.reason for item in result.inputs if item.reason] if isinstance(result, Report) else []
    reason = next(iter(reasons + result.notes), "") if result.verdict is Verdict.INCONCLUSIVE else ""
    return f"{headline}: {reason}" if reason else headline


def confirmed(run: Callable[[Options], Judged], options: Options) -> Judged:
    """A failure stands once other probes repeat it. It falls if two other sets of probes pass."""
    first = run(options)
    if first.verdict is not Verdict.FAIL:
        return first
    others: list[Judged] = []
    for number in (1, 2):
        others.append(run(replace(options, seed=first.seed + RESEED * number)))
        if others[-1].verdict is Verdict.FAIL:
            standing = first
            break
    else:
        standing = min(others, key=bool)  # an inconclusive one before a pass
    return replace(standing, evaluations=first.evaluations + sum(other.evaluations for other in others))


def is_idle(error: Exception, args: tuple[Any, ...]) -> bool:
    """Whether `error` only says that there is nothing to check, because of an array without entries."""
    arrays = [(adapters.owner(leaf.value), leaf.value) for leaf in tree.leaves(args, ("args",))]
    empty = any(adapter is not None and 0 in adapter.shape(array) for adapter, array in arrays)
    return empty and isinstance(error, NothingToCheck)


@dataclass(frozen=True)
class Trial:
    """The task of a sweep. It gives None for a case that has nothing to check."""

    f: Callable[..., Any]
    make_args: Callable[..., Any]
    space: Space
    options: Options

    def __getstate__(self) -> dict[str, Any]:
        """Refusing to be pickled keeps the cases in this process."""
        if any(isinstance(leaf.value, np.ndarray) for leaf in tree.leaves(self.options.params, ("params",))):
            raise TypeError("f may reach the NumPy arrays in params through views, which a copy would cut off")
        return vars(self)

    def arguments(self, point: Point) -> tuple[Any, ...] | None:
        """Each case is made from the same state of the global generators, so it is the same wherever it runs."""
        world = World([], [])
        try:
            flags.seed(self.options.settings.seed)
            made = self.make_args(**self.space.choice(point))
        finally:
            world.close()
        if made is None:
            return None
        return tuple(made) if type(made) in (tuple, list) else (made,)

    def __call__(self, point: Point, seconds: float = math.inf) -> Tried | None:
        """If `seconds` run out before there is a verdict, the case counts as not tried."""
        start = time.monotonic()
        args = self.arguments(point)
        if args is None:
            return None
        try:
            report = confirmed(partial(checked, self.f, args), replace(self.options, budget=seconds))
        except Exception as error:
            if is_idle(error, args):
                return None
            raise
        if report:
            return Tried(Status.PASS, "", report.resolution, report.evaluations)
        if report.verdict is Verdict.INCONCLUSIVE and time.monotonic() - start > seconds:
            return Tried(Status.SKIPPED)
        return Tried(Status(report.verdict), summary(report), None, report.evaluations, report.to_json())
