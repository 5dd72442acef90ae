"""The sets that an input must stay in: an interval, or a surface that points are projected on."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from ..terms import Vector
from ..vectors import beside, namespace, peak
from . import paths
from .port import Port

SLACK = 16  # how many roundings away from its surface a given point may lie


@dataclass(frozen=True)
class Domain:
    low: float = -math.inf
    high: float = math.inf
    project: Callable[[Vector], Vector] | None = None

    @property
    def bounded(self) -> bool:
        return self.low > -math.inf or self.high < math.inf

    def holds(self, values: Vector) -> bool:
        return not self.bounded or not bool(((values < self.low) | (values > self.high)).any())


def symmetric(port: Port) -> Domain:
    """Symmetric matrices, or Hermitian ones."""
    if len(port.shape) < 2 or port.shape[-1] != port.shape[-2]:
        raise ValueError(f"domain: {port.path} has shape {port.shape}, so it cannot be symmetric")

    def project(values: Vector) -> Vector:
        matrices = values.reshape(-1, *port.shape[-2:], port.parts)
        mirrored = matrices.swapaxes(1, 2) * beside(np.array([1.0, -1.0][: port.parts]), values)
        return (matrices / 2 + mirrored / 2).reshape(-1)

    return Domain(project=project)


def _normalised(port: Port, size: Callable[[Vector], Vector]) -> Callable[[Vector], Vector]:
    def project(values: Vector) -> Vector:
        rows = values.reshape(-1, (port.shape[-1] if port.shape else 1) * port.parts)
        return (rows / size(rows)[:, None]).reshape(-1)

    return project


def _parsed(given: Any, port: Port) -> Domain:
    if callable(given):
        return Domain(project=lambda values: beside(port.adapter.read(given(port.write(values))), values))
    if isinstance(given, tuple | list) and len(given) == 2 and all(b is None or isinstance(b, Real) for b in given):
        low, high = (-math.inf if given[0] is None else given[0]), (math.inf if given[1] is None else given[1])
        if not low < high:
            raise ValueError(f"domain: the interval {tuple(given)} for {port.path} is empty")
        return Domain(float(low), float(high))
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


def anchored(domain: Domain, port: Port, x: Vector) -> Domain:
    """The domain, shifted by the rounding error of `x` so that it passes through `x` exactly."""
    if not domain.holds(x):
        raise ValueError(f"domain: {port.path} has entries outside [{domain.low}, {domain.high}]")
    if (project := domain.project) is None:
        return domain
    offset = x - project(x)
    if not peak(offset) <= max(SLACK * port.format.eps, 1e-6) * peak(x):
        raise ValueError(f"domain: {port.path} does not lie in its domain; projecting moves it by {peak(offset):.2g}")
    return Domain(domain.low, domain.high, lambda values: project(values) + offset)


def domains(given: Any, ports: list[Port], known: list[Any], arity: int, x: Vector) -> dict[str, Domain]:
    """The `domain=` option, by the path of each checked input. A bare domain applies to all of them."""
    if given is None:
        return {}
    chosen = {port.keys: given for port in ports}
    if isinstance(given, Mapping):
        chosen = {known[i]: spec for name, spec in given.items() for i in paths.matches(name, known, arity, "domain")}
    return {p.path: anchored(_parsed(chosen[p.keys], p), p, x[p.span]) for p in ports if chosen.get(p.keys) is not None}
