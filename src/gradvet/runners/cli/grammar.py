"""The commands and their options, as argparse reads them."""

import argparse
import re
from collections.abc import Sequence
from typing import Any, NoReturn

from ...reports.document import visible

WRONG_USE = 2  # as argparse has it
STRAY = "belongs to no option: give each value its own, as in --arg A --arg B, and quote one that has spaces"
STATUS = "exit status: 0 pass, 1 fail, 2 wrong use, 3 inconclusive"
ARRAYS = """an argument is one of:
  f32[4,5]         standard normal; also f16, bf16, f64, c64, c128, and f32[] for a scalar
  f64[3]:0.5..2    uniform in a range
  i64[4]:0..5      whole numbers from 0 to 4; also i8 to i32, u8 and bool
  data.npz:x       one array of a .npz or .safetensors file, or a .npy file
  2, 1e-5, mean    a Python literal, or a word"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(WRONG_USE, complaint(f"{message} (see {self.prog} --help)"))


def complaint(message: str) -> str:
    """One line for standard error."""
    return f"gradvet: {visible(' '.join(message.split()))}\n"


def _name(text: str) -> str:
    return text.strip().lower()


def _inputs(add: Any) -> None:
    add("--arg", "-a", action="append", default=[], metavar="ARRAY", help="the next positional argument")
    add("--inputs", metavar="FILE", help="all arrays of a .npz or .safetensors file, before any --arg")
    add("--kwarg", action="append", default=[], metavar="NAME=VALUE", help="a keyword argument, never perturbed")
    add("--framework", type=_name, help="whose arrays to make (default: the one that the target imports)")
    add("--wrt", action="append", metavar="PATHS", help="positions or paths to check, such as 0,2")


def _derivatives(add: Any) -> None:
    add("--mode", "--modes", dest="modes", action="append", help="reverse (default), forward, or both")
    add("--order", type=int, help="the highest order of derivative (default: 1)")
    add("--domain", action="append", metavar="[POSITION=]SET", help="positive, symmetric, simplex, unit or LOW..HIGH")
    add("--rtol", type=float, help="the relative error that is accepted (default: what rounding explains)")


def _verdicts(add: Any) -> None:
    add("--resolution", type=float, help="the coarsest resolution that passes")
    add("--reference", metavar="TARGET", help="a trusted implementation to compare with")


def _saving(add: Any) -> None:
    add("--save", metavar="FILE", help="store a check that does not pass, for `gradvet replay`")


def _target(add: Any) -> None:
    add("target", help="the function: ops.py:name or package.module:name")
    add("--device", type=_name, help="where to put the arrays, such as cuda:1")
    for rule in ("grad", "jac", "vjp", "jvp"):
        add(f"--{rule}", metavar="TARGET", help=f"a hand-written {rule}; a bare name is looked up beside the target")
    add("--budget", type=float, metavar="SECONDS", help="the most time to spend")


def _saved(add: Any) -> None:
    add("file", help="what `gradvet check --save` or report.save() wrote")


def _against(add: Any) -> None:
    add("--against", required=True, metavar="WHAT", help="another device, dtype or target: cuda, f64, ref.py:name")


def _steps(add: Any) -> None:
    add("--step", "--steps", dest="steps", action="append", help="steps, such as 1e-2,1e-4 (default: powers of ten)")
    add("--method", default="central", help="central (default), forward or backward")


def _axes(add: Any) -> None:
    add("--axis", action="append", default=[], metavar="NAME=VALUES", help="1..40, 8..257:8, or f32,bf16")
    add("--make-args", metavar="TARGET", help="a function from the axes to the arguments, in place of --arg")
    add("--max-cases", type=int, metavar="N", help="how many cases to sample (default: 200)")


def _workers(add: Any) -> None:
    add("--workers", "-j", type=int, metavar="N", help="how many cases run at a time (default: one a core, up to 8)")
    add("--timeout", type=float, metavar="SECONDS", help="after which a case counts as hung")
    add("--scheduler", metavar="ADDRESS", help="a Dask scheduler to run the cases on")


def _operators(add: Any) -> None:
    add("framework", type=_name, choices=("torch", "jax"))
    add("--op", "--ops", "-k", dest="ops", action="append", metavar="NAMES", help="such as asinh or 'linalg.*'")
    add("--device", action="append", help="one or several (default: cpu)")
    add("--dtype", action="append", help="one or several (default: float32)")
    add("--mode", "--modes", dest="modes", action="append", help="reverse (default), forward, or both")
    add("--order", action="append", help="one or several (default: 1)")
    add("--only", type=_name, choices=("check", "edges"), help="run one of the two tests")
    add("--samples", type=int, default=3, metavar="N", help="the calls of each operator to check (default: 3)")
    add("--journal", metavar="FILE", help="where progress is kept (default: beside the JSON report)")
    add("--fresh", action="store_true", help="ignore the journal of an interrupted audit")


def _outputs(add: Any) -> None:
    add("--seed", type=int, help="of the inputs and the probes (default: 0)")
    add("--json", nargs="?", const="-", metavar="FILE", help="write JSON, to standard output if no file is named")
    add("--html", metavar="FILE", help="write one self-contained page")
    add("--progress", action=argparse.BooleanOptionalAction, help="show progress (default: on long runs)")
    add("--traceback", action="store_true", help="show where an exception came from")


COMMANDS = {
    "check": ("check a gradient", (_target, _inputs, _derivatives, _verdicts, _saving)),
    "compare": ("compare with another device, dtype or implementation", (_target, _against, _inputs, _derivatives)),
    "edges": ("check at huge, tiny, tied and non-finite values", (_target, _inputs, _derivatives)),
    "sweep": ("check over shapes and settings", (_target, _axes, _inputs, _derivatives, _verdicts, _workers)),
    "step-study": ("show the error of a difference quotient at each step", (_target, _inputs, _steps)),
    "replay": ("run a saved failure again", (_saved, _target, _derivatives, _verdicts, _saving)),
    "audit": ("check all of a framework's operators", (_operators, _workers)),
}


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        from importlib.metadata import version  # which takes tens of milliseconds

        print("gradvet", version("gradvet"))
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="gradvet", description="Tells you whether a gradient is right.", epilog=STATUS)
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (job, groups) in COMMANDS.items():
        epilog = f"{ARRAYS}\n\n{STATUS}" if _inputs in groups else STATUS
        command = commands.add_parser(
            name, help=job, description=job, epilog=epilog, formatter_class=argparse.RawDescriptionHelpFormatter
        )
        for group in (*groups, _outputs):
            group(command.add_argument)
    return parser


def _tidied(words: Sequence[str]) -> list[str]:
    """The command in any case, and values such as -1e-3 or -1..1, which argparse would take for options."""
    tidy = [word.lower().replace("_", "-") for word in words[:1]]
    for word in words[1:]:
        if re.match(r"-[\d.]", word) and re.fullmatch(r"--[\w-]+|-a", tidy[-1]):
            tidy[-1] += f"={word}"
        else:
            tidy.append(word)
    return tidy


def parsed(words: Sequence[str]) -> argparse.Namespace:
    """Exits after --help, and with one line after wrong use."""
    parser = _parser()
    given, stray = parser.parse_known_args(_tidied(words))
    if stray:
        wrong = f"there is no option {stray[0]}" if stray[0].startswith("-") else f"{stray[0]!r} {STRAY}"
        parser.exit(WRONG_USE, complaint(f"{wrong} (see gradvet {given.command} --help)"))
    return given
