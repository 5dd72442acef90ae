"""Plants one faulty operator at a random depth of a 30-layer network, and counts how often it is named.

Run as `python -m benchmarks.operators_blame [--runs N] [--frameworks torch jax] [--dtypes float32 float64]`.
"""

import argparse
import inspect
import time
from collections import Counter
from dataclasses import dataclass

import numpy as np

import gradvet

DEPTH, WIDTH, BATCH = 30, 16, 4
LAST_COLUMN = np.arange(WIDTH) == WIDTH - 1
FAULTS = {  # the factor on each column of the gradient
    "1% off": np.full(WIDTH, 1.01),
    "10% off": np.full(WIDTH, 1.1),
    "doubled": np.full(WIDTH, 2.0),
    "sign": np.full(WIDTH, -1.0),
    "last column": 1.0 - LAST_COLUMN,
    "nan": np.where(LAST_COLUMN, np.nan, 1.0),
}
ACTIVATIONS = ("tanh", "relu", "gelu", "silu")


@dataclass(frozen=True)
class Case:
    """With `decoys`, every other layer calls a right custom operator. `everywhere` makes all layers faulty."""

    weights: np.ndarray
    x: np.ndarray
    depth: int
    fault: str
    activation: str
    residual: bool
    decoys: bool
    everywhere: bool
    packaged: bool  # a module with parameters in PyTorch, and a jitted function of the weights in JAX

    def is_faulty(self, layer):
        return self.everywhere or layer == self.depth


def drawn(seed):
    rng = np.random.default_rng(seed)
    weights = rng.normal(size=(DEPTH, WIDTH, WIDTH)) / np.sqrt(WIDTH)
    flags = map(bool, rng.random(4) < (0.5, 0.5, 0.15, 0.5))
    x, depth = rng.normal(size=(BATCH, WIDTH)), int(rng.integers(DEPTH))
    return Case(weights, x, depth, str(rng.choice(list(FAULTS))), str(rng.choice(ACTIVATIONS)), *flags)


def network(case, x, weights, activation, normalised, planted, decoy):
    for layer, w in enumerate(weights):
        h = activation(normalised(x) @ w)
        if case.is_faulty(layer):
            h = planted(h)
        elif case.decoys:
            h = decoy(h)
        x = x + h / 4 if case.residual else h + x / 4
    return x


_lines, _first = inspect.getsourcelines(network)
SITE = f"operators_blame.py:{_first + next(i for i, line in enumerate(_lines) if 'planted(h)' in line)}"


def torch_report(case, dtype):
    import torch

    dtype = getattr(torch, dtype)

    class Decoy(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x + x.sin() / 4

        @staticmethod
        def backward(ctx, u):
            return u * (1 + ctx.saved_tensors[0].cos() / 4)

    class Planted(Decoy):
        @staticmethod
        def backward(ctx, u):
            return Decoy.backward(ctx, u) * torch.tensor(FAULTS[case.fault], dtype=u.dtype)

    class Network(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weights = torch.nn.ParameterList(torch.tensor(w, dtype=dtype) for w in case.weights)
            self.requires_grad_(case.packaged)

        def forward(self, x):
            functional = torch.nn.functional
            activation, norm = getattr(functional, case.activation), lambda x: functional.layer_norm(x, (WIDTH,))
            return network(case, x, self.weights, activation, norm, Planted.apply, Decoy.apply)

    return gradvet.check(Network(), torch.tensor(case.x, dtype=dtype), progress=False)


def jax_report(case, dtype):
    import jax
    import jax.numpy as jnp

    @jax.custom_vjp
    def decoy(x):
        return x + jnp.sin(x) / 4

    @jax.custom_vjp
    def planted(x):
        return x + jnp.sin(x) / 4

    def backward(x, u):
        return u * (1 + jnp.cos(x) / 4)

    decoy.defvjp(lambda x: (decoy(x), x), lambda x, u: (backward(x, u),))
    planted.defvjp(lambda x: (planted(x), x), lambda x, u: (backward(x, u) * jnp.asarray(FAULTS[case.fault], u.dtype),))

    def f(x, weights):
        return network(case, x, weights, getattr(jax.nn, case.activation), jax.nn.standardize, planted, decoy)

    with jax.enable_x64(dtype == "float64"):
        x, weights = jnp.asarray(case.x, dtype), [jnp.asarray(w, dtype) for w in case.weights]
        return gradvet.check(jax.jit(f) if case.packaged else f, x, weights, wrt=0, progress=False)


REPORTS = {"torch": torch_report, "jax": jax_report}


def outcome(report):
    """A run counts as named only if its first finding has both the right name and the right line."""
    if report.verdict != "fail":
        return "not failed"
    names = [finding.operator for finding in report.findings]
    if any(name is not None and not ("planted" in name.lower() and name.endswith(SITE)) for name in names):
        return "wrong"
    return "unnamed" if names[0] is None else "named"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--frameworks", nargs="+", choices=list(REPORTS), default=list(REPORTS))
    parser.add_argument("--dtypes", nargs="+", default=["float64", "float32", "bfloat16"])
    options = parser.parse_args()
    columns = ("named", "unnamed", "wrong", "not failed")
    print("| framework | dtype |", " | ".join(columns), "| CPU s a run |\n" + "| --- " * 7 + "|")
    for framework in options.frameworks:
        for dtype in options.dtypes:
            start, seeds = time.process_time(), range(options.seed, options.seed + options.runs)
            counts = Counter(outcome(REPORTS[framework](drawn(seed), dtype)) for seed in seeds)
            cells = [
                framework,
                dtype,
                *(counts[c] for c in columns),
                f"{(time.process_time() - start) / len(seeds):.2f}",
            ]
            print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
