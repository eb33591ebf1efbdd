"""Turn a job that has ended into a trial. Only a job that finished undisturbed is ever scored."""

import json
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rlrun.config.flat import flatten
from rlrun.digest import json_digest
from rlrun.errors import UsageError
from rlrun.launch.jobs.exit_status import crash_in_output, is_own_failure
from rlrun.launch.jobs.state import JobStatus, open_output
from rlrun.probes.result import ProbeResult
from rlrun.release.record.model import Curve, Trial, thinned
from rlrun.release.scores.find import NoScoreError, Reading, find_files, read_score
from rlrun.release.scores.logged_metrics import command_logs, read_metrics
from rlrun.release.scores.logs.json_logs import json_scalars
from rlrun.release.scores.scoring import Scoring
from rlrun.release.scores.steps import is_short
from rlrun.release.suite.cases import CaseSpec, seed_of
from rlrun.release.suite.schema import SCORE, with_suite_keys
from rlrun.release.trials.conditions import split_config
from rlrun.release.verdict.changes import machine
from rlrun.release.verdict.early_stops import MAY_DIFFER, SHORT_BELOW
from rlrun.runs import metrics
from rlrun.runs.files import write_text
from rlrun.runs.folder import RunFolder, runs_home
from rlrun.runs.redaction import redact

MAX_VIDEOS = 3

_SCORE_KEY = re.compile(rf"\bscore\.({'|'.join(SCORE)})\b")  # as the readers' advice names one


@dataclass(frozen=True)
class TrialResult:
    trial: Trial
    curve: Curve = field(default_factory=list)  # unthinned
    found: dict[str, Any] = field(default_factory=dict)  # the fields of `Conditions` that only a run can tell
    cause: str = ""  # why it failed, without the pointer to its log
    unlogged: float = 0  # how far it may have trained past its last row
    crash: str = ""  # an error at the end of the output of a command that exited with 0


def unrun(case: CaseSpec, index: int, why: str) -> Trial:
    return Trial(index=index, seed=seed_of(case.name, index) if case.seeded else None, status="lost", error=redact(why))


def exited_well(status: JobStatus) -> bool:
    """Whether the job finished, even if it has been marked as failed since for want of a score."""
    return status.state == "finished" or (status.state == "failed" and status.exit_code == 0 and not status.signalled)


def read_result(case: CaseSpec, index: int, status: JobStatus) -> TrialResult:
    trial = replace(
        unrun(case, index, f"{status.state}: {status.cause}. Repeat the command to run it again."),
        machine=machine(status.hardware) or None,
        folder=_relative(status.folder),
        crashes=list(map(_portable, status.crashes)),
    )
    if exited_well(status):
        try:
            return _read_training(trial, case, status) if case.command is None else _read_command(trial, case, status)
        except (NoScoreError, UsageError) as error:
            crash = _portable(crash_in_output(status))
            return _failed(trial, f"{error} Its output ends with: {crash}" if crash else str(error))
    if is_own_failure(status):
        result = RunFolder(status.folder).result() if case.command is None else None
        return _failed(trial, (result and result.error) or status.cause)
    return TrialResult(trial)


def _failed(trial: Trial, cause: str) -> TrialResult:
    cause = _portable(cause).rstrip(".")
    error = f"{cause}{'' if cause.endswith('?') else '.'} See: rlrun logs {_shown(trial.folder)}"
    trial = replace(trial, status="failed", score=None, seconds=None, fingerprint=None, error=error)
    return TrialResult(trial, cause=cause)


def _finished(trial: Trial, curve: Curve, videos: Sequence[Path], **measured: Any) -> Trial:
    paths = [_relative(video) for video in videos]
    return replace(trial, status="finished", error=None, curve=thinned(curve), videos=paths, **measured)


def _with_more_scores(trial: Trial, case: CaseSpec, read: Callable[[Scoring], Reading]) -> Trial:
    """A run that lacks one stays finished, so that its other scores still count."""
    scores, errors = {}, {}
    for name, spec in case.more_scores.items():
        try:
            reading, expected = read(spec.scoring), spec.scoring.expected_step
            if expected and is_short(reading.final_step or 0, reading.unlogged, expected):
                raise NoScoreError(f"It stops at step {reading.final_step:,.0f}, short of the expected {expected:,}.")
            scores[name] = reading.score
        except NoScoreError as error:
            if not spec.built_in:  # offline, and before an episode has ended, there is no training return
                errors[name] = _SCORE_KEY.sub(r"its `\1`", _portable(str(error)))
    return replace(trial, more_scores=scores, more_errors=errors)


