"""Whether a hand-written vjp or jvp is linear in its first argument. One with its arguments swapped seldom is."""

import numpy as np

from ..budget import OutOfTime
from ..checks.inquiry import Inquiry
from ..subject.subject import Outside
from ..terms import Vector
from ..vectors import finite_part, norm

BENT = 0.1  # a relative change far beyond rounding, which halving leaves as it is


def is_nonlinear(inquiry: Inquiry) -> bool:
    subject, forward = inquiry.subject, inquiry.outcome.mode == "forward"
    rules = subject.program.rules
    if rules is None or not (forward or rules.takes_cotangent):
        return False

    def answer(given: Vector) -> Vector:
        return subject.push(given, subject.x)[0] if forward else subject.pull_anywhere(given).gradient

    given = subject.vector(np.linspace(0.5, 1, (subject.x if forward else subject.y).shape[0]))
    try:
        whole, half = answer(given), answer(given / 2)
    except (OutOfTime, Outside):
        return False
    with np.errstate(all="ignore"):
        return norm(finite_part(whole - 2 * half)) > BENT * norm(finite_part(whole))
