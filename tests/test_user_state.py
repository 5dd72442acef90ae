"""Whatever happens, the user's arrays, gradients, buffers, generators and flags are as they were."""

import itertools
import random
import signal
import warnings
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from torch import nn
from verdicts import fails, normal, off, passes, randn

from gradvet import check


class Workshop:
    """A model in the middle of training, and a loss that disturbs all that it can reach."""

    def __init__(self, wrong=False, at_call=lambda: None):
        with torch.random.fork_rng():
            torch.manual_seed(0)
            self.model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(0.2), nn.Linear(4, 2))
        self.model[0].weight.grad = torch.ones(4, 3)
        self.model[3].bias.requires_grad_(False)
        self.x = randn(5, 3, dtype=torch.float32).requires_grad_()
        self.x.grad = torch.full((5, 3), 2.0)
        self.gain = randn(2, dtype=torch.float32)
        self.wrong, self.at_call = wrong, at_call

    def loss(self, model, x):
        y = model(off(x, 0.1) if self.wrong else x) * self.gain * np.random.rand() * random.random()
        self.at_call()
        return y

    def check(self):
        return check(self.loss, self.model, self.x, params=[self.gain])

    def snapshot(self):
        tensors = [self.x, self.gain, *self.model.parameters(), *self.model.buffers()]
        return {
            "values": [t.detach().numpy().tobytes() for t in tensors],
            "identity": [(id(t), t.data_ptr(), t.dtype, t.requires_grad) for t in tensors],
            "gradients": [None if t.grad is None else t.grad.tolist() for t in tensors],
            "training": [m.training for m in self.model.modules()],
            "generators": (torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()),
            "position": np.random.get_state()[2:],
            "flags": (torch.is_grad_enabled(), torch.get_default_dtype(), np.geterr(), warnings.filters[:]),
            "handler": signal.getsignal(signal.SIGINT),
        }


@pytest.fixture(autouse=True, scope="module")
def lazy_imports_are_done():
    """Importing a library may add warning filters."""
    Workshop(wrong=True).check()


@pytest.mark.parametrize(("wrong", "verdict"), [(False, "pass"), (True, "fail")])
def test_after_a_verdict(wrong, verdict):
    shop = Workshop(wrong)
    before = shop.snapshot()
    assert shop.check().verdict == verdict
    assert shop.snapshot() == before


@pytest.mark.parametrize("wrong", [False, True])
def test_after_ctrl_c_at_any_call(wrong, request):
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    counter = itertools.count()
    Workshop(wrong, lambda: next(counter)).check()
    calls = next(counter)
    for last in sorted({*range(min(calls, 4)), *np.linspace(0, calls - 1, 10, dtype=int)}):
        countdown = itertools.count(last, -1)
        shop = Workshop(wrong, lambda left=countdown: next(left) or signal.raise_signal(signal.SIGINT))
        before = shop.snapshot()
        with pytest.raises(KeyboardInterrupt):
            shop.check()
        assert shop.snapshot() == before, f"interrupted at call {last}"


def test_after_an_exception_at_the_given_point():
    shop = Workshop(at_call=lambda: 1 / 0)
    before = shop.snapshot()
    with pytest.raises(ZeroDivisionError):
        shop.check()
    assert shop.snapshot() == before


def test_a_graph_built_before_the_check_can_still_run_backward():
    shop = Workshop()
    pending = shop.loss(shop.model, shop.x).sum()
    assert shop.check()
    pending.backward()
    assert shop.model[3].weight.grad.any()


def test_a_module_that_f_only_closes_over_keeps_its_gradients():
    model = nn.Linear(3, 2)
    passes(lambda x: model(x), randn(4, 3, dtype=torch.float32))
    assert model.weight.grad is None


def test_a_module_that_f_only_closes_over_keeps_its_statistics():
    norm = nn.BatchNorm1d(3)
    passes(lambda x: norm(x), randn(4, 3, dtype=torch.float32))
    assert norm.num_batches_tracked == 0 and not norm.running_mean.any()


def test_numpy_params_come_back_bit_for_bit():
    w = np.array([0.1, -0.0, 1e-310, 3.0])
    before = w.tobytes()
    fails(lambda: np.sin(w).sum(), params=[w], grad=[np.zeros(4)])
    assert w.tobytes() == before


def test_jax_keeps_its_precision_flag_and_its_donated_arguments():
    x = jnp.asarray(normal(4), jnp.float32)
    passes(jax.jit(jnp.sin, donate_argnums=0), x)
    passes(jax.jit(lambda x: x * x, donate_argnums=0), x)
    assert not jax.config.jax_enable_x64 and not x.is_deleted()


def test_checks_in_several_threads_at_once():
    def verdict(seed):
        return check(lambda x: off(x, seed % 2).sin().cumsum(0), randn(50, seed=seed, dtype=torch.float32)).verdict

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(verdict, range(8))) == ["pass", "fail"] * 4


def test_a_graph_from_before_a_forward_mode_check_still_runs():
    layer, x = torch.nn.Linear(3, 2), torch.ones(4, 3, requires_grad=True)
    loss = layer(x).square().sum()
    passes(layer, x, modes="forward")
    loss.backward()
    assert x.grad.any()
