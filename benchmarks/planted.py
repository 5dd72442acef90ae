"""The scoreboard's faults for arrays of NumPy and JAX."""

from collections.abc import Callable

import numpy as np

# Relative size of the subtle faults, as in `benchmarks.case`.
SUBTLE = {"float64": 1e-6, "float32": 1e-3, "float16": 2e-2, "bfloat16": 1e-1}


def corruptions(gradient, xp=np) -> dict[str, Callable]:
    """Linear corruptions of a gradient like `gradient`, by name, written with the array library `xp`.

    One that changes the gradient by less than half the subtle size is left out.
    """
    size, values = SUBTLE[gradient.dtype.name], np.asarray(gradient, np.float64)
    place = np.arange(values.size).reshape(values.shape)
    live = np.flatnonzero(values)
    typical = live[np.argsort(np.abs(values).ravel()[live])[3 * len(live) // 4]]
    faults = {
        "scale": lambda g: g * (1 + size),
        "leak": lambda g: g + size * xp.roll(g, 1),
        "element": lambda g: xp.where(place == typical, 0, g),
    }
    if values.ndim > 1:
        faults["tail"] = lambda g: xp.where(place >= values.size - values.shape[-1], 0, g)
    least = size / 2 * np.linalg.norm(values)
    return {
        name: corrupt
        for name, corrupt in faults.items()
        if np.linalg.norm(np.asarray(corrupt(gradient), np.float64) - values) > least
    }
