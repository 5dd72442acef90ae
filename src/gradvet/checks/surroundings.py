"""Looks at the gradient a few roundings away, once a check needs to: for its noise, and for the entries on a kink."""

import math

import numpy as np

from ..measure.cells import Host
from ..measure.claims import Claim
from ..measure.neighbours import Neighbours, gradient_near, least_jump, neighbours
from ..subject.port import Port
from ..subject.subject import Outside
from ..terms import Vector
from ..vectors import dot, finite_part, host, indicator, norm, sample, total
from .inquiry import Inquiry
from .overshoot import rescale

ON_A_KINK = "lie on a kink"
ALL_NOISE = 0.4  # a gradient may be mere rounding error if other roundings change this share of its entries
TIED = 10  # nearby points that must show nothing new where entries are tied: 3⁻¹⁰ to miss a tie of three
NEGLIGIBLE = 30  # times the excusable error of the largest gradient: what terms that cancel may leave in another
KEPT = 0.05  # the share of what a tie hands on by which its sum may change, in half precision
FEW_ENTRIES = 6
NEW = 0.02  # the share by which a point must add to the known kinks to count as news


def least_change(inquiry: Inquiry, port: Port) -> float:
    """How much the weighted outputs change when an input changes by a few roundings, or by rounding alone."""
    subject, floor = inquiry.subject, inquiry.claim.spacing
    try:
        change = subject.change(inquiry.nudges([port])[port.span], port.span) * inquiry.claim.weights
    except Outside:
        return floor
    usual = float(np.quantile(abs(sample(change)), 0.75))  # a pole's outliers apart
    return max(floor, usual * math.sqrt(change.shape[0])) if math.isfinite(usual) else floor


def _is_unsteady(inquiry: Inquiry, found: Neighbours, port: Port) -> bool:
    """Whether other roundings change much of a gradient. A few entries may agree by luck, so more are tried."""
    if found.unsteady[port] > ALL_NOISE or port.size > FEW_ENTRIES or not inquiry.norm(port):
        return found.unsteady[port] > ALL_NOISE
    subject, claim = inquiry.subject, inquiry.claim
    nearby = (gradient_near(subject, claim.cotangent, inquiry.nudges())[port.span] for _ in range(FEW_ENTRIES))
    try:
        return any(3 * norm(there - claim.gradient[port.span]) > inquiry.standings[port].norm for there in nearby)
    except Outside:
        return False


def _mark_mere_noise(inquiry: Inquiry, found: Neighbours) -> None:
    """A gradient that is all noise stands for zero, if it is negligible beside rounding or the other inputs."""
    ports = [port for port in found.unsteady if not inquiry.standings[port].zero]
    effects = {port: norm(inquiry.claim.slopes[port.span] * inquiry.scale(port)) for port in inquiry.subject.inputs}
    noisy = {port for port in ports if found.unsteady[port] > ALL_NOISE}
    others = max((effect for port, effect in effects.items() if port not in noisy), default=0.0)
    for port in ports:
        if not inquiry.precision.half and effects[port] <= NEGLIGIBLE * inquiry.standard.excusable * others:
            mere_noise = _is_unsteady(inquiry, found, port)
        else:
            mere_noise = port in noisy and effects[port] <= 8 * least_change(inquiry, port)
        if mere_noise and inquiry.is_repeatable():
            inquiry.standings[port].zero, inquiry.standings[port].bound = True, math.inf


def _handed_on(inquiry: Inquiry, found: Neighbours) -> Vector:
    """Marks the ties whose gradient goes to other entries nearby and keeps its sum, as that of a sort or a median does.

    Which entry gets it at the point itself is a convention that no single displacement need show again.
    """
    subject, x = inquiry.subject, host(inquiry.subject.x)
    here, there = (host(finite_part(g)).astype(np.float64) for g in (inquiry.claim.gradient, found.ahead))
    _, tie, sizes = np.unique(x, return_inverse=True, return_counts=True)

    def is_kept(groups: Host) -> Host:
        sums = (np.abs(np.bincount(groups, change)) for change in (there - here, abs(there) - abs(here)))
        moved = np.sqrt(np.bincount(groups, (there - here) ** 2 * host(found.apart)))
        return np.maximum(*sums) < min(4 * least_jump(inquiry.precision), KEPT) * moved

    everywhere = bool(is_kept(0 * tie).all()) and not inquiry.precision.half  # which ties most entries by chance
    return subject.vector((is_kept(tie) | (everywhere & (sizes > 1)))[tie] | (everywhere & host(found.apart))) > 0


