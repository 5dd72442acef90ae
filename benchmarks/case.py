"""One labelled case, and the faults that can be planted in a correct PyTorch function."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch

DTYPES = {"f64": torch.float64, "f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}

# Relative size of the two subtle faults, `scale` and `leak`.
SUBTLE = {torch.float64: 1e-6, torch.float32: 1e-3, torch.float16: 2e-2, torch.bfloat16: 1e-1}


@dataclass(frozen=True)
class Case:
    name: str
    f: Callable
    args: tuple
    fault: str | None = None  # None: the gradient is right


def seal(case: Case) -> Case:
    """Refuse every other dtype, as a compiled kernel does: no float64 twin can be run."""
    dtypes = [x.dtype for x in case.args]

    def sealed(*xs):
        if [x.dtype for x in xs] != dtypes:
            raise TypeError("this kernel is compiled for one dtype")
        return case.f(*xs)

    return replace(case, f=sealed)


def corruptions(gradient: torch.Tensor) -> dict[str, Callable]:
    """Linear corruptions of a gradient shaped like `gradient`, by name."""
    size = SUBTLE[gradient.dtype]
    magnitude = gradient.flatten().double().abs()
    live = magnitude.nonzero().flatten()
    if len(live) == 0:
        return {}
    typical = live[magnitude[live].argsort()[(3 * len(live)) // 4]]
    keep_all_but_one = torch.ones(gradient.numel(), dtype=gradient.dtype, device=gradient.device)
    keep_all_but_one[typical] = 0
    faults = {
        "scale": lambda g: g * (1 + size),
        "leak": lambda g: g + size * g.flatten().roll(1).view(g.shape),
        "element": lambda g: g * keep_all_but_one.view(g.shape),
    }
    if gradient.ndim > 1:
        keep_all_but_last_row = torch.ones_like(gradient, memory_format=torch.contiguous_format)
        keep_all_but_last_row.view(-1, gradient.shape[-1])[-1] = 0
        faults["tail"] = lambda g: g * keep_all_but_last_row
    return faults


def plant(case: Case, name: str, corrupt: Callable) -> Case:
    """Corrupt the first argument's gradient, in its own dtype only, as a kernel's bug would."""
    dtype = case.args[0].dtype

    class Corrupt(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.clone()

        @staticmethod
        def backward(ctx, g):
            return corrupt(g) if g.dtype == dtype else g

    return replace(case, f=lambda x, *rest: case.f(Corrupt.apply(x), *rest), fault=name)


def gradients(f: Callable, args: tuple, cotangent_dtype: torch.dtype) -> tuple[torch.Tensor, ...]:
    """Each argument's gradient under a fixed random cotangent."""
    args = [x.detach().clone().requires_grad_() for x in args]
    out = f(*args)
    outs = [y for y in (out if isinstance(out, tuple) else (out,)) if y.requires_grad]
    rng = torch.Generator().manual_seed(0)
    us = [torch.randn(y.shape, generator=rng).to(cotangent_dtype).to(y) for y in outs]
    return torch.autograd.grad(outs, args, us, allow_unused=True, materialize_grads=True)


def with_faults(case: Case, twin: Callable) -> list[Case]:
    """The case and its planted faults; `twin` is the same function in float64.

    Dropped: a case whose first gradient is zero, or with any gradient further from the twin's than a
    fifth of the subtle fault; and a fault that does not stand five times above rounding where it acts.
    """
    dtype = case.args[0].dtype
    wide = tuple(x.double() for x in case.args)
    pairs = list(zip(gradients(case.f, case.args, dtype), gradients(twin, wide, dtype), strict=True))
    got, exact = pairs[0]
    if exact.norm() < 1e-10 or not all((a - b).norm() <= SUBTLE[dtype] / 5 * b.norm() for a, b in pairs):
        return []
    rounding = got.double() - exact
    floor = max(rounding.square().mean().sqrt(), torch.finfo(dtype).eps * exact.abs().mean(), 1e-12)
    cases = [case]
    for name, corrupt in corruptions(got).items():
        change = corrupt(got).double() - got.double()
        if change.any() and change[change != 0].square().mean().sqrt() > 5 * floor:
            cases.append(plant(case, name, corrupt))
    return cases
