"""Results as strict JSON, and back by their type hints.

A dataclass is an object with its fields' names, and a result has its `kind` too. NaN and the infinities are the strings
"NaN", "Infinity" and "-Infinity". What JSON has no form for, such as an array, is an object with a "$type".
"""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, Field, fields, is_dataclass
from enum import Enum
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from .result import Result

VERSION = 1
TAG = "$type"
NON_FINITE = ("NaN", "Infinity", "-Infinity")


class NewerFormat(ValueError):
    """A later gradvet wrote this."""


@cache
def _stored(cls: Any) -> list[tuple[Field[Any], Any]]:
    hints = get_type_hints(cls)
    return [(field, hints[field.name]) for field in fields(cls) if field.metadata.get("json", True)]


def _is_open(hint: Any) -> bool:
    """Whether `hint` leaves it open if the string "NaN" is a number."""
    members = get_args(hint)
    either = get_origin(hint) in (Union, UnionType) and str in members and float in members
    return hint in (Any, object) or either or any(map(_is_open, members))


def _array(array: Any) -> dict[str, Any]:
    if array.dtype.kind == "V":  # bfloat16 and its kin, which NumPy alone cannot name
        array = array.astype(np.float32)
    flat = np.ascontiguousarray(array).reshape(-1)
    flat = flat.view(flat.real.dtype) if flat.dtype.kind == "c" else flat
    data = flat.astype(float).tolist() if flat.dtype.kind == "f" else flat.tolist()
    return {TAG: "array", "dtype": array.dtype.name, "shape": list(array.shape), "data": encoded(data)}


def encoded(value: Any, tagged: bool = False) -> Any:
    """`value` as plain JSON values. With `tagged`, a non-finite number is marked as a number."""
    if isinstance(value, Enum):
        return value.value
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        if math.isfinite(value):
            return float(value)
        return {TAG: "float", "value": json.dumps(value)} if tagged else json.dumps(value)
    if isinstance(value, complex):
        return {TAG: "complex", "real": encoded(value.real), "imag": encoded(value.imag)}
    if isinstance(value, np.generic):
        return encoded(float(value) if value.dtype.kind in "fV" else value.item(), tagged)
    if is_dataclass(value):
        kind: dict[str, Any] = {"kind": value.kind} if isinstance(value, Result) else {}
        cls: Any = type(value)
        return kind | {f.name: encoded(getattr(value, f.name), _is_open(hint)) for f, hint in _stored(cls)}
    if isinstance(value, Mapping):
        if all(isinstance(key, str) for key in value) and TAG not in value:
            return {encoded(key): encoded(item, tagged) for key, item in value.items()}
        return {TAG: "dict", "items": encoded(list(value.items()), tagged)}
    if isinstance(value, list | tuple):
        return [encoded(item, tagged) for item in value]
    if hasattr(value, "__array__"):
        return _array(np.asarray(value))
    raise TypeError(f"a {type(value).__name__} has no JSON form")


def dumps(result: Result) -> str:
    body = encoded(result)
    if "version" in body:
        raise TypeError(f"{type(result).__name__} has a field named version, which the format keeps for itself")
    return json.dumps({"version": VERSION} | body, allow_nan=False)


def _expect(holds: bool, data: Any, wanted: str, where: str) -> None:
    if not holds:
        raise ValueError(f"{where} should be {wanted}, not {data!r:.60}")


def _result_class(kind: Any, where: str) -> type[Result]:
    """Each kind of result lives in the module of this package that has its name."""
    name = f"{__package__}.{kind}"
    known = isinstance(kind, str) and kind.isidentifier() and find_spec(name) is not None
    members = vars(import_module(name)).values() if known else ()
    found = [c for c in members if isinstance(c, type) and issubclass(c, Result) and vars(c).get("kind") == kind]
    _expect(bool(found), kind, "a kind of result", f"{where}.kind")
    return found[0]


def _hashable(key: Any) -> Any:
    return tuple(map(_hashable, key)) if isinstance(key, list) else key


def _untagged(data: dict[str, Any], where: str) -> Any:
    if data[TAG] == "float":
        return decoded(data["value"], float, where)
    if data[TAG] == "complex":
        return complex(decoded(data["real"], float, where), decoded(data["imag"], float, where))
    _expect(data[TAG] == "array", data[TAG], "a known $type", where)
    dtype = np.dtype(data["dtype"])
    _expect(dtype.kind in "biufc", data["dtype"], "a numeric dtype", where)
    real = np.empty(0, dtype).real.dtype
    flat = decoded(data["data"], list[float] if real.kind == "f" else list[int | bool], where)
    return np.array(flat, real).view(dtype).reshape(data["shape"])


