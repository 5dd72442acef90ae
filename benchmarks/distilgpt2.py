"""distilgpt2 in float32 on 128 tokens, right and with a 1% fault in one weight's gradient.

It needs `pip install transformers`, and downloads the model.
"""

import argparse
import resource
import sys
import time
import timeit

import torch
from transformers import AutoModelForCausalLM

from gradvet import check

FAULT = 0.01
RSS_UNIT = 1 if sys.platform == "darwin" else 1024  # bytes, in getrusage's ru_maxrss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a causal language model's name or folder")
    parser.add_argument("--weight", default="transformer.h.3.mlp.c_fc.weight", help="the parameter that gets the fault")
    parser.add_argument("--tokens", type=int, default=128)
    options = parser.parse_args()
    model = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32).eval()
    tokens = torch.randint(model.config.vocab_size, (1, options.tokens), generator=torch.Generator().manual_seed(0))
    kwargs = {"labels": tokens, "use_cache": False}

    def one_pass():
        torch.autograd.grad(model(tokens, **kwargs).loss, list(model.parameters()))

    unit = min(timeit.repeat(one_pass, number=1, repeat=3))
    print(f"one forward and backward pass: {unit:.2f} s")

    def run(label: str) -> None:
        start = time.perf_counter()
        report = check(model, tokens, kwargs=kwargs)
        seconds = time.perf_counter() - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * RSS_UNIT / 2**30
        print(f"\n{label}: {seconds:.1f} s, {seconds / unit:.0f} passes, peak so far {peak:.1f} GiB", report, sep="\n")

    run("right")
    model.get_parameter(options.weight).register_hook(lambda g: g * (1 + FAULT))
    run(f"{FAULT:.0%} fault in {options.weight}")


if __name__ == "__main__":
    main()
