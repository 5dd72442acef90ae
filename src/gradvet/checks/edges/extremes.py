"""The points at which gradients tend to go wrong: a bounded list, whatever the number of inputs and entries."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import combinations, permutations, zip_longest
from typing import NamedTuple

import numpy as np

from ...formats import BFLOAT16, FLOAT16, FLOAT32, FLOAT64
from ...measure.cells import Host
from ...subject.port import Port

MOST_POINTS = 240  # all the points of a function of two arrays fit
MOST_INPUTS = 24  # inputs that get points of their own; the others are moved with all the rest


class Magnitudes(NamedTuple):
    """Each lies just past a threshold of the format."""

    saturating: float  # exp(−x) is lost beside 1
    overflowing: float  # exp(x) overflows
    large: float  # x² hides 1
    larger: float  # x⁴ overflows
    huge: float  # x² overflows
    vast: float  # the order of the largest values that have neighbours
    small: float  # x² is lost beside 1
    smaller: float  # x is lost beside 1
    tiny: float  # x² is zero
    denormal: float


SINGLE = Magnitudes(20, 100, 1e4, 1e10, 1e20, 1e30, 1e-4, 1e-10, 1e-25, 1e-40)
MAGNITUDES = {
    FLOAT64: Magnitudes(40, 800, 1e9, 1e80, 1e160, 1e250, 1e-9, 1e-20, 1e-170, 1e-310),
    FLOAT32: SINGLE,
    BFLOAT16: SINGLE._replace(denormal=1e-39),
    FLOAT16: Magnitudes(8, 12, 50, 100, 300, 2e4, 1e-2, 4e-4, 1e-4, 1e-6),
}
NEAR_TIE = 0.75  # of the same order as another value, and not tied with it


class Site(NamedTuple):
    """One real entry of an input."""

    port: Port
    place: int = 0

    @property
    def at(self) -> int:
        return self.port.span.start + self.place

    @property
    def name(self) -> str:
        index = ", ".join(map(str, self.port.index(self.place)))
        part = (".real", ".imag")[self.place % 2] if self.port.parts == 2 else ""
        return self.port.path + (f"[{index}]" if index else "") + part


class Reach(Enum):
    """What a value does to its site's input, with the words for that."""

    ENTRY = "{0.name} = {1:g}"
    FILLED = "all of {0.port.path} = {1:g}"
    SCALED = "{0.port.path} × {1:g}"


@dataclass(frozen=True)
class Extreme:
    """One value for each site."""

    sites: tuple[Site, ...] = ()
    values: tuple[float, ...] = ()
    reach: Reach = Reach.ENTRY

    def applied(self, x: Host) -> Host:
        point = x.copy()
        for site, value in zip(self.sites, self.values, strict=True):
            where = site.at if self.reach is Reach.ENTRY else site.port.span
            point[where] = x[where] * value if self.reach is Reach.SCALED else value
        return point

    @property
    def label(self) -> str:
        parts = [self.reach.value.format(*pair) for pair in zip(self.sites, self.values, strict=True)]
        return ", ".join(parts[:3]) + (f" and {len(parts) - 3} more" if len(parts) > 3 else "") or "as given"


def _of(site: Site) -> Magnitudes:
    return MAGNITUDES[site.port.format]


def _alone(site: Site) -> Iterator[Extreme]:
    m = _of(site)
    for size in (0.0, m.huge, m.tiny, m.overflowing, 2.0, 1.0, *m, math.inf):
        yield from (Extreme((site,), (value,)) for value in (size, -size))
    yield Extreme((site,), (math.nan,))


def _paired(a: Site, b: Site, x: Host) -> Iterator[Extreme]:
    def sizes(site: Site) -> tuple[float, ...]:
        m = _of(site)
        return (m.huge, m.tiny, 0.0, float(x[a.at]), m.vast, m.overflowing, m.larger, m.smaller, 1.0, math.inf)

    def kinds(site: Site) -> tuple[float, ...]:
        return (_of(site).huge, _of(site).tiny, 0.0, -2.0, -math.inf)

    both = list(zip(sizes(a), sizes(b), strict=True))
    pairs = [*both, *((-p, -q) for p, q in both), *((p, -q) for p, q in both[:3])]
    pairs += [(p, NEAR_TIE * q) for p, q in both[:2]]
    pairs += [(kinds(a)[i], kinds(b)[j]) for i, j in permutations(range(len(kinds(a))), 2)]
    pairs += [(-2.0, 3.0), (_of(a).denormal, _of(b).denormal), (math.inf, -math.inf), (math.nan, math.nan)]
    return (Extreme((a, b), pair) for pair in pairs)


def _wholly(sites: tuple[Site, ...], x: Host) -> Iterator[Extreme]:
    for value in (0.0, float(x[sites[0].at]), 1.0, -math.inf):
        yield Extreme(sites, (value,) * len(sites), Reach.FILLED)
    yield Extreme(sites, tuple(_of(site).huge for site in sites), Reach.FILLED)
    for size in ("huge", "tiny", "overflowing", "larger", "smaller"):
        yield Extreme(sites, tuple(getattr(_of(site), size) for site in sites), Reach.SCALED)
    yield Extreme(sites, (-1.0,) * len(sites), Reach.SCALED)


def extremes(ports: Sequence[Port], coupled: Sequence[Port], x: Host, rng: np.random.Generator) -> list[Extreme]:
    """The given point, then the likeliest points of each input and pair in turn, so that a cut costs the least.

    `coupled` are the inputs whose first two entries feed the same output.
    """
    everything = tuple(Site(port) for port in ports)
    sites = [everything[i] for i in sorted(rng.permutation(len(ports))[:MOST_INPUTS])]
    pairs = [*combinations(sites, 2), *((site, Site(site.port, 1)) for site in sites if site.port in coupled)]
    groups = [_alone(site) for site in sites]
    groups += [_paired(pairs[i][0], pairs[i][1], x) for i in sorted(rng.permutation(len(pairs))[:MOST_INPUTS])]
    groups += [_wholly((site,), x) for site in sites if site.port.size > 1]
    if len(ports) > 2 or (len(ports) == 2 and len(x) > 2):
        groups.insert(0, _wholly(everything, x))
    listed = [Extreme(), *(found for turn in zip_longest(*groups) for found in turn if found is not None)]
    return list({found.label: found for found in listed}.values())[:MOST_POINTS]
