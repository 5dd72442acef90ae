"""Turns a command's parsed options into what the library takes: a function, its arguments and `check`'s options."""

from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

from ... import adapters
from ...calls.options import Options
from . import inputs, notation, targets
from .inputs import Maker
from .notation import items, literal


@dataclass(frozen=True)
class Request:
    """`home` is the module of `f`, in which bare names are looked up."""

    f: Callable[..., Any]
    home: ModuleType
    make_args: Maker
    options: dict[str, Any]


def _domain(given: list[str]) -> Any:
    """Each item is SET or POSITION=SET."""
    sets = {}
    for item in given:
        path, _, text = item.rpartition("=")
        sets[literal(path)] = notation.interval(text, {}) if ".." in text else literal(text)
    if "" in sets and len(given) > 1:
        raise ValueError("--domain: with more than one, each needs its argument's position, such as 0=positive")
    return sets.get("", sets)


def options_of(given: Namespace, home: ModuleType) -> dict[str, Any]:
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
    Options.parse(options)  # refuses a wrong one before any array is drawn
    return options


def _move(f: Callable[..., Any], framework: str, device: str) -> None:
    """Refuses a device that is absent, and takes a module to one that is not."""
    adapter = adapters.named(framework)
    adapter.moved(adapter.adopt(0.0), device)
    module = getattr(f, "__self__", f)
    if adapter.parameters(f) and hasattr(module, "to"):
        module.to(device)


def requested(given: Namespace, stack: ExitStack, choices: Sequence[Mapping[str, Any]] = ({},)) -> Request:
    """The arguments are read at each of a sweep's `choices`. If any is float64, `stack` keeps that turned on."""
    arrays = {} if given.inputs is None else inputs.read(given.inputs)
    positional = [inputs.from_file(text) for text in given.arg]
    keywords = {name: inputs.from_file(text) for name, text in (notation.named(k, "--kwarg") for k in given.kwarg)}
    typed = [*arrays.values(), *positional, *keywords.values()]
    # What is malformed or too large is refused here, before the target takes seconds to import its framework.
    wide = [inputs.is_wide(inputs.parsed(typed, choice, given.device)) for choice in choices]

    f, home = targets.load(given.target)
    options, framework = options_of(given, home), targets.framework_of(f, home, given.framework)
    if any(wide):
        stack.enter_context(adapters.named(framework).wide())
    if given.device is not None:
        _move(f, framework, given.device)

    leading, by_name = inputs.ordered(arrays, f)
    make_args = Maker([*leading, *positional], framework, given.device, given.seed or 0)
    if keywords := by_name | keywords:
        make_keywords = replace(make_args, given=[*keywords.values()], seed=make_args.seed + 1)
        options["kwargs"] = dict(zip(keywords, make_keywords(), strict=True))
    return Request(f, home, make_args, options)
