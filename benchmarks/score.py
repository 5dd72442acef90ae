"""Score gradient checkers on right gradients and on the same gradients with planted faults.

A fault counts as caught only where the checker did not also reject the right gradient.
"""

import argparse
import statistics
import time
import warnings
from collections import Counter
from dataclasses import dataclass, field

from benchmarks import kernels, operators
from benchmarks.case import DTYPES, Case, seal
from benchmarks.checkers import CHECKERS

SUITES = {"operators": operators.cases, "kernels": kernels.cases}


@dataclass
class Score:
    right: Counter = field(default_factory=Counter)  # verdicts on right gradients
    planted: Counter = field(default_factory=Counter)  # by fault
    caught: Counter = field(default_factory=Counter)  # by fault
    seconds: float = 0.0  # spent on right gradients
    resolutions: list[float] = field(default_factory=list)  # stated by passes on right gradients
    misses: list[str] = field(default_factory=list)

    def share(self, verdict: str) -> float:
        return self.right[verdict] / max(self.right.total(), 1)

    @property
    def recall(self) -> float:
        return self.caught.total() / max(self.planted.total(), 1)

    def __str__(self) -> str:
        by_fault = " ".join(f"{name} {self.caught[name]}/{count}" for name, count in sorted(self.planted.items()))
        median = f", median resolution {statistics.median(self.resolutions):.2g}" if self.resolutions else ""
        return (
            f"right {self.right.total()}: false alarm {self.share('fail'):.1%},"
            f" undecided {self.share('inconclusive'):.1%}, crash {self.share('crash'):.1%}{median},"
            f" {self.seconds:.1f} s | caught {self.recall:.1%} ({by_fault})"
        )


def score(checker, cases: list[Case]) -> Score:
    """`cases` holds each right case just before its planted faults."""
    result, cried_wolf = Score(), False
    for case in cases:
        start = time.perf_counter()
        try:
            answer, detail = checker(case.f, case.args), ""
        except Exception as error:
            answer, detail = "crash", f" ({error!r:.200})"
        verdict = str(getattr(answer, "verdict", answer))
        if case.fault is None:
            result.seconds += time.perf_counter() - start
            result.right[verdict] += 1
            cried_wolf = verdict == "fail"
            if verdict == "pass" and hasattr(answer, "resolution"):
                result.resolutions.append(answer.resolution)
        else:
            result.planted[case.fault] += 1
            result.caught[case.fault] += verdict == "fail" and not cried_wolf
        if verdict != ("fail" if case.fault else "pass"):
            result.misses.append(f"{case.name} [{case.fault or 'right'}]: {verdict}{detail}")
    return result


def main(checkers=CHECKERS) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--checker", nargs="+", default=["gradvet"], choices=checkers)
    parser.add_argument("--dtype", nargs="+", default=list(DTYPES), choices=DTYPES)
    parser.add_argument("--sealed", action="store_true", help="functions refuse every dtype but their own")
    parser.add_argument("--every", type=int, default=1, help="take every n-th function")
    parser.add_argument("--offset", type=int, default=0, help="draw other functions and values")
    parser.add_argument("--misses", action="store_true", help="list each wrong verdict")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for dtype in options.dtype:
        cases = list(SUITES[options.suite](DTYPES[dtype], options.every, options.offset))
        if options.sealed:
            cases = [seal(case) for case in cases]
        for name in options.checker:
            result = score(checkers[name], cases)
            print(f"{dtype:5}{name:17}{result}", flush=True)
            if options.misses:
                print("".join(f"    {miss}\n" for miss in result.misses), end="")


if __name__ == "__main__":
    main()
