"""What each command does: from parsed options to a call of the library, and from its result to files and a status."""

import io
import re
import sys
import traceback
from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack, redirect_stdout, suppress
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from types import ModuleType
from typing import Any

import gradvet

from .. import adapters
from ..calls.options import Options
from ..extras import MissingExtra, needed
from ..formats import FORMATS
from ..terms import Verdict
from . import inputs, notation, targets
from .inputs import Maker
from .isolation import described
from .notation import items, literal
from .parcel import is_own

STATUS = {Verdict.PASS: 0, Verdict.FAIL: 1, Verdict.INCONCLUSIVE: 3, None: 0}
CONNECTING = 10.0  # seconds to wait for a Dask scheduler, which Dask would give 30
PACKAGE = Path(gradvet.__file__).parent


def _domain(given: list[str]) -> Any:
    pairs = [[part.strip() for part in text.rpartition("=")[::2]] for text in given]
    sets = {literal(path): notation.interval(text, {}) if ".." in text else text for path, text in pairs}
    if "" in sets and len(given) > 1:
        raise ValueError("--domain: with more than one, each needs its argument's position, such as 0=positive")
    return sets.get("", sets)


def _options(given: Namespace, home: ModuleType) -> dict[str, Any]:
    """The library's options, as far as the command has them and they were given."""
    readers: dict[str, Callable[[Any], Any]] = {
        **dict.fromkeys(("order", "rtol", "resolution", "seed", "budget", "progress"), lambda value: value),
        **dict.fromkeys(("jac", "vjp", "jvp", "reference"), lambda text: targets.load(text, home)[0]),
        "grad": lambda text: literal(text) is True or targets.load(text, home)[0],
        "wrt": lambda texts: [literal(item) for item in items(texts)],
        "modes": items,
        "domain": _domain,
    }
    options = {name: read(value) for name, read in readers.items() if (value := vars(given).get(name)) is not None}
    Options.parse(options)
    return options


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


class Call:
    """A command's target with its options, and the maker of its arguments. `stack` keeps float64 on, if needed."""

    def __init__(self, given: Namespace, stack: ExitStack, choices: list[dict[str, Any]]) -> None:
        positional = [inputs.from_file(text) for text in given.arg]
        keywords = {name: inputs.from_file(text) for name, text in (notation.named(k, "--kwarg") for k in given.kwarg)}
        arrays = {} if given.inputs is None else inputs.read(given.inputs)
        maker = Maker(
            [*arrays.values(), *positional], "", given.device and given.device.strip().lower(), given.seed or 0
        )
        wide = [replace(maker, given=[*keywords.values()]).is_wide({}), *map(maker.is_wide, choices)]  # refuses early
        self.f, self.home = targets.load(given.target)
        self.options = _options(given, self.home)
        maker = replace(maker, framework=targets.framework_of(self.f, self.home, given.framework))
        adapter = adapters.named(maker.framework)
        if any(wide):
            stack.enter_context(adapter.wide())
        if maker.device is not None:
            adapter.moved(adapter.adopt(0.0), maker.device)  # refuses one that is absent
            if adapter.parameters(self.f) and hasattr(self.f, "to"):
                self.f.to(maker.device)
        leading, named = inputs.ordered(arrays, self.f)
        if keywords := named | keywords:
            made = replace(maker, given=[*keywords.values()], seed=maker.seed + 1)()
            self.options["kwargs"] = dict(zip(keywords, made, strict=True))
        self.maker = replace(maker, given=[*leading, *positional])


def _at_a_point(name: str, given: Namespace, stack: ExitStack, **more: Callable[[Call], Any]) -> Any:
    if not given.arg and given.inputs is None:
        raise ValueError("there are no arguments: give each with --arg, such as --arg 'f32[4,5]', or use --inputs")
    call = Call(given, stack, [{}])
    return getattr(gradvet, name)(call.f, *call.maker(), **call.options, **{k: read(call) for k, read in more.items()})


def _compare(given: Namespace, stack: ExitStack) -> Any:
    def against(call: Call) -> Any:
        text = given.against.strip()
        if hasattr(call.home, text.partition(".")[0]) or (":" in text and not text.rpartition(":")[2].isdigit()):
            return notation.dtype_of(text) or targets.load(text, call.home)[0]
        return notation.dtype_of(text) or text.lower()

    return _at_a_point("compare", given, stack, against=against)


def _step_study(given: Namespace, stack: ExitStack) -> Any:
    steps = [literal(step) for step in items(given.steps)] or None
    return _at_a_point("step_study", given, stack, steps=lambda _: steps, method=lambda _: given.method)


