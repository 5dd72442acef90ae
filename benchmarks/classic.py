"""`differentiate` and `check_elements` beside their nearest peers, and the step study of the docs.

Run `python -m benchmarks.classic`, or name the parts: `differentiate`, `elements`, `steps`. Each prints Markdown.
Times are the least CPU time of several runs, which alternate between the two sides.
"""

import argparse
import time
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import torch
from scipy.differentiate import jacobian
from scipy.optimize import rosen, rosen_der

import gradvet

SIZES = (10, 100, 500)
MOST_RUNS, PATIENCE = 20, 0.4  # a comparison is repeated this often, or for this many seconds


def race(*actions):
    """The least time of each action, and its result."""
    best, began = np.full(len(actions), np.inf), time.process_time()
    for run in range(MOST_RUNS):
        results = []
        for i, action in enumerate(actions):
            start = time.process_time()
            results.append(action())
            best[i] = min(best[i], time.process_time() - start)
        if run and time.process_time() - began > PATIENCE:
            break
    return best, results


def table(title, cases, cell):
    """A row for each of `cases(n)`, and a column for each size."""
    columns = [{name: cell(*case) for name, case in cases(n).items()} for n in SIZES]
    print(f"{title}\n\n| f | {' | '.join(f'{n} entries' for n in SIZES)} |\n{'| --- ' * (len(SIZES) + 1)}|")
    for name in columns[0]:
        print(f"| {name} | {' | '.join(column[name] for column in columns)} |")


def maps(n):
    """By name: f, how to make its argument from a NumPy array, the point, and the true derivative there."""
    draw = np.random.default_rng(n).normal
    x, a, b, data = draw(size=n), *(draw(size=(rows, n)) / n**0.5 for rows in (n, n, 1000))
    ta, ja = torch.tensor(a), jnp.asarray(a)
    layer, p = (1 - np.tanh(a @ x) ** 2)[:, None] * a, np.exp(x) / np.exp(x).sum()
    plain = {
        "sin": (np.sin, np.diag(np.cos(x))),
        "softmax": (lambda x: np.exp(x) / np.exp(x).sum(), np.diag(p) - np.outer(p, p)),
        "two layers": (lambda x: b @ np.tanh(a @ x), b @ layer),
        "Rosenbrock": (rosen, rosen_der(x)),
        "least squares": (lambda x: ((data @ x - 1) ** 2).sum(), 2 * (data @ x - 1) @ data),
        "logistic loss": (lambda x: np.logaddexp(0, data @ x).sum(), 1 / (1 + np.exp(-data @ x)) @ data),
    }
    return {name: (f, np.asarray, x, true) for name, (f, true) in plain.items()} | {
        "layer, PyTorch": (lambda x: torch.tanh(ta @ x), torch.from_numpy, x, layer),
        "layer, JAX": (jax.jit(lambda x: jnp.tanh(ja @ x)), jnp.asarray, x, layer),
    }


def beside_scipy(f, convert, x, true):
    one_by_one = partial(np.apply_along_axis, lambda point: np.asarray(f(convert(point))), 0)
    (ours, theirs), (found, peer) = race(
        partial(gradvet.differentiate, f, convert(x), progress=False), partial(jacobian, one_by_one, x)
    )
    errors = [abs(value - true).max() / abs(true).max() for value in (found.value, peer.df)]
    return f"{theirs / ours:.1f}× ({errors[0]:.0e}, {errors[1]:.0e})"


def differentiate():
    title = (
        "`differentiate` beside `scipy.differentiate.jacobian`, both calling f on one point at a time: the speed-up, "
        "then gradvet's and SciPy's largest error over the largest entry."
    )
    with jax.enable_x64(True):
        table(title, maps, beside_scipy)


def operators(n):
    """By name: f and its argument."""
    torch.manual_seed(0)
    x, w, head = (torch.randn(*shape, dtype=torch.float64) for shape in ((n // 10, 10), (n, n), (10, 200)))
    w, labels, functional = w / n**0.5, torch.arange(n // 10) % 10, torch.nn.functional
    cases = {
        "tanh": torch.tanh,
        "layer norm": lambda x: functional.layer_norm(x, (10,)),
        "dense layer": lambda x: torch.tanh(w @ x.flatten()),
        "attention": lambda x: (x @ x.T / 3).softmax(-1) @ x,
        "cross-entropy": lambda x: functional.cross_entropy(x, labels),
        "loss of an MLP": lambda x: functional.cross_entropy(torch.tanh(x @ head / 3) @ head.T / 14, labels),
    }
    return {name: (f, x.requires_grad_()) for name, f in cases.items()}


def beside_gradcheck(f, x):
    (ours, theirs), (report, _) = race(
        partial(gradvet.check_elements, f, x, progress=False), partial(torch.autograd.gradcheck, f, x)
    )
    return f"{theirs / ours:.1f}× ({ours * 1e3:.1f} ms{'' if report else f', {report.verdict}'})"


def elements():
    title = "`check_elements` beside `torch.autograd.gradcheck`, in float64: the speed-up, and gradvet's time."
    table(title, operators, beside_gradcheck)


def steps():
    x = torch.tensor(np.random.default_rng(0).normal(size=1000), dtype=torch.float32)
    print("| f | step | summed in float32 | in float64 | compensated |\n| --- | --- | --- | --- | --- |")
    for f in (torch.tanh, torch.exp, torch.sin, torch.square):
        for row in gradvet.step_study(f, x, steps=[1e-1, 1e-2, 1e-3, 1e-4], indices=slice(None), progress=False).rows:
            print(f"| {f.__name__} | {row.step:g} | {row.native:.1e} | {row.float64:.1e} | {row.compensated:.1e} |")


def main():
    parts = {part.__name__: part for part in (differentiate, elements, steps)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    chosen = parser.parse_args().parts or list(parts)
    if unknown := set(chosen) - set(parts):
        parser.error(f"no part is named {', '.join(sorted(unknown))}")
    for name in chosen:
        parts[name]()
        print()


if __name__ == "__main__":
    main()
