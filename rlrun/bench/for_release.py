"""Add the micro-benchmarks of a release, against those of its baseline, to its record."""

from collections.abc import Sequence
from dataclasses import replace

from rlrun.bench.sides import snapshot_side, targets_in
from rlrun.bench.timing import run_benchmarks
from rlrun.errors import UsageError
from rlrun.release.check.plan import Plan, revision_of
from rlrun.release.record.model import Record


def with_benchmarks(record: Record, plan: Plan, patterns: Sequence[str], overrides: Sequence[str]) -> Record:
    """They run where this process does. If they cannot, the record says why, and keeps its verdict."""
    workspace, older = plan.workspace, plan.baseline and revision_of(plan.baseline)
    device = ["cpu", *(each.removeprefix("device=") for each in overrides if each.startswith("device="))][-1]
    try:
        targets = targets_in(workspace.root, [])
        new = snapshot_side(record.tag, workspace.snapshot_of(plan.revision), targets, device)
        old = snapshot_side(older.tag, workspace.snapshot_of(older), targets, device) if older else None
        return replace(record, bench=run_benchmarks(new, old, patterns, device))
    except UsageError as error:
        return replace(record, notes=[*record.notes, f"The micro-benchmarks were not run. {error}"])
