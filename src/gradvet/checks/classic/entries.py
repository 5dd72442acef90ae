"""The entries of one gradient beside their difference quotients, and what is known of each."""

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from ...measure.adaptive import balanced, slopes
from ...measure.cells import Host
from ...measure.columns import Columns
from ...measure.slopes import BIASED, Method, Slopes, against, cones, quotient
from ..outcome import Fault, Obstacle

CLEAR = 2.0  # error bars beyond which a disagreement is no accident of the bar's own estimate
BLUNT = 4.0  # an error bar this far below the sides of a cone comes from steps that fit inside its tip


class State(IntEnum):
    """What is known of one entry."""

    WAITING = 0
    RIGHT = 1
    WRONG = 2
    UNDECIDED = 3
    KINK = 4
    NOT_FINITE = 5  # the entry itself, as in a mask of −inf, or all the outputs that it moves


@dataclass(frozen=True)
class Tolerance:
    """The user's own rule, which replaces the measured uncertainty."""

    rtol: float
    atol: float

    def accepts(self, analytic: Host, numeric: Host) -> Host:
        gap = np.abs(analytic - numeric)
        return np.isfinite(gap) & ((gap <= self.atol) | (relative(analytic, numeric) <= self.rtol))


def relative(analytic: Host, numeric: Host) -> Host:
    """|a − n| / max(|a|, |n|), and 0 where both are 0."""
    size = np.maximum(np.abs(analytic), np.abs(numeric))
    return np.abs(analytic - numeric) / np.where(size == 0, 1.0, size)


@dataclass
class Entries:
    """The selected entries of one input. The arrays have a value for every place, NaN where none was measured.

    `numeric` is by the user's step and method. `sharp` is by central differences at the best step: faults rest on it.
    """

    selected: Host
    analytic: Host
    typical: float  # the RMS of the gradient
    state: Host = field(init=False)
    numeric: Host = field(init=False)
    uncertainty: Host = field(init=False)
    sharp: Host = field(init=False)
    blur: Host = field(init=False)  # the uncertainty of `sharp`
    rough: Host = field(init=False)  # where that is mostly not noise
    cone: Host = field(init=False)  # the slope of the sides, where a quotient's step spans the tip of a cone
    zero: bool = False  # the gradient is zero, or rounding error alone
    fault: Fault | None = None  # the first that was confirmed
    obstacle: Obstacle | None = None  # the reason for the undecided entries, if it is not their uncertainty

    def __post_init__(self) -> None:
        size = len(self.analytic)
        self.state, self.rough = np.zeros(size, np.int8), np.zeros(size, bool)
        self.numeric, self.uncertainty, self.sharp, self.blur = np.full((4, size), np.nan)
        self.cone = np.zeros(size)
        self.zero = self.typical == 0

    def those(self, *states: State) -> Host:
        wanted = np.zeros(len(State), bool)
        wanted[list(states)] = True
        return self.selected[wanted[self.state[self.selected]]]

    def size(self, places: Host) -> Host:
        """What an entry's error is relative to: a small entry of a gradient is rounded as coarsely as the rest."""
        return np.maximum(np.abs(self.analytic[places]), self.typical)

    def bound(self, places: Host) -> Host:
        """The largest error that the shown values leave possible."""
        return np.abs(self.analytic[places] - self.numeric[places]) + self.uncertainty[places]

    def numbers(self, place: int) -> tuple[float, float, float]:
        return float(self.analytic[place]), float(self.numeric[place]), float(self.uncertainty[place])

    def allowed(self, places: Host, rounding: float) -> Host:
        """What a backward pass with this relative rounding error explains."""
        return rounding * (np.abs(self.analytic[places]) + self.typical)

    def scores(self, places: Host, rounding: float) -> Host:
        """Each entry's distance from its slope, in error bars. Zero where either is not finite."""
        gap = np.abs(self.analytic[places] - self.sharp[places])
        return np.where(np.isfinite(gap) & (gap > 0), gap / (self.blur[places] + self.allowed(places, rounding)), 0.0)

    def shown(self, places: Host, resolution: float) -> Host:
        """Which are right to `resolution`. A zero gradient has no size, and has only to lie within the noise."""
        bound, blur, cone = self.bound(places), self.blur[places], self.cone[places]
        if self.zero:
            resolved = np.isfinite(bound) & ((cone == 0) | (BLUNT * blur < cone))
            return resolved & (np.abs(self.sharp[places]) <= CLEAR * (blur + self.size(places)))
        return np.isfinite(bound) & (bound <= resolution * self.size(places))

    def record(self, places: Host, shown: Slopes, sharp: Slopes) -> None:
        self.numeric[places], self.uncertainty[places] = shown.value[:, 0], shown.error[:, 0]
        self.sharp[places], self.blur[places] = sharp.value[:, 0], sharp.error[:, 0]
        self.rough[places] = (sharp.bias > BIASED * sharp.noise)[:, 0]

    def glance(self, columns: Columns, places: Host, step: float | None, method: Method, *, wary: bool) -> None:
        """One quotient each. Where it agrees with the gradient, that shows its bias to be small.

        That is not so across the tip of a cone, which a `wary` glance looks for.
        """
        steps = balanced(columns, places, 2 if method is Method.CENTRAL else 1) if step is None else places * 0 + step
        found = quotient(columns, places, steps, method)
        if wary:
            self.cone[places] = found.bias[:, 0] = cones(columns, places, steps, found, self.size(places) / BLUNT)
        self.record(places, found, found)

    def study(self, columns: Columns, places: Host, step: float | None, method: Method) -> None:
        """Measure again with adapted steps. A step that the user gave keeps its quotient, and gets an error bar."""
        shown = sharp = slopes(columns, places, Method.CENTRAL)
        if step is not None:
            shown = against(Slopes(self.numeric[places, None], *np.zeros((2, len(places), 1))), sharp)
        elif method is not Method.CENTRAL:
            shown = slopes(columns, places, method)
        self.record(places, shown, sharp)
