import math

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
import torch

import gradvet
from gradvet.checks.edges.extremes import MOST_POINTS

BOTH = {"modes": ("reverse", "forward")}
START = (0.7, 1.3)


def wrong_at(result, *values, mode="reverse", order=1):
    return [
        point
        for point in result.points
        if (point.status, point.mode, point.order) == ("wrong", mode, order)
        and list(point.values.values()) == pytest.approx(values, rel=1e-6, abs=0)
    ]


def with_slopes(f, slopes):
    """`f` with the given partial derivatives, which are differentiable themselves."""

    class Function(torch.autograd.Function):
        @staticmethod
        def forward(*args):
            return f(*args)

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(*inputs)
            ctx.save_for_forward(*inputs)

        @staticmethod
        def backward(ctx, cotangent):
            return tuple(cotangent * slope for slope in slopes(*ctx.saved_tensors))

        @staticmethod
        def jvp(ctx, *tangents):
            return sum(tangent * slope for tangent, slope in zip(tangents, slopes(*ctx.saved_tensors), strict=True))

    return Function.apply


def atan2_slopes(y, x):
    radius = torch.hypot(x, y)
    return x / radius / radius, -y / radius / radius


@pytest.mark.parametrize(
    ("f", "make", "exact", "point"),
    [
        (torch.atan2, torch.tensor, mpmath.atan2, (1e20, 1e20)),
        (torch.asinh, torch.tensor, mpmath.asinh, (1e20,)),
        (torch.acosh, torch.tensor, mpmath.acosh, (1e20,)),
        (jnp.arctan2, jnp.array, mpmath.atan2, (1e20, 1e20)),
        (jnp.arcsinh, jnp.array, mpmath.asinh, (1e20,)),
        (jnp.hypot, jnp.array, mpmath.hypot, (1e30, 1e30)),
        (jnp.divide, jnp.array, mpmath.fdiv, (1e-25, 1e-25)),
    ],
)
def test_finds_the_frameworks_faults_and_mpmath_confirms_each(f, make, exact, point):
    result = gradvet.edges(f, *(make(value + 1) for value in START[: len(point)]), **BOTH)
    assert result.verdict == "fail" and not result
    assert wrong_at(result, *point) and wrong_at(result, *point, mode="forward")
    wrong = [point for point in result.points if point.status == "wrong"]
    assert len(result.findings) == len(wrong)
    for found in (each for each in wrong if each.index is not None):
        with mpmath.workdps(200):
            x = [mpmath.mpf(float(np.float32(found.values[f"args[{i}]"]))) for i in range(len(point))]
            orders = [int(found.path == f"args[{i}]") for i in range(len(point))]
            true = float(mpmath.diff(exact, x, orders, h=mpmath.mpf(10) ** -70))
        assert abs(found.numeric - true) <= 1e-5 * abs(true) + found.uncertainty + 1e-38
        assert not abs(found.analytic - true) <= 1e-4 * abs(true)


@pytest.mark.parametrize("name", ["sin", "relu", "log", "exp", "multiply"])
@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_sound_functions_pass_in_every_mode_to_second_order(framework, name):
    f = getattr(torch, name) if framework == "torch" else getattr(jnp, name, jax.nn.relu)
    make = torch.tensor if framework == "torch" else jnp.array
    result = gradvet.edges(f, *map(make, START[: 1 + (name == "multiply")]), order=2, **BOTH)
    assert result, result
    assert len({point.derivative for point in result.points if point.status == "right"}) == 6


@pytest.mark.parametrize(
    ("f", "start"),
    [
        (with_slopes(torch.atan2, atan2_slopes), START),
        (with_slopes(torch.asinh, lambda x: [1 / torch.hypot(x, torch.ones_like(x))]), (0.7,)),
        (with_slopes(torch.acosh, lambda x: [1 / (x - 1).sqrt() / (x + 1).sqrt()]), (1.7,)),
        (lambda x: x**3.0, (0.7,)),
    ],
    ids=["atan2", "asinh", "acosh", "cube"],
)
def test_implementations_with_the_true_values_pass(f, start):
    for options in (BOTH, {"order": 2}):
        result = gradvet.edges(f, *map(torch.tensor, start), **options)
        assert result, result


