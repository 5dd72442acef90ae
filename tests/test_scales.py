"""Inputs whose size says little of the function's scale, and gradients too slight to have one."""

import numpy as np
import pytest
import scipy.linalg
import torch
import torch.nn.functional as F
from verdicts import blamed, custom, fails, normal, off, passes, randn

from gradvet import check

f32, f16, bf16 = torch.float32, torch.float16, torch.bfloat16


@pytest.mark.parametrize("offset", [1e6, 1.7e9, 1e11])
def test_a_function_of_time_stamps(offset):
    t = offset + 10 * normal(20)
    assert passes(lambda t: np.sin(t - offset), t, vjp=lambda u, t: u * np.cos(t - offset)).resolution < 1e-3
    fails(lambda t: np.sin(t - offset), t, vjp=lambda u, t: 1.01 * u * np.cos(t - offset))


@pytest.mark.parametrize("unit", [1e-6, 1e6, 1e12])
def test_zeros_have_no_units(unit):
    zeros, b = torch.zeros(8, 16), randn(8, 16, dtype=f32)
    passes(lambda a, b: (a * unit + b).tanh(), zeros, b)
    assert blamed(fails(lambda a, b: (off(a, 0.1) * unit + b).tanh(), zeros, b)) == {"args[0]"}
    if unit < 1e9:
        assert blamed(fails(lambda a, b: (a.detach() * unit + b).tanh(), zeros, b)) == {"args[0]"}


@pytest.mark.parametrize("dtype", [torch.float64, f32, bf16])
def test_a_padding_row_under_normalize(dtype):
    x = torch.cat([randn(6, 40), torch.zeros(1, 40)]).to(dtype)
    passes(F.normalize, x)
    fails(lambda x: F.normalize(off(x, 0.5)), x)


@pytest.mark.parametrize("dtype", [torch.float64, f32, bf16])
def test_a_function_that_vanishes_faster_than_the_step(dtype):
    assert check(lambda x: x.relu() ** 2, torch.zeros(4, 6, dtype=dtype)).verdict != "fail"


@pytest.mark.parametrize("dtype", [f32, bf16])
@pytest.mark.parametrize("flat", [torch.round, F.softshrink, F.hardshrink])
def test_a_long_step_from_zeros_makes_no_slope_of_a_dead_zone(flat, dtype):
    passes(lambda x, p: x + flat(p.to(dtype)), randn(4, 6, dtype=dtype), torch.zeros(4, 6, dtype=dtype))


def test_an_ill_conditioned_matrix():
    def gradient(a, spoilt):
        found = np.linalg.inv(a).T.copy()
        found[5, 5] *= 1 + spoilt
        return found

    a, options = scipy.linalg.hilbert(8), {"wrt": 0, "grad": gradient}
    passes(lambda a, _: np.linalg.slogdet(a)[1], a, 0.0, **options)
    fails(lambda a, _: np.linalg.slogdet(a)[1], a, 0.5, **options)


@pytest.mark.parametrize("low", [-1e4, -1e9, -1e30])
def test_an_additive_mask_among_the_inputs(low):
    q, k, v = randn(3, 1, 2, 8, 16, dtype=f32)
    mask = torch.full((8, 8), low).triu(1)
    passes(F.scaled_dot_product_attention, q, k, v, mask)
    fails(lambda q, k, v, mask: F.scaled_dot_product_attention(off(q), k, v, mask), q, k, v, mask)


@pytest.mark.parametrize(("dtype", "low"), [(f32, -1e9), (f16, -3e4), (bf16, -1e9)])
def test_a_row_that_a_mask_absorbs_is_unchecked(dtype, low):
    x, mask = randn(6, 40, dtype=dtype), torch.tensor([0, 0, 0, 0, 0, low])[:, None]
    assert "absorbs" in str(passes(lambda x: (x + mask.to(x)).softmax(-1), x))
    fails(lambda x: (off(x, 0.2) + mask.to(x)).softmax(-1), x)


def test_outputs_of_very_different_sizes():
    passes(np.exp, np.array([709.7, 1.0, -700]), vjp=lambda u, x: u * np.exp(x))
    x = randn(8, 32, dtype=f32)
    fails(lambda a: (1e6 * a.sin(), 1e-6 * off(a, 1).cos()), x)
    fails(lambda a: (a.sin(), off(a, 1).square().mean()), randn(64, 512, dtype=f32))


