"""The float64 twin: what it spares, and that a false one vouches for nothing."""

import pytest
import torch
from verdicts import blamed, fails, off, passes, randn

from gradvet import check

f32, bf16 = torch.float32, torch.bfloat16


def network(spoilt=None, by=0.0):
    def f(*weights):
        h = torch.linspace(-1, 1, 64, dtype=weights[0].dtype).view(4, 16)
        for i, w in enumerate(weights):
            h = h + 0.3 * torch.tanh(h @ (off(w, by) if i == spoilt and w.dtype == f32 else w))
        return h

    return f, *(randn(16, 16, seed=i, dtype=f32) / 4 for i in range(24))


def test_many_float32_inputs_take_fewer_evaluations_than_there_are_inputs():
    report = passes(*network())
    assert report.resolution < 1e-3
    assert report.evaluations < 24


@pytest.mark.parametrize("spoilt", [0, 11, 23])
def test_and_an_error_of_the_stated_size_in_any_one_is_found(spoilt):
    assert blamed(fails(*network(spoilt, 1e-3))) == {f"args[{spoilt}]"}


@pytest.mark.parametrize("dtype", [f32, torch.float16, bf16])
@pytest.mark.parametrize("projection", [torch.tril, lambda x: x])
def test_a_projection_does_not_round_the_twins_steps_away(projection, dtype):
    x = randn(6, 6, dtype=dtype).tril()
    passes(lambda x: x @ x.T, x, domain=projection)
    fails(lambda x: off(x, 0.5) @ off(x, 0.5).T, x, domain=projection)


def test_a_projection_that_undoes_every_step_shows_nothing():
    x = randn(5)
    assert check(lambda x: off(x, 1).sin(), x, domain=lambda _: x).verdict == "inconclusive"


def test_a_twin_that_differs_in_one_row_is_not_trusted():
    def f(x):
        y = x.sin()
        if x.dtype == bf16:  # the kernel's forward pass skips the last row, and its backward pass does not
            y = y - torch.cat([0 * y[:-1], y[-1:]]).detach()
        return y

    fails(f, randn(4000, 16, dtype=bf16))


def test_a_twin_with_the_same_values_and_another_slope_is_not_trusted():
    def f(*xs):
        return sum(x + (x.detach() if x.dtype == f32 else 0) for x in xs) + 1

    fails(f, *torch.zeros(12, 5))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("dtype", [f32, bf16])
@pytest.mark.parametrize(
    "loss",
    [
        lambda x: torch.rms_norm(x / 50, (16,))[:, 0].mean() + 9,
        lambda x: (x * (torch.rand_like(x) > 0.5)).mean() + 9,
        lambda x: (x.softmax(-1) / 100 + torch.finfo(x.dtype).eps).log().mean(),
    ],
    ids=["default eps", "random mask", "finfo"],
)
def test_a_loss_whose_twin_is_another_function_with_much_the_same_value(loss, dtype, seed):
    assert check(lambda *xs: sum(map(loss, xs)) / 9, *randn(9, 4, 16, seed=seed, dtype=dtype)).verdict != "fail"


@pytest.mark.parametrize("seed", range(8))
def test_rounding_ties_saturated_entries_under_a_maximum(seed):
    x = (3 * randn(1, 2, 8, 8, seed=seed)).half()
    assert check(lambda x: torch.nn.functional.max_pool2d(x.tanh(), 2), x).verdict != "fail"
