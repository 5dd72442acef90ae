"""Turns a comparison into a verdict, and lets differences say which side of a disagreement is wrong."""

from dataclasses import dataclass

from ...formats import BFLOAT16
from ...measure.gaps import coarser
from ...measure.precision import PRECISIONS
from ...subject.subject import Subject
from ...terms import Verdict
from ..derivatives import CHECKS
from ..edges.extremes import Site
from ..edges.hunt import Hunt
from ..edges.slope import Status
from ..inquiry import CLEARLY
from ..noise import HALF_NOISE
from ..outcome import Outcome, Settings
from .parity import VALUE, Compared
from .tolerance import GROUP

OWN, OTHER, BOTH = "f", "against", "both"
SIDES = (OWN, OTHER)


@dataclass(frozen=True)
class Ruling:
    """`resolution` is None if the array is zero, or rounding error alone. `wrong` names a side, or both."""

    verdict: Verdict
    resolution: float | None = None
    wrong: str | None = None
    detail: str = ""


class Referee:
    """Checks a side by its own differences, at most once for each mode."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._outcomes: dict[tuple[Subject, str], Outcome] = {}
        self._values_agree = True

    def _as_a_whole(self, found: Compared) -> list[str]:
        """The sides that fail the whole check in this input."""
        failed = []
        for name, side in zip(SIDES, found.pair, strict=True):
            if (side, found.mode) not in self._outcomes:
                self._outcomes[side, found.mode] = CHECKS[found.mode](side, self.settings).outcome
            outcome, port = self._outcomes[side, found.mode], found.pair.input_of(side, found.port)
            failed += [name] * (port in outcome.standings and outcome.verdict_of(port) is Verdict.FAIL)
        return failed

    def _by_entry(self, found: Compared) -> list[str]:
        """The sides whose derivative for the entry that stands out most is refuted, if that entry is known."""
        if found.index is None or found.measured.agrees:
            return []
        statuses = []
        for side in found.pair:
            site = Site(found.pair.input_of(side, found.port), found.measured.place)
            statuses.append(Hunt(side, self.settings, side.inputs, ()).status(site, found.mode))
        if set(statuses) == {Status.IMPRECISE, Status.RIGHT}:  # differences in float64 tell them apart
            return [SIDES[statuses.index(Status.IMPRECISE)]]
        return [name for name, status in zip(SIDES, statuses, strict=True) if status is Status.WRONG]

    def _blamed(self, found: Compared) -> Ruling:
        if failed := self._by_entry(found) or self._as_a_whole(found):
            sides = {OWN: "f's", OTHER: "the other side's", BOTH: "both sides'"}
            wrong = failed[0] if len(failed) == 1 else BOTH
            return Ruling(Verdict.FAIL, wrong=wrong, detail=f"differences refute {sides[wrong]} derivative")
        if not self._values_agree:
            return Ruling(Verdict.FAIL, detail="differences refute neither side: they are different functions")
        detail = "differences refute neither side: a convention at a tie or a NaN, or an error too small for them"
        return Ruling(Verdict.FAIL, detail=detail)

    def _required(self, found: Compared) -> float:
        """As in `check`, a function that computes in half precision inside is held to that standard."""
        half = found.measured.noise > HALF_NOISE * found.measured.norm
        default = (PRECISIONS[BFLOAT16] if half else coarser(found.pair)).required
        return self.settings.resolution or max(default, 1.5 * CLEARLY * (self.settings.rtol or 0.0))

    def rule(self, found: Compared) -> Ruling:
        """Values come first."""
        measured = found.measured
        if not measured.agrees and found.mode == VALUE:
            self._values_agree = False
            return Ruling(Verdict.FAIL, detail="the values differ")
        if not measured.agrees:
            return self._blamed(found)
        if found.undefined:
            return Ruling(Verdict.INCONCLUSIVE, detail="it is NaN where f is finite, so there is nothing to compare")
        if measured.zero:  # or the gradient is real, and only as small as a spacing in the inputs makes it
            if found.mode != VALUE and measured.size and (blamed := self._blamed(found)).wrong is not None:
                return blamed
            return Ruling(Verdict.PASS)
        resolution, required = measured.bound / measured.norm, self._required(found)
        if found.mode == VALUE:  # a lone value, such as a sum, may lie near zero by chance
            coarse = found.port.size >= GROUP and measured.size > required * measured.norm
        else:  # noise excuses only so much: an error that a side's own differences resolve is a fault
            coarse, excusable = resolution > required, max(coarser(found.pair).excusable, self.settings.rtol or 0.0)
            suspect = (measured.size if coarse else measured.smooth) > excusable * measured.norm
            if suspect and (blamed := self._blamed(found)).wrong is not None:
                return blamed
        if coarse:
            return Ruling(Verdict.INCONCLUSIVE, resolution, detail="rounding on the two sides hides errors this small")
        return Ruling(Verdict.PASS, resolution)
