"""The tests that an adapter must pass. They need no test runner: `verify("my_framework")`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from . import adapters
from .adapters.base import Adapter
from .calls.check import check
from .formats import FORMATS, is_complex
from .terms import Native, Verdict
from .vectors import host

# Few bits each, so that every format holds them and their products exactly.
X = np.array([[1, -2, 3], [4, -1, 2]]) / 2
Y = np.array([[2, 1, -1], [3, -3, 1]]) / 2
U = np.array([[1, 2, -2], [-1, 3, 1]]) / 2


@dataclass(frozen=True)
class _Trial:
    """One adapter at one dtype."""

    adapter: Adapter
    dtype: str
    square: Callable[[Native], Native]

    def number(self, values: Any) -> Any:
        return values + 1j * values[::-1] if is_complex(self.dtype) else values

    def array(self, values: Any) -> Native:
        return self.adapter.cast(self.adapter.adopt(self.number(values)), self.dtype)

    def expect(self, array: Native, expected: Any) -> None:
        assert_equal(self.adapter.shape(array), np.shape(expected), "the shape")
        assert_equal(self.adapter.dtype(array), self.dtype, "the dtype")
        reals = np.stack([expected.real, expected.imag], -1) if is_complex(self.dtype) else expected
        assert_allclose(host(self.adapter.read(array)), np.ravel(reals), rtol=2 * FORMATS[self.dtype].eps)

    def adjoint(self, factor: Any) -> Any:
        """What a cotangent is multiplied by, where a tangent is multiplied by `factor`."""
        return factor if self.adapter.conjugates else np.conj(factor)


def _ownership(trial: _Trial) -> None:
    x = trial.array(X)
    assert_equal(adapters.owner(x), adapters.named("numpy") if isinstance(x, np.ndarray) else trial.adapter)
    assert_equal([value for value in (1.0, "x", None, [x], object()) if trial.adapter.owns(value)], [])


def _reading(trial: _Trial) -> None:
    x = trial.array(X)
    trial.expect(x, trial.number(X))
    values = host(trial.adapter.read(x))
    assert_equal((values.ndim, values.dtype.name in ("float32", "float64")), (1, True), "a flat vector of reals")


def _writing(trial: _Trial) -> None:
    adapter, like = trial.adapter, trial.array(X)
    values = np.array(host(adapter.read(trial.array(Y))), np.float64)
    written = adapter.write(values, like)
    values[:] = 0
    trial.expect(written, trial.number(Y))
    trial.expect(like, trial.number(X))
    trial.expect(adapter.dense(written), trial.number(Y))
    trial.expect(adapter.write(adapter.read(written), like), trial.number(Y))


def _scalars(trial: _Trial) -> None:
    like = trial.adapter.cast(trial.adapter.adopt(np.array(1.0)), trial.dtype)
    reals, number = ([1.5, -0.5], 1.5 - 0.5j) if is_complex(trial.dtype) else ([1.5], 1.5)
    trial.expect(trial.adapter.write(np.array(reals), like), np.array(number))


def _rounding(trial: _Trial) -> None:
    adapter, like, eps = trial.adapter, trial.array(X), FORMATS[trial.dtype].eps
    size, not_finite = adapter.read(like).shape[0], [np.inf, -np.inf, np.nan]
    given = np.resize([1 + eps, 1 + eps / 4, 1 + 3 * eps / 4, *not_finite], size)
    nearest = np.resize([1 + eps, 1, 1 + eps, *not_finite], size)
    assert_array_equal(host(adapter.read(adapter.write(given, like))), nearest)
    assert_array_equal(adapter.rounded(given, like), nearest)


def _copying(trial: _Trial) -> None:
    x = trial.array(X)
    copy = trial.adapter.copies([x])[0]
    trial.expect(copy, trial.number(X))
    assert_equal(trial.adapter.unchanged(copy, x), True, "a fresh copy is unchanged")
    same = copy
    same += same  # in place, if the framework's arrays can be overwritten
    trial.expect(x, trial.number(X))
    assert_equal(same is copy and trial.adapter.unchanged(copy, x), False, "an overwritten copy is unchanged")


def _layouts(trial: _Trial) -> None:
    trial.expect(trial.adapter.laid_out(trial.array(X), "strided"), trial.number(X))
    trial.expect(trial.adapter.laid_out(trial.array(X), "broadcast"), np.full(X.shape, trial.number(X)[0, 0]))


def _verdicts(trial: _Trial) -> None:
    """A right hand-written gradient passes and a wrong one fails."""
    off = 1.01 if FORMATS[trial.dtype].eps < 1e-6 else 2.0
    for factor, verdict in ((1.0, Verdict.PASS), (off, Verdict.FAIL)):
        report = check(trial.square, trial.array(X), vjp=lambda u, x, k=factor: u * x * (2 * k))
        assert_equal(report.verdict, verdict, str(report))


def _products(arrays: list[Native]) -> list[Native]:
    return [arrays[0] * arrays[1], arrays[0] * arrays[0]]


def _reverse(trial: _Trial) -> None:
    """Of three inputs, one is frozen and one is ignored."""
    x, y, u = map(trial.number, (X, Y, U))
    trace = trial.adapter.vjp(_products, [trial.array(values) for values in (X, Y, U)], [0, 2], [])
    gradient, ignored = trace.pull([trial.array(U), trial.array(Y)])
    trial.expect(gradient, u * trial.adjoint(y) + y * trial.adjoint(2 * x))
    trial.expect(trace.outputs[0], x * y)
    assert_equal(trace.tracked, [True, True])
    if ignored is not None:
        trial.expect(ignored, 0 * u)


def _forward(trial: _Trial) -> None:
    x, y, u = map(trial.number, (X, Y, U))
    first, second = trial.adapter.jvp(_products, [trial.array(X), trial.array(Y)], [0], [], [trial.array(U)])
    trial.expect(first, u * y)
    trial.expect(second, 2 * x * u)


def _autodiff(trial: _Trial) -> None:
    """The framework's own derivatives pass, in each of its modes, to second order."""
    modes = ("reverse", "forward") if _has_jvp(trial.adapter) else ("reverse",)
    report = check(trial.square, trial.array(X), modes=modes, order=2)
    assert_equal(report.verdict, Verdict.PASS, str(report))


