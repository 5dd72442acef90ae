"""Where a command's result goes: to standard output, and to the files that its options name."""

import io
import sys
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

STANDARD_OUTPUT = "-"  # as the value of --json


def _name_audit_files(given: Namespace) -> None:
    stem = f"gradvet-audit-{given.framework}"
    given.json, given.html = given.json or f"{stem}.json", given.html or f"{stem}.html"
    given.journal = given.journal or f"{stem if given.json == STANDARD_OUTPUT else given.json}.journal"


def prepare(given: Namespace) -> None:
    """Turns the names of output files into paths, and refuses bad ones before the work is done."""
    if given.command == "audit":
        _name_audit_files(given)
    writers: dict[Path, str] = {}
    for option in ("json", "html", "save", "journal"):
        name = vars(given).get(option)
        if name is None or (option == "json" and name == STANDARD_OUTPUT):
            continue
        path = Path(name).expanduser()
        if path.is_dir() or path.suffix == ".py":
            what = "a folder" if path.is_dir() else "code"
            raise ValueError(f"--{option} needs a file to write, and {path} is {what}")
        if (other := writers.setdefault(path.resolve(), option)) != option:
            raise ValueError(f"--{other} and --{option} would both write {path}")
        path.parent.mkdir(parents=True, exist_ok=True)
        setattr(given, option, path)


def deliver(result: Any, given: Namespace) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    with suppress(BrokenPipeError):  # a reader such as `head` has seen enough, which changes no verdict
        print(result.to_json() if given.json == STANDARD_OUTPUT else result, flush=True)
    forms = [(given.html, result.to_html), (given.json, result.to_json)]
    files = {path: text for path, text in forms if isinstance(path, Path)}
    for path, text in files.items():
        path.write_text(text(), encoding="utf-8")
    if vars(given).get("save") is not None and not result:
        result.save(given.save)
    if given.command == "audit":
        given.journal.unlink()
        print(f"gradvet: wrote {' and '.join(map(str, files))}", file=sys.stderr)
