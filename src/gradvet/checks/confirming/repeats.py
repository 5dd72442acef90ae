"""Measures a suspect residual again at fresh steps, until it is beyond doubt or has faded."""

import math
from statistics import fmean
from typing import NamedTuple

from ...measure.line import Line
from ...measure.readings import Reading
from .witness import FRESH, GROSS, SIGMAS, confirms

AVERAGED, DISTINCT = 4, 2.0**-4  # below this step, readings may repeat their roundings, so only this many count
CAUTION = {2: 5.0, 3: 2.0, 4: 2.0}  # few readings estimate their own noise poorly, so they must stand further out


class Repeated(NamedTuple):
    """The residual per unit step, its standard deviation, and one of the readings."""

    gap: float
    sigma: float
    witness: Reading


def _independent(line: Line, readings: list[Reading]) -> int:
    """How many of the readings have roundings of their own."""
    if readings[0].step < 4 * line.port.format.eps:  # steps of a spacing or two round to the same points
        return 1
    if all(r.hidden > r.floor and abs(r.numeric) < abs(r.analytic) / 2 for r in readings):
        return 1  # outputs that stay put hide the same change each time
    distinct = len({r.analytic or r.numeric for r in readings})
    return min(distinct, AVERAGED) if readings[0].step < DISTINCT else distinct


def _mean(line: Line, readings: list[Reading]) -> Repeated:
    """Errors that line up do not average out.

    Every fourth difference holds 6 times the rounding of the value at the point, which the slope is free of. A kink
    could hide behind that, so it is discounted only where the claim at nearby points can show the kink.
    """
    count, slopes = len(readings), [r.residual / r.step for r in readings]
    random = fmean((max(r.floor, r.scatter) / r.step) ** 2 for r in readings) / _independent(line, readings)
    # What far exceeds the outputs' rounding may be kinks and jumps, which are the same at every step.
    rough = fmean(max(r.lumps**2, (r.scatter**2 - 4 * r.floor**2) / 2, 0.0) / r.step**2 for r in readings)
    third, fourth = abs(fmean(r.third / r.step for r in readings)), abs(fmean(r.fourth / r.step for r in readings))
    if line.claim.subject.program.portable:
        fourth = max(fourth - 9 * fmean(r.floor / r.step for r in readings), 0.0)
    mean = fmean(slopes)
    spread = sum((slope - mean) * (slope - mean) for slope in slopes) / (count - 1) / count
    lined_up = readings[0].stencil.variance(third * third, fourth * fourth)
    return Repeated(mean, math.sqrt(max(random, rough, lined_up, spread)), readings[0])


def repeated(line: Line, first: Reading, allowed: float) -> Repeated | None:
    """None unless the residual surely exceeds `allowed`. `first` was picked for its size, so it does not count."""
    readings: list[Reading] = []
    for factor in FRESH:
        if (reading := line.at(first.step * factor)) is not None:
            readings.append(reading)
            slope = reading.residual / reading.step
            if min(first.score, reading.score) > 5 * GROSS and confirms(first, slope) and abs(slope) > 2 * allowed:
                return Repeated(slope, reading.sigma / reading.step, reading)
        if len(readings) >= 2:
            mean = _mean(line, readings)
            if abs(mean.gap) - allowed > SIGMAS * mean.sigma * CAUTION.get(len(readings), 1.0):
                return mean
            if abs(mean.gap) - allowed < (SIGMAS * math.sqrt(len(readings) / len(FRESH)) - 1.5) * mean.sigma:
                return None  # the remaining readings could not get it there
    return None
