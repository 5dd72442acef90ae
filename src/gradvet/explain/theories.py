"""Guesses at the true gradient from the wrong one. One is believed only if it predicts probes it was not fitted to."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from ..measure.cells import Host
from ..measure.claims import Claim, finite_claim
from ..measure.line import Line
from ..subject.port import Port
from ..subject.subject import Outside, Subject
from ..terms import Cause, Vector
from ..vectors import dot, embedded, finite_part, peak, power_of_two
from .factors import named, unnamed
from .fit import DEVIATIONS, LEFT_OVER, Fit, Predict, Theory, fit, regress
from .gauge import Gauge
from .probes import Probes
from .residuals import Probe

SURE = 6.0  # log odds against a chance fit at which no more is measured: 1 in 400
ENOUGH = 3.0  # and those that will do when the probes have run out
ELSEWHERE = 0.125  # a step over which the ratio of two different formulas changes by more than LEFT_OVER


def scaled(gauge: Gauge, probes: Sequence[Probe]) -> Theory | None:
    """The true gradient is a multiple of the claimed one."""
    excess, _ = regress(probes, lambda probe: probe.analytic)
    excess, sigma = regress(probes, lambda probe: probe.analytic, 1 + excess)
    gain = 1 + excess
    if not min(abs(gain), abs(excess)) > DEVIATIONS * sigma:
        return None
    uncertainty = (DEVIATIONS * sigma / abs(gain) + gauge.port.format.eps + 1e-4 * min(abs(excess), 1.0)) / abs(gain)
    cause, detail = Cause.SCALE, named(1 / gain, uncertainty, gauge.subject, gauge.port)
    if abs(1 / gain + 1) <= max(uncertainty, LEFT_OVER):
        cause, detail = Cause.SIGN, "the gradient is the negative of the true one"
    error = None if gauge.slopes is None else gauge.slopes * excess
    words = detail or unnamed(1 / gain, uncertainty)
    return Theory(cause, words, lambda probe: excess * probe.analytic, error, gain, fitted=True, any_gain=not detail)


def holds_elsewhere(theory: Theory, probes: Probes) -> bool:
    """Whether the gradient is off by the same factor at another point."""
    gauge, span = probes.gauge, probes.gauge.port.span
    subject, claim = gauge.subject, gauge.claim
    if not subject.program.portable:
        return False
    direction = gauge.direction(probes.lined_up(), probes.kind)
    try:
        moved = subject.at(embedded(subject.near(direction * ELSEWHERE, span), span, subject.x))
        there = Claim(moved, claim.cotangent, finite_part(moved.pull(claim.cotangent, moved.x).gradient))
    except Outside:
        return False
    if (reading := Line(there, gauge.port, direction).at(probes.step)) is None:
        return False
    leeway = DEVIATIONS * reading.sigma + LEFT_OVER * min(abs(reading.residual), abs(reading.numeric))
    return abs(reading.numeric - theory.gain * reading.analytic) <= leeway + gauge.rounding * abs(reading.numeric)


def _along(gauge: Gauge, vector: Vector) -> Predict:
    return lambda probe: gauge.cells.inputs.reduce(vector * probe.dx)[probe.cells]


def _truly(gauge: Gauge, cause: Cause, detail: str, true: Vector) -> Theory:
    error = true.reshape(-1) - gauge.slopes
    return Theory(cause, detail, _along(gauge, error), error)


def _conjugating(subject: Subject, ports: Sequence[Port]) -> Vector:
    return subject.vector(np.concatenate([np.tile([1.0, -1.0][: p.parts], p.size // p.parts) for p in ports]))


def _conjugates(gauge: Gauge, slopes: Vector) -> Iterator[Theory]:
    """A conjugate may be lost on the result, on the cotangent, or on the derivative between them."""
    subject, port, claim = gauge.subject, gauge.port, gauge.claim
    own = _conjugating(subject, [port]) if port.parts == 2 else None
    if own is not None:
        yield _truly(gauge, Cause.CONJUGATE, "the gradient is the conjugate of the true one", slopes * own)
    if any(out.parts == 2 for out in subject.outputs):
        conjugated = finite_claim(subject, claim.cotangent * _conjugating(subject, subject.outputs))
        other = conjugated.gradient[port.span] * claim.unit
        yield _truly(gauge, Cause.CONJUGATE, "the cotangent is conjugated once too often, or too seldom", other)
        if own is not None:
            yield _truly(gauge, Cause.CONJUGATE, "the derivative is used where its conjugate is needed", other * own)


def _transposes(gauge: Gauge, slopes: Vector) -> Iterator[Theory]:
    """Axes of one length may be swapped; others only by a reshape that takes the place of a transpose."""
    xp, shape = gauge.subject.xp, gauge.port.real_shape
    long = [axis for axis, size in enumerate(gauge.port.shape) if size > 1]
    swaps = [(a, b) for a, b in combinations(long, 2) if shape[a] == shape[b] or long.index(b) == long.index(a) + 1]
    orders = {f"axes {a} and {b} swapped": {a: b, b: a} for a, b in reversed(swaps)}
    if len(long) > 2:
        orders["its axes reversed"] = dict(zip(long, reversed(long), strict=True))
    for words, moves in orders.items():
        order = tuple(moves.get(axis, axis) for axis in range(len(shape)))
        other = tuple(shape[axis] for axis in order)
        detail = f"the gradient is the true one with {words}" + ", and then reshaped" * (other != shape)
        yield _truly(gauge, Cause.TRANSPOSE, detail, xp.permute_dims(slopes.reshape(other), order))
        if other != shape:
            detail = f"the gradient is the true one reshaped, and then with {words}"
            yield _truly(gauge, Cause.TRANSPOSE, detail, xp.permute_dims(slopes.reshape(shape), order))


def _neighbours(gauge: Gauge, slopes: Vector, probes: Sequence[Probe]) -> Iterator[Theory]:
    """g = t + s·roll(t) gives t = Σ (−s·roll)ᵏ g. These have no cause of their own, but must not pass for a region."""
    xp = gauge.subject.xp
    for shift, side in ((gauge.port.parts, "before"), (-gauge.port.parts, "after")):
        detail = f"each entry holds the gradient of the one {side} it"
        yield _truly(gauge, Cause.UNKNOWN, detail, xp.roll(slopes, -shift))
        true, share = slopes, 0.0
        for _ in range(3):
            rolled = xp.roll(true, shift)
            share, sigma = regress(probes, _along(gauge, rolled))
            if not DEVIATIONS * sigma < abs(share) < 0.5:
                break
            true = slopes + share * rolled
            if abs(share) < LEFT_OVER:
                break
        if true is not slopes:
            detail = f"each entry gains {-share:.2g} times the one {side} it"
            yield Theory(Cause.UNKNOWN, detail, _along(gauge, true - slopes), true - slopes, fitted=True)


def _untransposed(gauge: Gauge) -> Iterator[Theory]:
    """The backward pass applies J, and not Jᵀ, so that given a displacement it returns the outputs' change."""
    subject, port, claim = gauge.subject, gauge.port, gauge.claim
    if [out.real_shape for out in subject.outputs] != [port.real_shape] or port.size == port.parts:
        return
    changes: dict[int, Host] = {}

    def predict(probe: Probe) -> Host:
        if id(probe) not in changes:
            chosen = np.zeros(gauge.cells.count)
            chosen[probe.cells] = probe.live
            size = power_of_two(peak(probe.dx))
            cotangent = probe.dx / size * gauge.cells.inputs.expand(chosen, probe.dx)
            change = finite_claim(subject, cotangent).gradient[port.span] * size
            changes[id(probe)] = np.array([dot(change, claim.weights) - probe.analytic.sum()])
        return changes[id(probe)]

    yield Theory(Cause.TRANSPOSE, "the backward pass applies the Jacobian, not its transpose", predict, summed=True)


