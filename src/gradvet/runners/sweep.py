"""The check over shapes and settings."""

import inspect
import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import fields, replace
from difflib import get_close_matches
from functools import partial
from itertools import takewhile
from typing import Any

from ..budget import Budget
from ..calls.options import Options, require_whole
from ..hooks import announced
from ..reports.json import from_json
from ..reports.status import Status, verdict_of
from ..reports.sweep import Case, Sweep, plain
from .isolation import Lost
from .parallel import TIMEOUT, Placement, Runner
from .shared import shared
from .shrink import shrink
from .space import Point, Space
from .trial import Trial, Tried

CASES = 200  # sampled by default: each boundary of a size up to 4,096 comes up, and all take seconds
SHRINKING = 1000  # the most cases that shrinking adds
MOST_LOST = 8  # crashes and hangs after which a sample ends: each costs a new process, or the whole timeout
AHEAD = 8  # the most cases that shrinking runs at a time: those after the first failure are wasted
BESIDE = 24  # cases on each axis through the smallest failure, which tell what it depends on
LEAST_TIMEOUT = 10.0  # seconds: a short budget shortens the default timeout, but leaves time to compile
LOST = (Status.CRASHED, Status.HUNG)
FAILURES = (Status.FAIL, *LOST, Status.RAISED)
PLACEMENT = [field.name for field in fields(Placement)]
OPTIONS = [*(field.name for field in fields(Options)), *PLACEMENT, "max_cases"]


def sweep(f: Callable[..., Any], make_args: Callable[..., Any], /, **axes: Any) -> Sweep:
    """Check `f` at `make_args(**choice)` for choices of one value from each axis, and shrink a failure.

    `make_args` returns a tuple of arguments, one argument, or None to skip the choice. A keyword that it names as a
    parameter is an axis: a range, a list or any other finite iterable. The others are `check`'s options, and these:

        max_cases: how many choices to sample, 200 by default. If there are no more than that, all are tried.
        budget: the most seconds for the whole sweep.
        workers: how many processes run cases at a time. With 0, they run in this one.
        executor: a `concurrent.futures.Executor` to run the cases on.
        timeout: the seconds after which a case counts as hung.
    """
    return announced(swept(f, make_args, *_split(make_args, axes)))


def swept(f: Callable[..., Any], make_args: Callable[..., Any], axes: dict[str, Any], given: dict[str, Any]) -> Sweep:
    """`sweep`, with the axes and the options apart."""
    count = given.pop("max_cases", None)
    require_whole("max_cases", count := CASES if count is None else count, 1)
    placement = Placement(**{name: given.pop(name) for name in PLACEMENT if name in given})
    options, space = Options.parse(given), Space(axes)
    name, _ = options.call(f, ()).name, options.chosen_modes()
    trial = Trial(f, make_args, space, replace(options, seed=options.settings.seed, progress=False))
    timeout = TIMEOUT if options.budget is None else min(TIMEOUT, max(options.budget, LEAST_TIMEOUT))
    with Budget(None, options.progress, name) as progress, Runner(trial, placement, progress, timeout) as runner:
        progress.unit, progress.expected = "cases", min(count, space.size)
        search = Search(space, runner, options.budget)
        search.explore(count, options.settings.seed)
        progress.expected = None
        search.narrow(options.settings.seed)
    if {tried.status for tried in search.tried.values()} - {Status.SKIPPED} == {Status.RAISED}:
        trial(search.gravest()[0])  # no case works, so the exception is the user's, with its own traceback
    return search.result(name, options.settings.seed)


