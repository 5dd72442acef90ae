"""The classic check, entry by entry."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..checks.classic.elements import ElementCheck, Request
from ..checks.outcome import Settings
from ..checks.usable import narrowed
from ..hooks import announced
from ..reports.elements import ElementReport
from ..reports.tabulate import tabulate
from ..subject.opening import Opened
from .entries import NOT_BY_ENTRY, method_of, require_felt, steps_of, tolerance_of
from .indices import places_of
from .options import Options

SCREENED = "entries that a forward quotient confirmed were measured on that side alone; method='central' takes both"


def _checked(given: Opened, settings: Settings, request: Callable[[Opened], Request]) -> ElementReport:
    """Inputs that turn out to have no derivative are left out."""
    done = ElementCheck(given.subject, settings, request(given))
    try:
        done.run()
    except Exception as error:
        return _checked(narrowed(given, error), settings, request)
    report = tabulate(given.parts.call.name, done, given.unchecked)
    return replace(report, notes=[*report.notes, SCREENED]) if done.screened else report


def check_elements(
    f: Callable[..., Any],
    /,
    *args: Any,
    step: Any = None,
    method: str | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    indices: Any = None,
    **options: Any,
) -> ElementReport:
    """Compare each entry of the gradient with its own difference quotient. `report.stats` sums up the errors.

    Options:
        step: an absolute step, or one per input. None adapts the step to each entry.
        method: "central", "forward" or "backward". None is central, but on a large float64 input an entry that a
            forward quotient confirms is not measured on its other side.
        rtol, atol: an entry passes if |a − n| ≤ atol or |a − n| / max(|a|, |n|) ≤ rtol. With neither, it is judged by
            its measured uncertainty.
        indices: the entries to check, flat or N-dimensional, for every input or per input.
        wrt, kwargs, grad, jac, vjp, params, domain, resolution, seed, budget, progress: as for `check`.
    """
    chosen = Options.parse(options, "check_elements", NOT_BY_ENTRY, ("step", "method", "atol", "indices"))
    side, tolerance = method_of(method), tolerance_of(rtol, atol)
    if tolerance is not None and chosen.resolution is not None:
        raise ValueError("resolution applies only without rtol and atol, which judge each entry themselves")

    def request(given: Opened) -> Request:
        places, steps = places_of(indices, given), steps_of(step, given)
        for port in given.subject.inputs:
            require_felt(given, port, places[port], steps[port], side)
        may_screen = method is None and tolerance is None
        return Request(places, steps, side, tolerance, timed=chosen.budget is not None, may_screen=may_screen)

    with chosen.opened(f, args) as given:
        report = _checked(given, chosen.settings, request)
    return announced(report)
