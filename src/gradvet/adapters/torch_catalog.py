"""PyTorch's operators, from OpInfo: the samples of its own test suite.

Importing them changes PyTorch's global flags, so audits do it in worker processes only.
"""

from itertools import islice
from typing import Any

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves

from . import flags
from .catalog import Sample, Unsupported

VERSION = str(torch.__version__)
LOOKED_AT = 200  # samples of one operator: a few have thousands
MOST_ENTRIES = 2000  # of one sample: the larger ones test speed and memory, and repeat the smaller ones' settings
ORDINARY = 4  # entries from which an input is no corner case
OPERATORS = {op.full_name: op for op in op_db if op.supports_autograd}


def names() -> list[str]:
    return sorted(OPERATORS)


def _marked(value: Any) -> list[Any]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor) and leaf.requires_grad]


def _shown(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
    return f"[{', '.join(map(_shown, value))}]" if isinstance(value, tuple | list) else repr(value)


def _sample(op: Any, given: Any, number: int) -> Sample:
    """Keyword arguments that need a gradient follow the positional ones, since `kwargs` is never perturbed."""
    positional = (given.input, *given.args)
    moved = [name for name, value in given.kwargs.items() if _marked(value)]

    def f(*args: Any) -> Any:
        keywords = given.kwargs | dict(zip(moved, args[len(positional) :], strict=True))
        return given.output_process_fn_grad(op.gradcheck_wrapper(op.op, *args[: len(positional)], **keywords))

    f.__name__ = op.full_name
    shown = [*map(_shown, positional), *(f"{name}={_shown(value)}" for name, value in given.kwargs.items())]
    return Sample(f, (*positional, *(given.kwargs[name] for name in moved)), f"sample {number}: {', '.join(shown)}")


def samples(name: str, device: str, dtype: str, mode: str, order: int, seed: int) -> list[Sample]:
    op, kind = OPERATORS[name], getattr(torch, dtype)
    if kind not in op.supported_backward_dtypes(torch.device(device).type):
        raise Unsupported(f"it has no derivative in {dtype} on {device}")
    if mode == "forward" and not op.supports_forward_ad:
        raise Unsupported("it has no forward mode")
    if order > 1 and not op.supports_gradgrad:
        raise Unsupported("it has no second derivative")
    flags.seed(seed)  # OpInfo draws from Python's and NumPy's generators too
    found = []
    for number, given in enumerate(islice(op.sample_inputs(device, kind, True, set_seed=False), LOOKED_AT)):
        sample = _sample(op, given, number)
        sizes = [tensor.numel() for tensor in _marked(sample.args)]
        if 0 < sum(sizes) <= MOST_ENTRIES:
            found.append((min(sizes) == 0, sizes[0] < ORDINARY, number, sample))
    return [sample for *_, sample in sorted(found)]
