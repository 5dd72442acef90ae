"""JAX's operators: the function's jaxpr is run one equation at a time, and each is differentiated alone."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.extend.core import ClosedJaxpr, Literal, jaxprs_in_params

from ..formats import FORMATS
from ..terms import Native
from .base import Function, Trace, restricted
from .jax import Jax
from .origins import is_library
from .tape import Flow, Label, Operator, Recorder, Tape, site

FRAMEWORK = os.path.dirname(jax.__file__) + os.sep
CALLS = {"jit": "jaxpr", "remat2": "jaxpr", "checkpoint": "jaxpr", "closed_call": "call_jaxpr"}  # and their bodies
RULES = {"custom_vjp_call": "custom_vjp", "custom_jvp_call": "custom_jvp"}
MOST_UNROLLED = 4000  # equations of one scan that are run singly: about a second's work


class _Value(NamedTuple):
    array: Native
    place: int | None = None  # on the tape, if it is floating and depends on an active input


@dataclass(frozen=True)
class _Step:
    label: Callable[[], Label | None]
    function: Callable[..., Sequence[Native]]
    inputs: list[_Value]
    outputs: list[_Value]
    stops: bool


def _file(jaxpr: Any) -> str:
    return jaxpr.debug_info.func_filename or ""


def _is_built_in(jaxpr: Any) -> bool:
    return _file(jaxpr).startswith(FRAMEWORK)


def _is_rule(primitive: str, body: Any) -> bool:
    """JAX's own rules are nearly all custom_jvps, and `custom_gradient` makes a custom_vjp that looks like its own."""
    return primitive == "custom_vjp_call" or (primitive in RULES and not _is_built_in(body))


def _frames(equation: Any) -> list[Any]:
    traceback = equation.source_info.traceback
    return traceback.frames if traceback else []


def _rule_name(equation: Any, body: Any) -> str:
    """Where a library's decorator made the rule, the name is that of the user's outermost frame inside it."""
    if body.eqns and _is_rule(equation.primitive.name, body) and is_library(_file(body)):
        outside = {(frame.file_name, frame.line_num) for frame in _frames(equation)}
        own = [frame for frame in _frames(body.eqns[0]) if not is_library(frame.file_name)]
        if inside := list(takewhile(lambda frame: (frame.file_name, frame.line_num) not in outside, own)):
            return inside[-1].function_name.rpartition(".")[2]
    return body.debug_info.func_name


def _holds_rule(equations: Sequence[Any]) -> bool:
    """Whether a rule that is not JAX's own lies anywhere within."""
    return any(
        _is_rule(equation.primitive.name, inner) or _holds_rule(inner.eqns)
        for equation in equations
        for inner in jaxprs_in_params(equation.params)
    )


def _site(equations: Sequence[Any]) -> str | None:
    """Where the first equation was called, which lies within each of the others."""
    for equation in equations:
        if found := site(((frame.file_name, frame.line_num) for frame in _frames(equation)), FRAMEWORK):
            return found
    return None


def _label(equation: Any, outer: Sequence[Any]) -> Label:
    name, inner = equation.primitive.name, list(jaxprs_in_params(equation.params))
    custom = name == "stop_gradient" or _holds_rule([equation])
    if name in RULES:
        name = f"{_rule_name(equation, inner[0])} ({RULES[name]})"
    elif name == "jit":
        name = equation.params["name"]
    elif inner and not name.startswith(("scatter", "reduce")):
        name = f"an operator inside {name}"
    return Label(name, _site([equation, *outer]), custom)


def _bind(equation: Any, *arrays: Native) -> Sequence[Native]:
    primitive = equation.primitive
    with equation.ctx.manager:
        result = primitive.bind(*arrays, **primitive.get_bind_params(equation.params))
    return result if primitive.multiple_results else [result]


