"""A call's inputs as plain data, and their file: a NumPy .npz archive with one JSON manifest, and no pickle."""

import json
import os
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from ..adapters.storage import Layout
from .json import NewerFormat, decoded, encoded, require_version

VERSION = 1
MANIFEST = "manifest"
WHAT = "a saved gradvet failure"
# What zipfile and NumPy raise at an archive whose bytes have been changed. RuntimeError covers "encrypted" entries.
DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    KeyError,
    RuntimeError,
    TokenError,
    SyntaxError,
    MemoryError,
)


@dataclass(frozen=True)
class Snapshot:
    """Values are trees of JSON, written by calls/packing.py. They refer to `arrays` and `layouts` by position."""

    function: str  # as `module:name`, for people only: it is never imported
    args: Any
    kwargs: Any
    options: dict[str, Any]
    state: dict[str, Any]  # by path: what lives inside f and other objects that the file cannot hold
    random: dict[str, Any]  # by framework: the state of its global generator
    layouts: list[Layout]
    arrays: list[Any] = field(default_factory=list, metadata={"json": False}, compare=False, repr=False)


def write(snapshot: Snapshot, report: str, path: str | os.PathLike[str]) -> Path:
    """`report` is the failure's JSON, kept for people and other tools to read."""
    path = Path(path).expanduser()
    manifest = json.dumps({"version": VERSION, "report": json.loads(report)} | encoded(snapshot), allow_nan=False)
    members = {f"array{i}": array for i, array in enumerate(snapshot.arrays)}
    members[MANIFEST] = np.frombuffer(manifest.encode(), np.uint8)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:  # given a name, NumPy would add its own suffix
        np.savez(file, **members)
    return path


def _member(archive: zipfile.ZipFile, name: str) -> Any:
    with archive.open(f"{name}.npy") as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        if member.read(1):  # reading to the end is also what compares the checksum
            raise ValueError(f"{name} is longer than its header says")
    return array


def read(path: str | os.PathLike[str]) -> Snapshot:
    """Raises ValueError if the file is damaged, of another sort, or from a newer gradvet."""
    with Path(path).expanduser().open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                manifest = json.loads(_member(archive, MANIFEST).tobytes())
                require_version(manifest, VERSION, WHAT)
                snapshot: Snapshot = decoded(manifest, Snapshot, MANIFEST)
                snapshot.arrays.extend(_member(archive, f"array{i}") for i in range(len(snapshot.layouts)))
        except NewerFormat as error:
            raise ValueError(f"{path}: {error}") from None
        except (ValueError, TypeError, *DAMAGE) as error:
            raise ValueError(f"{path} is damaged, or is not {WHAT}: {error}") from None
    return snapshot
