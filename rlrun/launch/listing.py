"""Find the runs and jobs under a folder, and say how far each has come."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rlrun.errors import NoAnswerError, RlrunError, UsageError
from rlrun.launch.state import FAILED, STATE_FILE, JobStatus, read_state
from rlrun.launch.survey import verify
from rlrun.runs.folder import RunFolder
from rlrun.runs.metrics import FRAMES, last_row


@dataclass(frozen=True)
class Listed:
    status: JobStatus  # with no `batch` for a run that was started by hand
    score: float | None = None
    frames: int | None = None
    budget: int | None = None


def find_runs(root: Path) -> list[Path]:
    """The folders at or under `root` that hold a run or a job, in order of name."""
    if not root.is_dir():
        raise UsageError(f"{root} is not a folder.")
    found = []
    for folder, children, files in os.walk(root.absolute()):
        if STATE_FILE in files or "run.json" in files:
            found.append(folder)
            children.clear()
        children[:] = [child for child in children if not child.startswith(".")]
    return [Path(folder) for folder in sorted(found)]


def require_runs(root: Path) -> list[Path]:
    if found := find_runs(root):
        return found
    raise UsageError(f"There are no runs under {root}.")


def list_runs(folders: Sequence[Path]) -> list[Listed]:
    """One damaged folder is listed as such and does not hide the others."""
    stored = [_stored(folder) for folder in folders]
    listed = []
    for status in verify(stored):
        try:
            listed.append(_with_run(status))
        except UsageError as error:
            listed.append(Listed(status.but(state="lost", cause=str(error))))
    return listed


def _stored(folder: Path) -> JobStatus:
    try:
        status, cause = read_state(folder), "stopped before its end"
    except UsageError as error:
        status, cause = None, str(error)
    return status or JobStatus(folder=folder, name=folder.name, state="lost", cause=cause)


def _with_run(status: JobStatus) -> Listed:
    """Add what a training run's own files say, which is news if someone has run it by hand since its job ended."""
    run = RunFolder(status.folder)
    result = None if status.live else run.result()
    if not status.live and (status.state != "finished" or not result) and run.in_use():
        status = status.but(state="running", cause="", batch="", slurm_id="")
    elif result and status.state != "finished" and (not status.batch or _is_newer(run.result_file, status.folder)):
        status = status.but(state=result.status, cause=(result.error or "").strip().rpartition("\n")[2])
    if status.state == "finished":
        return Listed(status, result.score, result.frames, result.frames) if result else Listed(status)
    if not run.manifest_file.exists():
        return Listed(status)
    budget = run.manifest().config.get("train", {}).get("frames")
    return Listed(status, frames=int((last_row(run.metrics_file) or {}).get(FRAMES, 0)), budget=budget)


def _is_newer(result_file: Path, folder: Path) -> bool:
    return result_file.stat().st_mtime > (folder / STATE_FILE).stat().st_mtime


def raise_unless_finished(statuses: Sequence[JobStatus]) -> None:
    """Raise the error whose exit code sums up `statuses`."""
    if failed := sum(status.state in FAILED for status in statuses):
        raise RlrunError(f"{failed} of {len(statuses)} runs failed. `rlrun logs RUN_DIR` shows one's output.")
    if unfinished := sum(status.state != "finished" for status in statuses):
        raise NoAnswerError(f"{unfinished} of {len(statuses)} runs did not finish. `rlrun resume DIR` carries on.")
