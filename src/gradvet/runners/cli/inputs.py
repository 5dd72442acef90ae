"""Makes a command's arguments: drawn, typed or read from files, as arrays of one framework on one device."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ... import adapters
from ...extras import MissingExtra, needed
from ...formats import FORMATS, widest
from ...reports.snapshot import DAMAGE
from .memory import require_memory
from .notation import DTYPES, Random, Values, argument, dtype_of

IN_FILE = re.compile(r"(?P<path>.+\.(?:np[yz]|safetensors))\s*(?::(?P<name>.*))?", re.I | re.S)


def _padded(name: str) -> str:
    """Sorts a2 before a10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name)


def _safetensors(path: Path) -> dict[str, Values]:
    safetensors, found = needed("safetensors", "Reading .safetensors"), {}
    try:
        tensors = safetensors.deserialize(path.read_bytes())
    except safetensors.SafetensorError as error:
        raise ValueError(error) from None
    for name, tensor in tensors:
        if (dtype := dtype_of(tensor["dtype"])) is None:
            raise ValueError(f"{name} has the dtype {tensor['dtype']}, which cannot be checked")
        flat = np.frombuffer(tensor["data"], "<u2" if dtype == "bfloat16" else np.dtype(dtype).newbyteorder("<"))
        if dtype == "bfloat16":  # the upper half of a float32
            flat = (flat.astype(np.uint32) << 16).view(np.float32)
        found[name] = Values(flat.reshape(tensor["shape"]), dtype)
    return {name: found[name] for name in sorted(found, key=_padded)}  # the format keeps no order


def _numpy(path: Path) -> dict[str, Values]:
    with path.open("rb") as file:
        loaded = np.load(file, allow_pickle=False)
        arrays = {path.stem: loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    for name, array in arrays.items():
        if not isinstance(array, np.ndarray) or array.dtype.name not in DTYPES:
            raise ValueError(f"{name} is no array of numbers")
    return {
        name: Values(array.astype(array.dtype.name, copy=False), array.dtype.name) for name, array in arrays.items()
    }


def read(text: str) -> dict[str, Values]:
    """A file's arrays by name. Nothing in it is unpickled."""
    path = Path(text.strip()).expanduser()
    readers = {".npz": _numpy, ".npy": _numpy, ".safetensors": _safetensors}
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    if path.suffix.lower() not in readers:
        raise ValueError(f"{path} is no .npz, .npy or .safetensors file")
    try:
        arrays = readers[path.suffix.lower()](path)
    except MissingExtra:
        raise
    except (ValueError, *DAMAGE) as error:
        reason = "it holds something other than arrays of numbers" if "pickle" in str(error) else error
        raise ValueError(f"cannot read {path}: {reason}") from None
    if not arrays:
        raise ValueError(f"{path} holds no array")
    return arrays


def ordered(arrays: Mapping[str, Values], f: Callable[..., Any]) -> tuple[list[Values], dict[str, Values]]:
    """Positional and keyword arguments: by name if all names are parameters of `f`, and else in the file's order."""
    try:
        parameters = inspect.signature(getattr(getattr(f, "__self__", f), "forward", f)).parameters
    except (ValueError, TypeError):  # it is built in
        return list(arrays.values()), {}
    names = [name for name in parameters if name != "ctx"]
    if not set(arrays) <= set(names):
        if astray := [n for place, n in enumerate(arrays) if n in names and names.index(n) != place]:
            raise ValueError(
                f"--inputs: only some arrays are named after parameters: give each as --arg FILE:{astray[0]}"
            )
        return list(arrays.values()), {}
    rest, positional = dict(arrays), []
    for name in names:
        if name not in rest or parameters[name].kind is inspect.Parameter.KEYWORD_ONLY:
            break
        positional.append(rest.pop(name))
    return positional, rest


def from_file(text: str) -> Values | str:
    """The array that `text` names, if it names a file."""
    if (match := IN_FILE.fullmatch(text.strip())) is None:
        return text
    arrays, name = read(match["path"]), (match["name"] or "").strip()
    if name not in arrays and (name or len(arrays) > 1):
        wrong = f"has no array {name!r}" if name else "holds several arrays: add :NAME, or use --inputs"
        raise ValueError(f"{match['path']} {wrong}; it has {', '.join(arrays)}")
    return arrays[name] if name else next(iter(arrays.values()))


def parsed(given: Sequence[Values | str], axes: Mapping[str, Any], device: str | None) -> list[Any]:
    """Each argument as `Values`, a `Random` array or a plain value. Raises ValueError if they would not fit memory."""
    found = [argument(item, axes) if isinstance(item, str) else item for item in given]
    require_memory([item for item in found if isinstance(item, Random)], device)
    return found


def is_wide(arguments: Sequence[Any]) -> bool:
    return any(item.dtype == widest(item.dtype) for item in arguments if isinstance(item, Random | Values))


@dataclass(frozen=True)
class Maker:
    """Called with a value for each axis, it is a sweep's `make_args`. `given` holds `Values`, and text as typed."""

    given: Sequence[Values | str]
    framework: str
    device: str | None
    seed: int

    def __call__(self, /, **axes: Any) -> tuple[Any, ...]:
        generator = np.random.default_rng(self.seed)
        arguments = parsed(self.given, axes, self.device)
        drawn = [item.drawn(generator) if isinstance(item, Random) else item for item in arguments]
        return tuple(self._native(item) if isinstance(item, Values) else item for item in drawn)

    def _native(self, values: Values) -> Any:
        adapter = adapters.named(self.framework)
        array = adapter.adopt(values.array)
        if values.dtype in FORMATS and adapter.dtype(array) != values.dtype:
            try:
                array = adapter.cast(array, values.dtype)
            except TypeError:
                raise ValueError(f"{adapter.name} has no {values.dtype} arrays") from None
        return array if self.device is None else adapter.moved(array, self.device)
