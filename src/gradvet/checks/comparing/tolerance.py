"""Whether two arrays differ by more than their measured rounding explains: in one entry, a row, a column or all."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...formats import Format
from ...measure.cells import Host
from ...measure.gaps import Gap, finite, near_step
from ...measure.precision import Precision
from ...vectors import norm, rms
from ..inquiry import RTOL
from ..noise import NOISE_MARGIN
from ..twins.twin_gradient import OUTLIER

SIGMAS = 8.0  # for one entry: normal noise never reaches it, and it leaves room for noise that is itself estimated
GROUP = 16  # entries from which a row's noise averages out enough for NOISE_MARGIN
SPARE = 1.25  # on a bound: an error of that size also raises the tolerance, and the noise is measured anew
SWAY = 2.0  # crossing a kink may move a side by somewhat more than it did at the points that were tried


@dataclass(frozen=True)
class Piece:
    """One array's part of a gap. `scale` is each entry's input scale, and `beside` a size that it may cancel from."""

    span: slice
    shape: tuple[int, ...]
    format: Format
    scale: Host | float = 1.0
    beside: Host | float = 0.0


@dataclass(frozen=True)
class Measured:
    """`place` is the entry that stands out most, and `allowed` its tolerance. Sizes are in the L2 norm."""

    agrees: bool
    place: int
    allowed: float
    ulps: float
    size: float  # of the difference
    smooth: float  # of the part of it that no kink explains
    norm: float  # of the larger side
    noise: float
    bound: float  # of the smallest error that would have shown
    zero: bool  # both sides are zero, or rounding error alone


def _median(values: Host) -> float:
    """Of the positive values, or zero."""
    values = values[values > 0]
    middle = (len(values) - 1) // 2
    return float(np.partition(values, middle)[middle]) if len(values) else 0.0


def _typical(sizes: Host, scale: Host | float) -> Host | float:
    """The size of the terms that a small entry may have cancelled from. A median, so that one huge entry hides none."""
    plain = _median(sizes)
    return plain if isinstance(scale, float) else np.minimum(_median(sizes * scale) / scale, plain)


def _outstanding(error: Host, floor: Host, noise: Host, shape: tuple[int, ...]) -> Host:
    """Marks the entries of the rows, the columns or the whole array whose error is too large as a group."""
    marked = np.zeros(len(error), bool)
    width = shape[-1] if shape else 1
    for folded, axis in (((1, -1), 1), ((-1, width), 1), ((-1, width), 0)):
        if error.reshape(folded).shape[axis] >= GROUP:
            parts = [part.reshape(folded) for part in (error, floor, noise)]
            unit = np.maximum(parts[0], parts[1]).max(axis, keepdims=True)  # so that no square overflows
            found, least, random = (np.linalg.norm(part / unit, axis=axis, keepdims=True) for part in parts)
            marked |= np.broadcast_to(found > least + NOISE_MARGIN * random, parts[0].shape).reshape(-1)
    return marked


class Tolerance:
    """The finite entries of one piece of a gap. `rtol` is a relative L2 error that is accepted whatever its pattern."""

    def __init__(self, gap: Gap, piece: Piece, precision: Precision, rtol: float | None) -> None:
        self.gap, self.piece, self.precision, self.rtol = gap, piece, precision, rtol
        self.own, self.other = own, other = gap.own[piece.span], gap.other[piece.span]
        self.error = np.abs(gap.difference[piece.span])
        self.sizes = np.where(np.isfinite(own - other), np.maximum(np.abs(own), np.abs(other)), 0.0)
        self.typical = _typical(self.sizes + piece.beside, piece.scale)
        self.reach = self.sizes + piece.beside + self.typical
        self.floor = precision.rounding * (self.reach - self.typical / 2) + piece.format.least

    def _is_accepted(self) -> bool:
        """By default it must be small for each entry's size too: asinh'(1e20) = 0 adds nothing to a norm."""
        if self.rtol is not None:
            return norm(self.error) <= self.rtol * norm(self.sizes)
        weighted = norm(finite(self.error / self.reach)) <= RTOL * norm(finite(self.reach / self.reach))
        return weighted and norm(self.error) <= RTOL * norm(self.sizes)

    def _measured(self, error: Host, noise: Host, slack: Host | float) -> Measured:
        floor = np.maximum(self.floor, slack)
        each = OUTLIER * floor + SIGMAS * noise
        wrong = (error > each) | _outstanding(error, floor, noise, self.piece.shape)
        size, whole = norm(self.error), norm(self.sizes)
        agrees = self._is_accepted() or not wrong.any()
        place = int(np.argmax(finite(error / each) * (1.0 if agrees else wrong)))
        shown = norm(floor) + NOISE_MARGIN * norm(noise) if len(error) >= GROUP else norm(each)
        bound = max(SPARE * shown + SWAY * near_step(self.precision) * whole, (self.rtol or RTOL) * whole) + size
        return Measured(
            agrees, place, float(each[place]), self._ulps, size, norm(error), whole, norm(noise), bound, not whole
        )

    @cached_property
    def _ulps(self) -> float:
        format = self.piece.format
        spacing = np.ldexp(format.eps / 2, np.frexp(np.maximum(self.sizes, self.typical))[1])
        return float((self.error / np.maximum(spacing, format.least * format.eps)).max())

    def plainly(self) -> Measured:
        """With no further evaluation. In the bound, the difference itself stands for the noise."""
        found = self._measured(self.error, self.error * 0, 0.0)
        return replace(found, bound=found.bound + NOISE_MARGIN * found.size)

    def with_noise(self, *, kinks: bool, slack: Host | float = 0.0) -> Measured:
        """If the two may round to opposite sides of `kinks`, their sway excuses an error that does not last."""
        rounding, span = self.gap.rounding, self.piece.span
        noise = rounding.noise[span]
        pooled = rms(np.minimum(finite(noise / self.reach), 1.0))
        error = np.maximum(rounding.lasting[span], self.error - SWAY * rounding.sway[span]) if kinks else self.error
        found = self._measured(error, np.maximum(noise, pooled * self.reach), slack)
        sides = zip((self.own, self.other), rounding.wander, strict=True)
        unsteady = all(norm(finite(side)) <= NOISE_MARGIN * norm(wander[span]) for side, wander in sides)
        return replace(found, zero=unsteady and found.norm <= NOISE_MARGIN * found.noise)

    def mismatched(self, *, overflows: bool) -> Host:
        """Marks the entries where the sides are not finite in different ways, other than by overflowing the format."""
        own, other = self.own, self.other
        same = (own == other) | (np.isnan(own) & np.isnan(other)) | (np.isfinite(own) & np.isfinite(other))
        beyond = (np.minimum(abs(own), abs(other)) > self.piece.format.most / 2) & (np.sign(own) == np.sign(other))
        return ~same & ~beyond & (not overflows)

    @property
    def overflowed(self) -> bool:
        own, other = np.abs(self.own), np.abs(self.other)
        lesser = np.minimum(own, other)
        return bool(((np.maximum(own, other) == math.inf) & (finite(lesser) > self.piece.format.most / 2)).any())