@pytest.mark.parametrize("size", [1e-6, 1e-9])
def test_a_tiny_input_that_gets_no_gradient(size):
    x, scale = randn(16, 64, dtype=f32), torch.full((64,), size)
    passes(lambda x, s: x + s * x.tanh(), x, scale)
    assert blamed(fails(lambda x, s: x + s.detach() * x.tanh(), x, scale)) == {"args[1]"}


def test_an_epsilon_that_gets_no_gradient():
    x, eps = randn(8, 32, dtype=f32), torch.tensor(1e-6)
    assert blamed(fails(lambda x, eps: x * (x.square().mean(-1, True) + eps.detach()).rsqrt(), x, eps)) == {"args[1]"}


def test_at_an_optimum_the_bound_is_absolute():
    design, target = normal(200, 10), normal(200, seed=1)
    best = np.linalg.lstsq(design, target)[0]

    def loss(w):
        return ((design @ w - target) ** 2).sum()

    assert passes(loss, best, grad=lambda w: 2 * design.T @ (design @ w - target)).inputs[0].bound < 1e-3
    fails(loss, best, grad=lambda w: 2 * design.T @ design @ w)


@pytest.mark.parametrize(("dtype", "distance"), [(torch.float64, 1e-8), (f32, 0.01), (bf16, 0.1)])
@pytest.mark.parametrize("loss", [F.l1_loss, torch.dist])
@pytest.mark.parametrize("seed", range(3))
def test_a_missing_gradient_close_to_a_sharp_optimum(seed, loss, dtype, distance):
    target = randn(4, 6, seed=seed)
    x = (target + distance * randn(4, 6, seed=seed + 9)).to(dtype)
    fails(lambda x: loss(x.detach(), target.to(dtype).to(x)) + 0 * x.sum(), x)


@pytest.mark.parametrize("seed", range(6))
def test_a_gradient_that_an_invariance_cancels(seed):
    x = randn(8, 32, seed=seed, dtype=f32)
    passes(lambda x, s: F.normalize(x * s), x, torch.tensor(2.0))
    passes(lambda x, s: (x + s).softmax(-1), x, torch.tensor([0.3]))


@pytest.mark.parametrize("centre", [12, 14, 18])
def test_a_saturated_tail_is_no_fault(centre):
    x = randn(8, 32, dtype=f32) + centre
    assert check(torch.sigmoid, x).verdict != "fail"
    assert check(torch.expm1, -x).verdict != "fail"


def test_a_subnormal_float16_gradient_is_scaled_up():
    x = randn(500, 400, dtype=f16)
    assert passes(lambda x: x.tanh().mean(), x).resolution < 0.02
    fails(lambda x: off(x, 0.05).tanh().mean(), x)


@pytest.mark.parametrize("junk", [torch.nan, 0.5])
def test_the_gradient_of_a_masked_entry_is_zero(junk):
    def backward(u, x):
        y = x.softmax(-1)
        return torch.where(x.isinf(), junk, y * (u - (y * u).sum(-1, True)))

    x = randn(4, 9)
    x = x.masked_fill(x < -1, -torch.inf)
    passes(lambda x: x.softmax(-1), x)
    assert x[fails(custom(lambda x: x.softmax(-1), backward), x).findings[0].index] == -torch.inf


@pytest.mark.parametrize("dtype", [f16, bf16])
def test_an_infinite_slope_at_an_edge_that_half_precision_blurs(dtype):
    passes(torch.acos, torch.tensor([1, 0.5, -1], dtype=dtype))
    a, b = torch.tensor([[0, 4, 1], [3, -5, 7]], dtype=dtype)
    assert check(lambda a, b: a.sqrt() + b, a, b).verdict != "fail"


def test_a_penalty_outside_the_domain_is_no_slope():
    x = np.array([0, 1e-7, 2], np.float32)
    assert (
        check(
            lambda x: np.float32(1e10) if (x < 0).any() else ((x - 1) ** 2).sum(), x, grad=lambda x: 2 * (x - 1)
        ).verdict
        != "fail"
    )
