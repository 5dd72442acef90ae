"""An audit's progress on disk: one line of JSON that says which audit it is, then one for each finished entry."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..reports.audit import Entry
from ..reports.json import decoded, encoded, require_version

VERSION = 1
ADVICE = "Give --fresh to start again"


def _read(lines: list[bytes], identity: Mapping[str, Any]) -> list[Entry]:
    header = json.loads(lines[0])
    require_version(header, VERSION, "an audit's journal")
    for name, value in identity.items():
        if header.get(name) != value:
            raise ValueError(f"it is of an audit with {name} {header.get(name)}, and this one has {value}")
    return [decoded(json.loads(line), Entry, f"line {number}") for number, line in enumerate(lines[1:], 2)]


class Journal:
    """`entries` are those that an earlier run of the same audit finished. `identity` is all that they depend on."""

    def __init__(self, path: Path, identity: Mapping[str, Any]) -> None:
        self._path = path
        *lines, torn = (path.read_bytes() if path.exists() else b"").split(b"\n")
        try:
            self.entries = _read(lines, identity) if lines else []
        except (ValueError, TypeError, KeyError) as error:
            raise ValueError(f"cannot resume from {path}: {error}. {ADVICE}") from None
        if torn:  # the run was killed in the middle of a line
            with path.open("r+b") as file:
                file.truncate(path.stat().st_size - len(torn))
        if not lines:
            self._append({"version": VERSION, **identity})

    def add(self, entry: Entry) -> None:
        self.entries.append(entry)
        self._append(encoded(entry))

    def _append(self, data: Any) -> None:
        with self._path.open("ab") as file:
            file.write(json.dumps(data, allow_nan=False).encode() + b"\n")
