"""Words for a wrong factor."""

import math
from collections.abc import Iterator

from ..subject.port import Port
from ..subject.subject import Subject

NAMED = 0.06  # the most that a factor may be uncertain by and still get a name: 1/16 and 1/17 differ by this much


def _sizes(subject: Subject, port: Port) -> Iterator[tuple[int, str]]:
    """The sizes that a formula may have in it, the input's own first."""
    for each in (port, *subject.outputs, *subject.inputs):
        name = "it" if each is port else each.path
        for axis, size in reversed(list(enumerate(each.shape))):
            yield size, f"the length of axis {axis}" + ("" if each is port else f" of {name}")
        yield math.prod(each.shape), "the number of entries" + ("" if each is port else f" of {name}")


def _names(subject: Subject, port: Port, uncertainty: float) -> Iterator[tuple[float, str, str]]:
    yield 2.0, "2", ""
    yield 0.5, "1/2", ""
    sizes = [(size, f", and {size} is {what}") for size, what in _sizes(subject, port) if size > 1]
    for n, origin in sizes:
        yield n, f"{n}", origin
        yield 1 / n, f"1/{n}", origin
    for n, origin in sizes:
        yield n**0.5, f"sqrt({n})", origin
        yield n**-0.5, f"1/sqrt({n})", origin
        if uncertainty < 0.5 / n**2:  # or else any factor near 1 would pass for it
            yield n / (n - 1), f"{n}/{n - 1}", origin
            yield (n - 1) / n, f"{n - 1}/{n}", origin


def named(factor: float, uncertainty: float, subject: Subject, port: Port) -> str | None:
    """Says that the gradient is `factor` times the true one, if the factor has a name."""
    size, sign = abs(factor), "-" * (factor < 0)
    if uncertainty < NAMED * min(size, abs(size - 1)):
        for value, name, origin in _names(subject, port, uncertainty):
            if abs(size - value) <= uncertainty:
                return f"the gradient is {sign}{name} times the true one{origin}"
    return None


def unnamed(factor: float, uncertainty: float) -> str:
    """The same in the fewest digits that its uncertainty allows, and always enough to tell the factor from 1."""
    least = 1 + max(0, -math.floor(math.log10(abs(abs(factor) - 1) or 1.0)))
    texts = [f"{factor:.{digits}g}" for digits in range(least, least + 3)]
    text = next((text for text in texts if abs(float(text) - factor) <= uncertainty), texts[-1])
    return f"the gradient is {float(text):.15g} times the true one"
