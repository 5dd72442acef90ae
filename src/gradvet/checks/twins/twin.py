"""Uses the same function in float64, where it allows that: verify that one, then compare entry by entry."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from ...measure.claims import Claim
from ...measure.precision import Precision
from ...subject.port import Port
from ...subject.subject import Outside, Subject
from ...terms import Vector, Verdict
from ...vectors import finite_part, indicator, norm, peak, rms
from ..confirming.dust import is_dust
from ..effort import MANY_INPUTS
from ..inquiry import CLEARLY, Inquiry
from ..outcome import Fault
from ..probing import patterns
from ..probing.glance import glance
from ..surroundings import set_aside
from .twin_gradient import Twin

ALIKE = 0.03  # the relative difference in value beyond which the float64 function is another function


def _standard(inquiry: Inquiry) -> Precision:
    """For the twin's own check. Errors too fine for float32 to show, such as a solver's, do not count."""
    if inquiry.standard.half:
        return inquiry.standard
    unseen = min(inquiry.standard.excusable, inquiry.outcome.required / (1.25 * CLEARLY))
    return replace(inquiry.standard, rounding=max(inquiry.standard.rounding, unseen))


def _twin_of(inquiry: Inquiry) -> Subject | None:
    """The twin, if it has the same values and a gradient of its own."""
    subject = inquiry.subject
    if not subject.program.portable or (wide := inquiry.twin) is None or not inquiry.is_repeatable():
        return None
    gaps, y = (v * inquiry.claim.weights for v in (finite_part(subject.vector(wide.y) - subject.y), subject.y))
    gap, size, typical = norm(gaps), norm(y), rms(y)
    if not gap <= ALIKE * size or (4 * peak(gaps) > typical and bool((4 * abs(gaps) > abs(y) + typical).any())):
        return None
    inquiry.note_noise(gap / size if size else 0.0)
    return wide


def _by_values(inquiry: Inquiry, wide: Subject, ports: list[Port]) -> list[Port]:
    """The inputs whose float32 gradients the twin's values alone bear out, which spares its backward pass."""
    other = Inquiry(wide, inquiry.settings, "reverse", _standard(inquiry))
    other.begin(Claim(wide, wide.vector(inquiry.claim.cotangent), wide.vector(inquiry.claim.gradient)))
    wanted = set(ports)
    glance(other, [port for port in wide.inputs if port in wanted], inquiry.standard.rounding)
    for port in ports:
        inquiry.show(port, other.standings[port].bound * inquiry.claim.unit)
    return [port for port in ports if not inquiry.standings[port].zero and inquiry.reached(port, inquiry.aim)]


def _compared(twin: Twin, other: Inquiry, port: Port, exact: Vector) -> bool:
    """Hold one input's gradient against the twin's, which `other` has checked. Returns whether that settles it."""
    inquiry, standing, own = twin.inquiry, other.standings[port], twin.inquiry.standings[port]
    if standing.fault is not None:
        own.fault = twin.shared(standing.fault, port, exact)
        return False
    if standing.zero and other.outcome.verdict_of(port) is Verdict.PASS and (own.zero or is_dust(inquiry, port)):
        own.zero, own.bound = True, max(standing.bound, 2 * own.norm)
        return True
    if standing.zero or standing.resolution > inquiry.outcome.required:
        return False
    if standing.skipped:
        left_out = inquiry.subject.vector(indicator(other.scale(port) == 0, twin.wide.x)) > 0
        inquiry.skip(port, left_out, next(iter(standing.skipped)))
    found = twin.compare(inquiry.claim, port, exact)
    if isinstance(found, float) and patterns.may_hide_low_rank(inquiry, port, found / own.norm if own.norm else 1.0):
        lined_up, truth = twin.lined_up
        again = twin.compare(lined_up, port, truth[port.span])
        found = again if isinstance(again, Fault) else found
    if isinstance(found, Fault):
        inquiry.fail(found)
    elif found is not None:
        inquiry.show(port, max(found, standing.bound) * inquiry.claim.unit)
        return inquiry.reached(port, inquiry.aim)
    return False


def check(
    inquiry: Inquiry, ports: list[Port], verify: Callable[[Subject, list[Port], Precision], Inquiry]
) -> list[Port]:
    """Returns the inputs that the twin has settled. `verify` checks it under the same cotangent, to a standard."""
    if not ports or (wide := _twin_of(inquiry)) is None:
        return []
    settled = _by_values(inquiry, wide, ports) if len(ports) > MANY_INPUTS and not inquiry.precision.half else []
    if not (rest := set(ports).difference(settled)):
        return settled
    with suppress(Outside):
        twin, other = Twin(inquiry, wide), verify(wide, [p for p in wide.inputs if p in rest], _standard(inquiry))
        exact, inquiry.of_twin = inquiry.subject.vector(other.claim.gradient), other
        inquiry.outcome.unchecked |= other.outcome.unchecked
        if other.kinks is not None:
            set_aside(inquiry)
        for port in ports:
            if port in rest and inquiry.is_open(port) and _compared(twin, other, port, exact[port.span]):
                settled.append(port)
    return settled
