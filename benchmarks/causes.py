"""Plant each cause of a failure in the scoreboard's functions, and count how often it is named.

A fault that the check does not catch is the scoreboard's business, and is counted apart.
"""

import argparse
import statistics
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import torch

import gradvet
from benchmarks.case import DTYPES, Case, corruptions, gradients, seal
from benchmarks.score import SUITES

Corrupt = Callable[[torch.Tensor], torch.Tensor]
ALIKE = 0.2  # a fault that another cause's pattern explains to within this share of its size has no one right name


@dataclass(frozen=True)
class Planted:
    name: str
    cause: str
    case: Case


def planted(case: Case, corrupt: Corrupt, *, only_here: bool = False) -> Case:
    """Corrupt the first argument's gradient, in its own dtype only, as a kernel's bug would."""
    point = case.args[0]

    class Corrupted(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.applies = x.dtype == point.dtype and (not only_here or torch.equal(x, point))
            return x.clone()

        @staticmethod
        def backward(ctx, g):
            return corrupt(g) if ctx.applies else g

    return replace(case, f=lambda x, *rest: case.f(Corrupted.apply(x), *rest))


def at_output(case: Case, treat: Corrupt) -> Case:
    """Pass each cotangent through `treat`."""

    class Treated(torch.autograd.Function):
        @staticmethod
        def forward(ctx, y):
            return y.clone()

        @staticmethod
        def backward(ctx, u):
            return treat(u)

    def f(*xs):
        out = case.f(*xs)
        return tuple(Treated.apply(y) for y in (out if isinstance(out, tuple) else (out,)))

    return replace(case, f=f)


def of_complex(case: Case) -> Case:
    """The first argument as complex pairs, with a gradient that lacks its conjugate."""
    x = case.args[0]
    z = torch.view_as_complex(x.reshape(-1, 2).contiguous().clone())
    paired = replace(case, f=lambda z, *rest: case.f(torch.view_as_real(z).reshape(x.shape), *rest))
    return planted(replace(paired, args=(z, *case.args[1:])), lambda g: g.conj().resolve_conj())


def times(g: torch.Tensor, index: tuple, factor: float) -> Corrupt:
    weights = torch.ones_like(g)
    weights[index] = factor
    return lambda g: g * weights


def patterns(g: torch.Tensor) -> dict[str, tuple[str, Corrupt]]:
    """By name: the cause, and the corruption."""
    usual, width = corruptions(g), g.shape[-1]
    causes = {"scale": "scale", "leak": "unknown", "element": "missing", "tail": "missing"}
    found = {name: (causes[name], corrupt) for name, corrupt in usual.items()}
    found["twice"] = "scale", lambda g: 2 * g
    found["1/sqrt(d)"] = "scale", lambda g: g / width**0.5
    found["sign"] = "sign", torch.neg
    found["detached"] = "missing", torch.zeros_like
    found["nan"] = "non-finite", lambda g: torch.where(usual["element"](torch.ones_like(g)) == 0, torch.nan, g)
    found["columns"] = "region", times(g, (..., slice(width // 2, None)), 0.5)
    found["channels"] = "region", times(g, (..., slice(1, None, 2)), -1)
    if g.ndim > 1:
        found["head"] = "region", times(g, (len(g) // 2,), 2)
        found["transpose"] = "transpose", lambda g: g.mT.reshape(g.shape)
    return found


def is_distinct(g: torch.Tensor, wrong: torch.Tensor, cause: str) -> bool:
    """Whether a corruption shows, and is not also a factor or a loss: a constant's leak is one, so is a row of one."""
    g, wrong = g.double().flatten(), wrong.double().flatten()
    error = wrong - g
    if cause == "non-finite" or not error.any():
        return cause == "non-finite"
    if cause in ("scale", "sign", "missing"):
        return True
    factor, loss = error - g * (error @ g) / (g @ g), error * (wrong != 0)
    return bool(min(factor.norm(), loss.norm()) > ALIKE * error.norm())


def faults(case: Case, scoreboard: set[str]) -> Iterator[Planted]:
    """`scoreboard` names the subtle faults that stand above this function's rounding."""
    x = case.args[0]
    g = gradients(case.f, case.args, x.dtype)[0]
    for name, (cause, corrupt) in patterns(g).items():
        if (name in scoreboard or name not in corruptions(g)) and is_distinct(g, corrupt(g), cause):
            yield Planted(name, cause, planted(case, corrupt))
    yield Planted("point", "point", planted(case, lambda g: 3 * g, only_here=True))
    yield Planted("overwrite", "contract", at_output(case, lambda u: u.mul_(2) / 2))
    out = case.f(*case.args)
    if any(y.numel() > 1 for y in (out if isinstance(out, tuple) else (out,))):
        yield Planted("layout", "layout", at_output(case, lambda u: u if u.is_contiguous() else u.flip(-1) * 0.5))
    paired = x.dtype in (torch.float32, torch.float64) and x.numel() % 2 == 0
    if paired and is_distinct(g, g.reshape(-1, 2) * torch.tensor([1, -1]), "conjugate"):
        yield Planted("conjugate", "conjugate", of_complex(case))


@dataclass
class Tally:
    caught: Counter = field(default_factory=Counter)
    right: Counter = field(default_factory=Counter)
    wrong: int = 0  # another cause than the planted one, and not `unknown`
    uncaught: int = 0
    entries: list[bool] = field(default_factory=list)  # whether an entry was named, where the gradient has wrong ones
    evaluations: list[float] = field(default_factory=list)  # over those of the pass
    seconds: list[float] = field(default_factory=list)  # likewise, of processor time
    misses: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        count = max(self.caught.total(), 1)
        by_fault = " ".join(f"{name} {self.right[name]}/{n}" for name, n in sorted(self.caught.items()))
        ratios = [statistics.quantiles(values, n=10) for values in (self.seconds, self.evaluations)]
        return (
            f"caught {count} (and {self.uncaught} not): named {self.right.total() / count:.1%},"
            f" wrong name {self.wrong / count:.1%}, entry given {statistics.fmean(self.entries):.1%};"
            f" times the pass, median and 9th decile: time {ratios[0][4]:.1f} and {ratios[0][8]:.1f},"
            f" evaluations {ratios[1][4]:.1f} and {ratios[1][8]:.1f}\n    {by_fault}"
        )


def timed(case: Case, *, sealed: bool) -> tuple[gradvet.Report, float]:
    case, start = seal(case) if sealed else case, time.process_time()
    return gradvet.check(case.f, *case.args, progress=False), time.process_time() - start


def tally(cases: list[Case], *, sealed: bool, only: list[str] | None) -> Tally:
    result = Tally()
    for case in (case for case in cases if case.fault is None):
        timed(case, sealed=sealed)  # the first call of an operator pays for loading it
        passed, seconds = timed(planted(case, torch.clone), sealed=sealed)
        subtle = {other.fault for other in cases if other.name == case.name}
        for fault in faults(case, subtle) if passed.verdict != "fail" else ():
            if only and fault.name not in only:
                continue
            report, spent = timed(fault.case, sealed=sealed)
            if not report.findings:
                result.uncaught += 1
                continue
            found = report.findings[0]
            result.caught[fault.name] += 1
            result.right[fault.name] += found.cause == fault.cause
            result.wrong += found.cause not in (fault.cause, "unknown")
            result.entries += [found.index is not None] * (fault.cause not in ("contract", "layout"))
            result.evaluations.append(report.evaluations / passed.evaluations)
            result.seconds.append(spent / seconds)
            if found.cause != fault.cause:
                shape = tuple(case.args[0].shape)
                result.misses.append(f"{case.name} {shape} [{fault.name}]: {found.cause} {found.detail}")
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--dtype", nargs="+", default=["f64", "f32", "bf16"], choices=DTYPES)
    parser.add_argument("--every", type=int, default=1, help="take every n-th function")
    parser.add_argument("--offset", type=int, default=0, help="draw other functions and values")
    parser.add_argument("--faults", nargs="+", help="plant only these, by the names in the output")
    parser.add_argument("--misses", action="store_true", help="list each fault that was not named")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for dtype in options.dtype:
        cases = list(SUITES[options.suite](DTYPES[dtype], options.every, options.offset))
        for sealed in (False,) if dtype == "f64" else (False, True):
            result = tally(cases, sealed=sealed, only=options.faults)
            print(f"{dtype:5}{'sealed' if sealed else 'open':7}{result}", flush=True)
            if options.misses:
                print("".join(f"    {miss}\n" for miss in result.misses), end="")


if __name__ == "__main__":
    main()
