"""Add to a verdict what only git and the run folders know."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from rlrun.git import subjects_between
from rlrun.release.record.model import CaseResult, Commit, Comparison, Divergence, Record, Trial
from rlrun.release.verdict.changes import paired_trials
from rlrun.runs import metrics
from rlrun.runs.folder import RunFolder, runs_home

LISTED_COMMITS = 50


def _row_divergence(old: Iterable[metrics.Row], new: Iterable[metrics.Row]) -> Divergence | None:
    """The first row in which a metric that both runs report differs."""
    for before, after in zip(old, new, strict=False):
        shared = [name for name in metrics.without_time(after) if name in before]
        if differing := [name for name in shared if before[name] != after[name]]:
            # If only the step differs, the row's metrics were measured at another moment.
            name = next((name for name in (*differing, *shared) if name not in metrics.AXES), "score")
            return Divergence(step=min(map(metrics.position, (before, after))), metric=name, exact=True)
    return None


def _rows(trial: Trial) -> Iterator[metrics.Row]:
    with contextlib.suppress(OSError, ValueError):  # an old run's folder may be in any state
        yield from metrics.iter_rows(RunFolder(runs_home() / trial.folder).metrics_file) if trial.folder else ()


def _with_exact_divergence(
    comparison: Comparison | None, new: CaseResult, olds: Iterable[CaseResult]
) -> Comparison | None:
    if comparison is None or comparison.verdict in ("identical", "not_comparable"):
        return comparison
    recorded = [trial for old in olds if old.code.tag == comparison.against for trial in old.trials]
    for trials in (recorded, comparison.old_replayed):
        divergences = [_row_divergence(_rows(a), _rows(b)) for a, b in paired_trials(trials, new.trials)]
        if found := [it for it in divergences if it]:
            comparison = replace(comparison, parting=min(found, key=lambda it: it.step))
            break
    if comparison.parting and "suite.command" in new.conditions.settings:  # its rows hold the score under our name
        metric = new.conditions.task.get("score.key", "score")
        comparison = replace(comparison, parting=replace(comparison.parting, metric=metric))
    return comparison


def explain(record: Record, olds: Iterable[Record | None], repository: Path | None) -> Record:
    """`record`, with the commits since the baseline and the exact step of each divergence."""
    known = [old for old in olds if old is not None]
    cases = {}
    for name, case in record.cases.items():
        before = [old.cases[name] for old in known if name in old.cases]
        cases[name] = replace(
            case,
            baseline=_with_exact_divergence(case.baseline, case, before),
            reference=_with_exact_divergence(case.reference, case, before),
        )
    record = replace(record, cases=cases)
    since = next((old.commit for old in known if old.tag == record.baseline), None)
    if repository and since and record.commit and (subjects := subjects_between(repository, since, record.commit)):
        commits = [Commit(id=commit, subject=subject) for commit, subject in subjects.items()]
        record = replace(record, commits=commits[:LISTED_COMMITS], commit_count=len(commits))
    return record
