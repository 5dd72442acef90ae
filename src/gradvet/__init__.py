"""gradvet tells you whether a gradient is right.

Names are imported on first use, so that the pytest plugin costs nothing in a run that checks no gradient.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .calls.check import assert_grads as assert_grads
    from .calls.check import check as check
    from .calls.compare import compare as compare
    from .calls.differentiate import differentiate as differentiate
    from .calls.edges import edges as edges
    from .calls.elements import check_elements as check_elements
    from .calls.replay import replay as replay
    from .calls.step_study import step_study as step_study
    from .reports.json import from_json as from_json
    from .reports.report import Finding as Finding
    from .reports.report import GradientError as GradientError
    from .reports.report import Report as Report
    from .runners.sweep import sweep as sweep
    from .terms import Breach as Breach
    from .terms import Cause as Cause
    from .terms import Verdict as Verdict

_MODULES = {
    "check": "calls.check",
    "assert_grads": "calls.check",
    "check_elements": "calls.elements",
    "differentiate": "calls.differentiate",
    "step_study": "calls.step_study",
    "compare": "calls.compare",
    "edges": "calls.edges",
    "replay": "calls.replay",
    "sweep": "runners.sweep",
    "from_json": "reports.json",
    "Report": "reports.report",
    "Finding": "reports.report",
    "GradientError": "reports.report",
    "Breach": "terms",
    "Cause": "terms",
    "Verdict": "terms",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'gradvet' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f".{_MODULES[name]}", __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
