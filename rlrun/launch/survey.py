"""Say what state jobs are really in, by checking their files against what is still alive."""

import functools
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from rlrun.launch.batch import is_held
from rlrun.launch.state import JobStatus, is_locked, read_state

Progress = Callable[[Sequence[JobStatus]], None]


def survey(folders: Sequence[Path]) -> list[JobStatus | None]:
    """Each folder's job, or None where none was submitted."""
    stored = [read_state(folder) for folder in folders]
    checked = {status.folder: status for status in verify([status for status in stored if status])}
    return [checked.get(folder) for folder in folders]


def verify(stored: Sequence[JobStatus]) -> list[JobStatus]:
    """`stored`, with each job that claims to be live looked up."""
    held = functools.cache(lambda batch: is_held(Path(batch)))
    unattended = [status for status in stored if status.live and not held(status.batch)]
    found = {status.folder: _without_pool(status) for status in unattended if not status.array}
    if on_slurm := [status for status in unattended if status.array]:
        from rlrun.launch.slurm.states import look_up

        found |= {status.folder: status for status in look_up(on_slurm)}
    for status in unattended:
        # It may have ended, or been claimed anew, between reading its file and looking it up.
        if not found[status.folder].live and (now := read_state(status.folder)) and now != status:
            found[status.folder] = now
    return [found.get(status.folder, status) for status in stored]


def _without_pool(status: JobStatus) -> JobStatus:
    if status.state == "running" and is_locked(status.log):
        return status
    if status.cancel_asked:
        return status.but(state="cancelled", cause="cancelled")
    return status.but(state="lost", cause="the rlrun process that ran it was killed")


def wait_for(statuses: Sequence[JobStatus], progress: Progress | None = None) -> list[JobStatus]:
    """Wait until every job has ended, or has been unable to go on for longer than its `patience`."""
    current = list(statuses)
    stuck_since: dict[Path, float] = {}
    began = time.monotonic()
    while True:
        live = [status for status in current if status.live]
        now = time.monotonic()
        stuck_since = {s.folder: stuck_since.get(s.folder, now) for s in live if s.patience is not None}
        if progress:
            progress(current)
        if all(s.patience is not None and now - stuck_since[s.folder] >= s.patience for s in live):
            return current
        # Slurm's controller is shared, so a long wait asks it less and less often.
        time.sleep(min(0.25 + (now - began) / 30, 15 if any(status.array for status in live) else 1))
        gone = {"state": "lost", "cause": "its folder was deleted"}
        fresh = {s.folder: new or s.but(**gone) for s, new in zip(live, survey([s.folder for s in live]), strict=True)}
        current = [fresh.get(status.folder, status) for status in current]
