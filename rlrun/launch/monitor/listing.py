"""Find the runs and jobs under a folder, and say how far each has come."""

import contextlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rlrun.errors import NoAnswerError, RlrunError, UsageError
from rlrun.launch.jobs.state import FAILED, STATE_FILE, JobStatus, read_state
from rlrun.launch.monitor.status import verify
from rlrun.runs.folder import FORMAT as RUN_FORMAT, Manifest, Result, RunFolder
from rlrun.runs.metrics import FRAMES, UPDATES, last_row
from rlrun.runs.stored import load

_RUN = RunFolder(Path())  # for the names of its files: one for each of 10,000 runs would take a second


@dataclass(frozen=True)
class ListedRun:
    status: JobStatus  # with no `batch` for a run that was started by hand
    score: float | None = None
    frames: int | None = None  # offline, updates
    budget: int | None = None


def find_runs(root: Path) -> list[Path]:
    """The folders at or under `root` that hold a run or a job, in order of name."""
    if not root.is_dir():
        raise UsageError(f"{root} is not a folder.")
    found, unseen = [], [str(root.absolute())]
    while unseen:
        folder = unseen.pop()
        if os.access(f"{folder}/{STATE_FILE}", os.F_OK) or os.access(f"{folder}/{_RUN.manifest_file}", os.F_OK):
            found.append(folder)
            continue
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            unseen += [each.path for each in entries if each.name[0] != "." and each.is_dir(follow_symlinks=False)]
    return [Path(folder) for folder in sorted(found, key=_numbers_in_order)]


def _numbers_in_order(name: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def require_runs(root: Path) -> list[Path]:
    if found := find_runs(root):
        return found
    raise UsageError(f"There are no runs under {root.absolute()}. `rlrun status` lists the runs.")


def list_runs(folders: Sequence[Path]) -> list[ListedRun]:
    """One damaged folder is listed as such and does not hide the others."""
    stored = [_stored(folder) for folder in folders]
    listed = []
    for status in verify(stored):
        try:
            listed.append(_with_run(status))
        except UsageError as error:
            listed.append(ListedRun(status if status.live else status.but(state="lost", cause=str(error))))
    return listed


def _stored(folder: Path) -> JobStatus:
    try:
        status, cause = read_state(folder), "stopped early; `rlrun resume` continues it"
    except UsageError as error:
        status, cause = None, str(error)
    return status or JobStatus(folder=folder, name=folder.name, state="lost", cause=cause)


def _with_run(status: JobStatus) -> ListedRun:
    """Add what a training run's own files say, which is news if someone has run it by hand since its job ended."""
    folder = status.folder
    result = None if status.live else load(Result, f"{folder}/{_RUN.result_file}", RUN_FORMAT)
    if not status.live and not (status.state == "finished" and result):
        run = RunFolder(folder)
        if run.in_use():
            status = status.but(state="running", cause="", batch="", slurm_id="")
        elif result and (not status.batch or status.damaged or _is_newer(run.result_file, folder / STATE_FILE)):
            status = status.but(state=result.status, cause=(result.error or "").partition("\n")[0])
    if status.state == "finished":
        step = result.frames or result.updates or None if result else None
        return ListedRun(status, result.score, step, step) if result else ListedRun(status)
    manifest = load(Manifest, f"{folder}/{_RUN.manifest_file}", RUN_FORMAT)
    if manifest is None:
        return ListedRun(status)
    try:
        train = manifest.config.get("train", {})
        axis = UPDATES if train.get(UPDATES) else FRAMES
        step = int((last_row(folder / _RUN.metrics_file.name) or {}).get(axis, 0))
        return ListedRun(status, frames=step, budget=train.get(axis) and int(train[axis]))
    except (AttributeError, TypeError, ValueError, OverflowError):  # damage, which costs only the share that is done
        return ListedRun(status)


def _is_newer(file: Path, other: Path) -> bool:
    return file.stat().st_mtime > other.stat().st_mtime


def raise_unless_finished(statuses: Sequence[JobStatus]) -> None:
    """Raise the error whose exit code sums up `statuses`."""
    if failed := sum(status.state in FAILED for status in statuses):
        raise RlrunError(f"{failed} of {len(statuses)} runs failed. `rlrun logs RUN_DIR` shows one's output.")
    if unfinished := sum(status.state != "finished" for status in statuses):
        raise NoAnswerError(f"{unfinished} of {len(statuses)} runs did not finish. `rlrun resume DIR` carries on.")
