"""On a GPU: a bfloat16 Triton RMSNorm and PyTorch's flash attention at their real sizes, right and with faults."""

import argparse
import time
from collections.abc import Callable, Iterator

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from benchmarks.case import Case, corruptions, gradients, plant, seal
from benchmarks.checkers import CHECKERS
from examples.triton_kernel import BUGS, RMSNorm, inputs


def rms_norm_cases(shape=(8192, 3072), device="cuda") -> Iterator[Case]:
    args = inputs(*shape, torch.bfloat16, device)
    for bug in (None, *BUGS):
        yield Case("rms_norm", lambda x, w, bug=bug: RMSNorm.apply(x, w, bug or ""), args, bug)


def flash_attention(q, k, v):
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def attention_cases(shape=(4, 16, 2048, 128), device="cuda") -> Iterator[Case]:
    rng = torch.Generator().manual_seed(0)
    args = tuple(torch.randn(shape, generator=rng).to(device, torch.bfloat16) for _ in range(3))
    right = seal(Case("flash_attention", flash_attention, args))
    yield right
    for name, corrupt in corruptions(gradients(right.f, args, torch.bfloat16)[0]).items():
        yield plant(right, name, corrupt)


def measured(checker: Callable, case: Case) -> str:
    torch.cuda.synchronize()
    torch.cuda.reset_peak_memory_stats()
    start = time.perf_counter()
    answer = checker(case.f, case.args)
    torch.cuda.synchronize()
    seconds, peak = time.perf_counter() - start, torch.cuda.max_memory_allocated() / 2**30
    return f"{getattr(answer, 'verdict', answer):13}{seconds:7.2f} s {peak:6.2f} GiB"


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    if not torch.cuda.is_available():
        raise SystemExit("not run: this benchmark needs a CUDA GPU")
    print(torch.cuda.get_device_name())
    for cases in (rms_norm_cases, attention_cases):
        for case in cases():
            for name in ("gradvet", "torch-fast"):
                CHECKERS[name](case.f, case.args)  # compiles the kernels
                print(f"{case.name:16}{case.fault or 'right':16}{name:12}{measured(CHECKERS[name], case)}", flush=True)


if __name__ == "__main__":
    main()
