"""The pytest plugin. Until a check runs, it imports nothing of gradvet but its hooks."""

from argparse import ArgumentTypeError
from collections import Counter
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from .. import hooks

FIELD = "gradvet_checks"  # pytest-xdist sends a report's extra attributes along, if they are plain data
PAGE_ORDER = ("fail", "inconclusive", "pass")
SHOWN = 3  # reports under one failed test: the last, which its assertion is most likely about


def _seed(text: str) -> int:
    if not text.strip().isdecimal():
        raise ArgumentTypeError(f"must be a whole number, zero or more, not {text!r}")
    return int(text)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("gradvet", "gradient checks")
    group.addoption("--gradvet-report", metavar="FILE.html", help="collect the run's gradient checks in one page")
    group.addoption("--gradvet-seed", metavar="N", type=_seed, help="the seed of every check that gives none itself")


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(Collector(config), "gradvet-collector")


def _page_path(config: pytest.Config) -> Path | None:
    name = config.getoption("gradvet_report")
    if name is None:
        return None
    path = config.invocation_params.dir / Path(name).expanduser()
    if path.is_dir() or path.suffix == ".py" or "::" in name:  # the option took the tests to run for its value
        raise pytest.UsageError(f"--gradvet-report needs a page to write, as in --gradvet-report=out.html, not {name}")
    if any(parent.is_file() for parent in path.parents):
        raise pytest.UsageError(f"--gradvet-report: no file can be written at {path}")
    return path


def _is_ours(entry: Any) -> bool:
    return str(entry.frame.f_globals.get("__name__")).startswith("gradvet.")


def _is_theirs(raised: Any) -> bool:
    """Whether `f` raised, or gradvet named a wrong use. Anything else is gradvet's own fault, and keeps its frames."""
    return raised is None or not _is_ours(raised.traceback[-1]) or raised.errisinstance((TypeError, ValueError))


def _hide_own_frames(raised: Any) -> None:
    """pytest looks for this name among a frame's globals too."""
    for entry in filter(_is_ours, raised.traceback):
        entry.frame.f_globals["__tracebackhide__"] = _is_theirs


def _add_reports(report: Any, documents: list[Any]) -> None:
    """After `assert check(...)`, pytest would show only the two ends of the report."""
    for document in documents[-SHOWN:]:
        from ..reports.text import render

        report.longrepr.addsection("gradvet", render(document))


class Collector:
    """Hears of each result where the tests run, and counts them where the reports arrive."""

    def __init__(self, config: pytest.Config) -> None:
        self._path = _page_path(config)
        self._seed = config.getoption("gradvet_seed")
        self._is_worker = hasattr(config, "workerinput")
        self._heard: list[tuple[str, Any]] = []  # since the last report: verdicts, with the documents that may be shown
        self._checks: list[tuple[str, str, str]] = []  # the verdict, the test, and its section of the page
        self._written = ""
        self._outer_seed = hooks.seed
        hooks.seed = hooks.seed if self._seed is None else self._seed
        hooks.observers.append(self._hear)

    def pytest_unconfigure(self) -> None:
        hooks.observers.remove(self._hear)
        hooks.seed = self._outer_seed

    def _hear(self, result: Any) -> None:
        if (verdict := getattr(result, "verdict", None)) is not None:
            self._heard.append((verdict.value, result.document() if self._path or verdict != "pass" else None))

    def _taken(self, source: str) -> list[tuple[str, str, str]]:
        heard, self._heard = self._heard, []
        if self._path is None or not heard:
            return [(verdict, source, "") for verdict, _ in heard]
        from ..reports.html import section

        return [(verdict, source, section(told, source, folded=verdict == "pass")) for verdict, told in heard]

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """Checks made while modules are imported. Every worker makes them, so the first alone reports them."""
        checks = self._taken("(collection)")
        if not self._is_worker:
            self._checks += checks
        elif session.config.workerinput["workerid"] == "gw0":  # type: ignore[attr-defined]
            session.config.workeroutput[FIELD] = checks  # type: ignore[attr-defined]

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._checks += getattr(node, "workeroutput", {}).pop(FIELD, [])

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: Any) -> Generator[None, Any, None]:
        if call.excinfo is not None:
            _hide_own_frames(call.excinfo)
        report = (yield).get_result()
        told_already = call.excinfo is not None and type(call.excinfo.value).__name__ == "GradientError"
        if report.failed and not told_already and hasattr(report.longrepr, "addsection"):
            _add_reports(report, [told for verdict, told in self._heard if verdict != "pass"])
        if checks := self._taken(item.nodeid):
            setattr(report, FIELD, checks)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._checks += getattr(report, FIELD, [])

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._path is None or self._is_worker:
            return
        from ..reports.html import framed

        checks = sorted(self._checks, key=lambda check: (PAGE_ORDER.index(check[0]), check[1]))
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.write_text(framed(self._tally(), [html for *_, html in checks]), encoding="utf-8")
            self._written = f"gradvet report: {self._path}"
        except OSError as error:
            self._written = f"gradvet could not write its report: {error}"
            session.exitstatus = session.exitstatus or pytest.ExitCode.USAGE_ERROR

    def _tally(self) -> str:
        count = Counter(verdict for verdict, *_ in self._checks)
        seed = "" if self._seed is None else f" (seed {self._seed})"
        return f"gradvet: {count['pass']} passed, {count['fail']} failed, {count['inconclusive']} inconclusive{seed}"

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._checks:
            terminalreporter.write_sep("-", self._tally())
        if self._written:
            terminalreporter.write_line(self._written)
