"""Say what state jobs are really in, by checking their files against what is still alive."""

import functools
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from rlrun.launch.jobs.batch import is_held
from rlrun.launch.jobs.state import JobStatus, read_state
from rlrun.runs.locks import is_locked

Progress = Callable[[Sequence[JobStatus]], None]

_FIRST_ASKING_SECONDS, _LAST_ASKING_SECONDS = 2, 30  # between two questions to Slurm's controller


def job_statuses(folders: Sequence[Path]) -> list[JobStatus | None]:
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
    return [found.get(status.folder, status) if status.live else status for status in stored]


def _without_pool(status: JobStatus) -> JobStatus:
    if status.state == "running" and is_locked(status.log):
        return status
    if status.cancel_asked:
        return status.but(state="cancelled", cause="cancelled")
    return status.but(
        state="lost", cause=status.cause if status.damaged else "the rlrun process that ran it was killed"
    )


class Patience:
    """Decides how often to look at jobs, and when to stop waiting for them."""

    def __init__(self) -> None:
        self._began = self._asked = time.monotonic()  # the caller has just looked at them
        self._stuck_since: dict[Path, float] = {}

    def is_over(self, statuses: Sequence[JobStatus]) -> bool:
        """Whether each job has ended, or has been seen unable to go on for longer than its `patience`."""
        now = time.monotonic()
        seen = [(status, self._asked if status.array else now) for status in statuses if status.live]
        self._stuck_since = {s.folder: self._stuck_since.get(s.folder, at) for s, at in seen if s.patience is not None}
        return all(s.patience is not None and at - self._stuck_since[s.folder] >= s.patience for s, at in seen)

    def pause(self, statuses: Sequence[JobStatus]) -> float:
        """A cluster's file system is shared, so a long wait reads it less and less often."""
        longest = 15 if any(status.array for status in statuses if status.live) else 1
        return min(0.25 + (time.monotonic() - self._began) / 30, longest)

    def due(self, statuses: Sequence[JobStatus]) -> list[Path]:
        """The live jobs to look at now. One whose own file says that it has ended takes no question to Slurm."""
        now, live = time.monotonic(), [status for status in statuses if status.live]
        if now - self._asked >= min(_FIRST_ASKING_SECONDS + (self._asked - self._began) / 4, _LAST_ASKING_SECONDS):
            self._asked = now
            return [status.folder for status in live]
        return [it.folder for it in live if not (it.array and (stored := read_state(it.folder)) and stored.live)]


def wait_for(
    statuses: Sequence[JobStatus],
    progress: Progress | None = None,
    look: Callable[[Sequence[Path]], Sequence[JobStatus | None]] = job_statuses,
) -> list[JobStatus]:
    """The jobs' last states, once none is worth waiting for."""
    current, patience = list(statuses), Patience()
    while True:
        if progress:
            progress(current)
        if patience.is_over(current):
            return current
        time.sleep(patience.pause(current))
        due = patience.due(current)
        fresh = {folder: status or deleted(folder) for folder, status in zip(due, look(due), strict=True)}
        current = [fresh.get(status.folder, status) for status in current]


def deleted(folder: Path) -> JobStatus:
    return JobStatus(folder=folder, name=folder.name, state="lost", cause="its folder was deleted")
