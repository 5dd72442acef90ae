"""Runs one case in a worker process of its own, so that a crash or a hang costs that case alone."""

import faulthandler
import multiprocessing
import multiprocessing.util
import os
import pickle
import re
import tempfile
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from ..adapters import flags
from ..extras import needed
from ..reports.status import Status
from ..reports.words import described
from .parcel import Parcel

IDLE = 30.0  # seconds that a worker outlives its last case: the next sweep need not import the framework again
LOADING = 600.0  # seconds that a worker may take to import what a parcel needs, on a busy network file system
FRAME = re.compile(r'File "(?P<file>.+)", line (?P<line>\d+) in (?P<name>.+)')
FATAL = re.compile(r"Fatal Python error: (.+)")  # in faulthandler's log
EXIT_CODE = re.compile(r"exit codes of the workers are \{(.+)\}")  # in loky's error


@dataclass(frozen=True)
class Lost:
    """A case that gave no result. If it was not `loaded`, the fault is the parcel's and not the case's."""

    status: Status
    detail: str
    loaded: bool = True


def attempt(task: Callable[..., Any], case: tuple[Any, ...]) -> Any:
    try:
        return task(*case)
    except (Exception, SystemExit) as error:
        return Lost(Status.RAISED, described(error))


_tasks: dict[str, Callable[..., Any]] = {}  # in a worker: the last parcel, unpacked


def _serve(parcel: Parcel, case: tuple[Any, ...], timeout: float, log: str) -> tuple[Any, bool]:
    """In a worker: the case's result, and whether the process is fit for another.

    The watchdog is a thread of faulthandler's that needs no GIL, and it ends the worker even if its parent is gone.
    """
    with open(log, "w") as stream:
        faulthandler.enable(stream, all_threads=False)
        faulthandler.dump_traceback_later(LOADING, file=stream, exit=True)
        try:
            with flags.applied(parcel.flags):
                if parcel.key not in _tasks:
                    _tasks.clear()
                    _tasks[parcel.key] = pickle.loads(parcel.pickled)
                faulthandler.dump_traceback_later(timeout, file=stream, exit=True)
                return attempt(_tasks[parcel.key], case), flags.usable()
        except Exception as error:
            return Lost(Status.RAISED, described(error), loaded=False), True
        finally:
            faulthandler.cancel_dump_traceback_later()
            faulthandler.disable()


def _last_words(log: str, error: BrokenExecutor, timeout: float) -> Lost:
    """faulthandler lists the main thread last, and its innermost frame first."""
    frame = FRAME.search(re.split(r"(?m)^Thread ", log)[-1])
    where = f", at {Path(frame['file']).name}:{frame['line']} in {frame['name']}" if frame else ""
    if log.startswith("Timeout"):
        return Lost(Status.HUNG, f"still running after timeout={timeout:g} seconds{where}")
    told = FATAL.search(log) or EXIT_CODE.search(str(error))
    return Lost(Status.CRASHED, f"the process died{f' ({told[1]})' if told else ''}{where}")


class _Workers:
    """This process's workers. Each is an executor of its own, so that a crash names its case."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: dict[Any, object] = {}  # each with what it is fit for
        self._busy: dict[Any, str] = {}  # each with its parcel's key
        # A process of a user's pool waits for its children before it runs `atexit`, and runs finalizers before that.
        multiprocessing.util.Finalize(None, self.stop, exitpriority=20)
        multiprocessing.current_process().daemon = False  # Dask's are daemons, which may have no children
        warnings.filterwarnings("ignore", "A worker was restarted while", module="loky")  # JAX's caches grow

    def take(self, parcel: Parcel, threads: int | None) -> Any:
        with self._lock:
            for stale in [worker for worker, fit in self._idle.items() if fit != (parcel.stamp, threads)]:
                del self._idle[stale]
                stale.shutdown(kill_workers=True)
            if self._idle:
                worker, _ = self._idle.popitem()
            else:
                env = {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", str(threads))} if threads else {}
                worker = needed("loky", "Isolating cases").ProcessPoolExecutor(1, timeout=IDLE, env=env)
            self._busy[worker] = parcel.key
            return worker

    def release(self, worker: Any, fit: object | None) -> None:
        with self._lock:
            if self._busy.pop(worker, None) and fit is not None:
                self._idle[worker] = fit
                return
        worker.shutdown(kill_workers=True)

    def stop(self, key: str | None = None) -> None:
        """Kill the workers that are busy with one parcel, or all workers."""
        with self._lock:
            chosen = [worker for worker, busy in self._busy.items() if key in (None, busy)]
            for worker in chosen:
                del self._busy[worker]
            chosen += self._idle if key is None else []
        for worker in chosen:
            worker.shutdown(kill_workers=True)


@cache
def _workers(pid: int) -> _Workers:
    """By process, since a forked one cannot use its parent's."""
    return _Workers()


def isolated(parcel: Parcel, case: tuple[Any, ...], timeout: float, threads: int | None) -> Any:
    """The task's result for `case`, or `Lost`. It only waits, so any thread of any process may call it."""
    workers, fit = _workers(os.getpid()), False
    worker = workers.take(parcel, threads)
    with tempfile.TemporaryDirectory(prefix="gradvet-") as folder:
        log = Path(folder, "faults")
        log.touch()
        try:
            result, fit = worker.submit(_serve, parcel, case, timeout, str(log)).result()
        except BrokenExecutor as error:
            result = _last_words(log.read_text(errors="replace"), error, timeout)
        finally:
            workers.release(worker, (parcel.stamp, threads) if fit else None)
    return result


def abandon(parcel: Parcel) -> None:
    """End the cases of `parcel` that this process still waits for."""
    _workers(os.getpid()).stop(parcel.key)
