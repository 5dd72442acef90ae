"""Sweeps: which cases they try, what they shrink a failure to, and what they say of it."""

import itertools
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from verdicts import custom, off

import gradvet
from gradvet.runners.shared import shared
from gradvet.runners.shrink import shrink
from gradvet.runners.space import Axis, Space

SHAPES = {"rows": range(1, 40), "cols": range(1, 2000)}


def faulty(is_wrong):
    def backward(g, x):
        out = 2 * x * g
        if is_wrong(x):
            out[:, -1] = 0
        return out

    return custom(torch.square, backward)


def matrix(rows, cols=3, dtype=torch.float64):
    return (torch.rand(rows, cols, dtype=dtype) + 0.5,)


def searched(fails, axes, seed):
    """The search alone, with a predicate for the check."""
    space = Space(axes)
    tried = {point: fails(**space.choice(point)) for point in space.sample(200, seed)}

    def first_failing(points):
        return next((p for p in points if tried.setdefault(p, fails(**space.choice(p)))), None)

    smallest = shrink(space, [p for p in tried if tried[p]], first_failing)
    common = shared(space, [p for p in tried if tried[p]], [p for p in tried if not tried[p]])
    return tuple(space.choice(smallest).values()), common


def test_a_fault_in_a_partial_block_shrinks_to_its_smallest_shape():
    f = faulty(lambda x: x.shape[0] > 2 and x.shape[1] > 96 and x.shape[1] % 32 != 0)
    result = gradvet.sweep(f, matrix, **SHAPES, workers=1)
    assert result.verdict == "fail" and not result and not result.notes
    assert result.smallest == {"rows": 3, "cols": 97}
    assert result.shared == ["rows ≥ 3", "cols ≥ 97", "cols is no multiple of 32"]
    assert result.report.inputs[0].shape == (3, 97)
    assert result.size == 39 * 1999 and len(result.cases) < 400
    assert "rows=3, cols=97" in str(result)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    ("fails", "smallest"),
    [
        (lambda rows, cols: rows > 2 and cols > 96 and cols % 32 != 0, (3, 97)),
        (lambda rows, cols: cols > 512 and cols % 2 == 1, (1, 513)),
        (lambda rows, cols: rows > 5 and cols >= 1000 and cols % 7 == 3, (6, 1004)),
        (lambda rows, cols: rows == cols > 5, (6, 6)),
        (lambda rows, cols: rows > 16 and cols > 1 and cols % 128 == 1, (17, 129)),
        (lambda rows, cols: rows % 8 != 0 and cols > 333, (1, 334)),
        (lambda rows, cols: (rows > 30 and cols > 300) or cols > 1500, (1, 1501)),
    ],
)
def test_other_faults_shrink_whatever_the_seed(fails, smallest, seed):
    assert searched(fails, SHAPES, seed)[0] == smallest


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 30), st.integers(0, 1800), st.sampled_from([2, 8, 16, 32, 64, 128]), st.integers(0, 99))
def test_any_bound_and_block_is_found(least_rows, least_cols, block, seed):
    def fails(rows, cols):
        return rows > least_rows and cols > least_cols and cols % block != 0

    cols = next(c for c in itertools.count(least_cols + 1) if c % block)
    assert searched(fails, SHAPES, seed)[0] == (least_rows + 1, cols)


def test_a_huge_range_is_never_listed():
    smallest, common = searched(lambda n: n > 10**12 + 7, {"n": range(10**30, 0, -1)}, 0)
    assert (smallest, common) == ((10**12 + 8,), [f"n ≥ {10**12 + 8}"])


def test_samples_are_distinct_and_cover_the_boundaries():
    space = Space(SHAPES)
    choices = [space.choice(point) for point in space.sample(200, 0)]
    assert len({tuple(choice.values()) for choice in choices}) == 200
    assert {c["cols"] for c in choices} >= {1, 2, 3, 1999} | {2**k + d for k in range(2, 11) for d in (-1, 0, 1)}
    assert sorted(Space({"a": range(70), "b": "x"}).sample(10**9, 0)) == [(a, 0) for a in range(70)]


@pytest.mark.parametrize(
    ("given", "values"),
    [
        ([8, 1, 4, 4], [1, 4, 8]),
        ((n for n in (3, 2)), [2, 3]),
        (np.array([5, 2]), [2, 5]),
        ([(8, 8), (3,), (2, 2)], [(3,), (2, 2), (8, 8)]),
        (["sum", "mean"], ["sum", "mean"]),
        ("sum", ["sum"]),
        (np.float32, [np.float32]),
        (7, [7]),
    ],
)
def test_an_axis_is_any_iterable_or_one_value(given, values):
    assert list(Axis.of("a", given).values) == values


def test_a_small_space_is_tried_whole_and_a_right_gradient_passes():
    result = gradvet.sweep(torch.sin, matrix, rows=range(1, 4), dtype=[torch.float32, torch.bfloat16], workers=0)
    assert result and result.smallest is None and len(result.cases) == 6
    assert result.resolution == max(case.resolution for case in result.cases) < 0.25


