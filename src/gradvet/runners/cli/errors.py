"""Puts an exception into the words of the command line."""

import re
import traceback
from pathlib import Path

from ...adapters.origins import PACKAGE, is_users
from ...extras import MissingExtra
from ...reports.words import described

KEYWORD = re.compile(
    r"(?<= )(grad|jac|vjp|jvp|wrt|domain|reference|device)=(?:\"(\w+)\")?"
)  # as the library names them


def _as_flag(keyword: re.Match[str]) -> str:
    return f"--{keyword[1]} {keyword[2] or ''}".strip()


def explained(error: BaseException) -> str:
    """gradvet's own refusals with its options as flags, and any other exception with its type and the user's line."""
    frames = traceback.extract_tb(error.__traceback__)
    if isinstance(error, MemoryError):
        return f"the inputs are too large for memory: {error}"
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, ValueError | TypeError | MissingExtra) and frames[-1].filename.startswith(PACKAGE):
        return KEYWORD.sub(_as_flag, str(error))
    theirs = [frame for frame in frames if is_users(frame.filename)]
    where = f", at {Path(theirs[-1].filename).name}:{theirs[-1].lineno}" if theirs else ""
    return f"{described(error)}{where} (--traceback shows more)"
