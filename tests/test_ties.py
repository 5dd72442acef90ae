"""Tied entries and kinks that the gradients nearby do not show, or that half precision blurs."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from verdicts import custom, fails, off, passes, randn

from benchmarks.case import Case, seal
from gradvet import check

every_dtype = pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])


def test_shares_of_a_wide_tie_add_to_one():
    passes(np.max, np.ones(100), grad=lambda x: x / 100)
    fails(np.max, np.ones(100), grad=lambda x: x / 90)
    fails(np.max, np.ones(3), grad=lambda x: np.array([1, 0.5, -0.5]))


def test_a_constant_subgradient_is_right_at_the_kink():
    passes(lambda x: np.maximum(x, 0), np.zeros(3), vjp=lambda u, x: u / 2)


def test_a_zero_gradient_cannot_hide_among_many_kinks():
    image = randn(8, 8).round()
    passes(lambda x: x.diff().abs().sum(), image)
    fails(lambda x: x.detach().diff().abs().sum() + 0 * x.sum(), image)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("select", [torch.median, torch.mode, lambda x, dim: x.kthvalue(100, dim)])
def test_an_order_statistic_of_values_that_half_precision_ties(select, seed):
    assert check(lambda x: select(x, 1).values, (randn(4, 300, seed=seed) + 3).bfloat16()).verdict != "fail"


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "select", [lambda x: x.sort(1).values, lambda x: x.float().quantile(0.3, 1)], ids=["sort", "quantile"]
)
def test_an_order_statistic_of_whole_numbers(select, seed):
    x = (2 * randn(4, 30, seed=seed, dtype=torch.float32)).round()
    passes(select, x)
    passes(seal(Case("", select, (x,))).f, x)
    fails(lambda x: select(off(x)), x)


def test_the_few_ties_that_half_precision_makes_by_chance():
    x = randn(64, 2000).bfloat16()
    passes(lambda x: x.amax(1), x)
    fails(custom(lambda x: x.amax(1), lambda u, x: u[:, None] * (x == x.amax(1, True))), x)


def test_a_reference_may_take_another_side_of_a_kink():
    x = randn(4, 9).relu()
    assert "another side" in str(passes(F.relu, x, reference=lambda x: x.clamp(min=0)))
    fails(F.relu, x, reference=lambda x: off(x).clamp(min=0))


def test_many_entries_on_a_seam_of_the_second_derivative_in_forward_mode():
    x = randn(6, 20, dtype=torch.float32).clamp(min=-1)
    assert check(lambda x: F.smooth_l1_loss(x, 0 * x.detach()), x, order=2, modes="forward").verdict != "fail"


def test_runners_up_that_take_over_within_a_step():
    x = torch.cat([torch.tensor([-8.75, -8.75, -8.6875, -8.5, -8.4375]), 4 * randn(120).clamp(min=-1.9)]).bfloat16()
    f = seal(Case("", torch.min, (x,))).f
    assert all(check(f, x, seed=seed).verdict != "fail" for seed in range(10))


def test_a_median_may_share_its_gradient_among_a_tie():
    assert check(np.median, np.array([1.0, 2, 2, 2, 5]), grad=np.array([0, 1, 1, 1, 0]) / 3).verdict != "fail"


@every_dtype
def test_a_slope_outside_a_kinks_sides(dtype):
    x = randn(16, 64, dtype=dtype).relu()
    passes(F.relu, x)
    fails(custom(F.relu, lambda u, x: u * ((x > 0) + 2 * (x == 0))), x)


@every_dtype
def test_each_of_two_tied_arguments_takes_the_whole_cotangent(dtype):
    a, b = (randn(16, 64, seed=seed, dtype=dtype).relu() for seed in (0, 1))
    passes(torch.maximum, a, b)
    fails(custom(torch.maximum, lambda u, a, b: (u * (a >= b), u * (b >= a))), a, b)


@every_dtype
def test_every_tied_maximum_of_a_pool_takes_the_whole_cotangent(dtype):
    def pool(x):
        return F.max_pool2d(x, 2)

    def backward(u, x):
        return F.interpolate(u, scale_factor=2) * (x == F.interpolate(pool(x), scale_factor=2))

    x = randn(2, 4, 24, 24, dtype=dtype).relu()
    passes(pool, x)
    fails(custom(pool, backward), x)


@pytest.mark.parametrize("seed", range(3))
def test_pairs_that_tie_under_a_standard_deviation(seed):
    passes(lambda x: x.view(-1, 2).std(1), (2 * randn(6, 40, seed=seed, dtype=torch.float32)).round())


@pytest.mark.parametrize("seed", range(4))
def test_one_output_that_is_a_sawtooth_finer_than_a_spacing(seed):
    divisors, x = torch.tensor([2.9, -4.1, 0.021, 7.3, 5.2]).bfloat16(), torch.tensor(5.8).bfloat16()
    assert check(seal(Case("", lambda x: x % divisors, (x,))).f, x, seed=seed).verdict != "fail"
