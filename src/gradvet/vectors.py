"""Arithmetic on flat vectors, written once for the host and for accelerators."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .terms import Vector

NUMPY = (np.ndarray, np.generic)
SAMPLE = 4099  # entries that stand for a large vector; a prime, so that strides seldom line up with rows


def namespace(vector: Vector) -> Any:
    if isinstance(vector, NUMPY):
        return np
    from array_api_compat import array_namespace

    return array_namespace(vector)


def host(vector: Vector) -> np.ndarray[Any, Any]:
    """The vector as a NumPy array, copied only if it lives on an accelerator."""
    if isinstance(vector, NUMPY):
        return np.asarray(vector)
    from array_api_compat import is_jax_array, to_device

    return np.asarray(vector if is_jax_array(vector) else to_device(vector, "cpu"))  # JAX has no name for the host


def beside(values: Vector, like: Vector, *, dtype: Any = None) -> Vector:
    """`values` on the device of `like`, in its dtype unless another is given."""
    if isinstance(like, np.ndarray):
        return host(values).astype(dtype or like.dtype, copy=False)
    return namespace(like).asarray(values, dtype=dtype or like.dtype, device=like.device)


def joined(parts: Sequence[Vector]) -> Vector:
    return parts[0] if len(parts) == 1 else namespace(parts[0]).concat(list(parts))


def embedded(part: Vector, span: slice, whole: Vector) -> Vector:
    """`whole` with `part` in place of `span`."""
    if part.shape == whole.shape:
        return part
    return joined([whole[: span.start], part, whole[span.stop :]])


def total(vector: Vector) -> float:
    return float(vector.sum())


def dot(a: Vector, b: Vector) -> float:
    """Summed pairwise, as BLAS is not: in float32 a running sum of like signs loses digits."""
    return total(a * b)


def peak(vector: Vector) -> float:
    """The largest magnitude, or NaN if there is one."""
    return max(float(vector.max()), -float(vector.min())) if vector.shape[0] else 0.0


def norm(vector: Vector) -> float:
    """The L2 norm, safe from overflow and underflow."""
    square = float(vector @ vector)
    if 1e-25 < square < math.inf:
        return math.sqrt(square)
    top = peak(vector)
    if not 0 < top < math.inf:
        return top
    scaled = vector / top
    return top * math.sqrt(float(scaled @ scaled))


def rms(vector: Vector) -> float:
    return norm(vector) / math.sqrt(max(vector.shape[0], 1))


def sample(vector: Vector) -> np.ndarray[Any, Any]:
    """A few thousand evenly spaced entries, on the host."""
    return host(vector[:: vector.shape[0] // SAMPLE | 1])


def indicator(mask: Vector, like: Vector) -> Vector:
    """1 where `mask` holds and 0 elsewhere, in the dtype of `like`."""
    return namespace(like).astype(mask, like.dtype)


def at_least(vector: Vector, least: float) -> Vector:
    """NumPy's `clip` is several times slower than its `maximum`; the array API's `maximum` takes no plain number."""
    return np.maximum(vector, least) if isinstance(vector, np.ndarray) else namespace(vector).clip(vector, least, None)


def at_most(vector: Vector, most: float) -> Vector:
    return np.minimum(vector, most) if isinstance(vector, np.ndarray) else namespace(vector).clip(vector, None, most)


def finite_part(vector: Vector) -> Vector:
    """Zero in place of what is not finite. It may be `vector` itself: `where` is slow, and seldom needed."""
    xp = namespace(vector)
    finite = xp.isfinite(vector)
    return vector if bool(finite.all()) else xp.where(finite, vector, 0.0)


def power_of_two(size: float) -> float:
    """The power of two just above `size`, by which one can divide without rounding."""
    return math.ldexp(1.0, min(max(math.frexp(size)[1], -1021), 1023))
