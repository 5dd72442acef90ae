"""How many evaluations a check may take. These are capped, not the time, so a machine's load changes no verdict."""

from typing import NamedTuple

from ..subject.subject import Subject

MANY_INPUTS = 8  # beyond these, inputs are tested in groups, and the function itself is the dear part
HARDER = 8  # times as many evaluations, when the user asks for a resolution
EACH_INPUT = 40  # evaluations: one ladder and its repeats
MOST_SPARE = 120  # for many inputs


class Allowance(NamedTuple):
    work: int  # entries × evaluations
    fewest: int
    most: int


NEEDED = Allowance(2**29, 600, 2400)  # for the resolution that a pass requires
SPARE = Allowance(2**26, 40, 300)  # for a finer one than that


def limit(subject: Subject, allowance: Allowance, *, harder: bool) -> int:
    inputs, entries = len(subject.inputs), subject.x.shape[0] + subject.y.shape[0]
    each = min(max(allowance.work // entries, allowance.fewest), allowance.most)
    if allowance is NEEDED:
        return each * min(inputs, 3) * (HARDER if harder else 1) + EACH_INPUT * inputs
    return min(each, MOST_SPARE) if inputs > MANY_INPUTS else each * min(inputs, 3)
