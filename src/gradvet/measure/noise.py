"""Each output's rounding noise, from a few values along one very short ray.

The ray starts at the given point and goes one way, so a kink or a domain's edge there is not taken for noise.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from ..subject.port import Port
from ..subject.subject import Outside, Subject
from ..terms import Vector
from ..vectors import host, joined
from .cells import Host
from .draws import Draws
from .precision import precision_of
from .scales import Scale, Scales
from .stencil import ROUNDING, displacement, spacing

RAY = np.array([0.0, 1.113, 2.707, 4.209, 6.731, 9.017, 12.0])  # in steps; uneven, so that roundings do not repeat
FINEST = 64  # the points are whole multiples of this part of a step, which keeps most of them exact
PLAUSIBLE = 64  # times the rounding of an output and of its inputs; more scatter may be the function's own shape
CLOSER = 2.0**-12  # the length of the next ray, which tells the two apart, over the last one's
LEAP = 0.03  # the scatter of a jump at a ray's start is 0.1 to 0.2 of the change that its fitted slope gives
MINUTE = 2.0**-60  # a ray this much shorter lies within an eps of 1e-12 or 1e-20, and is still normal in float32


@dataclass(frozen=True)
class Noise:
    """By output: the standard deviation of a value, and its change when every entry moves by its own size."""

    sigma: Host
    swing: Host


def lengths(rows: Host) -> Host:
    """The L2 norms along the last axis, safe from overflow and underflow."""
    top = np.abs(rows).max(-1, keepdims=True)
    scaled = rows / np.where(top > 0, top, 1.0)
    return top[..., 0] * np.sqrt((scaled * scaled).sum(-1))


def change(subject: Subject, point: Vector, span: slice) -> Host:
    """The outputs at `point` less those at the given one: NaN outside the domain."""
    try:
        return host(subject(subject.snap(subject.vector(point), span), span) - subject.y)
    except Outside:
        return np.full(subject.y.shape[0], np.nan)


@cache
def _ray(parts: int) -> tuple[Host, Host]:
    """The points, in `parts` of a step, and orthonormal polynomials on them by rows."""
    multiples = np.round(RAY * parts)
    return multiples, np.linalg.qr(np.vander(multiples / multiples[-1], 4, increasing=True), mode="complete")[0].T


def _along(subject: Subject, direction: Vector, step: float) -> tuple[Host, Host, Host]:
    """By output: the scatter about a cubic, the slope, and the size of the bend. NaN if the ray leaves the domain."""
    parts, span = int(min(FINEST, step / precision_of(subject).shortest)), subject.everything
    (multiples, basis), shift = _ray(parts), displacement(subject, span, direction * (step / parts))[1]
    terms = basis[:, 1:] @ np.array([change(subject, subject.x + k * shift, span) for k in multiples[1:].tolist()])
    slope = np.abs(terms[1] / (basis[1] @ multiples)) * (parts / step)
    return lengths(terms[4:].T) / (len(RAY) - 4) ** 0.5, slope, np.hypot(terms[2], terms[3])


def measure(subject: Subject, scales: dict[Port, Scales], draws: Draws) -> Noise:
    """A ray takes six evaluations, and one is mostly enough. If it leaves the domain, the output's rounding is used."""
    precision = precision_of(subject)
    step, floor = precision.nudge, ROUNDING * host(spacing(subject))
    direction = joined([each.of(Scale.OWN) * each.inward for each in scales.values()])
    if not any(each.bounded for each in subject.domains.values()):
        direction = subject.xp.where(subject.x == 0, 1.0, draws.signed(subject.x.shape[0]).vector(subject)) * direction
    sigma, swing, bend = _along(subject, direction, step)
    doubtful = np.ones(len(sigma), bool)
    while (shorter := max(step * CLOSER, 4 * precision.shortest)) < step:
        if not (doubtful & ~(sigma <= PLAUSIBLE * (floor + precision.format.eps * swing))).any():
            break
        step, (near_sigma, near_swing, near_bend) = shorter, _along(subject, direction, shorter)
        # Rounding inside f bends a ray no more than it scatters it, and a shorter ray then shows no steeper slope.
        curved = (bend > 10 * sigma) | (near_bend > 100 * near_sigma)
        doubtful = doubtful & ((curved & (near_sigma < sigma / 16)) | (near_swing > 8 * swing) | np.isnan(sigma))
        sigma, swing, bend = np.where(doubtful, (near_sigma, near_swing, near_bend), (sigma, swing, bend))
    leaping = (sigma > PLAUSIBLE * floor) & (sigma > LEAP * swing * precision.nudge * RAY[-1])
    if leaping.any() and (host(subject.x) == 0).any():
        # A zero has no size, and f may run through all its values within any ray: normalize does at a zero vector.
        near_sigma, near_swing, _ = _along(subject, subject.xp.where(subject.x == 0, direction * MINUTE, 0.0), step)
        sigma = np.where(leaping & (near_swing > 8 * swing * MINUTE), near_sigma, sigma)
    return Noise(np.fmax(sigma, floor), np.fmax(swing, 0.0))
