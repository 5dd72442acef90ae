"""The checks and the edges over a whole framework's operators."""

import warnings
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import partial
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any

from .. import adapters
from ..adapters.catalog import Sample, catalog, is_lacking
from ..budget import Budget
from ..calls.check import checked
from ..calls.edges import hunted
from ..calls.options import Options
from ..checks.outcome import Obstacle
from ..formats import widest
from ..reports.advice import REASONS
from ..reports.audit import Audit, Entry, Setting
from ..reports.edges import Edges
from ..reports.report import Report
from ..reports.status import Status, verdict_of
from ..reports.words import described
from ..subject.call import NothingToCheck
from .isolation import Lost
from .journal import Journal
from .parallel import Placement, Runner
from .trial import confirmed, summary

TIMEOUT = 600.0  # seconds for all the samples of one operator in one setting, its compilation included


@dataclass(frozen=True)
class Auditor:
    """The task of an audit. The framework is imported only where this runs."""

    framework: str
    seed: int
    samples: int

    def __call__(self, method: str, *args: Any) -> Any:
        with warnings.catch_warnings(action="ignore"):
            return getattr(self, method)(*args)

    def listing(self, devices: Iterable[str]) -> tuple[str, Sequence[str]]:
        """The framework's version and operators. Raises ValueError if a device is absent."""
        adapter = adapters.named(self.framework)
        for device in devices:
            adapter.moved(adapter.adopt(0.0), device)
        return catalog(self.framework).VERSION, catalog(self.framework).names()

    def entry(self, operator: str, setting: Setting) -> Entry:
        with adapters.named(self.framework).wide() if setting.dtype == widest(setting.dtype) else nullcontext():
            return self._gravest(operator, setting)

    def _gravest(self, operator: str, setting: Setting) -> Entry:
        """Of samples that are spread evenly over the operator's list. `edges` needs only one to start from."""
        try:
            samples = catalog(self.framework).samples(
                operator, setting.device, setting.dtype, setting.mode, setting.order, self.seed
            )
        except Exception as error:
            return _without_verdict(operator, setting, error)
        count = min(len(samples), self.samples if setting.test == "check" else 1)
        entries = [self._judged(operator, setting, samples[i * len(samples) // count]) for i in range(count)]
        if not entries:
            return Entry(operator, setting, Status.SKIPPED, "it has no sample that can be checked")
        telling = [entry for entry in entries if REASONS[Obstacle.FLAT] not in entry.detail]  # flat ones test nothing
        gravest = min(telling or entries, key=lambda entry: entry.status.rank)
        return replace(gravest, evaluations=sum(entry.evaluations for entry in entries))

    def _judged(self, operator: str, setting: Setting, sample: Sample) -> Entry:
        options = Options(modes=setting.mode, order=setting.order, domain=sample.domain, seed=self.seed, progress=False)
        run: Any = partial(checked if setting.test == "check" else hunted, sample.f, sample.args)
        try:
            result: Report | Edges = confirmed(run, options)
        except Exception as error:
            return _without_verdict(operator, setting, error, sample)
        entry = Entry(operator, setting, Status(result.verdict), summary(result), sample.label)
        if isinstance(result, Edges):
            entry = replace(entry, points=[point for point in result.points if point.status == "wrong"])
        else:
            entry = replace(entry, findings=[replace(finding, pictures=None) for finding in result.findings])
        return replace(entry, evaluations=result.evaluations)


def _without_verdict(operator: str, setting: Setting, error: Exception, sample: Sample | None = None) -> Entry:
    status = Status.SKIPPED if is_lacking(error) or isinstance(error, NothingToCheck) else Status.RAISED
    return Entry(operator, setting, status, described(error), sample.label if sample else "")


def _chosen(names: list[str], patterns: Sequence[str], framework: str) -> list[str]:
    """A pattern, with shell wildcards, matches a whole name or any run of its dotted parts."""
    chosen = set(names if not patterns else ())
    for pattern in patterns:
        plain = pattern.lower().removeprefix(f"{framework}.").replace("jnp.", "numpy.")
        found = [name for name in names if fnmatchcase(f".{name.lower()}.", f"*.{plain}.*")]
        if not found:
            close = get_close_matches(plain, {part for name in names for part in name.split(".")}, 1)
            hint = f": did you mean {close[0]}?" if close else ""
            raise ValueError(f"no operator of {framework} matches {pattern!r}{hint}")
        chosen.update(found)
    return sorted(chosen)


def audit(
    auditor: Auditor,
    settings: Sequence[Setting],
    patterns: Sequence[str],
    journal: Path,
    placement: Placement,
    progress: bool | None = None,
) -> Audit:
    """Runs what `journal` does not hold yet, and adds each entry to it as soon as it is known."""
    with Budget(None, progress, auditor.framework) as bar, Runner(auditor, placement, bar, TIMEOUT) as runner:
        ((_, listing),) = runner.map([("listing", {setting.device for setting in settings})])
        if isinstance(listing, Lost):
            advice = ". OpInfo needs it: pip install expecttest" if "expecttest" in listing.detail else ""
            raise ValueError(f"cannot audit {auditor.framework}: {listing.detail.removeprefix('ValueError: ')}{advice}")
        release, names = listing
        cases = dict.fromkeys(product(_chosen(names, patterns, auditor.framework), settings))
        kept = Journal(journal, asdict(auditor) | {"release": release, "gradvet": version("gradvet")})
        done = {(entry.operator, entry.setting) for entry in kept.entries} & cases.keys()
        bar.unit, bar.evaluations, bar.expected = "cases", len(done), len(cases)
        for (_, operator, setting), result in runner.map(("entry", *case) for case in cases if case not in done):
            kept.add(Entry(operator, setting, result.status, result.detail) if isinstance(result, Lost) else result)
    entries = [entry for entry in kept.entries if (entry.operator, entry.setting) in cases]
    entries.sort(key=lambda entry: (entry.status.rank, entry.operator, str(entry.setting)))
    return Audit(auditor.framework, release, verdict_of(entry.status for entry in entries), auditor.seed, entries)
