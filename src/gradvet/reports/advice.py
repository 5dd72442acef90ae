"""What to do about each cause of a failure, and each obstacle to a verdict."""

import math
from typing import NamedTuple

from ..checks.outcome import Obstacle
from ..subject.program import Program
from ..terms import Breach, Cause
from .report import Finding

HEADROOM = 3  # the witness is one entry, so the whole input's error may be somewhat larger


class Term(NamedTuple):
    """`broken` completes "the backward pass", and `against` names the run that the faulty one differs from."""

    broken: str
    advice: str
    against: str = ""


STRIDES = "Does the backward pass assume contiguous memory? Use the strides, or make a contiguous copy."
TERMS = {
    Breach.SHAPE: Term(
        "returns the wrong shape", "Is a reshape or a transpose missing, or a sum over the axes that were broadcast?"
    ),
    Breach.OVERWRITE: Term(
        "writes into its cotangent",
        "Write into a new array. If it is meant, check lambda *a: f(*a) * 1, which hands it a copy.",
    ),
    Breach.STRIDED: Term("goes wrong for a strided cotangent", STRIDES, "contiguous"),
    Breach.BROADCAST: Term("goes wrong for a broadcast cotangent", STRIDES, "contiguous"),
    Breach.FROZEN: Term(
        "goes wrong when an input is frozen",
        "Look at the branches on needs_input_grad or requires_grad.",
        "with none frozen",
    ),
    Breach.NONLINEAR: Term(
        "is not linear",
        "Is something clipped or rounded to a fixed grid, or is one part of a sum lost?",
        "scaled up",
    ),
    Breach.REPEAT: Term(
        "does not repeat its answer",
        "Look for memory that is not initialised, a race, or state that is kept between calls.",
        "first run",
    ),
}

ADVICE = {
    Cause.SCALE: "Is a constant, or a division by a size, left out or applied twice?",
    Cause.SIGN: "Is a minus sign lost, or are the operands of a difference swapped?",
    Cause.MISSING: "Is a term left out, or a branch or a partial last block skipped?",
    Cause.NON_FINITE: "Look for 0/0, 0·inf or an overflow in the backward pass, also in a branch that is masked out.",
    Cause.REGION: "Check the indexing, the masks and the loop bounds there.",
    Cause.TRANSPOSE: "Is a transpose missing, or are two axes swapped?",
    Cause.CONJUGATE: "Is a conjugate missing, or one too many? PyTorch and JAX have opposite conventions.",
    Cause.LAYOUT: STRIDES,
    Cause.CONTRACT: "A backward pass must keep its input's shape, leave its cotangent alone, and repeat its answer.",
    Cause.POINT: "Look for a special case at these exact values, such as a zero, a tie or a singular matrix.",
    Cause.KINK: "At a kink, return a mix of the slopes on either side; tied entries must share one gradient.",
    Cause.VALUE: "Fix the forward pass first: the gradient of another function says nothing.",
    Cause.UNKNOWN: "No known pattern fits. Check the formula term by term, starting from this witness.",
}

REASONS = {
    Obstacle.NOISE: "rounding in f hides errors this small. Run it in float64, or give a trusted reference=",
    Obstacle.ROUGH: "f is not smooth at any step that this dtype allows. Try float64, another point, or a reference=",
    Obstacle.RANDOM: "f gives other values on each call. Seed its randomness inside f, or use a global generator",
    Obstacle.DOMAIN: "f raises or is not finite at every nearby point. Say where it is defined with domain=",
    Obstacle.SYMMETRIC: "its gradient is right along symmetric directions only. If so meant, give domain='symmetric'",
    Obstacle.FLAT: "f is flat here, so nothing was tested. Check its outputs before the sum, or at another point",
    Obstacle.NON_FINITE: "f or its gradient is not finite here, and f has no slope to compare. Try another point",
    Obstacle.OTHERS: "not settled, since other inputs had failed. Mend those first, or single it out with wrt=",
    Obstacle.TIME: "the budget ran out. Give a larger budget=",
}
IN_FLOAT64 = {
    Obstacle.NOISE: "noise in f hides errors this small. Tighten its tolerances, or give a trusted reference=",
    Obstacle.ROUGH: "f is not smooth at any step. Try another point, a domain=, or a trusted reference=",
}

CUT_OFF = "nothing carries a gradient here: look for detach or stop_gradient. If it is meant, leave this out of wrt="
LEFT_OUT = "your derivative gives None or zero here: is a return missing? If it is meant, leave this out of wrt="
NOT_LINEAR = {
    "reverse": "vjp is not linear in its first argument. It is called as vjp(cotangent, *args): are those swapped?",
    "forward": "jvp is not linear in its first argument. It is called as jvp(tangent, *args): are those swapped?",
}
CUT_ABOVE = "the derivative's own code carries no gradient: look for detach, no_grad or once_differentiable in it"
NESTED_JVP = "if f uses a torch.autograd.Function: in forward over forward, PyTorch takes its jvp for a constant"
UNREAD = "its numbers go unchecked until every shape is right"


def cut_off(program: Program) -> str:
    """Of an input that gets no derivative."""
    return LEFT_OUT if program.rules is not None else CUT_ABOVE if program.inner else CUT_OFF


def steady(size: float) -> str:
    """Of an error of this relative size that does not shrink with the step."""
    rtol = 10.0 ** math.ceil(math.log10(HEADROOM * size))
    return (
        f"the error is steady, at up to {size:.1g}: if it comes from a solver's tolerance or a numerical derivative, "
        f"tighten that or give rtol={rtol:g}"
    )


def advice_for(finding: Finding) -> str:
    """Empty where the finding has a better lead than that no pattern fits."""
    if finding.breach is not None:
        return TERMS[finding.breach].advice
    return "" if finding.cause is Cause.UNKNOWN and (finding.hint or finding.against) else ADVICE[finding.cause]
