"""The function under test as a map from one flat real vector to another."""

import copy
import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .. import adapters
from ..adapters.base import WrongShape
from ..budget import OutOfTime
from ..formats import FLOAT64, is_complex
from ..terms import Native, Vector
from ..vectors import beside, embedded, host, joined, namespace, peak
from .call import NothingToCheck
from .domain import Domain, widened
from .port import Port, ports
from .program import Program

LARGE = 2**24  # entries
NARROW_FROM = 2**14  # entries from which float32 arithmetic saves time; below, float64 is as quick


class Outside(Exception):
    """A point lies outside the domain: the declared one, or wherever the function raises."""


@dataclass(frozen=True)
class Pulled:
    """One backward pass. `gradient` is zero for the inputs that got none, which are `unreached`."""

    gradient: Vector
    unreached: list[Port]
    uncovered: list[Port]  # inputs that a hand-written rule does not speak of
    untracked: list[Port]  # outputs that carry no gradient
    repeats: bool  # its forward pass gave the same outputs as the first call did
    cotangent_kept: bool


class Subject:
    """`x` is the given point and `y` the value there, with zero in place of non-finite outputs.

    Vectors are NumPy arrays, unless the arrays live on an accelerator: then they stay there. They are never changed in
    place. A `span` is a slice of `x` that covers whole inputs; a point is given by its values over a span.
    """

    def __init__(self, program: Program) -> None:
        self.program = program
        self.budget = program.budget
        self.domains: Mapping[str, Domain] = {}
        self.inputs = ports((program.slots[i].keys, program.values[i]) for i in program.checked)
        self._positions = dict(zip(self.inputs, program.checked, strict=True))
        self.everything = slice(0, self.inputs[-1].span.stop)
        self._spans: dict[tuple[int, int], list[Port]] = {}
        self.last_error = ""  # what the function last raised at another point
        self._moved = False  # `x` is no longer the point that the program holds
        with program.scope():
            self.outputs = program.start(self._first_outputs)
            parts = [port.adapter.read(port.like) for port in self.inputs]
            self._home = self._choose_home([*parts, *(port.adapter.read(port.like) for port in self.outputs)])
            self.xp = namespace(self._home)
            self.x = self._flat(parts, copy=False)
            self.x_peak = peak(self.x)
            self.x_is_finite = math.isfinite(self.x_peak)
            self._set_value(self._read([port.like for port in self.outputs], self.outputs, copy=False))

    def _first_outputs(self, outputs: list[Native]) -> list[Port]:
        if not outputs:
            raise NothingToCheck("nothing to check: f returns no floating-point array or number")
        dense = [port.adapter.dense(port.like) for port in ports((("",), y) for y in outputs)]
        paths = self.program.output_paths
        return ports(((paths[i] if i < len(paths) else f"output[{i}]",), y) for i, y in enumerate(dense))

    def _choose_home(self, parts: list[Vector]) -> Vector:
        """An empty vector with the device and the dtype that the arithmetic is done in."""
        largest = max(parts, key=lambda part: part.shape[0])
        if self.program.wide and self.program.adapter.scopes_float64:
            largest = host(largest[:0])
        xp = namespace(largest)
        double = any(port.format is FLOAT64 for port in (*self.inputs, *self.outputs))
        small = xp is np and sum(part.shape[0] for part in parts) < NARROW_FROM
        return xp.astype(largest[:0], xp.float64 if double or small else xp.float32)

    def _set_value(self, y: Vector) -> None:
        self.y_peak, limits = peak(y), [port.format.endless for port in self.outputs]
        self.finite = None if self.y_peak < min(limits) else abs(y) < self.spread(limits, self.outputs)
        if self.finite is not None and bool(self.finite.all()):
            self.finite = None
        self.raw_y = self.y = y
        if self.finite is not None:
            self.y = self.xp.where(self.finite, y, 0.0)
            self.y_peak = peak(self.y)

    @property
    def is_large(self) -> bool:
        """Whether a float64 copy takes too much memory, and arithmetic on all inputs rivals the function's time."""
        return self.x.shape[0] > LARGE

    def vector(self, values: Any) -> Vector:
        """Host or device values as a vector of this subject's kind."""
        return beside(values, self._home)

    def zeros(self, size: int) -> Vector:
        return self.xp.zeros(size, dtype=self._home.dtype, device=self._home.device)

    def spread(self, values: Sequence[float], over: Sequence[Port]) -> Vector | float:
        """One value per port as one per entry, or as a single number if they are all the same."""
        if len(set(values)) == 1:
            return values[0]
        if self.xp is np:
            return np.repeat(self.vector(np.array(values)), [port.size for port in over])
        return joined([self.zeros(port.size) + value for port, value in zip(over, values, strict=True)])

    def _flat(self, parts: list[Vector], *, copy: bool) -> Vector:
        """`copy` is for a part that may be a view of memory which the function goes on to reuse."""
        if len(parts) == 1 and not copy:
            return beside(parts[0], self._home)
        if len(parts) == 1 and self.xp is np and isinstance(parts[0], np.ndarray):
            return parts[0].astype(self._home.dtype)
        if self.xp is np:
            return np.concatenate(
                [p if isinstance(p, np.ndarray) else self.vector(p) for p in parts], dtype=self._home.dtype
            )
        return self.xp.concat([self.vector(part) for part in parts])

    def _read(self, arrays: Sequence[Native | None], laid: Sequence[Port], *, copy: bool = True) -> Vector:
        if len(laid) == len(arrays) == 1:
            return self._flat([self._part(arrays[0], laid[0])], copy=copy)
        return self._flat([self._part(array, port) for array, port in zip(arrays, laid, strict=True)], copy=copy)

    def _part(self, array: Native | None, port: Port) -> Vector:
        if array is None:
            return self.zeros(port.size)
        adapter = port.adapter if type(array) is type(port.like) else adapters.owner(array) or port.adapter
        if adapter.shape(array) != port.shape:
            raise WrongShape(f"the shape for {port.path} is {adapter.shape(array)}, where {port.shape} is needed")
        values = adapter.read(array)
        if values.shape[0] == port.size:
            return values
        if is_complex(adapter.dtype(array)):
            return values[0::2]
        return namespace(values).stack([values, values * 0], axis=-1).reshape(-1)

    def inputs_in(self, span: slice) -> list[Port]:
        key = span.start, span.stop
        if key not in self._spans:
            self._spans[key] = [port for port in self.inputs if span.start <= port.span.start < span.stop]
        return self._spans[key]

    def rounded(self, values: Vector, laid: Sequence[Port]) -> Vector:
        """Values for ports that lie end to end, as their dtypes store them."""
        if all(port.format.eps <= self.xp.finfo(values.dtype).eps for port in laid):
            return values
        if self.xp is np and all(port.format.name == "float32" for port in laid):
            return values.astype(np.float32).astype(np.float64)
        span = slice(laid[0].span.start, None)
        with self.program.scope():
            return joined([port.adapter.rounded(values[port.within(span)], port.like) for port in laid])

    def snap(self, values: Vector, span: slice) -> Vector:
        """The nearest point that can be passed to the function: on its domain's surface, and in its dtypes."""
        laid = self.inputs_in(span)
        if self.domains:
            pieces = [(values[port.within(span)], self.domains.get(port.path, Domain()).project) for port in laid]
            values = joined([piece if project is None else project(piece) for piece, project in pieces])
        return self.rounded(values, laid)

    def near(self, shift: Vector, span: slice | None = None) -> Vector:
        """The snapped point that is `shift` away from the given one, over a span or over all inputs."""
        return self.snap(self.x[span or self.everything] + shift, span or self.everything)

    def change(self, shift: Vector, span: slice | None = None) -> Vector:
        """The outputs at that point, less those at the given one. Raises Outside."""
        return self(self.near(shift, span), span) - self.y

    def _arrays_at(self, point: Vector | None, span: slice) -> Mapping[int, Native]:
        changes = {}
        with self.program.scope():
            if self._moved:
                point, span = embedded(self.x[span] if point is None else point, span, self.x), self.everything
            for port in [] if point is None else self.inputs_in(span):
                values = point[port.within(span)]  # type: ignore[index]
                if self.domains and not self.domains.get(port.path, Domain()).holds(values):
                    raise Outside(f"{port.path} would leave its domain")
                changes[self._positions[port]] = port.write(values)
        return changes

    def __call__(self, point: Vector | None = None, span: slice | None = None) -> Vector:
        """The outputs at a snapped point, by default the given one. Raises Outside if there are none."""
        y = self._beyond(lambda: self.program.run(self._arrays_at(point, span or self.everything), self._read_outputs))
        return y if self.finite is None else self.xp.where(self.finite, y, 0.0)

    def each(self, points: Vector, port: Port) -> Vector:
        """The outputs by rows, for snapped host values of one input by rows, which are used up. NaN where none are."""
        rows, program, first = np.full((len(points), self.y.shape[0]), np.nan), self.program, self.outputs[0]
        kind = type(first.like) if len(self.outputs) == 1 and self.xp is np and first.parts == 1 else None
        form, plain = (first.like.shape, first.like.dtype), kind in (np.ndarray, np.float64)

        def store(row: int, outputs: Sequence[Native]) -> None:
            if len(outputs) == 1 and type(y := outputs[0]) is kind and (y.shape, y.dtype) == form:
                rows[row] = y.ravel() if plain else first.adapter.read(y)
            else:
                rows[row] = host(self._read(outputs, self.outputs, copy=False))

        if self._moved or self.domains or program.wide or program.held or program.overwrites:
            for row, point in zip(rows, points, strict=True):
                with suppress(Outside):
                    row[:] = host(self(self.vector(point), port.span))
        else:
            program.run_each(self._positions[port], port.adapter.write_each(points, port.like), store)
        return rows if self.finite is None else np.where(host(self.finite), rows, 0.0)

    def _read_outputs(self, outputs: Sequence[Native | None]) -> Vector:
        return self._read(outputs, self.outputs)

    def _beyond(self, action: Any) -> Any:
        try:
            return action()
        except (OutOfTime, Outside, MemoryError):
            raise
        except Exception as error:
            self.last_error = f"{type(error).__name__}: {error}"
            raise Outside(self.last_error) from error

    def _conventional(self, vector: Vector, laid: Sequence[Port]) -> Vector:
        """To and from a framework that conjugates its cotangents and gradients."""
        rules = self.program.rules
        conjugates = self.program.adapter.conjugates and (
            rules is None or rules.takes_cotangent or all(port.parts == 1 for port in self.outputs)
        )
        if not conjugates or all(port.parts == 1 for port in laid):
            return vector
        return vector * self.vector(np.concatenate([np.tile([1.0, -1.0][: p.parts], p.size // p.parts) for p in laid]))

    def natives(self, vector: Vector, laid: Sequence[Port]) -> list[Native]:
        """A vector over all inputs, or all outputs, as the framework's arrays."""
        with self.program.scope():
            return [port.write(vector[port.span]) for port in laid]

    def pull(
        self,
        cotangent: Vector,
        point: Vector | None = None,
        span: slice | None = None,
        *,
        layout: str | None = None,
        frozen: Collection[Port] = (),
        inspect: bool = False,
    ) -> Pulled:
        """The gradient of `cotangent · y`. An error propagates at the given point, and is Outside at any other.

        For `layout`, see `Adapter.laid_out`. Only with `inspect` are `repeats` and `cotangent_kept` measured.
        """
        conventional = self._conventional(cotangent, self.outputs)
        given = self.natives(conventional, self.outputs)
        if layout is not None:
            given = [
                p.adapter.laid_out(u, layout) if p.size > p.parts else u
                for p, u in zip(self.outputs, given, strict=True)
            ]
        if span is not None and self.is_large and self.program.rules is None:  # only the span's part is then of use
            frozen = set(self.inputs).difference(self.inputs_in(span))
        left_out = set(frozen)
        active = [position for port, position in self._positions.items() if port not in left_out]

        def read(found: Mapping[int, Native | None], tracked: list[bool], outputs: list[Native] | None) -> Pulled:
            gradients = [found.get(self._positions[port]) for port in self.inputs]
            return Pulled(
                self._conventional(self._read(gradients, self.inputs), self.inputs),
                [port for port, g in zip(self.inputs, gradients, strict=True) if g is None],
                [port for port in self.inputs if self._positions[port] not in found],
                [port for port, carries in zip(self.outputs, tracked, strict=True) if not carries],
                not inspect or outputs is None or self.is_value(self._read(outputs, self.outputs, copy=False)),
                not inspect or self._equal(self._read(given, self.outputs, copy=False), conventional),
            )

        def backward() -> Pulled:
            return self.program.pull(
                self._arrays_at(point, span or self.everything), given, active, read, inspect=inspect
            )

        return backward() if point is None else self._beyond(backward)

    def pull_anywhere(self, cotangent: Vector, point: Vector | None = None) -> Pulled:
        """`pull` for a function or a point that the user did not choose, so that any error is Outside."""
        return self._beyond(lambda: self.pull(cotangent, point))

    @staticmethod
    def _equal(a: Vector, b: Vector) -> bool:
        return bool((a == b).all())

    def is_value(self, y: Vector) -> bool:
        """Whether `y` equals the value at the given point, wherever that is finite."""
        return self._equal(y if self.finite is None else self.xp.where(self.finite, y, 0.0), self.y)

    def push(
        self, tangent: Vector, point: Vector | None = None, span: slice | None = None
    ) -> tuple[Vector, list[Port]]:
        """J·tangent, for a tangent over all inputs, and the outputs that got no tangent. Errors are as in `pull`."""

        def read(found: list[Native | None]) -> tuple[Vector, list[Port]]:
            if len(found) != len(self.outputs):
                raise WrongShape(f"there are {len(found)} tangents for {len(self.outputs)} outputs")
            return self._read_outputs(found), [port for port, t in zip(self.outputs, found, strict=True) if t is None]

        def forward() -> tuple[Vector, list[Port]]:
            changes = self._arrays_at(point, span or self.everything)
            return self.program.push(changes, self.natives(tangent, self.inputs), read)

        return forward() if point is None else self._beyond(forward)

    def at(self, point: Vector) -> Self:
        """The same function around another snapped point. Raises Outside if it has no value there."""
        moved = copy.copy(self)
        moved.x, moved.finite, moved._moved = point, None, True
        moved.x_peak = peak(point)
        moved.x_is_finite = math.isfinite(moved.x_peak)
        moved._set_value(moved())
        return moved

    def within(self, domains: Mapping[str, Domain]) -> Self:
        """The same function, on other domains."""
        restricted = copy.copy(self)
        restricted.domains = domains
        return restricted

    def widened(self) -> "Subject":
        """The same function in double precision. Raises Outside if it refuses that."""
        wide = self._beyond(lambda: Subject(self.program.widened()))
        if [(port.shape, port.parts) for port in wide.outputs] != [(port.shape, port.parts) for port in self.outputs]:
            raise Outside("the outputs differ in float64")
        wide = self._beyond(lambda: wide.at(wide.vector(self.x))) if self._moved else wide
        limited = [port for port in wide.inputs if port.path in self.domains]
        return wide.within(
            self._beyond(lambda: {p.path: widened(self.domains[p.path], p, wide.x[p.span]) for p in limited})
        )

    def derivative(self, mode: str, seed: Vector) -> "Subject":
        """The function (x, seed) -> the derivative of this one, in the given mode, applied to `seed`."""
        seeds = self.natives(seed, self.inputs if mode == "forward" else self.outputs)
        return Subject(self.program.derivative(mode, seeds)).within(self.domains)
