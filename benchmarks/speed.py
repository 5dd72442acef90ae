"""Time gradvet on right gradients, beside the nearest peer in the same run: `python -m benchmarks.speed [NAME ...]`."""

import argparse
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import pairwise
from multiprocessing import get_context

import numpy as np
import torch

import gradvet

from . import kernels, operators
from .case import seal
from .checkers import torch_gradcheck

Row = tuple[str, float, str, float]  # what was timed, gradvet's seconds, the peer, and its seconds
CLOCKS = {"wall": time.perf_counter, "cpu": time.process_time}
clock = CLOCKS["wall"]


def seconds(action: Callable, repeats: int = 3) -> float:
    """The best of a few runs."""
    best = float("inf")
    for _ in range(repeats):
        start = clock()
        action()
        best = min(best, clock() - start)
    return best


def passing(f, *args, **options) -> Callable:
    return lambda: gradvet.assert_grads(f, *args, progress=False, **options)


def beside_gradcheck(label: str, cases: list, *, fast: bool, repeats: int = 3) -> Row:
    ours = sum(seconds(passing(case.f, *case.args), repeats) for case in cases)
    theirs = sum(seconds(lambda c=case: torch_gradcheck(c.f, c.args, fast=fast), repeats) for case in cases)
    return label, ours, "gradcheck, fast mode" if fast else "gradcheck", theirs


def right(cases) -> list:
    return [case for case in cases if case.fault is None]


def small_operators(offset: int) -> Iterator[Row]:
    cases = right(operators.cases(torch.float64, 4, offset))
    yield beside_gradcheck(f"{len(cases)} float64 operators", cases, fast=False, repeats=2)


def large_operator(offset: int) -> Iterator[Row]:
    x = torch.randn(100, 100, dtype=torch.float64, generator=torch.Generator().manual_seed(offset))
    f = lambda x: x.softmax(-1)  # noqa: E731
    yield (
        "float64 softmax, 10,000 entries",
        seconds(passing(f, x)),
        "gradcheck",
        seconds(lambda: torch_gradcheck(f, (x,)), 1),
    )


def many_tensors(offset: int) -> Iterator[Row]:
    rng = torch.Generator().manual_seed(offset)
    x = torch.randn(8, 16, dtype=torch.float64, generator=rng)
    weights = [torch.randn(shape, dtype=torch.float64, generator=rng) / 4 for shape in [(16, 16), (16,)] * 60]

    def f(*weights):
        h = x
        for w, b in zip(weights[::2], weights[1::2], strict=True):
            h = h + 0.3 * torch.tanh(h @ w + b)
        return h

    theirs = seconds(lambda: torch_gradcheck(f, weights, fast=True))
    yield "float64 function of 120 tensors", seconds(passing(f, *weights)), "gradcheck, fast mode", theirs


def fused_kernels(offset: int) -> Iterator[Row]:
    yield beside_gradcheck("14 kernels, float64", right(kernels.cases(torch.float64, 1, offset)), fast=True)
    cases = right(kernels.cases(torch.bfloat16, 1, offset))
    yield beside_gradcheck("14 kernels, open bfloat16", cases, fast=True)
    yield beside_gradcheck("14 kernels, sealed bfloat16", [seal(case) for case in cases], fast=True, repeats=2)


def second_order(offset: int) -> Iterator[Row]:
    x = torch.randn(30, 40, dtype=torch.float64, generator=torch.Generator().manual_seed(offset), requires_grad=True)
    f = lambda x: x.logsumexp(-1, True) * x.tanh()  # noqa: E731
    theirs = seconds(lambda: torch.autograd.gradgradcheck(f, (x,)), 1)
    yield "order=2, 1,200 entries", seconds(passing(f, x, order=2)), "gradgradcheck", theirs


def numpy_objective(offset: int) -> Iterator[Row]:
    from scipy.optimize import check_grad, rosen, rosen_der

    x = np.random.default_rng(offset).normal(size=3000)
    theirs = seconds(lambda: check_grad(rosen, rosen_der, x))
    yield "NumPy objective, 3,000 variables", seconds(passing(rosen, x, grad=rosen_der)), "check_grad", theirs


def jax_arrays(offset: int) -> Iterator[Row]:
    import jax
    import jax.numpy as jnp
    from jax.test_util import check_grads

    def f(layers):
        h = jnp.linspace(-1, 1, 8 * 32).reshape(8, 32)
        for w, b in layers:
            h = h + 0.3 * jnp.tanh(h @ w + b)
        return h

    rng = np.random.default_rng(offset)
    for dtype in ("float64", "float32"):
        with jax.enable_x64(dtype == "float64"):
            layers = [tuple(jnp.asarray(rng.normal(size=s) / 6, dtype) for s in ((32, 32), (32,))) for _ in range(20)]
            for label, g in (("eager", f), ("jitted", jax.jit(f))):
                loose = {"rtol": 1.0, "atol": 1.0}  # only its time is wanted
                theirs = seconds(lambda g=g, x=layers, t=loose: check_grads(g, (x,), 1, modes=["rev"], **t))
                yield f"JAX function of 40 arrays, {label} {dtype}", seconds(passing(g, layers)), "check_grads", theirs


def cost(size: int, offset: int, clock_name: str) -> tuple[float, float]:
    """The seconds and the peak GiB of one float64 check."""
    global clock
    clock = CLOCKS[clock_name]
    action = passing(np.tanh, np.random.default_rng(offset).normal(size=size), vjp=lambda u, x: u / np.cosh(x) ** 2)
    tracemalloc.start()
    action()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds(action), peak / 2**30


def growth(offset: int) -> Iterator[Row]:
    """The peer is gradvet itself on a tenth of the input. Each size has a new process, with a heap that is its own."""
    sizes, clock_name = [3 * 10**power for power in range(3, 8)], next(k for k, v in CLOCKS.items() if v is clock)
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        measured = list(pool.map(partial(cost, offset=offset, clock_name=clock_name), sizes))
    for size, (smaller, larger) in zip(sizes[1:], pairwise(measured), strict=True):
        yield f"{size:,} entries", larger[0], "a tenth of them", smaller[0]
        yield "the same, in GiB and not seconds", larger[1], "a tenth of them", smaller[1]


TIMINGS = {
    timing.__name__: timing
    for timing in (
        small_operators,
        large_operator,
        many_tensors,
        fused_kernels,
        second_order,
        numpy_objective,
        jax_arrays,
        growth,
    )
}


def main() -> None:
    global clock
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"some of: {', '.join(TIMINGS)}")
    parser.add_argument("--offset", type=int, default=0, help="draw other functions and values")
    parser.add_argument("--clock", choices=CLOCKS, default="wall", help="cpu is steadier on a busy machine")
    options = parser.parse_args()
    clock = CLOCKS[options.clock]
    warnings.simplefilter("ignore")
    for name in options.names or TIMINGS:
        for label, ours, peer, theirs in TIMINGS[name](options.offset):
            print(f"{label:46}{ours:9.4f} s   {peer:22}{theirs:9.4f} s   ratio {ours / theirs:.3g}", flush=True)


if __name__ == "__main__":
    main()
