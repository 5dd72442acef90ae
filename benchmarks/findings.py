"""Confirms each wrong gradient that docs/findings.md lists, without gradvet: `python -m benchmarks.findings`.

An entry is a scalar expression in float32 numbers x, y and z, and the same function for mpmath. The framework's
reverse-mode derivative is compared with mpmath's at 400 digits. The output is the page's tables.
"""

import math
from dataclasses import dataclass
from functools import cache

import mpmath
import numpy as np

DIGITS = 400  # a step of 1e-100 still resolves a slope of 1e-60 beside values of 1e30
STEP = "1e-100"
WRONG = 1e-3  # the relative error from which an entry counts as confirmed: 8,000 roundings of float32


@dataclass(frozen=True)
class Entry:
    """The slope is `along` the named variables, moved together. At a kink, the true one is the mean of both sides."""

    expression: str
    truth: str
    at: tuple[float, ...]
    along: str = "x"


TORCH = [
    Entry("torch.asinh(x)", "asinh(x)", (1e20,)),
    Entry("torch.acosh(x)", "acosh(x)", (1e20,)),
    Entry("torch.atan2(x, y)", "atan2(x, y)", (1e20, 1e20)),
    Entry("torch.atan2(x, y)", "atan2(x, y)", (1e-25, 1e-25)),
    Entry("torch.addcdiv(z, x, y)", "z + x / y", (1e20, 1e20, 1), "y"),
    Entry("y.__rdiv__(x)", "x / y", (1e-25, 1e-25), "y"),
    Entry("torch.hypot(x, y)", "hypot(x, y)", (0, 0)),
    Entry("torch.clamp(x, y, z)", "min(max(x, y), z)", (0, 1, 1), "yz"),
    Entry("torch.nextafter(x, y)", "x", (1, 1), "xy"),
    Entry("torch.logsumexp(v(x, y), 0)", "x + log(1 + exp(y - x))", (1e20, 1e20)),
    Entry("torch.logcumsumexp(v(x, y), 0)[1]", "x + log(1 + exp(y - x))", (1e20, 1e20)),
    Entry("torch.logcumsumexp(v(x, y), 0) @ v(0.3, 0.4)", ".3 * x + .4 * (x + log(1 + exp(y - x)))", (1e5, 1)),
    Entry("torch.as_strided_scatter(v(x, y, z), v(5), [1], [1], 0).sum()", "5 + y + z", (1, 2, 3)),
    Entry("F.binary_cross_entropy(x, v(0.5)[0])", "-(log(x) + log(1 - x)) / 2", (1e-25,)),
    Entry("F.cosine_similarity(v(x, y), v(1, 0), 0)", "x / max(hypot(x, y), mpf('1e-8'))", (5e-9, 1e-9)),
    Entry("F.cosine_similarity(v(x, y), v(0, 1), 0)", "y / hypot(x, y)", (1e20, 1), "y"),
    Entry("F.layer_norm(v(x, y, z), [3])[1]", "normal(y, [x, y, z], 1e-5)", (1e20, 1, 2), "y"),
    Entry("F.group_norm(v(x, y, z)[None, None], 1)[0, 0, 1]", "normal(y, [x, y, z], 1e-5)", (1e20, 1, 2), "y"),
    Entry("torch.masked.std(v(x, y), 0)", "abs(x - y) / sqrt(2)", (1, 1)),
    Entry("torch.matrix_exp(v(v(x, y), v(1, 0)))[1, 1]", "expm(matrix([[x, y], [1, 0]]))[1, 1]", (-1e20, -1e20)),
    Entry(
        "torch.linalg.svd(v(v(x, y), v(0, z))).U[0, 0].abs()",
        "abs(svd_r(matrix([[x, y], [0, z]]))[0][0, 0])",
        (3e20, 1e20, 2e20),
    ),
    Entry("torch.linalg.householder_product(v(v(0, 0), v(y, 0)), v(x, 0.5))[1, 1]", "(1 - x * y * y) / 2", (0.5, 1)),
    Entry("torch.cholesky_solve(v(v(x)), v(v(y)))[0, 0]", "x / y**2", (1, 1e-10), "y"),
    Entry(
        "torch.linalg.lu_solve(v(v(x, x), v(x, x)), torch.tensor([1, 2]).int(), v(v(y), v(y)), adjoint=True)[0, 0]",
        "y / x",
        (1e20, 1e20),
    ),
    Entry("torch.linalg.pinv(v(v(x * y)))[0, 0]", "1 / (x * y)", (1e-15, 1e-5), "y"),
    Entry(
        "F.cosine_embedding_loss(v(x, y), v(z, 1), v(1)[0])",
        "1 - (x * z + y) / hypot(x, y) / hypot(z, 1)",
        (1e20, 1, 1),
        "z",
    ),
    Entry(
        "torch.linalg.lstsq(v(v(x), v(y)), v(1, 2), driver='gels')[0][0]",
        "(x + 2 * y) / (x * x + y * y)",
        (1e-15, 1e-15),
    ),
    Entry("F.max_unpool1d(v(v(x, y)), torch.tensor([[1, 1]]), 2).sum()", "y", (1, 2)),
    Entry("F.gaussian_nll_loss(x, y, z)", "(log(max(z, 1e-6)) + (x - y) ** 2 / max(z, 1e-6)) / 2", (1, 2, 1e-10), "z"),
    Entry("F.max_unpool2d(v(v(v(x, y))), torch.tensor([[[1, 1]]]), 2).sum()", "y", (1, 2)),
    Entry("F.max_unpool3d(v(v(v(v(x, y)))), torch.tensor([[[[1, 1]]]]), 2).sum()", "y", (1, 2)),
    Entry("torch.masked.logsumexp(v(x, y), 0)", "x + log(1 + exp(y - x))", (1e20, 1e20)),
    Entry("F.poisson_nll_loss(x, y, full=True)", "exp(x) - y * x", (1, 0), "y"),
    Entry("F.softshrink(x, 0.0)", "x", (0,)),
    Entry("F.rms_norm(v(x, y), [2], v(z, 1), 0.5)[0]", "z * x / sqrt((x * x + y * y) / 2 + 0.5)", (1e20, 1e20, 1e20)),
    Entry("torch.normal(x, y)", "x", (1, 2)),
    Entry("torch.polar(x, y).real", "x * cos(y)", (0, 1)),
    Entry("torch.ormqr(v(v(0)), v(x), v(v(y)))[0, 0]", "(1 - x) * y", (1, 2)),
    Entry("v(x).scatter_reduce(0, torch.tensor([0]), v(y), 'amax', include_self=False)[0]", "y", (1, 1), "y"),
    Entry("v(x).scatter_reduce(0, torch.tensor([0]), v(y), 'amin', include_self=False)[0]", "y", (1, 1), "y"),
    Entry("v(x, y).to_sparse().to_dense().sum()", "x + y", (0, 1)),
    Entry("F.pdist(v(v(x, y), v(0, 0)), torch.inf)[0]", "max(x, y)", (1, 1), "xy"),
    Entry("torch.cdist(v(v(x, y)), v(v(0, 0)), torch.inf)[0, 0]", "max(x, y)", (1, 1), "xy"),
    Entry("torch.special.erfcx(x)", "exp(x * x) * erfc(x)", (1e4,)),
    Entry("torch.special.i0e(x)", "besseli(0, x) * exp(-x)", (1e20,)),
    Entry("torch.special.i1e(x)", "besseli(1, x) * exp(-x)", (1e20,)),
    Entry("torch.special.log_ndtr(x)", "log(ncdf(x))", (-1e4,)),
]
JAX = [
    Entry("jnp.asinh(x)", "asinh(x)", (1e20,)),
    Entry("jnp.acosh(x)", "acosh(x)", (1e20,)),
    Entry("jnp.atan2(x, y)", "atan2(x, y)", (1e20, 1e20)),
    Entry("jnp.hypot(x, y)", "hypot(x, y)", (1e30, 1e30)),
    Entry("jnp.divide(x, y)", "x / y", (1e-25, 1e-25), "y"),
    Entry("nn.gelu(x)", "x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))) / 2", (1e20,)),
    Entry("jnp.divide(x, y)", "x / y", (1e20, 1e20), "y"),
    Entry("jnp.angle(x)", "arg(x)", (1e-25,)),
    Entry("jnp.sinc(x)", "sincpi(x)", (1e-25,)),
    Entry("jnp.logaddexp(x, y)", "log(exp(x) + exp(y))", (1e10, 1e10)),
    Entry("jnp.std(v(x, y))", "abs(x - y) / 2", (1, 1)),
    Entry("jnp.linalg.norm(v(x, y))", "hypot(x, y)", (0, 0)),
    Entry("jnp.linalg.norm(v(x, y))", "hypot(x, y)", (3e-25, 4e-25)),
    Entry(
        "(lambda w, q: w[2] + q[0, 2] ** 2)(*jnp.linalg.eigh(v(v(x, 1, 1), v(1, y, 1), v(1, 1, z))))",
        "(lambda w, q: w[2] + q[0, 2] ** 2)(*eigsy(matrix([[x, 1, 1], [1, y, 1], [1, 1, z]])))",
        (1e30, 3, 5),
    ),
    Entry(
        "stats.poisson.entropy(x)",
        "x - x * log(x) + exp(-x) * fsum(x**k * loggamma(k + 1) / fac(k) for k in range(60))",
        (0.2,),
    ),
    Entry("special.betaln(x, y)", "log(abs(beta(x, y)))", (-0.5, -0.75)),
    Entry("special.betaln(x, y)", "loggamma(x) + loggamma(y) - loggamma(x + y)", (1e20, 1e20)),
    Entry("jnp.vander(v(x), 3).sum()", "x * x + x + 1", (0,)),
    Entry("special.boxcox1p(x, y)", "expm1(y * log1p(x)) / y", (0.5, 0), "y"),
    Entry("special.hyp1f1(x, y, z)", "hyp1f1(x, y, z)", (0, 0.5, 0.5)),
    Entry("special.erfcx(x)", "exp(x * x) * erfc(x)", (1e4,)),
    Entry("special.digamma(x)", "digamma(x)", (1e20,)),
    Entry("special.i0e(x)", "besseli(0, x) * exp(-x)", (1e20,)),
    Entry("special.log_ndtr(x)", "log(ncdf(x))", (-1e4,)),
    Entry("stats.norm.logcdf(x)", "log(ncdf(x))", (-1e4,)),
    Entry(
        "stats.t.logpdf(x, y)",
        "loggamma((y + 1) / 2) - loggamma(y / 2) - log(pi * y) / 2 - (y + 1) / 2 * log(1 + x * x / y)",
        (0.5, 1e-25),
        "y",
    ),
]
ENTRIES = {"torch": TORCH, "jax": JAX}


