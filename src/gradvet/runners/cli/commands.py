"""What each command does: from its parsed options to a result of the library. Each imports what it alone needs."""

import re
from argparse import Namespace
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from types import ModuleType
from typing import Any

import gradvet

from ... import adapters
from ...calls.options import Options
from ...extras import needed
from ...formats import FORMATS
from . import notation, targets
from .notation import items, literal
from .request import Request, options_of, requested

CONNECTING = 10.0  # seconds to wait for a Dask scheduler, which Dask would give 30
WRITE_AN_ARRAY = "such as --arg 'f32[4,5]', or take it from a .npy, .npz or .safetensors file"


def _has_arguments(given: Namespace) -> bool:
    return bool(given.arg) or given.inputs is not None


def _at_a_point(given: Namespace, stack: ExitStack) -> tuple[Request, tuple[Any, ...]]:
    if not _has_arguments(given):
        raise ValueError(f"there are no arguments: give each with --arg, {WRITE_AN_ARRAY}")
    request = requested(given, stack)
    args = request.make_args()
    is_module = bool(adapters.named(request.make_args.framework).parameters(request.f))
    if args and not is_module and all(isinstance(arg, str) for arg in args):
        raise ValueError(f"{args[0]!r} is a word, and no argument is an array: write one {WRITE_AN_ARRAY}")
    return request, args


def _check(given: Namespace, stack: ExitStack) -> Any:
    request, args = _at_a_point(given, stack)
    return gradvet.check(request.f, *args, **request.options)


def _edges(given: Namespace, stack: ExitStack) -> Any:
    request, args = _at_a_point(given, stack)
    return gradvet.edges(request.f, *args, **request.options)


def _against(text: str, home: ModuleType) -> Any:
    """A dtype, a function or a device. `cuda` is a device, even if `home` has a module of that name."""
    if (dtype := notation.dtype_of(text)) is not None:
        return dtype
    if re.fullmatch(r"/?\w+(:\d+)?", text) and not callable(getattr(home, text, None)):
        return text.lower()
    return targets.load(text, home)[0]


def _compare(given: Namespace, stack: ExitStack) -> Any:
    request, args = _at_a_point(given, stack)
    return gradvet.compare(request.f, *args, against=_against(given.against.strip(), request.home), **request.options)


def _step_study(given: Namespace, stack: ExitStack) -> Any:
    steps = [literal(step) for step in items(given.steps)]
    if words := [step for step in steps if isinstance(step, str)]:
        raise ValueError(f"--steps: {words[0]!r} is no number: list the steps, such as 1e-2,1e-4")
    request, args = _at_a_point(given, stack)
    return gradvet.step_study(request.f, *args, steps=steps or None, method=given.method, **request.options)


def _placement(given: Namespace, stack: ExitStack) -> dict[str, Any]:
    placement = {"workers": given.workers, "timeout": given.timeout}
    if given.scheduler is not None:
        connect = needed("distributed", "--scheduler").Client
        try:
            client = stack.enter_context(connect(given.scheduler.strip(), timeout=CONNECTING))
        except (OSError, ValueError) as error:
            raise ValueError(f"cannot reach the Dask scheduler at {given.scheduler}: {error}") from None
        placement["executor"] = client.get_executor()
    return placement


def _words(texts: Iterable[str]) -> set[str]:
    return {word for text in texts for word in re.findall(r"\w+", text)}


def _axes(given: Namespace) -> dict[str, Any]:
    axes = {name: notation.axis(text) for name, text in (notation.named(axis, "--axis") for axis in given.axis)}
    if not axes or len(axes) < len(given.axis):
        raise ValueError("a sweep needs axes, each named once, such as --arg 'f32[n,8]' --axis n=1..100")
    if astray := axes.keys() & _words(text.partition("=")[2] for text in given.kwarg):
        raise ValueError(f"--kwarg is the same in every case, so it cannot use the axis {min(astray)}: use --arg")
    return axes


def _sweep(given: Namespace, stack: ExitStack) -> Any:
    from ..sweep import swept

    axes = _axes(given)
    if _has_arguments(given) == (given.make_args is not None):
        raise ValueError("a sweep needs either --arg, such as --arg 'f32[n,8]', or --make-args")
    # The last value of every axis, and each listed value in turn: what is malformed or too large shows up in these.
    last = {name: values[-1] for name, values in axes.items()}
    choices = [last | {name: value} for name, values in axes.items() if isinstance(values, list) for value in values]
    request = requested(given, stack, [last, *choices])
    if given.make_args is None and (unused := axes.keys() - _words(given.arg)):
        raise ValueError(f"no --arg uses the axis {min(unused)}")
    make_args = request.make_args if given.make_args is None else targets.load(given.make_args, request.home)[0]
    options = request.options | _placement(given, stack) | {"max_cases": given.max_cases}
    return swept(request.f, make_args, axes, options)


def _replay(given: Namespace, stack: ExitStack) -> Any:
    if not Path(given.file).expanduser().is_file():
        raise ValueError(f"there is no file {given.file}: the saved failure comes first, and then the target")
    f, home = targets.load(given.target)
    return gradvet.replay(given.file, f, device=given.device, **options_of(given, home))


def _floating(text: str) -> str:
    if (dtype := notation.dtype_of(text)) is None or dtype not in FORMATS:
        raise ValueError(f"--dtype: {text} is no floating or complex dtype, such as f32, bf16 or c64")
    return dtype


def _settings(given: Namespace) -> Iterable[tuple[str, str, str, str, int]]:
    tests = [given.only] if given.only else ["check", "edges"]
    devices = [device.lower() for device in items(given.device)] or ["cpu"]
    dtypes = [_floating(text) for text in items(given.dtype)] or ["float32"]
    modes = Options(modes=items(given.modes) or None).chosen_modes()
    orders = [Options(order=literal(text)).order for text in items(given.order)] or [1]
    return product(tests, devices, dtypes, modes, orders)


def _audit(given: Namespace, stack: ExitStack) -> Any:
    from ...reports.audit import Setting
    from ..audit import Auditor, audit
    from ..parallel import Placement

    if given.samples < 1:
        raise ValueError("--samples must be 1 or more")
    auditor = Auditor(given.framework, Options(seed=given.seed).seed or 0, given.samples)
    settings = [Setting(*each) for each in _settings(given)]
    placement = Placement(**_placement(given, stack))
    if given.fresh:
        given.journal.unlink(missing_ok=True)
    return audit(auditor, settings, items(given.ops), given.journal, placement, given.progress)


COMMANDS: dict[str, Callable[[Namespace, ExitStack], Any]] = {
    "check": _check,
    "edges": _edges,
    "compare": _compare,
    "step-study": _step_study,
    "sweep": _sweep,
    "replay": _replay,
    "audit": _audit,
}
