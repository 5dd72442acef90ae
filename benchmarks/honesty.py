"""Is the stated resolution honest? Plant errors of 1.5 times its size, and count how many fail. 99% must."""

import argparse
import warnings
from collections import Counter
from collections.abc import Callable, Iterator

import torch

from benchmarks.case import DTYPES, Case, plant, seal
from benchmarks.score import SUITES
from gradvet import check

MARGIN = 1.5  # the planted error, in stated resolutions
PATTERNS = ("scale", "noise", "spike")


def error(pattern: str, size: float, like: torch.Tensor, seed: int) -> Callable:
    """A corruption that is off by `size` of the gradient's L2 norm, whatever the cotangent."""
    rng = torch.Generator().manual_seed(seed)
    shape = torch.randn(like.numel(), generator=rng, dtype=torch.float64)
    if pattern == "spike":
        shape = shape * (torch.arange(like.numel()) == torch.randint(like.numel(), (), generator=rng))
    shape = (shape / shape.norm()).view(like.shape)

    def corrupt(g):
        wide = g.double()
        return (wide + size * (wide if pattern == "scale" else wide.norm() * shape)).to(g.dtype)

    return corrupt


def trials(case: Case, seed: int) -> Iterator[tuple[str, str]]:
    """(pattern, verdict) for each error planted in the first argument's gradient, if the right one passes."""
    report = check(case.f, *case.args, seed=seed)
    # Entries on a kink are outside the promise, and a zero gradient has no relative error.
    if report and "args[0]" not in report.unchecked and report.inputs[0].resolution is not None:
        for pattern in PATTERNS:
            faulty = plant(case, pattern, error(pattern, MARGIN * report.resolution, case.args[0], seed))
            yield pattern, check(faulty.f, *faulty.args, seed=seed).verdict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", nargs="?", default="operators", choices=SUITES)
    parser.add_argument("--dtype", nargs="+", default=list(DTYPES), choices=DTYPES)
    parser.add_argument("--every", type=int, default=1, help="take every n-th function")
    parser.add_argument("--offset", type=int, default=0, help="draw other functions, values and probes")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for dtype in options.dtype:
        right = [case for case in SUITES[options.suite](DTYPES[dtype], options.every, options.offset) if not case.fault]
        for kind, cases in (("open", right), ("sealed", map(seal, right))):
            planted, caught, misses = Counter(), Counter(), []
            for seed, case in enumerate(cases, options.offset):
                for pattern, verdict in trials(case, seed):
                    planted[pattern] += 1
                    caught[pattern] += verdict == "fail"
                    misses += [f"{case.name} [{pattern}] seed={seed}: {verdict}"] * (verdict != "fail")
            counts = " ".join(f"{pattern} {caught[pattern]}/{planted[pattern]}" for pattern in PATTERNS)
            share = caught.total() / max(planted.total(), 1)
            print(f"{dtype:5}{kind:7}failed {share:.1%} ({counts})", *misses, sep="\n    ", flush=True)


if __name__ == "__main__":
    main()