def _normal(value, values, eps):
    mean = sum(values) / len(values)
    return (value - mean) / mpmath.sqrt(sum((each - mean) ** 2 for each in values) / len(values) + eps)


@cache
def _code(text):
    return compile(text, "<entry>", "eval")


def true_slope(entry: Entry) -> float:
    def moved(t):
        point = {
            n: mpmath.mpf(float(np.float32(a))) + t * (n in entry.along) for n, a in zip("xyz", entry.at, strict=False)
        }
        return eval(_code(entry.truth), vars(mpmath) | {"normal": _normal} | point)

    with mpmath.workdps(DIGITS):
        return float(mpmath.re(mpmath.diff(moved, 0, h=mpmath.mpf(STEP))))


def _of_torch(entry: Entry) -> list[float]:
    import torch

    names = {"torch": torch, "F": torch.nn.functional}
    names["v"] = lambda *items: torch.stack([torch.as_tensor(item, dtype=torch.float32) for item in items])
    point = [torch.tensor(float(a), requires_grad=True) for a in entry.at]
    value = eval(_code(entry.expression), names | dict(zip("xyz", point, strict=False)))
    return [float(slope) for slope in torch.autograd.grad(value, point, materialize_grads=True)]


def _of_jax(entry: Entry) -> list[float]:
    import jax
    import jax.numpy as jnp

    names = {"jnp": jnp, "nn": jax.nn, "special": jax.scipy.special, "stats": jax.scipy.stats}
    names["v"] = lambda *items: jnp.array(items, jnp.float32)
    gradient = jax.grad(lambda point: eval(_code(entry.expression), names | dict(zip("xyz", point, strict=False))))
    return [float(slope) for slope in gradient([jnp.float32(a) for a in entry.at])]


