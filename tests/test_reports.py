"""A report's text, JSON and page."""

import json
import math
import re
import subprocess
import sys
from dataclasses import dataclass, field, replace
from html.parser import HTMLParser
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from numpy.typing import NDArray

import gradvet
from gradvet import Cause, Finding, Report, Verdict
from gradvet.checks.outcome import Obstacle
from gradvet.reports import advice
from gradvet.reports.document import Document, Plot, Rows, Table
from gradvet.reports.html import page
from gradvet.reports.json import decoded, encoded
from gradvet.reports.report import Input, PlotData
from gradvet.reports.text import render

X = np.linspace(1.0, 2.0, 6)
PICTURES = PlotData([[0.0, 0.5], [math.nan, 0.0]], [(1.0, 1.0), (0.0, 2.0)], [(1e-3, 0.5, 1e-6), (1e-2, 0.5, 1e-4)])
FAILURE = Report(
    "rms_norm",
    Verdict.FAIL,
    math.inf,
    41,
    0,
    [
        Finding(
            "args[0]",
            (4095, 17),
            0.0,
            0.8125,
            0.004,
            Cause.MISSING,
            "RMSNormBackward, called at model.py:88",
            "row 4095 is all zero",
            "its last row",
            nearby=True,
        )
    ],
    [
        Input("args[0]", "bfloat16", (4096, 3072), Verdict.FAIL),
        Input("args[1]", "bfloat16", (3072,), Verdict.PASS, 0.01),
    ],
    {"args[2]": "not in wrt"},
)

examples = settings(derandomize=True, deadline=None, max_examples=60)
words = st.text(max_size=8) | st.sampled_from(["\x1b[31m", "a\nb\r", "\u2028\x85", "\ud800", "NaN", "$type", "x" * 999])
numbers = st.none() | st.floats()
shapes = st.lists(st.integers(1, 9), max_size=3).map(tuple)
findings = st.builds(
    Finding,
    words,
    st.none() | shapes,
    numbers,
    numbers,
    numbers,
    st.sampled_from(Cause),
    words,
    words,
    words,
    hint=words,
)
inputs = st.builds(Input, words, words, shapes, st.sampled_from(Verdict), numbers, numbers, words)
reports = st.builds(
    Report,
    words,
    st.sampled_from(Verdict),
    st.floats(),
    st.integers(0),
    st.integers(0),
    st.lists(findings, max_size=5),
    st.lists(inputs, max_size=8),
    st.dictionaries(words, words, max_size=6),
    st.lists(words, max_size=30),
)


def square(x):
    return (x * x).sum()


def strict(text):
    return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def test_a_failure_reads_in_order():
    assert str(FAILURE).splitlines() == [
        "FAIL  rms_norm: the gradient of args[0] (bfloat16, 4096×3072) is wrong in its last row",
        "",
        "  args[0][4095, 17]   analytic 0   numeric 0.8125 ± 0.004",
        f"  cause       missing: row 4095 is all zero. {advice.ADVICE[Cause.MISSING]}",
        "  operator    RMSNormBackward, called at model.py:88",
        "  nearby      nearby points fail too",
        "  right       args[1], to 1%",
        "  replay      seed=0",
        "  unchecked   args[2]: not in wrt",
    ]


def test_every_cause_and_obstacle_has_advice():
    assert set(advice.ADVICE) == set(Cause) and set(advice.REASONS) == set(Obstacle)


def test_a_pass_is_short_and_lists_what_went_unchecked():
    lines = str(gradvet.check(torch.mul, torch.tensor(X), torch.tensor(X), wrt=0)).splitlines()
    assert lines[0].startswith("PASS  mul: the gradient of args[0] is right to ")
    assert lines[1:] == ["", "  unchecked   args[1]: not in wrt"]


def test_orders_and_modes_are_named():
    text = str(gradvet.check(torch.sin, torch.tensor(X), order=2, modes=("reverse", "forward")))
    assert re.fullmatch(r"PASS  sin: the gradient of args\[0\] is right to \S+, in both modes, up to order 2", text)


