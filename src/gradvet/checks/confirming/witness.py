"""What it takes for a reading to count as a witness of a fault."""

from enum import Enum, auto

from ...measure.readings import Reading

SIGMAS = 6.0  # 2 in 10⁹ for normal noise, and more than one kink or jump can give
GROSS = 200  # a score at which a residual shows at steps far from the best one too
# Factors on a step that give fresh roundings: no two are in a simple ratio.
FRESH = (0.77, 1.13, 0.87, 1.27, 0.69, 0.97, 1.21, 0.83, 1.07, 0.73, 0.92, 1.33)
LONG = 0.25  # the longest step at which a function is expected to resemble its tangent
LONGEST = 256.0  # the longest at all, for a linear one
FINEST = 2.0**-10  # the shortest, in spacings of an entry's scale: only zeros and small entries can move so little
COARSEST_GRAIN = 2.0**-5  # a step that crosses a rounding in any format


class Dismissed(Enum):
    FAINT = auto()  # it does not stand out from the noise
    ACCEPTED = auto()  # it is real, but of a size that is accepted
    REFUTED = auto()  # it is the step's doing, or a kink's


def is_slopeless(reading: Reading) -> bool:
    """Whether the function's own slope does not stand out from its noise."""
    return abs(reading.numeric) <= SIGMAS * reading.sigma


def confirms(reading: Reading | None, gap: float) -> bool:
    """Whether a reading shows, by itself, about the same residual of `gap` per unit step."""
    return reading is not None and reading.score > SIGMAS and 0.8 < reading.residual / reading.step / gap < 1.25


def departs(reading: Reading | None, gap: float, share: float) -> bool:
    """Whether a reading's residual is clearly less than `gap` per unit step: at most `share` of it."""
    if reading is None:
        return False
    slope = (reading.numeric - reading.analytic) / reading.step
    blur = 3 * reading.sigma + (reading.hidden if reading.frozen else 0.0)
    return -1 < slope / gap < share and abs(slope - gap) > blur / reading.step
