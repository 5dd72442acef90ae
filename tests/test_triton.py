"""Real Triton kernels, right and wrong: natively on a GPU, and under Triton's interpreter without one."""

import pytest
import torch
import triton
import triton.language as tl
from verdicts import blamed, fails, passes, randn

from benchmarks.gpu import attention_cases, rms_norm_cases
from examples.triton_kernel import BUGS, RMSNorm, inputs

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
needs_gpu = pytest.mark.skipif(DEVICE == "cpu", reason="needs a CUDA GPU")
dtypes = pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)


@triton.jit
def softmax_kernel(X, Y, width, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    at = tl.program_id(0) * width + column
    x = tl.load(X + at, column < width, float("-inf")).to(tl.float32)
    weights = tl.exp(x - tl.max(x))
    tl.store(Y + at, weights / tl.sum(weights), column < width)


@triton.jit
def softmax_backward_kernel(DY, Y, DX, width, row_stride, column_stride, BLOCK: tl.constexpr):
    row, column = tl.program_id(0), tl.arange(0, BLOCK)
    y = tl.load(Y + row * width + column, column < width, 0).to(tl.float32)
    dy = tl.load(DY + row * row_stride + column * column_stride, column < width, 0).to(tl.float32)
    tl.store(DX + row * width + column, y * (dy - tl.sum(y * dy)), column < width)


class Softmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, bug):
        y = torch.empty_like(x)
        softmax_kernel[(len(x),)](x, y, x.shape[1], triton.next_power_of_2(x.shape[1]))
        ctx.save_for_backward(y)
        ctx.bug = bug
        return y

    @staticmethod
    def backward(ctx, dy):
        (y,) = ctx.saved_tensors
        rows, width = y.shape
        dx = dy if ctx.bug == "stores into the cotangent" and dy.is_contiguous() else torch.zeros_like(y)
        grid = (rows - (ctx.bug == "skips the last row"),)
        block = triton.next_power_of_2(width) // (2 if ctx.bug == "block too small" else 1)
        strides = (dy.stride(0), min(dy.stride(1), 1)) if ctx.bug == "assumes dense rows" else dy.stride()
        softmax_backward_kernel[grid](dy, y, dx, width, *strides, block)
        return dx, None


@dtypes
def test_right_kernels_pass(dtype):
    passes(RMSNorm.apply, *inputs(3, 96, dtype, DEVICE))
    passes(Softmax.apply, randn(3, 40, dtype=dtype).to(DEVICE), None)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("bug", BUGS)
def test_a_wrong_rms_norm_fails(bug, dtype):
    assert blamed(fails(RMSNorm.apply, *inputs(3, 96, dtype, DEVICE), bug)) == {"args[0]"}


@pytest.mark.parametrize(
    "bug", ["skips the last row", "block too small", "stores into the cotangent", "assumes dense rows"]
)
def test_a_wrong_softmax_fails(bug):
    fails(Softmax.apply, randn(3, 40, dtype=torch.float16).to(DEVICE), bug)


@needs_gpu
@pytest.mark.parametrize("cases", [rms_norm_cases, attention_cases])
def test_at_real_size(cases):
    for case in cases():
        if case.fault != "element":  # one entry in 17 million is below what bfloat16 always resolves
            (fails if case.fault else passes)(case.f, *case.args)


@needs_gpu
def test_arrays_stay_on_their_device():
    devices = set()
    passes(lambda x, w: devices.add(x.device) or RMSNorm.apply(x, w), *inputs(512, 768, torch.bfloat16, DEVICE))
    assert {device.type for device in devices} == {"cuda"}


@needs_gpu
def test_dropout_on_the_device_is_replayed_and_its_generator_restored():
    x, before = randn(64, 64).to(DEVICE), torch.cuda.get_rng_state()
    passes(torch.nn.Dropout(), x)
    assert torch.equal(torch.cuda.get_rng_state(), before)
