"""Each checker as (f, args) -> "pass" | "fail" | "inconclusive", as text or as a report with that `verdict`."""

from functools import partial
from unittest import mock

import numpy as np
import torch

from gradvet import check

# (step, atol, rtol): the best of a grid search per dtype on part of the operator suite.
TUNED = {
    torch.float64: (1e-5, 1e-9, 3e-7),
    torch.float32: (1e-2, 3e-5, 3e-4),
    torch.float16: (0.25, 1e-2, 1e-2),
    torch.bfloat16: (0.5, 3e-2, 5e-2),
}


def gradvet(f, args):
    return check(f, *args)


def torch_gradcheck(f, args, fast=False, tuned=False):
    options = dict(zip(("eps", "atol", "rtol"), TUNED[args[0].dtype], strict=True)) if tuned else {}
    args = [x.detach().clone().requires_grad_() for x in args]
    # On a mismatch, fast mode builds the whole Jacobian for its message: terabytes on a large input.
    with mock.patch.dict(torch.autograd.gradcheck.__globals__, _run_slow_mode_and_get_error=lambda *a: ""):
        ok = torch.autograd.gradcheck(
            f, args, fast_mode=fast, raise_exception=False, check_undefined_grad=False, **options
        )
    return "pass" if ok else "fail"


def jax_check_grads(f, args):
    """jax.test_util.check_grads itself, with the PyTorch function behind a custom_vjp."""
    import jax
    import jax.numpy as jnp
    from jax.test_util import check_grads

    def to_jax(t):
        return jnp.asarray(t.detach().double().cpu().numpy(), dtype=str(t.dtype).removeprefix("torch."))

    def to_torch(a, like):
        return torch.tensor(np.asarray(a, dtype=np.float64)).to(like)

    def run(xs):
        xs = [to_torch(x, like).requires_grad_() for x, like in zip(xs, args, strict=True)]
        out = f(*xs)
        return xs, out if isinstance(out, tuple) else (out,)

    def backward(xs, us):
        xs, ys = run(xs)
        live = [(y, to_torch(u, y)) for y, u in zip(ys, us, strict=True) if y.requires_grad]
        grads = torch.autograd.grad([y for y, _ in live], xs, [u for _, u in live], materialize_grads=True)
        return tuple(map(to_jax, grads))

    wrapped = jax.custom_vjp(lambda *xs: tuple(map(to_jax, run(xs)[1])))
    wrapped.defvjp(lambda *xs: (wrapped(*xs), xs), backward)
    try:
        with jax.enable_x64(True):
            check_grads(wrapped, tuple(map(to_jax, args)), order=1, modes=["rev"])
    except AssertionError:
        return "fail"
    return "pass"


CHECKERS = {
    "gradvet": gradvet,
    "torch": torch_gradcheck,
    "torch-tuned": partial(torch_gradcheck, tuned=True),
    "torch-fast": partial(torch_gradcheck, fast=True),
    "torch-fast-tuned": partial(torch_gradcheck, fast=True, tuned=True),
    "jax": jax_check_grads,
}
