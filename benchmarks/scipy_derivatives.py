"""Score gradvet on the derivatives that SciPy ships, right and with planted faults."""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import interpolate, linalg, optimize, special, stats

from benchmarks.case import Case
from benchmarks.planted import corruptions
from benchmarks.score import score
from gradvet import check


@dataclass(frozen=True)
class Pair:
    """A function of one array, its `vjp(cotangent, x)`, and the shape and range of its inputs."""

    f: Callable
    vjp: Callable
    low: float = 0.3
    high: float = 6.0
    shape: tuple[int, ...] = (4, 6)


def entrywise(f: Callable, slope: Callable, **where) -> Pair:
    return Pair(f, lambda u, x: u * slope(x), **where)


def of_order(f: Callable, slope: Callable, order: float) -> Pair:
    return entrywise(partial(f, order), partial(slope, order))


def spline(kind: Callable) -> Pair:
    curve = kind(np.arange(8.0), np.sin(np.arange(8.0)))
    return entrywise(curve, curve.derivative())


PAIRS = {
    "rosen": Pair(optimize.rosen, lambda u, x: u * optimize.rosen_der(x), -2, 2, (30,)),
    "rosen_der": Pair(optimize.rosen_der, lambda u, x: optimize.rosen_hess_prod(x, u), -2, 2, (30,)),
    "expm": Pair(linalg.expm, lambda u, x: linalg.expm_frechet(x.T, u, compute_expm=False), -1, 1, (4, 4)),
    "logsumexp": Pair(special.logsumexp, lambda u, x: u * special.softmax(x), -2, 2),
    "jv": of_order(special.jv, special.jvp, 1.5),
    "yv": of_order(special.yv, special.yvp, 1),
    "iv": of_order(special.iv, special.ivp, 2),
    "kv": of_order(special.kv, special.kvp, 0.5),
    "spherical_jn": of_order(special.spherical_jn, partial(special.spherical_jn, derivative=True), 2),
    "airy": entrywise(lambda x: special.airy(x)[0], lambda x: special.airy(x)[1], low=-8, high=2),
    "ber": entrywise(special.ber, special.berp),
    "gammaln": entrywise(special.gammaln, special.digamma),
    "digamma": entrywise(special.digamma, partial(special.polygamma, 1)),
    "normal_cdf": entrywise(special.ndtr, stats.norm.pdf, low=-3, high=3),
    "gamma_cdf": entrywise(stats.gamma(2.5).cdf, stats.gamma(2.5).pdf),
    "beta_cdf": entrywise(stats.beta(2, 3.5).cdf, stats.beta(2, 3.5).pdf, low=1e-4, high=1 - 1e-4),
    "cubic_spline": spline(interpolate.CubicSpline),
    "pchip": spline(interpolate.PchipInterpolator),
    "b_spline": spline(interpolate.make_interp_spline),
}
DTYPES = {"f64": np.float64, "f32": np.float32}


def variants(name: str, dtype: type, offset: int = 0) -> Iterator[Case]:
    """The right derivative, then each planted fault. A case's `args` are the point and the vjp."""
    pair, rng = PAIRS[name], np.random.default_rng(offset)
    x = rng.uniform(pair.low, pair.high, pair.shape).astype(dtype)
    yield Case(name, pair.f, (x, pair.vjp))
    gradient = pair.vjp(rng.standard_normal(np.shape(pair.f(x))), x).astype(dtype)
    for fault, corrupt in corruptions(gradient).items():
        yield Case(name, pair.f, (x, lambda u, x, corrupt=corrupt: corrupt(pair.vjp(u, x))), fault)


def checker(f: Callable, args: tuple):
    x, vjp = args
    return check(f, x, vjp=vjp)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--offset", type=int, default=0, help="draw other values")
    offset = parser.parse_args().offset
    for label, dtype in DTYPES.items():
        result = score(checker, [case for name in PAIRS for case in variants(name, dtype, offset)])
        print(f"{label:5}{result}", *result.misses, sep="\n    ", flush=True)


if __name__ == "__main__":
    main()
