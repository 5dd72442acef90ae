"""The layers that people write fused kernels for, at about a million elements.

As real kernels do, they accumulate in at least float32 and round the result once.
"""

from collections.abc import Iterator

import torch
import torch.nn.functional as F

from benchmarks.case import Case, with_faults


def rotary(x):
    half = x.shape[-1] // 2
    position = torch.arange(x.shape[-2], device=x.device)[:, None]
    angle = (position * 1e4 ** (-torch.arange(half, device=x.device) / half)).to(x.dtype)
    a, b = x[..., :half], x[..., half:]
    return torch.cat([a * angle.cos() - b * angle.sin(), a * angle.sin() + b * angle.cos()], -1)


def gated_scan(x, gate):
    state, states = torch.zeros_like(x[:, 0]), []
    for value, keep in zip(x.unbind(1), gate.sigmoid().unbind(1), strict=True):
        state = keep * state + value
        states.append(state)
    return torch.stack(states, 1)


def spread(count, limit, like):
    return torch.arange(count, device=like.device) * 7919 % limit


# name: (function, one (shape, standard deviation) per argument)
LAYERS = {
    "gelu": (F.gelu, [((1024, 1000), 1)]),
    "swiglu": (lambda a, b: F.silu(a) * b, [((512, 1376), 1), ((512, 1376), 1)]),
    "rms_norm": (lambda x, w: F.rms_norm(x, w.shape, 1 + w), [((4, 256, 1024), 1), ((1024,), 0.1)]),
    "layer_norm": (
        lambda x, w, b: F.layer_norm(x, w.shape, 1 + w, b),
        [((1300, 768), 1), ((768,), 0.1), ((768,), 0.1)],
    ),
    "softmax": (lambda x: x.softmax(-1), [((8, 250, 512), 1)]),
    "cross_entropy": (lambda z: F.cross_entropy(z, spread(256, 4000, z), reduction="none"), [((256, 4000), 2)]),
    "rotary": (rotary, [((2, 8, 512, 128), 1)]),
    "linear": (F.linear, [((1024, 256), 1), ((384, 256), 1 / 16)]),
    "relu_mlp": (lambda x, a, b: (x @ a).relu() @ b, [((1024, 128), 1), ((128, 256), 1 / 11), ((256, 128), 1 / 16)]),
    "attention": (lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True), [((2, 4, 192, 64), 1)] * 3),
    "conv2d": (lambda x, w: F.conv2d(x, w, padding=1), [((8, 16, 40, 40), 1), ((16, 16, 3, 3), 1 / 12)]),
    "batch_norm": (lambda x: F.batch_norm(x, None, None, training=True), [((16, 32, 40, 40), 1)]),
    "gated_scan": (gated_scan, [((8, 64, 512), 1), ((8, 64, 512), 1)]),
    "embedding": (lambda w: F.embedding(spread(4096, 2000, w), w), [((2000, 256), 0.02)]),
}


def fused(layer):
    def kernel(*xs):
        wide = torch.promote_types(xs[0].dtype, torch.float32)
        return layer(*(x.to(wide) for x in xs)).to(xs[0].dtype)

    return kernel


def cases(dtype: torch.dtype, every: int = 1, offset: int = 0, layers=LAYERS, device="cpu") -> Iterator[Case]:
    for name, (layer, specs) in list(layers.items())[offset % every :: every]:
        rng = torch.Generator().manual_seed(offset)
        args = tuple((torch.randn(shape, generator=rng) * std).to(device, dtype) for shape, std in specs)
        yield from with_faults(Case(name, fused(layer), args), layer)