def test_an_inconclusive_report_says_what_would_settle_it():
    matrix = torch.tensor([[2.0, 0.5], [0.5, 3.0]], dtype=torch.float64)
    assert re.search("^INCONCLUSIVE.*domain=", str(gradvet.check(torch.linalg.cholesky, matrix)), re.DOTALL)
    assert "budget=" in str(gradvet.check(square, X, grad=2 * X, budget=0))


@pytest.mark.parametrize("cut", [lambda b: b.detach(), lambda b: b.detach() + 0 * b])
def test_a_cut_input_gets_detach_and_wrt(cut):
    text = str(gradvet.check(lambda a, b: a * cut(b), torch.tensor(X), torch.tensor(X)))
    assert "detach" in text and "wrt" in text


def test_a_small_steady_error_gets_an_rtol_that_accepts_it():
    gradient = 2 * X * (1 + 1e-4 * np.cos(7 * X))
    rtol = float(re.search(r"rtol=(\S+)", str(gradvet.check(square, X, grad=gradient)))[1])
    assert rtol <= 1e-2 and gradvet.check(square, X, grad=gradient, rtol=rtol)
    assert "rtol" not in str(gradvet.check(square, X, grad=3 * X))


def test_two_close_numbers_are_told_apart():
    report = replace(FAILURE, findings=[Finding("args[0]", (0,), 1.0000001, 1.0000002, 1e-12)])
    assert "analytic 1.0000001   numeric 1.0000002" in str(report)


def test_thousands_of_inputs_fit_with_the_first_witness_and_the_seed():
    paths = [f"args[{i}]" for i in range(3000)]
    report = replace(
        FAILURE,
        findings=[replace(FAILURE.findings[0], path=path, hint="h") for path in paths[::3]],
        inputs=[Input(p, "float32", (), list(Verdict)[(i + 1) % 3], 0.1, reason=p) for i, p in enumerate(paths)],
        unchecked={path: path for path in paths},
        notes=paths,
    )
    assert len(str(report).splitlines()) <= 25
    assert all(part in str(report) for part in ("999 more inputs fail", "args[0][4095, 17]", "seed=0"))


@examples
@given(reports)
def test_any_report_fits_prints_and_returns_from_json(report):
    lines = str(report).split("\n")
    assert len(lines) <= 25 and all(line.isprintable() for line in lines)
    text = report.to_json()
    assert strict(text)["version"] == 1
    assert gradvet.from_json(text).to_json() == text and str(gradvet.from_json(text)) == str(report)
    assert report.to_html().isascii()


@examples
@given(st.lists(st.tuples(st.booleans(), st.integers(0, 40)), max_size=15))
def test_any_document_fits(sizes):
    blocks = [Table(["a", "b"], [["1", "2"]] * n, "t") if table else Rows([("a", "b")] * n) for table, n in sizes]
    text = render(Document(None, "headline", blocks))
    assert len(text.splitlines()) <= 25
    assert ("more" in text) == (sum(n + 1 + 2 * table for table, n in sizes if n) > 24)


@pytest.mark.parametrize("key", ["<script>alert(1)</script>", "[bold]", "$\\frac{$", "\x1b[2J\n", "&amp;"])
def test_a_key_stays_text(key):
    report = gradvet.check(lambda d: d[key] * d[key].detach(), {key: torch.tensor(X)})
    assert f"args[0][{key!r}]" in str(report) and "\x1b" not in str(report)
    parsed = Page(report.to_html())
    assert f"args[0][{key!r}]" in parsed.text and "script" not in parsed.tags


def test_the_json_has_the_attributes_names():
    data = strict(FAILURE.to_json())
    assert (data["verdict"], data["resolution"], data["evaluations"]) == ("fail", "Infinity", 41)
    expected = {"path": "args[0]", "index": [4095, 17], "numeric": 0.8125, "uncertainty": 0.004, "cause": "missing"}
    assert expected.items() <= data["findings"][0].items()


def test_a_version_1_report_still_opens():
    report = gradvet.from_json((Path(__file__).parent / "stored" / "report-1.json").read_text())
    assert repr(report.findings[0].pictures) == repr(PICTURES) and report.to_json() == pictured().to_json()
    assert report.inputs == FAILURE.inputs and report.findings[0].cause is Cause.MISSING


