import pickle

import jax.numpy as jnp
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import rosen, rosen_der
from scipy.special import logsumexp, softmax

import gradvet
from gradvet import differentiate

X = np.random.default_rng(0).normal(size=24)
A = np.random.default_rng(1).normal(size=(5, 24)) / 5
TAME = {
    "rosen": (rosen, rosen_der),
    "logsumexp": (logsumexp, softmax),
    "layer": (lambda x: np.tanh(A @ x), lambda x: (1 - np.tanh(A @ x) ** 2)[:, None] * A),
    "exp": (np.exp, lambda x: np.diag(np.exp(x))),
    "cumsum": (lambda x: np.cumsum(np.sin(x)), lambda x: np.tril(np.ones((24, 24))) * np.cos(x)),
}
HARD = {
    "far from zero": (np.sin, np.cos, X * 1e6, 1e-10),
    "time stamps": (lambda t: np.tanh(t - 1.7e9), lambda t: np.cosh(t - 1.7e9) ** -2, X + 1.7e9, 1e-5),
    "small by accident": (np.exp, np.exp, X * 1e-30, 1e-10),
    "small units": (lambda x: np.sin(x * 1e6), lambda x: 1e6 * np.cos(x * 1e6), X * 1e-6, 1e-10),
    "mixed sizes": (np.log, np.reciprocal, np.exp(6 * X), 1e-9),
    "cancellation": (lambda x: (np.sin(x) + 1e6 - 1e6) / 3, lambda x: np.cos(x) / 3, X, 1e-6),
    "hidden float32": (lambda x: np.sin(x.astype(np.float32)).astype(float), np.cos, X, 1e-4),
    "on an edge": (lambda x: x**2.5 + x, lambda x: 2.5 * x**1.5 + 1, np.maximum(X, 0), 1e-7),
    "near a kink": (np.abs, np.sign, np.where(X > 1, 1e-7, X), 1e-9),
    "float32": (np.tanh, lambda x: 1 - np.tanh(x) ** 2, X.astype(np.float32), 1e-4),
    "float16": (np.tanh, lambda x: 1 - np.tanh(x) ** 2, X.astype(np.float16), 2e-2),
}


@pytest.mark.parametrize("method", ["central", "forward", "backward"])
@pytest.mark.parametrize("name", TAME)
def test_tame_functions_are_good_to_1e_9(name, method):
    f, derivative = TAME[name]
    found, true = differentiate(f, X, method=method), derivative(X)
    assert type(found.value) is np.ndarray and found.value.dtype == found.error.dtype == np.float64
    assert found.value.shape == found.error.shape == true.shape
    assert np.abs(found.value - true).max() < 1e-10 * np.abs(true).max()
    assert found.error.max() < 1e-9 * np.abs(true).max()


@pytest.mark.parametrize("name", HARD)
def test_hard_functions_are_accurate_with_honest_bars(name):
    f, derivative, x, accuracy = HARD[name]
    found, true = differentiate(f, x), np.diag(derivative(x.astype(float)))
    assert np.abs(found.value - true).max() < accuracy * np.abs(true).max()
    assert (np.abs(found.value - true) <= 2 * found.error).all()


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.integers(0, 2**32), st.integers(-6, 6), st.integers(-6, 6), st.sampled_from([np.float32, np.float64]))
def test_units_change_neither_accuracy_nor_honesty(seed, inner, outer, dtype):
    a, b = dtype(10.0**inner), dtype(10.0**outer)
    x = (np.random.default_rng(seed).normal(size=6) / a).astype(dtype)
    found = differentiate(lambda x: b * np.sin(a * x).sum(), x)
    errors = np.abs(found.value - float(a) * float(b) * np.cos(float(a) * x.astype(float)))
    assert (errors <= 3 * found.error).all()
    assert errors.max() < 100 * np.finfo(dtype).eps ** (2 / 3) * a * b


@pytest.mark.parametrize(("method", "expected"), [("central", 12.25), (" Forward", 15.25), ("backward", 9.25)])
def test_a_given_step_gives_the_textbook_quotient_and_its_real_error(method, expected):
    found = differentiate(lambda x: x**3, np.array(2.0), step=0.5, method=method)
    assert found.value.shape == () and found.value == expected
    assert found.error == pytest.approx(abs(expected - 12), rel=1e-6)


