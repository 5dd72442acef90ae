"""Reads what people type for dtypes, arrays, ranges and lists."""

import ast
import math
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..formats import FORMATS, is_complex

KINDS = {"f": "float", "fp": "float", "bf": "bfloat", "c": "complex", "i": "int", "u": "uint"}
NICKNAMES = {"half": "float16", "float": "float32", "double": "float64", "int": "int64", "long": "int64"}
WHOLE = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = ["float16", "bfloat16", "float32", "float64", "complex64", "complex128", *WHOLE, "bool"]
ARRAY = re.compile(r"(?P<dtype>[A-Za-z_][\w.]*)\s*(?:[\[(](?P<shape>[^\[\]()]*)[\])])?\s*(?::(?P<range>.*))?", re.S)
FORM = "write it like 'f32[4,5]' or 'i64[4]:0..5'"
MOST_DIMENSIONS = 64  # NumPy's limit
ON_HOST = 128  # bytes for each entry: a check holds its input, output, probes and their differences in float64
PASSING = 16  # bytes for each entry of an array that is only drawn here, and checked on an accelerator
GIB = 2**30


def items(given: Iterable[str] | None) -> list[str]:
    """The items of a repeated option, each of which may be a list. Commas in brackets separate nothing."""
    return [item for text in given or () for item in re.findall(r"(?:[^,\s\[(]|[\[(][^\])]*[\])]?)+", text)]


def named(text: str, option: str) -> tuple[str, str]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (equals and name.isidentifier() and value):
        raise ValueError(f"{option} {text!r}: write NAME=VALUE")
    return name, value


def dtype_of(text: str) -> str | None:
    """NumPy's name for `f32`, `fp32`, `Float32` or `torch.float32`."""
    name = text.strip().lower().rpartition(".")[2]
    kind = name.rstrip("0123456789")
    name = NICKNAMES.get(name) or KINDS.get(kind, kind) + name[len(kind) :]
    return name if name in DTYPES else None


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
    """`1..40`, `8..257:8` or a list."""
    if ".." not in text:
        return [literal(item) for item in items([text])]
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


def _shape(text: str, axes: Mapping[str, Any]) -> tuple[int, ...]:
    parts = re.split(r"\s*[,×]\s*|(?<=\d)\s*[xX]\s*(?=\d)|\s+", text.strip().removesuffix(",")) if text.strip() else []
    shape: list[int] = []
    for part in parts:
        value = axes.get(part, int(part) if part.isdecimal() else literal(part))
        sizes = list(value) if part in axes and isinstance(value, tuple | list) else [value]
        if not all(type(size) is int and size >= 0 for size in sizes):
            raise ValueError(f"the shape has {part!r}, which is no {'axis and no ' * bool(axes)}size")
        shape += sizes
    if len(shape) > MOST_DIMENSIONS:
        raise ValueError(f"the shape has {len(shape)} dimensions, and the most is {MOST_DIMENSIONS}")
    return tuple(shape)


def argument(text: str, axes: Mapping[str, Any]) -> Any:
    """A `Random` array, the value of an axis, or a literal. An axis may stand for a dtype, size or bound."""
    text = text.strip()
    match = ARRAY.fullmatch(text)
    if text in axes or match is None or (match["shape"] is None and match["range"] is None and not dtype_of(text)):
        value = axes.get(text, literal(text))
        if value == text and (not text or re.search(r"[\[\]()]|\.\.", text) or dtype_of(text.split()[0])):
            raise ValueError(f"{text!r} is a malformed array: {FORM}")
        return value
    try:
        if (dtype := dtype_of(str(axes.get(match["dtype"], match["dtype"])))) is None:
            raise ValueError(f"{axes.get(match['dtype'], match['dtype'])} is no dtype: {FORM}")
        bounds = None if match["range"] is None else interval(match["range"], axes)
        return Random(dtype, _shape(match["shape"] or "", axes), bounds)
    except ValueError as error:
        raise ValueError(f"{text!r}: {error}") from None


def require_memory(arrays: Iterable[Random], device: str | None) -> None:
    """Refuses at once what would otherwise end with the system killing the process."""
    shapes = [(array.shape, math.prod(array.shape) * (1 + is_complex(array.dtype))) for array in arrays]
    need = (ON_HOST if device in (None, "cpu") else PASSING) * sum(entries for _, entries in shapes)
    have = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else math.inf
    if need > have:
        largest = max(shapes, key=lambda pair: pair[1])[0]
        raise ValueError(
            f"the shape {list(largest)} is too large for memory: the check would take about {need // GIB:,} GiB, "
            f"and this machine has {have / GIB:.0f}"
        )
