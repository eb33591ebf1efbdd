"""Take a job over, so that of two processes that ask at once only one runs it."""

import contextlib
from collections.abc import Mapping
from pathlib import Path

from rlrun.errors import UsageError
from rlrun.launch.jobs.exit_status import is_own_failure
from rlrun.launch.jobs.job import Job
from rlrun.launch.jobs.state import JOB_FILE, LOCK_FILE, STATE_FILE, JobStatus, read_state, update_state
from rlrun.runs.folder import RunFolder
from rlrun.runs.home import ignore_home
from rlrun.runs.redaction import redact

Seen = Mapping[Path, JobStatus | None]  # by folder, as `job_statuses` found them


def claim(job: Job, seen: JobStatus | None, batch: Path, array: str = "", element: int = 0) -> JobStatus | None:
    """Make `job` pending in `batch`. None if another process has claimed it since its state was `seen`."""

    def take(stored: JobStatus | None) -> JobStatus | None:
        if (stored and stored.batch) != (seen and seen.batch):
            return None
        job.save()
        if job.trains:
            RunFolder(job.folder).set_aside_damage()
        return JobStatus(
            folder=job.folder,
            name=redact(job.name),
            state="pending",
            attempt=max(stored.attempt if stored else 0, _last_attempt(job.folder)),
            crashes=[*stored.crashes, *[stored.cause] * is_own_failure(stored)] if stored else [],
            batch=str(batch),
            array=array,
            element=element,
        )

    ignore_home(job.folder)
    try:
        job.folder.mkdir(parents=True, exist_ok=True)
        return update_state(job.folder, take)
    except OSError as error:
        raise UsageError(f"Cannot write to {job.folder}: {error.strerror}.") from None


def unclaim(job: Job, batch: Path) -> None:
    """Undo a claim that led to no submission. A job that never ran leaves nothing behind."""
    status = read_state(job.folder)
    if status is None or status.batch != str(batch):
        return
    update_state(job.folder, lambda _: status.but(state="cancelled", cause="its submission was refused or stopped"))
    if not status.attempt:
        for name in (STATE_FILE, JOB_FILE, LOCK_FILE):
            (job.folder / name).unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            job.folder.rmdir()


def _last_attempt(folder: Path) -> int:
    """The highest number among a private job's folders, which outlast a damaged or deleted state."""
    numbers = (path.name.removeprefix("attempt-") for path in folder.glob("attempt-*"))
    return max((int(number) for number in numbers if number.isdecimal()), default=0)
