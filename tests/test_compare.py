import copy
import math
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import gradvet

EVERY = {"modes": ("reverse", "forward"), "order": 2}
MODES = pytest.mark.parametrize("mode", ["reverse", "forward"])
GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
CONVENTIONS = [(torch.fmax, (1.5, math.nan)), (torch.frac, (-1.3,)), (lambda x: x**3.0, (-2.0,))]


def randn(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def scaled(f, factors):
    """`f`, with its derivative times `factors`, and exactly its value."""
    return lambda x: f(x.detach() + (x - x.detach()) * factors.to(x.dtype))


def one_at(index, factor, shape=(32, 64)):
    factors = torch.ones(shape)
    factors[index] = factor
    return factors


def network():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.BatchNorm1d(128), nn.Linear(128, 8))


@pytest.mark.parametrize("against", ["float64", " BF16", torch.bfloat16, np.float16, jnp.float16, np.dtype("f8")])
def test_a_dtype_in_every_mode(against):
    result = gradvet.compare(lambda x: x.softmax(-1), randn(8, 32), against=against, **EVERY)
    assert result, result
    assert {(d.mode, d.order) for d in result.differences} == {("value", 0)} | {
        (mode, order) for mode in EVERY["modes"] for order in (1, 2)
    }


@pytest.mark.parametrize("against", ["float64", "bfloat16", "float16", torch.device("cpu")])
def test_a_module_is_compared_in_its_parameters_and_left_alone(against):
    model = network()
    before = copy.deepcopy(model.state_dict())
    result = gradvet.compare(model, randn(32, 64), against=against)
    assert result, result
    assert "params['0.weight']" in [difference.path for difference in result.differences]
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_jax_dtypes_devices_and_jit():
    x = jnp.linspace(-2, 2, 9)
    for against in ("float64", jnp.bfloat16, jax.devices("cpu")[0], jax.jit(jnp.tanh)):
        assert gradvet.compare(jnp.tanh, x, against=against)
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_another_framework(dtype):
    x = randn(12).to(dtype)
    assert gradvet.compare(torch.sin, x, against=jnp.sin, **EVERY).ulps <= 4
    assert gradvet.compare(torch.sin, x, against=lambda x: jnp.sin(x) * 1.001).verdict == "fail"


def test_indices_and_containers_reach_the_other_framework():
    def ours(x, rows):
        return {"picked": x["table"][rows], "sum": jnp.sum(x["table"])}

    def theirs(x, rows):
        return {"sum": torch.sum(x["table"]), "picked": x["table"].gather(0, rows)}

    assert gradvet.compare(ours, {"table": jnp.linspace(1, 2, 5)}, jnp.array([0, 3, 3]), against=theirs)


def test_complex_gradients_are_compared_in_one_convention():
    assert gradvet.compare(torch.sin, torch.complex(randn(5), randn(5, seed=1)), against=jnp.sin)


def test_a_reference_without_a_gradient_leaves_it_to_differences():
    x = randn(32, 64)
    assert gradvet.compare(torch.sin, x, against=np.sin)
    assert gradvet.compare(torch.sin, x, against=np.cos).findings[0].cause == "value"
    assert gradvet.compare(scaled(torch.sin, torch.tensor(2.0)), x, against=np.sin).verdict == "fail"


def test_parameters_are_matched_however_the_other_side_holds_them():
    layer, x = network()[0], randn(4, 64)
    for against in (lambda x: x @ layer.weight.T + layer.bias, nn.Sequential(copy.deepcopy(layer))):
        result = gradvet.compare(layer, x, against=against)
        assert result and not result.unchecked
    weight, bias = layer.weight.detach().clone(), layer.bias.detach().clone()
    result = gradvet.compare(layer, x, against=lambda x: x @ weight.T + bias)
    assert result and set(result.unchecked) == {"params['weight']", "params['bias']"}
    other = copy.deepcopy(layer)
    other.bias.data[3] += 0.01
    assert gradvet.compare(layer, x, against=other).findings[0].cause == "value"


@MODES
def test_one_wrong_entry_shows_and_its_side_is_named(mode):
    faulty, x = scaled(torch.sin, one_at((3, 5), 1.002)), randn(32, 64)
    result = gradvet.compare(faulty, x, against=torch.sin, modes=mode)
    assert (result.verdict, result.wrong) == ("fail", "f")
    assert mode == "forward" or result.findings[0].index == (3, 5)
    assert gradvet.compare(torch.sin, x, against=faulty, modes=mode).wrong == "against"
    assert gradvet.compare(faulty, x, against=torch.sin, modes=mode, rtol=1e-3)


def test_one_wrong_row_shows_in_bfloat16():
    result = gradvet.compare(scaled(torch.sin, one_at(31, 1.05)), randn(32, 64).bfloat16(), against=torch.sin)
    assert result.verdict == "fail" and result.findings[0].index[0] == 31


