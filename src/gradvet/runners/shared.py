"""Says what a sweep's failures have in common: a few conditions that hold for all of them, and rule out the passes."""

import math
from collections.abc import Callable, Iterator, Sequence
from numbers import Real

from ..reports.sweep import plain
from .space import Axis, Point, Space

MODULI = (256, 128, 64, 32, 16, 8, 4, 2)  # tile widths; "no multiple of 64" claims less than "of 32", so it is first
SHORT = 8  # the most values of a numeric axis that is taken for a list of settings, whose values can be named
CHANCE = 0.01  # the most often that a condition which has nothing to do with the fault may hold by luck

Condition = tuple[str, Callable[[Point], bool]]


def _on_axis(axis: Axis, failing: list[int]) -> Iterator[tuple[str, Callable[[int], bool]]]:
    """Conditions that hold at all of the `failing` positions, the plainest first."""
    name, values, low, high = axis.name, axis.values, failing[0], failing[-1]
    numeric = axis.whole or all(isinstance(value, Real) and not isinstance(value, bool) for value in values)
    names = [str(plain({name: values[place]})[name]) for place in failing]
    if len(failing) == 1:
        yield f"{name} = {names[0]}", lambda place: place == low
    if numeric:
        yield f"{name} ≥ {names[0]}", lambda place: place >= low
        yield f"{name} ≤ {names[-1]}", lambda place: place <= high
    if axis.whole and len(failing) > 1:
        yield from _remainders(axis, [int(values[place]) for place in failing])
    if len(failing) > 1 and (axis.size <= SHORT or not numeric):
        yield f"{name} is one of {', '.join(names)}", failing.__contains__


def _remainders(axis: Axis, sizes: list[int]) -> Iterator[tuple[str, Callable[[int], bool]]]:
    def leaves(modulus: int, remainder: int, holds: bool) -> Callable[[int], bool]:
        return lambda place: (axis.values[place] % modulus == remainder) == holds

    for modulus in MODULI:
        if all(size % modulus for size in sizes):
            yield f"{axis.name} is {'odd' if modulus == 2 else f'no multiple of {modulus}'}", leaves(modulus, 0, False)
    if (period := math.gcd(*(size - sizes[0] for size in sizes))) > 1:
        left = sizes[0] % period
        told = f"% {period} = {left}" if left else f"is a multiple of {period}"
        yield f"{axis.name} {told}", leaves(period, left, True)


def _between(space: Space, i: int, j: int) -> Iterator[Condition]:
    a, b = space.axes[i], space.axes[j]
    yield f"{a.name} = {b.name}", lambda point: a.values[point[i]] == b.values[point[j]]
    yield f"{a.name} > {b.name}", lambda point: a.values[point[i]] > b.values[point[j]]


def _conditions(space: Space, failures: Sequence[Point]) -> Iterator[Condition]:
    def of_point(i: int, holds: Callable[[int], bool]) -> Callable[[Point], bool]:
        return lambda point: holds(point[i])

    for i, axis in enumerate(space.axes):
        for text, holds in _on_axis(axis, sorted({point[i] for point in failures})):
            yield text, of_point(i, holds)
    whole = [i for i, axis in enumerate(space.axes) if axis.whole]
    relations = (relation for i in whole for j in whole if i != j for relation in _between(space, i, j))
    yield from (relation for relation in relations if all(map(relation[1], failures)))


def _luck(failures: int, unexplained: int, own: int) -> float:
    """The chance that failures dealt at random miss the `own` passes, which one condition alone rules out."""
    return math.comb(failures + unexplained, failures) / math.comb(failures + unexplained + own, failures)


def shared(space: Space, failures: Sequence[Point], passes: Sequence[Point]) -> list[str]:
    """A greedy cover of the passes. Unless every point was tried, a condition that could be luck is left out."""
    excluded = {text: {p for p in passes if not holds(p)} for text, holds in _conditions(space, failures)}
    chosen: list[str] = []
    left = set(passes)
    while left and excluded:
        best = max(excluded, key=lambda text: len(excluded[text] & left))
        if not excluded[best] & left:
            break
        chosen.append(best)
        left -= excluded[best]
    sampled = len(failures) + len(passes) < space.size
    for text in list(chosen):
        own = len(excluded[text].difference(*(excluded[other] for other in chosen if other != text)))
        if not own or (sampled and left and _luck(len(failures), len(left), own) > CHANCE):
            chosen.remove(text)
    return [text for text in excluded if text in chosen]
