"""Puts a check's report into words."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import compress

from ..terms import Breach, Cause, Verdict
from .advice import TERMS, advice_for
from .document import Document, Plot, Rows, Table
from .plots import plots
from .report import Finding, Input, Report
from .words import LISTED, composed, entry, listed, number, relative

IN_FULL = 2  # findings that the text spells out: each takes up to 7 of its 25 lines
PLOTTED = 3  # findings that the page draws: each takes some tenths of a second
GROUPS = 3  # lines for each sort of remark
NEARBY = {True: "nearby points fail too", False: "nearby points pass: it is wrong only at this exact point"}


def _shape(shape: Sequence[int]) -> str:
    return "×".join(map(str, shape)) or "scalar"


def _modes(item: Finding | Input) -> str:
    return composed(item.mode, item.inner) if item.inner else f"{item.mode} mode"


def _which(item: Finding | Input) -> str:
    """Empty for the usual derivative: the first, in reverse mode."""
    usual = {item.mode, *item.inner} == {"reverse"}
    return ", ".join([f"order {item.order}"] * (item.order > 1) + [_modes(item)] * (not usual))


def _named(item: Finding | Input) -> str:
    return item.path + (f" ({_which(item)})" if _which(item) else "")


def _shown(item: Input) -> str:
    if item.resolution is not None:
        return f"to {relative(item.resolution)}"
    return "" if item.bound is None else f"zero, to within {item.bound:.2g}"


def _numbers(finding: Finding) -> list[str]:
    """With enough digits to tell the two apart."""
    analytic, numeric, uncertainty = finding.analytic, finding.numeric, finding.uncertainty
    if analytic is None or numeric is None:
        return []
    gap, size = abs(analytic - numeric), max(abs(analytic), abs(numeric))
    digits = min(17, max(4, 2 + math.ceil(math.log10(size / gap)))) if 0 < gap < math.inf else 4
    within = f" ± {uncertainty:.2g}" if uncertainty and not math.isnan(uncertainty) else ""
    return [
        f"{'f' if finding.cause is Cause.VALUE else 'analytic'} {number(analytic, digits)}",
        f"{finding.against or 'numeric'} {number(numeric, digits)}{within}",
        "along one direction" * (finding.index is None),
    ]


def _cause(finding: Finding) -> str:
    detail = finding.detail.strip().rstrip(".")
    sentence = f"{detail}." if detail else ""
    told = detail if detail.endswith("?") else f"{sentence} {advice_for(finding)}".strip()
    return f"{finding.cause}: {told}" if told else str(finding.cause)


def _finding(finding: Finding, earlier: Sequence[Finding]) -> list[tuple[str, str]]:
    remarks = [*_numbers(finding), _which(finding), _where(finding).strip() if earlier else ""]
    witness = "   ".join(filter(None, remarks)) or ("is wrong" if earlier and finding.breach is None else "")
    rows = [
        (entry(finding.path, finding.index), witness),
        ("cause", _cause(finding)),
        ("operator", finding.operator or ""),
        ("nearby", "" if finding.nearby is None else NEARBY[finding.nearby]),
        ("hint", "" if any(each.hint == finding.hint for each in earlier) else finding.hint),
    ]
    return [row for row in rows if row[1]]


def _where(finding: Finding) -> str:
    return f" in {finding.region}" if finding.region else ""


def _failure(report: Report) -> str:
    first = report.findings[0]
    item = next((item for item in report.inputs if item.path == first.path), None)
    subject = first.path + (f" ({item.dtype}, {_shape(item.shape)})" if item else "")
    if first.cause is Cause.VALUE:
        return f"the value of {subject} is wrong{_where(first)}"
    if first.breach is not None:
        code = "the backward pass" if first.mode == "reverse" else "forward mode"
        measured = first.breach is Breach.SHAPE or first.analytic is not None  # or else it is of no one input
        return f"{code} {TERMS[first.breach].broken}" + f", at {subject}" * measured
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
    within = f", and zero, to within {report.resolution:.2g}" if zero else f" to {relative(report.resolution)}"
    return f"{subject} {'is' if one else 'are'} right{within}{_scope(report)}"


def _grouped(label: str, pairs: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """One line for each remark, with the paths that it is about."""
    paths = defaultdict(list)
    for path, remark in pairs:
        paths[remark].append(path)
    rows = [(label, f"{listed(about)}: {remark}") for remark, about in paths.items()]
    if len(rows) > GROUPS:
        rest = [path for about in list(paths.values())[GROUPS - 1 :] for path in about]
        rows[GROUPS - 1 :] = [(label, f"also {listed(rest)}")]
    return rows


def _open(item: Input) -> str:
    return _named(item) + (f" (shown {_shown(item)} only)" if item.resolution and item.resolution < 1 else "")


def _right(report: Report) -> str:
    """Empty where the headline says it all."""
    right = [item for item in report.inputs if item.verdict is Verdict.PASS]
    if report and len({item.path for item in _given(report)}) <= 1:
        return ""
    failed = {finding.path for finding in report.findings}
    names = [f"{i.path} ({_modes(i)})" if i.path in failed else _named(i) for i in right]
    if len(right) <= LISTED:
        return "; ".join(f"{name}, {_shown(item)}".rstrip(", ") for name, item in zip(names, right, strict=True))
    sizes = [item.resolution for item in right if item.resolution is not None]
    return listed(names) + (f", to {relative(max(sizes))} or better" if sizes else "")


def _in_brief(finding: Finding) -> str:
    return _named(finding) if finding.cause is Cause.UNKNOWN else f"{_named(finding)}, {finding.cause}"


def _summary(report: Report) -> list[tuple[str, str]]:
    rows = []
    if rest := report.findings[IN_FULL:]:
        rows.append(("wrong too", listed([_in_brief(finding) for finding in rest], "; ")))
    if right := _right(report):
        rows.append(("right", right))
    rows += _grouped("undecided", ((_open(i), i.reason) for i in report.inputs if i.verdict is Verdict.INCONCLUSIVE))
    if not report:  # before the remarks, which the text may cut short
        rows.append(("replay", f"seed={report.seed}"))
    return rows + _grouped("unchecked", report.unchecked.items()) + [("note", note) for note in report.notes]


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
        rows = _finding(finding, report.findings[: min(place, IN_FULL)])
        if len(report.findings) == 1:
            rows, summary = rows + summary, []
        blocks.append(Rows(rows, page_only=place >= IN_FULL))
        if finding.pictures is not None and place < PLOTTED:
            shape = next((item.shape for item in report.inputs if item.path == finding.path), ())
            blocks += plots(finding.pictures, shape)
    return Document(report.verdict, f"{report.name}: {_headline(report)}", [*blocks, Rows(summary), _inputs(report)])