def _sweep(given: Namespace, stack: ExitStack) -> Any:
    axes = {name: notation.axis(text) for name, text in (notation.named(axis, "--axis") for axis in given.axis)}
    if not axes or len(axes) < len(given.axis):
        raise ValueError("a sweep needs axes, each named once, such as --arg 'f32[n,8]' --axis n=1..100")
    if (given.make_args is None) == (not given.arg and given.inputs is None):
        raise ValueError("a sweep needs either --arg, such as --arg 'f32[n,8]', or --make-args")
    # The last value of every axis, and each listed value in turn: what is malformed or too large shows up in these.
    last = {name: values[-1] for name, values in axes.items()}
    choices = [last | {name: value} for name, values in axes.items() if isinstance(values, list) for value in values]
    call = Call(given, stack, [last, *choices])
    make_args = call.maker if given.make_args is None else targets.load(given.make_args, call.home)[0]
    if given.make_args is None and (idle := set(axes).difference(re.findall(r"\w+", " ".join(given.arg)))):
        raise ValueError(f"no --arg uses the axis {min(idle)}")
    options = call.options | _placement(given, stack) | {"max_cases": given.max_cases}
    from .sweep import swept

    return swept(call.f, make_args, axes, options)


def _replay(given: Namespace, stack: ExitStack) -> Any:
    if not Path(given.file).expanduser().is_file():
        raise ValueError(f"there is no file {given.file}")
    f, home = targets.load(given.target)
    return gradvet.replay(given.file, f, device=given.device, **_options(given, home))


def _audit(given: Namespace, stack: ExitStack) -> Any:
    from ..reports.audit import Setting
    from .audit import Auditor, audit
    from .parallel import Placement

    dtypes = {text: notation.dtype_of(text) for text in items(given.dtype) or ["float32"]}
    if unknown := [text for text, dtype in dtypes.items() if dtype not in FORMATS]:
        raise ValueError(f"--dtype: {unknown[0]} is no floating or complex dtype, such as f32, bf16 or c64")
    if given.samples < 1:
        raise ValueError("--samples must be 1 or more")
    orders = [Options(order=literal(text), seed=given.seed).order for text in items(given.order) or ["1"]]
    modes = Options(modes=items(given.modes) or None).chosen_modes()
    devices = [device.lower() for device in items(given.device)] or ["cpu"]
    tests = [given.only] if given.only else ["check", "edges"]
    settings = [Setting(*each) for each in product(tests, devices, map(str, dtypes.values()), modes, orders)]
    if given.fresh:
        given.journal.unlink(missing_ok=True)
    auditor, placement = Auditor(given.framework, given.seed or 0, given.samples), Placement(**_placement(given, stack))
    return audit(auditor, settings, items(given.ops), given.journal, placement, given.progress)


COMMANDS: dict[str, Callable[[Namespace, ExitStack], Any]] = {
    "check": partial(_at_a_point, "check"),
    "edges": partial(_at_a_point, "edges"),
    "compare": _compare,
    "step-study": _step_study,
    "sweep": _sweep,
    "replay": _replay,
    "audit": _audit,
}


def _destinations(given: Namespace) -> None:
    """Turns the names of output files into paths, and refuses bad ones before the work is done."""
    if given.command == "audit":
        stem = f"gradvet-audit-{given.framework}"
        given.json, given.html = given.json or f"{stem}.json", given.html or f"{stem}.html"
        given.journal = given.journal or f"{stem if given.json == '-' else given.json}.journal"
    for option in ("json", "html", "save", "journal"):
        if (name := vars(given).get(option)) is not None and (option, name) != ("json", "-"):
            path = Path(name).expanduser()
            if path.is_dir() or path.suffix == ".py":
                raise ValueError(
                    f"--{option} needs a file to write, and {path} is {'a folder' if path.is_dir() else 'code'}"
                )
            path.parent.mkdir(parents=True, exist_ok=True)
            setattr(given, option, path)


def run(given: Namespace) -> int:
    _destinations(given)
    with ExitStack() as stack:
        if given.json == "-":
            stack.enter_context(redirect_stdout(sys.stderr))  # what the target prints would break the JSON
        result = COMMANDS[given.command](given, stack)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    with suppress(BrokenPipeError):  # a reader such as `head` has seen enough, which changes no verdict
        print(result.to_json() if given.json == "-" else result, flush=True)
    for path, text in ((given.json, result.to_json), (given.html, result.to_html)):
        if isinstance(path, Path):
            path.write_text(text(), encoding="utf-8")
    if vars(given).get("save") is not None and not result:
        result.save(given.save)
    if given.command == "audit":
        given.journal.unlink()
        print(f"gradvet: wrote {given.html}" + f" and {given.json}" * (given.json != "-"), file=sys.stderr)
    return STATUS[getattr(result, "verdict", None)]


def explained(error: BaseException) -> str:
    """gradvet's own refusals as they are, and any other exception with its type and the user's line."""
    frames = traceback.extract_tb(error.__traceback__)
    if isinstance(error, MemoryError):
        return f"the inputs are too large for memory: {error}"
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, ValueError | TypeError | MissingExtra) and PACKAGE in Path(frames[-1].filename).parents:
        return str(error)
    theirs = [frame for frame in frames if is_own(frame.filename)]
    where = f", at {Path(theirs[-1].filename).name}:{theirs[-1].lineno}" if theirs else ""
    return f"{described(error)}{where} (--traceback shows more)"
