"""Counts the calls of the user's code, ends a run when its time is spent, and shows progress on long ones."""

import math
import sys
import time
from typing import Any, Self

BAR_AFTER = 1.5  # seconds before a terminal shows a bar: quick checks print nothing
LINE_EVERY = 10.0  # seconds between the lines of a log


class OutOfTime(Exception):
    """The `budget=` option ran out."""


class Budget:
    """One run's account. Use it as a context manager, so that the bar is taken down."""

    def __init__(self, seconds: float | None = None, progress: bool | None = None, title: str = "") -> None:
        self.evaluations = 0
        self.expected: int | None = None  # the evaluations at which the bar is full, where that is known
        self.unit = "evaluations"
        self._title = title
        self._start = time.monotonic()
        self._deadline = math.inf if seconds is None else self._start + seconds
        self._armed = False
        self._next_show = math.inf if progress is False else self._start + (0 if progress else BAR_AFTER)
        self._next_line = self._start + (0 if progress else LINE_EVERY)
        self._bar: Any = None

    @property
    def left(self) -> float | None:
        """The seconds that remain, if there is a limit."""
        return None if self._deadline == math.inf else max(self._deadline - time.monotonic(), 0.0)

    def arm(self) -> None:
        """Start enforcing the deadline. The calls at the given point, which every report needs, come before."""
        self._armed = True

    def spend(self) -> None:
        """Account for one call that is about to be made."""
        now = time.monotonic()
        if self._armed and now > self._deadline:
            raise OutOfTime
        self.evaluations += 1
        if now >= self._next_show:
            self._show(now)

    def _show(self, now: float) -> None:
        self._next_show = now + 0.1
        if sys.stderr.isatty():
            self._bar = self._bar or self._open_bar()
            self._bar.update(self._bar.task_ids[0], completed=self.evaluations, total=self.expected, refresh=True)
        elif now >= self._next_line:
            self._next_line = now + LINE_EVERY
            count = f"{self.evaluations}" + (f" of {self.expected}" if self.expected else "")
            print(
                f"gradvet: {self._label}: {count} {self.unit}, {now - self._start:.0f} s", file=sys.stderr, flush=True
            )

    @property
    def _label(self) -> str:
        return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in self._title)

    def _open_bar(self) -> Any:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

        bar = Progress(
            TextColumn("gradvet: {task.description}", markup=False),
            BarColumn(),
            TextColumn("{task.completed:.0f} " + self.unit),
            TimeElapsedColumn(),
            console=Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        bar.add_task(self._label, total=self.expected)
        bar.start()
        return bar

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.stop()
