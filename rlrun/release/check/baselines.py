"""Make an older release fit to be held against the one under test, by reading or running it again where that helps.

Its stored record is never changed: what is done here lasts for one check.
"""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rlrun.errors import UsageError
from rlrun.launch.jobs.state import read_state
from rlrun.release.check.plan import Plan, revision_of
from rlrun.release.record.model import CaseResult, MoreScore, Record, Revision, Trial, finished_scores, suite_settings
from rlrun.release.suite.cases import CaseSpec
from rlrun.release.trials import conditions
from rlrun.release.trials.prepare import CaseKey, PreparedCase
from rlrun.release.trials.results import exited_well, read_result, unless_short
from rlrun.release.trials.runner import JobRunner
from rlrun.release.trials.screening import screen
from rlrun.release.verdict import rules
from rlrun.release.verdict.early_stops import different_final_steps
from rlrun.release.verdict.protocol import Request
from rlrun.runs.folder import runs_home

log = logging.getLogger(__name__)

_LACKS = re.compile(r": Unknown (algorithm|environment) '")  # as every release of rlrun words it


def older_overrides(plan: Plan) -> dict[CaseKey, list[str]]:
    """An older release gets today's task. It keeps its recorded overrides only if today's release has its own."""
    shared = list(filter(conditions.is_shared, plan.workspace.release_overrides))
    is_experiment = len(shared) < len(plan.workspace.release_overrides)
    overrides = {}
    for older in filter(None, (plan.baseline, plan.reference)):
        for name in (case.name for case in plan.scored):
            old = older.cases.get(name) if isinstance(older, Record) else None
            recorded = conditions.recorded_overrides(old.conditions) if old else []
            own = [override for override in recorded if is_experiment and not conditions.is_shared(override)]
            if (revision := old.code if old and old.trials else revision_of(older)) != plan.revision:
                overrides[revision, name] = [*shared, *own]
    return overrides


def run_unrecorded(plan: Plan, runner: JobRunner, revision: Revision) -> dict[str, CaseResult]:
    cases = [case for case in plan.scored if plan.workspace.case_in(revision, case.name)]
    answers = runner.preparer.prepare(revision, [case.name for case in cases])
    newer = [name for name, answer in answers.items() if isinstance(answer, UsageError) and _LACKS.search(str(answer))]
    if newer:
        log.info("%s lacks the algorithm or the environment of these cases: %s.", revision.tag, ", ".join(newer))
    cases = [case for case in cases if case.name not in newer]
    for case in cases:
        if isinstance(answer := answers[case.name], UsageError):
            raise UsageError(
                f"The baseline cannot run. {answer}\nName another baseline with --baseline. If the case is newer "
                f"than {revision.tag}, set its `since` in the suite. If {revision.tag} needs another command, put that "
                "under the case's `before`."
            )
    if not cases:
        return {}
    log.info("%s is run first, since it has no record of this code.", revision.tag)
    return screen(runner, revision, cases)


def is_as_shipped(record: Record) -> bool:
    """Whether these runs may stand for their release from now on: whole, and with nothing overridden."""
    cases = record.cases.values()
    overridden = any(conditions.recorded_overrides(case.conditions) for case in cases)
    return not (record.partial or overridden or any(None in case.scores for case in cases))


