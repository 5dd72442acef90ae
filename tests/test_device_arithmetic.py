"""On an accelerator the arithmetic runs on the framework's own arrays. Here that same path runs on the CPU."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from verdicts import custom, fails, off, passes, randn

import gradvet
from benchmarks.case import Case, seal
from gradvet.adapters import jax as jax_adapter
from gradvet.adapters import torch as torch_adapter
from gradvet.budget import Budget
from gradvet.subject.call import Call
from gradvet.subject.opening import opened

DTYPES = [torch.float64, torch.float32, torch.bfloat16]


@pytest.fixture(autouse=True)
def stay_on_the_device(monkeypatch):
    for adapter in (torch_adapter, jax_adapter):
        monkeypatch.setattr(adapter, "_on_host", lambda array: False)


def test_the_vectors_are_the_frameworks_own():
    for f, x, kind in [(torch.sin, torch.ones(3), torch.Tensor), (jnp.sin, jnp.ones(3), jax.Array)]:
        with opened(Call(f, (x,)), Budget()) as given:
            assert isinstance(given.subject.x, kind)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("sealed", [False, True], ids=["open", "sealed"])
@pytest.mark.parametrize("fault", ["scale", "row", "entry", "nan"])
def test_a_norm_passes_and_its_faults_are_explained(dtype, sealed, fault):
    x, w = randn(40, 600, dtype=dtype), 1 + randn(600, seed=1, dtype=dtype) / 10

    def backward(dy, x):
        dy = dy.clone()
        if fault == "scale":
            return dy * 1.25
        dy[(-1,) if fault == "row" else (3, 5)] = torch.nan if fault == "nan" else 0
        return dy

    def call(first):
        case = Case("", lambda x, w: F.rms_norm(first(x), (600,), w, 1e-5), (x, w))
        return (seal(case) if sealed else case).f, x, w

    if fault == "scale":
        passes(*call(lambda x: x))
    [finding] = fails(*call(custom(torch.clone, backward))).findings
    assert finding.cause == {"scale": "scale", "nan": "non-finite"}.get(fault, "missing")


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(
    "f",
    [
        lambda x: x.round().relu() + x.round().amax(-1, True) * x,
        lambda x: (x - x.detach().round() + x.round().detach()).relu().sum(-1),
        lambda x: x.log(),
        lambda x: (x.sin().T, x.exp().sum() * 1e3),
        lambda x: x.masked_fill(x > 1, -torch.inf).softmax(0).nan_to_num(),
        lambda x: x.flatten()[torch.arange(30) * 7 % 30].tanh(),
    ],
)
def test_kinks_edges_and_several_outputs(f, dtype):
    x = randn(5, 6, dtype=dtype)
    x[1, 2] = x[1, 3] = 0
    assert gradvet.check(f, x).verdict != "fail"
    fails(lambda x: f(off(x, 0.3)), x)


def test_the_other_options():
    x = randn(4, 4, dtype=torch.float32)
    passes(torch.sin, x, order=2, modes=("reverse", "forward"))
    passes(torch.linalg.cholesky, x @ x.T + torch.eye(4), domain="symmetric")
    passes(torch.log, x.abs(), domain="positive")
    passes(torch.exp, torch.complex(x, x.T))
    passes(torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.BatchNorm1d(3)), x)
    fails(custom(lambda x: x.amax(), lambda dy, x: dy * (x == x.amax())), torch.ones(3))


def test_the_other_calls():
    x = randn(3, 4, dtype=torch.float32)
    assert gradvet.check_elements(torch.sin, x)
    assert gradvet.check_elements(lambda x: off(x).sin(), x).verdict == "fail"
    assert gradvet.compare(torch.sin, x, against="float64")
    assert gradvet.compare(lambda x: off(x).sin(), x, against=torch.sin).verdict == "fail"
    assert gradvet.edges(torch.asinh, x[0]).verdict == "fail"
    np.testing.assert_allclose(gradvet.differentiate(lambda x: x.sin().sum(), x).value, x.cos(), atol=1e-3)


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16], ids=["f32", "bf16"])
def test_jax(dtype):
    x = jnp.asarray(np.random.default_rng(0).normal(size=(6, 40)), dtype)
    passes(jax.nn.softmax, x)
    fails(lambda x: jax.nn.softmax(x + 0.25 * (x - jax.lax.stop_gradient(x))), x)
