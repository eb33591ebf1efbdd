"""Turn a job that has ended into a trial. Only a job that finished undisturbed is ever scored."""

import dataclasses
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rlrun.config.flat import flatten
from rlrun.errors import UsageError
from rlrun.launch.state import FAILED, JobStatus, open_output
from rlrun.release.cases import Case, digest, seed_of
from rlrun.release.changes import machine
from rlrun.release.record import Curve, Trial, thinned
from rlrun.release.scores import NoScoreError, find_files, read_score
from rlrun.runs import metrics
from rlrun.runs.files import write_text
from rlrun.runs.folder import RunFolder, runs_home
from rlrun.runs.redaction import redact

# Without `expected_step`, a run has stopped short if it got less far than this share of another seed's steps.
SHORT_BELOW = 0.95
MAX_VIDEOS = 3


@dataclass(frozen=True)
class Outcome:
    trial: Trial
    curve: Curve = field(default_factory=list)  # unthinned
    found: dict[str, Any] = field(default_factory=dict)  # the fields of `Conditions` that only a run can tell


def unrun(case: Case, index: int, why: str) -> Trial:
    return Trial(index=index, seed=seed_of(case.name, index) if case.seeded else None, status="lost", error=redact(why))


def read_outcome(case: Case, index: int, status: JobStatus) -> Outcome:
    trial = dataclasses.replace(
        unrun(case, index, f"{status.state}: {status.cause}. Repeat the command to run it again."),
        machine=machine(status.hardware) or None,
        folder=_relative(status.folder),
    )
    if status.state in FAILED:
        result = RunFolder(status.folder).result() if case.command is None else None
        return Outcome(_failed(trial, (result and result.error) or status.cause))
    if status.state != "finished":
        return Outcome(trial)
    try:
        return _read_training(trial, status) if case.command is None else _read_command(trial, case, status)
    except (NoScoreError, UsageError) as error:
        return Outcome(_failed(trial, str(error)))


def _failed(trial: Trial, cause: str) -> Trial:
    error = redact(f"{cause.rstrip('.')}. See: rlrun logs {_shown(trial.folder)}")
    return dataclasses.replace(trial, status="failed", score=None, seconds=None, fingerprint=None, error=error)


def _finished(trial: Trial, curve: Curve, videos: Sequence[Path], **measured: Any) -> Trial:
    paths = [_relative(video) for video in videos]
    return dataclasses.replace(trial, status="finished", error=None, curve=thinned(curve), videos=paths, **measured)


def _read_training(trial: Trial, status: JobStatus) -> Outcome:
    folder = RunFolder(status.folder)
    result, manifest = folder.result(), folder.manifest()
    if result is None or result.score is None:
        raise NoScoreError("It exited with 0, and left no result.")
    curve = metrics.evaluations(folder.metrics_file)
    # No final step: the budget is part of the task, and where a run ends past it depends on the rollout's length.
    trial = _finished(
        trial,
        curve,
        sorted(folder.videos.glob("[!.]*.mp4"))[-MAX_VIDEOS:],
        score=result.score,
        seconds=round(result.seconds, 3),
        fingerprint=result.fingerprint,
        machine=machine(manifest.hardware) or None,
    )
    found = {"derived": flatten(manifest.derived), "packages": manifest.packages, "hardware": manifest.hardware}
    return Outcome(trial, curve, found)


def _read_command(trial: Trial, case: Case, status: JobStatus) -> Outcome:
    folders = [status.out, status.view]
    reading = read_score(case.score, folders, lambda: open_output(status))
    rows = ({metrics.FRAMES: step, metrics.EVAL_RETURN: value} for step, value in reading.curve)
    write_text(RunFolder(status.folder).metrics_file, "".join(f"{json.dumps(row)}\n" for row in rows))
    videos = [path for path in find_files(case.videos, folders) if path.is_file()]
    # Two different runs can well share a value or two, such as the highest return that there is.
    telling = len({value for _, value in reading.curve}) > 2
    trial = _finished(
        trial,
        reading.curve,
        sorted(videos, key=lambda video: video.stat().st_mtime_ns)[-MAX_VIDEOS:],
        score=reading.score,
        seconds=status.seconds,
        final_step=reading.final_step,
        fingerprint=digest(reading.curve) if telling else None,
    )
    return Outcome(trial, reading.curve, {"hardware": status.hardware})


def unless_short(trial: Trial, furthest: float) -> Trial:
    """`trial`, failed if it ended well before the `furthest` step of its case: some scripts exit 0 after a crash."""
    if trial.final_step is None or trial.final_step >= SHORT_BELOW * furthest:
        return trial
    return _failed(
        trial,
        f"It stopped at step {trial.final_step:,.0f}, and another seed reached {furthest:,.0f}. "
        "If runs may differ in length, set score.expected_step to the least that will do",
    )


def _relative(path: Path) -> str:
    return os.path.relpath(path.resolve(), runs_home().resolve())


def _shown(folder: str | None) -> str:
    """A record travels, so it names no absolute path."""
    return f"{'$RLRUN_HOME' if os.environ.get('RLRUN_HOME') else 'runs'}/{folder}"
