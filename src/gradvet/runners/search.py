"""Which cases a sweep runs: a sample first, and then those that shrink its gravest failure."""

import math
import time
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import takewhile

from ..reports.json import from_json
from ..reports.status import Status, verdict_of
from ..reports.sweep import Case, Sweep, plain
from .isolation import Lost
from .parallel import Runner
from .shared import shared
from .shrink import shrink
from .space import Point, Space
from .trial import Tried

SHRINKING = 1000  # the most cases that shrinking adds
MOST_LOST = 8  # crashes and hangs after which a sample ends: each costs a new process, or the whole timeout
AHEAD = 8  # the most cases that shrinking runs at a time: those after the first failure are wasted
BESIDE = 24  # cases on each axis through the smallest failure, which tell what it depends on
LOST = (Status.CRASHED, Status.HUNG)
FAILURES = (Status.FAIL, *LOST, Status.RAISED)


class Search:
    """The cases of one sweep, each run once."""

    def __init__(self, space: Space, runner: Runner, seconds: float | None) -> None:
        self.tried: dict[Point, Tried] = {}
        self._by: dict[Status, list[Point]] = {status: [] for status in Status}
        self._space, self._runner = space, runner
        self._notes: list[str] = []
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
            self._notes.append(f"Sampling ended after {len(self.tried):,} cases: {why}")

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
        """The first of `points` that ends in `status`. None is run once `most` cases have been."""
        for place, point in enumerate(points):
            if point not in self.tried and len(self.tried) < most:
                self._run(points[place : place + min(self._runner.width, AHEAD)])
            if point not in self.tried:
                self._notes.append("Shrinking was cut short, so a smaller case may fail too")
            elif self.tried[point].status is status:
                return point
        return None

    def result(self, name: str, seed: int) -> Sweep:
        space, order = self._space, self.gravest()
        tried = [self.tried[point] for point in order]
        gravest = tried[0] if tried else Tried(Status.SKIPPED)
        alike = self._by[gravest.status] if gravest.status.rank < Status.PASS.rank else []
        return Sweep(
            name,
            verdict_of(case.status for case in tried),
            space.size,
            seed,
            [Case(plain(space.choice(p)), t.status, t.detail, t.resolution) for p, t in zip(order, tried, strict=True)],
            smallest=space.choice(order[0]) if gravest.status in FAILURES else None,
            shared=shared(space, alike, self._by[Status.PASS]) if alike else [],
            report=None if gravest.report is None else from_json(gravest.report),
            evaluations=sum(case.evaluations for case in tried),
            notes=[*dict.fromkeys(self._notes), *self._runner.notes],
        )
