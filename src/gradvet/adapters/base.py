"""What gradvet needs from a framework."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from ..terms import Native, Vector
from ..vectors import beside

Function = Callable[[list[Native]], list[Native]]
"""The user's call, from all of its arrays to its floating outputs."""

Branch = tuple[list[tuple[Hashable, Any]], Callable[[list[Any]], Any]]
"""A container taken apart: its (key, child) pairs, and a function that builds it again from new children."""


@dataclass(frozen=True)
class Attribute:
    """A key that is written `.name`."""

    name: str


@dataclass(frozen=True)
class Trace:
    """One forward pass, ready for one backward pass.

    `pull` maps a cotangent per output to a gradient per active input, None where nothing carries one. For complex
    values it follows `Adapter.conjugates`. `tracked` says which outputs carry a gradient. A framework that runs both
    passes in one call may leave `outputs` and `tracked` empty, for `pull` to fill.
    """

    outputs: list[Native]
    tracked: list[bool]
    pull: Callable[[list[Native]], list[Native | None]]


class WrongShape(Exception):
    """The backward pass returned a gradient that does not have its input's shape."""


class State:
    """Whatever a call can change beside its arguments. This base class stands for a framework that has none."""

    def watch(self) -> AbstractContextManager[object]:
        """Surrounds the first call, to learn what it uses."""
        return nullcontext()

    def rewind(self) -> None:
        """Put back what a call may have changed. Runs after every call."""

    def close(self) -> None:
        """Put back everything else. Runs once, however the check ends."""

    def widened(self) -> AbstractContextManager[object]:
        """Surrounds each call in float64: what the function closes over is to be float64 meanwhile."""
        return nullcontext()


