"""Take a job over, so that of two processes that ask at once only one runs it."""

from pathlib import Path

from rlrun.errors import UsageError
from rlrun.launch.job import Job
from rlrun.launch.state import JobStatus, update_state


def claim(job: Job, seen: JobStatus | None, batch: Path, array: str = "", element: int = 0) -> JobStatus | None:
    """Make `job` pending in `batch`. None if another process has claimed it since its state was `seen`."""

    def take(stored: JobStatus | None) -> JobStatus | None:
        if (stored and stored.batch) != (seen and seen.batch):
            return None
        job.save()
        return JobStatus(
            folder=job.folder,
            name=job.name,
            state="pending",
            attempt=stored.attempt if stored else 0,
            batch=str(batch),
            array=array,
            element=element,
        )

    try:
        job.folder.mkdir(parents=True, exist_ok=True)
        return update_state(job.folder, take)
    except OSError as error:
        raise UsageError(f"Cannot write to {job.folder}: {error.strerror}.") from None