@dataclass(frozen=True)
class Everything:
    array: NDArray[Any]
    number: complex
    either: int | float | None
    by_shape: dict[tuple[int, ...], Verdict]
    anything: Any
    left_out: object = field(default=None, metadata={"json": False})


@examples
@given(
    npst.arrays(st.sampled_from(["f2", "f4", "f8", "c8", "c16", "u8", "?"]), npst.array_shapes(min_dims=0, min_side=0))
)
def test_every_sort_of_field_returns_from_json(array):
    value = Everything(array, complex(math.inf, -0.5), 3, {(1, 2): Verdict.PASS}, {"$type": ["NaN", -math.inf]}, print)
    back = decoded(strict(json.dumps(encoded(value))), Everything, "value")
    np.testing.assert_array_equal(back.array, array, strict=True)
    assert repr(replace(back, array=None)) == repr(replace(value, array=None, left_out=None))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "version 2.*upgrade"),
        ('"version": 1,', "", "no format version"),
        ('"notes": []}', "", "not JSON"),
        ('"report"', '"os.path"', "kind of result"),
        ('"seed": 0,', "", "has no 'seed'"),
        ("[4095, 17]", '["a"]', r"findings\[0\].index"),
        ('"missing"', "[]", r"findings\[0\].cause"),
    ],
)
def test_damaged_json_is_refused(old, new, message):
    with pytest.raises(ValueError, match=message):
        gradvet.from_json(FAILURE.to_json().replace(old, new))


def matplotlib_settings():
    """Reading the backend would import pyplot."""
    return {name: matplotlib.rcParams[name] for name in matplotlib.rcParams if name != "backend"}


def pictured(pictures=PICTURES):
    return replace(FAILURE, findings=[replace(FAILURE.findings[0], pictures=pictures)])


def test_the_page_stands_alone_and_leaves_matplotlib_as_it_was():
    before = matplotlib_settings()
    html = pictured().to_html()
    parsed = Page(html)
    assert parsed.tags.count("svg") == 3 and not {"script", "link", "img"} & set(parsed.tags)
    ids = [value for name, value in parsed.attributes if name == "id"]
    links = [value for name, value in parsed.attributes if name.endswith(("href", "src"))]
    assert len(ids) == len(set(ids)) and all(link[1:] in ids or link.startswith("data:") for link in links)
    assert html == pictured().to_html() and before == matplotlib_settings()


def test_plots_take_any_numbers():
    wild = PlotData(
        [[math.inf, math.nan]], [(math.nan, 1e308), (0.0, 0.0)], [(1e-3, 0.0, 0.0), (1.0, 1e-300, math.inf)]
    )
    assert Page(pictured(wild).to_html()).tags.count("svg") == 3


def test_a_label_is_never_a_formula():
    def draw(axes):
        axes.bar(["$\\frac{$", "\0"], [1, 2], label="$\\nonsense$")
        axes.set(title="$a^^$ <script> -->", yscale="log")
        axes.legend()

    parsed = Page(page(Document(None, "", [Plot("<b>", draw)])))
    assert "svg" in parsed.tags and not {"script", "b"} & set(parsed.tags)


def test_a_notebook_keeps_its_own_styles():
    html = pictured()._repr_html_()
    rules = re.findall(r"([^{}]+)\{", "".join(re.findall(r"<style.*?>(.*?)</style>", html, re.DOTALL)))
    assert rules and all(selector.strip().startswith(".gradvet") for rule in rules for selector in rule.split(","))
    assert not {"html", "body"} & set(Page(html).tags)


def test_without_matplotlib_the_page_says_what_to_install():
    script = "import sys, gradvet; sys.modules['matplotlib'] = None; print(gradvet.from_json(input()).to_html())"
    done = subprocess.run([sys.executable, "-c", script], input=pictured().to_json(), capture_output=True, text=True)
    assert "gradvet[all]" in done.stdout and "RMSNormBackward" in done.stdout
