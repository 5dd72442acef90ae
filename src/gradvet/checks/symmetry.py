"""Inputs that are symmetric matrices."""

from contextlib import suppress

from ..subject.domain import symmetric
from ..subject.subject import Outside
from ..terms import Verdict
from ..vectors import peak
from .inquiry import Inquiry
from .numbers import elsewhere
from .outcome import Obstacle


def check(inquiry: Inquiry) -> None:
    """A symmetric matrix's gradient may be right along symmetric directions only, which takes a domain to say."""
    subject, outcome = inquiry.subject, inquiry.outcome
    domains = {}
    for port in subject.inputs:
        square = len(port.shape) >= 2 and port.shape[-1] == port.shape[-2] > 1
        if square and port.path not in subject.domains and outcome.verdict_of(port) is not Verdict.PASS:
            domain, x = symmetric(port), subject.x[port.span]
            if domain.project and peak(domain.project(x) - x) <= 16 * port.format.eps * peak(x):
                domains[port] = domain
    if not domains:
        return
    restricted = subject.within({**subject.domains, **{port.path: domain for port, domain in domains.items()}})
    with suppress(Outside):
        along = elsewhere(inquiry, restricted, list(domains)).outcome
        for port in domains:
            standing, gradient = inquiry.standings[port], inquiry.claim.gradient[port.span]
            project = domains[port].project
            asymmetric = project is not None and peak(project(gradient) - gradient) > 0.01 * peak(gradient)
            if along.verdict_of(port) is Verdict.PASS and not (asymmetric and standing.fault is not None):
                standing.fault, standing.obstacle = None, Obstacle.SYMMETRIC
