"""Carry out a plan: screen the release, line up the older ones, and have it judged."""

import functools
import logging
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from rlrun.errors import UsageError
from rlrun.launch.jobs.job import Job
from rlrun.probes.runner import first_jobs as first_probe_jobs
from rlrun.release.check import baselines, remarks
from rlrun.release.check.diffs import with_diffs
from rlrun.release.check.explain import explain
from rlrun.release.check.plan import Older, Plan
from rlrun.release.record.model import CaseResult, Record, Revision, finished_scores
from rlrun.release.record.store import Store, can_name_release
from rlrun.release.trials.diffs import Differ
from rlrun.release.trials.prepare import PreparedCase, Preparer
from rlrun.release.trials.runner import JobRunner, case_learner, trial_job
from rlrun.release.trials.screening import probe_cases, screen
from rlrun.release.verdict import blame
from rlrun.release.verdict.decision import judge

log = logging.getLogger(__name__)


def preparer_for(plan: Plan, dry: bool = False) -> Preparer:
    return Preparer(plan.workspace, baselines.older_overrides(plan), dry)


def prepare_release(plan: Plan, preparer: Preparer) -> list[PreparedCase]:
    """Set up the release under test, and refuse the check if any of its cases cannot run."""
    answers = preparer.prepare(plan.revision, plan.names).values()
    if problems := list(dict.fromkeys(str(it) for it in answers if isinstance(it, UsageError))):
        more = f"\n... and {len(problems) - 5} more cases." if len(problems) > 5 else ""
        raise UsageError("\n".join(problems[:5]) + more)
    ready = [it for it in answers if isinstance(it, PreparedCase)]
    for glob in dict.fromkeys(glob for it in ready for glob in it.case.watch):
        if not any(plan.workspace.snapshot_of(plan.revision).code.glob(glob)):
            log.warning("%s has no file that matches %r, under `watch`.", plan.revision.tag, glob)
    return ready


def first_jobs(plan: Plan, folder: Path) -> list[Job]:
    """The jobs that are certain to be needed: any setup, the screening seeds and `learns`. Nothing is built or run."""
    prepare_release(plan, preparer := preparer_for(plan, dry=True))
    seeds, jobs = {case.name: case.seeds for case in plan.cases}, []
    for revision in (it for it in (plan.baseline, plan.reference, plan.revision) if isinstance(it, Revision)):
        names = plan.names if revision == plan.revision else [case.name for case in plan.scored]
        ready = [it for it in preparer.prepare(revision, names).values() if isinstance(it, PreparedCase)]
        if ready and ready[0].release.venv:
            jobs.append(ready[0].release.setup_job())
        jobs += [trial_job(folder, it, index) for it in ready for index in range(seeds[it.case.name])]
        jobs += [job for it in ready if it.case.probe for job in first_probe_jobs(case_learner(folder, it))]
    return list({job.folder: job for job in jobs}.values())  # releases with the same files share a venv


def screen_release(plan: Plan, runner: JobRunner) -> Record:
    """The release under test with its screening trials and its probes, not yet judged."""
    probed = [it for it in prepare_release(plan, runner.preparer) if it.case.probe]
    log.info("Checking %s with %s, in %s", plan.revision.tag, plan.work, runner.folder)
    cases = probe_cases(runner, plan.revision, probed) | screen(runner, plan.revision, plan.scored)
    return record_of(plan, plan.revision, {name: cases[name] for name in plan.names})


def record_of(plan: Plan, revision: Revision, cases: dict[str, CaseResult]) -> Record:
    return Record(
        tag=revision.tag,
        commit=revision.commit,
        dirty=revision.dirty,
        code_hash=plan.workspace.code_hash(revision),
        suite=plan.workspace.suite.path.stem,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        unchecked=list(plan.unchecked),
        cases=cases,
    )