def _split(make_args: Callable[..., Any], keywords: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The axes and the options."""
    if not callable(make_args):
        raise TypeError(f"make_args must be a function from the axes to f's arguments, not {type(make_args).__name__}")
    signature = inspect.signature(make_args)
    kinds = {name: parameter.kind for name, parameter in signature.parameters.items()}
    named = [name for name, kind in kinds.items() if kind.name in ("POSITIONAL_OR_KEYWORD", "KEYWORD_ONLY")]
    axes = {name: value for name, value in keywords.items() if name in named or name not in OPTIONS}
    for name in axes:
        if name not in named and inspect.Parameter.VAR_KEYWORD not in kinds.values():
            close = get_close_matches(name.lower(), named + OPTIONS, 1)
            hint = f"did you mean {close[0]}=?" if close else f"it takes {', '.join(named) or 'none'}"
            raise TypeError(f"{name} is neither an option nor a parameter of make_args: {hint}")
    try:
        signature.bind(**axes)
    except TypeError as error:
        raise TypeError(f"make_args cannot be called with the axes given: {error}") from None
    if not axes:
        raise TypeError("sweep needs at least one axis, such as rows=range(1, 40)")
    return axes, {name: value for name, value in keywords.items() if name not in axes}


class Search:
    """The cases of one sweep, each run once."""

    def __init__(self, space: Space, runner: Runner, seconds: float | None) -> None:
        self.tried: dict[Point, Tried] = {}
        self._by: dict[Status, list[Point]] = {status: [] for status in Status}
        self._space, self._runner, self._notes = space, runner, dict[str, None]()
        self._start, self._seconds = time.monotonic(), math.inf if seconds is None else seconds

    def _left(self) -> float:
        return self._start + self._seconds - time.monotonic()

    def _run(self, points: Iterable[Point]) -> None:
        cases = ((point, max(self._left(), 0.0)) for point in points if point not in self.tried)
        for (point, _), result in self._runner.map(cases, self._start + self._seconds):
            if result is None:
                result = Tried(Status.SKIPPED, "nothing to check")
            elif result.status is Status.SKIPPED:  # the budget cut it short
                continue
            self.tried[point] = Tried(result.status, result.detail) if isinstance(result, Lost) else result
            self._by[result.status].append(point)

    def _count(self, statuses: Iterable[Status]) -> int:
        return sum(len(self._by[status]) for status in statuses)

    def gravest(self) -> list[Point]:
        return sorted(self.tried, key=lambda point: (self.tried[point].status.rank, self._space.weight(point)))

    def explore(self, count: int, seed: int) -> None:
        """Once something has failed, half of the budget is kept for shrinking."""

        def goes_on(_: Point) -> bool:
            if self._left() < self._seconds / 2 and self._count(FAILURES):
                return False
            return count >= self._space.size or self._count(LOST) < MOST_LOST

        self._run(takewhile(goes_on, self._space.sample(count, seed)))
        if len(self.tried) < min(count, self._space.size):
            why = "so many crashed or hung" if self._count(LOST) >= MOST_LOST else "the budget allowed no more"
            self._notes[f"Sampling ended after {len(self.tried):,} cases: {why}"] = None

    def narrow(self, seed: int) -> None:
        """Shrink the gravest kind of failure, and again if a graver kind turns up on the way."""
        status = next((status for status in FAILURES if self._by[status]), None)
        if status is None:
            return
        first_failing = partial(self._first, status, len(self.tried) + SHRINKING)
        smallest = shrink(self._space, list(self._by[status]), first_failing)
        if status not in LOST:
            self._run(self._space.beside(smallest, BESIDE, seed))
        if self._count(FAILURES[: FAILURES.index(status)]):
            self.narrow(seed)

    def _first(self, status: Status, most: int, points: Sequence[Point]) -> Point | None:
        for place, point in enumerate(points):
            if point not in self.tried and len(self.tried) < most:
                self._run(points[place : place + min(self._runner.width, AHEAD)])
            if point not in self.tried:
                self._notes["Shrinking was cut short, so a smaller case may fail too"] = None
            elif self.tried[point].status is status:
                return point
        return None

    def result(self, name: str, seed: int) -> Sweep:
        space, order = self._space, self.gravest()
        tried = [self.tried[point] for point in order]
        failed = bool(tried) and tried[0].status in FAILURES
        odd = self._by[tried[0].status] if tried and tried[0].status.rank < Status.PASS.rank else []
        return Sweep(
            name,
            verdict_of(case.status for case in tried),
            space.size,
            seed,
            [Case(plain(space.choice(p)), t.status, t.detail, t.resolution) for p, t in zip(order, tried, strict=True)],
            smallest=space.choice(order[0]) if failed else None,
            shared=shared(space, odd, self._by[Status.PASS]) if odd else [],
            report=from_json(tried[0].report) if tried and tried[0].report else None,
            evaluations=sum(case.evaluations for case in tried),
            notes=[*self._notes, *self._runner.notes],
        )
