"""The numerical gradient or Jacobian, with error bars."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ..budget import OutOfTime
from ..measure.adaptive import piloted, slopes
from ..measure.cells import Host
from ..measure.columns import Columns, columns_of
from ..measure.draws import Draws
from ..measure.slopes import NODES, Method, against, quotient
from ..reports.differentiate import Block, Derivative
from ..subject.port import Port
from ..subject.subject import Subject
from ..vectors import host
from .entries import NOT_BY_ENTRY, OF_A_VERDICT, method_of, require_felt, steps_of
from .options import Options

MOST_ENTRIES = 2**27  # of a Jacobian: its values and errors then take 2 GiB


def _fill(table: Host, columns: Columns, step: float | None, method: Method, *, timed: bool) -> None:
    """Write values and errors into `table`, whose axes are those two, the outputs and one spare, and the places."""
    places, budget = np.flatnonzero(np.isfinite(columns.x)), columns.subject.budget
    stretch = piloted(columns, places, method)
    budget.expected = budget.evaluations + columns.rounds(places) * (len(NODES[method]) + 2 * (step is not None))
    for chunk in columns.chunks(places, timed=timed):
        found = slopes(columns, chunk, method, stretch)
        if step is not None:  # the fit is then only what the quotient's error is measured against
            found = against(quotient(columns, chunk, np.full(len(chunk), step), method), found)
        if len(columns.outputs) == 1:
            table[0, :-1, chunk], table[1, :-1, chunk] = found.value, found.error
        else:
            table[:, :, chunk] = 0.0
            table[:, columns.outputs[columns.cell[chunk]], chunk[:, None]] = found.value, found.error


def _block(table: Host, out: Port, port: Port) -> Block:
    """A complex output gives complex values. So does a complex input of a real output: ∂/∂Re + i ∂/∂Im."""
    value, error = (each[out.span].reshape(out.real_shape + port.real_shape) for each in table)
    if 2 in (out.parts, port.parts):
        axis = len(out.shape) if out.parts == 2 else -1
        value, error = value.take(0, axis) + 1j * value.take(1, axis), np.hypot(*np.moveaxis(error, axis, 0))
    return Block(out.path, port.path, np.asarray(value), np.asarray(error))


def _blank(subject: Subject) -> dict[Port, Host]:
    inputs, outputs = subject.x.shape[0], subject.y.shape[0]
    if inputs * outputs > MOST_ENTRIES:
        raise ValueError(
            f"a Jacobian of {outputs:,} outputs by {inputs:,} inputs is too large: the limit is {MOST_ENTRIES:,} "
            "entries. Take fewer inputs with wrt=, or sum the outputs; gradvet.check takes any size"
        )
    tables = {port: np.empty((2, outputs + 1, port.size)) for port in subject.inputs}
    for table in tables.values():
        table[0], table[1] = np.nan, np.inf
    return tables


def differentiate(
    f: Callable[..., Any], /, *args: Any, step: Any = None, method: str = "central", **options: Any
) -> Derivative:
    """The gradient or Jacobian of `f` at `args` by finite differences, as `.value` and `.error`. `f` needs no autodiff.

    Options:
        step: an absolute step for the textbook quotient, or one per input. None adapts the step to each entry.
        method: "central", "forward" or "backward".
        wrt, kwargs, params, domain, seed, budget, progress: as for `check`.
    """
    without = (*NOT_BY_ENTRY, *OF_A_VERDICT, "grad", "jac", "vjp")
    chosen, side = Options.parse(options, "differentiate", without, ("step", "method")), method_of(method)
    with chosen.opened(f, args, differentiated=False) as given:
        subject, steps, draws = given.subject, steps_of(step, given), Draws(chosen.settings.seed)
        tables, complete = _blank(subject), False
        for port in subject.inputs:
            require_felt(given, port, np.arange(port.size), steps[port], side)
        subject.budget.arm()
        with suppress(OutOfTime):
            for columns in columns_of(subject, draws):
                columns.split(columns.port.size, draws)
                _fill(tables[columns.port], columns, steps[columns.port], side, timed=chosen.budget is not None)
            complete = True
        if subject.finite is not None:
            for table in tables.values():
                table[:, np.flatnonzero(~host(subject.finite))] = np.array([np.nan, np.inf])[:, None, None]
        blocks = [_block(table, out, port) for out in subject.outputs for port, table in tables.items()]
        return Derivative(
            given.parts.call.name, side.value, subject.budget.evaluations, blocks, given.unchecked, complete
        )
