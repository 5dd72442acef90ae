"""Time every public call and command, on a small and a large input: `python -m benchmarks.calls [NAME ...]`.

It prints a Markdown table. A cell has gradvet's time, and that time over the nearest peer's in the same run. Where
there is no peer, it has the share of the time that was spent inside f, which leaves out a framework's backward passes.
`benchmarks.classic` times `differentiate` and `check_elements`.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch

import gradvet

from . import speed
from .speed import passing, seconds

SMALL, LARGE = (4, 8), (1024, 128)  # of x in tanh(x @ w), where w is square
LOOSE = {"rtol": 1.0, "atol": 1.0}  # only a peer's time is wanted
Row = tuple[str, Callable[[tuple[int, int]], str]]  # a label, and what gives the cell for a shape
offset = 0

TARGETS = """
import numpy as np

def layer(x, w):
    return np.tanh(x @ w)

def vjp(u, x, w):
    inner = u / np.cosh(x @ w) ** 2
    return inner @ w.T, x.T @ inner

def wrong(u, x, w):
    gx, gw = vjp(u, x, w)
    return 2 * gx, gw
"""


def arrays(shape: tuple[int, int], convert: Callable = np.asarray, dtype: str = "float64") -> list:
    rng, width = np.random.default_rng(offset), shape[1]
    return [convert(a.astype(dtype)) for a in (rng.normal(size=shape), rng.normal(size=(width, width)) / width**0.5)]


def tensors(shape: tuple[int, int], dtype: str = "float32") -> list[torch.Tensor]:
    return [x.to(getattr(torch, dtype)) for x in arrays(shape, torch.from_numpy)]


def layer(xp) -> Callable:
    return lambda x, w: xp.tanh(x @ w)


def layer_vjp(u, x, w):
    inner = u / np.cosh(x @ w) ** 2
    return inner @ w.T, x.T @ inner


class Skipping(torch.autograd.Function):
    """The identity, whose backward pass loses the last row."""

    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, u):
        return torch.cat([u[:-1], 0 * u[-1:]])


def faulty(x, w):
    return torch.tanh(Skipping.apply(x) @ w)


def duration(value: float) -> str:
    return f"{value * 1e3:.3g} ms" if value < 1 else f"{value:.3g} s"


def beside(action: Callable, peer: str, theirs: Callable, repeats: int = 3) -> str:
    ours = seconds(action, repeats)
    return f"{duration(ours)}, {ours / seconds(theirs, repeats):.2g} × {peer}"


def alone(call: Callable, f: Callable, *args, repeats: int = 3, **options) -> str:
    """The share counts a hand-written derivative as part of f."""
    inside = []

    def watched(function: Callable) -> Callable:
        def timed(*args):
            start = speed.clock()
            result = function(*args)
            inside[-1] += speed.clock() - start
            return result

        return timed

    def action() -> None:
        inside.append(0.0)
        call(watched(f), *args, progress=False, **{k: watched(v) if k == "vjp" else v for k, v in options.items()})

    ours = seconds(action, repeats)
    return f"{duration(ours)}, {min(inside) / ours:.0%} in f"


def in_torch() -> Iterator[Row]:
    f = layer(torch)

    def with_peer(shape, mode):
        args, fast, forward = tensors(shape, "float64"), shape == LARGE, mode == "forward"
        leaves = [x.clone().requires_grad_() for x in args]
        which = {"check_forward_ad": forward, "check_backward_ad": not forward, "check_undefined_grad": not forward}
        peer = partial(torch.autograd.gradcheck, f, leaves, fast_mode=fast, **which)
        return beside(passing(f, *args, modes=mode), "its fast mode" if fast else "`gradcheck`", peer)

    yield "`check`, PyTorch, float64", partial(with_peer, mode="reverse")
    yield "the same, forward mode", partial(with_peer, mode="forward")
    for dtype in ("float32", "bfloat16"):
        yield f"`check`, PyTorch, {dtype}", lambda s, d=dtype: alone(gradvet.assert_grads, f, *tensors(s, d))


def in_jax() -> Iterator[Row]:
    import jax
    from jax.test_util import check_grads

    def cell(shape, mode):
        f, args = jax.jit(layer(jax.numpy)), arrays(shape, jax.numpy.asarray, "float32")
        peer = partial(check_grads, f, args, 1, modes=[mode], **LOOSE)
        return beside(passing(f, *args, modes=mode), "`check_grads`", peer)

    yield "`check`, JAX, float32", partial(cell, mode="rev")
    yield "the same, forward mode", partial(cell, mode="fwd")


def in_numpy() -> Iterator[Row]:
    yield "`check`, NumPy, float64", lambda s: alone(gradvet.assert_grads, layer(np), *arrays(s), vjp=layer_vjp)


def in_tensorflow() -> Iterator[Row]:
    import tensorflow as tf

    def cell(shape):
        f, args = layer(tf), arrays(shape, tf.constant, "float32")
        if shape == LARGE:  # the peer builds whole Jacobians
            return alone(gradvet.assert_grads, f, *args)
        return beside(passing(f, *args), "`compute_gradient`", partial(tf.test.compute_gradient, f, args))

    yield "`check`, TensorFlow, float32", cell


def in_autograd() -> Iterator[Row]:
    import autograd.numpy as anp
    from autograd.test_util import check_grads

    def cell(shape):
        f, args = layer(anp), arrays(shape)
        peer = partial(check_grads(f, (0, 1), modes=["rev"], order=1), *args)
        return beside(passing(f, *args), "`check_grads`", peer)

    yield "`check`, autograd, float64", cell


def in_mlx() -> Iterator[Row]:
    import mlx.core as mx

    def cell(shape):
        f, args = layer(mx), arrays(shape, mx.array, "float32")  # f is lazy, so it has no time inside it
        return beside(passing(f, *args), "one backward pass", lambda: mx.eval(mx.vjp(f, args, args[:1])))

    yield "`check`, MLX, float32", cell


def failures() -> Iterator[Row]:
    def failing(shape, dtype):
        args = tensors(shape, dtype)
        assert gradvet.check(faulty, *args, progress=False).findings[0].cause == "missing"
        return beside(partial(gradvet.check, faulty, *args, progress=False), "a pass", passing(layer(torch), *args))

    def of_report(shape, action):
        check = partial(gradvet.check, faulty, *tensors(shape), progress=False)
        with tempfile.TemporaryDirectory() as folder:
            return beside(action(check(), Path(folder, "failure.gradvet")), "its check", check)

    def replayed(report, path):
        report.save(path)
        return partial(gradvet.replay, path, faulty, progress=False)

    for dtype in ("float64", "float32", "bfloat16"):
        yield f"a failing `check`, {dtype}", partial(failing, dtype=dtype)
    actions = {
        "`to_json`": lambda report, _: report.to_json,
        "`from_json`": lambda report, _: partial(gradvet.from_json, report.to_json()),
        "`to_html`": lambda report, _: report.to_html,
        "`save`": lambda report, path: partial(report.save, path),
        "`replay`": replayed,
    }
    for label, action in actions.items():
        yield f"{label} of a failure", partial(of_report, action=action)


def other_calls() -> Iterator[Row]:
    import jax

    f = layer(torch)

    def by_hand(args):
        found = []
        for dtype in (torch.float32, torch.float64):
            y, vjp = torch.func.vjp(f, *(x.to(dtype) for x in args))
            found.append((y, *vjp(torch.ones_like(y))))
        torch.testing.assert_close(*found, check_dtype=False, **LOOSE)

    def in_float64(shape):
        args = tensors(shape)
        ours = partial(gradvet.compare, f, *args, against="float64", progress=False)
        return beside(ours, "`assert_close` on both", partial(by_hand, args))

    yield "`compare` with float64", in_float64
    yield "`compare` with JAX", lambda s: alone(gradvet.compare, f, *tensors(s), against=jax.jit(layer(jax.numpy)))
    yield "`edges`", lambda s: alone(gradvet.edges, f, *tensors(s), repeats=1 if s == LARGE else 3)
    yield "`step_study`", lambda s: alone(gradvet.step_study, f, *tensors(s), repeats=1 if s == LARGE else 3)


def sweeps() -> Iterator[Row]:
    f = layer(torch)

    def cell(shape, workers):
        rows = range(shape[0], shape[0] + (100 if shape == SMALL else 10))

        def make_args(rows):
            return torch.randn(rows, shape[1]), torch.randn(shape[1], shape[1]) / shape[1] ** 0.5

        ours = partial(gradvet.sweep, f, make_args, rows=rows, workers=workers, progress=False)
        return beside(ours, "a loop of checks", lambda: [passing(f, *make_args(n))() for n in rows], repeats=2)

    yield "`sweep`, `workers=0`", partial(cell, workers=0)
    if speed.clock is time.perf_counter:  # workers that still run have no processor time to read
        yield "`sweep`, two started workers", partial(cell, workers=2)


def python(*words: str, folder: str | None = None, status: int = 0) -> Callable:
    def run() -> None:
        done = subprocess.run([sys.executable, *words], cwd=folder, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stdout + done.stderr

    return run


def start_up() -> Iterator[Row]:
    def once(cell: Callable) -> Callable:
        return lambda shape: cell() if shape == SMALL else ""

    def imported(statement):
        return beside(python("-c", statement), "`import numpy`", python("-c", "import numpy"))

    def plugin():
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "test_nothing.py").write_text("def test_nothing(): pass")
            pytest = partial(python, "-m", "pytest", folder=folder)
            return beside(pytest(), "`-p no:gradvet`", pytest("-p", "no:gradvet"))

    yield "Python, `import gradvet`", once(partial(imported, "import gradvet"))
    yield "Python, `from gradvet import check`", once(partial(imported, "from gradvet import check"))
    yield "pytest, with no check", once(plugin)


def commands() -> Iterator[Row]:
    def cell(shape, line):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "ops.py").write_text(TARGETS)
            np.savez(Path(folder, "in.npz"), *arrays(shape, dtype="float32"))
            command = partial(python, "-m", "gradvet", folder=folder)
            if (status := int(line.startswith("replay"))) == 1:
                saving = "check ops.py:layer --inputs in.npz --vjp wrong --save failure.gradvet"
                command(*saving.split(), status=1)()
            ours = command(*line.format(*shape).split(), status=status)
            return beside(ours, "`import numpy`", python("-c", "import numpy"), repeats=1 if shape == LARGE else 2)

    given = "ops.py:layer --inputs in.npz --vjp vjp"
    for line in (
        f"check {given}",
        f"compare {given} --against float64",
        f"edges {given}",
        f"step-study {given}",
        "sweep ops.py:layer --vjp vjp --arg f32[{0},n] --arg f32[n,{1}] --axis n=1..9",
        "replay failure.gradvet ops.py:layer --vjp wrong",
    ):
        yield f"`gradvet {line.split()[0]}`, NumPy", partial(cell, line=line)

    def audit(shape):
        with tempfile.TemporaryDirectory() as folder:
            ours = python("-m", "gradvet", "audit", "jax", "--op", "numpy.tanh", folder=folder)
            return beside(ours, "`import jax`", python("-c", "import jax"), repeats=1) if shape == SMALL else ""

    yield "`gradvet audit` of one operator", audit


FRAMEWORKS = (in_torch, in_jax, in_numpy, in_tensorflow, in_autograd, in_mlx)
TIMINGS = {timing.__name__: timing for timing in (*FRAMEWORKS, failures, other_calls, sweeps, start_up, commands)}


def processor_time() -> float:
    """Of this process, and of its children that have ended."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def main() -> None:
    global offset
    clocks = {"wall": time.perf_counter, "cpu": processor_time}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"some of: {', '.join(TIMINGS)}")
    parser.add_argument("--offset", type=int, default=0, help="draw other values")
    parser.add_argument("--clock", choices=clocks, default="wall", help="cpu is steadier on a busy machine")
    options = parser.parse_args()
    speed.clock, offset = clocks[options.clock], options.offset
    warnings.simplefilter("ignore")
    print("| `tanh(x @ w)` | x is {}×{} | x is {}×{} |\n| --- | --- | --- |".format(*SMALL, *LARGE))
    for name in options.names or TIMINGS:
        for label, cell in TIMINGS[name]():
            print(f"| {label} | {cell(SMALL)} | {cell(LARGE)} |", flush=True)


if __name__ == "__main__":
    main()
