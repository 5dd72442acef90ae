"""The options that the public calls share, checked once."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any, Self

from .. import hooks
from ..budget import Budget
from ..checks.outcome import Settings
from ..subject.call import Call

MODES = {"reverse": "reverse", "rev": "reverse", "backward": "reverse", "forward": "forward", "fwd": "forward"}
MOST_ORDER = 6  # each order doubles the inputs


def require_number(name: str, value: Any, *, zero: bool) -> None:
    if value is not None and (not isinstance(value, Real) or isinstance(value, bool)):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if value is not None and not (float(value) > 0 or (zero and value == 0)):
        raise ValueError(f"{name} must be {'zero or more' if zero else 'positive'}, not {value!r}")


def require_whole(name: str, value: Any, least: int, most: float = math.inf) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not least <= int(value) <= most:
        raise ValueError(
            f"{name} must be {f'from {least} to {most}' if most < math.inf else f'{least} or more'}, not {value}"
        )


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
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """Raises TypeError or ValueError, naming the option."""
        names = [field.name for field in fields(cls)]
        for name in given:
            if name not in names:
                close = get_close_matches(name.lower(), names, 1, 0.8)
                hint = f"did you mean {close[0]}=?" if close else "keyword arguments for f go in kwargs={...}"
                if name in ("eps", "step", "atol"):
                    hint = "steps and absolute tolerances are measured, not chosen"
                raise TypeError(f"unknown option {name!r}: {hint}")
        return cls(**given)

    def __post_init__(self) -> None:
        require_number("rtol", self.rtol, zero=True)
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

    def account(self, title: str) -> Budget:
        return Budget(self.budget, self.progress, title)

    def chosen_modes(self) -> list[str]:
        """By default reverse mode, or the modes that the hand-written rules are for."""
        rules = ["reverse"] * any(r is not None for r in (self.grad, self.jac, self.vjp)) + ["forward"] * (
            self.jvp is not None
        )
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
        modes = list(dict.fromkeys(MODES[name] for name in names))
        if rules and not set(modes) <= set(rules):
            raise ValueError("modes: reverse mode needs grad=, jac= or vjp=, and forward mode needs jvp=")
        return modes
