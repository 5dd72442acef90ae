"""The sets that an input must stay in: an interval, or a surface that points are projected on."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .. import adapters
from ..formats import FLOAT64
from ..terms import Native, Vector
from ..vectors import beside, host, namespace, peak
from . import paths
from .port import Port


@dataclass(frozen=True)
class Domain:
    """The bounds are numbers, or vectors with one for each entry."""

    low: Any = -math.inf
    high: Any = math.inf
    project: Callable[[Vector], Vector] | None = None
    native: Callable[[Native], Native] | None = None  # the user's own projection, which `project` calls

    @property
    def bounded(self) -> bool:
        return not isinstance(self.low, float) or self.low > -math.inf or self.high < math.inf

    def __str__(self) -> str:
        return f"[{self.low}, {self.high}]" if isinstance(self.low, float) else "their bounds"

    def holds(self, values: Vector) -> bool:
        return not self.bounded or not bool(((values < self.low) | (values > self.high)).any())


def symmetrised(port: Port, values: Vector) -> Vector:
    """The symmetric part of each matrix, or the Hermitian one."""
    matrices = values.reshape(-1, *port.shape[-2:], port.parts)
    mirrored = matrices.swapaxes(1, 2) * beside(np.array([1.0, -1.0][: port.parts]), values)
    return (matrices / 2 + mirrored / 2).reshape(-1)


def symmetric(port: Port) -> Domain:
    if len(port.shape) < 2 or port.shape[-1] != port.shape[-2]:
        raise ValueError(f"domain: {port.path} has shape {port.shape}, so it cannot be symmetric")
    return Domain(project=partial(symmetrised, port))


def _normalised(port: Port, size: Callable[[Vector], Vector]) -> Callable[[Vector], Vector]:
    def project(values: Vector) -> Vector:
        rows = values.reshape(-1, (port.shape[-1] if port.shape else 1) * port.parts)
        return (rows / size(rows)[:, None]).reshape(-1)

    return project


def _projected(native: Callable[[Native], Native], port: Port) -> Domain:
    def project(values: Vector) -> Vector:
        with port.adapter.wide() if port.format is FLOAT64 else nullcontext():
            return beside(port.adapter.read(native(port.write(values))), values)

    return Domain(project=project, native=native)


def _bound(given: Any, absent: float, port: Port) -> np.ndarray[Any, Any]:
    adapter = adapters.owner(given)
    values = np.array(given if adapter is None else host(adapter.read(given)).reshape(adapter.shape(given)), object)
    values[np.equal(values, None)] = absent  # type: ignore[call-overload]
    return np.broadcast_to(values.astype(float), port.shape if values.ndim else ())


def _stored(values: np.ndarray[Any, Any], port: Port) -> np.ndarray[Any, Any]:
    """As the input's format rounds them."""
    mantissas, exponents = np.frexp(values)
    return np.ldexp(np.round(mantissas * 2 / port.format.eps) * port.format.eps / 2, exponents)


def _interval(given: Sequence[Any], port: Port, x: Vector) -> Domain:
    """(low, high), of numbers or arrays, or SciPy's list with such a pair for each entry."""
    by_entry = len(given) == port.size and all(type(pair) is tuple and len(pair) == 2 for pair in given)
    try:
        first, second = zip(*given, strict=True) if by_entry else given
        low, high = _bound(first, -math.inf, port), _bound(second, math.inf, port)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"domain: the bounds of {port.path} must be (low, high), numbers or arrays of its shape"
        ) from error
    if not (low <= high).all() or not (low < high).any():
        raise ValueError(f"domain: the interval {tuple(given)} for {port.path} is empty")
    low, high = np.minimum(low, _stored(low, port)), np.maximum(high, _stored(high, port))
    if not low.ndim and not high.ndim:
        return Domain(float(low), float(high))
    return Domain(*(beside(np.broadcast_to(b, port.shape).repeat(port.parts), x) for b in (low, high)))


def _parsed(given: Any, port: Port, x: Vector) -> Domain:
    if callable(given):
        return _projected(given, port)
    if hasattr(given, "lb") and hasattr(given, "ub"):  # SciPy's Bounds
        return _interval((given.lb, given.ub), port, x)
    if isinstance(given, tuple | list):
        return _interval(given, port, x)
    match given.strip().lower() if isinstance(given, str) else None:
        case "positive":
            return Domain(low=0.0)
        case "symmetric" | "hermitian":
            return symmetric(port)
        case "simplex":
            return Domain(low=0.0, project=_normalised(port, lambda rows: rows.sum(-1)))
        case "unit":
            return Domain(project=_normalised(port, lambda rows: namespace(rows).sqrt((rows * rows).sum(-1))))
    raise ValueError(
        f"domain: {given!r} is not 'positive', 'symmetric', 'simplex', 'unit', (low, high) or a projection function"
    )


def slack(port: Port) -> float:
    """How far from its surface a given point may lie: a few roundings, if only those of the float32 it was made in."""
    return max(16 * port.format.eps, 1e-6)


def _through(domain: Domain, x: Vector) -> Domain:
    """The domain, shifted by the rounding error of `x` so that it passes through `x` exactly."""
    if (project := domain.project) is None:
        return domain
    offset = x - project(x)
    return replace(domain, project=lambda values: project(values) + beside(offset, values))


def anchored(domain: Domain, port: Port, x: Vector) -> Domain:
    """The domain through `x`. Raises ValueError if that lies further from it than rounding explains."""
    if not domain.holds(x):
        raise ValueError(f"domain: {port.path} has entries outside {domain}")
    if domain.project is not None and not (gap := peak(x - domain.project(x))) <= slack(port) * peak(x):
        raise ValueError(f"domain: {port.path} does not lie in its domain; projecting moves it by {gap:.2g}")
    return _through(domain, x)


def widened(domain: Domain, port: Port, x: Vector) -> Domain:
    """The same domain for an input's float64 form, whose steps a projection in the narrow dtype would round away."""
    return domain if domain.native is None else _through(_projected(domain.native, port), x)


def domains(given: Any, ports: list[Port], known: list[Any], arity: int, x: Vector) -> dict[str, Domain]:
    """The `domain=` option, by the path of each checked input. A bare domain applies to all of them."""
    if given is None:
        return {}
    chosen = {port.keys: given for port in ports}
    if isinstance(given, Mapping):
        chosen = {known[i]: spec for name, spec in given.items() for i in paths.matches(name, known, arity, "domain")}
    return {
        p.path: anchored(_parsed(chosen[p.keys], p, x), p, x[p.span]) for p in ports if chosen.get(p.keys) is not None
    }
