"""The options that the public calls share, checked once."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, fields
from difflib import get_close_matches
from numbers import Integral, Real
from types import BuiltinFunctionType, FunctionType
from typing import Any, Self

from .. import hooks
from ..budget import Budget
from ..checks.outcome import Settings
from ..subject.call import Call, is_numbers
from ..subject.opening import Opened, opened

MODES = {
    **dict.fromkeys(("reverse", "rev", "backward", "vjp"), ("reverse",)),
    **dict.fromkeys(("forward", "fwd", "jvp"), ("forward",)),
    **dict.fromkeys(("both", "all"), ("reverse", "forward")),
}
STEPS = ("step", "eps", "epsilon", "h", "delta", "step_size")
HABITS = {  # the options of other checkers
    "atol": "absolute tolerances are measured, not chosen. rtol= is the relative error that is accepted",
    "argnums": "the inputs to check are wrt=",
    "fprime": "a hand-written gradient is grad=",
    "inputs": "f's arguments follow it, one by one",
    "args": "f's arguments follow it, one by one",
    "check_forward_ad": "forward mode is modes=('reverse', 'forward')",
    "nondet_tol": "noise between runs is measured, not stated",
    "fast_mode": "check is the fast check, and check_elements the slow one",
    "raise_exception": "check returns a report, and assert_grads raises",
}
MOST_ORDER = 6  # each order doubles the inputs


def require_number(name: str, value: Any, *, zero: bool) -> None:
    """None stands for the default. `zero` says whether that is allowed, beside positive numbers."""
    if value is None:
        return
    if not isinstance(value, Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not (float(value) > 0 or (zero and value == 0)):
        raise ValueError(f"{name} must be {'zero or more' if zero else 'positive'}, not {value!r}")


def require_whole(name: str, value: Any, least: int, most: float = math.inf) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not least <= int(value) <= most:
        allowed = f"{least} or more" if most == math.inf else f"from {least} to {most}"
        raise ValueError(f"{name} must be {allowed}, not {value}")


def _instead(name: str, names: list[str]) -> str:
    """What to write in the place of an unknown option."""
    step = next((known for known in ("step", "steps") if known in names), None)
    if name in STEPS:
        return "steps are measured, not chosen" if step is None else f"the step is {step}="
    if name in HABITS:
        return HABITS[name]
    close = get_close_matches(name, names, 1, 0.8)
    return f"did you mean {close[0]}=?" if close else "keyword arguments for f go in kwargs={...}"


def _slip(call: Call) -> str | None:
    """A habit from another checker that may be why f cannot be called."""
    if isinstance(call.f, type):
        return f"{call.name} is a class: give an instance of it, or {call.name}.apply for a torch.autograd.Function"
    if len(call.args) == 1 and type(call.args[0]) in (tuple, list) and not is_numbers(call.args[0]):
        return f"f was given one {type(call.args[0]).__name__}. If that holds its arguments, unpack it: (f, *args)"
    if call.args and isinstance(call.args[0], FunctionType | BuiltinFunctionType):
        return "f was given a function as args[0]. A gradient goes in grad=, and another implementation in reference="
    return None


@dataclass(frozen=True)
class Options:
    wrt: Any = None
    kwargs: Mapping[str, Any] | None = None
    grad: Any = None
    jac: Any = None
    vjp: Callable[..., Any] | None = None
    jvp: Callable[..., Any] | None = None
    params: Any = None
    modes: Any = None
    order: int = 1
    domain: Any = None
    reference: Callable[..., Any] | None = None
    rtol: float | None = None
    resolution: float | None = None
    seed: int | None = None
    budget: float | None = None
    progress: bool | None = None

    @classmethod
    def parse(
        cls, given: Mapping[str, Any], call: str = "check", without: Collection[str] = (), own: Collection[str] = ()
    ) -> Self:
        """For a `call` that does `without` some options, and has its `own` too. An error names the option."""
        names = [field.name for field in fields(cls) if field.name not in without]
        for name in given:
            if name in without:
                raise TypeError(f"{call} does not take {name}=")
            if name not in names:
                raise TypeError(f"unknown option {name!r}: {_instead(name.lower(), [*names, *own])}")
        return cls(**given)

    def __post_init__(self) -> None:
        for name in ("params", "wrt", "modes"):
            if isinstance(value := getattr(self, name), Iterator):  # `model.parameters()` must last for a second check
                object.__setattr__(self, name, list(value))
        require_number("rtol", self.rtol, zero=True)
        if self.rtol == math.inf:
            raise ValueError("rtol must be finite, or it would accept any gradient")
        if self.progress not in (None, True, False):
            raise TypeError(f"progress must be True, False or None, not {self.progress!r}")
        require_number("resolution", self.resolution, zero=False)
        require_number("budget", self.budget, zero=True)
        require_whole("order", self.order, 1, MOST_ORDER)
        if self.seed is not None:
            require_whole("seed", self.seed, 0)
        if self.reference is not None and not callable(self.reference):
            raise TypeError(f"reference must be callable, not {type(self.reference).__name__}")
        if self.rtol is not None and self.resolution is not None and self.resolution < self.rtol:
            raise ValueError(f"resolution ({self.resolution}) cannot be finer than rtol ({self.rtol})")

    def call(self, f: Callable[..., Any], args: tuple[Any, ...]) -> Call:
        kwargs = {} if self.kwargs is None else self.kwargs
        return Call(f, args, kwargs, self.params, self.wrt, self.domain, self.grad, self.jac, self.vjp, self.jvp)

    @property
    def settings(self) -> Settings:
        return Settings(self.rtol, self.resolution, hooks.seed if self.seed is None else int(self.seed))

    @contextmanager
    def opened(self, f: Callable[..., Any], args: tuple[Any, ...], *, differentiated: bool = True) -> Iterator[Opened]:
        """The subject of `f` at `args`, on a budget of its own."""
        call = self.call(f, args)
        with Budget(self.budget, self.progress, call.name) as budget, ExitStack() as stack:
            try:
                given = stack.enter_context(opened(call, budget, differentiated=differentiated))
            except Exception as error:
                if (slip := _slip(call)) is not None:
                    error.add_note(f"gradvet: {slip}")
                raise
            yield given

    def chosen_modes(self) -> list[str]:
        """By default reverse mode, or the modes that the hand-written rules are for."""
        given_for = {"reverse": (self.grad, self.jac, self.vjp), "forward": (self.jvp,)}
        rules = [mode for mode, options in given_for.items() if any(rule is not None for rule in options)]
        if rules and self.order > 1:
            raise ValueError(
                "order: a hand-written derivative is of first order; check it as f, with its own derivative"
            )
        if self.modes is None:
            return rules or ["reverse"]
        given = self.modes.replace(",", " ").split() if isinstance(self.modes, str) else self.modes
        names = [str(mode).strip().lower() for mode in given] if hasattr(given, "__iter__") else []
        if not names or any(name not in MODES for name in names):
            raise ValueError(f"modes must name 'reverse', 'forward' or both, not {self.modes!r}")
        modes = list(dict.fromkeys(mode for name in names for mode in MODES[name]))
        if rules and not set(modes) <= set(rules):
            raise ValueError("modes: reverse mode needs grad=, jac= or vjp=, and forward mode needs jvp=")
        return modes
