"""Try a draft of the suite as a check would run it, and settle its score and its budget from what happens."""

import contextlib
import logging
import math
import os
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal
from unittest.mock import patch

from rlrun.errors import NoAnswerError, UsageError
from rlrun.launch.jobs.state import JobStatus, log_tail, open_output
from rlrun.launch.launcher import Display, run_jobs
from rlrun.release.scores.find import NoScoreError, Reading
from rlrun.release.scores.steps import is_short, unlogged_steps
from rlrun.release.suite.load import load_suite
from rlrun.release.trials.prepare import Preparer
from rlrun.release.trials.results import read_job_score
from rlrun.release.trials.runner import trial_job
from rlrun.release.trials.workspace import open_workspace
from rlrun.runs.redaction import redact
from rlrun.scaffold import budget as budgets
from rlrun.scaffold.calling import Script
from rlrun.scaffold.hydra_options import options_in_config
from rlrun.scaffold.options import options_in_help
from rlrun.scaffold.score_search import find_score, find_training_return, values_seen, why_unread
from rlrun.scaffold.writing import SUITE, Draft, suite_text

log = logging.getLogger(__name__)

_TRIES_WITHOUT_SCORE = 3  # a run can be too short to log one, or even to get through the script
_QUICK_SECONDS = 45  # a run that takes longer is not repeated just to see whether it repeats itself
_SHARE_OF_LIMIT = 2 / 3  # that a run is planned to take

# ignored: two seeds gave one run. unrepeatable: one seed gave two runs. unclear: equal, but too few values to tell.
SeedEffect = Literal["works", "ignored", "unrepeatable", "unclear"]


@dataclass(frozen=True, kw_only=True)
class Failure:
    kind: Literal["refused", "missing_package", "timeout", "crash", "no_score"]
    cause: str
    log: Path | None = None
    tail: str = ""
    values: Sequence[str] = ()  # the names of what it did report


@dataclass(frozen=True, kw_only=True)
class Findings:
    draft: Draft
    failure: Failure | None = None  # with `learning`, it is that of a longer run than the draft's
    learning: budgets.Learning | None = None
    seed: SeedEffect = "unclear"
    seconds: float = 0.0  # of one run


@dataclass(frozen=True)
class _Round:
    """The runs at one budget."""

    draft: Draft
    runs: list[JobStatus]
    readings: list[Reading]


def try_draft(root: Path, draft: Draft, folder: Path, minutes: float, display: Display) -> Findings:
    """All runs and snapshots go to `folder`. No run takes longer than `minutes`."""
    with patch.dict(os.environ, RLRUN_HOME=str(folder)):
        try:
            return _DraftRunner(root, folder, minutes, display).findings(draft)
        except UsageError as error:
            return Findings(draft=draft, failure=Failure(kind="refused", cause=str(error)))


