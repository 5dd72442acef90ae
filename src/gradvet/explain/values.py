"""At which values of an input the error shows."""

import math

from .probes import Probes

CHANCE = 1000  # values may set the wrong entries apart by chance in one of this many orders, at most


def by_value(probes: Probes) -> str | None:
    """Such as "below 0", if the entries' own values set the wrong ones apart from the right ones."""
    gauge, wrong = probes.gauge, probes.wrong_cells()
    if gauge.cells.count < gauge.port.size or gauge.port.parts > 1:
        return None
    x = gauge.cells.inputs.reduce(gauge.subject.x[gauge.port.span])
    bad, good = x[wrong], x[probes.right_cells(wrong)]
    if not min(len(bad), len(good)) or math.comb(len(bad) + len(good), min(len(bad), len(good), 8)) < CHANCE:
        return None
    if bad.min() == bad.max() and bad[0] not in good and len(bad) > 1:
        return f"{bad[0] + 0.0:.6g}"
    for values, others, unit in ((bad, good, ""), (abs(bad), abs(good), " in size")):
        if values.max() < others.min():
            return f"below {_roundest(values.max(), others.min())}{unit}"
        if values.min() > others.max():
            return f"above {_roundest(others.max(), values.min())}{unit}"
    return None


def _roundest(low: float, high: float) -> str:
    """The number with the fewest digits between two."""
    if low <= 0 <= high:
        return "0"
    texts = (f"{(low + high) / 2:.{digits}g}" for digits in range(1, 18))
    return f"{float(next(text for text in texts if low <= float(text) <= high)):g}"