def _theories(gauge: Gauge, probes: Sequence[Probe]) -> Iterator[Theory]:
    """The plainest first, since some are the same for some gradients."""
    if (theory := scaled(gauge, probes)) is not None:
        yield theory
    if (slopes := gauge.slopes) is not None:
        yield from _conjugates(gauge, slopes)
        yield from _transposes(gauge, slopes)
        yield from _neighbours(gauge, slopes, probes)
        yield from _untransposed(gauge)


def believed(probes: Probes) -> Theory | None:
    """The theory that the probes bear out. More are made only while one stands that has not yet been shown."""
    standing: list[Fit] = []
    for _ in probes.more():
        made, standing = probes.sampled(), []
        blind = [i for i, probe in enumerate(probes.made) if any(probe is each for each in probes.blind)]
        for theory in _theories(probes.gauge, made):
            if fit(theory, made[-1:]).stands and (found := fit(theory, made)).stands:
                if found.is_shown(0.0 if probes.exact else SURE, blind):
                    return theory
                standing.append(found)
        if not any(found.explained > found.misfit for found in standing):
            break
    shown = [found for found in standing if found.is_shown(ENOUGH, range(found.theory.fitted, len(probes.made)))]
    least = min((found.misfit for found in shown), default=0.0)
    return next((found.theory for found in shown if found.misfit <= least + 2 * SURE), None)