def run_check(
    plan: Plan, runner: JobRunner, keep: Callable[[Record], object], screened: Record | None = None
) -> Record:
    """The judged record. `screened` comes from shards. `keep` stores the record of an older tag that had none."""
    prepared_cases = prepare_release(plan, runner.preparer)
    olders = [_recorded(plan, runner, older, keep) for older in (plan.baseline, plan.reference)]
    new = screened or screen_release(plan, runner)
    notes = [*plan.notes, *remarks.repeats(new), *remarks.leaks(prepared_cases), *remarks.warnings(new)]
    line_ups = [older and baselines.LineUp(plan, runner, older, new) for older in olders]
    for place, line_up in enumerate(line_ups):
        if line_up:
            olders[place], done = line_up.result()
            notes += done
    baseline, reference = olders
    notes += [*remarks.overridden(plan, new, olders), *remarks.no_longer_scored(new, baseline)]
    cases = {it.case.name: _completed(new.cases[it.case.name], it, baseline) for it in prepared_cases}
    judged = judge(replace(new, notes=notes, cases=cases), baseline, runner, reference, plan.budget)
    for name in line_ups[0].newcomers if line_ups[0] else ():  # the baseline ran these only in case they hide a drop
        judged.cases[name] = replace(case, verdict="new") if (case := judged.cases[name]).cleared else case
    judged = _with_old_trials(judged, baseline, plan.store)
    judged = explain(judged, olders, plan.workspace.root if plan.revision.commit else None)
    judged = with_diffs(
        judged, baseline, reference, Differ(runner.preparer, runner.folder / "diff", display=runner.display)
    )
    return replace(judged, notes=[*judged.notes, *remarks.bisection(plan, judged, baseline)])


def _recorded(plan: Plan, runner: JobRunner, older: Older, keep: Callable[[Record], object]) -> Record | None:
    """An older release's record. A git ref that has none is run now."""
    if not isinstance(older, Revision):
        return older
    record = record_of(plan, older, baselines.run_unrecorded(plan, runner, older))
    # Any other ref moves on, and its record would then stand for the wrong code.
    is_tag = plan.workspace.commit_of(f"refs/tags/{older.tag}") == older.commit and can_name_release(older.tag)
    # It is judged against nothing, so it can stand only as a first release.
    is_first = not (older.tag in plan.store.tags() or plan.store.versions_below(older.tag))
    if is_tag and is_first and record.cases and baselines.is_as_shipped(record):
        unprobed = [case.name for case in plan.cases if case.probe and plan.workspace.case_in(older, case.name)]
        # A budget is for the release under test, so a missed floor that needs fresh seeds leaves this one unrecorded.
        budget = None if plan.budget is None else 0
        first = judge(replace(record, unchecked=[*record.unchecked, *unprobed]), None, runner, budget=budget)
        if budget is None or first.verdict != "incomplete":
            keep(replace(first, budget=None))
    return record


def _completed(case: CaseResult, prepared: PreparedCase, baseline: Record | None) -> CaseResult:
    """`case`, with what the baseline or the repository can add to its own runs."""
    if case.probes:
        return case
    old = baseline.cases.get(prepared.case.name) if baseline else None
    old = old if old and old.trials else None  # it may have been a probe case
    if old and prepared.case.train is not None and case.criteria.random is None:  # the preflight died
        same_task = old.conditions.task == case.conditions.task
        return replace(case, criteria=replace(case.criteria, random=old.criteria.random if same_task else None))
    module = None if finished_scores(case.trials) else blame.missing_module(case.trials[0].error)
    if module is None or module in prepared.release.held or prepared.release.venv:
        return case
    fix = (
        f"The repository does not hold {module}. If it is a package, install it for the Python that runs the case, "
        "or name another Python under `python` in the suite, and repeat the command."
    )
    if old:  # which will show whether the import is new
        return replace(case, trials=blame.explained(case.trials, fix))
    return replace(case, trials=blame.excused(case.trials, f"This is most likely the set-up. {fix}"))


def _with_old_trials(record: Record, baseline: Record | None, store: Store) -> Record:
    """`record`, with the baseline's runs wherever no stored record has them, so that a report can draw them."""
    stored = functools.cache(lambda tag: older.cases if (older := store.find(tag)) else {})
    cases = dict(record.cases)
    for name, case in record.cases.items():
        if baseline and case.baseline:
            old, kept = baseline.cases[name], stored(case.baseline.against).get(name)
            if kept is None or kept.scores != old.scores:
                cases[name] = replace(case, baseline=replace(case.baseline, old_trials=old.trials))
    return replace(record, cases=cases)