def test_a_gradient_of_garbage_is_not_excused_as_noise():
    def garbled(x):
        return scaled(torch.sin, 5 * (1e7 * x.detach()).sin())(x)

    assert gradvet.compare(garbled, randn(200), against=torch.sin).wrong == "f"


def test_a_fault_of_one_dtype_shows_under_a_large_loss():
    def loss(x):
        return scaled(torch.square, one_at(31, 1.0 if x.dtype == torch.float32 else 0.8))(x).sum()

    assert gradvet.compare(loss, randn(32, 64).bfloat16(), against="float32").verdict == "fail"


def test_a_fault_of_second_order_alone():
    def flat_slope(x):
        return x.detach().sin() + x.detach().cos() * (x - x.detach())

    assert gradvet.compare(flat_slope, randn(9), against=torch.sin)
    result = gradvet.compare(flat_slope, randn(9), against=torch.sin, order=2)
    assert (result.wrong, result.findings[0].order) == ("f", 2)


def test_ulps_are_spacings():
    x = torch.tensor([1.25, 1.5, 1.75])
    assert gradvet.compare(lambda x: x + 3 * 2.0**-23, x, against=lambda x: x + 0).ulps == 3


@MODES
@pytest.mark.parametrize(
    ("f", "point"), [(torch.asinh, ([0.5, 1e20],)), (torch.acosh, (1e20,)), (torch.atan2, (1e20, 1e20))]
)
def test_an_overflow_in_the_derivative_shows_against_float64(f, point, mode):
    result = gradvet.compare(f, *map(torch.tensor, point), against="float64", modes=mode)
    assert (result.verdict, result.wrong) == ("fail", "f")


def test_a_slope_at_1e20_is_held_to_1e_5():
    x = torch.tensor(1e20)
    assert gradvet.compare(lambda x: (2 * x).log(), x, against=lambda x: x.double().asinh())
    assert not gradvet.compare(scaled(torch.log, torch.tensor(1 + 2e-5)), x, against=lambda x: x.double().log())


def test_conventions_that_agree():
    theirs = [jnp.fmax, lambda x: x - jnp.trunc(x), lambda x: x * x * x]
    for (f, point), against in zip(CONVENTIONS, theirs, strict=True):
        assert gradvet.compare(f, *map(torch.tensor, point), against=against, **EVERY)


@MODES
def test_conventions_that_differ(mode):
    def halved(a, b):
        return torch.fmax(a, b).detach() + (a - a.detach()) / 2

    nan, tie = map(torch.tensor, (1.5, math.nan)), map(torch.tensor, ([1.3, 2.0], [1.3, 1.0]))
    assert gradvet.compare(halved, *nan, against=torch.fmax, modes=mode).verdict == "fail"
    result = gradvet.compare(torch.maximum, *tie, against=lambda a, b: torch.where(a >= b, a, b), modes=mode)
    assert (result.verdict, result.wrong) == ("fail", None)


def test_values_must_agree_also_where_they_are_not_finite():
    result = gradvet.compare(lambda x: x - x.floor(), torch.tensor(-1.3), against=torch.frac)
    assert result.findings[0].cause == "value" and result.findings[0].numeric == pytest.approx(-0.3)
    assert gradvet.compare(torch.maximum, *map(torch.tensor, (1.5, math.nan)), against=torch.fmax).verdict == "fail"
    assert gradvet.compare(torch.sin, randn(3), against=torch.sum).verdict == "fail"


def test_nan_on_both_sides_is_no_pass():
    assert gradvet.compare(torch.sqrt, torch.tensor([-1.0]), against="float64").verdict == "inconclusive"
    assert not gradvet.compare(lambda x: (x * x).sqrt(), torch.tensor([0.0, 1.0]), against="float64")


def test_an_error_that_the_precision_cannot_show_is_no_fault():
    assert not gradvet.compare(torch.tanh, torch.tensor([10.0, 11.0]), against="float64").findings


def test_gradients_may_differ_across_a_domain():
    x = randn(6, 12)
    matrix = (x @ x.T + (x @ x.T).T) / 2

    def lower(a):
        return torch.linalg.cholesky(a.tril() + a.tril(-1).T)

    assert not gradvet.compare(lower, matrix, against=torch.linalg.cholesky)
    assert gradvet.compare(lower, matrix, against=torch.linalg.cholesky, domain="symmetric")
    assert not gradvet.compare(scaled(lower, torch.tensor(1.01)), matrix, against=lower, domain="symmetric")


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(0, 99), st.integers(1, 300), st.sampled_from(["float64", "bfloat16", "float16"]), st.booleans())
def test_an_error_of_the_stated_resolution_fails(seed, size, dtype, in_one_entry):
    x, weights = randn(size, seed=seed), randn(size, seed=seed + 100)

    def f(x):
        return (x.tanh() * weights.to(x.dtype)).sum()

    result = gradvet.compare(f, x, against=dtype, seed=seed)
    assert result.verdict != "fail"
    gradient = torch.func.grad(f)(x)
    error = torch.eye(size)[seed % size] if in_one_entry else randn(size, seed=seed + 200)
    error = error / error.norm() * gradient.norm() * result.resolution

    def faulty(x):
        return f(x) + ((x - x.detach()) * error).sum() if x.dtype == torch.float32 else f(x)

    assert gradvet.compare(faulty, x, against=dtype, seed=seed).verdict == "fail"


