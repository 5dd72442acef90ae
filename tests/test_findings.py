"""What docs/findings.md says of the frameworks is so, by mpmath."""

from pathlib import Path

import pytest

from benchmarks.findings import ENTRIES, Entry, claimed_slope, is_confirmed, named, true_slope

PAGE = Path(__file__).parents[1] / "docs" / "findings.md"
ALL = [(framework, entry) for framework, entries in ENTRIES.items() for entry in entries]


@pytest.mark.parametrize(("framework", "entry"), ALL, ids=[entry.expression for _, entry in ALL])
def test_each_finding_is_confirmed(framework, entry):
    assert is_confirmed(claimed_slope(framework, entry), true_slope(entry))


def test_the_page_lists_these_findings_and_no_others():
    rows = [line for line in PAGE.read_text(encoding="utf-8").splitlines() if "| ∂" in line]
    assert [row.rsplit("|", 3)[0] + "|" for row in rows] == [named(entry) for _, entry in ALL]


@pytest.mark.parametrize(("framework", "expression"), [("torch", "torch.asinh(x * y)"), ("jax", "jnp.asinh(x * y)")])
def test_a_right_gradient_is_not_confirmed_as_wrong(framework, expression):
    entry = Entry(expression, "asinh(x * y)", (2, 3), "xy")
    assert not is_confirmed(claimed_slope(framework, entry), true_slope(entry))
