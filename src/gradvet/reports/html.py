"""Documents as one self-contained page: no script, and nothing fetched."""

from collections.abc import Sequence
from html import escape
from itertools import groupby

from ..extras import MissingExtra
from .document import Document, Plot, Rows, Table, visible
from .svg import svg

# Every rule is under .gradvet, so that a notebook around it is left alone.
STYLE = """
.gradvet{--tone:#57606a;box-sizing:border-box;max-width:1160px;margin:0 auto 16px;padding:18px 22px;background:#fff;
color:#1f2328;border:1px solid #d0d7de;border-left:5px solid var(--tone);border-radius:8px;text-align:left;
font:14px/1.5 system-ui,sans-serif;overflow-wrap:anywhere}
.gradvet.gradvet-pass{--tone:#1a7f37}
.gradvet.gradvet-fail{--tone:#cf222e}
.gradvet.gradvet-inconclusive{--tone:#9a6700}
.gradvet summary{cursor:pointer;font-size:17px;font-weight:600}
.gradvet summary small{display:block;font:12px/1.8 ui-monospace,monospace;color:#57606a}
.gradvet .gradvet-verdict{margin-right:10px;padding:3px 9px;border-radius:5px;background:var(--tone);color:#fff;
font-size:12px;letter-spacing:.05em;vertical-align:2px}
.gradvet dl{display:grid;grid-template-columns:fit-content(35%) 1fr;gap:4px 20px;margin:16px 0 0;padding-top:14px;
border-top:1px solid #eaeef2}
.gradvet dt{float:none;width:auto;min-width:9em;font:13px/21px ui-monospace,monospace;color:#57606a}
.gradvet dd{float:none;width:auto;margin:0;white-space:pre-wrap}
.gradvet .gradvet-table{max-height:480px;margin-top:16px;overflow:auto}
.gradvet table{width:100%;margin:0;border-collapse:collapse;table-layout:auto;font-size:13px;color:inherit;
font-variant-numeric:tabular-nums}
.gradvet caption{caption-side:top;padding-bottom:4px;text-align:left;font-weight:600;color:inherit}
.gradvet th,.gradvet td{padding:5px 16px 5px 0;border-bottom:1px solid #eaeef2;background:#fff;text-align:left;
vertical-align:top;overflow-wrap:break-word}
.gradvet th{position:sticky;top:0;color:#57606a}
.gradvet .gradvet-plots{display:flex;flex-wrap:wrap;gap:16px;margin-top:18px}
.gradvet figure{flex:1 1 280px;max-width:500px;margin:0}
.gradvet figcaption{font-size:13px;font-weight:600}
.gradvet svg{width:100%;height:auto;stroke-linejoin:round}
"""
PAGE_STYLE = """
body{margin:0;padding:20px;background:#f6f8fa;font:14px/1.5 system-ui,sans-serif;color:#1f2328}
h1{max-width:1160px;margin:0 auto 16px;font-size:20px}
"""


def _text(text: str) -> str:
    return escape(visible(text))


def _rows(block: Rows) -> str:
    return "<dl>" + "".join(f"<dt>{_text(label)}</dt><dd>{_text(text)}</dd>" for label, text in block.rows) + "</dl>"


def _table(block: Table) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{_text(cell)}</{tag}>" for cell in cells) + "</tr>\n"

    caption = f"<caption>{_text(block.title)}</caption>" if block.title else ""
    body = "".join(row("td", cells) for cells in block.rows)
    return f'<div class="gradvet-table"><table>{caption}{row("th", block.header)}{body}</table></div>'


def _plots(plots: Sequence[Plot]) -> str:
    try:
        figures = [f"<figure><figcaption>{_text(plot.title)}</figcaption>{svg(plot)}</figure>" for plot in plots]
    except MissingExtra as missing:
        return _rows(Rows([("plots", str(missing))]))
    return f'<div class="gradvet-plots">{"".join(figures)}</div>'


def section(document: Document, source: str = "", *, folded: bool = False) -> str:
    """One document's part of a page. `source` says where it came from, such as a test's name."""
    parts = []
    for plotted, run in groupby(document.blocks, lambda block: isinstance(block, Plot)):
        blocks = list(run)
        if plotted:
            parts.append(_plots([block for block in blocks if isinstance(block, Plot)]))
        parts += [_rows(b) if isinstance(b, Rows) else _table(b) for b in blocks if not isinstance(b, Plot) and b.rows]
    verdict = document.verdict
    badge = "" if verdict is None else f'<span class="gradvet-verdict">{verdict.upper()}</span>'
    origin = f"<small>{_text(source)}</small>" if source else ""
    return (
        f'<details class="gradvet gradvet-{verdict or "plain"}"{"" if folded else " open"}>'
        f"<summary>{badge}{_text(document.headline)}{origin}</summary>\n{''.join(parts)}</details>\n"
    )


def framed(title: str, sections: Sequence[str], *, heading: bool = True) -> str:
    """A page around ready sections. It is ASCII, so that it can be written in any locale's encoding."""
    top = f"<h1>{_text(title)}</h1>" if heading else ""
    text = (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{_text(title)}</title><style>{PAGE_STYLE}{STYLE}</style></head>\n"
        f"<body>{top}{''.join(sections)}</body></html>\n"
    )
    return text.encode("ascii", "xmlcharrefreplace").decode()


def page(document: Document) -> str:
    return framed(f"gradvet: {document.headline}", [section(document)], heading=False)


def embedded(document: Document) -> str:
    """For a notebook's cell."""
    return f"<style>{STYLE}</style>{section(document)}"
