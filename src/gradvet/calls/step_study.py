"""How the error of a plain difference quotient depends on the step, and on how the outputs are summed."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ..budget import OutOfTime
from ..measure.adaptive import slopes
from ..measure.cells import Host
from ..measure.columns import Columns, columns_of
from ..measure.draws import Draws
from ..measure.precision import precision_of
from ..measure.slopes import Method
from ..measure.sums import Sums
from ..reports.step_study import Row, StepStudy
from ..subject.port import Port
from ..subject.subject import Outside, Subject
from ..vectors import host, norm
from .entries import NOT_BY_ENTRY, OF_A_VERDICT, ladder_of, method_of
from .indices import places_of
from .options import Options

SAMPLED = 64  # entries that stand for the rest when no indices are given: their error is then known to about 10%


def _sampled(subject: Subject, draws: Draws) -> dict[Port, Host]:
    finite = np.flatnonzero(np.isfinite(host(subject.x)))
    chosen = np.sort(draws.generator.choice(finite, min(SAMPLED, len(finite)), replace=False))
    return {p: chosen[(p.span.start <= chosen) & (chosen < p.span.stop)] - p.span.start for p in subject.inputs}


def _decades(columns: list[Columns]) -> list[float]:
    """From a tenth of the inputs' typical size down to some tens of their roundings."""
    first = round(math.log10(max(each.scales.typical for each in columns))) - 1
    count = max(int(-math.log10(precision_of(columns[0].subject).format.eps)), 3)
    return [float(f"1e{first - k}") for k in range(count)]


def _truth(subject: Subject, places: list[Host], draws: Draws) -> tuple[str, Host]:
    """The gradient of the outputs' sum at `places`: the function's own, or else by adaptive differences in float64."""
    if subject.program.rules is not None or subject.program.adapter.differentiates:
        ones = subject.zeros(subject.y.shape[0]) + 1
        gradient = host(subject.pull(ones if subject.finite is None else ones * subject.finite).gradient)
        parts = [gradient[port.span][chosen] for port, chosen in zip(subject.inputs, places, strict=True)]
        return "its own gradient", np.concatenate(parts, dtype=np.float64)
    with suppress(Outside):
        subject = subject.widened()
    pairs = zip(columns_of(subject, draws, summed=True), places, strict=True)
    parts = [slopes(each, chosen, Method.CENTRAL).value[:, 0] for each, chosen in pairs if len(chosen)]
    return "adaptive differences", np.concatenate(parts)


def step_study(
    f: Callable[..., Any],
    /,
    *args: Any,
    steps: Any = None,
    method: str = "central",
    indices: Any = None,
    **options: Any,
) -> StepStudy:
    """The error of the textbook quotient of the sum of `f`'s outputs at each step, for three ways of summing.

    Options:
        steps: absolute steps. By default, powers of ten that span the dtype's range.
        method: "central", "forward" or "backward".
        indices: the entries to move, as for `check_elements`. By default, a sample.
        wrt, kwargs, grad, jac, vjp, params, seed, budget, progress: as for `check`.
    """
    without = (*NOT_BY_ENTRY, *OF_A_VERDICT, "domain")
    chosen, side = Options.parse(options, "step_study", without, ("steps", "method", "indices")), method_of(method)
    ladder, draws, rows = ladder_of(steps), Draws(chosen.settings.seed), []
    with chosen.opened(f, args, differentiated=False) as given:
        name, subject, budget = given.parts.call.name, given.subject, given.subject.budget
        places = list((_sampled(subject, draws) if indices is None else places_of(indices, given)).values())
        if not any(map(len, places)):
            raise ValueError("nothing to study: no entry of the inputs is finite")
        reference, truth = _truth(subject, places, draws)
        columns, size = list(columns_of(subject, draws, summed=True)), norm(truth)
        studied = [(Sums(each), those) for each, those in zip(columns, places, strict=True) if len(those)]
        ladder = ladder or _decades(columns)
        budget.expected = budget.evaluations + len(ladder) * len(truth) * (1 + (side is Method.CENTRAL))
        budget.arm()
        with suppress(OutOfTime):
            for step in ladder:
                found = [sums.quotients(those, step, side) for sums, those in studied]
                rows.append(Row(step, *(norm(way - truth) / (size or 1.0) for way in np.concatenate(found).T)))
        dtype = max(subject.outputs, key=lambda port: port.format.eps).format.name
        complete = len(rows) == len(ladder)
        return StepStudy(name, dtype, side.value, reference, len(truth), budget.evaluations, rows, size != 0, complete)