def test_one_sided_methods_give_each_side_of_a_kink():
    for step in (None, 1e-3):
        for method, slope in (("forward", 1), ("backward", -1)):
            found = differentiate(np.abs, 0.0, step=step, method=method)
            assert found.value == pytest.approx(slope) and found.error < 1e-9


def test_a_function_with_its_own_scale_costs_about_four_evaluations_an_entry():
    x = np.random.default_rng(3).normal(size=200)
    found = differentiate(lambda x: np.sin(100 * x).sum(), x)
    assert found.evaluations < 5 * len(x) and np.abs(found.value - 100 * np.cos(100 * x)).max() < 1e-8


def test_a_quadratic_gets_a_long_step_and_nearly_every_digit():
    x, data = np.random.default_rng(5).normal(size=40), np.random.default_rng(6).normal(size=(100, 40))
    found, true = differentiate(lambda x: ((data @ x - 1) ** 2).sum(), x), 2 * (data @ x - 1) @ data
    assert np.abs(found.value - true).max() < 5e-14 * np.abs(true).max() and found.evaluations < 5 * len(x)


def test_a_long_step_that_suits_most_entries_spoils_no_other():
    x = np.random.default_rng(7).normal(size=60)
    x[:3] = 0.01, 0.02, 0.03
    found = differentiate(lambda x: x @ x + np.log(x[0]) + abs(x[1]) + np.sin(50 * x[2]), x)
    errors = np.abs(found.value - 2 * x - np.pad([100, 1, 50 * np.cos(1.5)], (0, 57)))
    assert errors.max() < 1e-8 and (errors <= 2 * found.error).all()


def test_error_bars_cover_99_errors_in_100_where_f_is_rounded_coarsely_inside():
    x = (np.random.default_rng(4).normal(size=1000) / 20).astype(np.float32)
    found = differentiate(lambda x: np.cos(x) - 1, x)
    errors = np.abs(found.value.diagonal() + np.sin(x.astype(float)))
    assert (errors <= found.error.diagonal()).mean() > 0.99 and errors.max() < 1e-4


def test_the_divisor_is_the_displacement_that_happened():
    assert differentiate(lambda x: 2 * x, np.float32([1000.0]), step=1e-4).value == 2


def test_a_lost_step_is_refused():
    with pytest.raises(ValueError, match=r"step=1e-09 is lost to rounding.*args\[0\]\[1\]"):
        differentiate(np.sin, np.float32([0.0, 1.0]), step=1e-9)


def test_a_kink_has_a_bar_that_spans_both_slopes():
    found = differentiate(lambda x: np.abs(x).sum(), np.array([0.0, 2.0]))
    assert abs(found.value[0]) + 0.99 < found.error[0] < 3 and found.error[1] < 1e-9


def test_several_inputs_and_outputs_are_keyed():
    found = differentiate(lambda a, n, b: (a @ b["w"]) ** n, A, 2, {"w": X}, step=[None, 1e-3])
    by_a, by_w = found.value
    assert by_a.shape == (5, 5, 24) and found.value["args[2]['w']"] is by_w is found.value[1]
    np.testing.assert_allclose(by_w, 2 * (A @ X)[:, None] * A, atol=1e-9)
    assert pickle.loads(pickle.dumps(found.error))["args[0]"].shape == by_a.shape
    both = differentiate(lambda x: {"sum": x.sum(), "twice": 2 * x}, X)
    np.testing.assert_allclose(both.value["output['twice']"], 2 * np.eye(24), atol=1e-10)


def test_inputs_outside_wrt_are_never_moved():
    seen = set()
    found = differentiate(lambda a, b: seen.add(a.tobytes()) or a @ b, X, X**2, wrt=1)
    assert seen == {X.tobytes()} and found.unchecked == {"args[0]": "not in wrt"}
    np.testing.assert_allclose(found.value, X, atol=1e-9)


def test_params_are_perturbed_in_place_and_restored():
    w = X.copy()
    np.testing.assert_allclose(differentiate(lambda: np.sin(w).sum(), params=[w]).value, np.cos(X), atol=1e-9)
    assert w.tobytes() == X.tobytes()


