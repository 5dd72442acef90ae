import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import rosen, rosen_der

import gradvet
from gradvet import check_elements

DTYPES = [torch.float64, torch.float32, torch.float16, torch.bfloat16]
X = np.random.default_rng(0).normal(size=(3, 4))


class Scaled(torch.autograd.Function):
    """The identity, with its gradient times `factor`."""

    @staticmethod
    def forward(ctx, x, factor):
        ctx.factor = factor
        return x.clone()

    @staticmethod
    def backward(ctx, cotangent):
        return cotangent * ctx.factor, None


def drawn(seed, dtype=torch.float64):
    return torch.tensor(np.random.default_rng(seed).normal(size=(4, 6))).to(dtype)


def squares(x):
    return (x**2).sum()


def off_by(errors):
    return lambda x: 2 * x + errors


RIGHT = {
    "tanh": torch.tanh,
    "softmax": lambda x: x.softmax(-1),
    "sum": lambda x: x.sin().sum(),
    "saturated": lambda x: (10 * x).tanh(),
    "dropout": torch.nn.functional.dropout,
    "hidden float32": lambda x: x.float().exp().to(x.dtype),
}
AWKWARD = {
    "relu at 0": (torch.relu, lambda x: x * (x > 0.5)),
    "tied max": (lambda x: x.amax(-1), torch.round),
    "tied median": (lambda x: x.median(-1)[0], torch.round),
    "tied sort": (lambda x: x.sort(-1)[0], torch.round),
    "on an edge": (lambda x: x**2.5, torch.relu),
    "near an edge": (torch.log, lambda x: (3 * x).exp().clamp(1e-3, 1e3)),
    "masked": (lambda x: x.softmax(-1), lambda x: x.masked_fill(x < -1, -math.inf)),
}
CASES = {name: (f, torch.clone) for name, f in RIGHT.items()} | AWKWARD


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", CASES)
def test_right_gradients_never_fail_and_pass_above_half_precision(name, dtype):
    f, prepared = CASES[name]
    for seed, method in enumerate(["central", "central", "forward", "forward" if name == "on an edge" else "backward"]):
        report = check_elements(f, prepared(drawn(seed, dtype)), seed=seed, method=method)
        assert report.verdict == "pass" or (dtype.itemsize == 2 and report.verdict == "inconclusive"), report


@pytest.mark.parametrize("dtype", DTYPES[:2])
@pytest.mark.parametrize("name", CASES)
def test_a_fault_of_two_percent_fails(name, dtype):
    f, prepared = CASES[name]
    assert check_elements(lambda x: f(Scaled.apply(x, 1.02)), prepared(drawn(0, dtype))).verdict == "fail"


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.integers(0, 2**32), st.sets(st.integers(0, 23), max_size=5), st.integers(-6, 6), st.sampled_from(DTYPES[:2]))
def test_exactly_the_wrong_entries_fail_in_any_units(seed, wrong, units, dtype):
    factor = torch.ones(24, dtype=dtype)
    factor[list(wrong)] = 1.1
    x = drawn(seed, dtype).flatten() * 10.0**units
    report = check_elements(lambda x: (Scaled.apply(x, factor) / 10.0**units).exp(), x, seed=seed)
    assert {finding.index[0] for finding in report.findings} == wrong
    assert bool(report) == (not wrong) and report.stats[0].failed == len(wrong)


def test_stats_and_findings_hold_the_users_own_gradient():
    errors = np.zeros((3, 4))
    errors[0, 1], errors[2, 3] = 0.1, -0.5
    report = check_elements(squares, X, grad=off_by(errors))
    stats = report.stats["args[0]"]
    assert stats is report.stats[0] and (stats.checked, stats.failed, stats.worst_index) == (12, 2, (2, 3))
    assert (stats.max_abs_error, stats.mean_abs_error) == pytest.approx((0.5, 0.05))
    shares = np.abs(errors) / np.maximum(np.abs(2 * X), np.abs(2 * X + errors))
    assert (stats.max_rel_error, stats.mean_rel_error) == pytest.approx((shares.max(), shares.mean()))
    assert (stats.worst_analytic, stats.worst_numeric) == pytest.approx((2 * X[2, 3] - 0.5, 2 * X[2, 3]))
    assert [finding.index for finding in report.findings] == [(2, 3), (0, 1)]
    assert (report.findings[1].analytic, report.findings[1].numeric) == pytest.approx((2 * X[0, 1] + 0.1, 2 * X[0, 1]))


