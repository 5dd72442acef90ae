"""float16, bfloat16, mixed dtypes and autocast, and the errors of low rank that random probes barely see."""

import ml_dtypes
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from verdicts import blamed, custom, fails, normal, off, passes, randn, through

from benchmarks import kernels
from benchmarks.case import SUBTLE, Case, seal
from gradvet import check

bf16 = torch.bfloat16
halves = pytest.mark.parametrize("dtype", [torch.float16, bf16], ids=["f16", "bf16"])
open_and_sealed = pytest.mark.parametrize("sealed", [False, True], ids=["open", "sealed"])


def call(f, *args, sealed):
    return (seal(Case("", f, args)).f if sealed else f, *args)


def norm(centred, fault=None):
    """A layer norm (centred) or an RMS norm, computed in at least float32 as a fused kernel would."""

    def parts(x):
        x = x.to(torch.promote_types(x.dtype, torch.float32))
        x = x - x.mean(-1, True) if centred else x
        scale = (x.square().mean(-1, True) + 1e-5).rsqrt()
        return x * scale, scale

    def backward(dy, x, w):
        unit, scale = parts(x)
        d, width = dy.to(unit.dtype) * w, x.shape[-1]
        count = 2 ** width.bit_length() if fault == "padded width" else width
        projection = 0 if fault == "no projection" else unit * (d * unit).sum(-1, True) / count
        mean = d.mean(-1, True) * (centred + (fault == "mean taken off once too often"))
        return (scale * (d - mean - projection)).to(x.dtype), (dy * unit).sum(0).to(w.dtype)

    return custom(lambda x, w: (parts(x)[0] * w).to(x.dtype), backward)


@halves
@open_and_sealed
@pytest.mark.parametrize("centred", [False, True], ids=["rms", "layer"])
@pytest.mark.parametrize("fault", [None, "no projection", "padded width", "mean taken off once too often"])
def test_errors_of_low_rank(fault, centred, sealed, dtype):
    x, w = randn(32, 3072, dtype=dtype), 1 + randn(3072, seed=1, dtype=dtype) / 10
    report = (fails if fault else passes)(*call(norm(centred, fault), x, w, sealed=sealed))
    assert blamed(report) == ({"args[0]"} if fault else set())


@halves
@open_and_sealed
def test_a_softmax_that_drops_its_projection(sealed, dtype):
    def backward(dy, x):
        return (x.double().softmax(-1) * dy).to(x.dtype)

    x = randn(16, 4000, dtype=dtype)
    passes(*call(lambda x: x.softmax(-1), x, sealed=sealed))
    fails(*call(custom(lambda x: x.softmax(-1), backward), x, sealed=sealed))


SHAPES = {
    "gelu": [(64, 200)],
    "swiglu": [(32, 344)] * 2,
    "softmax": [(2, 50, 128)],
    "rotary": [(2, 2, 64, 32)],
    "linear": [(96, 64), (48, 64)],
    "attention": [(1, 2, 48, 32)] * 3,
    "gated_scan": [(2, 16, 64)] * 2,
}


@halves
@open_and_sealed
@pytest.mark.parametrize("name", SHAPES)
def test_fused_layers(name, sealed, dtype):
    def last_row_lost(g):
        return g.flatten(0, -2).index_fill(0, torch.tensor(-1), 0).view_as(g)

    layer = kernels.fused(kernels.LAYERS[name][0])
    args = [randn(*shape, seed=seed, dtype=dtype) for seed, shape in enumerate(SHAPES[name])]
    passes(*call(layer, *args, sealed=sealed))
    fails(*call(lambda x, *rest: layer(off(x, SUBTLE[dtype]), *rest), *args, sealed=sealed))
    fails(*call(lambda x, *rest: layer(through(last_row_lost, x), *rest), *args, sealed=sealed))


@halves
@open_and_sealed
def test_a_loss_that_is_one_half_precision_number(sealed, dtype):
    x, labels = randn(8, 50, dtype=dtype), torch.arange(8)
    assert check(*call(lambda x: F.cross_entropy(x, labels), x, sealed=sealed)).verdict != "fail"
    fails(*call(lambda x: F.cross_entropy(off(x, 0.5), labels), x, sealed=sealed))


