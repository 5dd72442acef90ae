"""Score gradvet on JAX functions (plain, jitted, scanned, linear algebra), right and with planted faults."""

import argparse
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import jax.scipy as jsp
import numpy as np

from benchmarks.case import Case
from benchmarks.planted import corruptions
from benchmarks.score import score
from gradvet import check


def recurrent(xs, w):
    return jax.lax.scan(lambda h, x: (jnp.tanh(h @ w / 2 + x),) * 2, jnp.zeros_like(xs[0]), xs)[1]


def positive_definite(a):
    return a @ a.T + jnp.eye(len(a), dtype=a.dtype)


def regular(a):
    return a + 2 * len(a) ** 0.5 * jnp.eye(len(a), dtype=a.dtype)


# name: (function, one shape per argument)
LAYERS = {
    "gelu": (jax.nn.gelu, [(12, 10)]),
    "relu_mlp": (jax.jit(lambda x, a, b: jax.nn.relu(x @ a) @ b), [(8, 6), (6, 12), (12, 4)]),
    "softmax": (jax.jit(jax.nn.softmax), [(6, 20)]),
    "logsumexp": (lambda x: jax.nn.logsumexp(x, -1), [(9, 7)]),
    "standardize": (jax.jit(jax.nn.standardize), [(6, 24)]),
    "attention": (jax.jit(lambda q, k, v: jax.nn.softmax(q @ k.T / 3) @ v), [(10, 8)] * 3),
    "convolution": (jax.jit(lambda x, w: jax.lax.conv(x, w, (1, 1), "SAME")), [(2, 3, 6, 6), (4, 3, 3, 3)]),
    "scan": (recurrent, [(12, 5), (5, 5)]),
    "jitted_scan": (jax.jit(recurrent), [(12, 5), (5, 5)]),
    "loop": (jax.jit(lambda x: jax.lax.fori_loop(0, 4, lambda _, y: jnp.sin(y) + x / 2, x)), [(5, 4)]),
    "cond": (jax.jit(lambda x: jax.lax.cond(x.sum() > 0, jnp.sin, jnp.tanh, x)), [(5, 4)]),
    "vmap_remat": (jax.vmap(jax.checkpoint(lambda x, y: jnp.outer(jnp.sin(x), y))), [(4, 5), (4, 3)]),
    "gather": (lambda x: x[np.array([0, 3, 3, 5, 1, 2, 4])] ** 2, [(6, 4)]),
}
# These need float32 or float64.
NUMERICS = {
    "sort": (jnp.sort, [(4, 9)]),
    "cumprod": (jax.jit(lambda x: jnp.cumprod(x, 1)), [(5, 4)]),
    "fft": (jnp.fft.rfft, [(3, 16)]),
    "gammaln": (lambda x: jsp.special.gammaln(jnp.exp(x)), [(5, 4)]),
    "solve": (jax.jit(lambda a, b: jnp.linalg.solve(regular(a), b)), [(5, 5), (5, 2)]),
    "inverse": (lambda a: jnp.linalg.inv(regular(a)), [(5, 5)]),
    "slogdet": (jax.jit(lambda a: jnp.linalg.slogdet(regular(a))[1]), [(5, 5)]),
    "cholesky": (jax.jit(lambda a: jnp.linalg.cholesky(positive_definite(a))), [(5, 7)]),
    "eigvalsh": (jax.jit(lambda a: jnp.linalg.eigvalsh(a + a.T)), [(5, 5)]),
    "svd": (jax.jit(lambda a: jnp.linalg.svd(a, compute_uv=False)), [(6, 4)]),
    "qr": (jax.jit(jnp.linalg.qr), [(6, 4)]),
    "expm": (jax.jit(lambda a: jsp.linalg.expm(a / 3)), [(4, 4)]),
}
FUNCTIONS = LAYERS | NUMERICS
# name: (dtype, whether x64 is on, the functions that run in it)
SETTINGS = {
    "f64": ("float64", True, FUNCTIONS),
    "f32": ("float32", False, FUNCTIONS),
    "f32-x64": ("float32", True, FUNCTIONS),
    "f16": ("float16", False, LAYERS),
    "bf16": ("bfloat16", False, LAYERS),
}


def plant(f: Callable, corrupt: Callable, dtype: str) -> Callable:
    """`f` with its first argument's gradient corrupted, in `dtype` only."""
    spoil = jax.custom_vjp(lambda x: x)
    spoil.defvjp(lambda x: (x, None), lambda _, g: (corrupt(g) if g.dtype == dtype else g,))
    return lambda x, *rest: f(spoil(x), *rest)


def variants(name: str, dtype: str, offset: int = 0) -> Iterator[Case]:
    """The right function, then each planted fault."""
    (f, shapes), rng = FUNCTIONS[name], np.random.default_rng(offset)
    args = tuple(jnp.asarray(rng.standard_normal(shape), dtype) for shape in shapes)
    yield Case(name, f, args)
    y, pull = jax.vjp(f, *args)
    gradient = pull(jax.tree.map(lambda y: jnp.asarray(rng.standard_normal(y.shape), y.dtype), y))[0]
    for fault, corrupt in corruptions(gradient, jnp).items():
        yield Case(name, plant(f, corrupt, dtype), args, fault)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dtype", nargs="+", default=list(SETTINGS), choices=SETTINGS)
    parser.add_argument("--every", type=int, default=1, help="take every n-th function")
    parser.add_argument("--offset", type=int, default=0, help="draw other values")
    options = parser.parse_args()
    for setting in options.dtype:
        dtype, x64, functions = SETTINGS[setting]
        with jax.enable_x64(x64):
            names = list(functions)[:: options.every]
            cases = [case for name in names for case in variants(name, dtype, options.offset)]
            result = score(lambda f, args: check(f, *args), cases)
        print(f"{setting:8}{result}", *result.misses, sep="\n    ", flush=True)


if __name__ == "__main__":
    main()