def test_a_pass_has_stats_and_costs_two_evaluations_an_entry():
    x = np.linspace(-1, 2, 100)
    report = check_elements(rosen, x, grad=rosen_der)
    assert report and report.stats[0].checked == 100 and report.stats[0].max_abs_error < 1e-5
    assert report.resolution < 1e-6 and report.evaluations < 230


LARGE = np.random.default_rng(1).normal(size=300)


def test_a_large_float64_input_costs_one_evaluation_an_entry_unless_a_method_is_given():
    quick, central = (check_elements(rosen, LARGE, grad=rosen_der, method=method) for method in (None, "central"))
    assert quick and quick.resolution < 1e-5 and quick.evaluations < 340 and "that side alone" in str(quick)
    assert central and central.resolution < 1e-8 and central.evaluations > 600 and not central.notes


@pytest.mark.parametrize("wrong", [[7], [0, 150, 299], list(range(300))])
def test_one_side_lets_no_small_fault_through(wrong):
    errors = np.zeros(300)
    errors[wrong] = 1e-4
    report = check_elements(squares, LARGE, grad=off_by(errors))
    assert sorted(finding.index[0] for finding in report.findings) == wrong and report.findings[0].uncertainty < 1e-6


@pytest.mark.parametrize("seed", range(4))
def test_a_wrong_gradient_that_matches_every_forward_slope_of_a_tie_fails(seed):
    x = np.append(LARGE, [5.0, 5.0])

    def checked(share):
        return check_elements(
            lambda x: squares(x) + x.max(), x, grad=lambda x: 2 * x + share(x == x.max()), seed=seed
        ).verdict

    assert (checked(lambda top: top), checked(lambda top: top / top.sum())) == ("fail", "pass")


def test_independent_entries_are_moved_together():
    report = check_elements(torch.sin, torch.linspace(-3, 3, 5000))
    assert report and report.stats[0].checked == 5000 and report.evaluations < 60


@pytest.mark.parametrize(
    ("tolerances", "failed"),
    [({"atol": 0.02}, []), ({"atol": 1e-3}, [0, 1]), ({"rtol": 1e-3}, [0]), ({"rtol": 1e-3, "atol": 0.02}, [])],
)
def test_either_tolerance_lets_an_entry_pass(tolerances, failed):
    report = check_elements(squares, np.array([0.0, 100.0]), grad=off_by(0.01), **tolerances)
    assert sorted(finding.index[0] for finding in report.findings) == failed and bool(report) == (not failed)


def test_a_given_step_is_used_as_it_is():
    report = check_elements(
        lambda x: x**3, np.array(2.0), grad=lambda x: 3 * x**2, step=0.5, method="forward", rtol=0.1
    )
    assert report.verdict == "fail" and report.findings[0].numeric == 15.25 and "quotient explains" in str(report)


def test_a_poor_step_is_no_false_alarm_and_a_lost_one_is_refused():
    x = drawn(0, torch.float32)
    report = check_elements(lambda x: x.exp().sum(), x, step=1e-6)
    assert report.verdict == "inconclusive" and "Leave step= out" in str(report)
    with pytest.raises(ValueError, match="lost to rounding"):
        check_elements(torch.exp, x, step=1e-12)


def test_a_step_for_each_input():
    cubes, one = lambda a, b: a**3 + b**3, torch.tensor(1.0, dtype=torch.float64)
    for step in ([None, 0.1], {"args[1]": 0.1}, {1: 0.1}):
        stats = check_elements(cubes, one, one.clone(), step=step).stats
        assert (stats[0].worst_numeric, stats[1].worst_numeric) == pytest.approx((3, 3.01))


@pytest.mark.parametrize(
    ("indices", "chosen"),
    [
        (5, {(1, 1)}),
        ([0, -1, 11], {(0, 0), (2, 3)}),
        ((1, -2), {(1, 2)}),
        ([(0, 1), (-1, 0)], {(0, 1), (2, 0)}),
        ([[0, 1]], {(0, 1)}),
        ([[0, 1, 2]], {(0, 0), (0, 1), (0, 2)}),
        (np.array([[0, 1], [2, 2]]), {(0, 1), (2, 2)}),
        (torch.tensor([4]), {(1, 0)}),
        (range(2), {(0, 0), (0, 1)}),
        (np.s_[:2, 0], {(0, 0), (1, 0)}),
        (X[2, 1] == X, {(2, 1)}),
        (np.nonzero(X[2, 1] == X), {(2, 1)}),
        ({"args[0]": [7]}, {(1, 3)}),
    ],
)
def test_indices(indices, chosen):
    report = check_elements(squares, X, grad=off_by(1.0), indices=indices)
    assert {finding.index for finding in report.findings} == chosen and report.stats[0].checked == len(chosen)


