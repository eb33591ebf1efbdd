"""Add the micro-benchmarks of a release, against those of its baseline, to its record."""

from collections.abc import Sequence
from dataclasses import replace

from rlrun.bench.sides import snapshot_side, targets_in
from rlrun.bench.timing import run_benchmarks
from rlrun.errors import UsageError
from rlrun.release.check.plan import Plan
from rlrun.release.record.model import Record, Revision


def with_benchmarks(record: Record, plan: Plan, patterns: Sequence[str], overrides: Sequence[str]) -> Record:
    """They run where this process does. If they cannot, the record says why, and keeps its verdict."""
    site, baseline = plan.site, plan.baseline
    if isinstance(baseline, Record):
        codes = (case.code for case in baseline.cases.values() if case.code.tag == baseline.tag)
        older: Revision | None = next(codes, Revision(tag=baseline.tag, commit=baseline.commit, dirty=baseline.dirty))
    else:
        older = baseline
    device = ["cpu", *(each.removeprefix("device=") for each in overrides if each.startswith("device="))][-1]
    try:
        targets = targets_in(site.root, [])
        new = snapshot_side(record.tag, site.snapshot_of(plan.code), targets, device)
        old = snapshot_side(older.tag, site.snapshot_of(older), targets, device) if older else None
        return replace(record, bench=run_benchmarks(new, old, patterns, device))
    except UsageError as error:
        return replace(record, notes=[*record.notes, f"The micro-benchmarks were not run. {error}"])