def test_a_float_power_that_goes_through_a_logarithm_fails_at_a_negative_base():
    result = gradvet.edges(with_slopes(lambda x: x**3.0, lambda x: [3 * (2 * x.log()).exp()]), torch.tensor(0.7))
    (found,) = wrong_at(result, -2.0)
    assert math.isnan(found.analytic) and found.numeric == pytest.approx(12)


def test_a_small_error_at_a_huge_value_fails():
    f = with_slopes(torch.asinh, lambda x: [torch.where(x.abs() > 1e15, 1.002 / x.abs(), (1 + x * x).rsqrt())])
    assert wrong_at(gradvet.edges(f, torch.tensor(0.7)), 1e20)


def test_a_fault_of_second_order_alone():
    assert gradvet.edges(torch.sinc, torch.tensor(0.7))
    assert wrong_at(gradvet.edges(torch.sinc, torch.tensor(0.7), order=2), 0.0, order=2)


def test_an_error_that_the_precision_cannot_show_is_imprecise():
    result = gradvet.edges(torch.expm1, torch.tensor(0.7))
    (found,) = [point for point in result.points if point.values == {"args[0]": -20.0}]
    assert result and found.status == "imprecise"
    assert (found.analytic, found.numeric) == (0, pytest.approx(math.exp(-20), rel=1e-3))


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize(
    "f",
    [torch.floor, torch.frac, lambda x: x + x.sin() ** 2, lambda x: (1 + x).log() - x, lambda x: x + 1e3 - 1e3 + x],
    ids=["floor", "frac", "ripple", "cancelling", "absorbing"],
)
def test_structure_that_rounding_hides_is_no_fault(f, dtype):
    assert not gradvet.edges(f, torch.tensor(0.7, dtype=dtype)).findings


@pytest.mark.parametrize("f", [torch.fmod, torch.pow, lambda x, y: (x + y).sin() + x, lambda x, y: (x / y).floor()])
def test_one_argument_beside_a_far_larger_one(f):
    assert not gradvet.edges(f, *map(torch.tensor, START), **BOTH).findings


@pytest.mark.parametrize("f", [torch.prod, torch.median, torch.amax, torch.std, lambda x: x.softmax(0)])
def test_reductions_pass_at_their_ties_and_zeros(f):
    assert gradvet.edges(f, torch.tensor([0.3, -1.2, 0.8, 2.1, -0.5]), **BOTH)


def test_tied_entries_move_together():
    f = with_slopes(torch.maximum, lambda a, b: [(a >= b).to(a.dtype), (b >= a).to(a.dtype)])
    (found,) = wrong_at(gradvet.edges(f, *map(torch.tensor, START)), 1.0, 1.0)
    assert (found.index, found.analytic, found.numeric) == (None, 2, pytest.approx(1))


def test_conventions_are_shown_as_routed():
    result = gradvet.edges(torch.fmax, torch.tensor(1.5), torch.tensor(0.7))
    (found,) = [point for point in result.points if point.label == "args[1] = nan"]
    assert result and found.convention and found.routed == {"args[0]": 1, "args[1]": 0}
    assert "routed" in str(result)


def test_a_hand_written_gradient_in_float64():
    result = gradvet.edges(lambda x: np.arcsinh(x).sum(), np.array([0.7, 1.3]), grad=lambda x: 1 / np.sqrt(1 + x * x))
    assert any(point.status == "wrong" and point.values["args[0][0]"] == 1e160 for point in result.points)
    with pytest.raises(TypeError, match="as a function"):
        gradvet.edges(np.sum, np.ones(2), grad=np.ones(2))