@open_and_sealed
@pytest.mark.parametrize("size", [1e-3, 100])
def test_float16_near_the_ends_of_its_range(size, sealed):
    x = size * randn(40, 30, dtype=torch.float16).clamp(-2.5, 2.5)
    assert check(*call(torch.square, x, sealed=sealed)).verdict != "fail"
    fails(*call(lambda x: off(x, 1).square(), x, sealed=sealed))


@open_and_sealed
def test_half_activations_with_float32_weights(sealed):
    def f(x, w):
        return (F.rms_norm(x.to(w.dtype), w.shape) * w).to(x.dtype)

    x, w = randn(64, 96, dtype=bf16), 1 + randn(96, seed=1, dtype=torch.float32) / 10
    passes(*call(f, x, w, sealed=sealed))
    assert blamed(fails(*call(lambda x, w: f(x, off(w, 0.1)), x, w, sealed=sealed))) == {"args[1]"}


def test_the_precision_of_the_call_does_not_excuse_a_float32_input():
    def f(x, y):
        return x.sin(), off(y, 0.003).sin()

    assert blamed(fails(f, randn(50, dtype=bf16), randn(50, dtype=torch.float32))) == {"args[1]"}


@halves
@pytest.mark.parametrize("where", ["inside", "outside"])
def test_autocast(where, dtype):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(32, 48), nn.GELU(), nn.LayerNorm(48), nn.Linear(48, 16))
    x = randn(24, 32, dtype=torch.float32)

    def f(model, x, wrap):
        with torch.autocast("cpu", dtype, enabled=True) if where == "inside" else torch.enable_grad():
            return model(wrap(x))

    with torch.autocast("cpu", dtype, enabled=where == "outside"):
        passes(f, model, x, lambda x: x)
        assert blamed(fails(f, model, x, lambda x: off(x, 0.15))) == {"args[1]"}


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_numpy_half_precision(dtype):
    x = normal(40, 8).astype(dtype)
    passes(np.sin, x, vjp=lambda u, x: u * np.cos(x))
    fails(np.sin, x, vjp=lambda u, x: u * np.cos(x) * dtype(1.125))


def test_a_fault_in_the_half_precision_path_alone_is_not_hidden_by_a_float64_run():
    fails(lambda x: (off(x, 0.1) if x.dtype == bf16 else x).tanh(), randn(200, dtype=bf16))


def test_a_fault_in_the_float64_path_alone_is_not_blamed_on_half_precision():
    passes(lambda x: (x if x.dtype == bf16 else off(x, 0.1)).tanh(), randn(200, dtype=bf16))


def test_another_function_in_float64_is_no_twin():
    passes(lambda x: x.tanh() if x.dtype == bf16 else x.sin(), randn(200, dtype=bf16))
    passes(lambda x: F.rms_norm(x, (20,)), randn(10, 20, dtype=torch.float32) * 1e-3)  # its eps is the dtype's


@open_and_sealed
@pytest.mark.parametrize(
    "f", [lambda x: (16 * x).round() / 16 * x, lambda x: 50 * x % 1], ids=["quantised", "sawtooth"]
)
def test_a_staircase_finer_than_the_step_is_no_false_alarm(f, sealed, request):
    if request.node.callspec.id == "quantised-sealed":
        reason = "stairs of under four spacings cannot be told from rounding without a float64 run"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    assert check(*call(f, randn(200, seed=201).to(bf16), sealed=sealed)).verdict != "fail"


@halves
@pytest.mark.parametrize(
    "f",
    [
        lambda x: F.hardshrink(x).float().sum(),
        lambda x: F.hardshrink(x).sum(1),
        lambda x: x + x.floor(),
        lambda x: 5 * x % 0.8,
    ],
    ids=["summed", "rows", "stairs", "sawtooth"],
)
def test_the_trend_of_many_jumps_is_not_taken_for_a_slope(f, dtype):
    assert check(*call(f, randn(40, 500, dtype=dtype), sealed=True)).verdict != "fail"


def test_forward_mode_under_autocast():
    def f(x, w):
        with torch.autocast("cpu", bf16):
            return (x @ w).float().softmax(1)

    passes(f, randn(8, 32, dtype=torch.float32), randn(32, 8, seed=1, dtype=torch.float32) / 6, modes="forward")


def test_a_bound_that_the_dtype_rounds():
    passes(torch.log, randn(20).clamp(0.1, 0.9).half(), domain=(0.1, 0.9))
