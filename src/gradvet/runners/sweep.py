"""The check over shapes and settings."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from difflib import get_close_matches
from typing import Any

from ..budget import Budget
from ..calls.options import HABITS, Options, require_whole
from ..hooks import announced
from ..reports.status import Status
from ..reports.sweep import Sweep
from .parallel import Placement, Runner
from .search import Search
from .space import Space
from .trial import Trial

CASES = 200  # sampled by default: each boundary of a size up to 4,096 comes up, and all take seconds
TIMEOUT = 120.0  # seconds for one case: ample for compiling a kernel and checking it
LEAST_TIMEOUT = 10.0  # seconds: a short budget shortens the default timeout, but leaves time to compile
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
    return announced(swept(f, make_args, *_axes_and_options(make_args, axes)))


def swept(f: Callable[..., Any], make_args: Callable[..., Any], axes: dict[str, Any], given: dict[str, Any]) -> Sweep:
    """`sweep`, with the axes and the options apart."""
    count = given.pop("max_cases", None)
    count = CASES if count is None else count
    require_whole("max_cases", count, 1)
    placement = Placement(**{name: given.pop(name) for name in PLACEMENT if name in given})
    options, space = Options.parse(given), Space(axes)
    options.chosen_modes()  # refuses wrong ones before a worker starts
    name, seed = options.call(f, ()).name, options.settings.seed
    trial = Trial(f, make_args, space, replace(options, seed=seed, progress=False))
    timeout = TIMEOUT if options.budget is None else min(TIMEOUT, max(options.budget, LEAST_TIMEOUT))
    progress = Budget(None, options.progress, name)
    # A function that a worker imports afresh would not close over `params`, whose gradients would then pass as zero.
    with progress, Runner(trial, placement, progress, timeout, reimport=options.params is None) as runner:
        progress.unit, progress.expected = "cases", min(count, space.size)
        search = Search(space, runner, options.budget)
        search.explore(count, seed)
        progress.expected = None
        search.narrow(seed)
    if {tried.status for tried in search.tried.values()} - {Status.SKIPPED} == {Status.RAISED}:
        trial(search.gravest()[0])  # no case works, so the exception is the user's, with its own traceback
    return search.result(name, seed)


def _axes_and_options(
    make_args: Callable[..., Any], keywords: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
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
            raise TypeError(f"{name} is neither an option nor a parameter of make_args: {HABITS.get(name, hint)}")
    try:
        signature.bind(**axes)
    except TypeError as error:
        raise TypeError(f"make_args cannot be called with the axes given: {error}") from None
    if not axes:
        raise TypeError("sweep needs at least one axis, such as rows=range(1, 40)")
    return axes, {name: value for name, value in keywords.items() if name not in axes}
