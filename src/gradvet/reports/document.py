"""What a result says, apart from how it is shown. All strings are plain text: the renderers escape them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ..terms import Verdict


@dataclass(frozen=True)
class Rows:
    """Labelled lines, such as ("cause", "missing: ...")."""

    rows: Sequence[tuple[str, str]]
    page_only: bool = False


@dataclass(frozen=True)
class Table:
    """Put the most telling rows first: text shows only as many as fit."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""
    page_only: bool = False


@dataclass(frozen=True)
class Plot:
    """Shown in HTML only. `draw` gets a matplotlib Axes."""

    title: str
    draw: Callable[[Any], None]


@dataclass(frozen=True)
class Document:
    verdict: Verdict | None
    headline: str
    blocks: Sequence[Rows | Table | Plot] = ()


def visible(text: str) -> str:
    """`text` on one line, with whatever a terminal would act on or hide written as an escape."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