def test_the_points_are_bounded_and_the_arguments_are_left_alone():
    args = [torch.full((50,), 1.0 + i / 7) for i in range(30)]
    result = gradvet.edges(lambda *xs: sum(xs), *args)
    assert result and len(result.points) == MOST_POINTS and result.evaluations < 25 * MOST_POINTS
    assert all((arg == torch.tensor(1.0 + i / 7)).all() for i, arg in enumerate(args))


def test_points_keep_to_the_domain():
    result = gradvet.edges(torch.log, torch.tensor(0.7), domain="positive")
    assert result and not any(point.values["args[0]"] < 0 for point in result.points)


def test_a_function_that_refuses_some_points():
    def strict(x):
        if not x.isfinite().all():
            raise ValueError("not finite")
        return x.tanh()

    result = gradvet.edges(strict, torch.tensor([0.7]))
    assert result and any("ValueError: not finite" in point.detail for point in result.points)


def test_a_spent_budget_is_no_pass():
    assert gradvet.edges(torch.sin, torch.tensor(0.7), budget=0).verdict == "inconclusive"


def test_the_result_survives_json():
    result = gradvet.edges(torch.asinh, torch.tensor([0.7, 0.2]))
    assert gradvet.from_json(result.to_json()).to_json() == result.to_json()
    assert "1e+20" in result.to_html()


@pytest.mark.parametrize(
    ("f", "shapes"),
    [
        (torch.cumulative_trapezoid, [(2, 3), (2, 3)]),  # at 1e20, a sum of huge terms cancels
        (torch.linalg.qr, [(5, 5)]),  # where all entries are equal, Q jumps, and R is far larger
        (lambda a: torch.linalg.lu(a)[1:], [(3, 5)]),
        (lambda a, b: torch.div(a, b, rounding_mode="floor"), [(5,), ()]),
    ],
)
def test_cancellation_and_jumps_are_no_faults(f, shapes):
    rng = torch.Generator().manual_seed(0)
    result = gradvet.edges(f, *(torch.randn(shape, generator=rng) for shape in shapes))
    assert result, result


def test_what_rounding_leaves_of_a_zero_gradient_is_not_wrong():
    """No nearby gradient shows that rounding, since only a target of exactly 1 has any."""
    a, target = torch.linspace(1, 7, 5)[None], torch.ones(1)
    points = gradvet.edges(torch.nn.functional.cosine_embedding_loss, a, a.flip(1), target, domain=(0.5, 8)).points
    label = "all of args[0] = 1, all of args[1] = 1, all of args[2] = 1"
    assert [point.status for point in points if point.label == label] == ["imprecise"]


def test_a_gradient_where_the_true_one_is_zero_is_wrong():
    x = np.array([2.5], np.float32)
    assert wrong_at(gradvet.edges(lambda x: (x - 1) ** 2, x, vjp=lambda u, x: u * (2 * (x - 1) + 1e-4)), 1.0)


def test_bounds_keep_out_nan_and_infinity():
    finite = []

    def f(x):
        finite.append(np.isfinite(x).all())
        return np.sin(x)

    assert gradvet.edges(f, np.array([0.3, 0.5]), vjp=lambda u, x: u * np.cos(x), domain=(-1e300, 1e300))
    assert all(finite)


def test_a_power_of_a_negative_number_has_no_slope_in_its_exponent():
    result = gradvet.edges(torch.pow, torch.tensor([0.7, 1.3]), torch.tensor(0.4))
    statuses = {point.label: point.status for point in result.points}
    assert statuses["args[0][0] = -1e+20, args[1] = -1e+20"] == "undecidable"


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(
    "f",
    [
        lambda x: x.softmax(-1),
        lambda x: torch.nn.functional.cross_entropy(x, torch.tensor([0, 1])),
        lambda x: torch.nn.functional.layer_norm(x, (3,)),
    ],
)
def test_derivatives_of_tied_entries_may_cancel_to_a_rounding(f, dtype):
    assert gradvet.edges(f, torch.tensor([[0.7, 0.3, 0.1], [0.6, -0.5, -0.2]], dtype=dtype))