def _instance(data: Any, cls: Any, where: str) -> Any:
    """Keys that this version does not know are ignored, and fields that the file lacks take their defaults."""
    _expect(isinstance(data, dict), data, "an object", where)
    if issubclass(cls, Result):
        named = _result_class(data.get("kind"), where)
        _expect(issubclass(named, cls), named.kind, f"a {cls.__name__}", where)
        cls = named
    values = {}
    for field, hint in _stored(cls):
        if field.name not in data and field.default is MISSING and field.default_factory is MISSING:
            raise ValueError(f"{where} has no {field.name!r}")
        if field.name in data and field.init:
            values[field.name] = decoded(data[field.name], hint, f"{where}.{field.name}")
    return cls(**values)


def _member(data: Any, members: Sequence[Any], where: str) -> Any:
    """The first member of a union that fits. A whole number stays one if it may."""
    errors = []
    for member in sorted(members, key=lambda member: member not in (int, str)):
        try:
            return decoded(data, member, where)
        except ValueError as error:
            errors.append(error)
    raise errors[0]


def _mapping(data: Any, members: Sequence[Any], where: str) -> dict[Any, Any]:
    key, item = members or (Any, Any)
    _expect(isinstance(data, dict) and data.get(TAG, "dict") == "dict", data, "an object", where)
    pairs = data["items"] if TAG in data else data.items()
    return {_hashable(decoded(k, key, where)): decoded(v, item, f"{where}[{k!r}]") for k, v in pairs}


def _sequence(data: Any, origin: Any, members: Sequence[Any], where: str) -> Any:
    _expect(isinstance(data, list), data, "a list", where)
    if origin is not tuple or not members or members[-1] is ...:
        members = [members[0] if members else Any] * len(data)
    _expect(len(members) == len(data), data, f"{len(members)} long", where)
    items = [decoded(item, member, f"{where}[{i}]") for i, (item, member) in enumerate(zip(data, members, strict=True))]
    return tuple(items) if origin is tuple else items


def decoded(data: Any, hint: Any, where: str) -> Any:
    """The inverse of `encoded`, for a value of the type `hint`. Raises ValueError, naming `where`, if it is none."""
    origin, members = get_origin(hint) or hint, get_args(hint)
    if origin in (Union, UnionType):
        return _member(data, members, where)
    if origin is Literal:
        _expect(data in members, data, f"one of {members}", where)
        return data
    if isinstance(data, dict) and data.get(TAG, "dict") != "dict":
        data = _untagged(data, where)
    if origin in (Any, object):
        return decoded(data, type(data), where) if isinstance(data, list | dict) else data
    if is_dataclass(origin) or issubclass(origin, Result):
        return _instance(data, origin, where)
    if issubclass(origin, Enum):
        _expect(data in [member.value for member in origin], data, f"a {origin.__name__}", where)
        return origin(data)
    if issubclass(origin, Mapping):
        return _mapping(data, members, where)
    if issubclass(origin, Sequence) and origin is not str:
        return _sequence(data, origin, members, where)
    if origin in (float, complex) and (type(data) in (int, float) or (isinstance(data, str) and data in NON_FINITE)):
        return float(data)
    _expect(type(data) is origin, data, f"of type {origin.__name__}", where)
    return data


def require_version(data: Any, newest: int, what: str) -> None:
    version = data.get("version") if isinstance(data, dict) else None
    if type(version) is not int or version < 1:
        raise ValueError(f"this is not {what}: it has no format version")
    if version > newest:
        raise NewerFormat(f"this is {what} of format version {version}, and gradvet reads up to {newest}: upgrade it")


def from_json(text: str | bytes) -> Any:
    """The result whose `to_json()` gave `text`. Raises ValueError if the text is damaged, or from a newer gradvet."""
    if not isinstance(text, str | bytes | bytearray):
        raise TypeError(f"from_json takes JSON text, such as path.read_text(), not a {type(text).__name__}")
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"this is not a gradvet result: it is not JSON text ({error})") from None
    require_version(data, VERSION, "a gradvet result")
    try:
        return decoded(data, Result, "result")
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise ValueError(f"this gradvet result is damaged: {error}") from None
