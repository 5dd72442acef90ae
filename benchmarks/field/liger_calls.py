"""Liger-Kernel's Triton operators, under Triton's interpreter, which cannot run swiglu or fused_linear_jsd."""

from collections.abc import Iterator
from functools import partial

import torch

from .call import Call, right, wrong

ROWS, WIDTH, VOCABULARY = 5, 96, 50
FAULTS = {
    "rms_norm in place": "by design: writes into its cotangent",
    "fused_linear_cross_entropy": "no gradient for the weight when the input is frozen",
}
# The interpreter cannot do arithmetic in bfloat16. These widen first: their results are within 1% of float32's.
WIDENED = {
    "sparsemax",
    "layer_norm",
    "rms_norm gemma",
    "poly_norm",
    "multi_token_attention",
    "cross_entropy per token",
    "fused_linear_cross_entropy",
    "fused_linear_cross_entropy per token",
    "kl_div",
    "jsd",
}


def interpreted():
    """Liger's functional API. The interpreter has no libdevice, so the two functions taken from it are spelt out."""
    import triton.language as tl
    from triton.language.extra import libdevice

    libdevice.rsqrt = lambda x: tl.math.rsqrt(x)
    libdevice.tanh = lambda x: 1 - 2 / (tl.exp(2 * x) + 1)
    from liger_kernel.transformers import functional

    return functional


def calls() -> Iterator[Call]:
    liger = interpreted()
    for dtype in (torch.float32, torch.float16, torch.bfloat16):
        torch.manual_seed(0)
        for name, f, *args in [*layers(liger, dtype), *losses(liger, dtype)]:
            if dtype != torch.bfloat16 or name in WIDENED:
                label = f"{name} {str(dtype).removeprefix('torch.')}"
                yield wrong(FAULTS[name], label, f, *args) if name in FAULTS else right(label, f, *args)


def leaf(dtype, *shape, scale=1.0):
    return (scale * torch.randn(shape, dtype=dtype)).requires_grad_()


def layers(liger, dtype) -> list[tuple]:
    data, new = partial(torch.randn, dtype=dtype), partial(leaf, dtype)
    x, other, w, b = new(ROWS, WIDTH), new(ROWS, WIDTH), new(WIDTH), new(WIDTH)
    q, k = new(1, 3, 4, 16).transpose(1, 2), new(1, 3, 2, 16).transpose(1, 2)
    angles = data(3, 1, 3, 8).repeat(1, 1, 1, 2)
    rms_norm = partial(liger.liger_rms_norm, eps=1e-6, in_place=False)
    return [
        ("softmax", liger.liger_softmax, x),
        ("sparsemax", liger.liger_sparsemax, x),
        ("geglu", liger.liger_geglu, x, other),
        ("relu_squared", liger.liger_relu_squared, x),
        ("layer_norm", liger.liger_layer_norm, x, w, b, 1e-6),
        ("group_norm", liger.liger_group_norm, new(2, 6, 10), new(6), new(6), 6, 2, 1e-6),
        ("rms_norm in place", liger.liger_rms_norm, x, w, 1e-6),
        ("rms_norm", rms_norm, x, w),
        ("rms_norm gemma", partial(rms_norm, offset=1.0, casting_mode="gemma"), x, w),
        ("fused_add_rms_norm", partial(liger.liger_fused_add_rms_norm, in_place=False), x, other, w, 1e-6),
        ("modulated_rms_norm", partial(liger.liger_modulated_rms_norm, in_place=False), x, w, new(WIDTH), b),
        ("poly_norm", partial(liger.liger_poly_norm, in_place=False), x, new(3), new()),
        ("rope", liger.liger_rope, q, k, angles[0].cos(), angles[0].sin()),
        ("qwen2vl_mrope", liger.liger_qwen2vl_mrope, q, k, angles.cos(), angles.sin(), [2, 3, 3]),
        ("multi_token_attention", liger.liger_multi_token_attention, new(1, 1, 5, 5), new(1, 1, 3, 3), new(1), 1, 1),
        ("attn_res", liger.liger_attn_res, new(3, 1, 2, WIDTH), new(WIDTH, scale=0.1), w),
    ]


def losses(liger, dtype) -> list[tuple]:
    logits, labels = leaf(dtype, ROWS, VOCABULARY), torch.tensor([3, 49, -100, 0, 17])
    linear = leaf(dtype, ROWS, WIDTH), leaf(dtype, VOCABULARY, WIDTH, scale=0.1), labels, leaf(dtype, VOCABULARY)
    student, teacher = torch.randn(2, ROWS, VOCABULARY, dtype=dtype).softmax(2)
    log_student = student.log().requires_grad_()
    plain, fused = liger.liger_cross_entropy, liger.liger_fused_linear_cross_entropy
    smoothed = partial(plain, label_smoothing=0.1, softcap=3.0, lse_square_scale=0.01)
    return [
        ("cross_entropy", plain, logits, labels),
        ("cross_entropy per token", partial(plain, reduction="none"), logits, labels),
        ("cross_entropy smoothed", smoothed, logits, labels, torch.rand(VOCABULARY, dtype=dtype)),
        ("fused_linear_cross_entropy", fused, *linear),
        ("fused_linear_cross_entropy per token", partial(fused, reduction="none"), *linear),
        ("kl_div", liger.liger_kl_div, log_student, teacher),
        ("jsd", liger.liger_jsd, log_student, teacher.log()),
        ("tvd", liger.liger_tvd, student.clone().requires_grad_(), teacher),
    ]
