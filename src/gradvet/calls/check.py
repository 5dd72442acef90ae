"""The main call. The rest of the package is imported on first use, so that importing `check` is quick."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..hooks import announced
from ..reports.report import GradientError, Report

if TYPE_CHECKING:
    from ..subject.call import Parts
    from .options import Options


def check(f: Callable[..., Any], /, *args: Any, **options: Any) -> Report:
    """Check the gradient of `f` at `args`. A wrong gradient gives a failing report, never an exception.

    Options:
        wrt: the positions or paths to check, such as `(0, 2)` or `"args[1]['w']"`.
        kwargs: keyword arguments for `f`, never perturbed.
        grad, jac, vjp, jvp: a hand-written derivative.
        params: arrays that `f` closes over. They are perturbed in place, and restored.
        modes, order: "reverse", "forward" or both, and the highest order of derivative.
        domain: by position or path, "positive", `(low, high)`, "symmetric", "simplex", "unit" or a projection.
        reference: a trusted implementation of `f`, whose value and gradient are compared too.
        rtol: the relative L2 error that is accepted. By default, what measured rounding explains.
        resolution: the coarsest resolution that passes.
        seed, budget, progress: the probes' seed, the most seconds to spend, and whether to show progress.
    """
    from .options import Options

    chosen = Options.parse(options)
    report, parts = _run(f, args, chosen)
    return announced(report if report else _with_inputs(report, parts, chosen))


def _with_inputs(report: Report, parts: Parts, chosen: Options) -> Report:
    from .capture import snapshot

    try:
        return replace(report, snapshot=snapshot(parts, chosen))
    except Exception as error:  # the verdict matters more than its replay, for which there may be no memory
        return replace(report, snapshot=f"its inputs could not be copied ({error!r})")


def checked(f: Callable[..., Any], args: tuple[Any, ...], chosen: Options) -> Report:
    """`check` for the other calls and the runners, which announce results of their own."""
    return _run(f, args, chosen)[0]


def _run(f: Callable[..., Any], args: tuple[Any, ...], chosen: Options) -> tuple[Report, Parts]:
    from ..checks import derivatives
    from ..reports.assemble import assemble

    modes = chosen.chosen_modes()
    with chosen.opened(f, args) as given:
        given, inquiries, complete = derivatives.check(given, chosen.settings, modes, chosen.order)
        report = assemble(given.parts.call.name, inquiries, given.unchecked, complete=complete)
    if chosen.reference is not None:
        from .reference import with_reference

        report = with_reference(report, f, args, replace(chosen, budget=given.subject.budget.left))
    return report, given.parts


def assert_grads(f: Callable[..., Any], /, *args: Any, **options: Any) -> Report:
    """`check`, raising GradientError unless the verdict is pass."""
    __tracebackhide__ = True
    report = check(f, *args, **options)
    if not report:
        raise GradientError(report)
    return report
