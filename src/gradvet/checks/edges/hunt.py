"""Visits the extreme points of a function, in each mode and to each order."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...measure.cells import Host
from ...measure.draws import Draws
from ...measure.rays import doubles
from ...subject.port import Port
from ...subject.subject import Outside, Subject
from ..outcome import Settings
from .extremes import Extreme, Reach, Site, extremes
from .limits import Limits
from .slope import Ground, Judged, Status
from .spot import Instruments, Spot, Way

MOST_SITES = 3  # entries whose derivatives are measured at one point
MOST_COUPLED = 64  # inputs that are tried for entries that meet, at eight evaluations each
MOST_TIED = 4096  # entries that are moved together


@dataclass(frozen=True)
class Visit:
    """One point in one mode. `way`, `claim` and `judged` are of its worst derivative; `claims` has each site's."""

    extreme: Extreme
    modes: tuple[str, ...]  # one for each order, the first derivative's first
    values: dict[Site, float]
    judged: Judged
    way: Way = ()
    claim: float | None = None
    claims: dict[Site, float] = field(default_factory=dict)


class _Tried(NamedTuple):
    way: Way
    claim: float
    judged: Judged


class Hunt:
    """`inputs` are the user's own: above first order the subject has cotangents too, which stay as they are."""

    def __init__(self, subject: Subject, settings: Settings, inputs: Sequence[Port], exempt: Sequence[Port]) -> None:
        self.subject, self.settings, self.inputs = subject, settings, inputs
        self.draws = Draws(settings.seed)
        self.x = doubles(subject.x)
        self.instruments = Instruments.of(subject, settings.rtol)
        self._cotangent = doubles(subject.rounded(self._signed(subject.y.shape[0]), subject.outputs))
        for port in exempt:
            self._cotangent[port.span] = 0.0
        self._fed: dict[Site, Host] = {}
        self._limits = Limits(settings)

    def _signed(self, size: int) -> Host:
        return self.draws.signed(size).vector(self.subject)

    def _is_allowed(self, point: Host) -> bool:
        """Whether it lies within the declared bounds, as a NaN that was not there before does not."""
        for port in self.inputs:
            if (domain := self.subject.domains.get(port.path)) is not None and domain.bounded:
                values = point[port.span]
                if not domain.holds(values) or (np.isnan(values) & ~np.isnan(self.x[port.span])).any():
                    return False
        return True

    def _outputs_of(self, site: Site) -> Host:
        """The outputs that an entry was seen to move."""
        if site not in self._fed:
            subject, given = self.subject, float(self.x[site.at])
            self._fed[site] = np.zeros(subject.y.shape[0], bool)
            for value in (0.9 * given, -given, 64 * abs(given) + 1, math.nan):
                if self._is_allowed(point := Extreme((site,), (value,)).applied(self.x)):
                    with suppress(Outside):
                        y = subject(subject.snap(subject.vector(point), subject.everything))
                        self._fed[site] |= doubles(y) != doubles(subject.y)
        return self._fed[site]

    def _meet(self, a: Site, b: Site) -> bool:
        return bool((self._outputs_of(a) & self._outputs_of(b)).any())

    def _weights(self, sites: Sequence[Site]) -> Host:
        """A cotangent on the outputs that the sites feed, lest the rounding of others drown them; 1 if there is one."""
        fed = np.any([self._outputs_of(site) for site in sites], 0) & (self._cotangent != 0)
        return fed * 1.0 if fed.sum() == 1 else self._cotangent * (fed if fed.any() else 1.0)

    def _sites(self, extreme: Extreme) -> list[Site]:
        """The changed entries, and those that meet them: an extreme value in one often spoils another's gradient."""
        sites = list(extreme.sites[:MOST_SITES]) or [Site(self.inputs[0])]
        others = [Site(port) for port in self.inputs[: MOST_SITES + 1]]
        others += [Site(site.port, 1) for site in sites if site.port.size > 1]
        met = [other for other in others if not extreme.sites or self._meet(other, sites[0])]
        return list(dict.fromkeys(sites + met))[:MOST_SITES]

    def _ways(self, spot: Spot, sites: list[Site], extreme: Extreme) -> list[Way]:
        """Each site alone, and tied ones together: each of two may be right alone, and their sum wrong."""
        tied = [site for site in extreme.sites if spot.x[site.at] == spot.x[sites[0].at]]
        if extreme.reach is Reach.FILLED:
            tied = [Site(site.port, place) for site in tied for place in range(min(site.port.size, MOST_TIED))]
        return [(site,) for site in sites] + [tuple(tied)] * (len(tied) > 1)

    def _judged(self, spot: Spot, mode: str, ways: list[Way]) -> Iterator[_Tried]:
        for way in ways:
            claim = spot.claim(mode, way, spot.here)
            found = spot.judge(way, claim)
            if found.status is Status.WRONG:
                found = self._limits.confirmed(spot, mode, ways, way, claim, found)
            yield _Tried(way, claim, found)

    def _visit(self, extreme: Extreme, modes: Sequence[str], below: tuple[str, ...]) -> Iterator[Visit]:
        """Nothing, if the point lies outside the declared domain."""
        if not self._is_allowed(point := extreme.applied(self.x)):
            return
        sites = self._sites(extreme)
        values = {site: float(point[site.at]) for site in sites}
        spot = None
        for mode in modes:
            try:
                spot = spot or Spot(self.instruments, point, self._weights(sites[: max(len(extreme.sites), 1)]))
                if not spot.weights.any():
                    raise Outside("f is not finite here")
                found = list(self._judged(spot, mode, self._ways(spot, sites, extreme)))
            except Outside as error:
                yield Visit(extreme, (*below, mode), values, Judged(Status.UNDECIDABLE, detail=str(error)))
                continue
            worst = min(found, key=lambda each: (list(Status).index(each.judged.status), not each.judged.detail))
            claims = {each.way[0]: each.claim for each in found if len(each.way) == 1}
            yield Visit(extreme, (*below, mode), values, worst.judged, worst.way, worst.claim, claims)

    def status(self, site: Site, mode: str) -> Status:
        """Of one entry's derivative at the given point."""
        with suppress(Outside):
            spot = Spot(self.instruments, self.x, self._weights([site]))
            if spot.weights.any():
                return next(self._judged(spot, mode, [(site,)])).judged.status
        return Status.UNDECIDABLE

    def points(self) -> list[Extreme]:
        coupled = [p for p in self.inputs[:MOST_COUPLED] if p.size > 1 and self._meet(Site(p), Site(p, 1))]
        return extremes(self.inputs, coupled, self.x, self.draws.generator)

    def run(
        self, points: Sequence[Extreme], modes: Sequence[str], order: int, below: tuple[str, ...] = ()
    ) -> Iterator[Visit]:
        """A derivative is differentiated again only where it is right, and is no convention."""
        sound: dict[str, list[Extreme]] = {mode: [] for mode in modes}
        for extreme in points:
            for visit in self._visit(extreme, modes, below):
                yield visit
                if visit.judged.status is Status.RIGHT and visit.judged.ground is Ground.SLOPE:
                    sound[visit.modes[-1]].append(extreme)
        for mode in modes if order > 1 else ():
            laid = self.subject.outputs if mode == "reverse" else self.subject.inputs
            seed = self.subject.rounded(self._signed(laid[-1].span.stop), laid)
            higher = Hunt(self.subject.derivative(mode, seed), self.settings, self.inputs, ())
            yield from higher.run(sound[mode], modes, order - 1, (*below, mode))
