"""Reads what people type for dtypes, arrays, ranges and lists."""

import ast
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...formats import FORMATS, is_complex, spelled_out

WHOLE = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = ["float16", "bfloat16", "float32", "float64", "complex64", "complex128", *WHOLE, "bool"]
ARRAY = re.compile(r"(?P<dtype>[A-Za-z_][\w.]*)\s*(?:[\[(](?P<shape>[^\[\]()]*)[\])])?\s*(?::(?P<range>.*))?", re.S)
FORM = "write it like 'f32[4,5]' or 'i64[4]:0..5'"
AXIS_FORM = "write an axis like n=1..40 or n=8,16,32"
MOST_DIMENSIONS = 64  # NumPy's limit
ITEM = re.compile(r"(?:[^,\s\[(]|[\[(][^\])]*[\])]?)+")  # up to a comma or a space that is outside brackets
BETWEEN_SIZES = re.compile(r"\s*[,×]\s*|(?<=\d)\s*[xX]\s*(?=\d)|\s+")  # 4,5 or 4x5 or 4 5


def items(given: Iterable[str] | None) -> list[str]:
    """The items of a repeated option, each of which may be a list. Commas in brackets separate nothing."""
    return [item for text in given or () for item in ITEM.findall(text)]


def named(text: str, option: str) -> tuple[str, str]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (equals and name.isidentifier() and value):
        raise ValueError(f"{option} {text!r}: write NAME=VALUE")
    return name, value


def dtype_of(text: str) -> str | None:
    """NumPy's name for it, if it is a dtype that an argument can have."""
    return name if (name := spelled_out(text)) in DTYPES else None


def literal(text: str) -> Any:
    """A Python literal, or else the text itself. `none` is a word, as in reduction=none."""
    text = text.strip()
    try:
        return ast.literal_eval(text.capitalize() if text.lower() in ("true", "false") else text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return float(text) if text.lower().lstrip("+-") in ("inf", "nan") else text


def interval(text: str, axes: Mapping[str, Any]) -> tuple[float, float]:
    """`LOW..HIGH`, where either may be an axis."""
    bounds = [axes.get(part.strip(), literal(part)) for part in text.split("..")]
    if "..." in text or len(bounds) != 2 or not all(type(bound) in (int, float) for bound in bounds):
        raise ValueError(f"{text.strip()!r} is no range: write LOW..HIGH")
    if not bounds[0] < bounds[1]:
        raise ValueError(f"the range {bounds[0]}..{bounds[1]} is empty: it ends before its second number")
    return bounds[0], bounds[1]


def axis(text: str) -> Any:
    """`1..40`, `8..257:8` or a list, which may stand in square brackets."""
    if ".." not in text:
        bracketed = re.fullmatch(r"\[([^\[\]]*)\]", text)
        values = [literal(item) for item in items([bracketed[1] if bracketed else text])]
        if not values:
            raise ValueError(f"--axis: {text!r} has no values: {AXIS_FORM}")
        return values
    span, _, step = text.partition(":")
    bounds = (*interval(span, {}), literal(step or "1"))
    if not all(type(number) is int for number in bounds) or bounds[2] < 1:
        raise ValueError(f"{text!r}: the range of an axis has whole numbers and a positive step; list other values")
    return range(*map(int, bounds))


@dataclass(frozen=True)
class Values:
    """An array before it is any framework's. NumPy has no bfloat16, so `dtype` may be narrower than `array`'s."""

    array: Any
    dtype: str


@dataclass(frozen=True)
class Random:
    """An array that is yet to be drawn."""

    dtype: str
    shape: tuple[int, ...]
    bounds: tuple[float, float] | None

    def __post_init__(self) -> None:
        if self.bounds is None:
            return
        low, high = self.bounds
        if self.dtype in FORMATS:
            fits = max(abs(low), abs(high)) <= FORMATS[self.dtype].most and math.isfinite(high - low)
        else:
            least, most = (0, 1) if self.dtype == "bool" else (np.iinfo(self.dtype).min, np.iinfo(self.dtype).max)
            fits = type(low) is type(high) is int and least <= low and high <= most + 1
        if not fits:
            raise ValueError(f"{self.dtype} cannot hold the range {low}..{high}")

    def drawn(self, generator: np.random.Generator) -> Values:
        if self.dtype not in FORMATS:
            return Values(generator.integers(*(self.bounds or (0, 2)), self.shape, self.dtype), self.dtype)  # type: ignore[call-overload]
        parts = [
            generator.uniform(*self.bounds, self.shape) if self.bounds else generator.standard_normal(self.shape)
            for _ in range(1 + is_complex(self.dtype))
        ]
        values = parts[0] + 1j * parts[1] if is_complex(self.dtype) else parts[0]
        return Values(np.asarray(values, "float32" if self.dtype == "bfloat16" else self.dtype), self.dtype)


def _sizes(part: str, axes: Mapping[str, Any]) -> list[int]:
    """One size, unless `part` is an axis of whole shapes."""
    value = axes.get(part, int(part) if part.isdecimal() else literal(part))
    sizes = list(value) if part in axes and isinstance(value, tuple | list) else [value]
    if all(type(size) is int and size >= 0 for size in sizes):
        return sizes
    if part in axes:
        raise ValueError(f"the axis {part} has the value {value!r}, which is no size: {AXIS_FORM}")
    raise ValueError(f"the shape has {part!r}, which is no {'axis and no size' if axes else 'size'}")


def _shape(text: str, axes: Mapping[str, Any]) -> tuple[int, ...]:
    parts = BETWEEN_SIZES.split(text.strip().removesuffix(",")) if text.strip() else []
    shape = [size for part in parts for size in _sizes(part, axes)]
    if len(shape) > MOST_DIMENSIONS:
        raise ValueError(f"the shape has {len(shape)} dimensions, and the most is {MOST_DIMENSIONS}")
    return tuple(shape)


def _not_an_array(text: str) -> Any:
    """A literal or a word. A word with brackets, a range or a dtype in front was meant for an array."""
    value = literal(text)
    if value == text and (not text or re.search(r"[\[\]()]|\.\.", text) or dtype_of(text.split()[0])):
        raise ValueError(f"{text!r} is a malformed array: {FORM}, with an --arg for each")
    return value


def argument(text: str, axes: Mapping[str, Any]) -> Any:
    """A `Random` array, the value of an axis, or a literal. An axis may stand for a dtype, size or bound."""
    text = text.strip()
    if text in axes:
        return axes[text]
    match = ARRAY.fullmatch(text)
    if match is None or (match["shape"] is None and match["range"] is None and not dtype_of(text)):
        return _not_an_array(text)
    try:
        if (dtype := dtype_of(str(axes.get(match["dtype"], match["dtype"])))) is None:
            raise ValueError(f"{axes.get(match['dtype'], match['dtype'])} is no dtype: {FORM}")
        bounds = None if match["range"] is None else interval(match["range"], axes)
        return Random(dtype, _shape(match["shape"] or "", axes), bounds)
    except ValueError as error:
        raise ValueError(f"{text!r}: {error}") from None
