"""PyTorch's own operator samples (OpInfo): small inputs, several hundred operators.

A sample counts as right when torch.autograd.gradcheck accepts the same values in float64.
"""

from collections.abc import Iterator
from itertools import islice

import torch
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from benchmarks.case import Case, with_faults


def is_real(x: object) -> bool:
    return isinstance(x, torch.Tensor) and x.is_floating_point() and x.layout == torch.strided


def bind(op, sample, dtype: torch.dtype, run_as: torch.dtype):
    """The sample as f(*tensors), its values rounded to `dtype` and held in `run_as`."""
    leaves, spec = tree_flatten((sample.input, sample.args, sample.kwargs))
    slots = [i for i, x in enumerate(leaves) if is_real(x) and x.requires_grad]
    leaves = [x.detach().to(dtype).to(run_as) if is_real(x) else x for x in leaves]

    def f(*xs):
        filled = [x.clone() if is_real(x) else x for x in leaves]
        for slot, x in zip(slots, xs, strict=True):
            filled[slot] = x
        first, args, kwargs = tree_unflatten(filled, spec)
        out = sample.output_process_fn_grad(op.gradcheck_wrapper(op.op, first, *args, **kwargs))
        outs = [torch.view_as_real(y.resolve_conj()) if y.is_complex() else y for y in tree_leaves(out)]
        return tuple(y for y in outs if is_real(y))

    return f, tuple(leaves[i] for i in slots)


def cases(dtype: torch.dtype, every: int = 1, offset: int = 0) -> Iterator[Case]:
    """One sample of each `every`-th operator; `offset` picks other operators and other values."""
    from torch.testing._internal.common_methods_invocations import op_db

    ops = [op for op in op_db if op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")]
    for op in ops[offset % every :: every]:
        if torch.float64 not in op.supported_backward_dtypes("cpu"):
            continue
        torch.manual_seed(offset)
        samples = op.sample_inputs("cpu", torch.float64, requires_grad=True, set_seed=False)
        for index, sample in enumerate(islice(samples, 30)):
            try:
                f, args = bind(op, sample, dtype, dtype)
                twin, wide = bind(op, sample, dtype, torch.float64)
                if not args or args[0].numel() < 4 or sum(x.numel() for x in args) > 400:
                    continue
                torch.autograd.gradcheck(twin, [x.clone().requires_grad_() for x in wide], check_undefined_grad=False)
                found = with_faults(Case(f"{op.full_name}#{index}", f, args), twin)
            except Exception:  # not smooth at this point, or not supported in this dtype
                continue
            if found:
                yield from found
                break
