"""Each case from a public bug report gets the verdict that its truth calls for."""

import pytest
from reported import REPORTED, false_alarms, live, reenacted  # noqa: F401  (importing a module registers its cases)

from gradvet import check

WANTED = {"right": "pass", "wrong": "fail"}


@pytest.mark.parametrize("name", REPORTED)
def test_reported_case(name, x64):
    case = REPORTED[name]
    call = case.make()
    report = check(call.f, *call.args, **call.options)
    assert report.verdict == WANTED[case.truth], f"{case.source}\n{report}"
