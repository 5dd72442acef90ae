"""JAX's operators: the functions of jax.numpy, jax.nn and jax.scipy that map floating arrays to floating arrays.

JAX ships no samples. A function's arguments follow from its parameters' names, unless `RECIPES` has a call of it.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from . import named
from .catalog import Sample, Unsupported

VERSION = jax.__version__
MODULES = (
    *("numpy", "numpy.linalg", "numpy.fft", "nn"),
    *(f"scipy.{name}" for name in ("special", "linalg", "signal", "fft", "ndimage", "integrate", "stats")),
)
SHAPES = ((3, 4), (3, 3), (4,), (2, 3, 4), (2, 2, 2, 2))  # the first that a function accepts is used
RANGES = ((0.2, 0.8), (1.2, 3.0), (-2.0, 2.0))  # each gives a sample, if the function is finite all over it

# Parameters, by name. A function that requires any other is left out, so nothing that reads or writes files is called.
ARRAYS = {*"abcdefghmpqsuvxyzABCE", "x1", "x2", "a1", "a2", "in1", "in2", "arr", "ary", "array", "val", "values"}
ARRAYS |= {"data", "query", "key", "value", "lmbda", "mu", "df", "alpha", "beta", "kappa", "seq_of_zeros"}
LISTS = {"tup", "arrays"}
FIXED = dict.fromkeys(("axis", "axis1", "source"), 0) | dict.fromkeys(("n", "reps", "repeats"), 2)
FIXED |= dict.fromkeys(("axis2", "destination", "k", "kth", "shift", "pad_width", "indices_or_sections", "deg"), 1)

INDEX = np.array([2, 0, 2])
# Each takes the function, and then one array for each of its other parameters.
RECIPES: dict[str, Callable[..., Any]] = {
    "numpy.broadcast_to": lambda f, a: f(a, (2, *a.shape)),
    "numpy.clip": lambda f, a, low: f(a, low, low + 0.3),
    "numpy.einsum": lambda f, a, b: f("ij,kj->ik", a, b),
    "numpy.geomspace": lambda f, a, b: f(a, b, 4),
    "numpy.gradient": lambda f, a: f(a),
    "numpy.interp": lambda f, x, fp: f(x.ravel(), jnp.linspace(-2, 3, fp.size, dtype=x.dtype), fp.ravel()),
    "numpy.ldexp": lambda f, a: f(a, 3),
    "numpy.linspace": lambda f, a, b: f(a, b, 4),
    "numpy.logspace": lambda f, a, b: f(a, b, 4),
    "numpy.nanpercentile": lambda f, a: f(a, 30.0),
    "numpy.nanquantile": lambda f, a: f(a, 0.3),
    "numpy.percentile": lambda f, a: f(a, 30.0),
    "numpy.quantile": lambda f, a: f(a, 0.3),
    "numpy.reshape": lambda f, a: f(a, (-1,)),
    "numpy.take": lambda f, a: f(a, INDEX),
    "numpy.take_along_axis": lambda f, a: f(a, INDEX[:, None], 1),
    "numpy.where": lambda f, a, b: f(np.indices(a.shape).sum(0) % 2 == 0, a, b),
    # A singular vector or an eigenvector has no phase of its own, so only its entries' sizes are differentiable.
    "numpy.linalg.eigh": lambda f, a: jax.tree.map(jnp.abs, tuple(f(a))),
    "numpy.linalg.svd": lambda f, a: jax.tree.map(jnp.abs, tuple(f(a, full_matrices=False))),
    "scipy.linalg.eigh": lambda f, a: jax.tree.map(jnp.abs, f(a)),
    "scipy.linalg.svd": lambda f, a: jax.tree.map(jnp.abs, f(a, full_matrices=False)),
    "scipy.linalg.block_diag": lambda f, a, b: f(a, b),
    "scipy.linalg.cho_solve": lambda f, c, b: f((c, False), b),
    "scipy.linalg.lu_solve": lambda f, a, b: f((a, jnp.arange(len(a))), b),
    "scipy.linalg.qr": lambda f, a: f(a.T, mode="economic"),
    "numpy.linalg.qr": lambda f, a: f(a.T),
    "scipy.ndimage.map_coordinates": lambda f, a, at: f(a, [at, at.T.reshape(at.shape)], 1),
    "scipy.special.bessel_jn": lambda f, z: f(z, v=2, n_iter=15),
    "scipy.special.multigammaln": lambda f, a: f(a, 2),
    "scipy.special.zeta": lambda f, x, q: f(x, q),
    "scipy.stats.multivariate_normal.logpdf": lambda f, x, mean, c: f(x, mean[0], c.T @ c + jnp.eye(4, dtype=c.dtype)),
}
DEFINITE = ("cholesky", "cho_factor", "eigh", "eigvalsh")  # they take a Hermitian, positive definite matrix


def _functions(module: str) -> Iterator[tuple[str, Callable[..., Any]]]:
    for name, value in vars(import_module(f"jax.{module}")).items():
        if inspect.ismodule(value) and module == "scipy.stats":
            yield from _functions(f"{module}.{name}")
        elif callable(value) and not inspect.isclass(value) and not name.startswith("_"):
            yield f"{module}.{name}", value


def _bound(name: str, function: Callable[..., Any]) -> tuple[Callable[..., Any], int] | None:
    """The function of its arrays alone, and their number."""
    if name in RECIPES:
        return partial(RECIPES[name], function), len(inspect.signature(RECIPES[name]).parameters) - 1
    if isinstance(function, jnp.ufunc):
        return function, function.nin
    parameters = inspect.signature(function).parameters.values()
    required = [p.name for p in parameters if p.default is p.empty and not p.kind.name.startswith("VAR")]
    count = sum((p in ARRAYS) + 2 * (p in LISTS) for p in required)
    if not count or not set(required) <= {*ARRAYS, *LISTS, *FIXED}:
        return None

    def f(*arrays: Any) -> Any:
        rest = iter(arrays)
        return function(
            *(FIXED[p] if p in FIXED else [next(rest), next(rest)] if p in LISTS else next(rest) for p in required)
        )

    return f, count


def _shape(f: Callable[..., Any], count: int, dtype: str) -> tuple[int, ...] | None:
    """The first shape at which `f` can be traced and has a floating result."""
    for shape in SHAPES:
        with suppress(Exception):
            outputs = jax.eval_shape(f, *[jax.ShapeDtypeStruct(shape, jnp.dtype(dtype))] * count)
            return shape if any(jnp.issubdtype(y.dtype, jnp.inexact) for y in jax.tree.leaves(outputs)) else None
    return None


@cache
def _operators() -> dict[str, tuple[Callable[..., Any], int]]:
    found = {}
    for name, function in (pair for module in MODULES for pair in _functions(module)):
        with suppress(ValueError):  # it is built in, and has no signature
            if (bound := _bound(name, function)) is not None:
                found[name] = bound
    return found


def names() -> list[str]:
    return sorted(_operators())


def _values(name: str, shape: tuple[int, ...], dtype: str, bounds: tuple[float, float], generator: Any) -> Any:
    values = generator.uniform(*bounds, shape)
    if dtype.startswith("complex"):
        values = values + 1j * generator.uniform(*bounds, shape)
    if name.rpartition(".")[2] in DEFINITE:
        values = values @ values.conj().T
    if "linalg" in name and len(shape) == 2:  # far from singular, and with eigenvalues well apart
        values = values + np.abs(values).max() * np.eye(*shape) * np.arange(2, 2 + shape[1])
    return values


def samples(name: str, device: str, dtype: str, mode: str, order: int, seed: int) -> list[Sample]:
    bound, count = _operators()[name]
    if (shape := _shape(bound, count, dtype)) is None:
        raise Unsupported(f"it maps no {dtype} arrays of the shapes tried to floating ones")

    def f(*arrays: Any) -> Any:
        return bound(*arrays)

    f.__name__ = name
    generator, found = np.random.default_rng(seed), []
    domain = {0: "symmetric"} if name.rpartition(".")[2] in DEFINITE else None
    for bounds in RANGES:
        arrays = (jnp.asarray(_values(name, shape, dtype, bounds, generator), dtype) for _ in range(count))
        args = tuple(named("jax").moved(array, device) for array in arrays)
        if all(np.isfinite(np.asarray(y, complex)).all() for y in jax.tree.leaves(f(*args))):
            found.append(Sample(f, args, f"{count} × {dtype}{list(shape)} from {bounds[0]}..{bounds[1]}", domain))
    return found
