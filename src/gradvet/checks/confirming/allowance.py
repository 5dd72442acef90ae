"""How large a residual an error of accepted size can give along a direction."""

from ...formats import FLOAT16
from ...measure.claims import Claim
from ...measure.scales import Scale
from ...subject.port import Port
from ...terms import Vector
from ...vectors import at_least, dot, indicator, norm, peak, total
from ..inquiry import Inquiry
from ..noise import ALIGNED, NOISE_MARGIN
from .dust import is_stationary


def entry_noise(inquiry: Inquiry, port: Port) -> Vector | float:
    """What rounding may do to each entry of the gradient, in the claim's units, once that has been measured."""
    return 0.0 if inquiry.neighbours is None else NOISE_MARGIN * inquiry.neighbours.error[port.span]


def _underflow(claim: Claim, port: Port, dx: Vector) -> float:
    """The gradient's dtype holds nothing finer than its least. A zero may have been flushed before it was scaled up."""
    if port.format is not FLOAT16:
        return port.format.least * claim.unit * total(abs(dx))
    scaled = indicator(claim.gradient[port.span] == 0, dx) * peak(claim.cotangent)
    return port.format.least * claim.unit * dot(abs(dx), at_least(scaled, 1.0))


def allowance(inquiry: Inquiry, claim: Claim, port: Port, dx: Vector, share: float = 1.0) -> float:
    """Along `dx`, if no more than `share` of the error can lie along it."""
    xp, standard, scales = inquiry.subject.xp, inquiry.standard, inquiry.scales[port]
    slopes, length = abs(claim.slopes[port.span]), norm(dx)
    if claim.beside is not None:  # this gradient may cancel to nothing, while its terms are as large as any
        slopes = slopes + abs(claim.beside.slopes[port.span]) * (claim.unit / claim.beside.unit)
    slopes = inquiry.free(port, slopes)
    underflow = _underflow(claim, port, dx)
    if inquiry.standings[port].zero:
        return NOISE_MARGIN * norm(slopes) * length + underflow
    # Each bound is taken plainly, and with entries weighted by their scale: an error counts if either shows it.
    scale = scales.of(Scale.OWN if scales.mixed else Scale.TYPICAL)
    steps, plain = xp.where(scale > 0, abs(dx) / scale, 0.0), norm(slopes) * length * share
    aligned = min(plain, norm(slopes * scale) * norm(steps) * share)
    # An entry may be a difference of terms of the typical size, and carry their rounding.
    sizes = slopes * abs(dx) + xp.minimum(steps * dot(slopes, scale), abs(dx) * total(slopes)) / port.size
    local = min(aligned, total(sizes))
    noisy = inquiry.noise.backward(port, standard) * (ALIGNED * local + NOISE_MARGIN * min(norm(sizes), aligned))
    in_few = norm(entry_noise(inquiry, port) * dx) * (claim.unit / inquiry.claim.unit)  # it may lie in a few entries
    # At a stationary point the gradient's own size is no measure of the terms that have cancelled in it.
    cancelled = is_stationary(inquiry, port)
    noisy = max(noisy, 4 * in_few if cancelled else min(in_few, inquiry.noise.excusable(standard) * aligned))
    accepted = inquiry.rtol * (aligned if inquiry.settings.rtol is None else plain)
    return max(standard.rounding * local, noisy, accepted, underflow)
