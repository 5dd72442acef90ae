"""Puts a check's report into words."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import compress

from ..terms import Cause, Verdict
from .advice import ADVICE
from .document import Document, Plot, Rows, Table
from .plots import plots
from .report import Finding, Input, Report

IN_FULL = 2  # findings that the text spells out: each takes up to 7 of its 25 lines
PLOTTED = 3  # findings that the page draws: each takes most of a second
LISTED = 4  # items that one line names
GROUPS = 3  # lines for each sort of remark
NEARBY = {True: "nearby points fail too", False: "nearby points pass: it is wrong only at this exact point"}


def relative(size: float) -> str:
    """A relative size: a percentage down to 0.1%."""
    return (
        f"{float(f'{100 * size:.2g}'):g}%"
        if 1e-3 <= size < 100
        else f"{size:.1e}".replace("e-0", "e-").replace(".0e", "e")
    )


def listed(items: Sequence[str], separator: str = ", ") -> str:
    rest = len(items) - LISTED
    return separator.join(items[:LISTED]) + (f" and {rest:,} more" if rest > 0 else "")


def _shape(shape: Sequence[int]) -> str:
    return "×".join(map(str, shape)) or "scalar"


def _which(item: Finding | Input) -> str:
    """Empty for the usual derivative: the first, in reverse mode."""
    return ", ".join([f"order {item.order}"] * (item.order > 1) + [f"{item.mode} mode"] * (item.mode != "reverse"))


def _named(item: Finding | Input) -> str:
    return item.path + (f" ({_which(item)})" if _which(item) else "")


def _shown(item: Input) -> str:
    if item.resolution is not None:
        return f"to {relative(item.resolution)}"
    return "" if item.bound is None else f"zero, to within {item.bound:.2g}"


def _numbers(analytic: float, numeric: float, uncertainty: float | None) -> str:
    """With enough digits to tell the two apart."""
    gap, size = abs(analytic - numeric), max(abs(analytic), abs(numeric))
    digits = min(17, max(4, 2 + math.ceil(math.log10(size / gap)))) if 0 < gap < math.inf else 4
    within = f" ± {uncertainty:.2g}" if uncertainty and not math.isnan(uncertainty) else ""
    return f"analytic {analytic + 0.0:.{digits}g}   numeric {numeric + 0.0:.{digits}g}{within}"


def _finding(finding: Finding, *, first: bool) -> list[tuple[str, str]]:
    entry = finding.path + (f"[{', '.join(map(str, finding.index))}]" if finding.index else "")
    remarks = [_which(finding), "" if first else _where(finding).strip()]
    if finding.analytic is not None and finding.numeric is not None:
        numbers = _numbers(finding.analytic, finding.numeric, finding.uncertainty)
        remarks = [numbers, "along one direction" if finding.index is None else "", *remarks]
    detail = finding.detail.strip().rstrip(".")
    told = f"{detail}{'' if detail.endswith('?') else '.'} " if detail else ""
    rows = [
        ("cause", f"{finding.cause}: {told}{'' if detail.endswith('?') else ADVICE[finding.cause]}".strip()),
        ("operator", finding.operator or ""),
        ("nearby", "" if finding.nearby is None else NEARBY[finding.nearby]),
        ("hint", finding.hint),
    ]
    return [(entry, "   ".join(filter(None, remarks)) or "is wrong"), *(row for row in rows if row[1])]


def _where(finding: Finding) -> str:
    return f" in {finding.region}" if finding.region else ""


def _failure(report: Report) -> str:
    first = report.findings[0]
    item = next((item for item in report.inputs if item.path == first.path), None)
    subject = first.path + (f" ({item.dtype}, {_shape(item.shape)})" if item else "")
    if first.cause is Cause.VALUE:
        return f"the value of {subject} is wrong{_where(first)}"
    what = "gradient" if first.mode == "reverse" else f"{first.mode}-mode derivative"
    if first.order > 1:
        what = f"order-{first.order} derivative"
    others = len({finding.path for finding in report.findings}) - 1
    more = f", and {others:,} more {'input fails' if others == 1 else 'inputs fail'}" if others else ""
    return f"the {what} of {subject} is wrong{_where(first)}{more}"


def _given(report: Report) -> list[Input]:
    """The first order's inputs. Higher orders add cotangents and tangents, which the user never gave."""
    return [item for item in report.inputs if item.order == 1]


