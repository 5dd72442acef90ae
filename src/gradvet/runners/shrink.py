"""Finds the smallest point that fails as a given one does.

Failure is not monotone in a size (128 passes where 127 and 129 fail), so bisection would stop short. Each move here
lists smaller points from the smallest up, and takes the first that fails.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations

from .space import Point, Space, moved

EVERY_BELOW = 256  # up to this position every smaller one is tried, so that no smaller value on that axis fails
WINDOW = 64  # beyond it, the positions just below: a period up to this cannot hide the next failure
STARTS = 3  # failures to shrink from, since faults with several causes have several smallest cases

FirstFailing = Callable[[Sequence[Point]], Point | None]


def _strides(place: int) -> list[int]:
    """Lengths of step, the longest first. Powers of two keep a size's remainders, and halves close in on a bound."""
    bits = range(place.bit_length())
    return sorted({1 << k for k in bits} | {place >> k for k in bits}, reverse=True)


def _leaps(space: Space, point: Point) -> Iterator[list[Point]]:
    for i, (axis, place) in enumerate(zip(space.axes, point, strict=True)):
        boundaries = [p for p in axis.boundaries if p < place][:EVERY_BELOW]
        yield [moved(point, {i: p}) for p in sorted({*boundaries, *(place - stride for stride in _strides(place))})]


def _steps(space: Space, point: Point) -> Iterator[list[Point]]:
    for i, place in enumerate(point):
        below = range(place) if place <= EVERY_BELOW else [*range(WINDOW), *range(place - WINDOW, place)]
        yield [moved(point, {i: p}) for p in below]


def _pairs(space: Space, point: Point) -> Iterator[list[Point]]:
    """Two sizes at once, by the same amount or the same factor: the fault may need them equal, or in proportion."""
    for (i, a), (j, b) in combinations([(i, axis) for i, axis in enumerate(space.axes) if axis.whole], 2):
        x, y = int(a.values[point[i]]), int(b.values[point[j]])
        room = min(x - int(a.values[0]), y - int(b.values[0]))
        values = [(x - d, y - d) for d in _strides(room)] + [(x // k, y // k) for k in (2, 3)]
        lower = {moved(point, {i: a.at_least(u), j: b.at_least(v)}) for u, v in values}
        yield sorted((p for p in lower if p != point and _is_within(p, point)), key=space.weight)


def _is_within(point: Point, bound: Point) -> bool:
    return all(place <= limit for place, limit in zip(point, bound, strict=True))


def _descend(space: Space, point: Point, first_failing: FirstFailing) -> Point:
    """The cheap moves come first, and again after each gain."""
    while True:
        lists = (smaller for move in (_leaps, _pairs, _steps) for smaller in move(space, point))
        found = next((p for p in map(first_failing, lists) if p is not None), None)
        if found is None:
            return point
        point = found


def shrink(space: Space, failures: Sequence[Point], first_failing: FirstFailing) -> Point:
    """`first_failing` runs the points that it must to answer, and says None once it may run no more."""
    found: list[Point] = []
    for start in sorted(failures, key=space.weight):
        if len(found) < STARTS and not any(_is_within(known, start) for known in found):
            found.append(_descend(space, start, first_failing))
    return min(found, key=space.weight)
