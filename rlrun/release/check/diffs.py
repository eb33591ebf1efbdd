"""Run `rlrun diff` on the cases that regressed, so that a verdict comes with a line of code."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from rlrun.release.record.model import CaseResult, Pooled, Record, Side
from rlrun.release.trials.diffs import Differ

log = logging.getLogger(__name__)


def with_diffs(record: Record, baseline: Record | None, reference: Record | None, differ: Differ) -> Record:
    """A case that regressed since both older releases is compared with the baseline, which has fewer changes."""
    cases = dict(record.cases)
    sides: Sequence[tuple[Side, Record | None, Pooled | None]] = [
        ("baseline", baseline, record.pooled),
        ("reference", reference, record.pooled_reference),
    ]
    done: set[str] = set()
    for side, older, pooled in sides:
        if older is None:
            continue
        names = [name for name in _regressed(cases, side, pooled) if name not in done]
        done.update(names)
        pairs = {name: (older.cases[name].code, cases[name].code) for name in names}
        for old, new in dict.fromkeys(pairs.values()):
            alike = [name for name in names if pairs[name] == (old, new)]
            log.info("Looking for the first difference from %s in %s.", old.tag, ", ".join(alike))
            for name, diff in differ.diff(old, new, alike).items():
                cases[name] = replace(cases[name], **{side: replace(getattr(cases[name], side), diff=diff)})
    return replace(record, cases=cases)


def _regressed(cases: dict[str, CaseResult], side: Side, pooled: Pooled | None) -> list[str]:
    """Those with a drop that comes from the repository. A drop that many share is sought where it is largest."""
    names = [name for name, case in cases.items() if not case.probes and case.regressed_since(side)]
    if not names and pooled and pooled.verdict == "regressed" and not pooled.outside:
        return [max(pooled.cases, key=lambda name: getattr(cases[name], side).drop or 0)]
    return names
