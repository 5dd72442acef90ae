"""What can be expected of each floating-point format."""

from dataclasses import dataclass

from ..formats import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, Format
from ..subject.subject import Subject


@dataclass(frozen=True)
class Precision:
    """Steps are relative to each entry's scale, and errors are relative L2 sizes."""

    format: Format
    step: float  # about eps^(1/3), where truncation and rounding balance for a tame function
    ratio: float  # between neighbouring steps of the ladder
    aim: float  # the resolution that a few probes reach for a tame function: it is worth trying for
    required: float  # the coarsest resolution that passes by default
    rounding: float  # always put down to rounding: rounded constants and library functions are off systematically
    excusable: float  # the most that is put down to rounding, however noisy a backward pass is measured to be

    @property
    def half(self) -> bool:
        return self.format.eps > FLOAT32.eps

    @property
    def shortest(self) -> float:
        """The step at which every entry still moves by at least one spacing."""
        return 2 * self.format.eps

    @property
    def nudge(self) -> float:
        """A step far below those of the differences, which yet changes the rounding of intermediate results."""
        return max(self.shortest, min(self.step / 64, 1e-5))


PRECISIONS = {
    p.format: p
    for p in (
        Precision(FLOAT64, step=2.0**-17, ratio=8, aim=1e-6, required=0.05, rounding=1e-12, excusable=2e-7),
        Precision(FLOAT32, step=2.0**-8, ratio=4, aim=7e-4, required=0.05, rounding=4e-6, excusable=3e-4),
        Precision(FLOAT16, step=2.0**-4, ratio=2, aim=0.025, required=0.25, rounding=1.5e-3, excusable=6e-3),
        Precision(BFLOAT16, step=2.0**-3, ratio=2, aim=0.12, required=0.25, rounding=1e-2, excusable=2.5e-2),
    )
}


def precision_of(subject: Subject) -> Precision:
    """That of the coarsest input or output. It says where to start: the noise itself is always measured."""
    return PRECISIONS[max((port.format for port in (*subject.inputs, *subject.outputs)), key=lambda f: f.eps)]