class Adapter(ABC):
    """One framework. Only the abstract methods are needed for hand-written gradients; `vjp` adds autodiff."""

    name: str
    generators: tuple[type, ...] = ()  # the classes of random generator that `state` rewinds
    differentiates = False  # it has `vjp`
    takes_numpy = False  # its functions can be differentiated at NumPy arrays, after `adopt`
    conjugates = False  # its `vjp` multiplies by Jᵀ, as JAX does, where PyTorch multiplies by Jᴴ
    scopes_float64 = False  # its arrays hold float64 only inside `wide`
    pulls_again = False  # a Trace can be pulled any number of times
    strided = False  # it has `laid_out`
    freezes = False  # a backward pass can tell which inputs are frozen, so that is worth checking

    @abstractmethod
    def owns(self, value: object) -> bool:
        """Whether `value` is one of this framework's arrays, of any dtype."""

    @abstractmethod
    def read(self, array: Native) -> Vector:
        """The entries in row-major order, as a flat float32 or float64 vector that holds them exactly.

        A complex entry gives its real part, then its imaginary part. The result may share the array's memory.
        """

    @abstractmethod
    def write(self, values: Vector, like: Native) -> Native:
        """The inverse of `read`, rounding to nearest: a new array with `like`'s dtype, shape, layout and device."""

    @abstractmethod
    def cast(self, array: Native, dtype: str) -> Native:
        """The array in another dtype, named as NumPy names it. Float64 is asked for only inside `wide`."""

    @abstractmethod
    def copies(self, arrays: Sequence[Native]) -> list[Native]:
        """Copies that a function may overwrite, with the same strides, sharing memory as the originals do."""

    def dtype(self, array: Native) -> str:
        """The dtype's name, as NumPy has it."""
        return str(array.dtype.name)

    def shape(self, array: Native) -> tuple[int, ...]:
        return tuple(array.shape)

    def write_each(self, rows: Vector, like: Native) -> Iterable[Native]:
        """`write` for each row of a host matrix, whose memory the arrays may share. Override it only for speed."""
        return (self.write(row, like) for row in rows)

    def rounded(self, values: Vector, like: Native) -> Vector:
        """The values that `write` would store, in the dtype of `values`. Override it only for speed."""
        return beside(self.read(self.write(values, like)), values)

    def dense(self, array: Native) -> Native:
        """A row-major copy that is free of any graph."""
        return self.write(self.read(array), array)

    def unchanged(self, array: Native, original: Native) -> bool:
        """Whether a copy still equals its original, after a call that could have written into it."""
        return True

    def adopt(self, value: object) -> Native:
        """A NumPy array or a Python number as one of this framework's arrays."""
        raise NotImplementedError

    def used_by(self, run: Callable[[], object]) -> bool:
        """Whether `run`, a call with only NumPy arrays in and out, uses this framework all the same."""
        return False

    def moved(self, array: Native, device: str) -> Native:
        """The array on the named device. Raises ValueError if that device is absent."""
        if device != "cpu":
            raise ValueError(f"{self.name} has no device {device!r}")
        return array

    def wide(self) -> AbstractContextManager[object]:
        """A scope in which float64 arrays can be made and used."""
        return nullcontext()

    def split(self, value: object) -> Branch | None:
        """Take apart one of the framework's own containers."""
        return None

    def parameters(self, value: object) -> dict[str, Native]:
        """The trainable arrays of a stateful module, by name. They are perturbed through `assign`."""
        return {}

    def frozen(self, value: object) -> list[str]:
        """The names of a stateful module's parameters that are not trainable."""
        return []

    def assign(self, array: Native, values: Native) -> None:
        """Overwrite an array that a function closes over."""
        raise TypeError(f"params: {self.name} arrays cannot be changed in place; pass them as arguments instead")

    def requested(self, array: Native) -> bool:
        """Whether the user has marked this array as one to differentiate."""
        return False

    def state(self, values: Sequence[object], held: Sequence[Native]) -> State:
        """Take note of the state, given the function and its arguments' other leaves, and the closed-over arrays."""
        return State()

    def laid_out(self, array: Native, layout: str) -> Native:
        """The same values if `layout` is "strided", or the first one repeated by a zero stride if it is "broadcast".

        Both lie in a buffer large enough that a kernel which ignores strides reads wrong values and does not crash.
        """
        return array

    def refuses(self, error: Exception) -> bool:
        """Whether `error` says that the framework does not differentiate with respect to some input."""
        return False

    def guarded(self, function: Function, error: Exception) -> Function | None:
        """If `error` says that `function` may not write into its inputs, a form of it that may."""
        return None

    def stage(self, function: Function, like: Function | None = None) -> Function:
        """A form of `function` that is quicker to call many times. `like` is such a form of it in another dtype."""
        return function

    def call(
        self, function: Function, arrays: list[Native], active: Sequence[int], held: Sequence[int]
    ) -> list[Native]:
        """Run `function` by the path that `vjp` would take. `held` positions are arrays that it closes over."""
        return function(arrays)

    def vjp(
        self,
        function: Function,
        arrays: list[Native],
        active: Sequence[int],
        held: Sequence[int],
        *,
        nested: bool = False,
    ) -> Trace:
        """Run `function`, ready to differentiate at the `active` positions. If `nested`, stay differentiable."""
        raise NotImplementedError(f"{self.name} has no reverse mode")

    def jvp(
        self,
        function: Function,
        arrays: list[Native],
        active: Sequence[int],
        held: Sequence[int],
        tangents: list[Native],
        *,
        nested: bool = False,
    ) -> list[Native | None]:
        """Each output's tangent, or None if it has none. If `nested`, this is one of several levels."""
        raise NotImplementedError(f"{self.name} has no forward mode")

    def zeros(self, like: Native) -> Native:
        """Stands for a derivative that is None."""
        return like * 0


def restricted(function: Function, arrays: list[Native], active: Sequence[int]) -> Callable[..., list[Native]]:
    """`function` of the `active` positions alone, as functional frameworks want it."""

    def of_active(*values: Native) -> list[Native]:
        filled = list(arrays)
        for position, value in zip(active, values, strict=True):
            filled[position] = value
        return function(filled)

    return of_active