class LineUp:
    """One older release's cases on their way to being comparable with those of `new`."""

    def __init__(self, plan: Plan, runner: JobRunner, older: Record, new: Record) -> None:
        self._workspace, self._runner, self._older, self._new = plan.workspace, runner, older, new
        self._old = {name: case for name, case in older.cases.items() if case.trials}
        self._done: dict[str, list[str]] = defaultdict(list)  # a sentence's start -> the cases that it holds for
        self._problems: list[str] = []
        # A case without scores needs none from the older release. The verdict asks whether that one runs at all.
        self._cases = [case for case in plan.scored if finished_scores(new.cases[case.name].trials)]
        # Where a case has left the suite, a new one may be the same under another name.
        today = plan.workspace.suite.cases
        replaced = any(name not in today or today[name].probe for name in self._old)
        known = (*self._old, *older.unchecked)
        self.newcomers = [case.name for case in self._cases if replaced and case.name not in known]

    def result(self) -> tuple[Record, list[str]]:
        """The older release, and what its user should know about it."""
        for name in (case.name for case in self._cases if case.name in (*self._older.unchecked, *self.newcomers)):
            self._old.setdefault(name, CaseResult(code=revision_of(self._older)))
        shared = (case for case in self._cases if case.name in self._old)
        cases = [case for case in shared if self._workspace.case_in(self._old[case.name].code, case.name)]
        reasons = {case.name: self._why_run_again(case) for case in cases}
        for revision, own in self._by_revision([case for case in cases if reasons[case.name]]):
            self._run_again(revision, own, reasons)
        for revision, own in self._by_revision(cases):
            self._top_up(revision, own)
        notes = [f"{start}: {', '.join(names)}." for start, names in self._done.items()]
        kept = {name: case for name, case in self._old.items() if case.trials}
        probed = {name: case for name, case in self._older.cases.items() if case.probes}
        return replace(self._older, cases=probed | kept), notes + self._problems

    def _by_revision(self, cases: Sequence[CaseSpec]) -> Iterator[tuple[Revision, list[CaseSpec]]]:
        for revision in dict.fromkeys(self._old[case.name].code for case in cases):
            yield revision, [case for case in cases if self._old[case.name].code == revision]

    def _why_run_again(self, case: CaseSpec) -> str:
        old, ours = self._old[case.name], self._new.cases[case.name]
        theirs, tag = self._workspace.case_in(old.code, case.name), old.code.tag
        assert theirs
        if not finished_scores(old.trials):
            return f"The record of {tag} has no scores for some cases"
        today = conditions.definition(self._workspace.suite, theirs, self._workspace.snapshot_of(ours.code).files, ())
        if suite_settings(old.conditions.settings) not in ({}, today):
            return f"The suite has changed since {tag} was recorded"
        if theirs.command is None and old.conditions.settings:
            overrides = self._runner.preparer.overrides_of(old.code, case.name)
            if set(conditions.recorded_overrides(old.conditions)) != set(overrides):
                return f"{tag} was recorded with other overrides"
            if old.conditions.task != ours.conditions.task:
                return f"{tag} was recorded on another task"
        elif old.conditions.task not in ({}, conditions.scoring_task(theirs)) and not self._read_again(theirs):
            return f"The score is now read in another way, and the files of {tag} do not have it"
        lacking = self._lacking_scores(theirs)
        if (lacking or not any(trial.metrics for trial in old.trials)) and not self._read_the_rest(theirs):
            # Metrics decide nothing, and the same weights need no training return, so no run is spent on those.
            same = rules.identical(old.trials, ours.trials)
            if needed := [name for name in lacking if not (same and ours.more_scores[name].built_in)]:
                return f"The record of {tag} lacks the score {needed[0]!r}"
        self._call_it_one_case(case.name)
        return ""

    def _call_it_one_case(self, name: str) -> None:
        """It ran as today's suite says, so any other command or key is the same one as `before` spells it."""
        old, ours = self._old[name].conditions, self._new.cases[name].conditions
        if theirs := suite_settings(old.settings):
            settings = {key: value for key, value in old.settings.items() if key not in theirs}
            task = ours.task if "suite.command" in theirs and "suite.command" in ours.settings else old.task
            lined_up = replace(old, task=task, settings=settings | suite_settings(ours.settings))
            self._old[name] = replace(self._old[name], conditions=lined_up)
        case = self._workspace.case_in(self._old[name].code, name)
        assert case
        more = {
            it: more if it in case.more_scores else MoreScore()
            for it, more in self._new.cases[name].more_scores.items()
        }
        self._old[name] = replace(self._old[name], more_scores=more)

    def _lacking_scores(self, theirs: CaseSpec) -> list[str]:
        """Today's further scores that the older release should have, and that its record lacks or read otherwise."""
        recorded = {name: it.source for name, it in self._old[theirs.name].more_scores.items()}
        wanted = self._new.cases[theirs.name].more_scores
        return [
            name
            for name, it in theirs.more_scores.items()
            if name in wanted and recorded.get(name) != it.scoring.source
        ]

    def _from_files(self, theirs: CaseSpec) -> dict[int, Trial]:
        """By index, the older release's scored runs as today's suite reads their files. Empty unless all have one."""
        results = []
        for trial in (trial for trial in self._old[theirs.name].trials if trial.score is not None):
            status = read_state(runs_home() / trial.folder) if trial.folder else None
            if status is None or not exited_well(status):
                return {}
            results.append(read_result(theirs, trial.index, status))
        read = {it.trial.index: it.trial for it in unless_short(results, theirs.score.expected_step)}
        return {} if any(trial.score is None for trial in read.values()) else read

    def _read_the_rest(self, theirs: CaseSpec) -> bool:
        """Add the metrics and the further scores to the recorded runs. False if their files are gone."""
        old, read = self._old[theirs.name], self._from_files(theirs)
        pairs = ((trial, read.get(trial.index, trial)) for trial in old.trials)
        fields = ("metrics", "not_finite", "more_scores", "more_errors")
        trials = [replace(recorded, **{it: getattr(anew, it) for it in fields}) for recorded, anew in pairs]
        self._old[theirs.name] = replace(old, trials=trials)
        return bool(read)

    def _read_again(self, theirs: CaseSpec) -> bool:
        """Take today's score from the files that the older release's runs left. False unless they all have it."""
        old = self._old[theirs.name]
        if not (read := self._from_files(theirs)):
            return False
        self._old[theirs.name] = replace(old, trials=[read.get(trial.index, trial) for trial in old.trials])
        note = f"The suite's `score` has changed, so the files of {old.code.tag} were read again for"
        self._done[note].append(theirs.name)
        return True

    def _run_again(self, revision: Revision, cases: list[CaseSpec], reasons: dict[str, str]) -> None:
        answers = self._runner.preparer.prepare(revision, [case.name for case in cases])
        worth_it = [case for case in cases if self._would_compare(case, answers[case.name])]
        for name, rerun in screen(self._runner, revision, worth_it).items():
            unscored = [trial for trial in rerun.trials if trial.score is None]
            if len(unscored) < len(rerun.trials) and all(trial.status == "failed" for trial in unscored):
                self._old[name] = rerun
                self._call_it_one_case(name)
                self._done[f"{reasons[name]}, so it ran again for"].append(name)
            elif finished_scores(self._old[name].trials):  # its record stands: without scores, nothing is compared
                self._problems.append(
                    f"{reasons[name]}, but it could not run {name} again, so its record is used. "
                    f"If it needs another command, put that under the case's `before`. {unscored[0].error}"
                )
            elif name not in self.newcomers:
                self._old[name] = rerun

    def _would_compare(self, case: CaseSpec, prepared: PreparedCase | UsageError) -> bool:
        """Running does not help a train case whose task is another in the older release's own configs."""
        has_scores = finished_scores(self._old[case.name].trials)
        if isinstance(prepared, UsageError) or prepared.case.command or not has_scores:
            return True
        return prepared.conditions.task in ({}, self._new.cases[case.name].conditions.task)

    def _top_up(self, revision: Revision, cases: list[CaseSpec]) -> None:
        """Run the seeds that the older release has no score for, unless they could not change the verdict."""
        requests = []
        for case in cases:
            old = self._old[case.name]
            if old.conditions.settings and rules.first_look(old, self._new.cases[case.name])[1]:
                scored = {trial.index for trial in old.trials if trial.score is not None}
                requests += [Request(revision, case.name, index) for index in range(case.seeds) if index not in scored]
        if requests:
            log.info("Running %d seeds that %s has no score for.", len(requests), revision.tag)
        for request, trial in zip(requests, self._runner.run(requests), strict=True):
            old = self._old[request.case]
            steps = different_final_steps(old.trials, [trial])
            may_stop = self._new.cases[request.case].criteria.expected_step is not None
            if trial.score is not None and (may_stop or not steps or steps[1] >= steps[0]):
                trials = {it.index: it for it in (*old.trials, trial)}
                self._old[request.case] = replace(old, trials=[trials[index] for index in sorted(trials)])
                if request.case not in (names := self._done[f"{revision.tag} ran the seeds that its record lacks for"]):
                    names.append(request.case)
