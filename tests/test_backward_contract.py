"""What a backward pass owes beside its numbers, and forward mode and higher orders."""

import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.autograd.function import once_differentiable
from verdicts import blamed, custom, fails, normal, passes, randn, tensor

from gradvet import check

both_widths = pytest.mark.parametrize("dtype", [torch.float64, torch.float32], ids=["f64", "f32"])
all_widths = pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16], ids=str)


class TestContract:
    @pytest.mark.parametrize("shape", [(), (1, 3), (3,), (6,), (3, 2), (1, 2, 3)], ids=str)
    def test_a_gradient_of_another_shape_fails_though_its_values_are_right(self, shape):
        assert "shape" in str(fails(np.sum, normal(2, 3), grad=lambda x: np.ones(shape)))

    @pytest.mark.parametrize("reshape", [lambda g: g[0], torch.flatten, torch.t], ids=["row", "flat", "transposed"])
    def test_a_pytorch_backward_of_another_shape_fails(self, reshape):
        assert "shape" in str(fails(custom(torch.sin, lambda dy, x: reshape(dy * x.cos())), randn(2, 3)))

    def test_a_backward_that_returns_too_few_gradients_is_no_pass(self):
        with pytest.raises(RuntimeError, match="incorrect number of gradients"):
            check(custom(torch.mul, lambda dy, a, b: dy * b), randn(3), randn(3, seed=1))

    @all_widths
    def test_writing_into_the_cotangent_fails(self, dtype):
        assert "cotangent" in str(fails(custom(torch.sin, lambda dy, x: dy.mul_(x.cos())), randn(4, 5, dtype=dtype)))

    def test_a_numpy_vjp_that_writes_into_the_cotangent_fails(self):
        assert "cotangent" in str(fails(np.sin, normal(4), vjp=lambda u, x: np.multiply(u, np.cos(x), out=u)))

    def test_handing_the_cotangent_back_untouched_is_right(self):
        passes(custom(lambda x: x + 1, lambda dy, x: dy), randn(4, 5))

    @all_widths
    @pytest.mark.parametrize("shape", [(20,), (4, 5), (2, 3, 4)], ids=str)
    @pytest.mark.parametrize("mishandled", ["strided", "broadcast"])
    def test_another_answer_for_another_layout_fails(self, mishandled, shape, dtype):
        def backward(dy, x):
            layout = "dense" if dy.is_contiguous() else "broadcast" if 0 in dy.stride() else "strided"
            return dy * x.cos() * (0.5 if layout == mishandled else 1)

        assert fails(custom(torch.sin, backward), randn(*shape, dtype=dtype)).findings[0].cause == "layout"

    def test_a_backward_that_raises_on_a_strided_cotangent_fails(self):
        fails(custom(torch.sin, lambda dy, x: dy.view(-1).view_as(x) * x.cos()), randn(4, 5))

    @all_widths
    @pytest.mark.parametrize("frozen", range(3))
    def test_another_answer_when_one_input_is_frozen_fails(self, frozen, dtype):
        class Product(torch.autograd.Function):
            @staticmethod
            def forward(ctx, a, b, c):
                ctx.save_for_backward(a, b, c)
                return a * b * c

            @staticmethod
            def backward(ctx, dy):
                a, b, c = ctx.saved_tensors
                dy = dy if ctx.needs_input_grad[frozen] else dy / 2
                return dy * b * c, dy * a * c, dy * a * b

        report = fails(Product.apply, *(randn(9, seed=seed, dtype=dtype) for seed in range(3)))
        assert "frozen" in str(report)

    @all_widths
    def test_run_to_run_differences_of_rounding_size_are_noise(self, dtype):
        rng, index = np.random.default_rng(0), torch.arange(400) % 40

        def atomics(dy, x):
            order = torch.from_numpy(rng.permutation(400))
            total = torch.zeros_like(x)
            for rows in order[index[order].argsort(stable=True)].view(40, 10).T:
                total = total + dy[rows]
            return total

        passes(custom(lambda x: x[index], atomics), randn(40, 3, dtype=dtype))

    @both_widths
    def test_a_backward_that_accumulates_across_calls_fails(self, dtype):
        total = torch.zeros(5, dtype=dtype)
        fails(custom(torch.sin, lambda dy, x: total.add_(dy * x.cos()).clone()), randn(5, dtype=dtype))

    @both_widths
    def test_a_backward_that_is_wrong_every_second_time_fails(self, dtype):
        factors = itertools.cycle([1, 1.01])
        fails(custom(torch.sin, lambda dy, x: dy * x.cos() * next(factors)), randn(5, dtype=dtype))

    @both_widths
    def test_a_backward_that_reuses_what_it_saved_is_right(self, dtype):
        """Fused kernels write the gradient over a saved activation, so their graph runs once."""

        class Sine(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                ctx.slope = x.cos()
                return x.sin()

            @staticmethod
            def backward(ctx, dy):
                return ctx.slope.mul_(dy)

        passes(Sine.apply, randn(4, 5, dtype=dtype))

    @both_widths
    @pytest.mark.parametrize("distort", [torch.abs, torch.sign, lambda dy: dy.mean().expand_as(dy), torch.ones_like])
    def test_a_backward_that_is_right_for_a_cotangent_of_ones_alone_fails(self, distort, dtype):
        fails(custom(torch.sin, lambda dy, x: distort(dy) * x.cos()), randn(5, dtype=dtype))

    @pytest.mark.parametrize("seed", range(4))
    def test_a_scalar_cotangents_sign_matters(self, seed):
        fails(custom(lambda x: x.sin().sum(), lambda dy, x: dy.abs() * x.cos()), randn(5), seed=seed)


def cube(first=3.0, second=6.0, third=6.0, tangent=3.0):
    """x³, with each derivative written by hand from the given coefficient."""
    line = custom(lambda x: 6 * x, lambda dy, x: third * dy)
    square = custom(lambda x: first * x**2, lambda dy, x: dy * line(x) * (second / 6))

    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            ctx.save_for_forward(x)
            return x**3

        @staticmethod
        def backward(ctx, dy):
            return dy * square(*ctx.saved_tensors)

        @staticmethod
        def jvp(ctx, dx):
            return dx * tangent * ctx.saved_tensors[0] ** 2

    return Cube.apply


class TestForwardMode:
    @both_widths
    def test_each_mode_is_judged_alone(self, dtype):
        x = randn(6, dtype=dtype)
        passes(cube(), x, modes=("reverse", "forward"))
        passes(cube(tangent=3.03), x)
        passes(cube(first=3.03), x, modes="forward")
        assert {f.mode for f in fails(cube(tangent=3.03), x, modes=["Reverse", "forward"]).findings} == {"forward"}

    @both_widths
    def test_the_wrong_input_is_named(self, dtype):
        a, b = randn(6, dtype=dtype), randn(6, seed=1, dtype=dtype)
        assert blamed(fails(lambda a, b: a.sin() * cube(tangent=3.03)(b), a, b, modes="forward")) == {"args[1]"}

    def test_one_wrong_entry_among_many(self):
        slip = 1 + (np.arange(100_000) == 4321)
        for dtype in (np.float64, np.float32):
            fails(np.exp, normal(100_000).astype(dtype), jvp=lambda v, x: (v * np.exp(x) * slip).astype(x.dtype))

    def test_a_jvp_of_two_arguments(self):
        a, b = normal(3), normal(3, seed=1)
        passes(np.multiply, a, b, jvp=lambda v, a, b: v[0] * b + a * v[1])
        assert blamed(fails(np.multiply, a, b, jvp=lambda v, a, b: v[0] * b)) == {"args[1]"}

    def test_a_nan_tangent_fails(self):
        fails(np.sin, normal(3), jvp=lambda v, x: v * [1, np.nan, 1] * np.cos(x))

    @both_widths
    @pytest.mark.parametrize(
        ("f", "values"),
        [(torch.relu, [0, 1, -1]), (torch.amax, [1, 1, 0.5]), (torch.log, [1e-9, 2, -1]), (torch.sqrt, [0, 1, 2])],
        ids=["kink", "tie", "edge", "infinite slope"],
    )
    def test_the_rulings_hold(self, f, values, dtype):
        passes(lambda x: f(x) + x.sin(), tensor(values, dtype), modes="forward")

    def test_modules_complex_values_and_half_precision(self):
        passes(torch.nn.Sequential(torch.nn.LayerNorm(4), torch.nn.Dropout()), randn(3, 4).float(), modes="forward")
        passes(lambda z: z.exp() * z.conj(), randn(4, dtype=torch.complex128), modes="forward")
        passes(cube(), randn(50, dtype=torch.bfloat16), modes="forward")
        fails(cube(tangent=4.0), randn(50, dtype=torch.bfloat16), modes="forward")

    def test_a_function_without_a_forward_rule_says_so(self):
        with pytest.raises(NotImplementedError, match="jvp"):
            check(custom(torch.sin, lambda dy, x: dy * x.cos()), randn(3), modes="forward")


class TestHigherOrders:
    @both_widths
    @pytest.mark.parametrize(("wrong", "fault"), [(1, {"first": 3.03}), (2, {"second": 6.06}), (3, {"third": 6.06})])
    def test_a_fault_shows_from_its_own_order_on(self, wrong, fault, dtype):
        for order in (1, 2, 3):
            report = (fails if order >= wrong else passes)(cube(**fault), randn(5, dtype=dtype), order=order)
            assert all(finding.order == wrong for finding in report.findings)

    @both_widths
    @pytest.mark.parametrize(
        "f",
        [torch.tanh, torch.relu, lambda x: 2 * x, torch.sum, lambda x: x.softmax(-1), lambda x: F.normalize(x)],
        ids=["tanh", "relu", "linear", "sum", "softmax", "normalize"],
    )
    def test_library_functions_at_second_order(self, f, dtype):
        passes(f, randn(3, 4, dtype=dtype), order=2)
        passes(f, randn(3, 4, dtype=dtype), order=2, modes=("reverse", "forward"))

    def test_a_polynomial_past_its_degree(self):
        passes(torch.square, randn(4), order=4)

    def test_a_kink_in_the_first_derivative(self):
        passes(lambda x: F.huber_loss(x, torch.zeros_like(x)), tensor([1, -1, 0.5, 3]), order=2)
        passes(lambda x: x.relu() ** 2, tensor([0, -1, 0.5]), order=2)

    def test_a_module_complex_values_and_a_domain(self):
        passes(torch.nn.Sequential(torch.nn.BatchNorm1d(4), torch.nn.Dropout()), randn(6, 4).float(), order=2)
        passes(lambda z: z.exp() * z.conj(), randn(4, dtype=torch.complex128), order=2)
        passes(torch.linalg.cholesky, tensor([[2, 0.5], [0.5, 1]]), order=2, domain={0: "symmetric"})

    def test_a_closure(self):
        w = randn(4).requires_grad_()
        passes(lambda: cube()(w), params=[w], order=2)
        fails(lambda: cube(second=6.06)(w), params=[w], order=2)

    @pytest.mark.parametrize(
        "backward",
        [lambda dy, x: dy * x.detach().cos(), lambda dy, x: dy.detach() * x.cos(), lambda dy, x: (dy * x.cos()).data],
        ids=["input", "cotangent", "both"],
    )
    def test_a_backward_that_leaves_the_graph_fails_at_second_order(self, backward):
        passes(custom(torch.sin, backward), randn(4))
        fails(custom(torch.sin, backward), randn(4), order=2)

    def test_above_first_order_no_output_is_exempt(self):
        f = custom(lambda a, b: a.sin() + b.sin(), lambda dy, a, b: (dy * a.cos(), (dy * b.cos()).detach()))
        fails(f, randn(4), randn(4, seed=1), order=2)

    def test_a_backward_marked_as_once_differentiable_fails_at_second_order(self):
        class Sine(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                ctx.save_for_backward(x)
                return x.sin()

            @staticmethod
            @once_differentiable
            def backward(ctx, dy):
                return dy * ctx.saved_tensors[0].cos()

        fails(Sine.apply, randn(4), order=2)


@pytest.mark.parametrize("limit", [1, 5])
def test_a_backward_pass_is_linear_in_its_cotangent(limit):
    report = fails(custom(torch.sin, lambda u, x: u.clamp(-limit, limit) * x.cos()), randn(4, 5))
    assert report.findings[0].breach == "nonlinear"


def test_a_tangent_rule_adds_up_over_the_inputs():
    def first_only(tangents, a, b):
        return tangents[0] * b if tangents[0].any() else a * tangents[1]

    a, b = normal(2, 6)
    passes(np.multiply, a, b, jvp=lambda tangents, a, b: tangents[0] * b + a * tangents[1])
    assert fails(np.multiply, a, b, jvp=first_only).findings[0].breach == "nonlinear"
