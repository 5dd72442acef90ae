"""What to do about each cause of a failure, and each obstacle to a verdict."""

import math
from typing import TYPE_CHECKING

from ..checks.outcome import Obstacle, Standing
from ..formats import FLOAT32
from ..subject.port import Port
from ..terms import Cause

if TYPE_CHECKING:
    from ..explain.findings import Explanation

SOLVER_SIZED = 1e-2  # solvers' default tolerances are 1e-3 or finer, and their adjoints lose up to a digit more
HEADROOM = 3  # the witness is one entry, so the whole input's error may be somewhat larger

ADVICE = {
    Cause.SCALE: "Is a constant, or a division by a size, left out or applied twice?",
    Cause.SIGN: "Is a minus sign lost, or are the operands of a difference swapped?",
    Cause.MISSING: "Is a term left out, or a branch or a partial last block skipped?",
    Cause.NON_FINITE: "Look for 0/0, 0·inf or an overflow in the backward pass, also in a branch that is masked out.",
    Cause.REGION: "Check the indexing, the masks and the loop bounds there.",
    Cause.TRANSPOSE: "Is a transpose missing, or are two axes swapped?",
    Cause.CONJUGATE: "Is a conjugate missing, or one too many? PyTorch and JAX have opposite conventions.",
    Cause.LAYOUT: "Does the backward pass assume contiguous memory? Use the strides, or make a contiguous copy.",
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


def steady(size: float) -> str:
    """Of an error of this relative size that does not shrink with the step."""
    rtol = 10.0 ** math.ceil(math.log10(HEADROOM * size))
    return (
        f"the error is steady at about {size:.1g}: if f runs a solver to a tolerance, tighten it or give rtol={rtol:g}"
    )


def hint(told: "Explanation", port: Port, standing: Standing) -> str:
    """An option or a habit that may account for a failure."""
    if standing.unreached or (told.cause is Cause.MISSING and told.region is None):
        return CUT_OFF
    size = abs(told.analytic - told.numeric) / abs(told.numeric) if told.numeric else math.inf
    could_be_tolerance = told.cause in (Cause.UNKNOWN, Cause.SCALE) and port.format.eps <= FLOAT32.eps
    return steady(size) if could_be_tolerance and 0 < size < SOLVER_SIZED else ""
