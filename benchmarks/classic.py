"""`differentiate` and `check_elements` beside their nearest peers, and the step study of the docs.

Run `python -m benchmarks.classic`, or name the parts: `differentiate`, `elements`, `steps`. Times are the least CPU
time of several runs. SciPy passes many points in one call, so it is timed twice: with f applied to one point at a time,
as any function allows, and with a form of f that was written to take a batch.
"""

import argparse
import time
from functools import partial

import numpy as np
import torch
from scipy.differentiate import jacobian
from scipy.optimize import rosen, rosen_der

import gradvet

SIZES = (10, 100, 400)
RUNS = 5


def timed(action):
    seconds = []
    for _ in range(RUNS):
        start = time.process_time()
        result = action()
        seconds.append(time.process_time() - start)
    return min(seconds), result


def numpy_cases(n):
    """Name, f and its derivative. Each f takes one point, or a batch along the later axes."""
    a = np.random.default_rng(1).normal(size=(n, n)) / n**0.5
    data = np.random.default_rng(2).normal(size=(2000, n)) / n**0.5

    def times(matrix, x):
        return matrix @ x if x.ndim == 1 else np.tensordot(matrix, x, 1)

    return [
        ("sin", np.sin, lambda x: np.diag(np.cos(x))),
        ("layer", lambda x: np.tanh(times(a, x)), lambda x: (1 - np.tanh(a @ x) ** 2)[:, None] * a),
        ("rosenbrock", rosen, rosen_der),
        (
            "logistic",
            lambda x: np.logaddexp(0, times(data, x)).sum(0),
            lambda x: data.T @ (1 / (1 + np.exp(-data @ x))),
        ),
    ]


def differentiate():
    print("differentiate against scipy.differentiate.jacobian; errors are the largest, over the largest entry")
    print(f"{'f':12}{'n':>5}{'ms':>9}{'speed-up':>10}{'batched':>9}{'error':>9}{'SciPy':>9}")
    for n in SIZES:
        x = np.random.default_rng(0).normal(size=n)
        for name, f, derivative in numpy_cases(n):
            ours, found = timed(partial(gradvet.differentiate, f, x, progress=False))
            theirs, peer = timed(partial(jacobian, partial(np.apply_along_axis, f, 0), x))
            batched, _ = timed(partial(jacobian, f, x))
            true = derivative(x)
            errors = "".join(f"{abs(value - true).max() / abs(true).max():9.0e}" for value in (found.value, peer.df))
            print(f"{name:12}{n:5}{ours * 1e3:9.1f}{theirs / ours:10.1f}{batched / ours:9.1f}{errors}")


def torch_cases(n):
    torch.manual_seed(0)
    x, w = torch.randn(n // 10, 10, dtype=torch.float64), torch.randn(n, n, dtype=torch.float64) / n**0.5
    labels = torch.arange(n // 10) % 10
    cases = [
        ("tanh", torch.tanh),
        ("softmax", lambda x: x.softmax(-1)),
        ("layer", lambda x: torch.tanh(w @ x.flatten())),
        ("loss", lambda x: torch.nn.functional.cross_entropy(x, labels)),
    ]
    return [(name, f, x.requires_grad_()) for name, f in cases]


def elements():
    print("check_elements against torch.autograd.gradcheck, in float64")
    print(f"{'f':12}{'n':>5}{'ms':>9}{'speed-up':>10}{'evaluations':>13}  verdict")
    for n in SIZES:
        for name, f, x in torch_cases(n):
            ours, report = timed(partial(gradvet.check_elements, f, x, progress=False))
            theirs, _ = timed(partial(torch.autograd.gradcheck, f, x))
            print(f"{name:12}{n:5}{ours * 1e3:9.1f}{theirs / ours:10.1f}{report.evaluations:13}  {report.verdict}")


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