def claimed_slope(framework: str, entry: Entry) -> float:
    slopes = {"torch": _of_torch, "jax": _of_jax}[framework](entry)
    return sum(slope for name, slope in zip("xyz", slopes, strict=False) if name in entry.along)


def is_confirmed(claimed: float, true: float) -> bool:
    """The true slope must be one that float32 can hold."""
    limits = np.finfo(np.float32)
    fits = true == 0 or float(limits.tiny) < abs(true) < float(limits.max)
    return fits and not math.isclose(claimed, true, rel_tol=WRONG)


def named(entry: Entry) -> str:
    """The start of its row in the page."""
    at, along = ", ".join(f"{a:g}" for a in entry.at), " + ".join(f"∂{name}" for name in entry.along)
    return f"| `{entry.expression}` | {at} | {along} |"


def main() -> None:
    for framework, entries in ENTRIES.items():
        print(f"\n{framework}\n\n| expression | x, y, z | slope | returned | true |\n| --- | --- | --- | --- | --- |")
        for entry in entries:
            claimed, true = claimed_slope(framework, entry), true_slope(entry)
            print(
                f"{named(entry)} {claimed + 0:.4g} | {true:.4g} |"
                + " NOT CONFIRMED" * (not is_confirmed(claimed, true))
            )


if __name__ == "__main__":
    main()
