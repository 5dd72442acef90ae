"""A document as plain text that fits one screen."""

from collections.abc import Sequence

from .document import Document, Plot, Rows, Table, visible

MOST_LINES = 25  # a classic terminal's height
MOST_CHARACTERS = 400  # of a headline or a row's text: room for three sentences
MOST_IN_CELL = 120  # of a table's cell, which widens its whole column
MOST_ALIGNED = 16  # a longer label overhangs, and does not push the other rows' text aside
LEAST_SHOWN = 5  # lines that a block needs to say anything: a gap, a title, a header, a row and the count of the rest
INDENT, GAP = "  ", "   "


def _clipped(text: str, most: int = MOST_CHARACTERS) -> str:
    """Both ends are kept, since a path ends in its most telling part."""
    if len(text) > 2 * most:  # the middle is never shown, so it need not be escaped
        text = text[:most] + text[-most:]
    text = visible(text)
    return text if len(text) <= most else f"{text[: most // 2]} … {text[3 - most // 2 :]}"


def _heading(block: Rows | Table) -> int:
    """The lines that come before a block's rows, the gap above it included."""
    return 1 + (bool(block.title) + bool(block.header) if isinstance(block, Table) else 0)


def _shares(wanted: Sequence[int], room: int) -> list[int]:
    """Short blocks get all they want, and long ones split the rest evenly."""
    shares = [0] * len(wanted)
    for done, i in enumerate(sorted(range(len(wanted)), key=lambda i: (wanted[i], -i))):
        shares[i] = min(wanted[i], room // (len(wanted) - done))
        room -= shares[i]
    return shares


def _columns(rows: Sequence[Sequence[str]]) -> list[str]:
    cells = [[_clipped(cell, MOST_IN_CELL) for cell in row] for row in rows]
    widths = [max(len(row[i]) for row in cells if i < len(row)) for i in range(max(map(len, cells), default=0))]
    return [GAP.join(map(str.ljust, row, widths)) for row in cells]


def _lines(block: Rows | Table, share: int, width: int) -> list[str]:
    room = share - _heading(block)
    shown = len(block.rows) if len(block.rows) <= room else room - 1
    if isinstance(block, Rows):
        lines = [_clipped(label).ljust(width) + GAP + _clipped(text) for label, text in block.rows[:shown]]
    else:
        lines = [_clipped(block.title)] * bool(block.title)
        lines += _columns([block.header] * bool(block.header) + list(block.rows[:shown]))
    if shown < len(block.rows):
        lines.append(f"… and {len(block.rows) - shown:,} more")
    return ["", *((INDENT + line).rstrip() for line in lines)]


def render(document: Document) -> str:
    """At most `MOST_LINES` lines, whatever the document holds."""
    blocks = [b for b in document.blocks if not isinstance(b, Plot) and not b.page_only and b.rows]
    wanted = [_heading(block) + len(block.rows) for block in blocks]
    kept, room = len(blocks), MOST_LINES - 1
    while sum(min(lines, LEAST_SHOWN) for lines in wanted[:kept]) > room:
        kept, room = kept - 1, MOST_LINES - 2
    labels = [len(_clipped(label)) for block in blocks[:kept] if isinstance(block, Rows) for label, _ in block.rows]
    width = max((length for length in labels if length <= MOST_ALIGNED), default=0)
    verdict = "" if document.verdict is None else f"{document.verdict.upper()}  "
    lines = [verdict + _clipped(document.headline)]
    for block, share in zip(blocks, _shares(wanted[:kept], room), strict=False):
        lines += _lines(block, share, width)
    if kept < len(blocks):
        lines.append(f"{INDENT}… and {len(blocks) - kept:,} more sections, which to_html() shows")
    return "\n".join(lines)
