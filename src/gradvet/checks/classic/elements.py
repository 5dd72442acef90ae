"""The classic check: each entry of the gradient is judged by its own differences."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from ...adapters.base import WrongShape
from ...budget import OutOfTime
from ...measure import noise
from ...measure.cells import Host
from ...measure.claims import Claim
from ...measure.columns import Columns
from ...measure.scales import Scale
from ...measure.slopes import Method
from ...subject.port import Port
from ...subject.subject import Outside, Subject
from ...terms import Vector
from ...vectors import dot, finite_part, host, rms
from .. import contract, reverse
from ..corners import kinks
from ..cotangents import random_cotangent
from ..inquiry import Inquiry
from ..outcome import Fault, Obstacle, Settings
from ..probing import zeros
from . import screening
from .doubts import Doubts, accepted
from .entries import Entries, State, Tolerance

CONTENT = 10  # times the resolution that is aimed at, at which one quotient that agrees settles an entry


@dataclass(frozen=True)
class Request:
    places: Mapping[Port, Host]
    steps: Mapping[Port, float | None]
    method: Method
    tolerance: Tolerance | None
    timed: bool
    may_screen: bool = False  # the user chose no method and no tolerance, so one side of an entry may be enough


def _along_surface(inquiry: Inquiry, port: Port, gradient: Vector, places: Host) -> Host:
    """The gradient by place. On a domain with a projection, an entry moves along the projection of its axis."""
    subject, analytic = inquiry.subject, host(gradient).astype(np.float64)
    if port.path in subject.domains and (project := subject.domains[port.path].project) is not None:
        x, steps = subject.x[port.span], inquiry.scale(port, Scale.OWN) * inquiry.precision.step
        for place in places.tolist():
            shift = steps * subject.vector(np.arange(port.size) == place)
            analytic[place] = dot(gradient, project(x + shift) - project(x - shift)) / (2 * float(steps[place]))
    return analytic


class ElementCheck:
    """After `run`, `entries` holds what was found of each input, and `inquiry` the faults that are of no one entry."""

    def __init__(self, subject: Subject, settings: Settings, request: Request) -> None:
        self.subject, self.request = subject, request
        self.inquiry = Inquiry(subject, settings, "reverse")
        self.entries: dict[Port, Entries] = {}
        self.beside: list[Entries] = []  # those on a kink, at a point beside it
        self.screened = False  # some entries may have been measured on one side only
        self.complete = False

    def run(self) -> None:
        """Raises reverse.Uncovered if a hand-written rule leaves out some inputs."""
        try:
            self._measure()
            if self.request.tolerance is None:
                self._conclude()
            self.complete = True
        except WrongShape as error:
            self.inquiry.fail(contract.misshapen(self.subject, self.subject.y * 0, error))
            self.complete = True
        except OutOfTime:
            pass

    def _measure(self) -> None:
        self._pull()
        self.subject.budget.arm()
        measured = noise.measure(self.subject, self.inquiry.scales, self.inquiry.draws)
        for port in self.entries:
            self._check(port, measured)

    def _pull(self) -> None:
        subject, inquiry = self.subject, self.inquiry
        scalar = subject.y.shape[0] == 1 and subject.finite is None
        cotangent = subject.zeros(1) + 1 if scalar else random_cotangent(inquiry)
        pulled = subject.pull(cotangent)
        if pulled.uncovered:
            raise reverse.Uncovered(pulled.uncovered)
        cotangent = reverse.without_untracked(inquiry, cotangent, pulled)
        inquiry.begin(Claim(subject, cotangent, finite_part(pulled.gradient)))
        inquiry.raw_gradient = pulled.gradient
        for port, places in self.request.places.items():
            if len(places):
                analytic = _along_surface(inquiry, port, pulled.gradient[port.span], places)
                self.entries[port] = Entries(places, analytic, rms(inquiry.claim.gradient[port.span]))

    @cached_property
    def _doubts(self) -> Doubts:
        return Doubts(self.inquiry)

    def _check(self, port: Port, measured: noise.Noise) -> None:
        request, inquiry, entries, budget = self.request, self.inquiry, self.entries[port], self.subject.budget
        columns = Columns(self.subject, port, inquiry.scales[port], measured, host(inquiry.claim.cotangent))
        entries.state[~np.isfinite(columns.x)] = State.NOT_FINITE
        columns.split(len(entries.those(State.WAITING)), inquiry.draws)
        if request.may_screen and request.steps[port] is None and screening.suits(inquiry, columns, entries):
            screening.screen(columns, entries, partial(self._settles, port), timed=request.timed)
            self.screened = True
        places = entries.those(State.WAITING)
        budget.expected = budget.evaluations + columns.rounds(places) * (1 + (request.method is Method.CENTRAL))
        for chunk in columns.chunks(places, timed=request.timed):
            entries.glance(columns, chunk, request.steps[port], request.method, wary=request.tolerance is None)
            if self.subject.finite is not None:
                cut = (entries.numeric[chunk] == 0) & (np.nan_to_num(entries.analytic[chunk], posinf=0, neginf=0) == 0)
                entries.state[chunk[cut]], chunk = State.NOT_FINITE, chunk[~cut]
            settled = self._settles(port, chunk)
            entries.state[chunk[settled]] = State.RIGHT
            if len(rest := chunk[~settled]):
                before = budget.evaluations
                entries.study(columns, rest, request.steps[port], request.method)
                entries.state[rest] = self._states(port, rest)
                budget.expected += budget.evaluations - before

    def _settles(self, port: Port, places: Host) -> Host:
        """Which entries one quotient each has shown to be right."""
        entries, inquiry = self.entries[port], self.inquiry
        analytic, numeric = entries.analytic[places], entries.numeric[places]
        if self.request.tolerance is not None:
            return self.request.tolerance.accepts(analytic, numeric)
        fine = min(CONTENT * inquiry.precision.aim, inquiry.outcome.required / 4)
        return (entries.scores(places, accepted(inquiry, port)) <= 1) & entries.shown(places, fine)

    def _states(self, port: Port, places: Host) -> Host:
        entries, inquiry = self.entries[port], self.inquiry
        if self.request.tolerance is not None:
            failed = np.where(np.isnan(entries.numeric[places]), State.UNDECIDED, State.WRONG)
            return np.where(self._settles(port, places), State.RIGHT, failed)
        agrees = (entries.scores(places, accepted(inquiry, port)) <= 1) & ~(entries.rough[places] & entries.zero)
        if (agrees & entries.shown(places, inquiry.outcome.required)).all():
            return np.full(len(places), State.RIGHT)
        return self._doubts.states(port, entries, places)

    def _conclude(self) -> None:
        """What no single entry shows: ties, symmetric matrices, and a function that is flat."""
        if any(len(entries.those(State.KINK)) for entries in self.entries.values()):
            self._check_kinks()
        for port, entries in self.entries.items():
            if entries.fault is not None and self._doubts.is_symmetrised(port, entries):
                entries.state[entries.those(State.WRONG)] = State.UNDECIDED
                entries.fault, entries.obstacle = None, Obstacle.SYMMETRIC
        untested = all(e.zero and not len(e.those(State.WRONG, State.KINK)) for e in self.entries.values())
        if untested and zeros.is_flat(self.inquiry):
            for entries in self.entries.values():
                entries.state[entries.those(State.RIGHT)], entries.obstacle = State.UNDECIDED, Obstacle.FLAT

    def _check_kinks(self) -> None:
        """A gradient on a kink is judged by those beside it, so they are checked first."""
        inquiry = self._doubts.inquiry
        with suppress(Outside):
            self._check_beside(kinks.clear_of_kinks(inquiry))
        if not self.inquiry.outcome.faults:
            kinks.check(inquiry)
            for fault in inquiry.outcome.faults:
                self._blame(fault)

    def _check_beside(self, moved: Subject) -> None:
        places = {port: entries.those(State.KINK) for port, entries in self.entries.items()}
        request = Request(places, dict.fromkeys(places), Method.CENTRAL, None, timed=False)
        other = ElementCheck(moved, self.inquiry.settings, request)
        other._measure()
        for port, entries in other.entries.items():
            self.entries[port].state[entries.those(State.UNDECIDED, State.KINK)] = State.UNDECIDED
            for place in entries.those(State.WRONG)[:1].tolist():
                self._blame(Fault(moved, port, *entries.numbers(place), place=place, detail="just beside the kink"))
        self.beside = list(other.entries.values())

    def _blame(self, fault: Fault) -> None:
        """A fault counts if it is that of a selected entry."""
        entries = self.entries.get(fault.port)
        if entries is not None and fault.place is not None and fault.place in entries.selected:
            self.inquiry.fail(fault)
            entries.state[fault.place] = State.WRONG