def _kinks(inquiry: Inquiry, found: Neighbours, ports: set[Port]) -> Vector | None:
    """One displacement shows only some of the entries of a tie, and the middle one of three stays the middle one."""
    subject, jumps, quiet = inquiry.subject, found.jumps, 0
    if not bool(jumps.any()) and not bool(found.apart.any()):
        return None
    x, apart = host(subject.x), host(subject.x[found.apart])
    patience = TIED if np.isin(x, apart).sum() > len(np.unique(apart)) else 2
    while quiet < patience and inquiry.affords():
        try:
            other = gradient_near(subject, inquiry.claim.cotangent, inquiry.nudges(ports))
        except Outside:
            break
        new = (abs(other - found.ahead) > found.distinct) & ~jumps
        quiet = 0 if total(indicator(new, other)) > NEW * total(indicator(jumps, other)) else quiet + 1
        jumps = jumps | new
    # The one entry of a wide tie that gets the gradient may get none at any point that was tried.
    kinks = jumps | ((subject.vector(np.isin(x, host(subject.x[jumps]))) > 0) & found.apart)
    kinks = kinks | _handed_on(inquiry, found) if patience == TIED else kinks
    return kinks if bool(kinks.any()) else None


def does_not_shrink(claim: Claim, span: slice, shift: Vector) -> bool:
    """Whether the function's change is far above its rounding, and much the same for an eighth of `shift`."""
    near = claim.variation(shift / 8, span)
    return near > 30 * claim.spacing and near > claim.variation(shift, span) / 2


def _is_discontinuous(inquiry: Inquiry, kinks: Vector, found: Neighbours) -> bool:
    """Whether the function changes far more across its kinks than the slope on either side accounts for."""
    subject, claim = inquiry.subject, inquiry.claim
    shift = 2 * inquiry.nudges() * indicator(kinks, subject.x)
    try:
        ahead, behind = (subject(subject.near(s)) for s in (shift, -shift))
    except Outside:
        return False
    change = finite_part(ahead - behind) * claim.weights
    slopes = norm((abs(claim.slopes) + abs(finite_part(found.ahead)) * claim.unit) * shift)
    return norm(change) > 4 * slopes + 3 * math.sqrt(dot(claim.grain, indicator(change != 0, change)))


def set_aside(inquiry: Inquiry, suspect: Port | None = None) -> bool:
    """Look around, and leave the kinks out of later probes. Returns whether earlier probes no longer apply.

    Of a large model, only the input that is `suspect` is looked at.
    """
    subject = inquiry.subject
    ports = {suspect} if suspect is not None and subject.is_large else set(subject.inputs)
    if not inquiry.takes_cotangents:
        return False
    if inquiry.rescaled is None:
        inquiry.rescaled = rescale(inquiry)
        if inquiry.rescaled:
            set_aside(inquiry, suspect)
            return True
    if ports <= inquiry.looked_nearby or not subject.program.portable:
        return False
    inquiry.looked_nearby |= ports
    inquiry.neighbours = found = neighbours(inquiry.claim, inquiry.nudges(ports), inquiry.precision, ports)
    if found is None:
        return False
    before = [standing.zero for standing in inquiry.standings.values()]
    inquiry.note_noise(backward=found.noise)
    _mark_mere_noise(inquiry, found)
    kinks = _kinks(inquiry, found, ports)
    if kinks is None:
        return before != [standing.zero for standing in inquiry.standings.values()]
    tries = 4 if subject.y.shape[0] < 8 else 1  # in a sum, jumps of random signs may cancel
    inquiry.discontinuous = inquiry.discontinuous or any(_is_discontinuous(inquiry, kinks, found) for _ in range(tries))
    inquiry.kinks = kinks if inquiry.kinks is None else inquiry.kinks | kinks
    for port in subject.inputs:
        inquiry.skip(port, kinks[port.span], ON_A_KINK)
    return True
