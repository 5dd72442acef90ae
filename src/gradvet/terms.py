"""The words that every layer shares."""

from enum import StrEnum
from typing import Any, TypeAlias

Native: TypeAlias = Any
"""An array of the user's framework, in the user's dtype, shape and layout."""

Vector: TypeAlias = Any
"""A flat array of reals: NumPy's on the host, the framework's own on an accelerator."""


class Verdict(StrEnum):
    """What a check showed."""

    PASS = "pass"
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"


class Cause(StrEnum):
    """What kind of fault a finding is."""

    SCALE = "scale"
    SIGN = "sign"
    MISSING = "missing"
    NON_FINITE = "non-finite"
    REGION = "region"
    TRANSPOSE = "transpose"
    CONJUGATE = "conjugate"
    LAYOUT = "layout"
    CONTRACT = "contract"
    POINT = "point"
    KINK = "kink"
    VALUE = "value"
    UNKNOWN = "unknown"


class Breach(StrEnum):
    """Which term of its contract a backward pass breaks."""

    SHAPE = "shape"
    OVERWRITE = "overwrite"
    STRIDED = "strided"
    BROADCAST = "broadcast"
    FROZEN = "frozen"
    REPEAT = "repeat"
    NONLINEAR = "nonlinear"