def test_settings_are_named_and_survive_json():
    f = faulty(lambda x: x.dtype == torch.float32)
    result = gradvet.sweep(f, matrix, rows=[2, 5], dtype=[torch.float64, torch.float32], workers=0)
    assert result.smallest == {"rows": 2, "dtype": torch.float32} and len(result.failures) == 2
    assert result.shared == ["dtype = torch.float32"]
    assert json.loads(result.to_json())["smallest"] == {"rows": 2, "dtype": "torch.float32"}
    assert str(gradvet.from_json(result.to_json())) == str(result)
    assert "dtype=torch.float32" in result.to_html()


def test_a_parameter_of_make_args_is_an_axis_even_with_the_name_of_an_option():
    def make_args(n, order):
        return np.asarray(np.random.randn(n, 2), order=order)

    def grad(x):
        return 2 * x if x.flags.c_contiguous else x

    result = gradvet.sweep(lambda x: (x * x).sum(), make_args, n=[2, 3], order=["C", "F"], grad=grad, workers=0)
    assert result.smallest == {"n": 2, "order": "F"}


def test_the_options_of_check_reach_every_case():
    @jax.custom_jvp
    def f(x):
        return x**3

    f.defjvp(lambda xs, ts: (f(xs[0]), 3 * jax.lax.stop_gradient(xs[0]) ** 2 * ts[0]))
    axes = {"n": [3], "workers": 0}
    assert gradvet.sweep(f, lambda **choice: jnp.linspace(1, 2, choice["n"]), **axes)
    assert gradvet.sweep(f, lambda **choice: jnp.linspace(1, 2, choice["n"]), order=2, **axes).verdict == "fail"


def test_options_given_as_iterators_last_for_every_case():
    layer = torch.nn.Linear(3, 2, dtype=torch.float64)
    options = {"params": layer.parameters(), "modes": iter(["reverse"]), "workers": 0}
    result = gradvet.sweep(lambda x: x @ off(layer.weight).T, matrix, rows=[1, 2], **options)
    assert [case.status for case in result.cases] == ["fail", "fail"]


def test_a_failure_that_other_probes_do_not_repeat_is_no_alarm():
    def grad(x):
        return np.cos(x) * (1.5 if len(opened) == 1 else 1)

    def vjp(u, x):
        return u * grad(x)

    def domain(x):  # a check first projects the given point itself
        if np.array_equal(x, point) and (not opened or calls[-1] == "moved"):
            opened.append(None)
        calls.append("given" if np.array_equal(x, point) else "moved")
        return x

    point, opened, calls = np.arange(1.0, 4.0), [], []
    assert gradvet.sweep(np.sin, lambda n: point, n=1, vjp=vjp, domain=domain, workers=0)
    assert len(opened) >= 3


def test_cases_without_anything_to_check_are_skipped_and_are_no_pass():
    assert gradvet.sweep(torch.sin, lambda n: None if n == 2 else torch.rand(n), n=range(4), workers=0)
    assert gradvet.sweep(torch.sin, lambda n: None, n=range(4), workers=0).verdict == "inconclusive"


def test_an_exception_is_reported_with_its_smallest_case_unless_every_case_raises():
    result = gradvet.sweep(
        lambda x: x.view(-1, 1) if len(x) < 5 else x.view(-1, 999), matrix, rows=range(1, 9), workers=0
    )
    assert (result.verdict, result.smallest) == ("inconclusive", {"rows": 5})
    assert "RuntimeError" in str(result)
    with pytest.raises(ZeroDivisionError):
        gradvet.sweep(lambda x: 1 / 0, matrix, rows=range(1, 4), workers=0)


def test_a_spent_budget_is_no_pass():
    result = gradvet.sweep(torch.sin, matrix, rows=range(1, 9), budget=0, workers=0)
    assert result.verdict == "inconclusive" and "budget" in str(result)


def test_the_global_generators_are_as_they_were_and_cases_repeat():
    torch.manual_seed(5)
    before, made = torch.get_rng_state(), []
    for _ in range(2):
        gradvet.sweep(torch.sin, lambda n: made.append(torch.rand(n)) or made[-1], n=[3], workers=0)
    assert torch.equal(before, torch.get_rng_state()) and torch.equal(*made)


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"row": [1]}, TypeError, "did you mean rows="),
        ({"rows": [1], "cases": 5}, TypeError, "did you mean max_cases="),
        ({"cols": [1]}, TypeError, "rows"),
        ({"rows": []}, ValueError, "rows has no values"),
        ({"rows": itertools.count()}, ValueError, "give a range"),
        ({"rows": [1], "max_cases": 0}, ValueError, "max_cases"),
        ({"rows": [1], "workers": -1}, ValueError, "workers"),
        ({"rows": [1], "executor": 4}, TypeError, "executor"),
        ({"rows": [1], "modes": "sideways"}, ValueError, "modes"),
    ],
)
def test_wrong_use_names_the_cause(keywords, error, message):
    with pytest.raises(error, match=message):
        gradvet.sweep(torch.sin, matrix, **keywords)
