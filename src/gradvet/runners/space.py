"""The axes of a sweep, and which of their points to try. A point is a position on each axis."""

import math
import random
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, product
from numbers import Integral, Real
from typing import Any

MOST_LISTED = 100_000  # values of an axis that is no range; an endless iterator is refused at this many
FIRST = 4  # the smallest values of an axis, which are all boundaries: 1, 2, 3 and 4
BLOCKS = (8, 16, 32, 64, 128)  # the usual tile and vector widths
# Where a sampled size comes from: the deck of boundaries, beside a multiple of a block, or else anywhere.
FROM_DECK, FROM_BLOCK = 0.5, 0.3
SQUARE = 0.05  # the share of samples in which two sizes are made equal, which hides or shows a transpose
REPEATS = 1000  # draws in a row that were all seen before, after which sampling gives up

Point = tuple[int, ...]


def moved(point: Point, places: Mapping[int, int]) -> Point:
    return tuple(places.get(i, place) for i, place in enumerate(point))


def _is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _ordered(values: list[Any]) -> list[Any]:
    """Numbers by value and shapes by size. Anything else stays as given: the first counts as the smallest."""
    if all(isinstance(value, Real) and not isinstance(value, bool) for value in values):
        return sorted(dict.fromkeys(values))
    if all(isinstance(value, tuple | list) and all(map(_is_whole, value)) for value in values):
        return sorted(values, key=lambda shape: (math.prod(map(int, shape)), len(shape)))
    return values


@dataclass(frozen=True)
class Axis:
    """`values` run from the smallest up. If they are `whole` numbers, some of them are boundaries."""

    name: str
    values: Sequence[Any]
    size: int
    whole: bool

    @classmethod
    def of(cls, name: str, given: Any) -> "Axis":
        """A string, or anything that cannot be iterated, is an axis of one value."""
        if isinstance(given, range) and given:
            rising = given if given.step > 0 else given[::-1]
            return cls(name, rising, (rising[-1] - rising[0]) // rising.step + 1, True)  # `len` stops at 2**63
        if isinstance(given, str | bytes | type) or not isinstance(given, Iterable):
            given = [given]
        values = list(islice(sorted(given, key=repr) if isinstance(given, Set) else given, MOST_LISTED + 1))
        if not values:
            raise ValueError(f"the axis {name} has no values")
        if len(values) > MOST_LISTED:
            raise ValueError(f"the axis {name} has over {MOST_LISTED:,} values: give a range, which may be of any size")
        values = _ordered(values)
        return cls(name, values, len(values), all(map(_is_whole, values)))

    def at_least(self, value: int) -> int:
        """The position of the first value that is no smaller, or the last position."""
        if isinstance(self.values, range):
            return min(max(0, -((self.values.start - value) // self.values.step)), self.size - 1)
        return min(bisect_left(self.values, value), self.size - 1)

    def around(self, value: int) -> list[int]:
        place = self.at_least(value)
        return [p for p in (place - 1, place, place + 1) if 0 <= p < self.size]

    @cached_property
    def boundaries(self) -> list[int]:
        """Both ends, and either side of 2ᵏ and 3·2ᵏ. Every value, where they are no sizes."""
        if not self.whole:
            return list(range(self.size))
        marks = [m << k for k in range(int(self.values[-1]).bit_length()) for m in (1, 3)]
        near = [place for mark in marks for place in self.around(mark)]
        return sorted({*range(min(FIRST, self.size)), self.size - 1, *near})

    def draws(self, generator: random.Random) -> Iterator[int]:
        """Endless positions. Boundaries are dealt from a deck, so that each comes up before any comes up again."""
        deck: list[int] = []
        while True:
            source = generator.random() if self.whole else 0.0
            if source < FROM_DECK:
                deck = deck or generator.sample(self.boundaries, len(self.boundaries))
                yield deck.pop()
                continue
            small = min(int((self.size + 1) ** generator.random()) - 1, self.size - 1)  # uniform in its logarithm
            place = generator.choice([small, generator.randrange(self.size)])
            if source < FROM_DECK + FROM_BLOCK:
                block = generator.choice(BLOCKS)
                multiple = -(-int(self.values[place]) // block) * block
                place = generator.choice([self.at_least(multiple), *self.around(multiple)])
            yield place


class Space:
    def __init__(self, axes: Mapping[str, Any]) -> None:
        self.axes = [Axis.of(name, given) for name, given in axes.items()]
        self.size = math.prod(axis.size for axis in self.axes)

    def choice(self, point: Point) -> dict[str, Any]:
        return {axis.name: axis.values[place] for axis, place in zip(self.axes, point, strict=True)}

    def weight(self, point: Point) -> tuple[int, Point]:
        """Sorts points from the smallest up: by the product of their sizes, then by position."""
        sizes = [max(int(a.values[p]), 1) for a, p in zip(self.axes, point, strict=True) if a.whole]
        return math.prod(sizes), point

    def sample(self, count: int, seed: int) -> Iterator[Point]:
        """`count` distinct points, or all that there are. The telling ones come first, in case a budget ends it."""
        drawn = islice(self._drawn(random.Random(seed)), min(count, self.size, 2**62))
        seen = set()
        for point in drawn:
            seen.add(point)
            yield point
        if len(seen) < min(count, self.size):
            rest = (point for point in product(*(range(axis.size) for axis in self.axes)) if point not in seen)
            yield from islice(rest, min(count, self.size) - len(seen))

    def beside(self, point: Point, count: int, seed: int) -> Iterator[Point]:
        """Up to `count` points for each axis that differ from `point` on that axis alone."""
        for i, axis in enumerate(self.axes):
            places = set(islice(axis.draws(random.Random(seed)), count))
            yield from (moved(point, {i: place}) for place in sorted(places))

    def _squared(self, point: Point, generator: random.Random) -> Point:
        whole = [i for i, axis in enumerate(self.axes) if axis.whole]
        pair = generator.sample(whole, 2) if len(whole) > 1 else []
        return moved(point, {i: self.axes[i].at_least(min(self.axes[j].values[point[j]] for j in pair)) for i in pair})

    def _drawn(self, generator: random.Random) -> Iterator[Point]:
        corners = [tuple(0 for _ in self.axes), tuple(axis.size - 1 for axis in self.axes)]
        seen, repeats = set(corners), 0
        yield from dict.fromkeys(corners)
        for point in zip(*(axis.draws(generator) for axis in self.axes), strict=False):
            point = self._squared(point, generator) if generator.random() < SQUARE else point
            repeats = repeats + 1 if point in seen else 0
            if repeats > REPEATS:
                return
            if not repeats:
                seen.add(point)
                yield point
