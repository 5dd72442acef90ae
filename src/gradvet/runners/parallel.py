"""Runs the cases of one task side by side, on threads of its own or on the user's executor.

An executor is only ever given `isolated`, which waits for a worker process. So threads do not share the global
generators that a check rewinds, and a crash breaks no pool of the user's and makes no cluster retry.
"""

import math
import os
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

from ..budget import Budget
from ..calls.options import require_number, require_whole
from ..extras import MissingExtra, needed
from ..reports.status import Status
from ..reports.words import described
from .isolation import Lost, abandon, attempt, isolated
from .parcel import Parcel, parcels

LONGEST = 1e7  # seconds that stand for no timeout: the watchdog needs a number that its clock can hold
MOST_WORKERS = 8  # by default: each holds a framework, about 0.5 GiB
ALONE = 3.0  # seconds of work before more workers start by default: about what starting one costs
IN_FLIGHT = 256  # cases handed to a user's executor at a time, whose size cannot be asked

Case = tuple[Any, ...]


@dataclass(frozen=True)
class Placement:
    """The options that say where cases run. `workers=0` runs them in this process."""

    executor: Executor | None = None
    workers: int | None = None
    timeout: float | None = None

    def __post_init__(self) -> None:
        require_number("timeout", self.timeout, zero=False)
        if self.workers is not None:
            require_whole("workers", self.workers, 0 if self.executor is None else 1)
        if self.executor is not None and not isinstance(self.executor, Executor):
            raise TypeError(
                f"executor must be a concurrent.futures.Executor, not {type(self.executor).__name__}; "
                "for Dask, give client.get_executor()"
            )
        if self.workers == 0 and self.timeout is not None:
            raise ValueError("timeout needs worker processes, which workers=0 turns off")


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Runner:
    """Gives `task(*case)`, or `Lost`, for each case. A result of None, a skipped case, shows nothing of a worker."""

    def __init__(
        self, task: Callable[..., Any], placement: Placement, progress: Budget, timeout: float, *, reimport: bool = True
    ) -> None:
        """`timeout` holds if the placement has none. `reimport` is as for `parcels`."""
        self.notes: list[str] = []
        self._task, self._placement, self._progress = task, placement, progress
        self._timeout = min(placement.timeout or timeout, LONGEST)
        own = placement.executor is None
        self._most = placement.workers or (min(_cores(), MOST_WORKERS) if own else IN_FLIGHT)
        self._threads = max(1, _cores() // self._most) if own else None
        self._executor = placement.executor or ThreadPoolExecutor(self._most, "gradvet")
        self._settled_at = math.inf  # when a worker first ran a case, which shows the way of packing that works
        self._ways: list[Parcel] = [] if placement.workers == 0 else self._packed(reimport)

    def _packed(self, reimport: bool) -> list[Parcel]:
        try:
            needed("loky", "Surviving a case that crashes, and running cases in parallel,")
        except MissingExtra as missing:
            if self._placement != Placement():
                raise
            self.notes.append(f"The cases ran in this process. {missing}")
            return []
        ways = list(parcels(self._task, reimport=reimport))
        if not any(isinstance(way, Parcel) for way in ways):
            self._stay(described(ways[-1]))  # type: ignore[arg-type]
        return [way for way in ways if isinstance(way, Parcel)]

    def _stay(self, reason: str) -> None:
        self._ways = []
        self.notes.append(
            f"The cases ran in this process, one at a time and unguarded, since a worker could not run them ({reason})"
        )

    @property
    def _settled(self) -> bool:
        return bool(self._ways) and self._settled_at < math.inf

    @property
    def width(self) -> int:
        """How many cases run at a time. One, until a quick job would have been over."""
        if not self._settled:
            return 1
        chosen = self._placement.workers is not None or self._placement.executor is not None
        return self._most if chosen or time.monotonic() > self._settled_at + ALONE else 1

    def _submit(self, way: Parcel, case: Case) -> Future[Any]:
        return self._executor.submit(isolated, way, case, self._timeout, self._threads)

    def _settle(self, case: Case) -> Any:
        """Run a case by each parcel in turn, and at last in this process: an exception may be the parcel's fault."""
        raised = None
        for way in list(self._ways):
            result = self._submit(way, case).result()
            if not isinstance(result, Lost) or result.status is not Status.RAISED:
                if result is not None:
                    self._ways, self._settled_at = [way], time.monotonic()
                return result
            raised = result
            if not result.loaded:
                self._ways.remove(way)
        result = attempt(self._task, case)
        if raised is not None and (not self._ways or not isinstance(result, Lost)):  # the fault was not the case's
            self._stay(raised.detail)
        return result

    def map(self, cases: Iterable[Case], deadline: float = math.inf) -> Iterator[tuple[Case, Any]]:
        """Each case with its result, as they finish. After `deadline`, those that have not started never do."""
        remaining = iter(cases)
        running: dict[Future[Any], Case] = {}
        try:
            while True:
                late = time.monotonic() > deadline
                if late:
                    running = {future: case for future, case in running.items() if not future.cancel()}
                started = [] if late else list(islice(remaining, self.width - len(running)))
                if started and not self._settled:
                    done = [(started[0], self._settle(started[0]))]
                else:
                    running |= {self._submit(self._ways[0], case): case for case in started}
                    if not running:
                        return
                    finished = wait(running, ALONE, FIRST_COMPLETED).done
                    done = [(running.pop(future), future.result()) for future in list(running) if future in finished]
                for pair in done:
                    self._progress.spend()
                    yield pair
        finally:
            for future in running:
                future.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for way in self._ways:
            abandon(way)
        if self._placement.executor is None:
            self._executor.shutdown(wait=False, cancel_futures=True)