def _read_training(trial: Trial, case: CaseSpec, status: JobStatus) -> TrialResult:
    folder = RunFolder(status.folder)
    result, manifest = folder.result(), folder.manifest()
    if result is None or result.score is None:
        raise NoScoreError("It exited with 0, and left no result.")
    try:
        curve = metrics.evaluations(folder.metrics_file)
    except ValueError:  # the score is in the result, so a damaged log costs only the curve
        curve = []
    # No final step: the budget is part of the task, and where a run ends past it depends on the rollout's length.
    trial = _finished(
        trial,
        curve,
        sorted(folder.videos.glob("[!.]*.mp4"))[-MAX_VIDEOS:],
        score=result.score,
        seconds=round(result.seconds, 3),
        batched=result.batched,
        compiled=manifest.config.get("compile") is True,
        fingerprint=result.fingerprint,
        warning=result.warning,
        machine=machine(manifest.hardware) or None,
        **read_metrics([json_scalars(folder.metrics_file)]),
    )
    trial = _with_more_scores(trial, case, lambda it: read_score(it, [folder.path], lambda: open_output(status)))
    found = {"derived": flatten(manifest.derived), "packages": manifest.packages, "hardware": manifest.hardware}
    return TrialResult(trial, curve, found | {"task": split_config(manifest.config)[0]})


def read_job_score(scoring: Scoring, status: JobStatus) -> Reading:
    """Whether the run got far enough is left to `unless_short`."""
    return read_score(scoring, [status.out, status.view], lambda: open_output(status))


def _read_command(trial: Trial, case: CaseSpec, status: JobStatus) -> TrialResult:
    reading = read_job_score(case.score, status)
    rows = ({metrics.FRAMES: step, metrics.EVAL_RETURN: value} for step, value in reading.curve)
    write_text(RunFolder(status.folder).metrics_file, "".join(f"{json.dumps(row)}\n" for row in rows))
    videos = [path for path in find_files(case.videos, [status.out, status.view]) if path.is_file()]
    # Two different runs can well share a value or two, such as the highest return that there is.
    telling = len({value for _, value in reading.curve}) > 2
    trial = _finished(
        trial,
        reading.curve,
        sorted(videos, key=lambda video: video.stat().st_mtime_ns)[-MAX_VIDEOS:],
        score=reading.score,
        seconds=status.seconds,
        final_step=reading.final_step,
        fingerprint=json_digest(reading.curve) if telling else None,
        **read_metrics(command_logs(case.score, [status.out, status.view], lambda: open_output(status))),
    )
    return TrialResult(
        _with_more_scores(trial, case, lambda scoring: read_job_score(scoring, status)),
        reading.curve,
        {"hardware": status.hardware},
        unlogged=reading.unlogged,
        crash=_portable(crash_in_output(status)),
    )


def unless_short(results: Sequence[TrialResult], expected: float | None) -> list[TrialResult]:
    """The runs of one case and release, with those failed that ended early: some scripts exit 0 after a crash."""
    furthest = max((it.trial.final_step or 0 for it in results), default=0)
    unlogged = max((it.unlogged for it in results), default=0)
    goal, enough = (furthest, SHORT_BELOW * furthest) if expected is None else (expected, expected)

    def judged(result: TrialResult) -> TrialResult:
        step = result.trial.final_step
        if step is None or step >= enough or not (result.crash or is_short(step, unlogged, goal)):
            # If every seed crashed at one step, only `expected_step` can say whether that was the end.
            doubt = result.crash if expected is None else ""
            return replace(result, trial=replace(result.trial, traceback=doubt or None))
        crash = f" Its output ends with: {result.crash.rstrip('.')}." if result.crash else ""
        if expected is None:
            fix = "" if crash else f" {MAY_DIFFER}"
            cause = f"It stopped at step {step:,.0f}, and another seed reached {furthest:,.0f}.{crash}{fix}"
        else:
            cause = f"It stopped at step {step:,.0f}, short of the expected {expected:,}.{crash}"
        return replace(_failed(result.trial, cause), curve=result.curve)

    return list(map(judged, results))


def recorded_probe(result: ProbeResult) -> ProbeResult:
    """`result` as a record keeps it: without this machine's paths, and with its advice in a suite's terms."""
    return replace(result, reason=with_suite_keys(_portable(result.reason)))


def shown_folder(folder: Path) -> str:
    return _shown(_relative(folder))


def _relative(path: Path) -> str:
    return os.path.relpath(path.resolve(), runs_home().resolve())


def _shown(folder: str | None) -> str:
    """A record travels, so it names no absolute path."""
    return f"{'$RLRUN_HOME' if os.environ.get('RLRUN_HOME') else 'runs'}/{folder}"


def _portable(cause: str) -> str:
    """`cause`, with paths into a run's copy of the code given from the repository's root."""
    home = re.escape(f"{runs_home()}/")
    return redact(
        re.sub(rf"{home}(\S*/attempt-\d+/view|\.snapshots/\w+/code)/", "", cause).replace(f"{runs_home()}/", _shown(""))
    )