def _has_jvp(adapter: Adapter) -> bool:
    return type(adapter).jvp is not Adapter.jvp


def _tests(adapter: Adapter, dtype: str) -> Iterator[Callable[[_Trial], None]]:
    """Those for what the adapter claims to do."""
    yield from (_ownership, _reading, _writing, _scalars, _rounding, _copying)
    if adapter.strided:
        yield _layouts
    if not is_complex(dtype):
        yield _verdicts
    if adapter.differentiates:
        yield from (_reverse, _autodiff)
    if _has_jvp(adapter):
        yield _forward


def _run(test: Callable[[_Trial], None], trial: _Trial) -> None:
    with trial.adapter.wide():
        test(trial)


def cases(
    framework: str,
    dtypes: str | Sequence[str] = ("float32", "float64"),
    square: Callable[[Native], Native] = lambda x: x * x,
) -> dict[str, Callable[[], None]]:
    """By name, the tests for the adapter of the framework that is imported as `framework`. Each raises if it fails.

    The adapter needs `adopt`, and its arrays `+` and `*`. `square` is x·x in the framework's own functions.
    """
    adapter = adapters.named(framework)
    found: dict[str, Callable[[], None]] = {}
    for dtype in [dtypes] if isinstance(dtypes, str) else dtypes:
        if dtype not in FORMATS:
            raise ValueError(f"dtypes: {dtype!r} is not one of {', '.join(FORMATS)}")
        for test in _tests(adapter, dtype):
            found[f"{test.__name__.lstrip('_')}-{dtype}"] = partial(_run, test, _Trial(adapter, dtype, square))
    return found


def verify(framework: str, *args: Any, **options: Any) -> None:
    """Run all `cases`, which takes the same arguments, and raise one AssertionError that lists those that fail."""
    failures = []
    for name, case in cases(framework, *args, **options).items():
        try:
            case()
        except Exception as error:
            failures.append(f"{name}: {type(error).__name__}: {str(error).strip()}")
    if failures:
        raise AssertionError(f"the adapter for {framework} does not conform\n\n" + "\n\n".join(failures))