def test_indices_for_each_input():
    a, b = drawn(0), drawn(1)
    assert [s.checked for s in check_elements(torch.mul, a, b, indices=[[0, 1, 2], None]).stats.values()] == [3, 24]
    assert [s.checked for s in check_elements(torch.mul, a, b, indices=[(0, 1), (1, 1)]).stats.values()] == [2, 2]
    assert check_elements(torch.mul, a, b, indices={0: [], 1: 3}).unchecked == {"args[0]": "not in indices"}


@pytest.mark.parametrize("indices", [12, -13, [(3, 0)], [(0, 0, 0)], [0.5], "first", [], {3: [0]}])
def test_bad_indices_are_refused(indices):
    with pytest.raises(ValueError, match="indices"):
        check_elements(squares, X, grad=off_by(0.0), indices=indices)


@pytest.mark.parametrize("tolerances", [{}, {"rtol": 10.0}, {"atol": math.inf}])
@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_gradient_that_is_not_finite_fails(bad, tolerances):
    report = check_elements(squares, X, grad=off_by(np.where(X[1, 2] == X, bad, 0)), **tolerances)
    assert [(finding.index, finding.cause) for finding in report.findings] == [((1, 2), "non-finite")]


@pytest.mark.parametrize("tolerances", [{}, {"rtol": 1.0}])
def test_values_that_are_not_finite_never_pass(tolerances):
    assert not check_elements(torch.log, -torch.ones(3), **tolerances)
    assert not check_elements(lambda x: x.sum() * math.nan, torch.ones(3), **tolerances)
    assert not check_elements(torch.sqrt, torch.tensor([0.0, 1.0]), **tolerances)


def test_what_cannot_be_judged_is_inconclusive():
    noisy = check_elements(lambda x: x.sin().sum() + 1e7, drawn(0, torch.float32))
    assert noisy.verdict == "inconclusive" and noisy.stats[0].undecided > 0
    for seed in range(4):
        assert "flat" in str(check_elements(lambda x: x.softmax(-1).sum(), drawn(seed, torch.float32), seed=seed))
    assert "budget" in str(spent := check_elements(torch.sin, drawn(0), budget=0)) and spent.verdict == "inconclusive"


def test_a_gradient_that_is_steep_and_unresolved_is_not_taken_for_zero():
    assert not check_elements(lambda x: Scaled.apply(x, 2.0).std(), (drawn(0) + 100).bfloat16())


@pytest.mark.parametrize("dtype", DTYPES[2:])
@pytest.mark.parametrize("f", [torch.tan, torch.lgamma, lambda x: (50 * x).sin()])
def test_poles_and_ripples_finer_than_the_dtype_are_no_false_alarm(f, dtype):
    for seed in range(6):
        assert check_elements(f, 2 * drawn(seed, dtype), seed=seed).verdict != "fail"


@pytest.mark.parametrize("rows", [2, 100])
def test_a_slope_far_finer_than_the_input_is_found(rows):
    times = np.random.default_rng(2).normal(size=3 * rows) + 1.7e9
    padded = torch.tensor(times - 1.7e9).view(rows, 3) * torch.arange(rows).sign()[:, None]
    for factor, verdict in ((1.0, "pass"), (1.01, "fail")):
        slope = factor / np.cosh(times - 1.7e9) ** 2
        assert check_elements(lambda t: np.tanh(t - 1.7e9).sum(), times, grad=slope).verdict == verdict
        normalized = check_elements(lambda x, k: torch.nn.functional.normalize(Scaled.apply(x, k)), padded, factor)
        assert normalized.verdict == verdict


def test_a_gradient_at_an_optimum_is_taken_for_zero():
    target = np.arange(4.0)
    best = np.linalg.lstsq(X.T, target)[0]

    def checked(offset):
        return check_elements(lambda w: squares(w @ X - target), best, grad=lambda w: 2 * X @ (w @ X - target) + offset)

    assert checked(0.0) and checked(1e-6).verdict == "fail"


