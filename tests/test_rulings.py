"""The verdicts on the hard cases: kinks, ties, jumps, domain edges, non-finite values, flat functions and units."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from verdicts import blamed, custom, fails, normal, off, passes, randn, tensor, through, undecided

from gradvet import check

both_widths = pytest.mark.parametrize("dtype", [torch.float64, torch.float32], ids=["f64", "f32"])
numpy_widths = pytest.mark.parametrize("dtype", [np.float64, np.float32])


def sum_of_squares(x):
    return np.sum(x**2)


def test_sum_of_squares_in_float32():
    x = np.array([1, -2, 3, 0.5], np.float32)
    passes(sum_of_squares, x, grad=2 * x)
    fails(sum_of_squares, x, grad=np.zeros_like(x))
    fails(sum_of_squares, x, grad=np.full_like(x, np.nan))
    with pytest.raises(ValueError, match="grad"):
        check(sum_of_squares, x, grad=np.ones(3, np.float32))


def test_a_fault_at_the_given_point_alone_fails_and_says_so():
    x = np.array([1.0, 0.0, 2.0])
    at_zero = fails(lambda x: np.exp(x).sum(), x, grad=lambda x: np.where(x == 0, 0, np.exp(x)))
    everywhere = fails(lambda x: np.exp(x).sum(), x, grad=lambda x: 2 * np.exp(x))
    assert at_zero.findings[0].nearby is False
    assert everywhere.findings[0].nearby is True


class TestKinks:
    @numpy_widths
    @pytest.mark.parametrize("slope", [-1, -0.3, 0, 1])
    def test_any_slope_between_the_two_sides_is_right(self, slope, dtype):
        x = np.array([0.7, 0, -1.2, 0], dtype)
        passes(lambda x: np.abs(x).sum(), x, grad=lambda x: np.where(x == 0, slope, np.sign(x)).astype(dtype))

    @numpy_widths
    @pytest.mark.parametrize("slope", [-1.2, 1.2, 5, np.nan, np.inf])
    def test_any_other_slope_is_wrong(self, slope, dtype):
        x = np.array([0.7, 0, -1.2, 0], dtype)
        fails(lambda x: np.abs(x).sum(), x, grad=lambda x: np.where(x == 0, slope, np.sign(x)).astype(dtype))

    @both_widths
    @pytest.mark.parametrize("slope", [-0.5, 1.5])
    def test_elementwise_outputs_hold_a_kink_to_its_sides(self, slope, dtype):
        relu = custom(torch.relu, lambda dy, x: dy * torch.where(x == 0, slope, (x > 0).to(x.dtype)))
        fails(relu, tensor([0.7, 0, -1.2, 2], dtype))

    @both_widths
    @pytest.mark.parametrize(
        "f",
        [torch.relu, torch.abs, F.leaky_relu, F.hardtanh, F.relu6, F.hardswish, lambda x: x.clamp(0, 1)],
        ids=["relu", "abs", "leaky_relu", "hardtanh", "relu6", "hardswish", "clamp"],
    )
    def test_library_activations_on_their_kinks(self, f, dtype):
        x = tensor([-3, -1, 0, 0.5, 1, 3, 6, -0.4], dtype)
        passes(f, x)
        passes(lambda x: f(x).sum(), x)
        fails(lambda x: f(off(x)), x)

    @both_widths
    @pytest.mark.parametrize("distance", [1e-3, 1e-5, 1e-7, 1e-12, 1e-30])
    def test_close_to_a_kink(self, distance, dtype):
        passes(lambda x: x.abs().sum(), tensor([distance, 1.0, -distance, -2.0], dtype))

    @both_widths
    def test_a_point_wholly_on_kinks_is_no_failure(self, dtype):
        for f in (torch.relu, torch.abs, torch.linalg.vector_norm, lambda x: x.abs().sum(), torch.amax):
            assert check(f, torch.zeros(5, dtype=dtype)).verdict != "fail"

    def test_the_norm_at_zero_allows_the_unit_ball_alone(self):
        assert check(np.linalg.norm, np.zeros(4), grad=np.full(4, 0.45)).verdict != "fail"
        fails(np.linalg.norm, np.zeros(4), grad=np.full(4, 0.9))

    @both_widths
    def test_a_deep_relu_network_with_a_scalar_loss(self, dtype):
        weights = [randn(64, 64, seed=i, dtype=dtype) / 6 for i in range(6)]

        def loss(x, *weights):
            for w in weights:
                x = (x @ w).relu()
            return x.square().mean()

        x = randn(128, 64, seed=9, dtype=dtype)
        passes(loss, x, *weights)
        assert blamed(fails(lambda x, w, *rest: loss(x, off(w, 0.05), *rest), x, *weights)) == {"args[1]"}


class TestTies:
    @numpy_widths
    @pytest.mark.parametrize("gradient", [(1, 0), (0, 1), (0.5, 0.5), (0.2, 0.8)])
    def test_a_tie_may_be_shared_in_any_way(self, gradient, dtype):
        assert check(np.max, np.ones(2, dtype), grad=np.array(gradient, dtype)).verdict != "fail"
        passes(lambda x: x.max() + x[2], np.array([1, 1, 0.3], dtype), grad=np.array([*gradient, 1], dtype))

    @numpy_widths
    @pytest.mark.parametrize("gradient", [(1, 1), (0, 0), (0.4, 0.4), (2, -1)])
    def test_but_the_shares_are_positive_and_add_to_one(self, gradient, dtype):
        fails(np.max, np.ones(2, dtype), grad=np.array(gradient, dtype))

    @both_widths
    def test_a_tie_between_two_arguments(self, dtype):
        a, b = tensor([1, 2, -1, 0.5], dtype), tensor([1, 0.3, 4, 0.5], dtype)
        passes(torch.maximum, a, b)
        fails(custom(torch.maximum, lambda dy, a, b: (dy * (a >= b), dy * (b >= a))), a, b)
        fails(custom(torch.maximum, lambda dy, a, b: (dy * (a > b), dy * (b > a))), a, b)

    @both_widths
    @pytest.mark.parametrize(
        "f",
        [
            lambda x: x.amax(-1),
            lambda x: x.max(-1).values,
            lambda x: x.sort(-1).values,
            lambda x: x.median(-1).values,
            lambda x: x.topk(3).values,
            lambda x: x.cummax(-1).values,
            lambda x: F.max_pool2d(x[None], 2),
        ],
        ids=["amax", "max", "sort", "median", "topk", "cummax", "max_pool"],
    )
    def test_quantised_data_is_full_of_ties(self, f, dtype):
        x = (2 * randn(8, 8, dtype=dtype)).round()
        assert check(f, x).verdict != "fail"
        fails(lambda x: f(off(x, 0.5)), x)

    @both_widths
    def test_pooling_that_feeds_every_tied_entry_fails(self, dtype):
        x = randn(6, 5, dtype=dtype)
        x[3, 1] = x[3].max()
        x[3, 4] = x[3].max()
        fails(custom(lambda x: x.amax(-1, True), lambda dy, x: dy * (x == x.amax(-1, True))), x)


@both_widths
@pytest.mark.parametrize("summed", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_a_warp_at_the_identity_has_every_pixel_on_a_kink(seed, summed, dtype):
    def warp(image, matrix):
        grid = torch.nn.functional.affine_grid(matrix, image.shape, align_corners=True)
        warped = torch.nn.functional.grid_sample(image, grid, align_corners=True)
        return warped.sin().sum() if summed else warped

    image, identity = randn(1, 1, 16, 20, seed=seed, dtype=dtype), torch.eye(2, 3, dtype=dtype)[None]
    assert check(warp, image, identity, seed=seed).verdict != "fail"


@pytest.mark.parametrize(("dtype", "size", "factor"), [(np.float64, 5, 1e200), (np.float32, 50_000, 1e30)])
def test_a_gradient_too_large_to_square_fails(dtype, size, factor):
    fails(np.sin, np.linspace(0, 1, size, dtype=dtype), vjp=lambda u, x: u * np.cos(x) * dtype(factor))


def test_what_cancelling_terms_leave_of_a_zero_gradient_is_no_fault():
    x, weight, bias = (torch.tensor([value]) for value in (-6.1, -3.1, 0.4))
    assert check(torch.nn.functional.layer_norm, x, [1], weight, bias).verdict != "fail"


class TestJumps:
    @both_widths
    @pytest.mark.parametrize("jump", [torch.floor, torch.sign, torch.frac, lambda x: torch.where(x > 0, x + 1, x)])
    def test_entries_on_a_jump_are_unchecked_and_the_others_count(self, jump, dtype):
        x = tensor([0.3, 0, 2, -1.6, 1.2], dtype)
        report = passes(lambda x: jump(x) + x.sin(), x)
        assert any(word in str(report) for word in ("jump", "kink"))
        fails(lambda x: jump(x) + off(x).sin(), x)

    @both_widths
    def test_a_jump_inside_a_sum(self, dtype):
        x = tensor([0.3, 1, 2.5, -1.6], dtype)
        passes(lambda x: (x.floor() + x.sin()).sum(), x)
        fails(lambda x: (x.floor() + off(x).sin()).sum(), x)

    def test_nothing_but_a_jump_is_inconclusive(self):
        undecided(lambda x: np.sign(x).sum(), np.zeros(1), grad=np.zeros(1))

    @both_widths
    def test_a_straight_through_estimator_is_not_the_gradient(self, dtype):
        fails(lambda x: x + (x.round() - x).detach(), tensor([0.3, 1.2, -2.1], dtype))

    @both_widths
    def test_top_k_routing(self, dtype):
        def mixture(x, router, experts):
            gate, chosen = (x @ router).softmax(-1).topk(2)
            return torch.einsum("tk,td,tkde->te", gate, x, experts[chosen])

        args = randn(200, 8, dtype=dtype), randn(8, 6, seed=1, dtype=dtype), randn(6, 8, 8, seed=2, dtype=dtype)
        passes(mixture, *args)
        assert blamed(fails(lambda x, r, e: mixture(x, off(r, 0.05), e), *args)) == {"args[1]"}


class TestDomainEdges:
    @both_widths
    @pytest.mark.parametrize(
        ("f", "values"),
        [
            (torch.log, [1e-12, 1, 1e12]),
            (torch.sqrt, [1e-20, 4]),
            (torch.reciprocal, [1e-9, -1e-9, 3]),
            (torch.acos, [0.9999, -0.9999, 0]),
            (torch.logit, [1e-7, 0.5, 0.9999]),
            (torch.acosh, [1.0001, 5]),
            (torch.tan, [1.5707, 0.1]),
            (torch.exp, [88.0, -80.0, 0]),
            (torch.lgamma, [1e-8, -0.9999, 30]),
        ],
        ids=lambda value: getattr(value, "__name__", ""),
    )
    def test_close_to_an_edge_or_a_pole(self, f, values, dtype):
        passes(f, tensor(values, dtype))
        fails(lambda x: f(off(x, 0.1)), tensor(values, dtype))

    @pytest.mark.parametrize("beyond", ["raises", "nan", "inf"])
    def test_exactly_on_an_edge_one_side_is_enough(self, beyond):
        def f(x):
            if (x >= 0).all():
                return np.exp(x).sum()
            if beyond == "raises":
                raise ValueError("negative")
            return np.float64(beyond)

        x = np.array([0, 0.5, 0, 2.0])
        passes(f, x, grad=np.exp)
        fails(f, x, grad=lambda x: np.exp(x) * [1.1, 1, 1, 1])

    def test_a_corner_of_a_box(self):
        def f(x):
            assert ((x >= 0) & (x <= 1)).all()
            return np.exp(x).sum()

        x = np.array([0, 1, 0.5, 1, 0])
        passes(f, x, grad=np.exp)
        fails(f, x, grad=lambda x: 1.01 * np.exp(x))

    def test_no_room_on_either_side_is_inconclusive(self):
        def f(x):
            if (x != 1).any():
                raise ValueError("only ones")
            return x.sum()

        assert "only ones" in str(undecided(f, np.ones(3), grad=np.ones(3)))

    def test_an_exception_at_the_given_point_is_the_users(self):
        with pytest.raises(ValueError, match="math domain error"):
            check(lambda x: math.log(x[0]), np.array([-1.0]), grad=lambda x: 1 / x)

    def test_probes_past_an_edge_warn_of_nothing(self, recwarn):
        passes(lambda x: np.log(x).sum(), np.array([1e-9, 1, 5]), grad=lambda x: 1 / x)
        assert not recwarn.list

    def test_numpy_set_to_raise_on_every_floating_point_event(self):
        with np.errstate(all="raise"):
            passes(lambda x: np.log(x).sum(), np.array([1e-9, 1, 5]), grad=lambda x: 1 / x)
            assert np.geterr()["under"] == "raise"


class TestNonFinite:
    @both_widths
    @pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
    @pytest.mark.parametrize("size", [1, 5, 50_000])
    def test_one_non_finite_entry_of_a_gradient_fails(self, size, bad, dtype):
        def spoil(g):
            return g.index_fill(0, torch.tensor(size // 2), bad)

        (finding,) = fails(lambda x: through(spoil, x).sin(), randn(size, dtype=dtype)).findings
        assert (finding.cause, finding.index) == ("non-finite", (size // 2,))

    def test_no_tolerance_lets_nan_pass(self):
        fails(sum_of_squares, np.ones(3), grad=np.array([2, np.nan, 2]), rtol=1e9)

    def test_nan_for_an_ignored_input_fails(self):
        fails(lambda x: x[0] ** 2, np.ones(2), grad=np.array([2, np.nan]))

    @both_widths
    def test_an_infinite_slope_is_no_fault(self, dtype):
        passes(torch.sqrt, tensor([0, 1, 4], dtype))

    def test_a_true_gradient_too_large_for_the_dtype_is_no_fault(self):
        passes(torch.reciprocal, tensor([1e-25, 1, 4], torch.float32))

    @both_widths
    def test_non_finite_outputs_are_unchecked_and_the_others_count(self, dtype):
        x = tensor([-1, 0, 0.5, 2, math.nan, math.inf], dtype)
        assert "finite" in str(passes(torch.log, x))
        fails(lambda x: off(x).log(), x)

    def test_only_non_finite_outputs_is_inconclusive(self):
        assert "finite" in str(undecided(lambda x: x.log().sum(), tensor([-1, 2])))
        undecided(sum_of_squares, np.array([np.nan, 1]), grad=lambda x: 2 * x)

    @both_widths
    def test_an_additive_mask_of_minus_infinity(self, dtype):
        mask = torch.full((6, 6), -math.inf, dtype=dtype).triu(1)
        passes(lambda s, mask: (s + mask).softmax(-1), randn(6, 6, dtype=dtype), mask)
        fails(lambda s, mask: (s + off(mask)).softmax(-1), randn(6, 6, dtype=dtype), mask)

    @both_widths
    def test_an_additive_mask_of_the_lowest_number(self, dtype):
        mask = torch.full((6, 6), torch.finfo(dtype).min, dtype=dtype).triu(1)
        passes(lambda s, mask: (s + mask).softmax(-1), randn(6, 6, dtype=dtype), mask)
        fails(lambda s, mask: (s + off(mask)).softmax(-1), randn(6, 6, dtype=dtype), mask)

    def test_missing_data_that_f_skips(self):
        x = np.array([1, np.nan, 3.0])
        passes(lambda x: np.nansum(x**2), x, grad=lambda x: np.nan_to_num(2 * x))
        fails(lambda x: np.nansum(x**2), x, grad=lambda x: np.nan_to_num(3 * x))


class TestWhatPrecisionShows:
    def test_a_lost_slope_that_f_shows_fails(self):
        fails(np.arcsinh, np.array([1e20], np.float32), vjp=lambda u, x: 0 * u)
        passes(np.arcsinh, np.array([1e20], np.float32), vjp=lambda u, x: u / x)

    def test_a_lost_slope_that_f_cannot_show_is_no_failure(self):
        assert check(torch.expm1, tensor([-20], torch.float32)).verdict != "fail"

    @both_widths
    @pytest.mark.parametrize("f", [torch.tanh, torch.sigmoid, torch.erf, F.softplus, F.gelu, F.silu])
    def test_saturated_activations(self, f, dtype):
        passes(f, torch.linspace(-40, 40, 81, dtype=dtype))

    def test_a_large_offset_that_drowns_the_change_is_no_pass(self):
        def f(x):
            return np.float32(np.sin(x).sum() + 1e12)

        x = normal(5).astype(np.float32)
        assert check(f, x, grad=np.cos).verdict != "fail"
        assert not check(f, x, grad=lambda x: 2 * np.cos(x))

    def test_a_small_spread_about_a_large_mean(self):
        x = 1e6 + normal(20)
        passes(np.var, x, grad=lambda x: (x - x.mean()) / 10)
        fails(np.var, x, grad=lambda x: (x - x.mean()) / 9.5)


class TestFlat:
    @both_widths
    def test_an_ignored_input_is_right(self, dtype):
        passes(lambda x, unused: x.sin(), randn(4, dtype=dtype), randn(3, dtype=dtype))
        passes(lambda x, unused: x.sin() + 0 * unused.sum(), randn(4, dtype=dtype), randn(3, dtype=dtype))

    @both_widths
    def test_a_gradient_for_an_ignored_input_fails(self, dtype):
        f = custom(lambda x, y: x.sin(), lambda dy, x, y: (dy * x.cos(), 1e-2 * dy))
        assert blamed(fails(f, randn(4, dtype=dtype), randn(4, seed=1, dtype=dtype))) == {"args[1]"}

    @both_widths
    @pytest.mark.parametrize(
        "f",
        [lambda x: x.softmax(-1).sum(), lambda x: 0 * x, lambda x: x.sin() ** 2 + x.cos() ** 2, lambda x: x - x],
        ids=["softmax", "zero", "pythagoras", "difference"],
    )
    def test_a_flat_function_tests_nothing(self, f, dtype):
        x = randn(3, 7, dtype=dtype)
        undecided(f, x)
        fails(lambda x: f(through(lambda g: g + 0.01, x)), x)

    @numpy_widths
    def test_a_minimum_is_not_a_flat_function(self, dtype):
        x = np.ones(4, dtype)
        passes(lambda x: np.sum((x - 1) ** 2), x, grad=lambda x: 2 * (x - 1))
        fails(lambda x: np.sum((x - 1) ** 2), x, grad=lambda x: 2 * (x - 1) + 0.01)

    @both_widths
    def test_a_bias_that_a_normalisation_cancels(self, dtype):
        def f(x, bias):
            return F.batch_norm(x + bias, None, None, training=True)

        passes(f, randn(32, 5, dtype=dtype), randn(5, seed=1, dtype=dtype))

    @both_widths
    def test_an_input_that_is_all_zeros(self, dtype):
        x, a, b = randn(6, 4, dtype=dtype), randn(4, 2, seed=1, dtype=dtype), torch.zeros(2, 4, dtype=dtype)
        passes(lambda x, a, b: (x + x @ a @ b).tanh(), x, a, b)
        assert blamed(fails(lambda x, a, b: (x + x @ a @ off(b)).tanh(), x, a, b)) == {"args[2]"}


class TestDetached:
    def test_an_output_without_a_gradient_is_listed(self):
        report = passes(lambda x: torch.native_layer_norm(x, (5,), None, None, 1e-5), randn(3, 5))
        assert len(report.unchecked) == 2

    @pytest.mark.parametrize(
        "f",
        [
            lambda x, y: x.sin() * y.detach(),
            lambda x, y: x * torch.from_numpy(y.detach().numpy() ** 2),
            lambda x, y: x * y[0].item(),
            lambda x, y: (x * y).detach(),
        ],
        ids=["detach", "numpy", "item", "everything"],
    )
    def test_an_input_that_moves_f_and_gets_no_gradient_fails(self, f):
        report = fails(f, randn(4), randn(4, seed=1))
        assert "args[1]" in blamed(report)
        assert "detach" in str(report) and "wrt" in str(report)

    def test_wrt_excuses_it(self):
        passes(lambda x, y: x.sin() * y.detach(), randn(4), randn(4, seed=1), wrt=0)

    def test_a_detach_that_changes_nothing_is_right(self):
        passes(lambda x: (x - x.amax(-1, True).detach()).softmax(-1), randn(3, 5))

    def test_an_input_that_the_framework_refuses_is_left_out(self):
        report = passes(F.batch_norm, randn(6, 3), randn(3, seed=1), randn(3, seed=2).exp())
        assert {"args[1]", "args[2]"} <= set(report.unchecked)


class TestUnits:
    @settings(max_examples=40)
    @given(
        units=st.tuples(*[st.sampled_from([1e-6, 1, 1e6])] * 3),
        dtype=st.sampled_from([torch.float64, torch.float32]),
        wrong=st.sampled_from([None, 0, 1]),
        seed=st.integers(0, 99),
    )
    def test_no_change_of_units_changes_a_verdict(self, units, dtype, wrong, seed):
        out, *ins = units

        def f(*xs):
            a, b = ((off(x) if i == wrong else x) / ins[i] for i, x in enumerate(xs))
            return out * (a @ b).tanh()

        report = check(f, randn(4, 3, seed=seed, dtype=dtype) * ins[0], randn(3, 2, dtype=dtype) * ins[1])
        assert report.verdict == ("pass" if wrong is None else "fail"), report
        assert blamed(report) == (set() if wrong is None else {f"args[{wrong}]"})

    @both_widths
    @pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
    def test_an_input_at_zero_has_no_scale_of_its_own(self, unit, dtype):
        x = torch.zeros(4, dtype=dtype)
        passes(lambda x: (x / unit + 0.5).sin(), x)
        fails(lambda x: (off(x) / unit + 0.5).sin(), x)

    @both_widths
    def test_a_small_output_beside_a_large_one(self, dtype):
        x, y = randn(5, dtype=dtype), randn(5, seed=1, dtype=dtype)
        passes(lambda x, y: (1e6 * x.sin(), 1e-6 * y.sin()), x, y)
        assert blamed(fails(lambda x, y: (1e6 * x.sin(), 1e-6 * off(y).sin()), x, y)) == {"args[1]"}

    def test_an_input_with_a_small_share_of_one_output(self):
        assert blamed(fails(lambda x, y: (x.sin() + 1e-6 * off(y).sin()).sum(), randn(5), randn(5))) == {"args[1]"}

    @pytest.mark.parametrize("unit", [1e-150, 1e150])
    def test_the_far_ends_of_float64(self, unit):
        x = unit * normal(5)
        passes(lambda x: np.sin(x / unit).sum(), x, grad=lambda x: np.cos(x / unit) / unit)
        fails(lambda x: np.sin(x / unit).sum(), x, grad=lambda x: 1.01 * np.cos(x / unit) / unit)

    def test_parameters_of_mixed_sizes_in_one_vector(self):
        units = np.array([1e-6, 1, 1e6])
        x = units * [0.4, 1.3, -0.8]
        passes(lambda x: np.sin(x / units).sum(), x, grad=lambda x: np.cos(x / units) / units)
        fails(lambda x: np.sin(x / units).sum(), x, grad=lambda x: np.cos(x / units) / units * [1.01, 1, 1])


def test_the_cost_does_not_grow_with_the_number_of_entries():
    small, large = (passes(lambda x: x.sin().cumsum(0), randn(n)).evaluations for n in (10, 200_000))
    assert large <= 2 * small