class JaxRecorder(Jax, Recorder):
    transposes = True
    _jaxpr: Any = None

    def _noted(self, array: Native) -> int:
        return self.tape.add(self.read(array), self.dtype(array))

    def _apply(
        self, label: Callable[[], Label | None], function: Callable[..., Any], inputs: list[_Value], stops: bool = False
    ) -> list[_Value]:
        arrays = function(*(value.array for value in inputs))
        if all(value.place is None for value in inputs):
            return [_Value(array) for array in arrays]
        outputs = [_Value(y, self._noted(y) if y.dtype.name in FORMATS else None) for y in arrays]
        self._steps.append(_Step(label, function, inputs, outputs, stops))
        return outputs

    def _run(self, jaxpr: Any, inputs: list[_Value], outer: Sequence[Any] = ()) -> list[_Value]:
        closed = jaxpr if isinstance(jaxpr, ClosedJaxpr) else ClosedJaxpr(jaxpr, ())
        jaxpr = closed.jaxpr
        known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*map(_Value, closed.consts), *inputs], strict=True))

        def values(atoms: Sequence[Any]) -> list[_Value]:
            return [_Value(atom.val) if isinstance(atom, Literal) else known[atom] for atom in atoms]

        for equation in jaxpr.eqns:
            known.update(zip(equation.outvars, self._equation(equation, values(equation.invars), outer), strict=True))
        return values(jaxpr.outvars)

    def _equation(self, equation: Any, inputs: list[_Value], outer: Sequence[Any]) -> list[_Value]:
        """JAX's own jitted functions stay whole: their jaxprs are cached, with the lines of whoever called first."""
        name, params, within = equation.primitive.name, equation.params, (equation, *outer)
        if any(value.place is not None for value in inputs):
            if name in CALLS:
                body = next(iter(jaxprs_in_params(params)))
                if name != "jit" or not _is_built_in(body) or _holds_rule(body.eqns):
                    return self._run(params[CALLS[name]], inputs, within)
            if name == "cond":
                return self._run(params["branches"][int(inputs[0].array)], inputs[1:], within)
            if name == "scan" and 0 < params["length"] * len(params["jaxpr"].eqns) <= MOST_UNROLLED:
                return self._scan(params, inputs, within)
        return self._apply(partial(_label, equation, outer), partial(_bind, equation), inputs, name == "stop_gradient")

    def _scan(self, params: dict[str, Any], inputs: list[_Value], within: Sequence[Any]) -> list[_Value]:
        fixed, carried = params["num_consts"], params["num_carry"]
        carry, rows = inputs[fixed : fixed + carried], {}
        columns = [self._apply(lambda: None, jnp.unstack, [xs]) for xs in inputs[fixed + carried :]]
        for i in range(params["length"])[:: -1 if params["reverse"] else 1]:
            results = self._run(params["jaxpr"], [*inputs[:fixed], *carry, *(xs[i] for xs in columns)], within)
            carry, rows[i] = results[:carried], results[carried:]
        stacks = zip(*(rows[i] for i in sorted(rows)), strict=True)
        return carry + [self._apply(lambda: None, lambda *ys: [jnp.stack(ys)], list(ys))[0] for ys in stacks]

    def call(
        self, function: Function, arrays: list[Native], active: Sequence[int], held: Sequence[int]
    ) -> list[Native]:
        self._jaxpr = self._jaxpr or jax.make_jaxpr(function)(arrays)
        self._steps: list[_Step] = []
        self.tape = Tape()
        self.tape.leaves = {position: self._noted(arrays[position]) for position in active}
        self._results = self._run(self._jaxpr, [_Value(x, self.tape.leaves.get(i)) for i, x in enumerate(arrays)])
        return [jnp.asarray(result.array) for result in self._results]

    def vjp(self, function: Function, arrays: list[Native], active: Sequence[int], *_: Any, **__: Any) -> Trace:
        outputs = self.call(function, arrays, active, ())
        return Trace(outputs, [True] * len(outputs), self._pull)

    def _pull(self, cotangents: list[Native]) -> list[Native | None]:
        sums: dict[int | None, Native] = {}

        def add(values: list[_Value], arrays: Sequence[Native]) -> None:
            for value, array in zip(values, arrays, strict=True):
                if value.place is not None:
                    sums[value.place] = sums[value.place] + array if value.place in sums else array

        add(self._results, cotangents)
        for number, step in reversed(list(enumerate(self._steps))):
            if given := {i: sums.pop(y.place) for i, y in enumerate(step.outputs) if y.place in sums}:
                flows = [self._flow(step.outputs[i], u) for i, u in given.items()]
                self.tape.operators.insert(0, operator := Operator(step.label(), number, flows, broken=True))
                active = [] if step.stops else [i for i, x in enumerate(step.inputs) if x.place is not None]
                gradients = _gradients(step, active, given) if active else []
                add([step.inputs[i] for i in active], gradients)
                operator.inputs = {i: self._flow(step.inputs[i], g) for i, g in zip(active, gradients, strict=True)}
                operator.broken = False
        return [sums.get(place) for place in self.tape.leaves.values()]

    def _flow(self, value: _Value, cotangent: Native) -> Flow:
        assert value.place is not None
        return Flow(value.place, self.read(cotangent.conj() if cotangent.dtype.kind == "c" else cotangent))


def _gradients(step: _Step, active: list[int], given: dict[int, Native]) -> Sequence[Native]:
    function = restricted(lambda arrays: list(step.function(*arrays)), [x.array for x in step.inputs], active)
    pull = jax.vjp(
        lambda *xs: [y for i, y in enumerate(function(*xs)) if i in given], *(step.inputs[i].array for i in active)
    )[1]
    return pull(list(given.values()))


RECORDER = JaxRecorder
