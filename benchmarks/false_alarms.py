"""Count failures among many checks of right gradients, over seeds, operators and dtypes, open and sealed."""

import argparse
import warnings
from collections import Counter
from collections.abc import Iterator
from itertools import count, islice

from benchmarks import operators
from benchmarks.case import DTYPES, Case, seal
from gradvet import check

SEEDS_PER_SAMPLE = 5  # finding and labelling a sample costs more than checking it
REPORT_EVERY = 5000


def checks(first_offset: int, every: int) -> Iterator[tuple[str, Case, int]]:
    """Without end: (where the case comes from, the case, a seed that no other check has)."""
    seeds = count(first_offset * 10**6)
    for offset in count(first_offset):
        for name, dtype in DTYPES.items():
            for case in operators.cases(dtype, every, offset):
                if case.fault is None:
                    for kind, variant in [("open", case), ("sealed", seal(case))] * SEEDS_PER_SAMPLE:
                        yield f"{case.name} {name} {kind} offset={offset}", variant, next(seeds)


def summary(verdicts: Counter) -> str:
    return f"{verdicts.total()} checks: " + ", ".join(
        f"{verdicts[verdict]} {verdict}" for verdict in ("fail", "crash", "inconclusive", "pass")
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100_000, help="the number of checks")
    parser.add_argument("--offset", type=int, default=0, help="the first draw of values; far apart for parallel runs")
    parser.add_argument("--every", type=int, default=1, help="take every n-th operator in each draw")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    verdicts = Counter()
    for label, case, seed in islice(checks(options.offset, options.every), options.count):
        try:
            report = check(case.f, *case.args, seed=seed)
            verdict = report.verdict
        except Exception as error:
            verdict, report = "crash", repr(error)
        verdicts[verdict] += 1
        if verdict in ("fail", "crash"):
            print(f"{label} seed={seed}\n{report}\n", flush=True)
        if verdicts.total() % REPORT_EVERY == 0 and verdicts.total() < options.count:
            print(summary(verdicts), flush=True)
    print(summary(verdicts))
    raise SystemExit(bool(verdicts["fail"] or verdicts["crash"]))


if __name__ == "__main__":
    main()
