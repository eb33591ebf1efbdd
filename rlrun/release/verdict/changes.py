"""What changed between two releases: commits, settings, packages, hardware, watched files, and where metrics part."""

import contextlib
import difflib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rlrun.release.history import commits_between
from rlrun.release.record.model import CaseResult, Change, Comparison, Conditions, Divergence, Record, Trial
from rlrun.runs import metrics
from rlrun.runs.folder import RunFolder, runs_home

LISTED_COMMITS = 50
DIFF_LINES = 200
AXES = (metrics.FRAMES, metrics.UPDATES)


def machine(hardware: Mapping[str, Any]) -> str:
    return " + ".join(str(hardware[part]) for part in ("cpu", "gpu") if hardware.get(part))


def what_changed(old: Conditions, new: Conditions) -> list[Change]:
    if Conditions() in (old, new):  # nothing is known of one side
        return []
    groups: list[tuple[Any, Mapping[str, Any], Mapping[str, Any]]] = [
        ("task", old.task, new.task),
        ("setting", old.settings, new.settings),
        ("package", old.packages, new.packages),
    ]
    # Only a run that finished can tell these.
    if old.derived and new.derived:
        groups.insert(2, ("derived", old.derived, new.derived))
    if old.hardware and new.hardware:  # on a cluster the host always differs
        groups.append(("hardware", old.hardware | {"host": None}, new.hardware | {"host": None}))
    changes = [
        Change(kind=kind, name=name, old=before.get(name), new=after.get(name))
        for kind, before, after in groups
        for name in _differing(before, after)
    ]
    for path in _differing(old.watched, new.watched):
        changes.append(Change(kind="file", name=path, diff=_diff(old.watched.get(path, ""), new.watched.get(path, ""))))
    return changes


def _differing(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))


def _diff(old: str, new: str) -> str:
    lines = list(difflib.unified_diff(old.splitlines(), new.splitlines(), n=2, lineterm=""))[2:]
    rest = [f"... and {len(lines) - DIFF_LINES} more lines"] if len(lines) > DIFF_LINES else []
    return "\n".join(lines[:DIFF_LINES] + rest)


def paired_trials(old: Iterable[Trial], new: Iterable[Trial]) -> list[tuple[Trial, Trial]]:
    """The trials that ran with the same seed."""

    def key(trial: Trial) -> int:
        return trial.index if trial.seed is None else trial.seed

    by_seed = {key(trial): trial for trial in old}
    return [(by_seed[key(trial)], trial) for trial in new if key(trial) in by_seed]


def first_parting(old: Sequence[Trial], new: Sequence[Trial]) -> Divergence | None:
    """The first step at which the recorded curves of some seed differ."""
    steps = []
    for before, after in paired_trials(old, new):
        values = dict(before.curve)
        steps += [step for step, value in after.curve if values.get(step, value) != value]
    return Divergence(step=min(steps), metric="score", exact=False) if steps else None


def parting_of_rows(old: Iterable[metrics.Row], new: Iterable[metrics.Row]) -> Divergence | None:
    """The first row in which a metric that both runs report differs."""
    for before, after in zip(old, new, strict=False):
        shared = [name for name in metrics.without_time(after) if name in before]
        if differing := [name for name in shared if before[name] != after[name]]:
            # If only the step differs, the row's metrics were measured at another moment.
            name = next((name for name in (*differing, *shared) if name not in AXES), "score")
            return Divergence(step=min(map(metrics.position, (before, after))), metric=name, exact=True)
    return None


def _rows(trial: Trial) -> Iterator[metrics.Row]:
    with contextlib.suppress(OSError, ValueError):  # an old run's folder may be in any state
        yield from metrics.iter_rows(RunFolder(runs_home() / trial.folder).metrics_file) if trial.folder else ()


def _with_exact_parting(
    comparison: Comparison | None, new: CaseResult, olds: Iterable[CaseResult]
) -> Comparison | None:
    if comparison is None or comparison.verdict in ("identical", "not_comparable"):
        return comparison
    recorded = [trial for old in olds if old.code.tag == comparison.against for trial in old.trials]
    for trials in (recorded, comparison.old_replayed):
        partings = [parting_of_rows(_rows(a), _rows(b)) for a, b in paired_trials(trials, new.trials)]
        if found := [parting for parting in partings if parting]:
            comparison = replace(comparison, parting=min(found, key=lambda parting: parting.step))
            break
    if comparison.parting and "suite.command" in new.conditions.settings:  # its rows hold the score under our name
        metric = new.conditions.task.get("score.key", "score")
        comparison = replace(comparison, parting=replace(comparison.parting, metric=metric))
    return comparison


def explain(record: Record, olds: Iterable[Record | None], repository: Path | None) -> Record:
    """`record`, with what only git and the run folders know: the commits, and the exact step at which metrics part."""
    known = [old for old in olds if old is not None]
    cases = {}
    for name, case in record.cases.items():
        before = [old.cases[name] for old in known if name in old.cases]
        cases[name] = replace(
            case,
            baseline=_with_exact_parting(case.baseline, case, before),
            reference=_with_exact_parting(case.reference, case, before),
        )
    record = replace(record, cases=cases)
    since = next((old.commit for old in known if old.tag == record.baseline), None)
    if repository and since and record.commit and (commits := commits_between(repository, since, record.commit)):
        record = replace(record, commits=commits[:LISTED_COMMITS], commit_count=len(commits))
    return record
