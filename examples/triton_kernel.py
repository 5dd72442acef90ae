"""Check a Triton RMSNorm in the dtype that it is compiled for, with no reference implementation.

Without a GPU, run it under Triton's interpreter: TRITON_INTERPRET=1 python examples/triton_kernel.py
"""

import torch
import triton
import triton.language as tl

import gradvet


@triton.jit
def forward_kernel(X, W, Y, Scale, width, BLOCK: tl.constexpr):
    row, column = tl.program_id(0), tl.arange(0, BLOCK)
    inside = column < width
    x = tl.load(X + row * width + column, inside, 0).to(tl.float32)
    w = tl.load(W + column, inside, 0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(x * x) / width + 1e-5)
    tl.store(Scale + row, scale)
    tl.store(Y + row * width + column, x * scale * w, inside)


@triton.jit
def backward_kernel(DY, X, W, Scale, DX, DW, width, BUG: tl.constexpr, BLOCK: tl.constexpr):
    row, column = tl.program_id(0), tl.arange(0, BLOCK)
    inside = column < width
    scale = tl.load(Scale + row)
    unit = tl.load(X + row * width + column, inside, 0).to(tl.float32) * scale
    dy = tl.load(DY + row * width + column, inside, 0).to(tl.float32)
    d = dy * tl.load(W + column, inside, 0).to(tl.float32)
    projection = tl.sum(d * unit) / width
    if BUG == "padded width":
        projection = tl.sum(d * unit) / BLOCK
    if BUG == "no projection":
        projection = 0.0
    if BUG == "mean taken off":
        d -= tl.sum(d) / width
    tl.store(DX + row * width + column, scale * (d - unit * projection), inside)
    tl.atomic_add(DW + column, dy * unit, inside)


BUGS = ("padded width", "no projection", "mean taken off")  # what `bug` may plant in the backward kernel


class RMSNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w, bug=""):
        if x.dtype == torch.float64:
            raise TypeError("this kernel computes in float32")
        x, (rows, width) = x.contiguous(), x.shape
        y, scale = torch.empty_like(x), x.new_empty(rows, dtype=torch.float32)
        forward_kernel[(rows,)](x, w, y, scale, width, triton.next_power_of_2(width))
        ctx.save_for_backward(x, w, scale)
        ctx.bug = bug
        return y

    @staticmethod
    def backward(ctx, dy):
        x, w, scale = ctx.saved_tensors
        rows, width = x.shape
        dx, dw = torch.empty_like(x), torch.zeros_like(w, dtype=torch.float32)
        backward_kernel[(rows,)](dy.contiguous(), x, w, scale, dx, dw, width, ctx.bug, triton.next_power_of_2(width))
        return dx, dw.to(w.dtype), None


def inputs(rows, width, dtype, device):
    rng = torch.Generator().manual_seed(0)
    x, w = torch.randn(rows, width, generator=rng), 1 + torch.randn(width, generator=rng) / 10
    return x.to(device, dtype), w.to(device, dtype)


def main():
    x, w = inputs(4, 96, torch.float16, "cuda" if torch.cuda.is_available() else "cpu")
    print(gradvet.assert_grads(RMSNorm.apply, x, w))

    report = gradvet.check(RMSNorm.apply, x, w, "padded width")
    print(report)
    assert report.verdict == "fail"


if __name__ == "__main__":
    main()