class _DraftRunner:
    def __init__(self, root: Path, folder: Path, minutes: float, display: Display) -> None:
        self.root, self.folder, self.minutes, self.display = root, folder, minutes, display
        self._count = 0

    def _run(self, draft: Draft, seeds: int, command: Sequence[str] = ()) -> list[JobStatus]:
        """The jobs that a check would make of the draft's very text, or with another `command` in their place."""
        self._count += 1
        path = self.folder / SUITE
        path.write_text(suite_text(self.root, replace(draft, score=None, timeout_min=self.minutes)), encoding="utf-8")
        suite = load_suite(path)
        if command:
            suite = replace(suite, cases={draft.case: replace(suite.cases[draft.case], command=tuple(command))})
        workspace = open_workspace(suite, ["logger=none", "launcher=local", "launcher.grace_seconds=5"], [])
        prepared = Preparer(workspace).prepare(workspace.freeze("trial", None), [draft.case])[draft.case]
        if isinstance(prepared, UsageError):
            raise UsageError(str(prepared).replace(str(path), SUITE))
        jobs = [trial_job(self.folder / str(self._count), prepared, index) for index in range(seeds)]
        with self.display() as progress:
            runs = run_jobs(jobs, progress=progress)
        if any(run.state == "cancelled" for run in runs):
            raise NoAnswerError("The trial was interrupted, so no suite was written.")
        return runs

    def _with_listed_options(self, draft: Draft, script: Script) -> Script:
        """Ask the script for the options that its code does not show."""
        if not script.listing or (script.seeded and script.budget):
            return script
        log.info("Asking %s for its options, with %s.", script.path, " ".join(script.listing))
        words = [option.name for option in script.options if option.subcommand]
        [run] = self._run(draft, 1, [*script.program, *words, *script.listing])
        with open_output(run) as file:
            text = file.read(500_000) if run.state == "finished" else ""
        listed = options_in_help(text) if "--help" in script.listing else options_in_config(text)
        known = {option.name for option in script.options}
        return replace(script, options=[*script.options, *(option for option in listed if option.name not in known)])

    def _round(self, draft: Draft, seeds: int) -> _Round | Failure:
        assert draft.script is not None
        length = draft.script.budget
        log.info("Trying %s", " ".join([draft.script.path, *(length.given(str(draft.budget)) if length else ())]))
        runs = self._run(draft, seeds)
        for run in runs:
            if run.state != "finished":
                return _failure(run)
        if (score := find_score(runs)) is None:
            return Failure(kind="no_score", cause=why_unread(runs[0]), log=runs[0].log, values=values_seen(runs[0]))
        return _Round(replace(draft, score=score), runs, [read_job_score(score, run) for run in runs])

    def _first_round(self, draft: Draft, script: Script) -> _Round | Findings:
        """At the shortest budget that gives a score."""
        timed: list[tuple[int, float]] = []
        while True:
            started = time.monotonic()
            if isinstance(result := self._round(draft, seeds=2), _Round):
                return result
            if re.search("FileExistsError|IsADirectoryError", result.cause) and script.out_value == "{out}":
                script = replace(script, out_value="{out}/run")  # it wants to make the folder itself, or a file
                draft = replace(draft, script=script)
                continue
            longer = None
            could_be_short = result.kind == "no_score" or re.search("ZeroDivision|Index|Unbound|Name", result.cause)
            if script.budget and draft.budget and could_be_short and len(timed) + 1 < _TRIES_WITHOUT_SCORE:
                timed.append((draft.budget, time.monotonic() - started))
                longer = budgets.next_budget(script.budget, timed, self._most_seconds)
            if longer is None:
                return Findings(draft=draft, failure=result)
            draft = replace(draft, budget=longer)

    @property
    def _most_seconds(self) -> float:
        return 60 * self.minutes * _SHARE_OF_LIMIT

    def findings(self, draft: Draft) -> Findings:
        assert draft.script is not None
        script = self._with_listed_options(draft, draft.script)
        length = script.budget
        draft = replace(draft, script=script, budget=budgets.first_budget(length) if length else None)
        first = self._first_round(draft, script)
        if isinstance(first, Findings):
            return first
        rounds, seed, failure = [first], self._seed_effect(first), None
        while length and not _learning(rounds).is_clear and not _stopped_growing(rounds):
            timed = [(each.draft.budget or 0, each.runs[0].seconds) for each in rounds]
            if (longer := budgets.next_budget(length, timed, self._most_seconds)) is None:
                break
            result = self._round(replace(first.draft, budget=longer), seeds=2 if seed == "unclear" else 1)
            if isinstance(result, Failure):
                failure = result
                break
            rounds.append(result)
            seed = self._seed_effect(result) if seed == "unclear" else seed
        last, learning = rounds[-1], _learning(rounds)
        assert last.draft.score is not None
        seconds, reading = last.runs[0].seconds, last.readings[0]
        score = replace(
            last.draft.score,
            last=budgets.values_to_average(reading.curve),
            expected_step=0 if _chooses_its_end(rounds) else None,
        )
        if training := find_training_return(last.runs):
            training = replace(training, last=budgets.values_to_average(read_job_score(training, last.runs[0]).curve))
        draft = replace(last.draft, score=score, training=training, final_step=reading.final_step, start=learning.start)
        draft = replace(draft, timeout_min=max(draft.timeout_min, math.ceil(seconds / 6)))  # ten times a run
        return Findings(draft=draft, failure=failure, learning=learning, seed=seed, seconds=seconds)

    def _seed_effect(self, both: _Round) -> SeedEffect:
        assert both.draft.script is not None and both.draft.score is not None
        one, other = (reading.curve for reading in both.readings)
        if one == other:
            # Two different runs can well share a round value or two, such as the highest return that there is.
            values = {value for _, value in one}
            return "ignored" if len(values) > 2 or any(round(value, 1) != value for value in values) else "unclear"
        if not both.draft.script.seeded:
            return "unrepeatable"
        if both.runs[0].seconds > _QUICK_SECONDS:
            return "works"
        log.info("Repeating the first seed.")
        [again] = self._run(both.draft, seeds=1)
        with contextlib.suppress(NoScoreError):
            if read_job_score(both.draft.score, again).curve == one:
                return "works"
        return "unrepeatable"


def _failure(run: JobStatus) -> Failure:
    tail = redact(log_tail(run.log, lines=8, start=run.output_start))
    if missing := re.search(r"No module named '([\w.]+)'", run.cause):
        return Failure(kind="missing_package", cause=missing[1], log=run.log)
    return Failure(kind="timeout" if run.timed_out else "crash", cause=run.cause, log=run.log, tail=tail)


def _learning(rounds: Sequence[_Round]) -> budgets.Learning:
    """A longer run may report a better score, such as an evaluation, which the shorter ones lack."""
    alike = [each for each in rounds if each.draft.score == rounds[-1].draft.score]
    return budgets.learning(alike[0].readings[0].curve, alike[-1].readings[0].curve)


def _stopped_growing(rounds: Sequence[_Round]) -> bool:
    """Whether the last run was no longer than the one before, so that a larger budget would change nothing."""
    ends = [each.readings[0].final_step for each in rounds[-2:]]
    return len(ends) == 2 and ends[0] is not None and ends[1] is not None and ends[1] <= ends[0]


def _chooses_its_end(rounds: Sequence[_Round]) -> bool:
    """Whether runs end at unlike shares of their budgets, as they do in a script that stops once its task is solved."""
    runs = [
        (each.draft.budget or 1, reading.final_step, unlogged_steps(step for step, _ in reading.curve))
        for each in rounds
        for reading in each.readings
        if reading.final_step and each.draft.score == rounds[-1].draft.score
    ]
    return any(
        is_short(final, unlogged, 0.95 * other_final * budget / other_budget)
        for budget, final, unlogged in runs
        for other_budget, other_final, _ in runs
        if other_budget <= budget
    )
