"""PyTorch's own module samples (module_db) in float32 and training mode: right, with a 2% fault, and their state."""

import argparse
import random
import warnings
from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from benchmarks.case import Case
from benchmarks.operators import is_real
from benchmarks.score import score
from gradvet import check

FAULT = 0.02
REALLY_WRONG = {"nn.CTCLoss"}  # its backward pass is right only behind a log_softmax


def overstated(y: torch.Tensor) -> torch.Tensor:
    """`y`, bit for bit where it is finite, with a gradient too large by FAULT."""
    return y + FAULT * (y - y.detach()) if is_real(y) else y


def cases(every: int, offset: int, samples: int) -> Iterator[Case]:
    """A case's `f` is the module, and its `args` are the call's (args, kwargs)."""
    from torch.testing._internal.common_modules import module_db

    for info in module_db[offset % every :: every]:
        if info.name in REALLY_WRONG:
            continue
        torch.manual_seed(offset)
        inputs = info.module_inputs_func(info, device="cpu", dtype=torch.float32, requires_grad=True, training=True)
        usable = (
            (index, sample.constructor_input, sample.forward_input)
            for index, sample in enumerate(inputs)
            if sample.forward_input and all(x.numel() for x in tensors(sample.forward_input.args))
        )
        for index, made, call in islice(usable, samples):
            for fault in (None, "scale"):
                module = info.module_cls(*made.args, **made.kwargs).float().train()
                module(*call.args, **call.kwargs)  # gives a lazy module its parameters
                if fault:
                    module.register_forward_hook(lambda _, __, out: tree_map_only(torch.Tensor, overstated, out))
                yield Case(f"{info.name}#{index}", module, (call.args, call.kwargs), fault)


def tensors(tree) -> list[torch.Tensor]:
    return [x for x in tree_leaves(tree) if isinstance(x, torch.Tensor)]


def state(module: torch.nn.Module, call: tuple) -> tuple:
    held = [*module.parameters(), *module.buffers(), *tensors(call), torch.get_rng_state()]
    bits = [(x.detach().numpy().tobytes(), x.requires_grad, x.is_leaf and x.grad is None) for x in held]
    return bits, np.random.get_state()[1].tobytes(), random.getstate(), module.training


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=1, help="take every n-th module")
    parser.add_argument("--offset", type=int, default=0, help="draw other modules and values")
    parser.add_argument("--samples", type=int, default=3, help="the most samples of each module")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    disturbed = []

    def checker(module, call):
        before = state(module, call)
        report = check(module, *call[0], kwargs=call[1])
        if state(module, call) != before:
            disturbed.append(f"{type(module).__name__}: state changed")
        return report

    result = score(checker, list(cases(options.every, options.offset, options.samples)))
    print(f"{result} | state changed in {len(disturbed)}", *result.misses, *disturbed, sep="\n    ")


if __name__ == "__main__":
    main()
