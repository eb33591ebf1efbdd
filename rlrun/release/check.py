"""Carry out a plan: screen the release, line up the older ones, and have it judged."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from rlrun.errors import UsageError
from rlrun.launch.job import Job
from rlrun.release import conditions, rules
from rlrun.release.cases import Case
from rlrun.release.changes import explain
from rlrun.release.decision import judge
from rlrun.release.plan import Older, Plan
from rlrun.release.recipes import Recipe
from rlrun.release.record import Case as RecordedCase, Code, Record
from rlrun.release.trials import TrialRunner

log = logging.getLogger(__name__)


def prepare(plan: Plan, runner: TrialRunner, dry: bool = False) -> list[Recipe]:
    """Set up the release under test, and refuse the check if any of its cases cannot run."""
    recipes = runner.prepare(plan.code, [case.name for case in plan.cases], dry)
    if problems := list(dict.fromkeys(str(recipe) for recipe in recipes if isinstance(recipe, UsageError))):
        more = f"\n... and {len(problems) - 5} more cases." if len(problems) > 5 else ""
        raise UsageError("\n".join(problems[:5]) + more)
    ready = [recipe for recipe in recipes if isinstance(recipe, Recipe)]
    for glob in {glob: 0 for recipe in ready for glob in recipe.case.watch}:
        if not any(plan.site.snapshot_of(plan.code).code.glob(glob)):
            log.warning("%s has no file that matches %r, under `watch`.", plan.code.tag, glob)
    return ready


def first_jobs(plan: Plan, runner: TrialRunner) -> list[Job]:
    """The jobs that are certain to be needed: any setup, and the screening seeds. Nothing is built or run."""
    prepare(plan, runner, dry=True)
    jobs: dict[object, Job] = {}
    for code in (code for code in (plan.baseline, plan.reference, plan.code) if isinstance(code, Code)):
        for case, recipe in zip(plan.cases, runner.prepare(code, [it.name for it in plan.cases], True), strict=True):
            if isinstance(recipe, Recipe):
                own = [recipe.release.setup_job, *(runner.job(recipe, index) for index in range(case.seeds))]
                jobs |= {job.folder: job for job in own if job}
    return list(jobs.values())


def screen(plan: Plan, runner: TrialRunner) -> Record:
    """The release under test with its screening trials, not yet judged."""
    prepare(plan, runner)
    log.info("Checking %s with %d runs, in %s", plan.code.tag, plan.runs, runner.folder)
    return record_of(plan, plan.code, runner.screen(plan.code, plan.cases))


def record_of(plan: Plan, code: Code, cases: dict[str, RecordedCase]) -> Record:
    return Record(
        tag=code.tag,
        commit=code.commit,
        dirty=code.dirty,
        suite=plan.site.suite.path.stem,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        unchecked=list(plan.unchecked),
        cases=cases,
    )


def run_check(
    plan: Plan, runner: TrialRunner, keep: Callable[[Record], object], screened: Record | None = None
) -> Record:
    """The judged record. `screened` comes from shards. `keep` stores the record of an older tag that had none."""
    recipes = prepare(plan, runner)
    olders = [_recorded(plan, runner, older, keep) for older in (plan.baseline, plan.reference)]
    new = screened or screen(plan, runner)
    notes = [*plan.notes, *_repeats(new), *_leaks(recipes)]
    baseline, reference = (older and _under_todays_suite(plan, runner, older, new, notes) for older in olders)
    judged = judge(replace(new, notes=notes), baseline, runner, reference)
    return explain(judged, [baseline, reference], plan.site.root if plan.code.commit else None)


def _recorded(plan: Plan, runner: TrialRunner, older: Older, keep: Callable[[Record], object]) -> Record | None:
    """An older release's record. A git ref that has none is run now."""
    if not isinstance(older, Code):
        for name, case in older.cases.items() if older else ():
            runner.overrides[case.code, name] = conditions.recorded_overrides(case.conditions)
        return older
    cases = [case for case in plan.cases if plan.site.case_in(older, case.name)]
    for recipe in runner.prepare(older, [case.name for case in cases]):
        if isinstance(recipe, UsageError):
            raise UsageError(
                f"{recipe}\nIf {older.tag} needs another command or lacks the case, see `before` and `since`."
            )
    log.info("%s has no record, so it is run first.", older.tag)
    record = judge(record_of(plan, older, runner.screen(older, cases)), None, runner)
    # Any other ref moves on, and its record would then stand for the wrong code.
    is_tag = plan.site.commit_of(f"refs/tags/{older.tag}") == older.commit
    if is_tag and record.verdict != "incomplete" and not record.partial:
        keep(record)
    return record


