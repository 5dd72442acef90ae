"""Prints each function's verdict beside the expected one, and a tally. Exits with 1 if any differ."""

import argparse
import importlib
import os
import sys
import time
from collections import Counter

import gradvet

from .call import Call

LIBRARIES = ("sklearn", "kornia", "torchdiffeq", "diffrax", "liger")


def run(call: Call, seed: int, verbose: bool) -> str:
    start = time.process_time()
    try:
        report = gradvet.check(call.f, *call.args, seed=seed, **call.options)
    except Exception as error:  # a crash is a result too
        print(f"{call.name:52} crash         expected {call.expected}  {error!r:.300}", flush=True)
        return "crash"
    cost = f"{report.evaluations:5} evaluations {time.process_time() - start:6.2f} s"
    print(f"{call.name:52} {report.verdict:13} expected {call.expected} {cost}  {call.why}", flush=True)
    if report.verdict != call.expected or (verbose and not report):
        print(report, flush=True)
    return report.verdict


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.field", description=__doc__)
    parser.add_argument("--library", nargs="+", choices=LIBRARIES, default=LIBRARIES)
    parser.add_argument("--match", nargs="+", default=[""], help="run the calls whose name holds one of these")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--verbose", action="store_true", help="print the reports of expected failures too")
    options = parser.parse_args()
    tally = Counter()
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it on import, which any of the libraries may cause
    for library in options.library:
        print(f"\n{library}")
        for call in importlib.import_module(f".{library}_calls", __package__).calls():
            if any(text in call.name for text in options.match):
                tally[call.expected, run(call, options.seed, options.verbose)] += 1
    print()
    for (expected, verdict), count in sorted(tally.items()):
        print(f"{count:4} expected {expected}, got {verdict}")
    return int(any(expected != verdict for expected, verdict in tally))


if __name__ == "__main__":
    sys.exit(main())
