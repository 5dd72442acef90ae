"""What has been measured of the rounding noise of a function's two passes, and how much of it is excused."""

from collections.abc import Mapping

from ..formats import BFLOAT16
from ..measure.precision import PRECISIONS, Precision
from ..subject.port import Port

NOISE_MARGIN = 3.0  # measured rounding excuses this many times its size in one entry
ALIGNED = 1.2  # and this many along a direction that lines up with it over many entries
HALF_NOISE = 1e-4  # relative noise in both passes from which a function is taken to compute in half precision
INHERITED = 8  # a backward pass may be this many times as noisy as the forward pass whose results it uses


class Noise:
    """All sizes are relative."""

    def __init__(self) -> None:
        self.forward = 0.0
        self.version = 0  # counts the updates, for whatever is derived from them
        self._backward: dict[Port, float] = {}
        self._random = False

    def update(self, forward: float | None, backward: Mapping[Port, float], *, random: bool) -> None:
        self.forward = self.forward if forward is None else forward
        self._backward |= backward
        self._random = random
        self.version += 1

    @property
    def is_half(self) -> bool:
        return min(self.forward, max(self._backward.values(), default=0.0)) > HALF_NOISE

    def excusable(self, standard: Precision) -> float:
        """Noise excuses only so much: beyond this, an error that the function's own differences resolve is a fault."""
        return max(standard.excusable, min(INHERITED * self.forward, PRECISIONS[BFLOAT16].excusable))

    def backward(self, port: Port, standard: Precision) -> float:
        """The gradient's rounding error, as far as it is excused. That of a random function is excused in full."""
        measured = self._backward.get(port, 0.0)
        if self._random and self.forward > standard.rounding:
            return measured
        return max(min(measured, self.excusable(standard) / ALIGNED), port.format.eps / 4)

    def explains(self, port: Port, standard: Precision) -> float:
        """The largest error of a whole gradient that is put down to rounding."""
        return max(standard.rounding, (ALIGNED + NOISE_MARGIN / port.size**0.5) * self.backward(port, standard))