def test_frameworks_give_numpy_arrays():
    layer = torch.nn.Linear(3, 2).double()
    found = differentiate(layer, torch.tensor(X[:3]))
    np.testing.assert_allclose(found.value["args[0]"], layer.weight.detach(), atol=1e-10)
    np.testing.assert_allclose(found.value["params['bias']"], np.eye(2), atol=1e-10)
    np.testing.assert_allclose(differentiate(jnp.sin, jnp.asarray(X)).value, np.diag(np.cos(X)), atol=1e-4)


def test_complex_values():
    z = X[:3] + 1j * X[3:6]
    np.testing.assert_allclose(differentiate(lambda z: (abs(z) ** 2).sum(), z).value, 2 * z, atol=1e-9)
    np.testing.assert_allclose(differentiate(lambda t: np.exp(1j * t), 0.5).value, 1j * np.exp(0.5j), atol=1e-9)
    np.testing.assert_allclose(differentiate(np.square, z[0]).value, [2 * z[0], 2j * z[0]], atol=1e-9)


def test_independent_rows_move_together():
    x = np.random.default_rng(2).normal(size=(50, 4))
    found, p = differentiate(lambda x: softmax(x, 1), x), softmax(x, 1)
    true = np.einsum("ik,ijl->ijkl", np.eye(50), p[:, :, None] * (np.eye(4) - p[:, None, :]))
    np.testing.assert_allclose(found.value, true, atol=1e-10)
    assert found.evaluations < 80


@pytest.mark.parametrize("seed", range(8))
def test_one_weak_link_between_entries_is_not_lost(seed):
    matrix = np.eye(24)
    matrix[3, 17] = 1e-7
    np.testing.assert_allclose(differentiate(lambda x: matrix @ x, X, seed=seed).value, matrix, rtol=0, atol=1e-10)


def test_what_is_not_finite_is_nan():
    found = differentiate(np.log, np.array([-1.0, 2.0]))
    assert np.isnan(found.value[0]).all() and np.isinf(found.error[0]).all()
    np.testing.assert_allclose(found.value[1], [0, 0.5], atol=1e-10)


def test_a_jacobian_too_large_is_refused_at_once():
    calls = []
    with pytest.raises(ValueError, match="too large"):
        differentiate(lambda x: calls.append(1) or x, np.ones(10**5))
    assert len(calls) == 1


def test_a_spent_budget_leaves_nan_and_says_so():
    found = differentiate(rosen, X, budget=0)
    assert not found.complete and np.isnan(found.value).all() and "budget" in str(found)


def test_progress_is_shown(capsys):
    differentiate(rosen, X, progress=True)
    assert "gradvet: rosen" in capsys.readouterr().err


def test_every_form():
    found = differentiate(np.multiply, X[:2], X[2:4])
    again = gradvet.from_json(found.to_json())
    assert str(again) == str(found) and (again.value[1] == found.value[1]).all()
    assert "args[1]" in found.to_html()


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"step": 0}, ValueError, "step must be positive"),
        ({"step": "small"}, TypeError, "step must be a number"),
        ({"step": [1e-3, 1e-3]}, ValueError, "step has 2 items"),
        ({"method": "complex"}, ValueError, "method must be"),
        ({"order": 2}, TypeError, "does not take order="),
        ({"eps": 1e-3}, TypeError, "the step is step="),
    ],
)
def test_wrong_use_names_the_option(options, error, words):
    with pytest.raises(error, match=words):
        differentiate(np.sin, X, **options)


@pytest.mark.parametrize("domain", [None, "positive"])
@pytest.mark.parametrize("unit", [1.0, 1e9])
@pytest.mark.parametrize("small", [1e-20, 1e-12, 1e-8, 1e-4])
def test_an_entry_that_is_small_by_accident_gets_a_long_step(small, unit, domain):
    def f(x):
        assert domain is None or (x >= 0).all()
        return np.exp(x / unit).sum()

    x = np.array([small, 1.0])
    found = differentiate(f, x * unit, domain=domain)
    assert found.value * unit == pytest.approx(np.exp(x), rel=1e-9, abs=0)


@pytest.mark.parametrize("small", [1e-20, 1e-12, 1e-8])
def test_an_entry_near_the_end_of_the_domain_keeps_a_short_step(small):
    x = np.array([small, 1.0])
    assert differentiate(lambda x: np.log(x).sum(), x).value == pytest.approx(1 / x, rel=1e-9)
    found = differentiate(lambda x: (x * np.log(x) + x).sum(), x)
    assert (np.abs(found.value - (2 + np.log(x))) <= found.error).all()