def _scope(report: Report) -> str:
    modes, order = {item.mode for item in report.inputs}, max(item.order for item in report.inputs)
    where = ", in both modes" if len(modes) > 1 else ", in forward mode" * ("forward" in modes)
    return where + f", up to order {order}" * (order > 1)


def _headline(report: Report) -> str:
    if report.findings:
        return _failure(report)
    chosen = list(dict.fromkeys(item.path for item in _given(report) if item.verdict is report.verdict))
    chosen = chosen or [_named(item) for item in report.inputs if item.verdict is report.verdict]
    if not chosen:
        return "the check could not be finished" if report.inputs else "nothing could be checked"
    one = len(chosen) == 1
    subject = f"the gradient of {chosen[0]}" if one else f"the gradients of {len(chosen):,} inputs"
    if report.verdict is not Verdict.PASS:
        return f"{subject} could be shown neither right nor wrong"
    zero = all(item.resolution is None for item in report.inputs)
    within = f"zero, to within {report.resolution:.2g}" if zero else f"to {relative(report.resolution)}"
    return f"{subject} {'is' if one else 'are'} right{', and' if zero else ''} {within}{_scope(report)}"


def _grouped(label: str, pairs: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """One line for each remark, with the paths that it is about."""
    paths = defaultdict(list)
    for path, remark in pairs:
        paths[remark].append(path)
    rows = [(label, f"{listed(about)}: {remark}") for remark, about in paths.items()]
    if len(rows) > GROUPS:
        rows[GROUPS - 1 :] = [(label, "also " + listed([p for ps in list(paths.values())[GROUPS - 1 :] for p in ps]))]
    return rows


def _open(item: Input) -> str:
    return _named(item) + (f" (shown {_shown(item)} only)" if item.resolution and item.resolution < 1 else "")


def _right(report: Report) -> str:
    """Empty where the headline says it all."""
    right = [item for item in report.inputs if item.verdict is Verdict.PASS]
    if report and len({item.path for item in _given(report)}) <= 1:
        return ""
    failed = {finding.path for finding in report.findings}
    names = [i.path + f" (order {i.order}, {i.mode} mode)" if i.path in failed else _named(i) for i in right]
    if len(right) <= LISTED:
        return "; ".join(f"{name}, {_shown(item)}".rstrip(", ") for name, item in zip(names, right, strict=True))
    sizes = [item.resolution for item in right if item.resolution is not None]
    return listed(names) + (f", to {relative(max(sizes))} or better" if sizes else "")


def _summary(report: Report) -> list[tuple[str, str]]:
    rows = []
    if rest := report.findings[IN_FULL:]:
        rows.append(("wrong too", listed([f"{_named(finding)}, {finding.cause}" for finding in rest], "; ")))
    if right := _right(report):
        rows.append(("right", right))
    rows += _grouped("undecided", ((_open(i), i.reason) for i in report.inputs if i.verdict is Verdict.INCONCLUSIVE))
    rows += _grouped("unchecked", report.unchecked.items())
    rows += [("note", note) for note in report.notes]
    if not report:  # before the remarks, which the text may cut short
        place = sum(label in ("wrong too", "right", "undecided") for label, _ in rows)
        rows.insert(place, ("replay", f"seed={report.seed}"))
    return rows


def _inputs(report: Report) -> Table:
    rows = [
        (_named(item), item.dtype, _shape(item.shape), item.verdict.value, _shown(item), item.reason)
        for item in sorted(report.inputs, key=lambda item: item.verdict is Verdict.PASS)
    ]
    rows += [(path, "", "", "unchecked", "", reason) for path, reason in report.unchecked.items()]
    header = ("input", "dtype", "shape", "verdict", "shown", "remark")
    used = [any(column) for column in zip(*rows, strict=True)]
    cells = [list(compress(row, used)) for row in (header, *rows)]
    return Table(cells[0], cells[1:], f"Inputs, after {report.evaluations:,} evaluations", page_only=True)


def document(report: Report) -> Document:
    blocks: list[Rows | Table | Plot] = []
    summary = _summary(report)
    for place, finding in enumerate(report.findings):
        rows = _finding(finding, first=place == 0)
        if len(report.findings) == 1:
            rows, summary = rows + summary, []
        blocks.append(Rows(rows, page_only=place >= IN_FULL))
        if finding.pictures is not None and place < PLOTTED:
            shape = next((item.shape for item in report.inputs if item.path == finding.path), ())
            blocks += plots(finding.pictures, shape)
    return Document(report.verdict, f"{report.name}: {_headline(report)}", [*blocks, Rows(summary), _inputs(report)])