def test_zero_gradients():
    assert check_elements(squares, torch.zeros(3)) and check_elements(lambda a, b: a.sin(), drawn(0), drawn(1))
    report = check_elements(lambda a, b: a * b.detach(), drawn(0), drawn(1))
    assert (report.stats[0].failed, report.stats[1].failed) == (0, 24) and "detach" in str(report)


def test_kinks():
    assert check_elements(torch.relu, torch.zeros(3)).resolution < 0.01
    assert check_elements(np.max, np.ones(2), grad=lambda x: (x == x.max()) / (x == x.max()).sum())
    assert check_elements(np.max, np.ones(2), grad=lambda x: (x == x.max()) * 1.0).verdict == "fail"
    outside = check_elements(lambda x: abs(x).sum(), np.array([0.0, 1.0]), grad=lambda x: np.sign(x) + 3 * (x == 0))
    assert [finding.index for finding in outside.findings] == [(0,)]


def test_a_symmetric_matrix_needs_its_domain():
    matrix = drawn(0) @ drawn(0).T
    assert "domain='symmetric'" in str(report := check_elements(torch.linalg.cholesky, matrix))
    assert report.verdict == "inconclusive" and check_elements(torch.linalg.cholesky, matrix, domain="symmetric")
    wrong = check_elements(lambda x: torch.linalg.cholesky(Scaled.apply(x, 1.01)), matrix, domain="symmetric")
    assert wrong.verdict == "fail"


def test_modules_jax_and_complex_values():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(6, 3), torch.nn.BatchNorm1d(3), torch.nn.Tanh())
    report = check_elements(model, drawn(0, torch.float32))
    assert report and report.stats["params['0.weight']"].checked == 18, report
    assert check_elements(lambda p: jax.nn.gelu(p["w"]), {"w": jnp.asarray(X)})
    z = torch.complex(drawn(0), drawn(1))
    assert check_elements(torch.exp, z) and check_elements(jnp.exp, jnp.asarray(z.numpy()))
    assert check_elements(lambda z: Scaled.apply(z, 1j), z).verdict == "fail"


def test_a_gradient_of_the_wrong_shape_fails():
    report = check_elements(squares, X, grad=lambda x: 2 * x.T)
    assert report.verdict == "fail" and report.findings[0].cause == "contract" and "shape" in str(report)


def test_every_form():
    report = check_elements(squares, X, grad=lambda x: -2 * x)
    again = gradvet.from_json(report.to_json())
    assert again == report and again.stats[0].failed == 12 and report.findings[0].cause == "sign"
    assert str(report).startswith("FAIL  squares: 12 of 12 entries failed") and "max rel" in report.to_html()


@pytest.mark.parametrize("options", [{"order": 2}, {"modes": "forward"}, {"rtol": "1e-3"}, {"atol": -1}])
def test_wrong_use_names_the_option(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        check_elements(torch.sin, drawn(0), **options)


@pytest.mark.parametrize("loss", [torch.nn.functional.l1_loss, torch.dist])
@pytest.mark.parametrize(
    ("dtype", "distance"),
    [(torch.float64, 1e-8), (torch.float64, 1e-11), (torch.float32, 1e-5), (torch.bfloat16, 0.02)],
)
def test_a_zero_gradient_does_not_pass_beside_a_sharp_optimum(loss, dtype, distance):
    target, x = drawn(0, dtype), (drawn(0) + distance * drawn(1)).to(dtype)
    assert check_elements(lambda x: loss(Scaled.apply(x, 0.0), target), x).verdict != "pass"


@pytest.mark.parametrize("loss", [torch.nn.functional.l1_loss, torch.nn.functional.mse_loss, torch.dist])
@pytest.mark.parametrize("dtype", DTYPES[:2])
def test_a_zero_gradient_passes_at_the_optimum_itself(loss, dtype):
    assert check_elements(lambda x: loss(x, drawn(0, dtype)), drawn(0, dtype))


@pytest.mark.parametrize(("factor", "verdict"), [(1.0, "pass"), (1.5, "fail")])
def test_inputs_far_from_the_scale_of_f_are_decided_in_float32(factor, verdict):
    def normalized(x):
        return torch.nn.functional.normalize(Scaled.apply(x, factor))

    def layer(x, scale):
        return x + Scaled.apply(scale, factor) * x.tanh()

    x = drawn(0, torch.float32)
    assert check_elements(layer, x, torch.full((6,), 1e-4)).verdict == verdict
    x[0] = 0
    assert check_elements(normalized, x).verdict == verdict
