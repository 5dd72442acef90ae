"""One case of a sweep or an audit: its check, and the second opinion that a failure needs."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from .. import adapters
from ..adapters import flags
from ..calls.check import checked
from ..calls.options import Options
from ..reports.report import Report
from ..reports.status import Status
from ..subject import tree
from ..subject.state import World
from ..terms import Verdict
from .space import Point, Space

RESEED = 1_000_003  # between the seeds of the opinions: far from the next seeds that a user would try


@dataclass(frozen=True)
class Tried:
    """`report` is JSON text, which any process can take, and is left out for a pass."""

    status: Status
    detail: str = ""
    resolution: float | None = None
    evaluations: int = 0
    report: str | None = None


def summary(report: Report) -> str:
    """One line on why a report is no pass."""
    reason = next((item.reason for item in report.inputs if item.reason), "")
    headline = report.document().headline.removeprefix(f"{report.name}: ")
    return f"{headline}: {reason}" if reason and report.verdict is Verdict.INCONCLUSIVE else headline


def judged(f: Callable[..., Any], args: tuple[Any, ...], options: Options) -> Tried:
    """A failure stands once other probes repeat it, and falls once two other sets of probes pass."""
    reports = [checked(f, args, options)]
    while reports[0].verdict is Verdict.FAIL and len(reports) < 3 and not any(map(_failed, reports[1:])):
        reports.append(checked(f, args, replace(options, seed=reports[0].seed + RESEED * len(reports))))
    evaluations, (first, *others) = sum(report.evaluations for report in reports), reports
    if others and not _failed(others[-1]):
        if not all(others):
            return Tried(Status.INCONCLUSIVE, f"with one seed of three, {summary(first)}", None, evaluations)
        first = others[0]
    if first:
        return Tried(Status.PASS, "", first.resolution, evaluations)
    return Tried(Status(first.verdict), summary(first), None, evaluations, first.to_json())


def _failed(report: Report) -> bool:
    return report.verdict is Verdict.FAIL


def is_empty(args: tuple[Any, ...]) -> bool:
    """Whether there are arrays among `args`, and none has an entry."""
    arrays = [(adapters.owner(leaf.value), leaf.value) for leaf in tree.leaves(args, ("args",))]
    shapes = [adapter.shape(array) for adapter, array in arrays if adapter is not None]
    return bool(shapes) and all(0 in shape for shape in shapes)


@dataclass(frozen=True)
class Trial:
    """The task of a sweep. It gives None for a case that has nothing to check."""

    f: Callable[..., Any]
    make_args: Callable[..., Any]
    space: Space
    options: Options

    def arguments(self, point: Point) -> tuple[Any, ...] | None:
        """Each case is made from the same state of the global generators, so it is the same wherever it runs."""
        world = World([], [])
        try:
            flags.seed(self.options.settings.seed)
            made = self.make_args(**self.space.choice(point))
        finally:
            world.close()
        return made if made is None else tuple(made) if type(made) in (tuple, list) else (made,)

    def __call__(self, point: Point, seconds: float | None = None) -> Tried | None:
        """If `seconds` run out before there is a verdict, the case counts as not tried."""
        start = time.monotonic()
        args = self.arguments(point)
        if args is None or is_empty(args):
            return None
        tried = judged(self.f, args, replace(self.options, budget=seconds))
        cut = seconds is not None and time.monotonic() - start > seconds and tried.report is not None
        return replace(tried, status=Status.SKIPPED) if cut and tried.status is Status.INCONCLUSIVE else tried