@pytest.mark.parametrize(
    ("against", "error"), [("cuda:99", ValueError), ("nowhere", ValueError), ("int32", ValueError), (3, TypeError)]
)
@pytest.mark.parametrize("f", [torch.sin, jnp.sin])
def test_an_absent_device_or_a_wrong_target_is_an_error(f, against, error):
    with pytest.raises(error, match=r"against|no device"):
        gradvet.compare(f, randn(3) if f is torch.sin else jnp.ones(3), against=against)


def test_each_second_derivative_has_a_name_of_its_own():
    result = gradvet.compare(torch.sin, randn(3), against="float64", **EVERY)
    names = [found.name for found in result.differences]
    assert len(set(names)) == len(names)


def test_a_check_in_the_place_of_a_comparison_says_what_it_found():
    result = gradvet.compare(scaled(torch.sin, torch.tensor(2.0)), randn(30), against=lambda x: np.sin(np.asarray(x)))
    assert result.verdict == "fail"
    assert "the gradient of args[0]" in " ".join(str(result).split())


def test_that_check_gets_only_what_is_left_of_the_budget():
    def slow(x):
        time.sleep(0.3)
        return np.sin(x.detach().numpy())

    assert gradvet.compare(torch.sin, torch.zeros(30), against=slow, budget=0.25).verdict == "inconclusive"


def test_a_spent_budget_is_no_pass():
    assert gradvet.compare(torch.sin, randn(3), against="float64", budget=0).verdict == "inconclusive"


def test_the_result_survives_json():
    result = gradvet.compare(torch.sin, randn(3), against=torch.log)
    assert gradvet.from_json(result.to_json()).to_json() == result.to_json()
    assert "disagree" in result.to_html()


@GPU
@pytest.mark.parametrize(("f", "point"), CONVENTIONS)
def test_cuda_keeps_the_conventions(f, point):
    assert gradvet.compare(f, *map(torch.tensor, point), against="cuda", **EVERY)


@GPU
def test_a_module_against_cuda():
    assert gradvet.compare(network(), randn(32, 64), against="cuda")


class TestReference:
    @staticmethod
    def drowned(x):
        return (x.float().sin() * 1e-4).sum() + 1e6

    def test_it_settles_what_differences_cannot(self):
        x = randn(200)
        assert gradvet.check(self.drowned, x).verdict == "inconclusive"
        report = gradvet.check(self.drowned, x, reference=lambda x: (x.double().sin() * 1e-4).sum() + 1e6)
        assert report and report.resolution < 1e-4
        faulty = scaled(self.drowned, torch.tensor(1 + report.resolution))
        assert gradvet.check(faulty, x, reference=self.drowned).verdict == "fail"

    def test_a_right_gradient_of_the_wrong_function_fails(self):
        report = gradvet.check(torch.sin, randn(5), reference=torch.cos)
        assert report.verdict == "fail" and report.findings[0].cause == "value"

    def test_one_without_a_gradient_vouches_for_the_value_alone(self):
        assert gradvet.check(torch.sin, randn(5), reference=np.sin)
        assert gradvet.check(torch.sin, randn(5), reference=lambda x: x.detach().sin())
        assert not gradvet.check(self.drowned, randn(200), reference=lambda x: self.drowned(x).detach())

    def test_it_does_not_settle_a_flat_function(self):
        assert not gradvet.check(lambda x: (x * 0).sum(), randn(5), reference=lambda x: x.sum() * 0)

    def test_a_hand_written_gradient(self):
        x = np.linspace(0.1, 1, 4)
        assert gradvet.check(lambda x: np.sin(x).sum(), x, grad=np.cos, reference=lambda x: torch.sin(x).sum())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("distance", [0.1, 0.01])
def test_an_error_that_changes_with_the_point_is_not_noise(distance, dtype):
    generator = torch.Generator().manual_seed(0)
    target, away = torch.randn(2, 4, 6, generator=generator)
    args = (target + distance * away).to(dtype), target.to(dtype)

    def loss(factor):
        return lambda a, b: torch.nn.functional.mse_loss(a + (factor - 1) * (a - a.detach()), b)

    def exact(a, b):
        return loss(1)(a.double(), b.double())

    assert gradvet.compare(loss(1), *args, against=exact)
    assert gradvet.compare(loss(-1), *args, against=exact).verdict == "fail"
