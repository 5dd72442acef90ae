"""Refuses at once the shapes that would otherwise end with the system killing the process."""

import math
import os
from collections.abc import Sequence

from ...formats import FLOAT64, FORMATS, is_complex
from ...subject.subject import LARGE
from .notation import Random

# Bytes for each real entry: the peak of a check of torch.tanh, at 2 and at 20 million entries.
WITH_TWIN = 220  # up to LARGE entries, a float64 twin is checked beside the function
WIDE, NARROW = 170, 85  # beyond that: in float64, and in any other dtype
ONLY_DRAWN = 16  # of an array that is not perturbed, or is checked on an accelerator
GIB = 2**30


def _entries(array: Random) -> int:
    return math.prod(array.shape) * (2 if is_complex(array.dtype) else 1)


def needed_bytes(arrays: Sequence[Random], device: str | None) -> int:
    """About what a check of these arrays takes on the host, apart from what the function itself does."""
    checked = [array for array in arrays if array.dtype in FORMATS and device in (None, "cpu")]
    has_twin = sum(map(_entries, checked)) <= LARGE

    def per_entry(array: Random) -> int:
        if array not in checked:
            return ONLY_DRAWN
        if FORMATS[array.dtype] is FLOAT64:
            return WIDE
        return WITH_TWIN if has_twin else NARROW

    return sum(per_entry(array) * _entries(array) for array in arrays)


def require_memory(arrays: Sequence[Random], device: str | None) -> None:
    need = needed_bytes(arrays, device)
    have = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else math.inf
    if need > have:
        raise ValueError(
            f"the shape {list(max(arrays, key=_entries).shape)} is too large for memory: "
            f"the check would take about {need // GIB:,} GiB, and this machine has {have / GIB:.0f}"
        )
