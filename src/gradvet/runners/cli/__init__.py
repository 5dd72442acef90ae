"""The `gradvet` command. Its work is imported after parsing, so that --help loads no array library."""

import sys
import traceback
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stdout

from ...terms import Verdict
from .grammar import WRONG_USE, complaint, parsed

STATUS = {Verdict.PASS: 0, Verdict.FAIL: 1, Verdict.INCONCLUSIVE: 3, None: 0}
INTERRUPTED = 130  # as shells have it


def main(argv: Sequence[str] | None = None) -> int:
    given = parsed(sys.argv[1:] if argv is None else argv)
    from . import commands, errors, outputs

    try:
        outputs.prepare(given)
        with ExitStack() as stack:
            if given.json == outputs.STANDARD_OUTPUT:
                stack.enter_context(redirect_stdout(sys.stderr))  # what the target prints would break the JSON
            result = commands.COMMANDS[given.command](given, stack)
        outputs.deliver(result, given)
    except KeyboardInterrupt:
        resumes = "; the same command resumes the audit" if given.command == "audit" else ""
        sys.stderr.write(complaint(f"interrupted{resumes}"))
        return INTERRUPTED
    except (Exception, SystemExit) as error:  # status 1 is kept for a wrong gradient
        if given.traceback:
            traceback.print_exception(error)
        sys.stderr.write(complaint(errors.explained(error)))
        return WRONG_USE
    return STATUS[getattr(result, "verdict", None)]