def _under_todays_suite(plan: Plan, runner: TrialRunner, older: Record, new: Record, notes: list[str]) -> Record:
    """`older`, made fit to be held against `new` where the suite has changed since it was recorded."""
    cases, stale = dict(older.cases), []
    for case in plan.cases:
        old, ours = cases.get(case.name), new.cases[case.name]
        if not (old and old.trials and (theirs := plan.site.case_in(old.code, case.name))):
            continue
        cases[case.name] = old = _with_declared_scoring(old, theirs, ours)
        overlay = plan.site.snapshot_of(plan.code).files
        today = conditions.definition(plan.site.suite, theirs, overlay, ())
        recorded = conditions.suite_settings(old.conditions.settings)
        if recorded and recorded != today and rules.first_look(old, ours)[0].verdict != "not_comparable":
            stale.append((old.code, case))
    # Their recorded scores answer another question, and rerunning their seeds would seem to show a fault outside.
    again = []
    for code in dict.fromkeys(code for code, _ in stale):
        for name, rerun in runner.screen(code, [case for own, case in stale if own == code]).items():
            # If it cannot run today's case, its record stands: without scores, nothing would be compared.
            unscored = [trial for trial in rerun.trials if trial.score is None]
            if len(unscored) == len(rerun.trials) or any(trial.status == "lost" for trial in unscored):
                notes.append(
                    f"The suite's {name} has changed, and {code.tag} could not run it again, so its record is used. "
                    f"If it needs another command, see `before`. {unscored[0].error}"
                )
            else:
                cases[name] = _with_declared_scoring(rerun, plan.site.case_in(code, name), new.cases[name])
                again.append(name)
    if again:
        notes.append(
            f"The suite has changed since {older.tag} was recorded, so that ran again for: {', '.join(again)}."
        )
    return replace(older, cases=cases)


def _with_declared_scoring(old: RecordedCase, theirs: Case | None, ours: RecordedCase) -> RecordedCase:
    """A file or key that the suite's `before` names for an older release is the same score under its old name."""
    if theirs is None or theirs.command is None or old.conditions.task != conditions.scoring_task(theirs):
        return old
    return replace(old, conditions=replace(old.conditions, task=ours.conditions.task))


def _repeats(record: Record) -> Sequence[str]:
    """A script that ignores its seed gives one run several times, whose lack of spread would pass for certainty."""
    same = [
        name
        for name, case in record.cases.items()
        if len(case.trials) > 1 and all(trial.fingerprint for trial in case.trials)
        if len({trial.fingerprint for trial in case.trials}) == 1
    ]
    hint = "Unless nothing in it is random, pass it {seed}: any change to its random numbers will look real."
    return [f"Every seed gave the very same run in {', '.join(same)}. {hint}"] if same else []


def _leaks(recipes: Sequence[Recipe]) -> Sequence[str]:
    names = [recipe.case.name for recipe in recipes if recipe.names_working_tree]
    hint = "Every release gets today's files from there. Write {snapshot} for the repository's root."
    return [f"A full path leads into the working tree in {', '.join(names)}. {hint}"] if names else []
